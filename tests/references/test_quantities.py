"""Functions of the variables, Deterministics and elements, from a reference that is in hand."""

import pickle
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesgauge as bg
from bayesgauge.references import strategies

X, Y = np.array([-1.0, 0, 1, 2]), np.array([-0.5, 0.4, 0.2, 1.5])
DESIGN = np.column_stack([X**0, X])
COV = np.linalg.inv(DESIGN.T @ DESIGN + np.eye(2))
MEAN, SD = COV @ DESIGN.T @ Y, np.sqrt(np.diag(COV))
QUANTITIES = {
    "gap": lambda p: p["b"][..., 1] - p["b"][..., 0],
    "positive": lambda p: p["b"][..., 1] > 0,
    "factors": lambda p: np.exp(p["b"]),
    "ratio": lambda p: p["b"][..., 1] / p["b"][..., 0],
}


def line():
    with pm.Model(coords={"term": ["level", "slope"]}) as model:
        b = pm.Normal("b", dims="term")
        pm.Deterministic("total", b.sum())
        pm.Normal("y", b[0] + b[1] * pm.Data("x", X), 1, observed=pm.Data("seen", Y))
    return model


def exact(draws=1000):
    return {"b": np.random.default_rng(0).multivariate_normal(MEAN, COV, (4, draws))}


@pytest.fixture(scope="module")
def truth():
    return bg.reference(line())


@pytest.fixture(autouse=True)
def nothing_is_integrated_again(truth, monkeypatch):
    monkeypatch.setattr(strategies, "STRATEGIES", strategies.STRATEGIES[:1])


def test_quantities_are_within_their_bounds_of_the_closed_forms(truth):
    found, p = bg.reference(truth, quantities=QUANTITIES), stats.norm.cdf(MEAN[1] / SD[1])
    factors = stats.lognorm(SD, scale=np.exp(MEAN))
    mean = [MEAN[1] - MEAN[0], p, *factors.mean()]
    sd = np.array([np.sqrt([-1, 1] @ COV @ [-1, 1]), np.sqrt(p * (1 - p)), *factors.std()])
    assert found.names[2:] == ["gap", "positive", "factors[0]", "factors[1]", "ratio"]
    errors = np.abs([found.mean[2:6] - mean, found.sd[2:6] - sd]) / sd
    assert np.all(errors <= found.parts.errors[2:6])
    assert found.error < 0.02
    shares = found.marginal("positive").pdf([0, 1])
    assert shares == pytest.approx([1 - p, p], abs=found.error * sd[1])
    assert found.cov[1, 2] == pytest.approx(COV[1, 1] - COV[0, 1], rel=0.01)


def test_a_ratio_has_no_moments_and_is_judged_by_its_quantiles(truth):
    found = bg.reference(truth, var_names="ratio", quantities={"ratio": QUANTITIES["ratio"]})
    assert (found.names, np.isnan(found.sd[0])) == (["ratio"], True)
    many = QUANTITIES["ratio"](exact(100_000))
    assert np.mean(many < found.quantile(0.25)) == pytest.approx(0.25, abs=0.003)
    right = bg.check(exact(4000), found)
    assert (right.estimate_verdict, right.verdict) == ("pass", "pass")
    assert bg.check({"b": exact()["b"] * [1, 3]}, found).estimate_verdict == "fail"


def test_a_decision_can_be_right_where_the_parameters_are_wrong(truth):
    quantities = {"positive": QUANTITIES["positive"], "sure": lambda p: p["b"][..., 1] > -1}
    quantities["never"] = lambda p: p["total"] > 100
    right = bg.check(exact(4000), truth, quantities=quantities)
    assert (right.estimate_verdict, right.verdict, right.bias_detected) == ("pass", "pass", False)
    wrong = bg.check(
        {"b": 2 * exact()["b"]}, truth, quantities={"positive": quantities["positive"]}
    )
    assert list(wrong.estimate_details["verdict"]) == ["fail", "fail", "pass"]
    assert "The estimates of positive are right" in wrong.message


def test_a_deterministic_and_an_element_are_served_and_judged(truth):
    found = bg.reference(truth, var_names=["b[slope]", "total"])
    np.testing.assert_allclose(found.mean, [MEAN[1], MEAN.sum()], atol=found.error * SD.min())
    assert bg.check(truth.sample(random_seed=1), found).estimate_verdict == "pass"
    assert bg.check(exact(), truth, var_names="b[slope]").estimates.index.tolist() == ["b[slope]"]
    with pytest.raises(ValueError, match=r"elements are 'b\[level\]'"):
        bg.reference(truth, var_names="b[age]")


