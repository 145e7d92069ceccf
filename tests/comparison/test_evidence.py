"""Priors that PyMC leaves unnormalised, and numbers that a comparison must withhold."""

import math

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from pymc.dims.distributions.transforms import log_transform
from pymc.distributions.transforms import Interval, Ordered, log, ordered
from scipy import integrate, stats

import bayesgauge as bg
from bayesgauge.targets.adapters import snapshot

Y = np.array([0.4, 1.7, 0.9, 2.6, 0.2, 1.2, 0.7, 1.9])
CEILING = 1.5
SEEN, CENSORED = Y[Y < CEILING], np.full(3, CEILING)


def model_of(declare, *arguments):
    with pm.Model() as model:
        declare(*arguments)
    return model


def mean_of_y(prior):
    return model_of(lambda: pm.Normal("y", prior(), observed=Y))


def log_integral(density, low, high):
    return np.log(integrate.quad(density, low, high, epsabs=0, epsrel=1e-12)[0])


def likelihood(mu):
    return stats.norm.pdf(Y, mu).prod()


def cuts(prior=pm.Normal, shape=(5,), transform=ordered, **parameters):
    start = np.broadcast_to(np.arange(1.0, 1 + shape[-1]), shape)
    return prior("cuts", **parameters, shape=shape, transform=transform, initval=start)


def bounded(prior, *bounds, **parameters):
    return prior("x", **parameters, default_transform=Interval(*bounds))


@pytest.mark.parametrize(
    ("declare", "mass"),
    [
        (cuts, 1 / 120),
        (lambda: cuts(shape=(2, 3), mu=np.zeros(3)), 1 / 36),
        (lambda: cuts(pm.HalfNormal, sigma=pm.Exponential("scale")), 1 / 120),
        (lambda: cuts(mu=np.arange(5)), np.nan),
        (lambda: cuts(transform=Ordered(positive=True)), np.nan),
        (lambda: bounded(pm.Normal, 0, None), 1 / 2),
        (lambda: bounded(pm.Normal, -4, 4, shape=2), math.erf(4 / 2**0.5) ** 2),
        (lambda: bounded(pm.Uniform, 1, 2, lower=0, upper=4, initval=1.5), 1 / 4),
        (lambda: pm.Normal("x", 1, transform=log), stats.norm.cdf(1)),
        (lambda: bounded(pm.Normal, 0, None, mu=pm.Normal("mu", 1)), np.nan),
        (lambda: bounded(pm.VonMises, -np.pi, np.pi, mu=1, kappa=4), 1),
        (lambda: bounded(pm.HalfNormal, 0, None, sigma=pm.Exponential("scale")), 1),
        (lambda: pm.Uniform("x", 0, pm.TruncatedNormal("top", lower=1)), 1),
    ],
)
def test_the_mass_of_a_prior_in_closed_form(declare, mass):
    found = snapshot(model_of(declare)).log_prior_mass
    assert found == pytest.approx(np.log(mass), abs=1e-9, nan_ok=True)


def with_potential(name, term):
    w = pm.Normal("w", shape=3)
    pm.Normal("y", np.vander(Y, 3) @ w, observed=Y)
    pm.Potential(name, term(w))


@pytest.mark.parametrize(
    ("name", "term", "kind"),
    [
        ("wall", lambda w: pt.switch(w > 0, 0, -np.inf), "of_prior"),
        ("wall", lambda w: pt.log(pt.all(np.vander(Y, 3) @ w > -1)), "of_prior"),
        ("rows", lambda w: pm.logcdf(pm.Normal.dist(w[0]), Y[:5]), "of_likelihood"),
        ("rows", lambda w: -pt.exp(w[0]) * pm.Data("times", Y[:5]), "of_likelihood"),
        ("rows", lambda w: 3 * pm.logcdf(pm.Normal.dist(w[0]), 1.5), "unknown"),
        ("log_likelihood", lambda w: -3 * pt.exp(w[0]), "of_likelihood"),
        ("smooth", lambda w: -w @ np.eye(3) @ w, "unknown"),
        ("smooth", lambda w: -((np.vander(Y, 3) @ w) ** 2), "unknown"),
        ("smooth", lambda w: -((w[[0, 0, 1, 1]] - w[[1, 2, 0, 2]]) ** 2), "unknown"),
        ("smooth prior", lambda w: -w @ w, "of_prior"),
    ],
)
def test_what_a_potential_belongs_to(name, term, kind):
    found = snapshot(model_of(with_potential, name, term))._prior.potentials
    assert list(getattr(found, kind)) == [name]


