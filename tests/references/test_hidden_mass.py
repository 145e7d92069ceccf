"""Mass that an integrator would not look for is counted, or the refusal names the true cause."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats
from studies.multilevel.truths import Truth
from studies.stress import problems, truths

import bayesgauge as bg
from bayesgauge.numerics.differences import WIDEST, axis_widths, rounding_noise
from bayesgauge.numerics.quadrature import Lines
from cases import error_in_sds

long = pytest.mark.long


def assert_right(model, var_names, truth, accuracy=None):
    found = bg.reference(model, var_names=var_names, accuracy=accuracy)
    assert error_in_sds(found, truth.mean, truth.sd) <= found.error
    assert abs(found.log_evidence - truth.log_evidence) <= found.log_evidence_error
    return found


@pytest.fixture(scope="module")
def reusing():
    """Put a problem's data into the first model that had its variables, which is compiled."""
    first = {}

    def reusing(model, *rest):
        compiled = first.setdefault(tuple(model.named_vars), model)
        pm.set_data({each.name: each.get_value() for each in model.data_vars}, model=compiled)
        return compiled, *rest

    return reusing


def test_a_large_sd_explains_data_far_from_the_prior(reusing):
    model, var_names, truth = reusing(*problems.groups(300, 50))
    assert truth.log_evidence == pytest.approx(-3533.56, abs=0.005)
    assert_right(model, var_names, truth)


@long
def test_two_modes_of_an_sd_are_both_weighed_and_drawn_from(reusing):
    model, var_names, truth = reusing(*problems.groups(300, 47.2))
    found = assert_right(model, var_names, truth)
    assert "2 separate peaks" in found.notes[0]
    tau = found.sample(1000, random_seed=1)["posterior"]["tau"].values
    assert abs(tau.mean() - truth.mean[1]) < 4 * truth.sd[1] / np.sqrt(tau.size)


@long
@pytest.mark.parametrize("unit", [1e-6, 1e5])
def test_groups_in_any_units(unit, reusing):
    assert_right(*reusing(*problems.groups(40, 16, free_noise=True, unit=unit)))


@pytest.fixture(scope="module")
def schools():
    """Centred eight schools, whose log sd has a Student-t prior of the degrees asked for."""
    y, errors = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]], float)
    with pm.Model() as model:
        log_tau = pm.StudentT("log_tau", nu=pm.Data("nu", 4.0))
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.math.exp(log_tau), shape=8)
        pm.Normal("y", theta, errors, observed=y)

    def schools(nu):
        def moment(order):
            def integrand(u):
                cov = 25 + np.diag(errors**2 + np.exp(2 * u))
                return u**order * stats.t.pdf(u, nu) * stats.multivariate_normal.pdf(y, cov=cov)

            pieces = (-np.inf, -5), (-5, 12)
            return sum(integrate.quad(integrand, *ends, epsabs=0)[0] for ends in pieces)

        pm.set_data({"nu": float(nu)}, model=model)
        return model, moment

    return schools


@long
@pytest.mark.parametrize("nu", [4, 7])
def test_the_bound_covers_a_tail_that_runs_on_past_where_groups_can_be_fitted(schools, nu):
    model, moment = schools(nu)
    mass, first, second = map(moment, range(3))
    sd = np.sqrt(second / mass - (first / mass) ** 2)
    assert_right(model, ["log_tau"], Truth(np.log(mass), [first / mass], [sd]))


@long
def test_a_variance_that_lies_mostly_in_such_a_tail_is_withheld(schools):
    model, moment = schools(2.5)
    found = bg.reference(model, var_names=["log_tau", "mu"])
    assert np.isnan(found.sd).tolist() == [True, False]
    assert abs(found.log_evidence - np.log(moment(0))) <= found.log_evidence_error


@long
def test_much_mass_in_such_a_tail_is_refused(schools):
    with pytest.raises(bg.UnreliableReferenceError, match="further out along log_tau"):
        bg.reference(schools(1)[0])


