import sys

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import bayesgauge as bg
from bayesgauge.support import progress
from bayesgauge.targets.adapters import density_for_methods
from bayesgauge.targets.frontends.pymc_support import graph, native
from bayesgauge.targets.timing import nanoseconds_a_point
from bayesgauge_models.core.affine import Diagonal
from cases import QUIET, classes, logistic, model_of, quadratic


def test_native_code_agrees_with_the_plain_graph():
    for model in (logistic(), quadratic("default")):
        density = density_for_methods(model)
        points = np.random.default_rng(0).standard_normal((4, density.size))
        for point, batched in zip(points, density.values(points), strict=True):
            value, gradient, _ = density.derivatives(point)
            compiled = density.value_and_gradient(point)
            assert [batched, compiled[0]] == pytest.approx([value, value], rel=1e-12)
            np.testing.assert_allclose(compiled[1], gradient, rtol=1e-10)


def test_a_decay_that_underflows_to_zero_does_not_raise():
    with pm.Model() as model:
        pm.Normal("y", pm.Beta("decay", 2, 2) ** np.arange(3), observed=[1.0, 0.5, 0.25])
    value, _ = density_for_methods(model).value_and_gradient(np.array([-800.0]))
    assert not value > -800


def test_a_target_is_the_textbook_density_and_counts_its_calls():
    model = quadratic("default")
    target = bg.Target(model)
    points = target.starting_points(3, random_seed=1)
    theta = np.column_stack([points[:, :3], np.exp(points[:, 3])])
    expected = model.log_joint(theta) + points[:, 3]
    np.testing.assert_allclose(target.log_density(points), expected, rtol=1e-10)
    assert target.log_density(points[0]) == pytest.approx(expected[0], rel=1e-10)
    slope = (
        target.log_density(points[0] + 1e-6 * np.eye(4))
        - target.log_density(points[0] - 1e-6 * np.eye(4))
    ) / 2e-6
    np.testing.assert_allclose(target.gradient(points[0]), slope, rtol=1e-5)
    assert (target.density_calls, target.gradient_calls) == (12, 1)


def test_new_data_of_the_same_family_compiles_nothing(monkeypatch):
    bg.validate(logistic(), ["nuts", "metropolis"], max_draws=400, **QUIET)
    for module in (graph, native):
        monkeypatch.setattr(module.pm, "compile", None)
    other = bg.LogisticRegression(*classes(77, 1, seed=5), prior_var=3)
    result = bg.validate(other, ["nuts", "metropolis"], **QUIET)
    assert list(result.table["verdict"]) == ["pass", "pass"]
    assert bg.sbc(other, "laplace", replicates=3, **QUIET).ranks.shape == (3, 3)


def test_set_data_is_followed():
    with pm.Model() as model:
        pm.Normal("x", pm.Data("center", 1.0), 0.1)
        before = bg.metropolis(model, **QUIET)["posterior"]["x"].mean()
        pm.set_data({"center": 5.0})
    assert [before, bg.metropolis(model, **QUIET)["posterior"]["x"].mean()] == pytest.approx(
        [1, 5], abs=0.01
    )


def test_divergences_are_shown():
    result = bg.validate(model_of("logregdata_v1e+06"), "nuts", max_draws=2000, **QUIET)
    assert result["nuts"].divergences == result["nuts"].draws["sample_stats"]["diverging"].sum() > 0
    assert f"{result['nuts'].divergences:,}" in repr(result)


@pytest.mark.parametrize("method", [bg.nuts, bg.metropolis, bg.laplace])
def test_progress_is_shown_only_when_asked_and_in_a_terminal(method, capfd, monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    method(logistic(), draws=10, progressbar=True)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    method(logistic(), draws=10, progressbar=False)
    assert capfd.readouterr() == ("", "")
    method(logistic(), draws=10, progressbar=True)
    assert "draws" in capfd.readouterr().err


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [
        "pymc_sample",
        "pymc_nuts",
        "pymc_metropolis",
        "pymc_demetropolisz",
        "nutpie",
        "nutpie_low_rank",
        "emcee",
        "numpyro",
    ],
)
def test_exact_peers_show_no_bias(name, capfd):
    check = bg.validate(bg.BetaBinomial(2, 9), name, max_draws=4000, tolerance=0.3, **QUIET)[name]
    assert (check.verdict, check.bias_detected) == ("pass", False), check.message
    assert capfd.readouterr() == ("", "")


