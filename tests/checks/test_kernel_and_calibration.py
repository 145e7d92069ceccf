from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest

import bayesgauge as bg
from bayesgauge.targets.frontends.pymc_support import graph
from cases import QUIET, logistic, quadratic

COIN = bg.BetaBinomial(2, 10)


def walker(bug=None, scale=1.0):
    def make_step(target):
        def step(x, rng):
            candidate = x + scale * rng.standard_normal(1) + (0.3 if bug == "drift" else 0)
            log_ratio = target.log_density(candidate) - target.log_density(x)
            if np.log(rng.random()) < log_ratio * (0.8 if bug == "tempered" else 1):
                return candidate
            return step(x, rng) if bug == "retry" else x

        return step

    return make_step


@pytest.mark.parametrize("bug", ["drift", "tempered", "retry"])
def test_a_wrong_kernel_fails(bug):
    result = bg.check_kernel(walker(bug, scale=2), COIN, random_seed=1)
    with pytest.raises(AssertionError, match="does not leave the posterior unchanged"):
        result.assert_pass()


def test_a_right_kernel_passes_with_uniform_p_values():
    results = [
        bg.check_kernel(walker(), COIN, chains=200, steps=2, random_seed=s) for s in range(60)
    ]
    assert {result.verdict for result in results} == {"pass"}
    # With three tests at most 15% of first rounds are in doubt: 19 or more has chance 0.001.
    assert sum(result.rounds > 1 for result in results) < 19


def test_a_kernel_must_move():
    assert bg.check_kernel(walker(scale=1e-6), COIN, random_seed=1).verdict == "inconclusive"
    assert bg.check_kernel(walker(scale=0), COIN, random_seed=1).verdict == "fail"


def test_pymcs_own_step():
    bg.check_kernel(
        lambda model: pm.Slice(model=model), COIN, chains=500, random_seed=1
    ).assert_pass()


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "method"), [(logistic, "nuts"), (lambda: quadratic("conjugate"), "metropolis")]
)
def test_our_samplers_are_calibrated(model, method):
    bg.sbc(model(), method, replicates=60, **QUIET).assert_pass()


def test_only_the_log_likelihood_catches_a_method_that_returns_the_prior():
    def prior(target, *, draws, chains, random_seed):
        return np.random.default_rng(random_seed).random((chains, draws, 1))

    result = bg.sbc(COIN, prior, **QUIET)
    assert result.verdict == "fail"
    assert result.table["p_value"]["p"] > 1e-3 > result.table["p_value"]["log likelihood"]


def test_a_narrow_method_is_called_narrow():
    def narrow(target, *, draws, chains, random_seed):
        rng, grid = np.random.default_rng(random_seed), np.linspace(-8, 8, 1601)[:, None]
        weights = np.exp(4 * target.log_density(grid))
        chosen = rng.choice(grid, (chains, draws), p=weights / weights.sum())
        return target.to_draws(chosen + rng.uniform(-0.005, 0.005, chosen.shape))

    assert "of p are not uniform" in (message := bg.sbc(COIN, narrow, **QUIET).message)
    assert "too narrow" in message


@pytest.mark.long
def test_a_pymc_model_is_compiled_once_and_threads_change_nothing(monkeypatch):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 1), observed=[1, 4, 2])
    compiled, compile_graph = [], pm.compile
    monkeypatch.setattr(
        graph.pm, "compile", lambda *a, **k: compiled.append(1) or compile_graph(*a, **k)
    )
    result = bg.sbc(model, "metropolis", replicates=60, **QUIET)
    result.assert_pass()
    assert len(compiled) < 15
    with ThreadPoolExecutor(2) as pool:
        threaded = bg.sbc(model, "metropolis", replicates=60, executor=pool, **QUIET)
    assert threaded.ranks.equals(result.ranks)


def test_a_method_sees_the_simulated_data_in_the_pymc_model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x"), observed=[0.0])

    def conjugate(target, *, draws, chains, random_seed):
        [y] = target.model.rvs_to_values[target.model["y"]].data
        return np.random.default_rng(random_seed).normal(y / 2, 0.5**0.5, (chains, draws, 1))

    bg.sbc(model, conjugate, replicates=100, **QUIET).assert_pass()
