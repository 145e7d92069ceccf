"""Priors made wider and narrower, and comparisons of references that are in hand."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayesgauge as bg
from bayesgauge.references import strategies
from bayesgauge.targets.adapters import snapshot
from bayesgauge.targets.frontends.rescaled_priors import RescaledPriors

X = np.linspace(-1, 1, 20)
Y = 0.6 * X + np.random.default_rng(0).standard_normal(20)
SCALES = [1e-5, 0.25, 1, 8]


def line(has_slope=True):
    with pm.Model() as model:
        slope = pm.Normal("slope", 0, 2) if has_slope else 0
        pm.Normal("y", pm.Normal("level") + slope * X, 1, observed=Y)
    return model


def log_evidence(sd):
    return stats.multivariate_normal(cov=1 + sd**2 * np.outer(X, X) + np.eye(20)).logpdf(Y)


@pytest.fixture(scope="module")
def truths():
    return {"line": bg.reference(line()), "flat": bg.reference(line(False))}


def test_evidence_estimates_and_quantities_follow_the_closed_form(truths, tmp_path, blank_pictures):
    result = bg.compare(truths)
    found = result.sensitivity(SCALES, priors="slope", quantities={"up": lambda p: p["slope"] > 0})
    assert found.methods["line"].tolist() == ["computed", "reweighted", "as given", "reweighted"]
    expected = [log_evidence(2 * scale) for scale in SCALES]
    np.testing.assert_allclose(found.log_evidence["line"], expected, atol=0.01)
    np.testing.assert_allclose(found.log_evidence["flat"], log_evidence(0), atol=1e-5)
    for scale in SCALES:
        sd = (X @ X + (2 * scale) ** -2) ** -0.5
        rows = found.estimates.loc[scale, "line"]
        error = np.abs(rows.loc["slope", ["mean", "sd"]] - [sd**2 * X @ Y, sd]).max() / sd
        assert error <= rows["error"]["slope"] + 1e-4
        assert rows["mean"]["up"] == pytest.approx(stats.norm.cdf(sd * X @ Y), abs=0.01)
    assert "near tie" in repr(found)
    result.save(tmp_path / "a.nc")
    result.to_html(tmp_path / "a.html")
    assert repr(bg.load(tmp_path / "a.nc")._sensitivities) == repr([found])


def test_references_in_hand_are_not_computed_again(truths, monkeypatch, tmp_path):
    monkeypatch.setattr(strategies, "STRATEGIES", ())
    table = bg.compare(truths).table
    np.testing.assert_allclose(table["log_evidence"], [log_evidence(2), log_evidence(0)], atol=1e-5)
    assert table["bayes_factor"].max() == pytest.approx(np.exp(np.ptp(table["log_evidence"])))
    assert table["loo_difference"].min() == pytest.approx(-np.ptp(table["loo"]))
    assert (table["loo_difference_se"] > 0).tolist() == (table["loo_difference"] < 0).tolist()
    truths["line"].save(tmp_path / "a.nc")
    loaded = bg.load(tmp_path / "a.nc")
    for given, has_loo in (loaded, False), ((truths["line"].model, loaded), True):
        again = bg.compare(truths | {"line": given}).table
        pd.testing.assert_series_equal(again["probability"], table["probability"])
        assert again["loo"].notna().all() == has_loo
    with pytest.raises(ValueError, match="outcomes differ"):
        bg.compare({"line": loaded, "other": bg.LinearRegression(X, Y + 1)})


def test_each_prior_with_a_scale_is_the_one_declared_with_that_scale():
    def declared(s):
        with pm.Model() as model:
            pm.Normal("a", 1, [2 * s, 2])
            pm.MvNormal("m", [1, 2], s**2 * (np.eye(2) + 1))
            pm.StudentT("t", nu=4, mu=1, sigma=2 * s)
            pm.HalfStudentT("ht", nu=4, sigma=2 * s)
            pm.Exponential("e", 2 / s)
            pm.Gamma("g", 3, 2 / s)
            for kind in pm.Cauchy, pm.Laplace, pm.Logistic, pm.LogNormal, pm.InverseGamma:
                kind(kind.__name__, 3, 2 * s)
            for kind in pm.HalfNormal, pm.HalfCauchy:
                kind(kind.__name__, 2 * s)
            pm.Beta("p", 2, 2)
        return model

    model = snapshot(declared(1))
    priors = RescaledPriors(model, ["a[0]", *list(model.layout.columns)[1:-1]])
    free = np.random.default_rng(0).standard_normal(model.layout.size)
    point = dict(zip(declared(1).initial_point(), [free[:2], free[2:4], *free[4:]], strict=True))
    old, new = (declared(s).compile_logp(mode="FAST_COMPILE")(point) for s in (1, 3))
    assert priors.log_ratios(3, model.constrain(free[None])) == pytest.approx(new - old)
    with pytest.raises(ValueError, match="prior of 'p' has no scale"):
        RescaledPriors(model, ["p"])


def test_the_priors_must_be_named(truths):
    with pytest.raises(ValueError, match="Name the priors.*'slope', 'level'"):
        bg.compare(truths).sensitivity()
    with pytest.raises(ValueError, match="free variables are"):
        bg.compare(truths).sensitivity(priors="slop")


def test_a_model_may_be_called_best():
    models = {"best": bg.LinearRegression(X, Y), "other": bg.PolynomialRegression(X, Y, 2)}
    found = bg.compare(models).sensitivity([1, 2])
    assert list(found.table) == ["best", "other", "best_"]
    assert f"{found.log_evidence['best'][1]:.3f}" in repr(found)
