import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayesgauge as bg
from bayesgauge.numerics import peak
from cases import CONJUGATE, QUIET, logistic, model_of, reference_of


def assert_exact(fit, exact):
    scale = np.outer(exact.sd, exact.sd)
    assert np.abs((fit["mode"] - exact.mean) / exact.sd).max() < 1e-8
    assert np.abs((fit["covariance"] - exact.cov) / scale).max() < 1e-8
    assert fit["log_evidence"] == pytest.approx(exact.log_evidence, abs=1e-8)


def test_mode_and_hessian_come_from_one_density():
    for coin in (bg.BetaBinomial(6, 9), bg.BetaBinomial(6, 9).to_pymc()):
        fit = bg.laplace(coin)["fit"]
        assert fit["mode"].item() == pytest.approx(np.log(7 / 4), abs=1e-9)
        assert fit["covariance"].item() == pytest.approx(1 / 7 + 1 / 4, abs=1e-9)
        assert bg.map_estimate(coin)["p"] == pytest.approx(6 / 9, abs=1e-9)


def test_exact_on_a_raw_polynomial_of_degree_seven():
    rng = np.random.default_rng(0)
    x = rng.uniform(-5, 5, 100)
    model = bg.PolynomialRegression(
        x, x**3 + 12 * rng.normal(size=100), 7, noise_var=144, prior_var=9
    )
    for declared in (model, model.to_pymc()):
        assert_exact(bg.laplace(declared)["fit"], bg.reference(model))


@pytest.mark.long
@pytest.mark.parametrize("name", CONJUGATE)
def test_all_methods_pass_with_known_noise(name):
    result = bg.validate(model_of(name), **QUIET)
    assert list(result.table["verdict"]) == ["pass"] * 3
    assert_exact(result["laplace"].draws["fit"], reference_of(name))


@pytest.mark.parametrize("order", [("wide", "narrow"), ("narrow", "wide")])
def test_each_label_is_on_its_own_row(order):
    sds = {"wide": 10, "narrow": 0.1}
    with pm.Model() as model:
        for name in order:
            pm.Normal(name, 0, sds[name])
    covariance = bg.laplace(model)["fit"]["covariance"]
    for name, sd in sds.items():
        assert covariance.sel(parameter=name, parameter_bis=name) == pytest.approx(sd**2)


def test_an_optimiser_that_stops_early_is_an_error(monkeypatch):
    monkeypatch.setattr(peak, "MAX_STEPS", 1)
    with pytest.raises(bg.ConvergenceError, match="stopped early"):
        bg.laplace(logistic())


@pytest.mark.parametrize("square", [lambda size: size**2, pt.sqr], ids=["power", "sqr"])
def test_a_squared_size_keeps_its_curvature_at_zero(square):
    with pm.Model() as model:
        pm.Potential("penalty", -1.5 * square(abs(pm.Normal("x", shape=2))).sum())
    covariance = bg.laplace(model, **QUIET)["fit"]["covariance"]
    np.testing.assert_allclose(covariance, np.eye(2) / 4, atol=1e-12)


def test_an_odd_or_unknown_power_of_a_size_stays_even():
    with pm.Model() as model:
        x, power = pm.Normal("x", -3, shape=2), pm.Data("power", 3.0)
        pm.Potential("penalty", -(abs(x[0]) ** 3 + abs(x[1]) ** power) / 3)
    mode = bg.laplace(model, **QUIET)["fit"]["mode"]
    np.testing.assert_allclose(mode, (1 - np.sqrt(13)) / 2)  # the negative root of x² = x + 3


def test_a_saddle_is_an_error():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") * pm.Normal("b"), 0.1, observed=3.0)
    for fit in (bg.laplace, bg.map_estimate):
        with pytest.raises(bg.ConvergenceError, match="not negative definite"):
            fit(model)