def halved_by_a_wall():
    mu = pm.Normal("x", initval=1)
    pm.Potential("wall", pt.switch(mu > 0, 0, -np.inf))
    return mu


def halved_by_hand():
    return pm.CustomDist("x", logp=lambda x: -(x**2) / 2, transform=log, initval=1)


@pytest.mark.long
def test_every_way_to_halve_a_prior_gives_one_evidence():
    priors = {
        "interval": lambda: bounded(pm.Normal, 0, None),
        "wall": halved_by_a_wall,
        "by hand": halved_by_hand,
    }
    models = {name: mean_of_y(prior) for name, prior in priors.items()}
    truth = bg.reference(models["interval"])
    table = bg.compare(models | {"interval": truth}).table
    exact = log_integral(lambda mu: stats.halfnorm.pdf(mu) * likelihood(mu), 0, 9)
    assert np.all(abs(table["log_evidence"] - exact) <= table["log_evidence_error"])
    assert table["log_evidence_error"].max() < 1e-3
    assert table["laplace_log_evidence"].notna().tolist() == [True, False, False]
    check = bg.check(bg.laplace(models["interval"], random_seed=1), truth)
    assert check.evidence_verdict == "pass"


@pytest.mark.long
def test_a_share_that_depends_on_another_parameter():
    found = bg.reference(mean_of_y(lambda: bounded(pm.Normal, 0, None, mu=pm.Normal("mu", 1))))
    prior = stats.norm(1, 2**0.5)  # of x, with mu integrated out
    exact = log_integral(lambda x: prior.pdf(x) / prior.sf(0) * likelihood(x), 0, 9)
    assert abs(found.log_evidence - exact) <= found.log_evidence_error < 1e-3


def censored(upper=CEILING):
    latent = pm.Normal.dist(pm.Normal("mu"))
    pm.Censored("y", latent, upper=upper, observed=np.minimum(Y, CEILING))


def censored_by_potential(name, ceilings):
    mu = pm.Normal("mu")
    pm.Normal("y", mu, observed=SEEN)
    pm.Potential(name, 3 / np.size(ceilings) * pm.logcdf(pm.Normal.dist(-mu), -ceilings))


def censored_by_imputation():
    mu = pm.Normal("mu")
    pm.Normal("y", mu, observed=SEEN)
    bounded(pm.Normal, CEILING, None, mu=mu, initval=2)


@pytest.mark.long
def test_rows_in_a_potential_count_in_the_evidence_and_withhold_leave_one_out():
    exact = log_integral(
        lambda mu: stats.norm.pdf([0, *SEEN], mu).prod() * stats.norm.sf(CEILING, mu) ** 3, -9, 9
    )
    model = model_of(censored_by_potential, "rest", CENSORED)
    row = bg.compare({"m": model}).table.loc["m"]
    assert abs(row["log_evidence"] - exact) <= row["log_evidence_error"]
    assert np.isnan(row["loo"])
    without = model_of(lambda: pm.Normal("y", pm.Normal("mu"), observed=SEEN))
    with pytest.raises(ValueError, match="holds data in one that the other lacks"):
        bg.compare({"all rows": model, "fewer": without})


@pytest.mark.long
@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: censored_by_potential("rest", CEILING), "'likelihood' in its name"),
        (censored_by_imputation, "censored observations"),
    ],
)
def test_where_prior_and_likelihood_cannot_be_told_apart_there_is_no_winner(
    declare, cause, tmp_path, blank_pictures
):
    model, other = model_of(declare), bg.LinearRegression(np.arange(5), SEEN)
    result = bg.compare({"m": model, "other": other})
    assert (result.best, result.near_ties) == (None, [])
    assert result.table["probability"].isna().all()
    assert cause in str(result).replace("\n", " ")
    assert np.isnan(bg.laplace(model, draws=1)["fit"]["log_evidence"])
    result.to_html(tmp_path / "page.html")
    result.save(tmp_path / "result.nc")
    assert bg.load(tmp_path / "result.nc").best is None


def series(y=Y):
    pm.AR("y", [0.5], pm.HalfNormal("sd"), init_dist=pm.Normal.dist(), observed=y)


def hurdle():
    pm.HurdleLogNormal("y", 0.7, pm.Normal("mu"), 1, observed=np.where(Y > CEILING, 0, Y))


