"""Inputs that tempt a verdict to break its promise."""

import re

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from studies.error_rates import normal_chains

import bayesgauge as bg
from cases import QUIET, logistic

COIN = bg.BetaBinomial(6, 9)


def normal(mean=0.0, draws=10_000, seed=0):
    return np.random.default_rng(seed).normal(mean, 1, (4, draws, 1))


def uniform(bound):
    bounds = {"lower": -bound, "upper": bound}
    return bg.reference(bg.CustomModel(lambda x: 0 * x[..., 0], [0], vectorized=True, **bounds))


def one_wide_chain(draws):
    return np.random.default_rng(0).uniform(-1, 1, (4, draws)) * [[1], [1], [1], [1.25]]


def test_a_bound_on_the_reference_is_not_treated_as_noise():
    truth = bg.Reference.from_moments([0.05], sd=[1], error=0.05)
    assert [bg.check(normal(0.1, seed=s), truth).verdict for s in range(20)].count("pass") <= 1


def test_the_bias_allowed_to_trusted_draws_reaches_the_tails():
    truth = bg.Reference.from_draws(normal(0.3, seed=1), error=0.5)
    assert bg.check(normal(), truth).verdict == "inconclusive"


def test_draws_whose_error_cannot_be_measured_are_no_reference():
    slow = normal_chains(0.999, (4, 1000, 1), np.random.default_rng(0))
    with pytest.raises(ValueError, match="cannot be a reference.*(R-hat|ESS)"):
        bg.Reference.from_draws(slow)
    with pytest.raises(ValueError, match="cannot be a reference.*repeat"):
        bg.Reference.from_draws(np.tile(normal(draws=100)[:1], (1, 128, 1)))


@pytest.mark.parametrize("runs", [3, pytest.param(40, marks=pytest.mark.rates)])
def test_exact_draws_with_a_heavy_tail_do_not_fail_against_their_moments(runs):
    variance = np.exp(1.5**2) * np.expm1(1.5**2)
    truth = bg.Reference.from_moments([np.exp(1.5**2 / 2)], sd=[variance**0.5])
    found = {bg.check(np.exp(1.5 * normal(seed=s)), truth).verdict for s in range(runs)}
    assert found <= {"pass", "inconclusive"}


def test_draws_that_miss_most_of_the_variance_do_not_pass():
    def log_density(x):
        return np.logaddexp(-(x[..., 0] ** 2) / 2, -np.log(999) - (x[..., 0] - 100) ** 2 / 2)

    model = bg.CustomModel(log_density, [0.1], vectorized=True)
    result = bg.check(normal(draws=50_000), model)
    assert (result.verdict, result.estimate_verdict) == ("fail", "fail")


def test_impossible_draws_are_proof_but_rounding_is_not():
    truth = uniform(1)
    result = bg.check(one_wide_chain(20_000), truth)
    assert (result.verdict, "no density" in result.message) == ("fail", True)
    rounded = np.random.default_rng(0).uniform(-1, 1, (4, 20_000)).round(4)
    assert np.abs(rounded).max() == 1
    bg.check(rounded, truth).assert_pass()


def test_more_draws_are_not_advised_for_chains_that_mix_and_disagree():
    flat = bg.BetaBinomial(0, 0)
    result = bg.check(0.5 + 0.4 * one_wide_chain(20_000), flat)
    assert (result.verdict, "Each chain mixes well" in result.message) == ("inconclusive", True)
    assert "should settle" not in result.message


def test_a_wrong_evidence_keeps_right_draws_from_passing():
    truth = bg.reference(COIN)
    draws = truth.sample(random_seed=1)
    draws["fit"] = xr.Dataset({"log_evidence": truth.log_evidence + 5})
    with pytest.raises(AssertionError, match="^evidence: fail"):
        bg.check(draws, truth).assert_pass()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.long
def test_the_evidence_of_sequential_monte_carlo_is_judged():
    options = {"chains": 4, "cores": 1, **QUIET}
    result = bg.check(pm.sample_smc(4000, model=COIN.to_pymc(), **options), COIN)
    assert result.evidence_verdict == "pass"
    assert result.log_evidence == pytest.approx(-np.log(10), abs=0.1)


def test_the_headline_says_whose_methods_ran_and_what_failed():
    model = bg.BetaBinomial(60, 90)
    result = bg.validate(model, "laplace", at=[0], probability_tolerance=1e-5, **QUIET)
    assert "bayesgauge's Laplace failed for the predictions" in result.summary
    assert "bg.check(draws, model)" in result.summary


def test_a_failure_comes_with_a_next_step():
    assert "bg.nuts" in bg.validate(logistic(), "laplace", **QUIET)["laplace"].message
    others = bg.reference(bg.BetaBinomial(3, 9)).sample(random_seed=1)
    assert "another model, prior or parameterisation" in bg.check(others, COIN).message