@pytest.mark.parametrize(
    ("quantities", "said"),
    [
        ({"q": lambda p: p["b"][0]}, "leading axis"),
        ({"q": lambda p: p["c"]}, "not among the variables 'b', 'total'"),
        ({"q": lambda p: p["b"] - p["b"].mean()}, "depends on which points"),
        ({"q": lambda p: np.log(p["total"])}, "NaN or infinite on 0.1"),
        ({"b": lambda p: p["b"]}, "taken by a variable"),
        ([np.exp], "must be a dict"),
    ],
)
def test_a_faulty_quantity_is_refused(truth, quantities, said):
    with pytest.raises(ValueError, match=said):
        bg.reference(truth, quantities=quantities)


def test_a_pymc_model_predicts_new_rows_and_is_judged_on_them(truth):
    rows = np.column_stack([np.ones(3), [3, 4, 5]])
    variance = np.einsum("ij,jk,ik->i", rows, COV, rows)
    for noise in (False, True):
        found, sd = truth.predict({"x": rows[:, 1]}, noise=noise), np.sqrt(variance + noise)
        expected = [rows @ MEAN, sd, *stats.norm(rows @ MEAN, sd).interval(0.95)]
        # An end of 4,096 independent points has a standard error of 0.042 sd.
        assert np.abs((found.to_dataarray() - expected) / sd).max() < (0.13 if noise else 0.01)
    assert bg.check(exact(4000), truth, at=[3, 4, 5]).prediction_verdict == "pass"
    assert bg.check({"b": exact()["b"] + 0.3}, truth, at=[3, 4]).prediction_verdict == "fail"
    with pytest.raises(ValueError, match="the features are 'x'"):
        truth.predict({"z": [1]})


def test_draws_come_with_the_observed_data(truth):
    np.testing.assert_array_equal(truth.sample(10)["observed_data"]["y"], Y)


def test_a_loaded_reference_judges_new_fits_and_knows_its_model(truth, tmp_path):
    bg.reference(truth, quantities=QUANTITIES).save(tmp_path / "a.nc")
    bg.load(tmp_path / "a.nc").save(tmp_path / "a.nc")
    loaded = bg.load(tmp_path / "a.nc")
    before, after = (bg.check(exact(), each, quantities=QUANTITIES) for each in (truth, loaded))
    np.testing.assert_allclose(after.estimates, before.estimates, atol=0.02, rtol=0.02)
    assert after.estimate_verdict == before.estimate_verdict == "pass"
    assert "a file holds no function" in bg.check(exact(), loaded).notes[-1]
    again = bg.check(loaded.sample(random_seed=1), truth.model, reference=loaded, var_names="total")
    assert again.estimate_verdict == "pass"
    pm.set_data({"seen": Y + 0.1}, model=truth.model)
    with pytest.raises(ValueError, match="not of this model: their posterior densities differ"):
        bg.check(exact(), truth.model, reference=loaded)
    pm.set_data({"seen": Y}, model=truth.model)
    with pytest.raises(ValueError, match="not of this model: its variables are 'b'"):
        bg.validate(bg.BetaBinomial(6, 9), reference=loaded)


def test_a_check_is_saved_and_pickled_whole(truth, tmp_path):
    check = bg.check({"b": 2 * exact()["b"]}, truth, quantities=QUANTITIES)
    check.save(tmp_path / "a.nc")
    for loaded in bg.load(tmp_path / "a.nc"), pickle.loads(pickle.dumps(check)):
        assert repr(loaded) == repr(check)
        assert loaded.estimates.equals(check.estimates)
        assert bg.check(exact(), loaded.reference).estimate_verdict == "pass"
        loaded.to_html(tmp_path / "a.html")


@pytest.mark.parametrize(
    ("stretches", "said"),
    [
        ((1, 2), "You can report the estimates of a. Do not report the estimates of b."),
        ((1, 1.01), "You can report the estimates of both fits."),
        ((2, 3), "Do not report the estimates of either fit."),
    ],
)
def test_finished_fits_are_set_side_by_side(truth, stretches, said, tmp_path):
    fits = {name: {"b": k * exact()["b"]} for name, k in zip("ab", stretches, strict=True)}
    result = bg.validate(truth.model, fits=fits, reference=truth)
    assert (list(result), result.summary) == (["a", "b"], said)
    result.save(tmp_path / "a.nc")
    assert repr(bg.load(tmp_path / "a.nc")) == repr(result)


def test_a_loaded_sampled_reference_needs_no_covariance(tmp_path):
    trusted = bg.Reference.from_draws(exact(5000)).parts
    errors = np.full((2, 2), 0.007)
    truth = bg.Reference.of(
        replace(trusted, cov=None, has_correlations=False, standard_errors=errors)
    )
    truth.save(tmp_path / "a.nc")
    loaded, gap = bg.load(tmp_path / "a.nc"), {"gap": QUANTITIES["gap"]}
    before, after = (bg.check(exact(), each, quantities=gap) for each in (truth, loaded))
    moments = before.table["kind"] != "tail"  # the stored quantiles are interpolated
    assert after.table[moments].equals(before.table[moments])
    assert after.table["status"].equals(before.table["status"])
