"""What the plots for a lecture draw, against the textbook's formulas."""

import numpy as np
import pytest
from scipy import special, stats

import bayesgauge as bg
from cases import QUIET, classes, curve, logistic, quadratic


@pytest.fixture(scope="module")
def truth():
    return bg.reference(logistic())


def drawn(ax, label):
    [line] = [line for line in ax.lines if line.get_label().endswith(label)]
    return line.get_xydata()


def test_a_path_runs_from_its_start_with_each_rejection(truth):
    draws = bg.metropolis(logistic(), start=[-20, 9], scale=2, tune=0, draws=60, **QUIET)
    ax = bg.plots.path(truth, draws, steps=50, chain=1, names=truth.names[::-1])
    own = draws.isel(chain=1, draw=slice(50))
    is_rejected = ~own["sample_stats"]["accepted"].values
    walked = np.vstack([[-20, 9], own["posterior"]["w"]])
    np.testing.assert_allclose(drawn(ax, "accepted"), walked[:, ::-1])
    np.testing.assert_allclose(drawn(ax, "rejected"), own["proposals"]["w"][is_rejected, ::-1])
    assert ax.get_ylim()[0] < -20


def test_each_of_newtons_steps_is_his_or_a_halving_of_it(truth):
    points, (X, t) = drawn(bg.plots.newton(truth, [-6, 9]), "steps"), classes(12)
    assert points[0] == pytest.approx([-6, 9])
    assert np.abs((points[-1] - logistic().peak()) / truth.sd).max() < 0.01
    for w, step in zip(points, np.diff(points, axis=0), strict=False):
        P = special.expit(X @ w)
        whole = np.linalg.solve(np.eye(2) / 9 + (X.T * P * (1 - P)) @ X, X.T @ (t - P) - w / 9)
        halvings = np.log2(whole / step)
        assert halvings == pytest.approx([halvings[0].round()] * 2, abs=1e-6)


def test_bayes_rule_for_a_coin():
    panels = bg.plots.bayes_rule(bg.BetaBinomial(6, 9, alpha=2, beta=5))
    for panel, shapes in zip(panels, [(2, 5), (7, 4), (8, 8)], strict=True):
        p, heights = panel.lines[0].get_xydata().T
        density = stats.beta.pdf(p, *shapes)
        np.testing.assert_allclose(heights, density / density.max())


def test_bayes_rule_shows_a_likelihood_that_is_far_from_the_prior():
    _, likelihood, _ = bg.plots.bayes_rule(bg.BetaBinomial(1, 12, alpha=8, beta=3))
    p, heights = likelihood.lines[0].get_xydata().T
    assert p[heights.argmax()] == pytest.approx(1 / 12, abs=0.01)
    assert heights[[0, -1]].max() < 0.1


def test_bayes_rule_says_when_it_shows_a_slice():
    _, likelihood, _ = bg.plots.bayes_rule(quadratic("default"), names=["w[x]", "noise_var"])
    assert "posterior means" in likelihood.get_xlabel()


def test_curves_are_those_of_the_draws():
    model = bg.PolynomialRegression(*curve(), 3)
    prior = model.sample_prior(2, random_seed=1)
    lines = bg.plots.curves(model, {"prior": prior}).lines
    for line, w in zip(lines, prior["prior"]["w"].values.reshape(-1, 4), strict=True):
        np.testing.assert_allclose(line.get_ydata(), np.polyval(w[::-1], line.get_xdata()))
    assert len(bg.plots.curves(model, lines=7).lines) == 7


def test_the_maps_band_leaves_out_the_doubt_about_the_weights():
    model = quadratic("known")
    x, lower = drawn(bg.plots.plug_in(model), "MAP's 95%").T
    mean = bg.reference(model).predict(x)["mean"].values
    np.testing.assert_allclose(lower, stats.norm.ppf(0.025, mean, np.sqrt(0.3)), atol=1e-8)


def test_the_maps_contours_are_straight_and_the_true_ones_bend(truth):
    true, of_map = bg.plots.plug_in(truth).collections[:2]
    for found, is_straight in ((true, False), (of_map, True)):
        scores = np.vstack(found.allsegs[-1]) @ logistic().peak()
        assert (np.abs(scores - special.logit(0.95)).max() < 0.02) == is_straight


@pytest.mark.parametrize(
    ("plot", "words"),
    [
        (lambda truth: bg.plots.path(truth, truth.sample(10)), "start="),
        (lambda truth: bg.plots.newton(truth, [1, 2, 3]), "a value for each"),
        (bg.plots.curves, "one numeric feature"),
        (lambda _: bg.plots.plug_in(bg.BetaBinomial(1, 2)), "one numeric feature"),
        (lambda _: bg.plots.bayes_rule(bg.Reference.from_moments([0], sd=[1])), "built-in"),
    ],
)
def test_what_cannot_be_drawn_is_refused(plot, words, truth):
    with pytest.raises(ValueError, match=words):
        plot(truth)
