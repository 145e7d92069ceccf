"""A Poisson regression, written here and nowhere else, goes through the whole library."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesgauge as bg


class PoissonRegression(bg.Regression):
    title = "Poisson regression"
    is_discrete = True

    def inverse_link(self, z):
        return np.exp(z)

    def row_log_likelihood(self, z, theta, rows):
        return self.y[rows] * z - np.exp(z) - special.gammaln(self.y[rows] + 1)

    def outcome(self, mean, theta):
        return stats.poisson(mean)

    def to_pymc(self):
        with pm.Model(coords={"coef": self.prior.labels}) as model:
            pm.Poisson("y", pm.math.exp(self.design() @ self.prior.declare()), observed=self.y)
        return model


X = np.linspace(-1, 1, 30)
Y = np.random.default_rng(0).poisson(np.exp(1 + 0.8 * X))
MODEL = PoissonRegression({"dose": X}, Y, prior_var=4)


@pytest.fixture(scope="module")
def grid():
    """Weights and g on a grid, where the trapezoid rule is exact to rounding."""
    side, step = np.linspace(-1.5, 3, 226, retstep=True)
    w = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    rows = stats.poisson.pmf(Y, np.exp(w[:, :1] + w[:, 1:] * X))
    return w, rows, rows.prod(axis=1) * stats.norm.pdf(w, 0, 2).prod(axis=1) * step**2


def test_the_reference_and_its_predictions(grid):
    w, _, g = grid
    found, rate = bg.reference(MODEL), np.exp(w @ [1, 0.5])
    np.testing.assert_allclose(found.mean, np.average(w, 0, g), atol=1e-8)
    assert found.log_evidence == pytest.approx(np.log(g.sum()), abs=1e-8)
    below = np.average(stats.poisson.cdf(np.arange(30), rate[:, None]), 0, g)
    ends = np.searchsorted(below, [0.025, 0.975]).tolist()
    for new in found.predict([0.5]), bg.predict(found.sample(random_seed=1), MODEL, [0.5]):
        # 10,000 draws give the mean to a hundredth of its sd, which is 0.5.
        assert new["mean"].item() == pytest.approx(np.average(rate, 0, g), abs=0.02)
        assert [new["lower"].item(), new["upper"].item()] == ends


@pytest.mark.long
def test_a_falling_inverse_link_gives_intervals_the_right_way_round():
    class Mirrored(PoissonRegression):
        def inverse_link(self, z):
            return np.exp(-z)

        def row_log_likelihood(self, z, theta, rows):
            return super().row_log_likelihood(-z, theta, rows)

    models = MODEL, Mirrored({"dose": X}, Y, prior_var=4)
    rising, falling = (bg.reference(model).predict([0.5], noise=False) for model in models)
    # Quantiles are good to about a hundredth of the sd, which is 0.5.
    np.testing.assert_allclose(falling.to_dataarray(), rising.to_dataarray(), atol=0.01)


@pytest.mark.long
def test_validation_and_its_report(tmp_path):
    result = bg.validate(MODEL, at=[0.5], random_seed=1, progressbar=False)
    result["nuts"].assert_pass()
    result["metropolis"].assert_pass()
    result.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert ("Poisson regression of y on dose" in page, page.count("<img")) == (True, 6)
    assert 'alt="Posterior predictive check of y.' in page
    result.save(tmp_path / "result.nc")
    assert bg.load(tmp_path / "result.nc").table.equals(result.table)


@pytest.mark.long
def test_comparison(grid, tmp_path):
    _, rows, g = grid
    result = bg.compare({"dose": MODEL, "flat": PoissonRegression({"other": X**2}, Y)})
    found = result.table.loc["dose"]
    assert (result.best, found["loo_method"]) == ("dose", "PSIS")
    assert found["loo"] == pytest.approx(-np.log(np.average(1 / rows, 0, g)).sum(), abs=0.15)
    assert result.sensitivity([1]).table["dose"].item() == pytest.approx(np.log(g.sum()), abs=1e-3)
    result.to_html(tmp_path / "comparison.html")


def continuous(inverse_link):
    members = {"is_discrete": False, "inverse_link": staticmethod(inverse_link)}
    return type("Continuous", (PoissonRegression,), members)


def test_the_default_prior_under_an_identity_link_is_that_of_linear_regression():
    y = 5000 + 300 * Y
    found, expected = continuous(lambda z: z)(X, y).prior, bg.LinearRegression(X, y).prior
    np.testing.assert_array_equal([found.mean, found.sd], [expected.mean, expected.sd])


@pytest.mark.parametrize("unit", [1e-6, 1e6, 1e60])
@pytest.mark.parametrize("inverse_link", [np.exp, lambda z: np.exp(-z), np.reciprocal, np.square])
def test_a_change_of_units_changes_nothing_that_the_default_prior_predicts(inverse_link, unit):
    def predicted(unit):
        model = continuous(inverse_link)(X, unit * (1.0 + Y))
        return inverse_link(model.design() @ (model.prior.mean + 0.1 * model.prior.sd)) / unit

    np.testing.assert_allclose(predicted(unit), predicted(1), rtol=1e-7)


def test_counts_and_shares_have_no_units_for_the_default_prior_to_follow():
    expected = bg.LogisticRegression(X, Y > 2).prior
    for model in PoissonRegression(X, Y), continuous(special.expit)(X, special.expit(Y - 2)):
        np.testing.assert_array_equal(model.prior.table, expected.table)


def test_a_default_prior_is_refused_where_the_link_cannot_reach_the_outcomes():
    with pytest.raises(ValueError, match="never gives the mean of y"):
        continuous(np.exp)(X, -1.0 - Y)
