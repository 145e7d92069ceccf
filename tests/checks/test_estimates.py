"""Whether the numbers in hand are right, and what the message tells its reader to do."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from studies.error_rates import normal_chains

import bayesgauge as bg
from bayesgauge.checks.readers import reworded
from bayesgauge.support.display import posterior_table, sections_of
from cases import QUIET, logistic

COIN, BETA = bg.reference(bg.BetaBinomial(6, 9)), stats.beta(7, 4)


def coin(draws=1000, correlation=0.0, seed=0):
    scores = normal_chains(correlation, (4, draws, 1), np.random.default_rng(seed))
    return BETA.ppf(stats.norm.cdf(scores[..., 0]))


def diverging(posterior, count):
    flags = (np.arange(4000) < count).reshape(4, 1000)
    stats = xr.Dataset({"diverging": (("chain", "draw"), flags)})
    return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})


@pytest.fixture(scope="module")
def funnel():
    with pm.Model() as model:
        theta = pm.Normal("theta", 0, pm.HalfNormal("tau", 5), shape=2)
        pm.Normal("y", theta, 10, observed=[8, -3])
    return bg.reference(model, accuracy=0.01)


def test_the_estimates_stand_beside_the_exact_ones():
    p = coin()
    row = bg.check(p + 0.01, COIN).estimates.loc["p"]
    own = [p.mean() + 0.01, p.std(), *np.quantile(p + 0.01, [0.025, 0.975])]
    true = [BETA.mean(), BETA.std(), *BETA.interval(0.95)]
    np.testing.assert_allclose(row, [*own, *true, (own[0] - true[0]) / true[1]])


def test_weights_count_in_the_estimates():
    p = np.random.default_rng(0).random((4, 1000))
    assert bg.check(p, COIN).estimate_verdict == "fail"
    assert bg.check(p, COIN, log_weights=BETA.logpdf(p)).estimate_verdict == "pass"


@pytest.mark.parametrize(
    ("shift", "stretch", "error", "verdict"),
    [
        *[(0.24, 1, 0, "pass"), (0.26, 1, 0, "fail"), (0, 0.76, 0, "pass"), (0, 1.26, 0, "fail")],
        *[
            (0.24, 1, 0.02, "inconclusive"),
            (0.26, 1, 0.02, "inconclusive"),
            (0.28, 1, 0.02, "fail"),
        ],
    ],
)
def test_only_the_error_of_the_reference_is_allowed_for(shift, stretch, error, verdict):
    x = stats.zscore(np.random.default_rng(0).standard_normal((4, 20, 1)), axis=None)
    truth = bg.Reference.from_moments([0], sd=[1], error=error)
    assert bg.check(shift + stretch * x, truth).estimate_verdict == verdict
    assert bg.check(shift + stretch * x, truth, estimate_tolerance=0.4).estimate_verdict == "pass"


def test_an_empty_tail_fails_though_the_moments_are_right():
    result = bg.check(BETA.ppf(0.05 + 0.95 * BETA.cdf(coin())), COIN)
    assert (result.estimate_verdict, abs(result.estimates["error"]["p"]) < 0.25) == ("fail", True)
    assert re.search(r"starts at 0.4\d+ and the true one at 0.348, with 0.0% of", result.message)


def test_a_healthy_fit_can_be_reported_and_its_divergences_are_cleared():
    result = bg.check(diverging(xr.Dataset({"p": (("chain", "draw"), coin(1000, 0.6))}), 3), COIN)
    assert (result.estimate_verdict, result.verdict) == ("pass", "inconclusive")
    assert result.message.startswith("You can report these estimates")
    assert "The 3 divergences did not matter" in result.message


def test_no_bias_is_not_claimed_of_chains_in_which_none_could_be_measured():
    def shown(draws):
        *_, summary = sections_of(bg.check(draws, COIN))
        return summary["bias_detected"].item()

    assert (shown(coin()), shown(coin() + 0.1), shown(coin(100, 0.99))) == (False, True, None)


def test_only_a_sampler_that_may_resample_is_told_of_its_copies():
    copies = np.random.default_rng(0).choice(coin(25).ravel(), (4, 1000))
    posterior = xr.Dataset({"p": (("chain", "draw"), copies)})
    assert "particles" in bg.check(posterior, COIN).remedy
    assert "particles" not in bg.check(diverging(posterior, 0), COIN).remedy


def test_a_miss_by_chance_is_cured_by_the_draws_that_are_asked_for():
    short = [bg.check(coin(20, 0.9, seed), COIN) for seed in range(6)]
    missed = [each for each in short if each.estimate_verdict == "fail"]
    assert missed
    for each in missed:
        assert "chance" in each.cause
        [needed] = re.findall(r"about ([\d,]+) in all", each.remedy)
        longer = coin(int(needed.replace(",", "")) // 4, 0.9)
        assert bg.check(longer, COIN).estimate_verdict == "pass"


def test_rare_far_values_raise_the_draws_that_are_asked_for():
    rng = np.random.default_rng(0)
    near, is_far = rng.standard_normal((4, 25_000)), rng.random((4, 25_000)) < 0.002
    truth = bg.Reference.from_draws({"x": near + 30 * is_far})
    [needed] = re.findall(r"about ([\d,]+) in all", bg.check({"x": near[:, :100]}, truth).remedy)
    # The sd is within a quarter only if the count of far values is within about 70%.
    assert int(needed.replace(",", "")) * 0.002 > (3 / 0.7) ** 2


def test_a_miss_by_bias_is_not_answered_with_more_draws():
    result = bg.check(BETA.mean() + 0.5 * (coin() - BETA.mean()), COIN)
    assert result.message.startswith("Do not report p: your sd is 0.0")
    assert "The error is bias" in result.cause
    assert ("ADVI" in result.cause, "draws in all" in result.message) == (True, False)


def test_a_funnel_is_named_when_no_variable_is_known_to_be_centred(funnel):
    draws = funnel.sample(1000, random_seed=1).posterior.to_dataset()
    draws["tau"] = np.hypot(draws["tau"], 1)
    without_model = bg.Reference.of(replace(funnel.parts, model=None))
    assert "non-centred form of the effects" in bg.check(draws, without_model).remedy


@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_funnel_is_named_with_its_remedy_even_if_a_chain_is_stuck(funnel, is_stuck):
    draws = funnel.sample(1000, random_seed=1).posterior.to_dataset()
    if is_stuck:
        draws = draws.where(draws.chain != 2, 0.01)
    else:
        draws["tau"] = np.hypot(draws["tau"], 1)
    result = bg.check(diverging(draws, 40), funnel)
    assert result.message.startswith("Do not report tau")
    assert "funnel" in result.cause
    assert "The 40 divergences mattered" in result.cause
    assert result.remedy.startswith("Use the non-centred form of theta")
    assert ("never moves in chain 2" in result.message) == is_stuck


def test_chains_on_a_minor_peak_are_told_so():
    def log_density(x):
        return np.logaddexp(-(x[..., 0] ** 2) / 2, 6 - (x[..., 0] - 12) ** 2 / 2)

    model = bg.CustomModel(log_density, [0.1], names=["x"], vectorized=True)
    result = bg.check(np.random.default_rng(0).standard_normal((4, 1000)), model)
    assert (result.estimate_verdict, result.r_hat < 1.01) == ("fail", True)
    assert "most of its mass is on another" in result.cause


def test_a_parameter_without_a_variance_is_judged_by_its_quartiles():
    model = bg.CustomModel(lambda x: -np.log1p(x[..., 0] ** 2), [0.1], names=["x"], vectorized=True)
    truth, x = bg.reference(model), np.random.default_rng(0).standard_cauchy((4, 1000))
    assert "For x give the median" in bg.check(x, truth).conclusion
    assert "Do not report x: your median is" in bg.check(x + 0.6, truth).conclusion


def test_a_large_mean_keeps_the_digits_that_its_sd_calls_for():
    truth = bg.Reference.from_moments({"b": 101.359}, sd={"b": 0.035})
    x = stats.zscore(np.random.default_rng(0).standard_normal((4, 100)), axis=None)
    said = bg.check({"b": 101.394 + 0.035 * x}, truth).conclusion
    assert "your mean is 101.3940 and the true one is 101.3590" in said
    assert "your mean is 1.00000e+30 and" in bg.check({"b": 1e30 + 1e20 * x}, truth).conclusion


def test_an_interval_keeps_its_digits_where_there_is_no_sd():
    table = pd.DataFrame({"sd": [np.inf], "lower": [1000.35], "upper": [1000.41]})
    assert posterior_table(table).loc[0, ["lower", "upper"]].tolist() == ["1000.3500", "1000.4100"]


def test_each_reader_gets_only_advice_that_they_can_follow():
    message = bg.check(bg.laplace(logistic(), random_seed=QUIET["random_seed"]), logistic()).message
    on_page, at_prompt = reworded(message, "page"), reworded(message, "command line")
    assert all(word in message for word in ("bg.nuts", "at="))
    assert "Sample it with NUTS instead." in on_page
    assert not re.search(r"bg\.|\w=|--", on_page)
    assert ("--at" in at_prompt, "bg." in at_prompt) == (True, False)