def test_a_hill_far_out_and_far_below_is_not_taken_for_a_tail_that_rises():
    def log_density(x):
        size = np.abs(x[:, 0])
        hill = np.where(size < 1e8, 1e7 * np.log1p(size) - 1e9, -np.inf)
        return np.where(size < 1e3, -(size**2) / 2, hill)

    model = bg.CustomModel(log_density, [0.5], vectorized=True)
    assert_right(model, None, Truth(np.log(2 * np.pi) / 2, [0], [1]))


@long
def test_a_term_that_ties_two_groups_only_in_a_tail():
    found = assert_right(*problems.tied_groups("contrast", 1.5, "hinge"), accuracy=0.01)
    assert "2 shared parameters" in found.method


@long
def test_a_term_in_the_tail_of_a_shared_parameter():
    assert_right(*problems.tied_groups("mu", 0.8, "hinge"))


def test_a_narrower_peak_in_five_dimensions():
    means, sds = np.outer([0, 8], np.ones(5)), np.outer([1, 0.7], np.ones(5))

    def log_density(x):
        each = stats.norm.logpdf(x[:, None], means, sds).sum(axis=-1)
        return np.logaddexp.reduce(each, axis=1) + np.log(0.5)

    model = bg.CustomModel(log_density, np.full(5, 0.1), vectorized=True)
    assert_right(model, None, truths.mixed(np.log([0.5, 0.5]), means, sds**2))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_second_peak_in_any_units(unit):
    assert_right(*problems.two_peaks(3, 0.3, 20, 0.7, unit))


@pytest.mark.parametrize("kind", ["Beta", "shifted Gamma"])
def test_mass_that_rounds_onto_a_bound_is_counted_in_the_error_or_refused(kind):
    assert_right(*problems.at_a_bound(kind, 0.4))
    with pytest.raises(bg.UnreliableReferenceError, match=r"theta\[0\] is so near a bound"):
        bg.reference(problems.at_a_bound(kind, 0.05)[0])


@long
def test_exact_draws_that_round_onto_a_bound_pass():
    found = assert_right(*problems.at_a_bound("PyMC Beta", 0.05))
    draws = np.random.default_rng(0).beta(10.05, 0.05, (4, 50_000, 1))
    assert (draws == 1).any()
    bg.check(draws, found).assert_pass()


def two_peaks_and_a_nan(x):
    return np.logaddexp(-(x[0] ** 2) / 2, -((x[0] - 45) ** 2) / 2) + 0 * np.exp(x[0] ** 2)


@pytest.mark.parametrize(
    ("log_density", "cause"),
    [
        (two_peaks_and_a_nan, r"returned nan at theta\[0\] = 26.6"),
        (lambda x: x[0] - np.log(1 + np.exp(x[0])) - (x[0] / 1e3) ** 2, r"overflows at .* 709.7"),
        (lambda x: np.log(np.exp(-742 - x[0] ** 2 / 2)), "underflows"),
    ],
)
def test_a_formula_that_fails_beside_mass_is_refused_with_the_point(log_density, cause):
    with pytest.raises(ValueError, match=cause):
        bg.reference(bg.CustomModel(log_density, [0.0]))


def test_a_wall_is_no_fault():
    model = bg.CustomModel(
        lambda x: stats.norm.logpdf(x[:, 0]) + np.log(x[:, 0] > -1), [0.0], vectorized=True
    )
    law = stats.truncnorm(-1, np.inf)
    assert_right(model, None, Truth(stats.norm.logsf(-1), law.mean(), law.std()))


def one_observation(y):
    with pm.Model() as model:
        mu, sd = pm.Normal("mu", 0, 10), pm.HalfCauchy("sd", 1)
        pm.Normal("y", mu, sd, observed=pm.Data("seen", [y]))
    return model


@long
def test_an_infinite_variance_does_not_prevent_a_comparison(reusing):
    [model] = reusing(one_observation(99.3))
    assert bg.compare({"m": model}).table["log_evidence"]["m"] == pytest.approx(-10.535, abs=1e-3)


