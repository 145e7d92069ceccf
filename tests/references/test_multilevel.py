"""Multilevel references against answers that share no code with them, however they are written."""

import importlib.util
import json
import os
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesgauge as bg
from cases import QUIET, error_in_sds

Y = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
SE = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
LOG_TAU, STEP = np.linspace(-25, 12, 1481, retstep=True)


def exact_schools():
    """Given tau all is Gaussian. Return log Z, tau's weights, and the moments of tau and theta."""
    tau = np.exp(LOG_TAU)
    prior = 25 + tau[:, None, None] ** 2 * np.eye(8)
    total = prior + np.diag(SE**2)
    gain = SE[:, None] ** 2 * np.linalg.inv(total)
    mean, variance = Y - gain @ Y, SE**2 * (1 - np.diagonal(gain, 0, 1, 2))
    log_g = np.array([stats.multivariate_normal.logpdf(Y, cov=each) for each in total])
    log_g += stats.halfcauchy.logpdf(tau, scale=5) + LOG_TAU + np.log(STEP)
    weights = special.softmax(log_g)
    first = weights @ np.column_stack([tau, mean])
    second = weights @ np.column_stack([tau**2, mean**2 + variance])
    return special.logsumexp(log_g), weights, first, np.sqrt(second - first**2)


def schools(form):
    with pm.Model(coords={"school": list("HGFEDCBA")}) as model:
        tau, mu = pm.HalfCauchy("tau", 5), pm.Normal("mu", 0, 5)
        if form == "centred":
            theta = pm.Normal("theta", mu, tau, dims="school")
        elif form == "by precision and a design matrix":
            theta = np.eye(8) @ pm.Normal("theta", mu, tau=tau**-2, dims="school")
        else:
            offset = pm.Normal("offset", dims="school")
            theta = pm.Deterministic("theta", mu + tau * offset, dims="school")
        pm.Normal("y", theta, SE, observed=Y)
    return model


@pytest.mark.parametrize(
    "form",
    [
        "non-centred",
        pytest.param("centred", marks=pytest.mark.long),
        pytest.param("by precision and a design matrix", marks=pytest.mark.long),
    ],
)
def test_eight_schools_against_exact_integration(form):
    log_evidence, weights, mean, sd = exact_schools()
    found = bg.reference(schools(form), var_names=["tau", "theta"])
    assert found.names[:2] == ["tau", "theta[H]"]
    assert error_in_sds(found, mean, sd) <= found.error < 1e-3
    assert abs(found.log_evidence - log_evidence) <= found.log_evidence_error < 1e-3
    levels = np.array([0.01, 0.05, 0.5, 0.95])
    shares = np.interp(
        np.log(found.quantile(levels)[:, 0]), LOG_TAU, weights.cumsum() - weights / 2
    )
    np.testing.assert_allclose(shares, levels, atol=2e-3)
    bg.check(found.sample(5000, random_seed=1), found).assert_pass()


@pytest.mark.long
def test_the_neck_is_missed_when_centred_and_not_otherwise(tmp_path):
    centred = bg.validate(schools("centred"), ["nuts", "laplace"], max_draws=20_000, **QUIET)
    assert centred["nuts"].verdict != "pass"
    assert "small values of tau are missed" in centred["nuts"].message
    assert "mean of log tau" in centred["nuts"].table.index
    assert set(centred["nuts"].by_variable.index) == {"tau", "mu", "theta", "(jointly)"}
    assert "no Laplace approximation" in centred["laplace"].message
    centred.save(tmp_path / "funnel.nc")
    assert repr(bg.load(tmp_path / "funnel.nc")) == repr(centred)
    centred.to_html(tmp_path / "funnel.html")
    cured = bg.validate(schools("non-centred"), "nuts", var_names=["theta", "tau"], **QUIET)
    cured["nuts"].assert_pass()


