"""Discrete variables of PyMC models, against sums that are conjugate given them."""

import itertools

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayesgauge as bg
from bayesgauge.targets.adapters import snapshot
from cases import QUIET, error_in_sds

YEARS, COUNTS = np.arange(2001, 2013), np.array([4, 6, 3, 5, 2, 4, 1, 2, 0, 1, 2, 0])


def change_point():
    with pm.Model() as model:
        early = pm.Exponential("early", 1)
        switch = pm.DiscreteUniform("switch", 2001, 2012)
        late = pm.Exponential("late", 1)
        pm.Poisson("y", pt.switch(switch >= YEARS, early, late), observed=COUNTS)
        pm.Deterministic("expected", early * (switch - 2000))
    return model


class ChangePoint:
    """Given the switch, each rate is a gamma."""

    rates = np.array([1 + np.arange(1, 13), 13 - np.arange(1, 13)])
    shapes = 1 + np.array([COUNTS.cumsum(), COUNTS.sum() - COUNTS.cumsum()])
    logs = (special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0)
    log_evidence = special.logsumexp(logs) - np.log(12) - special.gammaln(COUNTS + 1).sum()
    shares = special.softmax(logs)

    @classmethod
    def draws(cls, shape, shares=None):
        rng = np.random.default_rng(0)
        at = rng.choice(12, shape, p=cls.shares if shares is None else shares)
        early, late = rng.gamma(cls.shapes[:, at]) / cls.rates[:, at]
        return {"early": early, "switch": YEARS[at], "late": late}


@pytest.fixture(scope="module")
def truth():
    return bg.reference(change_point())


@pytest.mark.long
def test_a_change_point_is_reported_in_the_declared_order(truth):
    shares, shapes, rates = ChangePoint.shares, ChangePoint.shapes, ChangePoint.rates
    means = np.array([shapes[0] / rates[0], YEARS, shapes[1] / rates[1]])
    variances = np.array([shapes[0] / rates[0] ** 2, 0 * YEARS, shapes[1] / rates[1] ** 2])
    mean = means @ shares
    sd = np.sqrt((variances + np.square(means - mean[:, None])) @ shares)
    assert truth.names == ["early", "switch", "late"]
    assert error_in_sds(truth, mean, sd) <= truth.error < 0.05
    assert abs(truth.log_evidence - ChangePoint.log_evidence) <= truth.log_evidence_error
    assert truth.marginal("switch").ppf(0.5) == YEARS[np.searchsorted(shares.cumsum(), 0.5)]
    derived = bg.reference(truth, var_names="expected")
    assert abs(derived.mean - (means[0] * (YEARS - 2000)) @ shares) <= derived.error * derived.sd


@pytest.mark.long
def test_check_judges_the_discrete_draws(truth):
    right = ChangePoint.draws((4, 10_000))
    bg.check(right, truth).assert_pass()
    wrong = bg.check(right | {"switch": right["switch"] + 1}, truth)
    assert (wrong.verdict, wrong.estimate_verdict) == ("fail", "fail")
    assert "switch" in wrong.message


@pytest.mark.long
def test_our_methods_draw_them_too(truth):
    again = cloudpickle.loads(cloudpickle.dumps(truth.parts.model))
    assert bg.validate(again, "nuts", reference=truth, **QUIET)["nuts"].verdict == "pass"