@long
def test_a_neck_beside_a_peak(reusing):
    """With one observation the density is highest where mu is on it and the sd is near zero."""
    [model] = reusing(one_observation(50.0))
    exact, _ = integrate.quad(
        lambda u: (
            np.exp(u + stats.halfcauchy.logpdf(np.exp(u)))
            * stats.norm.pdf(50, 0, np.hypot(10, np.exp(u)))
        ),
        *(-30, 30),
        points=[0, 4],
        epsabs=0,
    )
    found = bg.reference(model)
    assert abs(found.log_evidence - np.log(exact)) <= found.log_evidence_error < 1e-3


@long
@pytest.mark.parametrize("nanoseconds", [4.0**6, 4.0**8])
def test_a_curved_ridge_is_integrated_however_slow(nanoseconds, monkeypatch):
    monkeypatch.setattr("bayesgauge.targets.density.nanoseconds_a_point", lambda *_: nanoseconds)

    def log_density(p):
        return -((1.2 - p[:, 0]) ** 2 + 80 * (p[:, 1] - p[:, 0] ** 2) ** 2) / 2 - np.log(256)

    model = bg.CustomModel(log_density, [0, 0], lower=-8, upper=8, vectorized=True)
    truth = Truth(-5.951489, np.array([1.08835, 1.98933]), np.array([0.89726, 1.97353]))
    assert "Sobol" in assert_right(model, None, truth).method


@long
def test_a_slow_ode_is_served_right_with_fewer_values(monkeypatch):
    monkeypatch.setattr("bayesgauge.targets.density.nanoseconds_a_point", lambda *_: 4.0**10)
    lower, upper, counts = np.array([0.5, 0, 1, 0, 0]), np.array([2.5, 2, 4, 2, 5]), []

    def populations(a, b, c, d):
        """Of prey and predators, by the leapfrog method on their logarithms."""
        x = y = np.zeros_like(a)
        for _ in range(30):
            x = x + 0.2 * (a - b * np.exp(y))
            y = y + 0.2 * (d * np.exp(x) - c)
            yield np.exp([x, y])

    seen = np.array([*populations(*np.array([[1.5], [1], [3], [1]]))])
    seen += np.random.default_rng(0).normal(0, 0.5, seen.shape)

    def log_density(p):
        counts.append(len(p))
        misfits = zip(seen, populations(*p.T[:4]), strict=True)
        squares = np.nan_to_num(sum(np.square(a - b).sum(axis=0) for a, b in misfits), nan=np.inf)
        return -seen.size * np.log(p[:, 4]) - squares / p[:, 4] ** 2 / 2

    start = [1.4, 1, 2.9, 1, 0.5]
    model = bg.CustomModel(log_density, start, lower=lower, upper=upper, vectorized=True)
    found = bg.reference(model)
    assert "Sobol" in found.method
    by_default = sum(counts)
    bg.reference(model, accuracy=0.02)
    assert by_default < sum(counts) - by_default

    wide = stats.multivariate_t(found.mean, 1.5 * found.cov, df=3, seed=0)
    theta = wide.rvs(2**19)
    theta = theta[((lower < theta) & (theta < upper)).all(axis=1)]
    with np.errstate(all="ignore"):
        log_weights = log_density(theta) - wide.logpdf(theta)
    truth = truths.mixed(log_weights, theta, 0)
    noise = 4 * np.linalg.norm(np.exp(log_weights - truth.log_evidence))
    assert error_in_sds(found, truth.mean, truth.sd) <= found.error + noise


