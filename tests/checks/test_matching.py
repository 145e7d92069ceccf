"""A reference that is given beside a model must be of that model."""

import numpy as np
import pymc as pm
import pytest

import bayesgauge as bg
from bayesgauge.checks.matching import reference_for
from bayesgauge.targets.adapters import snapshot
from cases import QUIET, quadratic


@pytest.mark.parametrize(
    "use",
    [
        lambda model, truth: bg.validate(model, "laplace", reference=truth, **QUIET),
        lambda model, truth: bg.benchmark({"coin": (model, truth)}, "laplace", **QUIET),
        lambda model, truth: bg.check_kernel(bg.MetropolisHastings, model, reference=truth),
    ],
)
def test_the_reference_of_another_model_is_refused(use):
    with pytest.raises(ValueError, match="reference is not of this model"):
        use(bg.BetaBinomial(6, 9), bg.reference(bg.BetaBinomial(6, 10)))


@pytest.mark.long
def test_a_reference_does_not_outlive_its_data():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Deterministic("shifted", mu + pm.Data("shift", 1.0))
        pm.Normal("seen", mu, observed=pm.Data("y", [1.0, 2, 3]))
    plain, derived = bg.reference(model), bg.reference(model, var_names=["mu", "shifted"])
    for truth in (plain, derived):
        assert reference_for(snapshot(model), truth) is truth
    pm.set_data({"y": [1.0, 2, 3.1]}, model=model)
    for truth in (plain, derived):
        with pytest.raises(ValueError, match="densities differ"):
            reference_for(snapshot(model), truth)
    pm.set_data({"y": [1.0, 2, 3], "shift": 2.0}, model=model)
    with pytest.raises(ValueError, match="compute shifted differently"):
        reference_for(snapshot(model), derived)


@pytest.mark.long
def test_the_same_posterior_may_be_declared_in_another_way():
    with pm.Model() as untransformed:
        pm.Beta("p", 7, 4, default_transform=None)
    regression = quadratic("default")
    truth = bg.reference(regression)
    assert reference_for(snapshot(regression.to_pymc()), truth) is truth
    found = reference_for(snapshot(untransformed), bg.reference(bg.BetaBinomial(6, 9)))
    assert found.mean == pytest.approx(7 / 11)
    assert np.isnan(found.log_evidence)  # it has no data, so the coin's is not its own


def test_the_evidence_of_another_model_is_not_used():
    x, y = np.arange(20.0), np.random.default_rng(0).normal(size=20)
    own, wider = (bg.LinearRegression(x, y, noise_var=1, prior_var=v) for v in (1e4, 1e6))
    truth = bg.reference(own)
    for other in (wider, bg.LinearRegression(x, y)):
        with pytest.raises(ValueError, match="and so their evidence"):
            bg.compare({"own": own, "other": (other, truth)})
    assert bg.compare({"own": (own, truth)}).table["log_evidence"].item() == truth.log_evidence
    check = bg.check(bg.laplace(wider, random_seed=1), wider, reference=truth)
    assert (check.estimate_verdict, check.evidence_verdict) == ("pass", None)


def groups(order="ABC", wall=-100.0):
    seen = {"A": 1.0, "B": 5.0, "C": 9.0}
    with pm.Model(coords={"group": list(order)}) as model:
        a = pm.Normal("a", 0, 10, dims="group", initval=np.ones(3))
        pm.Deterministic("effect", a.sum() * pm.Data("dose", 1.0))
        pm.Potential("prior_wall", pm.math.switch(a.min() > pm.Data("wall", wall), 0, -np.inf))
        g = pm.Data("g", np.arange(3))
        pm.Normal("y", a[g], 1, observed=[seen[label] for label in order], shape=g.shape[0])
    return model


@pytest.fixture(scope="module")
def truths(tmp_path_factory):
    truth, path = bg.reference(groups()), tmp_path_factory.mktemp("truths") / "truth.nc"
    bg.reference(truth, var_names=["a", "effect"]).save(path)
    return {"live": truth, "loaded": bg.load(path)}


@pytest.mark.long
@pytest.mark.parametrize("kind", ["live", "loaded"])
def test_a_stale_deterministic_or_a_new_wall_is_refused(truths, kind):
    model, truth = truths["live"].model, truths[kind]
    found = reference_for(snapshot(model), truth, "effect")
    assert found.mean == pytest.approx(15 / 1.01, abs=0.01)
    for change, cause in ({"dose": 2.0}, "compute effect"), ({"wall": -2.0}, "densities differ"):
        pm.set_data(change, model=model)
        with pytest.raises(ValueError, match=cause):
            reference_for(snapshot(model), truth, "effect")
        pm.set_data({"dose": 1.0, "wall": -100.0}, model=model)


@pytest.mark.long
def test_a_reference_takes_the_order_of_the_model(truths):
    model, gap = snapshot(groups("CBA")), {"gap": lambda p: p["a"][..., 0] - p["a"][..., 1]}
    for truth in truths.values():
        found = reference_for(model, truth, quantities=gap)
        assert found.table["mean"]["gap"] == pytest.approx(4 / 1.01, abs=0.01)
        assert found.predict({"g": [0]}, noise=False)["mean"] == pytest.approx(9 / 1.01, abs=0.01)


@pytest.mark.long
def test_sensitivity_takes_a_loaded_reference(truths):
    found = bg.sensitivity(truths["live"].model, "a", [0.5], reference=truths["loaded"])
    assert found.estimates["mean"].iloc[2] == pytest.approx(9 / 1.04, abs=0.01)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
def test_an_approximation_is_blamed_for_its_own_error():
    model = quadratic("known")
    fitted = bg.validate(model, "pymc_advi", max_draws=4000, **QUIET)["pymc_advi"]
    for result in (fitted, bg.check(fitted.draws, model)):
        assert "ADVI is an approximation" in result.message
        assert "another model" not in result.message
