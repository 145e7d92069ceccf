import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import expit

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


def penalised(penalty):
    with pm.Model() as model:
        pm.Potential("penalty", -penalty(pm.Normal("x", shape=2)).sum())
    return model


SMOOTH_AT_ZERO = {  # each has a curvature of 3 there
    "square": lambda x: 1.5 * abs(x) ** 2,
    "product": lambda x: 1.5 * abs(x) * abs(x),
    "half-normal": lambda x: -pm.logp(pm.HalfNormal.dist(3**-0.5), abs(x)),
    "log cosh": lambda x: 3 * (abs(x) + pt.log1p(pt.exp(-2 * abs(x)))),
}
CORNERS_AT_ZERO = {
    "lasso": lambda x: 3 * abs(x),
    "weak lasso": lambda x: 0.01 * abs(x[1]),
    "fused lasso": lambda x: abs(x[0] - x[1]),
    "one-sided square": lambda x: 5 * pt.maximum(x, 0) ** 2,
}


@pytest.mark.parametrize("name", SMOOTH_AT_ZERO)
def test_a_smooth_term_written_with_abs_keeps_its_curvature_at_zero(name):
    covariance = bg.laplace(penalised(SMOOTH_AT_ZERO[name]), **QUIET)["fit"]["covariance"]
    np.testing.assert_allclose(covariance, np.eye(2) / 4, atol=1e-12)


@pytest.mark.parametrize("name", CORNERS_AT_ZERO)
def test_a_corner_at_the_start_can_be_the_map_but_has_no_gaussian(name):
    model = penalised(CORNERS_AT_ZERO[name])
    np.testing.assert_array_equal(bg.map_estimate(model)["x"], 0)
    with pytest.raises(bg.ConvergenceError, match="has a corner"):
        bg.laplace(model, **QUIET)


def test_a_notch_is_no_peak_even_beside_a_steeper_ridge():
    model = penalised(lambda x: 9 * abs(x[0]) - 2 * abs(x[1]))
    for fit in (bg.laplace, bg.map_estimate):
        with pytest.raises(bg.ConvergenceError, match="corner"):
            fit(model)


@pytest.mark.parametrize(
    "mean",
    [
        lambda a, b: b * pt.maximum(0, a),
        lambda a, b: b * pt.minimum(0, a),
        lambda a, b: pt.maximum(0, pt.minimum(a, b)),
    ],
)
def test_a_corner_that_rises_only_between_the_axes_is_no_map(mean):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Normal("a"), pm.Normal("b")), 0.5, observed=3.0)
    with pytest.raises(bg.ConvergenceError, match="rises beside it"):
        bg.map_estimate(model)


def test_a_corner_in_a_plain_function_has_no_gaussian():
    model = bg.CustomModel(lambda x: -x @ x / 2 - 3 * abs(x[0]), [0.0, 0.0])
    with pytest.raises(bg.ConvergenceError, match="has a corner"):
        bg.laplace(model, **QUIET)


def test_rounding_is_not_taken_for_a_corner():
    with pm.Model() as model:
        pm.Normal("time", 1.7e9 + pm.Normal("delay"), 1, observed=1.7e9 + 1)
    fit = bg.laplace(model, **QUIET)["fit"]
    assert fit["covariance"].item() == pytest.approx(0.5, abs=1e-12)


def test_a_sharp_bend_is_not_taken_for_a_corner():
    separable = bg.LogisticRegression([[-2.0], [-1.0], [0.5], [3.0]], [0, 0, 1, 1], prior_var=1e13)
    fit = bg.laplace(separable, **QUIET)["fit"]
    design = np.column_stack([np.ones(4), [-2.0, -1.0, 0.5, 3.0]])
    logits = design @ fit["mode"].values
    precision = design.T * expit(logits) * expit(-logits) @ design + np.eye(2) / 1e13
    np.testing.assert_allclose(fit["covariance"], np.linalg.inv(precision), rtol=1e-4)


def test_a_saddle_is_an_error():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") * pm.Normal("b"), 0.1, observed=3.0)
    for fit in (bg.laplace, bg.map_estimate):
        with pytest.raises(bg.ConvergenceError, match="not negative definite"):
            fit(model)


def test_constants_are_worked_out_in_double_precision():
    """PyMC 6.3 takes the log of a plain 2 in single precision, and so does any of a float32."""
    sd, y = np.full(50, 3, dtype="float32"), np.linspace(-1, 1, 50)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2), sd, observed=y)
    exact = stats.multivariate_normal.logpdf(y, cov=4 + 9 * np.eye(50))
    assert bg.laplace(model, draws=1)["fit"]["log_evidence"] == pytest.approx(exact, abs=1e-11)
