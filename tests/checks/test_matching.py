"""A reference that is given beside a model must be of that model."""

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
@pytest.mark.parametrize("var_names", [None, ["mu", "shifted"]])
def test_a_reference_does_not_outlive_its_data(var_names):
    with pm.Model() as model:
        mu, sd = pm.Normal("mu"), pm.HalfNormal("sd")
        pm.Deterministic("shifted", mu + pm.Data("shift", 1.0))
        pm.Normal("seen", mu, sd, observed=pm.Data("y", [1.0, 2, 3]))
    truth = bg.reference(model, var_names=var_names)
    assert reference_for(snapshot(model), truth) is truth
    pm.set_data({"y": [1.0, 2, 3.1]}, model=model)
    with pytest.raises(ValueError, match="densities differ"):
        reference_for(snapshot(model), truth)
    if var_names:
        pm.set_data({"y": [1.0, 2, 3], "shift": 2.0}, model=model)
        with pytest.raises(ValueError, match="compute shifted differently"):
            reference_for(snapshot(model), truth)


@pytest.mark.long
def test_the_same_posterior_may_be_declared_in_another_way():
    with pm.Model() as untransformed:
        pm.Beta("p", 7, 4, default_transform=None)
    regression = quadratic("default")
    for model, other in (
        (bg.BetaBinomial(6, 9), untransformed),
        (regression, regression.to_pymc()),
    ):
        truth = bg.reference(model)
        assert reference_for(snapshot(other), truth) is truth


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
def test_an_approximation_is_blamed_for_its_own_error():
    model = quadratic("known")
    fitted = bg.validate(model, "pymc_advi", max_draws=4000, **QUIET)["pymc_advi"]
    for result in (fitted, bg.check(fitted.draws, model)):
        assert "ADVI is an approximation" in result.message
        assert "another model" not in result.message