def test_smc_has_its_evidence_checked():
    check = bg.validate(bg.BetaBinomial(2, 9), "pymc_smc", max_draws=8000, tolerance=0.2, **QUIET)[
        "pymc_smc"
    ]
    assert (check.verdict, check.evidence_verdict) == ("pass", "pass"), check.message


@pytest.mark.long
def test_advi_misses_the_correlation():
    x = np.linspace(2, 4, 20)
    model = bg.LinearRegression(x, np.sin(x), noise_var=1, prior_var=4)
    assert bg.validate(model, "pymc_advi", max_draws=4000, **QUIET)["pymc_advi"].verdict == "fail"


@pytest.mark.long
@pytest.mark.parametrize("name", ["pathfinder", "extras_laplace"])
def test_the_approximations_of_pymc_extras_suit_a_gaussian_posterior(name, capfd):
    with pm.Model(coords={"side": ["right", "left"]}) as model:
        b, a = pm.Normal("b", 0, 2, dims="side"), pm.Normal("a", 5, 1)
        pm.Normal("y", a + b, 1, observed=[3.0, 8.0])
    options = {"max_draws": 4000, "tolerance": 0.3, **QUIET}
    bg.validate(model, name, **options)[name].assert_pass()
    assert capfd.readouterr() == ("", "")


@pytest.mark.long
def test_the_laplace_of_pymc_extras_misses_the_jacobian():
    result = bg.validate(bg.BetaBinomial(1, 12), "extras_laplace", max_draws=4000, **QUIET)
    assert result["extras_laplace"].verdict == "fail"


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "emcee", None)
    assert 'pip install ".[emcee]"' in bg.validate(logistic(), "emcee", **QUIET)["emcee"].message


def test_ten_thousand_parameters_need_no_matrix_and_one_compilation(monkeypatch):
    size = 10_000
    with pm.Model() as declared:
        pm.Exponential("x", 1, shape=size)
    written = bg.CustomModel(
        lambda x: -x.sum(), np.ones(size), gradient=lambda x: -np.ones(size), lower=0
    )
    monkeypatch.setattr(Diagonal, "matrix", None)
    monkeypatch.setattr(native.Native, "address_of_value", None)
    points = np.random.default_rng(0).standard_normal((3, size))
    for model in (declared, written):
        density = density_for_methods(model)
        values, slopes = density.gradient_code().evaluate(points)
        expected = (points - np.exp(points)).sum(axis=1)
        np.testing.assert_allclose([density.values(points), values], [expected] * 2)
        np.testing.assert_allclose(slopes, 1 - np.exp(points), atol=1e-12)
        np.testing.assert_allclose(density.to_positions(density.to_parameters(points)), points)


def test_the_cost_of_a_graph_is_counted_and_only_python_is_timed(monkeypatch):
    def cost(rows, function):
        with pm.Model() as model:
            pm.Poisson("y", function(pm.Normal("b") * np.arange(rows)), observed=np.ones(rows))
        return density_for_methods(model).cost

    monkeypatch.setattr("bayesgauge.targets.density.nanoseconds_a_point", lambda *_: 4.0**12)
    assert cost(20_000, pt.softplus) == pytest.approx(10 * cost(2_000, pt.softplus), rel=0.01)
    assert cost(10, pytensor.wrap_py([pt.dvector], [pt.dvector])(lambda x: np.exp(x))) == 4.0**12


def test_an_ode_is_timed(monkeypatch):
    decay = pm.ode.DifferentialEquation(
        lambda y, t, p: -p[0] * y[0], np.arange(1, 3.0), n_states=1, n_theta=1, t0=0
    )
    with pm.Model() as model:
        pm.Normal("y", decay(y0=[1.0], theta=[pm.LogNormal("k")])[:, 0], observed=[0.6, 0.4])
    monkeypatch.setattr("bayesgauge.targets.density.nanoseconds_a_point", lambda *_: 4.0**12)
    assert density_for_methods(model).cost == 4.0**12


@pytest.mark.parametrize("each", [4**4, 4**8, 4**12])
def test_the_cost_of_a_call_is_not_put_down_to_its_points(each, monkeypatch):
    """By a made-up clock, a call takes 0.3 ms and each point so many nanoseconds more."""
    monkeypatch.setattr("timeit.repeat", lambda call, **_: [3e-4 + call() * each / 1e9])
    assert nanoseconds_a_point(len, np.zeros(2)) == each
