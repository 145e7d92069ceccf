"""NumPyro models, against SciPy's densities."""

import pickle

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import stats

import bayesgauge as bg
from bayesgauge.targets.adapters import density_for_references
from cases import QUIET, error_in_sds


@pytest.fixture(autouse=True)
def _in_single_precision():
    """As JAX is by default. Other tests may have switched that off."""
    with jax.enable_x64(False):
        yield


def rates(exposure, counts=None):
    with numpyro.plate("site", len(exposure)):
        rate = numpyro.sample("rate", dist.Gamma(3.0, 0.1))
        numpyro.sample("counts", dist.Poisson(rate * exposure), obs=counts)
    numpyro.deterministic("total", rate.sum())


def constrained():
    top = numpyro.sample("top", dist.Exponential(0.1))
    numpyro.sample("below", dist.Uniform(0, top))
    numpyro.sample("share", dist.Dirichlet(np.array([2.0, 3, 4])))
    numpyro.sample("m", dist.Normal(np.arange(6.0).reshape(2, 3)).to_event(2))


EXPOSURE, COUNTS = np.array([1.1, 20.3]), np.array([7, 900])


@pytest.mark.long
def test_the_reference_is_in_double_precision_and_judges_an_mcmc_object():
    model = bg.NumPyroModel(rates, EXPOSURE, counts=COUNTS)
    truth = bg.reference(model, var_names=["rate", "total"])
    law = stats.gamma(3 + COUNTS, scale=1 / (0.1 + EXPOSURE))
    mean, sd = [*law.mean(), law.mean().sum()], [*law.std(), np.hypot(*law.std())]
    assert truth.names == ["rate[0]", "rate[1]", "total"]
    assert error_in_sds(truth, np.array(mean), np.array(sd)) <= truth.error
    evidence = stats.nbinom(3, 0.1 / (0.1 + EXPOSURE)).logpmf(COUNTS).sum()
    assert abs(truth.log_evidence - evidence) <= truth.log_evidence_error

    assert jax.numpy.ones(1).dtype == np.float32
    mcmc = MCMC(NUTS(rates), num_warmup=300, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0), EXPOSURE, counts=COUNTS)
    assert bg.check(mcmc, truth).estimate_verdict == "pass"


@pytest.mark.long
def test_arrays_that_the_model_closes_over_serve_both_precisions():
    def model():
        with numpyro.plate("row", 2):
            b = numpyro.sample("b", dist.Normal())
            numpyro.deterministic("total", (b * EXPOSURE).sum())

    def fit():
        mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=4000, progress_bar=False)
        with pytest.raises(ValueError, match="Call its run first"):
            bg.check(mcmc, bg.Reference.from_moments({"b": 0}, sd={"b": 1}))
        mcmc.run(jax.random.key(0))
        return mcmc

    before = fit()
    truth = bg.reference(bg.NumPyroModel(model), var_names=["b", "total"])
    assert abs(truth.sd[2] / np.hypot(*EXPOSURE) - 1) <= truth.error
    assert [bg.check(mcmc, truth).estimate_verdict for mcmc in (before, fit())] == ["pass"] * 2


@pytest.mark.long
def test_a_clipped_logit_is_neither_a_flat_tail_nor_lost_in_silence():
    law = stats.dirichlet([11.0, 26, 8])
    truth = bg.reference(bg.NumPyroModel(lambda: numpyro.sample("p", dist.Dirichlet(law.alpha))))
    assert error_in_sds(truth, law.mean(), np.sqrt(law.var())) <= truth.error
    with pytest.raises(bg.UnreliableReferenceError, match="of p is so near a bound"):
        bg.reference(bg.NumPyroModel(lambda: numpyro.sample("p", dist.Beta(0.05, 0.05))))


@pytest.mark.long
def test_our_methods_run_on_it():
    law = stats.gamma(3 + COUNTS[1:], scale=1 / (0.1 + EXPOSURE[1:]))
    truth = bg.Reference.from_moments({"rate": law.mean()}, sd={"rate": law.std()})
    model = bg.NumPyroModel(rates, EXPOSURE[1:], counts=COUNTS[1:])
    result = bg.validate(model, reference=truth, tolerance=0.3, max_draws=4000, **QUIET)
    assert list(result.table["verdict"]) == ["pass"] * 3


def test_constraints_may_depend_on_other_parameters():
    model = pickle.loads(pickle.dumps(bg.NumPyroModel(constrained)))
    density = density_for_references(model)
    points = np.random.default_rng(0).normal(size=(3, density.size))
    theta = density.to_parameters(points)
    np.testing.assert_allclose(density.to_positions(theta), points, atol=1e-12)
    top, share, m = theta[:, 0], theta[:, 2:5], theta[:, 5:]
    expected = stats.expon(scale=10).logpdf(top) - np.log(top)
    expected += stats.dirichlet([2, 3, 4]).logpdf(share.T) + stats.norm(range(6)).logpdf(m).sum(1)
    np.testing.assert_allclose(density.values(points) - model.log_jacobian(points), expected, 1e-12)
    steps = 1e-6 * np.eye(density.size)
    slope = (density.values(points[0] + steps) - density.values(points[0] - steps)) / 2e-6
    np.testing.assert_allclose(density.gradient_code().evaluate(points)[1][0], slope, atol=1e-7)


def grouped(group, y):
    with numpyro.plate("groups", group.max() + 1):
        effect = numpyro.sample("effect", dist.Normal(np.mean(y)))
    numpyro.sample("y", dist.Normal(effect[group[y > 0]]), obs=y[y > 0])


def test_numpy_arguments_are_copied_and_may_be_used_as_numpy():
    y = np.array([1, -2, 4], np.float32)
    model = bg.NumPyroModel(grouped, np.array([0, 1, 1]), y)
    y[:] = 9
    effect = np.array([0.1, 0.7])
    expected = stats.norm(1).logpdf(effect).sum() + stats.norm(effect).logpdf([1, 4]).sum()
    assert model.unconstrained_log_density(effect[None]) == pytest.approx(expected, rel=1e-12)


def subsampled():
    with numpyro.plate("rows", 10, subsample_size=2):
        numpyro.sample("x", dist.Normal())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((rates, EXPOSURE), "'counts' is discrete"),
        ((rates,), "raised TypeError.*exposure"),
        ((subsampled,), "'rows' is subsampled"),
        ((lambda: None,), "no latent sample site"),
    ],
)
def test_models_with_no_one_density_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        bg.NumPyroModel(*arguments)