@pytest.mark.long
def test_beta_groups_against_the_beta_binomial():
    trials, heads = np.array([20, 1, 15, 30, 12, 25]), np.array([3, 0, 9, 4, 0, 12])
    with pm.Model() as model:
        a, b = pm.Gamma("a", 4, 2), pm.Gamma("b", 4, 1)
        pm.Binomial("y", trials, pm.Beta("p", a, b, shape=6), observed=heads)
    side, step = np.linspace(-6, 4, 201, retstep=True)
    a, b = np.exp(np.reshape(np.meshgrid(side, side), (2, -1, 1)))
    g = stats.betabinom.pmf(heads, trials, a, b).prod(axis=1) * step**2
    g *= (stats.gamma.pdf(a, 4, scale=0.5) * stats.gamma.pdf(b, 4) * a * b)[:, 0]
    p = stats.beta(a + heads, b + trials - heads)
    mean = np.average(np.hstack([a, b, p.mean()]), 0, g)
    second = np.average(np.hstack([a**2, b**2, p.var() + p.mean() ** 2]), 0, g)
    found = bg.reference(model)
    assert error_in_sds(found, mean, np.sqrt(second - mean**2)) <= found.error < 1e-3
    assert abs(found.log_evidence - np.log(g.sum())) <= found.log_evidence_error


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "centred"), [("radon_mn", True), ("cbpp", False), ("penicillin", False)]
)
def test_against_outside_truth(name, centred):
    if not (data := os.environ.get("BAYESGAUGE_REFERENCE_DATA")):
        pytest.skip("BAYESGAUGE_REFERENCE_DATA is not set")
    folder = Path(data) / "multilevel"
    spec = importlib.util.spec_from_file_location("declare", folder / "declare.py")
    spec.loader.exec_module(declare := importlib.util.module_from_spec(spec))
    [case] = [c for c in json.loads((folder / "truth.json").read_text()) if c["name"] == name]
    model = declare.declare(case, folder, centred)
    found = bg.reference(model, var_names=declare.variable_names(case))
    error = error_in_sds(found, np.array(case["mean"]), np.array(case["sd"]))
    assert error <= min(1e-3, found.error + case["error_sd"])
    assert found.log_evidence == pytest.approx(case["log_evidence"], abs=1e-3)


@pytest.mark.long
def test_the_evidence_says_whether_groups_are_needed():
    with pm.Model() as pooled:
        pm.Normal("y", pm.Normal("mu", 0, 5), SE, observed=Y)
    result = bg.compare({"pooled": pooled, "groups": schools("centred")})
    exact = stats.multivariate_normal.logpdf(Y, cov=25 + np.diag(SE**2)), exact_schools()[0]
    np.testing.assert_allclose(result.table["log_evidence"], exact, atol=1e-3)


@pytest.mark.long
def test_a_sign_that_is_not_identified_is_refused():
    group = np.repeat(np.arange(40), 2)
    y = np.random.default_rng(0).normal(size=40)[group] * 3
    with pm.Model() as model:
        loading = pm.Normal("loading", 0, 3, initval=1)
        pm.Normal("y", loading * pm.Normal("z", shape=40)[group], observed=y)
    with pytest.raises(bg.UnreliableReferenceError, match="separate peaks"):
        bg.reference(model)


def test_var_names_choose_and_order_the_variables():
    model = bg.LinearRegression([1, 2, 4, 5, 7, 8], [1, 3, 4, 7, 8, 8])
    whole, chosen = bg.reference(model), bg.reference(model, var_names=["noise_var", "w"])
    np.testing.assert_array_equal(chosen.cov, whole.cov[np.ix_([2, 0, 1], [2, 0, 1])])
    draws = whole.sample(10_000, random_seed=1)
    bg.check(draws, chosen).assert_pass()
    assert bg.check(draws, whole, var_names="w").diagnostics.index.tolist() == whole.names[:2]
    with pytest.raises(ValueError, match="var_names has 'sigma'"):
        bg.reference(model, var_names=["sigma"])
    with pytest.raises(ValueError, match="leave out var_names"):
        bg.check(draws, chosen, at=[3])


def test_too_many_parameters_are_refused_before_any_work():
    with pm.Model() as model:
        pm.Normal("u", 0, pm.HalfNormal("sd"), shape=5000)
    with pytest.raises(ValueError, match="over the limit of 2,048"):
        bg.reference(model)
