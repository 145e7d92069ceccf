"""Runs of emcee, dynesty and NumPyro, and what is and is not a weight in them."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesgauge as bg
from bayesgauge.draws import read_draws
from bayesgauge_models.core.layout import Layout, Variable

LAYOUT = Layout((Variable("a"), Variable("b")))
X = Layout((Variable("x"),))


def log_density(theta):
    return -np.square(theta - [0, 10]).sum(axis=-1) / 2


def test_emcees_walkers_are_walkers_in_every_form(tmp_path):
    emcee = pytest.importorskip("emcee")
    backend = emcee.backends.HDFBackend(tmp_path / "run.h5")
    sampler = emcee.EnsembleSampler(6, 2, log_density, backend=backend)
    sampler.run_mcmc(np.random.default_rng(0).normal(size=(6, 2)), 10)
    backend.grow(5, None)  # as when a run is interrupted
    named = az.from_emcee(sampler, var_names=["a", "b"])
    named.to_netcdf(tmp_path / "run.nc")
    forms = [sampler, az.from_emcee(sampler), named, named.posterior, named.posterior.to_dataset()]
    for form in [*forms, tmp_path / "run.h5", tmp_path / "run.nc"]:
        draws = read_draws(form, LAYOUT)
        for each in (draws, read_draws(draws.tree, LAYOUT)):
            assert (each.chains, each.walkers) == (1, 6)
            np.testing.assert_array_equal(each.flat, sampler.get_chain(flat=True))


def test_dynestys_results_come_with_their_weights():
    dynesty = pytest.importorskip("dynesty")
    sampler = dynesty.NestedSampler(
        log_density, lambda u: 30 * u - 10, 2, nlive=30, rstate=np.random.default_rng(0)
    )
    sampler.run_nested(dlogz=1, print_progress=False)
    results = sampler.results
    table = pd.DataFrame(results.samples, columns=["a", "b"])
    tables = [table.assign(logwt=results.logwt), table.assign(weight=results.importance_weights())]
    for form in (results, *tables):
        draws = read_draws(form, LAYOUT)
        np.testing.assert_array_equal(draws.flat[-20:], results.samples[-20:])
        np.testing.assert_allclose(draws.weights, results.importance_weights(), atol=1e-12)


@pytest.mark.long
def test_numpyros_run_is_read_and_its_flat_draws_get_its_own_advice():
    numpyro = pytest.importorskip("numpyro")
    import jax

    def model():
        w = numpyro.sample("w", numpyro.distributions.Normal(np.array([0.0, 10.0]), 1))
        numpyro.deterministic("log_weight", w[0])

    run = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model),
        num_warmup=20,
        num_samples=20,
        num_chains=2,
        chain_method="vectorized",
        progress_bar=False,
    )
    run.run(jax.random.key(0))
    layout = Layout((Variable.unlabelled("w", (2,)),))
    draws = read_draws(run, layout)
    np.testing.assert_array_equal(draws.theta, run.get_samples(group_by_chain=True)["w"])
    assert draws.weights is None
    for flat in (run.get_samples(), run.get_samples()["w"]):
        with pytest.raises(ValueError, match="group_by_chain=True") as refusal:
            read_draws(flat, layout)
        assert "emcee" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "library", "known", "is_weight"),
    [
        *((name, None, [], False) for name in ("weight", "wt", "log_ratio")),
        ("weight", "pymc", ["x"], False),
        ("log_weight", "pymc", [], False),
        ("log_weight", "nutpie", ["x", "log_weight"], False),
        ("log_weight", "cmdstanpy", ["x"], False),
        ("weights", "numpyro", ["x"], False),
        ("log_weight", "pymc", ["x"], True),
        ("log_weight", None, [], True),
        ("weights", "bayesgauge", [], True),
    ],
)
def test_a_models_variable_is_never_a_weight(name, library, known, is_weight):
    x = np.random.default_rng(0).random((2, 10))
    tree = az.from_dict({"posterior": {"x": x, name: x}})
    tree["posterior"].attrs["inference_library"] = library
    assert (read_draws(tree, X, known).weights is not None) == is_weight
    declared = az.from_dict({"posterior": {"x": x}, "sample_stats": {name: x}})
    declared["posterior"].attrs["inference_library"] = library
    assert read_draws(declared, X, known).weights is not None


def test_weights_may_be_given_for_a_table_from_stan():
    x = np.random.default_rng(0).normal(size=50)
    table = pd.DataFrame({"lp__": -(x**2) / 2, "x": x, "log_weight": -x})
    result = bg.check(table, bg.Reference.from_moments({"x": 0}, sd={"x": 1}), log_weights=x)
    assert result.diagnostics["mean"]["x"] == pytest.approx(np.average(x, weights=np.exp(x)))


def test_a_list_of_fits_is_refused():
    coin = bg.reference(bg.BetaBinomial(6, 9))
    fit = coin.sample(10, random_seed=1)
    labelled = xr.DataArray(np.ones((10, 1)), {"parameter": ["q"]}, ("draw", "parameter"))
    for item in (fit, fit["posterior"].to_dataset(), {"p": np.ones((1, 9))}, labelled):
        with pytest.raises(ValueError, match="list of 2 fits"):
            bg.check([item, item], coin)


def test_emcees_own_names_are_matched():
    import emcee

    sampler = emcee.EnsembleSampler(8, 3, lambda p: 0.0, parameter_names={"b": [0, 2], "a": 1})
    truth = bg.Reference.from_moments({"a": 0.0, "b": [0, 0]}, sd={"a": 1, "b": [1, 1]})
    with pytest.raises(ValueError, match="no steps"):
        bg.check(sampler, truth)
    sampler.run_mcmc(np.random.default_rng(0).normal(size=(8, 3)), 5)
    read = read_draws(sampler, truth.parts.layout)
    np.testing.assert_array_equal(read.flat, sampler.get_chain(flat=True)[:, [1, 0, 2]])