def test_flags_and_a_count_without_end_are_summed_block_by_block():
    y, x = np.array([0.3, -0.8, 6.0]), np.array([[0.4], [-1.1]])
    with pm.Model(coords={"row": list("abc")}) as declared:
        flag = pm.Bernoulli("flag", 0.2, dims="row")
        mu = pm.Normal("mu")
        pm.Normal("y", mu, pt.as_tensor([1.0, 5.0])[flag], observed=y)
        pm.Binomial("seen", pm.Poisson("total", 30), pm.math.sigmoid(mu), observed=14)
    model = snapshot(declared)
    assert model.layout.names == ["flag[a]", "flag[b]", "flag[c]", "mu", "total"]

    flags, share = np.array([*itertools.product((0, 1), repeat=3)]), special.expit(x)
    logs = (
        stats.bernoulli(0.2).logpmf(flags) + stats.norm(x[:, None], 1 + 4 * flags).logpdf(y)
    ).sum(-1)
    # A thinned Poisson count is Poisson, and so is what was not seen.
    expected = (
        special.logsumexp(logs, 1)
        + (stats.poisson(30 * share).logpmf(14) + stats.norm.logpdf(x))[:, 0]
    )
    np.testing.assert_allclose(model.continuous.unconstrained_log_density(x), expected, rtol=1e-9)
    drawn, means, _ = model.given(x, np.random.default_rng(0))
    np.testing.assert_allclose(
        means, np.hstack([special.softmax(logs, 1) @ flags, 44 - 30 * share])
    )
    theta = np.hstack([drawn[:, :3], x, drawn[:, 3:]])
    np.testing.assert_allclose(model.constrain(model.unconstrain(theta)), theta)
    model.require_whole_sum(x)


def test_a_sum_that_is_cut_off_within_the_posterior_is_refused():
    with pm.Model() as declared:
        pm.Normal("y", pm.Poisson("count", 3) + pm.Normal("x"), 1, observed=60)
    with pytest.raises(ValueError, match="'count' reaches past"):
        snapshot(declared).require_whole_sum(np.zeros((5, 1)))


@pytest.mark.long
def test_a_peak_far_past_the_cut_is_not_left_out():
    with pm.Model() as declared:
        centres = pt.stack([pm.Geometric("count", 0.3), pm.Normal("x")])
        pm.NormalMixture("y", [0.95, 0.05], centres, sigma=[0.5, 200], observed=np.full(8, 120.0))
    with pytest.raises(ValueError, match="'count' reaches past"):
        snapshot(declared).require_whole_sum(np.zeros((5, 1)))


def chain_of_states():
    state = pm.Bernoulli("state", 0.5, shape=40)
    pm.Potential("sticky", pm.HalfNormal("pull") * pt.eq(state[1:], state[:-1]))


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (chain_of_states, r"'state' is discrete, with about 10\^12 joint values"),
        (lambda: pm.Uniform("x", 0, 1 + pm.Poisson("k", 2)), "bounds of a variable depend on k"),
    ],
)
def test_what_cannot_be_summed_is_refused(declare, words):
    with pm.Model() as model:
        declare()
    with pytest.raises(ValueError, match=words):
        bg.reference(model)


def thinned(observed):
    with pm.Model() as model:
        kept = pm.Binomial("kept", pm.Poisson("n", 5), 0.9999)
        pm.Normal("y", kept + pm.Normal("bias"), observed=observed)
    return model


def test_a_range_that_depends_on_another_count_is_summed_whole():
    summed = snapshot(thinned(17.0))
    _, mean, _ = summed.given(np.zeros((1, 1)), np.random.default_rng(0))
    counts = np.arange(80)
    weights = stats.poisson(5 * 0.9999).pmf(counts) * stats.norm(17).pdf(counts)
    assert mean[0, 1] == pytest.approx(np.average(counts, weights=weights), rel=1e-9)
    summed.require_whole_sum(np.zeros((4, 1)))
    with pytest.raises(ValueError, match="reaches past"):
        summed.require_whole_sum(np.full((4, 1), -60.0))


@pytest.mark.long
def test_a_branch_that_no_change_point_takes_leaves_the_gradient_finite():
    t = np.arange(12.0)
    with pm.Model() as model:
        is_early = t < pm.DiscreteUniform("tau", 1, 6)
        level = pm.math.switch(is_early, pm.Uniform("a", 7, 9) - t, 1.0)
        pm.Normal("y", pm.math.sqrt(level), observed=np.ones(12))
    _, gradient = bg.Target(model).log_density_and_gradient([0.1, 0.0])
    assert np.isfinite(gradient).all()
