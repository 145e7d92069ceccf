import numpy as np
import pytest
from scipy import special
from studies import coverage

import bayesgauge as bg
from bayesgauge.numerics import importance
from bayesgauge.references import logistic as logistic_strategy
from bayesgauge.references.logistic import integrate_margins
from bayesgauge.references.parts import Request
from cases import LOGISTIC, classes, error_in_sds, logistic, model_of, reference_of, table, truth

NEEDED = {"endometrial": 1e-4, "german": 1e-3, "sonar": 5e-3}


@pytest.mark.long
@pytest.mark.parametrize("name", LOGISTIC)
def test_against_outside_truth_and_the_methods_pass(name):
    found, case = reference_of(name), truth(name)
    needed = NEEDED.get(name, 1e-8 if len(found.names) == 2 else 1e-6)
    assert max(found.error, found.log_evidence_error) <= needed
    # The file's sds are up to five times less accurate than its means.
    assert error_in_sds(found, case["mean"], case["sd"]) <= found.error + 5 * case["error_sd"]
    bound = found.log_evidence_error + case["error_log_evidence"]
    assert abs(found.log_evidence - case["log_evidence"]) <= bound

    result = bg.validate(found.model, reference=found, random_seed=1, progressbar=False)
    assert result["nuts"].verdict == result["metropolis"].verdict == "pass"
    assert result["laplace"].verdict == ("pass" if name == "wells" else "fail")
    fit = result["laplace"].draws["fit"]
    assert np.abs((fit["mode"] - case["mode"]) / found.sd).max() < 1e-8
    assert fit["log_evidence"] == pytest.approx(case["laplace_log_evidence"], abs=1e-8)


@pytest.mark.parametrize("seed", [1, 3, 4, 5, 16, 23])
def test_a_slice_of_the_coverage_study(seed):
    assert coverage.trial(seed)["held"]


def test_three_weights_on_a_wedge_against_exact_rejection_sampling():
    X = np.random.default_rng(3).standard_normal((15, 2))
    model = bg.LogisticRegression(X, X.sum(axis=1) > 0, prior_var=1e4)
    found = bg.reference(model)
    assert (found.method, found.error < 1e-4) == ("polar quadrature", True)
    rng = np.random.default_rng(0)
    prior = 100 * rng.standard_normal((2_000_000, 3))
    kept = prior[np.log(rng.random(len(prior))) < model.log_likelihood(prior)]
    assert error_in_sds(found, kept.mean(axis=0), kept.std(axis=0)) < 4.5 / np.sqrt(len(kept))
    assert found.log_evidence == pytest.approx(
        np.log(len(kept) / len(prior)), abs=4.5 / np.sqrt(len(kept))
    )


def test_probit_against_inference_gym():
    published = table("german_credit_ground_truth.csv").query("link == 'probit'")
    found = bg.reference(model_of("german", link="probit"), accuracy=5e-3)
    mean, sd, standard_error = (np.roll(published[name], 1) for name in ("mean", "sd", "mean_se"))
    assert error_in_sds(found, mean, sd) < found.error + 4 * (standard_error / sd).max()


def test_many_rows_still_get_quadrature():
    model = bg.LogisticRegression(*classes(3000, 4))
    found = bg.reference(model)
    sample = found.parts.sample()
    assert (found.method, found.error < 1e-6) == ("Gauss-Hermite quadrature", True)
    mean, standard_error = sample.mean_and_error(sample.theta)
    assert np.all(np.abs(found.mean - mean) < 5 * standard_error)


def test_counts_equal_repeated_rows():
    dose, trials, deaths = np.array([-0.9, -0.3, 0.0, 0.7]), 5, np.array([0, 1, 3, 5])
    counted = bg.reference(bg.LogisticRegression(dose, deaths, trials=trials, prior_var=100))
    singly = (np.arange(trials) < deaths[:, None]).ravel()
    repeated = bg.reference(bg.LogisticRegression(np.repeat(dose, trials), singly, prior_var=100))
    assert error_in_sds(counted, repeated.mean, repeated.sd) < 1e-8
    orders = np.log(special.comb(trials, deaths)).sum()
    assert counted.log_evidence == pytest.approx(repeated.log_evidence + orders, abs=1e-8)


def test_marginals_against_a_grid():
    found = bg.reference(logistic())
    side = np.linspace(-12, 20, 801)
    g = np.exp(found.model.log_joint(np.stack(np.meshgrid(side, side, indexing="ij"), axis=-1)))
    density = np.trapezoid(g, side) / np.exp(found.log_evidence)
    cumulative = (np.cumsum(density) - density / 2) * (side[1] - side[0])
    marginal = found.marginal("w[x1]")
    np.testing.assert_allclose(marginal.cdf(side), cumulative, atol=3e-4)
    np.testing.assert_allclose(marginal.pdf(side), density, atol=0.01 * density.max())
    assert marginal.cdf(found.quantile(0.3)[0]) == pytest.approx(0.3, abs=1e-6)


