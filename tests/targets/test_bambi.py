"""Bambi models, judged against their own fits and reported as those are."""

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special

import bayesgauge as bg
from bayesgauge.targets.adapters import snapshot
from bayesgauge.targets.frontends.pymc_support.structure import has_centred_intercept
from cases import QUIET, error_in_sds

bmb = pytest.importorskip("bambi")
pytestmark = pytest.mark.long


def table(rows=90):
    """x is far from zero, so that a centred intercept is tens of sds from the reported one."""
    rng = np.random.default_rng(0)
    x, group = rng.normal(10, 1, rows), rng.integers(9, size=rows)
    kind = rng.choice(["pear", "apple", "fig"], rows)
    z = 0.8 * (x - 10) + 0.5 * (kind == "fig") + rng.normal(0, 0.6, 9)[group]
    return pd.DataFrame(
        {
            "x": x,
            "c": x - 10,
            "kind": kind,
            "g": np.array(list("zyxwvutsr"))[group],
            "n": 6,
            "y": z + rng.standard_t(5, rows),
            "yes": 1 * (rng.random(rows) < special.expit(z)),
            "heads": rng.binomial(6, special.expit(z)),
            "count": rng.poisson(np.exp(1 + z)),
        }
    ).astype({"kind": "category", "g": "category"})


def fit_of(model, draws=1000):
    return model.fit(
        draws, chains=4, cores=1, random_seed=1, quiet=True, nuts={"target_accept": 0.9}
    )


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + (c|g)", "gaussian"),
        ("yes ~ x + (1|g)", "bernoulli"),
        ("p(heads, n) ~ x + kind", "binomial"),
        ("count ~ kind + x", "poisson"),
        ("count ~ x", "negativebinomial"),
        ("y ~ x", "t"),
    ],
)
def test_a_default_fit_is_judged_in_one_line(formula, family):
    model = bmb.Model(formula, table(), family=family)
    check = bg.check(fit := fit_of(model), bg.reference(model, accuracy=0.05))
    assert (check.estimate_verdict, check.bias_detected) == ("pass", False)
    assert check.worst_error < 0.2  # six standard errors, for an ESS of 900
    assert set(check.reference.parts.layout.columns) == set(fit["posterior"].data_vars)
    assert check.reference.model is model
    if family == "negativebinomial":
        assert any("alpha" in note and "quantiles" in note for note in check.notes)


def test_the_intercept_is_on_the_datas_scale_and_bambi_predicts_from_it():
    data, normal = table(), bmb.Prior("Normal", mu=0, sigma=3)
    model = bmb.Model("y ~ x", data, priors={"Intercept": normal, "x": normal, "sigma": 1.0})
    model.set_alias({"Intercept": "a", "x": "b"})
    X, shift = np.column_stack([np.ones(90), data.x - data.x.mean()]), [[1, -data.x.mean()], [0, 1]]
    cov = np.linalg.inv(np.eye(2) / 9 + X.T @ X)
    mean, sd = shift @ cov @ X.T @ data.y, np.sqrt(np.diag(shift @ cov @ np.transpose(shift)))
    truth = bg.reference(model)
    assert truth.names == ["a", "b"]
    assert error_in_sds(truth, mean, sd) <= truth.error
    curve = model.predict(truth.sample(random_seed=1), inplace=False)["posterior"]["mu"]
    z = (curve.mean(["chain", "draw"]) - (mean[0] + mean[1] * data.x.values)) / curve.std(
        ["chain", "draw"]
    )
    assert abs(z).max() < 5 / np.sqrt(10_000)

    inner = truth.sample(100, random_seed=1)
    inner["posterior"].attrs = {"inference_library": "pymc"}
    with pytest.raises(ValueError, match="not from Bambi's fit"):
        bg.check(inner, truth)


