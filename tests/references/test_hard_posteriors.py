"""Awkward PyMC models get the right answer, or a refusal that names the true cause."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesgauge as bg
from cases import QUIET, error_in_sds


def model_of(declare):
    with pm.Model() as model:
        declare()
    return model


def minibatch():
    data = pm.Minibatch(np.arange(20.0), batch_size=5)
    pm.Normal("y", pm.Normal("x"), observed=data, total_size=20)


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: pm.Censored("x", pm.Normal.dist(), lower=-1, upper=1), "point masses"),
        (lambda: pm.VonMises("x", 2, 1e5), "circular"),
        (lambda: pm.VonMises("x", 1, 4), "circular"),
        (minibatch, "Minibatch"),
    ],
)
def test_a_refusal_names_its_cause(declare, cause):
    with pytest.raises(ValueError, match=cause):
        bg.reference(model_of(declare))


@pytest.mark.long
def test_the_remedy_for_a_circular_variable_works():
    interval = pm.distributions.transforms.Interval(-np.pi, np.pi)
    found = bg.reference(model_of(lambda: pm.VonMises("x", 1, 4, default_transform=interval)))
    assert abs(found.log_evidence) <= found.log_evidence_error < 1e-4


@pytest.mark.long
@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.ICAR("x", W=np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])),
        lambda: pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), steps=2),
    ],
)
def test_an_improper_prior_in_disguise_has_no_evidence(prior):
    found = bg.reference(model_of(lambda: pm.Normal("y", prior(), observed=[1, 0, -1])))
    assert np.isnan(found.log_evidence)
    assert "no evidence" in found.notes[-1]


@pytest.mark.long
def test_an_ordered_prior_is_normalised():
    ordered = {"transform": pm.distributions.transforms.ordered, "initval": [0, 1]}
    found = bg.reference(model_of(lambda: pm.Normal("x", shape=2, **ordered)))
    assert found.log_evidence == pytest.approx(0, abs=found.log_evidence_error)
    assert "log mass of -0.6931" in found.notes[0]


@pytest.fixture(scope="module")
def walled():
    with pm.Model() as model:
        is_beyond = pm.Normal("x") < pm.Data("wall", 0.0)
        pm.Potential("likelihood", pm.math.switch(is_beyond, -np.inf, 0))
    return model


@pytest.mark.parametrize("wall", [-2.0, -1.1, -0.5, -0.13])
@pytest.mark.long
def test_the_bound_holds_at_a_wall(wall, walled):
    pm.set_data({"wall": wall}, model=walled)
    found, exact = bg.reference(walled), stats.truncnorm(wall, np.inf)
    assert error_in_sds(found, exact.mean(), exact.std()) <= found.error < 1e-3
    assert abs(found.log_evidence - stats.norm.logsf(wall)) <= found.log_evidence_error


def test_a_parameter_without_moments_is_judged_by_its_quantiles():
    found = bg.reference(model_of(lambda: pm.Cauchy("x", 0, 1)))
    assert not np.isfinite([found.mean, found.sd]).any()
    draws = np.random.default_rng(0).standard_cauchy((4, 10_000))
    result = bg.check(draws, found)
    assert (result.verdict, "quantiles" in result.notes[0]) == ("pass", True)
    assert bg.check(draws + 0.5, found).verdict == "fail"


@pytest.mark.long
def test_a_negative_binomial_with_a_half_cauchy_dispersion():
    """As alpha grows the likelihood levels off at Poisson's, so the prior's tail remains."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(2 + 0.5 * x)))
    with pm.Model() as model:
        mean = pm.math.exp(pm.Normal("a", 0, 2.5) + pm.Normal("b", 0, 2.5) * x)
        pm.NegativeBinomial("y", mu=mean, alpha=pm.HalfCauchy("alpha", 1), observed=y)
    result = bg.validate(model, "nuts", **QUIET)
    result["nuts"].assert_pass()
    assert "alpha" in result.reference.notes[0]


@pytest.mark.long
def test_a_spike_and_slab():
    model = model_of(lambda: pm.NormalMixture("x", [0.5, 0.5], 0, pm.Data("sds", [1.0, 1.0])))
    for spike in 0.1, 0.001:
        pm.set_data({"sds": [spike, 10]}, model=model)
        found = bg.reference(model)
        assert error_in_sds(found, 0, np.sqrt((spike**2 + 100) / 2)) <= found.error


def non_centred_funnel():
    scale = pm.LogNormal("scale", 0, 3)
    pm.Normal("y", scale * pm.Normal("z", shape=25), 0.01, observed=np.linspace(-9, 9, 25))


def gaussian_process():
    x = np.linspace(-10, 10, 11)[:, None]
    kernel = pm.HalfNormal("height", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("length", 25, 4))
    log_rate = pm.gp.Latent(cov_func=kernel).prior("f", X=x)
    pm.Poisson("y", pm.math.exp(log_rate), observed=[40, 37, 29, 12, 4, 3, 9, 19, 77, 82, 33])


@pytest.mark.long
@pytest.mark.parametrize("declare", [non_centred_funnel, gaussian_process])
def test_advice_is_only_what_applies(declare):
    with pytest.raises(bg.UnreliableReferenceError, match="from_draws") as refusal:
        bg.reference(model_of(declare), accuracy=1e-14)
    assert not any(word in str(refusal.value) for word in ("non-centred", "improper", "funnel"))


def test_a_row_that_no_parameter_affects_is_left_out_exactly():
    x, y = np.array([0.0, 1, 2, -1, -2, 1]), np.array([1, 1, 1, 0, 1, 0])
    options = {"prior_var": 1, "intercept": False}
    whole, rest = (
        bg.compare({"m": bg.LogisticRegression(x[first:], y[first:], **options)}).table["loo"]["m"]
        for first in (0, 1)
    )
    # Leave-one-out takes 4,000 draws, which give each of these sums to about 0.02.
    assert whole == pytest.approx(rest + np.log(0.5), abs=0.1)
