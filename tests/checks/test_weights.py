"""Weighted draws: used wherever they are found, and never passed on a heavy tail."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesgauge as bg
from bayesgauge.draws import read_draws
from cases import QUIET

COIN = bg.BetaBinomial(6, 9)
NORMAL = bg.Reference.from_moments({"x": 0.0}, sd={"x": 1.0})


def from_the_prior():
    p = np.random.default_rng(0).random((4, 5000))
    return p, COIN.log_joint(p[..., None])


def from_a_normal(mean, sd, seed=0, shape=(4, 10_000)):
    x = np.random.default_rng(seed).normal(mean, sd, shape)
    return x, stats.norm.logpdf(x) - stats.norm.logpdf(x, mean, sd)


def test_weights_give_one_result_however_they_are_handed_over(tmp_path, blank_pictures):
    p, logs = from_the_prior()
    tree = COIN.layout.to_tree(p[..., None])
    labelled = xr.DataArray(logs, coords=tree["posterior"].coords).T[::-1]
    given = bg.check(tree, COIN, log_weights=logs + 800)
    given.assert_pass()
    given.to_html(tmp_path / "weighted.html")
    assert bg.check(tree, COIN).verdict == "fail"
    others = [bg.check(p, COIN, log_weights=labelled), bg.check({"p": p, "log_weight": logs}, COIN)]
    tree["sample_stats"] = xr.Dataset({"weights": (("chain", "draw"), np.exp(logs))})
    for other in [*others, bg.check(tree, COIN), bg.check(given.draws, COIN)]:
        np.testing.assert_allclose(other.table["upper"], given.table["upper"], atol=1e-9)
        assert "weighted by" in other.notes[-1]


def test_weights_follow_the_rows_of_a_shuffled_table():
    p, logs = from_the_prior()
    chain, draw = np.indices(p.shape).reshape(2, -1)
    table = pd.DataFrame({"chain": chain, "draw": draw, "p": p.ravel(), "lw": logs.ravel()})
    shuffled, expected = table.sample(frac=1, random_state=0), bg.check(table, COIN).worst_error
    for given in (shuffled["lw"].to_numpy(), table["lw"]):
        found = bg.check(shuffled.drop(columns="lw"), COIN, log_weights=given)
        assert found.worst_error == pytest.approx(expected)


def test_weights_that_have_collapsed_are_named_as_the_fault():
    p, logs = from_the_prior()
    logs[1] = -np.inf
    assert "chain 1 has no weight" in bg.check(p, COIN, log_weights=logs).message
    logs[0, 0] = 100
    assert "one draw holds" in bg.check(p, COIN, log_weights=logs).message


def test_draws_from_the_prior_may_be_weighted():
    prior = COIN.sample_prior(5000, random_seed=1)
    logs = COIN.log_likelihood(prior["prior/p"].values[..., None])
    bg.check(prior, COIN, log_weights=logs).assert_pass()
    assert read_draws(prior, COIN.layout).are_of_prior


def test_wrong_weights_fail():
    p, logs = from_the_prior()
    assert bg.check(p, COIN, log_weights=logs / 2).verdict == "fail"


def test_draws_of_no_weight_may_be_impossible():
    p = np.random.default_rng(0).normal(0.6, 0.3, (4, 5000))
    logs = COIN.log_joint(p[..., None]) - stats.norm.logpdf(p, 0.6, 0.3)
    bg.check(np.where(p < 0, np.nan, p), COIN, log_weights=logs).assert_pass()


@pytest.mark.rates
def test_the_standard_error_is_that_of_repeated_runs():
    runs = [from_a_normal(0.5, 1.5, seed, (2, 1000)) for seed in range(100)]
    rows = [bg.check(x, NORMAL, log_weights=logs).table.loc["mean of x"] for x, logs in runs]
    ratio = np.std([row["error"] for row in rows]) / np.mean(
        [row["standard_error"] for row in rows]
    )
    assert 0.6 < ratio < 1 + 3 / np.sqrt(200)  # it is never taken for less than Kish's size gives


def test_a_high_pareto_k_neither_passes_nor_fails():
    x, logs = from_a_normal(0, 0.4)
    check = bg.check(x, NORMAL, log_weights=logs)
    assert (check.verdict, check.bias_detected) == ("inconclusive", False)
    assert "Pareto k" in check.message
    assert check.error_bound == np.inf


def test_copies_of_a_particle_count_once():
    x, logs = from_a_normal(0, 1.3, shape=600)
    copies = np.random.default_rng(1).integers(600, size=40_000)
    assert bg.check(x[copies][None], NORMAL, log_weights=logs[copies]).ess <= 600


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda logs: logs.T, r"shape \(5000, 4\)"),
        (lambda logs: np.where(logs < -20, np.nan, logs), "NaN"),
        (lambda logs: logs - np.inf, "all zero"),
    ],
)
def test_bad_weights_are_refused(change, cause):
    p, logs = from_the_prior()
    with pytest.raises(ValueError, match=cause):
        bg.check(p, COIN, log_weights=change(logs))


def test_two_sets_of_weights_are_refused_and_so_is_a_weighted_reference():
    p, logs = from_the_prior()
    with pytest.raises(ValueError, match="different weights"):
        bg.check({"p": p, "log_weight": logs}, COIN, log_weights=2 * logs)
    with pytest.raises(ValueError, match="weighted draws"):
        bg.Reference.from_draws({"p": p, "log_weight": logs})


@pytest.mark.long
def test_an_importance_sampler_is_validated_stored_and_benchmarked(tmp_path):
    with pm.Model(coords={"side": ["right", "left"]}) as model:
        rate = pm.Gamma("rate", 3, 1, dims="side")
        pm.Deterministic("weight", rate.sum())
        pm.Poisson("count", rate, observed=[[3, 1], [4, 0]])

    def importance(target, *, draws, chains, random_seed):
        proposal = stats.t(5, [1.1, 0.2], 0.5)
        x = proposal.rvs((chains, draws, 2), np.random.default_rng(random_seed))
        return target.to_draws(x, target.log_density(x) - proposal.logpdf(x).sum(axis=-1))

    result = bg.validate(model, importance, var_names=["weight", "rate"], **QUIET)
    result["importance"].assert_pass()
    result.save(tmp_path / "weighted.nc")
    assert bg.load(tmp_path / "weighted.nc")["importance"].error_bound < 0.1
    runs = bg.benchmark({"rates": (model, result.reference)}, importance, repeats=1, **QUIET).runs
    assert np.isfinite(runs["seconds_to_tolerance"]).all()
