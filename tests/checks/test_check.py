import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from studies import error_rates, planted_bugs

import bayesgauge as bg
from cases import flat, quadratic


@pytest.fixture(scope="module")
def exact():
    return bg.reference(quadratic("known"))


@pytest.fixture
def draws(exact):
    return flat(exact.sample(5000, random_seed=1), exact.model).reshape(4, 5000, 3)


def most_expected(runs, rate):
    """More events than this would happen once in a thousand times at the promised rate."""
    return stats.binom.isf(1e-3, runs, rate)


@pytest.mark.rates
def test_a_slice_of_the_study_of_correct_chains():
    cases = error_rates.correct_cases()[::23]
    assert {target for target, *_ in cases} == set(error_rates.TARGETS)
    results = [error_rates.correct_run(case) for case in cases]
    verdicts, biases = zip(*results, strict=True)
    assert verdicts.count("fail") <= most_expected(len(results), 0.001)
    assert sum(biases) <= most_expected(len(results), 0.01)
    assert verdicts.count("pass") > len(results) / 5


@pytest.mark.parametrize("sampler", planted_bugs.SAMPLERS)
def test_planted_bugs_fail_and_their_mends_pass(sampler, monkeypatch):
    # As many draws as in the study, in a quarter of the steps.
    monkeypatch.setattr(planted_bugs, "CHAINS", 16)
    monkeypatch.setattr(planted_bugs, "DRAWS", 2000)
    verdict, worst_error, _ = planted_bugs.judge((sampler, True, 0))
    assert (verdict, worst_error >= 0.2) == ("fail", True)
    assert planted_bugs.judge((sampler, False, 0))[0] == "pass"


def test_the_message_names_the_error(exact, draws):
    shift = 0.6 * exact.cov[1] / exact.sd[1]
    with pytest.raises(AssertionError, match=r"The mean of w\[x\] is 0.(59|60|61) sd too low"):
        bg.check(draws - shift, exact).assert_pass()


def test_a_small_bias_is_detected_and_tolerated(exact):
    many = flat(exact.sample(50_000, random_seed=1), exact.model).reshape(4, -1, 3)
    result = bg.check(many + 0.04 * exact.cov[0] / exact.sd[0], exact)
    assert (result.verdict, result.bias_detected) == ("pass", True)


def test_the_draws_asked_for_settle_the_verdict(exact):
    short = bg.check(exact.sample(150, random_seed=1), exact)
    assert short.verdict == "inconclusive"
    assert f"{short.draws_needed:,.0f} draws" in short.message
    assert bg.check(exact.sample(short.draws_needed // 4, random_seed=2), exact).verdict == "pass"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda d: np.broadcast_to(d.mean(axis=(0, 1)), d.shape), "never moves"),
        (
            lambda d: np.where(np.arange(4)[:, None, None] == 2, d[2, 0], d),
            "never moves in chain 2",
        ),
        (lambda d: np.where(d == d[1, 7, 0], np.nan, d), "NaN"),
        (lambda d: np.where(d == d[1, 7, 0], np.inf, d), "infinite"),
        (lambda d: d[[0, 0, 0, 0]], "repeat each other"),
        (
            lambda d: np.stack([np.roll(d[0], 17 * k, axis=0) for k in range(4)]),
            "repeat each other",
        ),
        (lambda d: np.tile(d[:, :500], (1, 10, 1)), "repeat each other or themselves"),
        (lambda d: d[:, :5], "only 5 draws"),
        (lambda d: np.take_along_axis(d, np.argsort(d[..., :1], axis=1), axis=1), "R-hat"),
    ],
)
def test_faulty_chains_neither_pass_nor_fail(spoil, reason, exact, draws):
    result = bg.check(spoil(draws), exact)
    assert result.verdict == "inconclusive"
    assert reason in result.message


def test_draws_outside_the_support_fail():
    p = np.random.default_rng(0).beta(1, 31, (4, 5000))
    p[0, 10] = -1e-4
    result = bg.check(p, bg.BetaBinomial(0, 30))
    assert result.verdict == "fail"
    assert "no density" in result.message


def test_tiny_parameters_keep_their_autocorrelation():
    slow = error_rates.normal_chains(0.99, (4, 2000, 1), np.random.default_rng(0))
    big, tiny = (bg.check(slow * k, bg.Reference.from_moments([0], sd=[k])) for k in (1, 1e-17))
    assert tiny.ess == pytest.approx(big.ess)
    pd.testing.assert_series_equal(tiny.table["ess"], big.table["ess"])


def test_every_form_of_draws_gives_the_same_errors(exact, draws):
    labels = list(exact.model.prior.labels)
    forms = [
        {"w": draws},
        xr.DataArray(draws.transpose(2, 1, 0), dims=("parameter", "draw", "chain")),
        xr.DataArray(draws[..., ::-1], {"name": exact.names[::-1]}, ("chain", "draw", "name")),
        xr.Dataset({"w": (("chain", "draw", "coef"), draws[..., ::-1])}, {"coef": labels[::-1]}),
        pd.DataFrame(draws.reshape(-1, 3), columns=exact.names),
        draws.reshape(1, -1, 3),
    ]
    for form in forms:
        result = bg.check(form, exact)
        np.testing.assert_allclose(
            result.table["error"], bg.check(draws, exact).table["error"], atol=1e-10
        )
        assert result.verdict == "pass"


def test_an_ensemble_must_be_declared_and_is_counted_correctly():
    exact, rng = bg.Reference.from_moments([0], sd=[1]), np.random.default_rng(0)
    # Walkers that share half their variance are worth about two independent draws a step.
    steps = np.sqrt(0.5) * (rng.standard_normal((4000, 1, 1)) + rng.standard_normal((4000, 32, 1)))
    with pytest.raises(ValueError, match="more chains than draws.*walker"):
        bg.check(steps, exact)
    result = bg.check(xr.DataArray(steps, dims=("draw", "walker", "parameter")), exact)
    assert result.ess == pytest.approx(4000 / (0.5 + 0.5 / 32), rel=0.15)


def test_draws_of_another_model_are_refused(exact, draws):
    with pytest.raises(ValueError, match="model has 3 parameters"):
        bg.check(draws[..., :2], exact)
    with pytest.raises(ValueError, match="lack 'w'"):
        bg.check({"beta": draws}, exact)