def test_an_ordinary_fit_is_told_what_was_shown():
    draws = bg.reference(COIN).sample(250, random_seed=1)
    check = bg.check(draws, COIN)
    assert check.verdict == "inconclusive"
    [shown] = re.findall(r"Every error is under (\S+) sd; no bias is detected", check.message)
    assert check.worst_error < check.error_bound <= float(shown) < 1.1 * check.error_bound
    assert bg.check(draws.posterior["p"] * 0 + 0.5, COIN).error_bound == np.inf


def test_many_parameters_that_never_mix_are_not_measured():
    truth = bg.Reference.from_moments({"x": np.zeros(70)}, sd={"x": np.ones(70)})
    walks = np.random.default_rng(0).normal(0, 0.02, (4, 200, 70)).cumsum(axis=1)
    check = bg.check({"x": walks}, truth)
    assert (check.verdict, len(check.table), check.error_bound) == ("inconclusive", 0, np.inf)
    assert "R-hat" in check.message


@pytest.mark.rates
def test_the_error_bound_holds_for_biased_draws():
    truth, rng = bg.Reference.from_moments({"x": 0.0}, sd={"x": 1.0}), np.random.default_rng(0)
    bounds = [bg.check(rng.normal(0.3, 1, (4, 400, 1)), truth).error_bound for _ in range(100)]
    assert stats.binomtest(sum(bound < 0.3 for bound in bounds), 100, 0.01, "greater").pvalue > 1e-3
    assert np.median(bounds) < 0.4


@pytest.mark.long
def test_a_bambi_fit_is_not_judged_against_its_centred_model():
    """Bambi marks its fits this way, and centres the predictors of the model that it builds."""
    X = np.array([[-1.0], [0.0], [1.0]])
    with pm.Model() as model:
        mean = pm.Normal("Intercept") + pm.math.dot(X, pm.Normal("x", shape=1))
        pm.Normal("y", mean, 1, observed=[1, 2, 2])
    truth = bg.reference(model)
    draws = truth.sample(random_seed=1)
    draws["posterior"].attrs["modeling_interface"] = "bambi"
    with pytest.raises(ValueError, match="center_predictors=False"):
        bg.check(draws, truth)


def test_sbc_refuses_a_prior_that_it_would_simulate_wrongly():
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        pm.Normal("y", pm.Normal("x", shape=2, transform=ordered, initval=[0, 1]), observed=[0, 1])
    with pytest.raises(ValueError, match="ordered"):
        bg.sbc(model, **QUIET)


def test_constant_parameters_are_passed_over():
    draws = {"a": normal()[..., 0], "zero": np.zeros((4, 10_000))}
    trusted = bg.Reference.from_draws(draws | {"a": normal(draws=10_000, seed=1)[..., 0]})
    assert bg.check(draws, trusted).verdict == "pass"


def test_a_reference_may_hold_deterministics():
    with pm.Model() as model:
        pm.Deterministic("twice", 2 * pm.Normal("x"))
    x = normal(draws=25_000)[..., 0]
    trusted = bg.Reference.from_draws({"twice": 2 * x, "x": x})
    bg.validate(model, "metropolis", reference=trusted, **QUIET)["metropolis"].assert_pass()


def test_too_many_draws_are_refused_before_they_are_copied():
    with pytest.raises(ValueError, match="limit"):
        bg.check(np.broadcast_to(0.5, (4, 10**9, 1)), COIN)


def test_many_parameters_that_never_mix_still_fail_if_they_break_a_constraint():
    truth = bg.Reference.from_moments({"x": np.zeros(71)}, cov=np.eye(71) - 1 / 71)
    walks = np.random.default_rng(0).normal(0, 0.02, (4, 200, 71)).cumsum(axis=1)
    check = bg.check({"x": walks}, truth)
    assert check.verdict == "fail"
    assert "is fixed, and in the draws it is not" in check.message


@pytest.mark.parametrize(("share", "far"), [(1e-4, 100), (1e-3, 100), (1e-5, 1e5)])
def test_exact_draws_with_a_rare_far_component_do_not_fail_against_their_moments(share, far):
    cov = np.eye(2) + share * (1 - share) * far**2
    truth, rng = bg.Reference.from_moments([share * far] * 2, cov=cov), np.random.default_rng(0)
    for _ in range(5):
        exact = rng.standard_normal((4, 1000, 2)) + far * (rng.random((4, 1000, 1)) < share)
        result = bg.check(exact, truth)
        assert (result.verdict, result.bias_detected) == ("inconclusive", False)


def test_moments_prove_a_shift_or_excess_but_only_name_a_shortfall():
    truth = bg.Reference.from_moments({"x": 0.0}, sd={"x": 1.0})
    assert [bg.check(x, truth).verdict for x in (normal(0.2), 1.2 * normal())] == ["fail"] * 2
    narrow = bg.check(0.5 * normal(), truth)
    assert narrow.verdict == "inconclusive"
    assert re.search(r"spread of x is 0\.(49|5).*from_draws", narrow.message)
