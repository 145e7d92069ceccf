"""Multilevel references against answers that share no code with them, however they are written."""

import os
from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from studies.multilevel.problems import gaussian_process, problem
from studies.multilevel.textbook import outside_case

import bayesgauge as bg
from bayesgauge.references.multilevel.factors import FactorRows
from cases import QUIET, error_in_sds

Y = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
SE = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
LOG_TAU, STEP = np.linspace(-25, 12, 1481, retstep=True)


@cache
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


def new_schools(form):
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


schools = cache(new_schools)  # each form is compiled once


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
def test_the_evidence_says_whether_groups_are_needed():
    with pm.Model() as pooled:
        pm.Normal("y", pm.Normal("mu", 0, 5), SE, observed=Y)
    result = bg.compare({"pooled": pooled, "groups": schools("centred")})
    exact = stats.multivariate_normal.logpdf(Y, cov=25 + np.diag(SE**2)), exact_schools()[0]
    np.testing.assert_allclose(result.table["log_evidence"], exact, atol=1e-3)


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
    if not os.environ.get("BAYESGAUGE_REFERENCE_DATA"):
        pytest.skip("BAYESGAUGE_REFERENCE_DATA is not set")
    model, var_names, truth = outside_case(name, centred)
    found = bg.reference(model, var_names=var_names)
    assert truth.distance(found) <= min(1e-3, found.error + truth.error)


@pytest.mark.minutes
def test_nested_groups_keep_the_tail_where_an_sd_is_nearly_zero():
    if not os.environ.get("BAYESGAUGE_REFERENCE_DATA"):
        pytest.skip("BAYESGAUGE_REFERENCE_DATA is not set")
    model, var_names, truth = outside_case("grouseticks", centred=False)
    found = bg.reference(model, var_names=var_names, max_seconds=3600)
    assert truth.distance(found) <= min(1e-2, found.error + truth.error)


@pytest.mark.long
@pytest.mark.parametrize(
    ("family", "number"),
    [("Student-t groups", 0), ("Gamma groups", 1), ("Normal, LKJ slopes", 0)],
)
def test_other_laws_of_the_groups_against_dense_grids(family, number):
    _, made = problem(family, number)
    found = bg.reference(made.model, var_names=made.var_names)
    assert made.truth().distance(found) <= found.error < 1e-3


@pytest.mark.long
def test_a_gaussian_process_is_sampled_and_its_draws_follow_the_ridge():
    made = gaussian_process(centred=False)
    found, truth = bg.reference(made.model, var_names=made.var_names), made.truth()
    assert truth.distance(found) <= found.error < 1e-2
    sample = found.parts.sample()
    assert sample.effective_size > len(sample.weights) / 2
    moments = bg.Reference.from_moments(truth.mean, sd=truth.sd, names=found.names)
    bg.check(found.sample(5000, random_seed=1), moments).assert_pass()


@pytest.mark.long
def test_a_rare_event_is_never_taken_for_a_constant():
    with new_schools("centred") as model:
        pm.Deterministic("small", pm.math.switch(model["tau"] < 1, 1.0, 0.0))
        pm.Deterministic("rare", pm.math.maximum(model["mu"] - 17, 0))
    with pytest.raises(bg.UnreliableReferenceError, match="'rare' had one value"):
        bg.reference(model, var_names=["mu", "rare"])
    weights = exact_schools()[1]
    share = np.interp(0, LOG_TAU, weights.cumsum() - weights / 2)
    found = bg.reference(model, var_names="small")
    assert error_in_sds(found, [share], np.sqrt([share * (1 - share)])) <= found.error


@pytest.mark.long
def test_an_indicator_in_a_small_model_has_its_probability():
    with pm.Model() as model:
        pm.Deterministic("high", pm.Normal("x", shape=2)[0] > 1.5)
    found, share = bg.reference(model, var_names=["high", "x"], accuracy=0.01), stats.norm.sf(1.5)
    assert error_in_sds(found, [share, 0, 0], np.sqrt([share * (1 - share), 1, 1])) <= found.error


@pytest.mark.long
def test_empty_groups_keep_the_tails_of_their_priors():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 1)
        z = pm.StudentT("z", nu=[4] * 8 + [2, 3.5], shape=10)
        pm.Normal("y", (mu + tau * z)[np.arange(8)], SE / 10, observed=Y / 10)
    found = bg.reference(model, accuracy=0.01)
    assert found.sd[-2] == np.inf
    assert found.sd[-1] == pytest.approx(stats.t.std(3.5), rel=found.error)
    notes = bg.check(found.sample(100, random_seed=1), found).notes
    assert any("spread of 'z[8]', 'z[9]' is not checked" in note for note in notes)


@pytest.mark.long
def test_each_of_ten_groups_may_have_its_own_noise():
    group = np.repeat(np.arange(10), 6)
    y = np.random.default_rng(0).normal(group / 5, 0.5 + group % 3)
    with pm.Model() as model:
        level = pm.Normal("level", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2), shape=10)
        pm.Normal("y", level[group], pm.HalfNormal("noise", 2, shape=10)[group], observed=y)
    assert "1 scale, 1 shared parameter and 10 blocks" in bg.reference(model, accuracy=0.02).method


@pytest.mark.long
def test_our_samplers_are_not_misled_by_the_peak_of_a_non_centred_model():
    """Under so wide a prior, the peak has an sd of about 70 and offsets near zero."""
    with pm.Model() as model:
        effects = pm.HalfNormal("sd", 25) * pm.Normal("z", shape=9)
        counts = [31, 12, 55, 20, 18, 70, 26, 9, 40]
        pm.Poisson("y", pm.math.exp(pm.Normal("mu", 0, 25) + effects), observed=counts)
    assert bg.nuts(model, draws=200, **QUIET)["sample_stats"]["n_steps"].mean() < 100
    assert bg.metropolis(model, draws=1000, **QUIET)["posterior"]["sd"].median() < 1.2


def test_the_coordinates_of_a_cholesky_factor_are_its_sds_and_have_the_right_jacobian():
    rows = FactorRows.among(np.arange(1, 7), [np.arange(1, 7)])
    smooth = np.random.default_rng(0).normal(size=(1, 8))
    positions = rows.to_positions(smooth)
    np.testing.assert_allclose(rows.to_smooth(positions), smooth)
    factor = np.zeros((3, 3))
    factor[np.tril_indices(3)] = positions[0, 1:7]
    np.fill_diagonal(factor, np.exp(np.diag(factor)))
    np.testing.assert_allclose(np.linalg.norm(factor, axis=1), np.exp(smooth[0, [1, 3, 6]]))
    ahead, behind = (rows.to_positions(smooth + step * np.eye(8)) for step in (1e-6, -1e-6))
    by_differences = np.linalg.slogdet((ahead - behind) / 2e-6)[1]
    assert rows.log_jacobian(positions)[0] == pytest.approx(by_differences, abs=1e-8)


@pytest.mark.long
def test_a_sign_that_is_not_identified_has_both_its_peaks_weighed():
    group = np.repeat(np.arange(40), 2)
    y = np.random.default_rng(0).normal(size=40)[group] * 3
    with pm.Model() as model:
        loading = pm.Normal("loading", 0, 3, initval=1)
        pm.Normal("y", loading * pm.Normal("z", shape=40)[group], observed=y)
    found = bg.reference(model, accuracy=0.1)
    assert "2 separate peaks" in found.notes[0]
    assert np.all(np.abs(found.mean) < found.error * found.sd)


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
        bg.check(draws, whole, var_names="w", at=[3])
