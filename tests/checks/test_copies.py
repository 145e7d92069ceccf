"""Draws whose order misleads: shuffled copies look independent, and sorted draws look stuck."""

import numpy as np
import pytest
from scipy import stats
from studies.error_rates import normal_chains
from studies.weighted_draws import nested_samples, posterior, resampled

import bayesgauge as bg


@pytest.fixture(scope="module")
def truth():
    return posterior()


@pytest.mark.parametrize("chains", [1, 4])
def test_shuffled_copies_count_once(chains, truth):
    draws = resampled(np.random.default_rng(0), 300).reshape(chains, -1, 3)
    result = bg.check(draws, truth)
    assert (result.verdict, "counts once" in result.message) == ("inconclusive", True)
    assert result.ess == pytest.approx(1 / (1 / 300 + 1 / 4000), rel=0.1)
    assert bg.check(draws + 1, truth).verdict == "fail"


@pytest.mark.parametrize("jitter", [1e-6, 0.01, 0.1])
def test_near_copies_are_not_taken_for_independent_draws(jitter, truth):
    result = bg.check(resampled(np.random.default_rng(0), 100, jitter), truth)
    assert (result.verdict, result.bias_detected) == ("inconclusive", False)
    assert result.ess < 400


def test_independent_runs_show_copies_that_have_moved_far_apart(truth):
    rng = np.random.default_rng(0)
    for _ in range(3):
        result = bg.check(np.vstack([resampled(rng, 25, 0.5, count=2000) for _ in range(4)]), truth)
        assert (result.verdict, result.bias_detected) == ("inconclusive", False)


def test_near_copies_are_no_reference():
    with pytest.raises(ValueError, match="clumps"):
        bg.Reference.from_draws(resampled(np.random.default_rng(0), 300, 1e-3))


def test_the_repeats_of_a_metropolis_chain_cost_only_their_autocorrelation(truth):
    rng = np.random.default_rng(0)
    last_accepted = np.maximum.accumulate(np.arange(20_000) * (rng.random(20_000) < 0.25))
    chain = rng.standard_normal((20_000, 3))[last_accepted][None]
    assert bg.check(chain, truth).ess == pytest.approx(20_000 * 0.25 / 1.75, rel=0.15)


def test_neither_rounding_nor_modes_are_taken_for_copies():
    rng = np.random.default_rng(0)
    standard = bg.Reference.from_moments([0], sd=[1])
    assert bg.check(rng.standard_normal((4, 2000, 1)).round(2), standard).ess > 6000

    def modes(*shape):
        return rng.standard_normal(shape) + 12 * rng.choice(3, shape, p=[0.2, 0.3, 0.5])

    assert bg.check(modes(1, 8000, 1), bg.Reference.from_draws(modes(4, 20_000, 1))).ess > 6000


def test_nested_samples_pass_in_their_own_order(truth):
    points, logs = nested_samples(np.random.default_rng(0), live=1000)
    assert bg.check(points, truth, log_weights=logs).verdict == "pass"
    assert bg.check(points + 0.3, truth, log_weights=logs).verdict == "fail"


@pytest.mark.long
def test_the_output_of_dynesty_passes_as_it_is(truth):
    import dynesty

    sampler = dynesty.NestedSampler(
        lambda x: -0.5 * x @ x, lambda u: 10 * u - 5, 3, 1500, rstate=np.random.default_rng(0)
    )
    sampler.run_nested(print_progress=False)
    found = sampler.results
    assert bg.check(found.samples[None], truth, log_weights=found.logwt).verdict == "pass"


def test_importance_samples_may_be_sorted_by_likelihood():
    coin, proposal = bg.BetaBinomial(6, 9), stats.beta(2, 2)
    p = proposal.rvs((20_000, 1), np.random.default_rng(0))
    p = p[np.argsort(coin.log_likelihood(p))]
    logs = coin.log_joint(p) - proposal.logpdf(p[:, 0])
    assert bg.check(p[None], coin, log_weights=logs).verdict == "pass"


@pytest.mark.parametrize("weights", ["of the position", "step sizes"])
def test_a_weighted_chain_keeps_its_autocorrelation(weights, truth):
    chain = normal_chains(0.95, (1, 8000, 3), np.random.default_rng(0))
    logs = 0.1 * chain[..., 0] if weights == "of the position" else -np.linspace(0, 1, 8000)
    assert bg.check(chain, truth, log_weights=logs).ess < 2 * 8000 * 0.05 / 1.95


def test_copies_count_once_though_one_parameter_is_fresh():
    rng, truth = np.random.default_rng(0), bg.Reference.from_moments(np.zeros(3), sd=np.ones(3))
    draws = rng.standard_normal((100, 3))[rng.integers(100, size=8000)]
    draws[:, 2] = rng.standard_normal(8000)
    result = bg.check(draws.reshape(4, -1, 3), truth)
    assert result.verdict == "inconclusive"
    assert result.diagnostics["ess_bulk"].max() < 110
