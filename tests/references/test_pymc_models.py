import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesgauge as bg
from bayesgauge.numerics.importance import most_accurate
from bayesgauge.numerics.integrand import Integrand
from bayesgauge.numerics.proposal import Proposal
from bayesgauge.references import any_density
from bayesgauge.references.integrated import Plan
from bayesgauge_models.core.affine import Affine
from cases import QUIET, error_in_sds, quadratic, table


def assert_matches_posteriordb(found, posterior):
    summary = table("pdb_reference_summaries.csv").query("posterior == @posterior")
    assert np.all(np.abs(found.mean - summary["mean"]) < 4 * summary["mcse_mean"])
    # The sd of 10,000 nearly normal draws has a relative error of 1 / sqrt(20,000).
    np.testing.assert_allclose(found.sd, summary["sd"], rtol=4 / np.sqrt(20_000))


@pytest.mark.long
def test_kidiq_which_has_no_evidence():
    data = table("pdb_kidiq.csv")
    with pm.Model() as model:
        beta, sigma = pm.Flat("beta", shape=2), pm.HalfCauchy("sigma", 2.5)
        mean = beta[0] + beta[1] * data["mom_iq"].to_numpy()
        pm.Normal("score", mean, sigma, observed=data["kid_score"].to_numpy())
    result = bg.validate(model, max_draws=40_000, **QUIET)
    assert_matches_posteriordb(result.reference, "kidiq-kidscore_momiq")
    assert result["nuts"].verdict == result["metropolis"].verdict == "pass"
    assert np.isnan(result.reference.log_evidence)
    assert np.isnan(result["laplace"].draws["fit"]["log_evidence"])
    assert "no evidence" in result.reference.notes[0]


@pytest.mark.long
def test_sblri():
    data = table("pdb_sblri.csv").to_numpy()
    with pm.Model() as model:
        beta, sigma = pm.Normal("beta", 0, 10, shape=5), pm.HalfNormal("sigma", 10)
        pm.Normal("y", data[:, 1:] @ beta, sigma, observed=data[:, 0])
    assert_matches_posteriordb(bg.reference(model), "sblri-blr")


@pytest.mark.long
def test_a_conjugate_regression_declared_in_pymc():
    exact, found = (
        bg.reference(quadratic("conjugate")),
        bg.reference(quadratic("conjugate").to_pymc()),
    )
    order = [exact.names.index(name) for name in found.names]
    assert error_in_sds(found, exact.mean[order], exact.sd[order]) <= found.error < 1e-4
    assert abs(found.log_evidence - exact.log_evidence) <= found.log_evidence_error < 1e-4
    assert bg.check(exact.sample(5000, random_seed=1), found).verdict == "pass"


@pytest.mark.long
def test_a_simplex():
    with pm.Model() as model:
        pm.Multinomial("counts", 7, pm.Dirichlet("share", np.ones(3)), observed=[1, 2, 4])
    found, exact = bg.reference(model), stats.dirichlet([2, 3, 5])
    assert error_in_sds(found, exact.mean(), np.sqrt(exact.var())) <= found.error < 1e-4
    assert found.log_evidence == pytest.approx(-np.log(36), abs=1e-4)
    assert bg.check(exact.rvs((4, 5000), random_state=1), found).verdict == "pass"


def test_two_far_modes_are_both_found():
    with pm.Model() as model:
        pm.NormalMixture("x", [0.3, 0.7], [-20, 30], [1, 2])
    result = bg.validate(model, "metropolis", **QUIET)
    found = result.reference
    assert error_in_sds(found, 15, np.sqrt(0.3 * 401 + 0.7 * 904 - 225)) <= found.error < 1e-4
    assert result["metropolis"].verdict == "fail"


@pytest.mark.long
def test_a_peak_with_a_corner():
    with pm.Model() as model:
        pm.Laplace("x", 1, 2)
    found = bg.reference(model)
    assert error_in_sds(found, 1, np.sqrt(8)) <= found.error < 1e-3


def test_a_pilot_that_picks_too_light_a_tail_is_overruled(monkeypatch):
    def unlucky(integrand, candidates, points=None):
        return most_accurate(integrand, candidates, points) if points else candidates[0]

    monkeypatch.setattr(any_density, "most_accurate", unlucky)
    heavy = Integrand(4, lambda x: (stats.t.logpdf(x, 6).sum(axis=1), x), Affine.identity(4), 1e3)
    light, suited = (Proposal.standard(4, tail_weight) for tail_weight in (0.1, 0.9))
    plan = Plan.of(heavy, accuracy=None)
    assert any_density._best_run(heavy, [light], plan).estimate().error > 0.02
    assert any_density._best_run(heavy, [light, suited], plan).estimate().error <= 0.02


def separable_with_a_flat_prior():
    pm.Bernoulli("y", logit_p=pm.Flat("w") * np.array([-1.0, 1.0]), observed=[0, 1])


def plateau():
    pm.Potential("bump", pm.math.log(1e-9 + pm.math.exp(-(pm.Flat("x") ** 2))))


@pytest.mark.long
@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (separable_with_a_flat_prior, "improper"),
        (plateau, "improper"),
        (lambda: pm.Poisson("k", 2), "k is discrete"),
    ],
)
def test_what_cannot_be_trusted_is_refused(declare, message):
    with pm.Model() as model:
        declare()
    with pytest.raises(ValueError, match=message):
        bg.reference(model)


@pytest.mark.long
def test_a_model_with_a_variable_for_each_observation():
    y = np.random.default_rng(1).normal(size=70)
    with pm.Model() as model:
        level = pm.Normal("level")
        for row, value in enumerate(y):
            pm.Normal(f"y{row}", level, 1 + row, observed=value)
    precisions, found = 1 / np.arange(1, 71) ** 2, bg.reference(model)
    sd = (1 + precisions.sum()) ** -0.5
    assert abs(found.mean[0] - sd**2 * precisions @ y) <= found.error * sd
