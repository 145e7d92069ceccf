from dataclasses import replace

import numpy as np
import pymc as pm
import pytest

import bayesgauge as bg
from bayesgauge.methods.chains import Chains
from bayesgauge.methods.kernel import walk
from bayesgauge.methods.tuning import Tuning
from bayesgauge.numerics.peak import find_peak
from bayesgauge.targets.adapters import density_for_methods
from cases import QUIET, classes, logistic, quadratic

PROPOSALS = [{"proposal": name} for name in ("auto", "random_walk", "independence")] + [
    {"scale": 0.7}
]
SAMPLE = {"chains": 2, "random_seed": 1, "quiet": True, "compute_convergence_checks": False}


@pytest.fixture(scope="module")
def skewed():
    return bg.reference(logistic())


@pytest.mark.parametrize("options", PROPOSALS)
def test_the_step_leaves_the_posterior_unchanged(options, skewed):
    def make_step():
        return bg.MetropolisHastings(**options)

    bg.check_kernel(
        make_step, skewed.model, reference=skewed, chains=1000, random_seed=1
    ).assert_pass()


def test_the_step_leaves_a_constrained_posterior_unchanged():
    bg.check_kernel(
        bg.MetropolisHastings, quadratic("conjugate"), chains=1000, random_seed=1
    ).assert_pass()


@pytest.mark.parametrize("proposal", ["auto", "random_walk", "independence"])
def test_the_fast_driver_leaves_the_posterior_unchanged(proposal, skewed):
    density = density_for_methods(skewed.model)
    fit = find_peak(density.derivatives, density.value, density.start).gaussian
    tuning = Tuning.starting_at(fit, proposal)

    def five_steps(position, rng):
        chains = Chains(density, [density.to_textbook.inverse(position)], [rng], 1)
        return density.to_textbook(fit(chains.advance(tuning, 5).window.x[0, -1]))

    result = bg.check_kernel(
        lambda: five_steps, skewed.model, reference=skewed, steps=1, chains=1000, random_seed=1
    )
    result.assert_pass()


@pytest.mark.parametrize("draws", [30, 3000], ids=["in one batch", "a batch each"])
def test_each_chain_gets_the_density_of_its_own_candidates(draws, skewed):
    density = density_for_methods(skewed.model)
    assert density.is_faster_in_batches
    fit = find_peak(density.derivatives, density.value, density.start).gaussian
    chains = Chains(density, [fit.offset] * 3, np.random.default_rng(0).spawn(3), 2)
    window = chains.advance(Tuning.starting_at(fit, "auto"), draws).window
    expected = density.values(fit(window.x.reshape(-1, density.size)))
    np.testing.assert_allclose(window.log_g.ravel(), expected, rtol=1e-10)
    assert window.proposed.sum() == 3 * draws


@pytest.mark.parametrize("options", PROPOSALS)
def test_the_driver_passes_with_every_proposal(options, skewed):
    draws = bg.metropolis(skewed.model, draws=50_000, **options, **QUIET)
    result = bg.check(draws, skewed)
    assert (result.verdict, result.bias_detected) == ("pass", False)
    assert 0.1 < draws["sample_stats"]["accepted"].mean() < 0.95


def test_the_compiled_and_batched_paths_give_the_plain_kernels_draws(monkeypatch):
    fast = bg.metropolis(logistic(), draws=200, tune=200, **QUIET)
    monkeypatch.setattr("bayesgauge.methods.chains._compiled_walk", lambda: walk)
    declare = bg.LogisticRegression.declaration
    monkeypatch.setattr(
        bg.LogisticRegression, "declaration", lambda m: replace(declare(m), faster_in_batches=False)
    )
    plain = bg.metropolis(logistic(), draws=200, tune=200, **QUIET)
    np.testing.assert_allclose(fast["posterior"]["w"], plain["posterior"]["w"], rtol=1e-7)


def test_the_textbook_walk_takes_steps_of_the_stated_scale():
    model = bg.LogisticRegression(*classes(), intercept=False)
    draws = bg.metropolis(model, scale=[1e-3, 1e-4], **QUIET)["posterior"]["w"]
    np.testing.assert_allclose(draws.diff("draw").std(("chain", "draw")), [1e-3, 1e-4], rtol=0.02)


