"""Each model's three densities (NumPy, textbook PyMC, conditioned PyMC) are the same function."""

import numpy as np
import pytest
from scipy import stats

import bayesgauge as bg
from bayesgauge.targets.adapters import density_for_methods
from bayesgauge.targets.frontends.pymc_support.compiling import NUMPY_MODE
from cases import NOISES, classes, curve, logistic, quadratic

MODELS = {
    "coin": lambda: bg.BetaBinomial(6, 9, alpha=2, beta=0.5),
    "logit": logistic,
    "default logit": lambda: bg.LogisticRegression(classes()[0] * 30 + 100, classes()[1]),
    "probit": lambda: logistic(link="probit", prior_mean=[1, -1]),
    "counts": lambda: bg.LogisticRegression([-1, 0, 1, 2], [0, 1, 3, 5], trials=[5, 4, 6, 5]),
    "no intercept": lambda: bg.LinearRegression(*curve(), intercept=False),
    **{noise: lambda noise=noise: quadratic(noise) for noise in NOISES},
}


@pytest.mark.parametrize("name", MODELS)
def test_numpy_and_both_pymc_declarations_agree(name):
    model = MODELS[name]()
    density, textbook = density_for_methods(model), model.to_pymc()
    own_scale, with_jacobian = (
        textbook.compile_logp(jacobian=jacobian, mode=NUMPY_MODE) for jacobian in (False, True)
    )
    for position in np.random.default_rng(0).standard_normal((5, density.size)):
        free = density.to_textbook(position)
        point = {"p_logodds__": free[0]} if name == "coin" else {"w": free}
        if "noise_var" in model.names:
            point = {"w": free[:-1], "noise_var_log__": free[-1]}
        theta = density.to_parameters(position)
        assert model.log_joint(theta) == pytest.approx(own_scale(point), rel=1e-9)
        conditioned = density.value(position) - density.to_textbook.log_determinant
        assert conditioned == pytest.approx(with_jacobian(point), rel=1e-9)


def test_a_stated_prior_applies_exactly_as_written():
    model, w = quadratic("known"), np.array([0.3, -1.0, 2.0])
    expected = stats.multivariate_normal([1, 0, -0.5], [4, 2, 1]).logpdf(w)
    assert model.log_prior(w) == pytest.approx(expected, rel=1e-13)


def test_the_default_prior_is_independent_on_standardised_features():
    x, y = curve()
    model = bg.LinearRegression(x, y, prior_scale=2)
    at_the_centre = np.array([1, x.mean()])
    assert at_the_centre @ model.prior.mean == pytest.approx(y.mean())
    assert at_the_centre @ model.prior.cov @ at_the_centre == pytest.approx(4 * y.var())
    assert model.prior.sd[1] == pytest.approx(2 * y.std() / x.std())


@pytest.mark.parametrize("noise", NOISES)
def test_prior_draws_follow_the_prior(noise):
    model = quadratic(noise)
    prior = model.sample_prior(2000, random_seed=0)["prior"]
    w = prior["w"].values.reshape(-1, 3) - model.prior.mean
    if noise == "conjugate":
        w /= np.sqrt(prior["noise_var"].values.reshape(-1, 1))
    squares = np.einsum("ij,jk,ik->i", w, np.linalg.inv(model.prior.cov), w)
    assert stats.kstest(squares, stats.chi2(3).cdf).pvalue > 1e-4


def test_a_logit_of_a_thousand_against_the_label():
    model = bg.LogisticRegression([[1.0, 0.0]], [0], prior_var=1e6, intercept=False)
    assert model.log_likelihood([1000.0, 0.0]) == -1000
    assert bg.Target(model).gradient([1000.0, 0.0]) == pytest.approx([-1.001, 0], abs=1e-9)


def test_a_batch_gives_each_point_its_own_value():
    model, theta = quadratic("default"), np.random.default_rng(0).uniform(0.1, 1, (2, 3, 4))
    assert model.log_joint(theta)[1, 2] == pytest.approx(model.log_joint(theta[1, 2]))
    assert model.log_joint([0, 0, 0, -1.0]) == -np.inf


def test_integer_x_does_not_overflow():
    x, y = np.arange(480, 520), curve(40)[1]
    model = bg.PolynomialRegression(x, y, 9)
    assert model.design()[-1, -1] == pytest.approx(519.0**9)


def test_y_may_be_a_column():
    x, y = curve()
    upright = bg.reference(bg.LinearRegression(x, y[:, None]))
    np.testing.assert_array_equal(upright.mean, bg.reference(bg.LinearRegression(x, y)).mean)


def test_models_are_immutable_and_keep_their_own_copy():
    x, y = curve()
    model = bg.LinearRegression(x, y)
    before = model.log_joint([1, 1, 1])
    x[:], y[:] = 0, 0
    assert model.log_joint([1, 1, 1]) == before
    with pytest.raises(AttributeError, match="immutable"):
        model.prior = None


def test_the_prior_is_kept_when_data_are_added_or_simulated():
    model = quadratic("default")
    assert model.add_data([50.0], [9.0]).prior is model.prior
    assert model.simulate([0, 0, 0, 1.0], random_seed=1).prior is model.prior


def test_decision_boundary():
    model = bg.LogisticRegression(*classes())
    line = model.decision_boundary([1.0, 4.0, 2.0])
    on_the_line = [[3.0, line.slope * 3 + line.intercept]]
    assert model.probability([1.0, 4.0, 2.0], on_the_line) == pytest.approx(0.5)
    assert model.probability([1.0, 4.0, 2.0], on_the_line + line.normal) > 0.5
    assert model.decision_boundary([1.0, 4.0, 0.0]).slope == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_var": -1}, "prior_var must be a positive"),
        ({"prior_var": np.nan}, "prior_var must be finite"),
        ({"noise_var": 0}, "noise_var must be a positive"),
        ({"prior_var": [1, 2, 3]}, "has 2 weights"),
        ({"prior_var": [[1, 2], [2, 1]]}, "positive definite"),
        ({"prior_var": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"prior_var": 1, "prior_scale": 1}, "only one of"),
        ({"relative_prior_var": 1}, "needs noise_var=InverseGamma"),
    ],
)
def test_bad_priors_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bg.LinearRegression(*curve(), **options)


def test_degenerate_responses_ask_for_stated_priors():
    with pytest.raises(ValueError, match="y is constant"):
        bg.LinearRegression([1, 2, 3], [5, 5, 5])
    with pytest.raises(ValueError, match="lie exactly on the fitted curve"):
        bg.reference(bg.LinearRegression([1, 2, 3, 4], [2, 4, 6, 8]))