def drawn_by(name, **attrs):
    return xr.DataTree.from_dict({"posterior": xr.Dataset({name: 0.0}, attrs=attrs)})


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ x + (1|g)", "gaussian"), ("kind ~ x", "categorical")]
)
def test_a_fit_is_not_judged_against_a_centred_intercept_of_any_name(formula, family):
    model = bmb.Model(formula, table(), family=family)
    model.set_alias({"Intercept": "a"})
    model.build()
    with pytest.raises(ValueError, match="intercept of centred predictors"):
        snapshot(model.backend.model).require_own_draws(drawn_by("a", modeling_interface="bambi"))


@pytest.mark.parametrize(("formula", "centres"), [("y ~ 0 + center(x)", True), ("y ~ x", False)])
def test_a_fit_with_no_centred_intercept_suits_the_inner_model(formula, centres):
    model = bmb.Model(formula, table(), center_predictors=centres)
    model.build()
    assert not has_centred_intercept(model.backend.model, {})
    snapshot(model.backend.model).require_own_draws(drawn_by("x", modeling_interface="bambi"))


def test_every_function_takes_a_model_with_groups(tmp_path):
    model, pooled = (
        bmb.Model(f"count ~ x{more}", table(), family="poisson") for more in (" + (1|g)", "")
    )
    result = bg.validate(model, "nuts", **QUIET)
    result["nuts"].assert_pass()
    # Other samplers run on this model, and so report the same intercept.
    plain = bg.Target(model).model
    reported, centred, slope = pm.draw([plain[n] for n in ("Intercept", "Intercept_centered", "x")])
    assert reported == pytest.approx(centred - table().x.mean() * slope)
    assert "1|g[z]" in result.reference.names
    result.save(tmp_path / "bambi.nc")
    assert "count ~ x + (1|g)" in bg.load(tmp_path / "bambi.nc").model
    assert (
        bg.compare({"pooled": pooled, "groups": result.reference}, progressbar=False).best
        == "groups"
    )
    options = {"reference": result.reference, "chains": 200, "steps": 1, "random_seed": 1}
    assert bg.check_kernel(pm.Slice, model, **options).verdict == "pass"


def test_calibration_ranks_the_reported_variables():
    normal, spread = bmb.Prior("Normal", mu=0, sigma=1), bmb.Prior("HalfNormal", sigma=0.5)
    priors = {"Intercept": normal, "x": normal, "1|g": bmb.Prior("Normal", mu=0, sigma=spread)}
    model = bmb.Model("yes ~ x + (1|g)", table(30), family="bernoulli", priors=priors)
    found = bg.sbc(model, "nuts", replicates=50, **QUIET)
    found.assert_pass()
    assert {"Intercept", "1|g[z]"} <= set(found.ranks)


def test_a_seed_repeats_whatever_order_bambi_gave_the_auxiliaries():
    models = [bmb.Model("y ~ x", table(), family="t") for _ in range(2)]
    for model in models:
        model.build()
    variables = models[1].backend.model.free_RVs
    variables.insert(0, variables.pop(1))
    first, second = (bg.laplace(model, draws=10, **QUIET)["posterior"] for model in models)
    np.testing.assert_allclose(first["nu"], second["nu"], rtol=1e-6)


def test_a_prior_that_bambi_prints_on_several_lines_is_described_whole():
    model = bmb.Model("kind ~ c + g", table(), family="categorical")
    prior = snapshot(model).describe()[-1]
    assert prior.count("sigma") == prior.count(")") == 3


def test_a_pickled_snapshot_keeps_its_names_and_its_guard():
    taken = snapshot(bmb.Model("y ~ x", table()))
    loaded = cloudpickle.loads(cloudpickle.dumps(taken))
    assert (loaded.layout.names, loaded.describe()) == (taken.layout.names, taken.describe())
    with pytest.raises(ValueError, match="not from Bambi's fit"):
        loaded.require_own_draws(drawn_by("Intercept", inference_library="pymc"))


def test_a_reference_is_pickled_without_the_variables_of_its_caller():
    unpicklable = (row for row in range(3))
    truth = bg.reference(bmb.Model("y ~ x", table(30 + next(unpicklable))), accuracy=0.05)
    loaded = cloudpickle.loads(cloudpickle.dumps(truth))
    assert loaded.sample(100, random_seed=1).equals(truth.sample(100, random_seed=1))
