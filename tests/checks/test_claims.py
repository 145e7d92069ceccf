"""A conclusion claims only what was tested, for intervals, events and quantities that tie."""

import numpy as np
import pytest
from scipy import special, stats

import bayesgauge as bg

MODEL = bg.LinearRegression(np.ones(4), np.zeros(4), noise_var=8, prior_var=2, intercept=False)
NORMAL = bg.reference(MODEL)  # its one weight is a standard normal
Z = np.random.default_rng(0).normal(size=(4, 1000, 1))


def of_weight(function):
    return {"var_names": "q", "quantities": {"q": lambda p: function(p["w"][..., 0])}}


def judged(z, function):
    return bg.check({"w": z}, NORMAL, **of_weight(function))


def test_an_interval_that_is_off_is_named():
    assert "except" not in bg.check(Z, NORMAL).conclusion
    result = bg.check(np.where(Z < -1.85, Z - 1.6, Z), NORMAL)
    assert result.estimate_verdict == "pass"
    assert "except the 95% interval" in result.conclusion
    assert "starts at -3.54 and the true one at -1.96" in result.conclusion


def test_a_tail_may_hold_exactly_a_tenth():
    z = stats.norm.ppf((np.arange(40) + 0.5) / 40)
    z[2:4] = -1.7, -1.68
    shuffled = np.random.default_rng(0).permutation(z).reshape(4, 10, 1)
    assert bg.check(shuffled, NORMAL).estimate_verdict == "pass"


@pytest.mark.parametrize(("shift", "limit"), [(1, 3), (-3, 1.6), (-9, 1)])
def test_a_probability_that_is_wrong_by_a_large_factor_fails(shift, limit):
    result = judged(Z + shift, lambda w: w > limit)
    assert result.conclusion.startswith("Do not report q: your probability is")
    assert "The error is bias" in result.cause


@pytest.mark.parametrize("limit", [0, 2, 3, 4])
def test_exact_draws_of_an_event_pass_with_the_error_as_a_probability(limit):
    result = judged(Z, lambda w: w > limit)
    stated = float(result.conclusion.partition("the probability of q is within ")[2].split()[0])
    assert stated == pytest.approx(abs((limit < Z).mean() - stats.norm.sf(limit)), 0.1, 1e-4)
    assert "seed" not in result.message


def test_one_seed_for_all_is_still_seen_in_an_event():
    assert "one seed" in judged(Z[[0, 0, 0, 0]], lambda w: w > 0).message


@pytest.mark.parametrize("limit", [2.5, 2.7])
def test_an_expected_loss_has_its_mean(limit):
    def loss(w):
        return np.maximum(w - limit, 0)

    truth = bg.reference(NORMAL, **of_weight(loss))
    exact = stats.norm.pdf(limit) - limit * stats.norm.sf(limit)
    assert truth.mean == pytest.approx(exact, rel=0.05)
    assert [judged(Z + shift, loss).estimate_verdict for shift in (-3, 1.5)] == ["fail", "fail"]
    assert judged(Z, loss).verdict == "inconclusive"


def test_what_cannot_be_tested_does_not_pass():
    result = judged(Z, lambda w: (w > 2) / (w - 2))
    assert (result.estimate_verdict, result.verdict) == ("inconclusive", "inconclusive")
    assert "cannot be judged" in result.conclusion


def test_a_small_risk_has_its_mean_and_a_small_ratio_has_none():
    risk = bg.reference(NORMAL, **of_weight(lambda w: special.expit(2 * w - 8)))
    assert risk.mean == pytest.approx(stats.norm.expect(lambda w: special.expit(2 * w - 8)), 0.02)
    assert np.isnan(bg.reference(NORMAL, **of_weight(lambda w: 1e-9 / abs(w))).mean)


@pytest.mark.parametrize(("limit", "upper"), [(1.95, 1), (1.97, 0)])
def test_the_quantiles_of_an_event_are_whole(limit, upper):
    assert bg.reference(NORMAL, **of_weight(lambda w: w > limit)).table["97.5%"].item() == upper


def test_a_spread_is_blamed_only_if_the_sd_is_wrong():
    assert "spread" not in bg.check(Z + 5, NORMAL).sampler_message
    assert "worse still, the spread" in bg.check(5 * Z + 1, NORMAL).sampler_message