@pytest.mark.parametrize(
    ("declare", "expected"),
    [
        (censored, Y > CEILING),
        (hurdle, Y > CEILING),
        (lambda: censored(upper=9), Y > 9),
        (series, False),
        (lambda: series(pm.Data("seen", Y)), False),
    ],
)
def test_which_rows_have_a_probability(declare, expected):
    [found] = snapshot(model_of(declare)).point_masses(lambda: np.array([[0.3], [0.8]]))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.long
def test_a_censored_likelihood_is_not_compared_with_a_plain_one():
    plain = bg.LinearRegression(np.arange(8), np.minimum(Y, CEILING))
    with pytest.raises(ValueError, match="in 3 of the rows, one has a probability"):
        bg.compare({"censored": model_of(censored), "plain": plain})


def test_leave_one_out_is_withheld_at_a_high_pareto_k():
    result = bg.compare({"m": bg.LogisticRegression([1.0], [1], prior_var=100, intercept=False)})
    row = result.table.loc["m"]
    assert (row["pareto_k"] > 0.7, np.isnan(row["loo"])) == (True, True)
    assert "Pareto k" in result.notes[0]


@pytest.mark.long
def test_leave_one_out_of_pairs_is_not_set_against_that_of_single_values():
    pairs = Y.reshape(4, 2)
    joint = model_of(
        lambda: pm.MvNormal("y", pm.Normal("mu") * np.ones(2), np.eye(2), observed=pairs)
    )
    table = bg.compare({"pairs": joint, "single": bg.LinearRegression(np.arange(8), Y)}).table
    assert table["loo"].isna().tolist() == [True, False]


@pytest.mark.long
def test_a_funnel_has_its_effects_integrated_out_and_no_laplace_column():
    y, noise = np.tile(Y, 3), 0.2
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("sd") * pm.Normal("z", shape=24), noise, observed=y)
    row = bg.compare({"m": model}).table.loc["m"]
    assert abs(bg.laplace(model, draws=1)["fit"]["log_evidence"] - row["log_evidence"]) > 5
    assert np.isnan(row["laplace_log_evidence"])

    sd = np.linspace(0, 6, 601)[:, None]
    rows = stats.norm.pdf(y, 0, np.hypot(sd, noise))
    exact = -np.log(np.average(1 / rows, 0, stats.halfnorm.pdf(sd[:, 0]) * rows.prod(1))).sum()
    # The log likelihood has an sd of about 1, and PSIS averages it over 4,000 draws.
    assert row["loo"] == pytest.approx(exact, abs=5 / np.sqrt(4000))
    assert row["loo_method"] == "integrated PSIS"


@pytest.mark.long
def test_a_halved_prior_with_named_axes():
    with pm.Model() as model:
        mu = pmd.Normal("mu", 0, 1, transform=log_transform, initval=1)
        pm.Normal("y", mu.values, observed=Y)
    found = bg.reference(model)
    exact = log_integral(lambda mu: stats.halfnorm.pdf(mu) * likelihood(mu), 0, 9)
    assert abs(found.log_evidence - exact) <= found.log_evidence_error


def test_the_constant_that_a_car_prior_leaves_out():
    W = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    model = model_of(lambda: pm.CAR("x", np.zeros(3), W, alpha=0.5, tau=2))
    exact = stats.multivariate_normal.logpdf(
        np.zeros(3), cov=np.linalg.inv(2 * np.diag(W.sum(0)) - W)
    )
    declared = pm.logp(model["x"], np.zeros(3)).eval(mode="FAST_COMPILE").item()
    assert snapshot(model).log_prior_mass == pytest.approx(declared - exact, abs=1e-6)


def test_a_constant_potential_holds_no_rows():
    model = model_of(with_potential, "jacobian", lambda w: pt.constant(np.log(Y)))
    assert snapshot(model).unlisted_rows is None


@pytest.mark.parametrize("unit", [1, 1e4])
@pytest.mark.parametrize("is_event", [Y < CEILING, Y > 0])
def test_censoring_by_an_indicator_in_a_hand_written_likelihood_is_seen(is_event, unit):
    def logp(t, rate):
        return is_event * pt.log(rate) - rate * t

    model = model_of(lambda: pm.CustomDist("t", pm.HalfNormal("r"), logp=logp, observed=unit * Y))
    [masses] = snapshot(model).point_masses(lambda: np.array([[0.7], [1.0]]) / unit)
    np.testing.assert_array_equal(masses, ~is_event)