def test_draws_are_fresh_and_pass():
    found = bg.reference(logistic())
    draws = found.sample(10_000, random_seed=1)
    assert len(np.unique(draws["posterior"]["w"])) > 0.99 * 80_000
    result = bg.check(draws, found)
    assert (result.verdict, result.bias_detected) == ("pass", False)


def test_importance_sampling_declines_sonar_under_a_wide_prior():
    with pytest.raises(bg.UnreliableReferenceError, match="effective size of"):
        integrate_margins(model_of("sonar", prior_var=1e4), Request())


def test_the_caller_chooses_the_accuracy():
    model = bg.LogisticRegression(*classes(60, 7))
    rough, fine = (bg.reference(model, accuracy=accuracy) for accuracy in (0.05, 8e-4))
    assert fine.error <= 8e-4 < rough.error <= 0.05
    assert error_in_sds(rough, fine.mean, fine.sd) <= rough.error + fine.error


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([-2, -1, 1, 2], [0, 0, 1, 1], "separable"),
        ([-2, 0, 0, 2], [0, 0, 1, 1], "separable"),
        ([-2, -1, 1, 2], [1, 1, 1, 1], "only one class"),
        ([[1, 2], [2, 4], [3, 6], [4, 8]], [0, 1, 0, 1], "collinear"),
        ([[1, 2, 5], [2, 1, 3]], [0, 1], "more weights"),
    ],
)
def test_awkward_data_get_a_proper_posterior_and_a_note(X, y, cause):
    found = bg.reference(bg.LogisticRegression(X, y))
    assert cause in " ".join(found.notes)
    assert found.error < 1e-3


def test_overlapping_classes_get_no_note():
    assert bg.reference(bg.LogisticRegression([1, 2, 3, 4], [0, 1, 0, 1])).notes == ()


def test_a_prior_that_overrides_the_data_is_warned_of():
    with pytest.warns(bg.PriorWarning, match="prior overrides the data"):
        found = bg.reference(model_of("challenger", prior_var=1))
    assert found.predict([31])["mean"].item() == pytest.approx(0.46, abs=0.005)


def test_the_bound_holds_with_a_control_variate(monkeypatch):
    model = bg.LogisticRegression(*classes(3000))
    exact = bg.reference(model)
    monkeypatch.setattr(logistic_strategy, "_quadrature", lambda *arguments: None)
    controlled = bg.reference(model, accuracy=0.02)
    monkeypatch.setattr(importance, "_NEARLY_NORMAL", 0.0)
    plain = bg.reference(model, accuracy=0.02)
    assert error_in_sds(controlled, exact.mean, exact.sd) < controlled.error < plain.error / 3
    assert abs(controlled.log_evidence - exact.log_evidence) < controlled.log_evidence_error


def test_forty_thousand_trials_with_no_events_against_a_grid():
    x, repeats = np.linspace(-3, 4, 10), 4000
    model = bg.LogisticRegression(x, np.zeros(10), trials=repeats, prior_var=100)
    # g is smooth on the scale of 1/4, so the trapezoid rule at this step is good to 1e-9.
    step = 0.1
    w = np.stack(np.meshgrid(np.arange(-85, 0, step), np.arange(-20, 25, step)), -1).reshape(-1, 2)
    log_likelihood = repeats * special.log_expit(-w[:, :1] - w[:, 1:] * x).sum(axis=1)
    g = np.exp(log_likelihood - np.square(w).sum(axis=1) / 200) / (200 * np.pi) * step**2
    mean, found = np.average(w, 0, g), bg.reference(model)
    sd = np.sqrt(np.average(np.square(w - mean), 0, g))
    assert error_in_sds(found, mean, sd) <= found.error + 1e-9
    assert abs(found.log_evidence - np.log(g.sum())) <= found.log_evidence_error + 1e-9


def test_a_fit_that_rare_events_make_too_narrow_is_widened():
    x = np.random.default_rng(0).normal(size=2000)
    model = bg.LogisticRegression(x, np.zeros(2000), prior_var=100)
    form, truth = model.margin_form(), bg.reference(model, accuracy=0.01)
    first = logistic_strategy.fit_gaussian(form.likelihood, form.frame.prior, form.mode)
    before, after = (
        np.linalg.norm(form.frame.weights.after(fit).matrix, axis=1) / truth.sd
        for fit in (first, logistic_strategy._rematched(form, first))
    )
    # Matching stops within 0.12 of a sample whose own error is about a quarter of that.
    assert abs(np.log(after)).max() < 0.2 < abs(np.log(before)).max()
