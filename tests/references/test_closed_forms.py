import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

import bayesgauge as bg
from cases import (
    CONJUGATE,
    NOISES,
    curve,
    error_in_sds,
    flat,
    quadratic,
    reference_of,
    table,
    truth,
)

pytestmark = pytest.mark.filterwarnings("ignore::bayesgauge.PriorWarning")


@pytest.mark.parametrize("name", CONJUGATE)
def test_against_outside_truth(name):
    found, case = reference_of(name), truth(name)
    assert error_in_sds(found, case["mean"], case["sd"]) <= found.error + case["error_sd"] < 1e-6
    bound = found.log_evidence_error + case["error_log_evidence"]
    assert abs(found.log_evidence - case["log_evidence"]) <= bound < 1e-6


@pytest.mark.parametrize(("column", "published"), [("x", -310.12828554), ("z", -301.70460213)])
def test_against_the_published_radiata_evidences(column, published):
    data = table("radiata_pine.csv")
    model = bg.LinearRegression(
        data[column] - data[column].mean(),
        data["y"],
        noise_var=bg.InverseGamma(3, 180000),
        prior_mean=[3000, 185],
        relative_prior_var=[1 / 0.06, 1 / 6],
    )
    assert bg.reference(model).log_evidence == pytest.approx(published, abs=1e-7)


@pytest.mark.parametrize(("degree", "variance"), [(1, 100), (4, 1e-4), (6, 1e8), (8, 100), (12, 1)])
def test_raw_years_against_the_textbook_formulas_in_300_digits(degree, variance):
    years = np.arange(1896, 2012, 4)
    y = 11 - (years - 1896) / 90 + 0.2 * np.random.default_rng(0).standard_normal(len(years))
    found = bg.reference(
        bg.PolynomialRegression(years, y, degree, noise_var=0.05, prior_var=variance)
    )
    with mpmath.workdps(300):
        design = mpmath.matrix(
            [[mpmath.mpf(int(x)) ** k for k in range(degree + 1)] for x in years]
        )
        outcomes, noise = mpmath.matrix(y), mpmath.mpf(0.05)
        cov = (design.T * design / noise + mpmath.eye(degree + 1) / variance) ** -1
        mean = cov * design.T * outcomes / noise
        squares = (
            mpmath.norm(outcomes - design * mean) ** 2 / noise + mpmath.norm(mean) ** 2 / variance
        )
        volume = mpmath.log(mpmath.det(cov / variance)) - len(y) * mpmath.log(2 * mpmath.pi * noise)
        sd = np.array([float(mpmath.sqrt(cov[k, k])) for k in range(degree + 1)])
        new = mpmath.matrix([mpmath.mpf(2016) ** k for k in range(degree + 1)])
        predicted = float((new.T * mean)[0]), float(mpmath.sqrt((new.T * cov * new)[0]))
        log_evidence = float((volume - squares) / 2)
    assert error_in_sds(found, np.array(mean, float).ravel(), sd) <= found.error < 1e-6
    assert abs(found.log_evidence - log_evidence) <= found.log_evidence_error < 1e-6
    band = found.predict([2016], noise=False)
    assert [band["mean"].item(), band["sd"].item()] == pytest.approx(
        predicted, abs=1e-6 * predicted[1]
    )


def test_draws_that_float64_cannot_hold_are_refused():
    years = np.arange(1896, 2012, 4)
    model = bg.PolynomialRegression(years, curve(len(years))[1], 10)
    for draw in (bg.reference(model).sample, lambda: bg.laplace(model), lambda: bg.validate(model)):
        with pytest.raises(ValueError, match="Centre x"):
            draw()


@pytest.mark.parametrize("noise", ["conjugate", "independent", "default"])
def test_unknown_noise_against_adaptive_quadrature_of_the_dense_formulas(noise):
    model = quadratic(noise)
    design, prior, new = model.design(), model.prior, model.design([3.5])[0]
    found = bg.reference(model)
    upper = found.predict([3.5])["upper"].item()
    points = found.quantile(0.9)

    def integrand(variance):
        V = prior.cov * (variance if noise == "conjugate" else 1)
        spread = design @ V @ design.T + variance * np.eye(len(design))
        log_noise = stats.invgamma(3, scale=1).logpdf(variance)
        if noise == "default":
            log_noise = stats.expon(scale=model.y.std()).logpdf(variance**0.5) - np.log(
                2 * variance**0.5
            )
        log_data = stats.multivariate_normal(design @ prior.mean, spread).logpdf(model.y)
        gain = V @ design.T @ np.linalg.inv(spread)
        mean, cov = prior.mean + gain @ (model.y - design @ prior.mean), V - gain @ design @ V
        shares = [
            stats.norm.cdf(upper, new @ mean, np.sqrt(new @ cov @ new + variance)),
            stats.norm.cdf(points[1], mean[1], np.sqrt(cov[1, 1])),
            variance < points[3],
        ]
        moments = [1, *mean, variance, *(np.diag(cov) + mean**2), variance**2, *shares]
        return np.exp(log_noise + log_data - found.log_evidence) * np.array(moments)

    sums = integrate.quad_vec(integrand, 0.02, 30, points=[points[3]], epsabs=1e-10)[0]
    assert sums[0] == pytest.approx(1, abs=1e-8)
    assert error_in_sds(found, sums[1:5], np.sqrt(sums[5:9] - sums[1:5] ** 2)) < 1e-7
    assert sums[9:] == pytest.approx([0.975, 0.9, 0.9], abs=1e-7)


@pytest.mark.parametrize("noise", NOISES)
def test_draws_follow_the_marginals(noise):
    found = bg.reference(quadratic(noise))
    draws = flat(found.sample(2000, random_seed=0), found.model)
    for name, values in zip(found.names, draws.T, strict=True):
        marginal = found.marginal(name)
        assert stats.kstest(values, marginal.cdf).pvalue > 1e-4
        mass = integrate.quad(marginal.pdf, *marginal.ppf(np.array([0.1, 0.8])))[0]
        assert mass == pytest.approx(0.7, abs=1e-7)


def test_the_coin():
    found = bg.reference(bg.BetaBinomial(6, 9, alpha=2, beta=3))
    assert found.log_evidence == pytest.approx(stats.betabinom.logpmf(6, 9, 2, 3), abs=1e-13)
    assert error_in_sds(found, stats.beta(8, 6).mean(), stats.beta(8, 6).std()) < 1e-14
    assert found.predict()["upper"].item() == pytest.approx(stats.beta(8, 6).ppf(0.975))


def test_an_infinite_variance_is_reported_as_such():
    noise = bg.InverseGamma(0.4, 1)
    found = bg.reference(
        bg.LinearRegression([0, 1, 2], [1, 3, 2], noise_var=noise, relative_prior_var=1)
    )
    assert np.isfinite(found.sd).tolist() == [True, True, False]
    result = bg.check(found.sample(5000, random_seed=1), found)
    assert result.verdict == "pass"
    assert "The mean of 'noise_var' is not checked" in result.notes[0]


def test_collinear_features_and_too_few_rows_get_a_note():
    x, y = curve()
    assert "collinear" in bg.reference(bg.LinearRegression(np.column_stack([x, x]), y)).notes[0]
    wide = bg.reference(bg.LinearRegression(np.random.default_rng(0).normal(size=(25, 40)), y))
    assert "more weights (41) than rows (25)" in wide.notes[0]
    assert np.all(np.isfinite(wide.sd))