@pytest.mark.parametrize("method", [bg.metropolis, bg.nuts])
def test_cores_do_not_change_the_draws(method):
    one, two = (method(logistic(), draws=300, cores=cores, **QUIET) for cores in (1, 2))
    assert one["posterior"].equals(two["posterior"])
    assert not one["posterior"].equals(
        method(logistic(), draws=300, progressbar=False)["posterior"]
    )


@pytest.mark.long
def test_the_step_carries_nothing_between_chains_and_survives_spawn():
    with bg.BetaBinomial(6, 9).to_pymc():
        step = bg.MetropolisHastings()
        serial = pm.sample(100, tune=300, step=step, cores=1, **SAMPLE)
        spawned = pm.sample(100, tune=300, step=step, cores=2, mp_ctx="spawn", **SAMPLE)
    np.testing.assert_array_equal(serial["posterior"]["p"], spawned["posterior"]["p"])


def test_nothing_is_learnt_after_warm_up():
    with logistic().to_pymc() as model:
        step, point = bg.MetropolisHastings(), model.initial_point()
    first = step._tuning
    for count in range(600):
        if count == 300:
            step.stop_tuning()
            learnt = step._tuning
        point, _ = step.step(point)
    assert step._tuning is learnt is not first


@pytest.mark.long
def test_wildly_scaled_and_correlated_weights():
    cov = np.array([[1, 0.999], [0.999, 1]]) * np.outer([0.01, 100], [0.01, 100])
    with pm.Model() as model:
        pm.MvNormal("w", [0, 0], cov)
        stepped = pm.sample(5000, step=bg.MetropolisHastings(), cores=1, **SAMPLE)
    exact = bg.Reference.from_moments({"w": [0, 0]}, cov=cov)
    for draws in (stepped, bg.metropolis(model, **QUIET)):
        bg.check(draws, exact).assert_pass()


def test_the_covariance_is_learnt_where_there_is_no_laplace_fit():
    with pm.Model() as model:
        pm.Laplace("w", 0, [0.01, 100])
    exact = bg.Reference.from_moments({"w": [0, 0]}, sd={"w": np.sqrt(2) * np.array([0.01, 100])})
    bg.check(bg.metropolis(model, draws=20_000, **QUIET), exact).assert_pass()


@pytest.mark.long
def test_the_step_works_beside_a_discrete_one():
    with pm.Model():
        k = pm.Bernoulli("k", 0.3)
        x = pm.Normal("x", 2 * k, 1)
        draws = pm.sample(12_000, step=bg.MetropolisHastings([x]), cores=1, **SAMPLE)
    assert set(np.unique(draws["posterior"]["k"])) == {0, 1}
    exact = bg.Reference.from_moments({"x": 0.6}, sd={"x": np.sqrt(1.84)})
    bg.check(draws, exact, tolerance=0.2).assert_pass()


@pytest.mark.parametrize("options", [{"scale": 2.0}, {"proposal": "auto"}])
def test_a_chain_from_a_chosen_start_keeps_its_proposals(options):
    tree = bg.metropolis(logistic(), start=[8, -3], tune=0, draws=300, **options, **QUIET)
    start, draws, proposals = (tree[g]["w"].values for g in ("start", "posterior", "proposals"))
    accepted = tree["sample_stats"]["accepted"].values
    before = np.concatenate([start, draws[:, :-1]], axis=1)
    np.testing.assert_allclose(start, np.tile([8, -3], (4, 1, 1)))
    np.testing.assert_allclose(draws, np.where(accepted[..., None], proposals, before))
    is_uphill = logistic().log_joint(proposals) > logistic().log_joint(before)
    is_walk = ~tree["sample_stats"]["independence"].values
    assert accepted[is_uphill & is_walk].all()
    assert not accepted.all()


@pytest.mark.parametrize(("start", "words"), [([0.1, 0.2], "each of 'p'"), (1.5, "above zero")])
def test_a_start_that_is_no_point_of_the_model_is_refused(start, words):
    with pytest.raises(ValueError, match=words):
        bg.metropolis(bg.BetaBinomial(6, 9), start=start, **QUIET)
