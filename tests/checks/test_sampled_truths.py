"""References whose moments come from many draws, of which only a few are kept."""

import tracemalloc

import numpy as np
import pytest

import bayesgauge as bg
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.layout import Layout, Variable

DRAWS = 20_000


def sampled(size, kept=4096, has_correlations=False):
    """A standard normal, as ``DRAWS`` independent draws would give it."""
    rng = np.random.default_rng(1)
    theta = rng.standard_normal((DRAWS if has_correlations else kept, size))
    errors = np.outer([1, 0.5**0.5], np.full(size, DRAWS**-0.5))
    mean, sd = [[0], [1]] + errors * rng.standard_normal((2, size))
    if has_correlations:
        mean, sd = theta.mean(axis=0), theta.std(axis=0)
    sample = WeightedSample.unweighted(theta[:kept], 32)
    parts = Parts(
        layout=Layout((Variable.unlabelled("x", (size,)),)),
        method="sampling",
        mean=mean,
        sd=sd,
        cov=np.cov(theta.T, bias=True) if has_correlations else None,
        has_correlations=has_correlations,
        errors=6 * errors[0],
        standard_errors=errors,
        allowed_bias=0.002,
        tail_index=np.full(size, np.inf),
        marginal=sample.marginal,
        sample=sample.itself,
    )
    return bg.Reference.of(parts)


@pytest.mark.parametrize("has_correlations", [False, True])
def test_a_good_long_fit_passes_and_a_wrong_one_fails(has_correlations):
    truth = sampled(20, has_correlations=has_correlations)
    x = np.random.default_rng(0).standard_normal((4, 2500, 20))
    result = bg.check(x, truth)
    assert (result.verdict, result.estimate_verdict, result.bias_detected) == (
        "pass",
        "pass",
        False,
    )
    assert "the reference is too rough" in result.message
    assert result.error_bound < 0.1
    np.testing.assert_array_equal(result.table["truth"][:20], truth.mean)
    x[..., 3] += 0.2
    assert bg.check(x, truth).verdict == "fail"


def test_a_rough_reference_still_shows_a_gross_error_in_a_correlation():
    x = np.random.default_rng(0).standard_normal((4, 2500, 5))
    x[..., 1] = 0.8 * x[..., 0] + 0.6 * x[..., 1]
    result = bg.check(x, sampled(5, has_correlations=True))
    assert (result.verdict, result.estimate_verdict) == ("fail", "pass")
    assert "But check anything else" in result.message


@pytest.mark.long
def test_memory_does_not_grow_with_the_square_of_the_parameters():
    size = 2000
    truth, x = sampled(size, kept=128), np.random.default_rng(0).standard_normal((2, 20, size))
    tracemalloc.start()
    bg.check(x, truth)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * size**2


def test_whole_numbers_are_judged_on_the_shares_that_they_have():
    def draws(rate, count, seed):
        rng, shape = np.random.default_rng(seed), (4, count)
        return {
            "k": rng.poisson(rate, shape),
            "z": rng.integers(2, size=shape),
            "x": rng.random(shape),
        }

    truth = bg.Reference.from_draws(draws(1.5, 10_000, 1))
    result = bg.check(draws(1.5, 4000, 0), truth)
    assert (result.verdict, result.estimate_verdict) == ("pass", "pass")
    assert list(result.estimates.loc["k", ["true_lower", "true_upper"]]) == [0, 4]
    share = result.table.loc["share of k below its 5% point", "truth"]
    assert share == pytest.approx(np.exp(-1.5), abs=0.01)
    wrong = bg.check(draws(2, 4000, 0), truth)
    assert (wrong.verdict, wrong.estimate_verdict) == ("fail", "fail")
