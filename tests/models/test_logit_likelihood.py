"""Both fast forms of the logistic likelihood, against the textbook's."""

import numpy as np
import pytest
from scipy import special, stats

import bayesgauge as bg
from bayesgauge.targets.adapters import density_for_methods
from bayesgauge_models.binary.logit_loops import exp_of_minus


def test_the_exponential_is_as_good_as_its_argument():
    a = np.concatenate([np.linspace(0, 3, 1001), np.linspace(3, 600, 1001)])
    found = np.array([np.divide(*exp_of_minus(each)) for each in a])
    assert np.all(np.abs(found * np.exp(a) - 1) < 1.5e-15 + 2e-16 * a)


@pytest.mark.parametrize("rows", [1, 7, 512, 1100])
@pytest.mark.parametrize("scale", [0.0, 0.3, 30, 1000])
@pytest.mark.parametrize("has_counts", [False, True])
def test_values_and_derivatives_against_the_textbook(rows, scale, has_counts):
    rng = np.random.default_rng(rows)
    X, trials = rng.normal(size=(rows, 5)), rng.integers(1, 5 if has_counts else 2, rows)
    y, w = rng.binomial(trials, 0.5), scale * rng.normal(size=(70, 5))
    model = bg.LogisticRegression(X, y, trials=trials, intercept=False, prior_var=1e6)
    z, target = w @ X.T, bg.Target(model)
    terms = y * special.log_expit(z) + (trials - y) * special.log_expit(-z)
    likelihood = (np.log(special.comb(trials, y)) + terms).sum(axis=1)
    log_g = likelihood + stats.norm.logpdf(w, 0, 1e3).sum(axis=1)
    gradient = (y - trials * special.expit(z)) @ X - w / 1e6

    close = {"rtol": 1e-11, "atol": 1e-9}
    np.testing.assert_allclose(model.log_likelihood(w), likelihood, **close)
    np.testing.assert_allclose(target.log_density(w), log_g, **close)
    np.testing.assert_allclose([target.log_density(each) for each in w], log_g, **close)
    values, gradients = target.log_density_and_gradient(w)
    np.testing.assert_allclose(values, log_g, **close)
    np.testing.assert_allclose(gradients, gradient, rtol=1e-9, atol=1e-8)

    density = density_for_methods(model)
    curvature = trials * special.expit(z[0]) * special.expit(-z[0])
    root = density.to_textbook.matrix
    hessian = -root.T @ ((X.T * curvature) @ X + np.eye(5) / 1e6) @ root
    found = density.derivatives(density.to_positions(w[0]))[2]
    np.testing.assert_allclose(found, hessian, rtol=1e-7, atol=1e-9)


def test_a_position_that_is_not_a_number_has_no_density():
    target = bg.Target(bg.LogisticRegression(np.eye(5), [0, 1, 1, 0, 1], intercept=False))
    points = np.array([[np.nan, 0, 0, 0, 0], [np.inf, 0, 0, 0, 0], [0, 0, 0, 0, 0]])
    with np.errstate(invalid="ignore"):
        assert np.isneginf(target.log_density(points)).tolist() == [True, True, False]
    assert [target.log_density(each) == -np.inf for each in points] == [True, True, False]
