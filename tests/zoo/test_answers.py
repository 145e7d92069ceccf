"""The zoo agrees with itself, and covers what it is meant to."""

import numpy as np
import pytest
from scipy import special, stats
from studies.zoo import REFUSED, ZOO
from studies.zoo.closed_forms import log_normal
from studies.zoo.quadrature import integrate, positive, real

FEATURES = {
    *("line", "unsorted order", "coords", "matrix", "data", "deterministic", "initval"),
    *("nested", "dims model", "flat", "potential", "several observed", "scales", "correlation"),
    *("simplex", "simplex batch", "zero sum", "ordered", "lkj corr", "lkj cholesky cov"),
    *("truncated prior", "truncated likelihood", "censored likelihood", "dependent bounds"),
    *("bimodal", "mixture likelihood", "student t", "inverse gamma", "infinite variance"),
    *("non-centred", "centred", "random walk"),
}
each_case = pytest.mark.parametrize("case", ZOO.values(), ids=ZOO)


def assert_average(values, expected):
    # Scrambled Sobol points do better than independent ones, whose error this is.
    error = values.std(axis=0) / np.sqrt(len(values))
    assert np.all(np.abs(values.mean(axis=0) - expected) <= 4 * error)


@each_case
def test_draws_have_the_stated_moments(case):
    draws = case.from_uniform(stats.qmc.Sobol(case.dimension, rng=0).random_base2(16))
    assert draws.keys() == case.mean.keys() == case.sd.keys()
    for name, x in draws.items():
        mean, sd = case.mean[name], case.sd[name]
        assert x.shape[1:] == mean.shape == sd.shape
        assert_average(x, mean)
        finite = np.isfinite(sd)
        assert_average((x - mean)[:, finite] ** 2, sd[finite] ** 2)


@each_case
def test_draws_keep_leading_axes_and_are_finite_in_the_corners(case):
    cube = np.random.default_rng(0).integers(0, 2, (4, 50, case.dimension))
    for name, x in case.from_uniform(cube).items():
        assert x.shape == (4, 50, *case.mean[name].shape)
        assert np.isfinite(x).all()
        np.testing.assert_allclose(case.from_uniform(cube[2, 7])[name], x[2, 7], atol=1e-12)


@each_case
def test_the_answer_names_the_declared_variables(case):
    model = case.declare()
    assert model is not case.declare()
    assert {variable.name for variable in model.free_RVs} == case.mean.keys()
    assert case.dimension <= 6
    assert np.isnan(case.log_evidence) == ("flat" in case.tags)
    simulable = model.observed_RVs and not model.potentials and not case.tags & {"flat", "ordered"}
    assert case.can_simulate == bool(simulable)


def test_quadrature_matches_a_closed_form():
    law = stats.gamma(3)
    answer = integrate(
        lambda v, x: 1.5 + law.logpdf(v) + log_normal(x, np.log(v), 1),
        {"v": positive(1e-6, 60), "x": real(-20, 13)},
    )
    assert answer.log_evidence == pytest.approx(1.5, abs=1e-8)
    sd = {"v": law.std(), "x": np.sqrt(1 + special.polygamma(1, 3))}
    assert answer.mean == pytest.approx({"v": 3, "x": special.digamma(3)}, abs=1e-8)
    assert answer.sd == pytest.approx(sd, abs=1e-8)

    z = np.random.default_rng(0).uniform(-5, 5, (1000, 2))
    draws, v = answer.from_uniform(special.ndtr(z)), law.ppf(special.ndtr(z[:, 0]))
    assert draws["v"] == pytest.approx(v, abs=1e-5 * sd["v"])
    assert draws["x"] == pytest.approx(np.log(v) + z[:, 1], abs=1e-5 * sd["x"])


def test_quadrature_refuses_axes_that_cut_off_a_tail():
    with pytest.raises(ValueError, match="too short"):
        integrate(stats.norm.logpdf, {"x": real(-9, 5)})


def test_a_cube_of_the_wrong_dimension_is_refused():
    with pytest.raises(ValueError, match="last axis must have length 2"):
        ZOO["line"].from_uniform(np.full((2, 3), 0.5))


def test_every_feature_has_a_case():
    assert set().union(*(case.tags for case in ZOO.values())) == FEATURES


def test_most_cases_can_be_simulated_and_most_have_several_variables():
    assert sum(case.can_simulate for case in ZOO.values()) > len(ZOO) / 2
    assert sum(len(case.mean) > 1 for case in ZOO.values()) > len(ZOO) / 2


def test_each_reason_for_refusal_has_a_model():
    reasons = {pattern for declare, pattern in REFUSED.values() if declare().free_RVs}
    assert reasons == {"point mass", "circular", "discrete", "improper"}