def test_a_slow_density_has_no_sd_along_a_curved_long_tail_and_keeps_the_other(monkeypatch):
    monkeypatch.setattr("bayesgauge.targets.density.nanoseconds_a_point", lambda *_: 4.0**10)

    def log_density(p):
        """The log of y follows x², so every ray leaves the ridge."""
        x, log_y = p[:, 0], np.log(p[:, 1])
        return -(x**2) / 2 - (log_y - 0.4 * x**2) ** 2 / 0.5 - log_y

    found = bg.reference(bg.CustomModel(log_density, [0, 1], lower=[-5, 0], vectorized=True))
    assert "Sobol" in found.method
    assert np.isnan(found.sd[1])
    assert np.abs([found.mean[0], found.sd[0] - 1]).max() <= found.error


@long
def test_rounding_far_out_is_not_taken_for_a_peak():
    """At a concentration of 1e20, the log-gammas of this likelihood cancel to nonsense."""
    y = np.array([[20, 5, 0], [9, 14, 2], [17, 8, 0], [12, 13, 0]])
    with pm.Model() as model:
        a = pm.Dirichlet("share", np.ones(3)) * pm.LogNormal("total", 1, 1)
        pm.DirichletMultinomial("y", n=25, a=a, observed=y)
    rng = np.random.default_rng(0)
    a = rng.dirichlet(np.ones(3), 400_000) * rng.lognormal(1, 1, (400_000, 1))
    likelihood = np.exp(stats.dirichlet_multinomial.logpmf(y, a[:, None], 25).sum(axis=1))
    found, error = bg.reference(model), stats.sem(likelihood) / likelihood.mean()
    assert abs(found.log_evidence - np.log(likelihood.mean())) < 4 * error


@long
def test_a_slow_garch_is_served():
    rng, y, variance = np.random.default_rng(0), np.empty(200), 0.25
    for t in range(len(y)):
        y[t] = rng.normal(5, np.sqrt(variance))
        variance = 1.5 + 0.55 * (y[t] - 5) ** 2 + 0.3 * variance

    def step(y, last, mu, a0, a1, b1):
        return a0 + a1 * (y - mu) ** 2 + b1 * last

    with pm.Model() as model:
        given = [pm.Flat("mu"), pm.HalfFlat("a0"), a1 := pm.Uniform("a1")]
        given.append(pm.Uniform("b1", 0, 1 - a1))
        pm.Potential("flat on the triangle", pt.log(1 - a1))
        first = pt.constant(np.float64(0.25))
        path = pytensor.scan(step, [pt.constant(y[:-1])], [first], given, return_updates=False)
        pm.Normal("y", given[0], pt.sqrt(pt.concatenate([[first], path])), observed=y)

    # Plain Sobol points in a box that holds all the mass.
    low, high = np.array([4.2, 0, 0, 0]), np.array([5.8, 8, 1, 1])
    theta = stats.qmc.scale(stats.qmc.Sobol(4, rng=0).random_base2(19), low, high)
    theta = theta[theta[:, 2:].sum(axis=1) < 1]
    log_g, variance = 0, 0.25
    for value in y:
        log_g -= (np.log(variance) + (value - theta[:, 0]) ** 2 / variance) / 2
        variance = step(value, variance, *theta.T)
    truth, found = truths.mixed(log_g, theta, 0), bg.reference(model)
    weights = np.exp(log_g - truth.log_evidence)
    assert error_in_sds(found, truth.mean, truth.sd) <= found.error + np.linalg.norm(weights)


def test_advice_is_what_works_for_this_model():
    with pytest.raises(ValueError, match="limit of 10,000.*from_draws") as refusal:
        bg.reference(bg.CustomModel(lambda x: -x @ x, np.zeros(10_001)))
    assert not any(word in str(refusal.value) for word in ("sbc", "prior", "fewer"))


def test_a_refusal_uses_the_names_that_the_user_wrote():
    model = bg.CustomModel(
        lambda x: np.log(1e-3 + np.exp(-(np.log(x[0]) ** 2))) - np.log(x[0]), 1, names="c", lower=0
    )
    with pytest.raises(bg.UnreliableReferenceError, match="along c,|no peak"):
        bg.reference(model)


def test_the_widths_of_a_gaussian_are_its_sds_wherever_they_are_taken():
    sds = np.array([1e-9, 1, 1e9, np.inf])
    widths = axis_widths(lambda x: -np.square(x / sds).sum(axis=1) / 2, 50 * sds.clip(max=1e9))
    np.testing.assert_allclose(np.log2(widths[:3] / sds[:3]), 0, atol=1)
    assert widths[3] == WIDEST


def test_rounding_shows_where_a_formula_cancels():
    noise = rounding_noise(
        lambda x: (x[:, 0] + 1) ** 2 - x[:, 0] ** 2, np.pi * np.array([[1], [1e9]])
    )
    assert noise[0] < 1e-10
    assert noise[1] > 1


def test_lines_show_a_wall_that_no_node_reaches():
    def log_g(x):
        return np.where(x[:, 1] < 4, -np.square(x).sum(axis=1) / 2, -np.inf)

    # At most twice what losing the last node of order 8 does: its weight is 1.1e-4, at 4.14.
    assert 1 - stats.truncnorm(-np.inf, 4).std() < Lines(log_g, 3).error(order=6) < 2e-3
    assert Lines(lambda x: -np.square(x).sum(axis=1) / 2, 3).error(order=6) < 1e-12


@long
def test_a_vague_prior_whose_variance_lies_in_a_thousandth_of_the_mass():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 0.001, 0.001), observed=[0, 0, 0])
    law = stats.gamma(0.001, scale=1 / 3.001)
    assert_right(model, None, Truth(0.001 * np.log(0.001 / 3.001), law.mean(), law.std()))


@pytest.mark.parametrize(("share", "mean", "sd"), [(1e-9, 0, 1e4), (1e-6, 5e4, 1)])
def test_a_light_component_that_holds_much_of_the_variance(share, mean, sd):
    logs, means, sds = np.log([1 - share, share]), np.array([0, mean]), np.array([1, sd])

    def log_density(x):
        each = logs + stats.t.logpdf(x, 30, means, sds)
        return np.logaddexp.reduce(each, axis=1)

    truth = truths.mixed(logs, means[:, None], sds[:, None] ** 2 * 30 / 28)
    assert_right(bg.CustomModel(log_density, 0, vectorized=True), None, truth)


@long
@pytest.mark.parametrize("groups", [0, 12])
def test_a_pymc_formula_that_overflows_beside_mass_is_refused(groups):
    dose = np.array([100.0, 400, 600, 1000])
    with pm.Model() as model:
        h = pm.HalfNormal("h", 50)
        pm.Binomial("y", 10, dose**h / (500**h + dose**h), observed=[0, 0, 10, 10])
        if groups:
            level = pm.Normal("level", 0, pm.HalfNormal("tau"), shape=groups)
            pm.Normal("z", level, observed=np.linspace(-3, 3, groups))
    with pytest.raises(bg.UnreliableReferenceError, match="overflows at h = 102"):
        bg.reference(model)


def test_an_underflow_elsewhere_does_not_make_a_wall_a_fault():
    def log_density(x):
        return np.log(stats.norm.pdf(x[:, 0]) + stats.norm.pdf(x[:, 0], 60)) + np.log(
            abs(x[:, 0]) < 2
        )

    law, model = stats.truncnorm(-2, 2), bg.CustomModel(log_density, 0, vectorized=True)
    assert_right(model, None, Truth(np.log(1 - 2 * stats.norm.sf(2)), 0, law.std()))


@pytest.mark.long
def test_a_group_effect_with_two_mirror_peaks_has_a_mean_of_zero():
    y = np.random.default_rng(0).normal(size=31)
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfNormal("sd"), shape=32, initval=np.ones(32))
        pm.Normal("y", effects[1:], observed=y)
        pm.Normal("square", effects[0] ** 2, 1e-3, observed=1.0)
    found = bg.reference(model, accuracy=0.1)
    assert abs(found.mean[found.names.index("effects[0]")]) < found.error
