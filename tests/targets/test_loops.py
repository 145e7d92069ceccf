"""Models with a scan: one scan for many points gives what a scan for each point does."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.scan.utils import until
from scipy import signal

import bayesgauge as bg
from bayesgauge.targets.adapters import density_for_methods
from cases import error_in_sds

Y = np.random.default_rng(0).normal(size=30)


def scan(step, *arguments):
    return pytensor.scan(step, *arguments, return_updates=False)


def garch():
    """Its check that the variance is positive fails at some points only."""
    given = {"omega": pm.HalfNormal("omega"), "alpha_1": pm.Uniform("alpha"), "initial_vol": 1.0}
    pm.GARCH11("y", beta_1=pm.Normal("beta", 0.3, 0.3), observed=Y, **given)


def two_taps_and_a_check_inside():
    def step(y, older, last, a, sd):
        return a[0] * last + a[1] * older + y, pm.logp(pm.Normal.dist(last, sd), y)

    start = {"initial": pm.Normal("start", shape=2), "taps": [-2, -1]}
    given = [pm.Normal("a", 0, 0.3, shape=2), pm.Normal("sd", 0.5, 1)]
    pm.Potential("y", scan(step, [pt.constant(Y)], [start, None], given)[1].sum())


def until_it_is_large():
    def step(y, last, a):
        return last + a, until(last > 3)

    path = scan(step, [pt.constant(Y)], [pt.zeros((), "float64")], pm.HalfNormal("a"))
    pm.Normal("y", path[-1], observed=1.0)


@pytest.mark.parametrize(
    ("declare", "is_batched"),
    [(garch, True), (two_taps_and_a_check_inside, True), (until_it_is_large, False)],
)
def test_one_scan_for_many_points(declare, is_batched):
    with pm.Model() as model:
        declare()
    density = density_for_methods(model)
    assert bool(density.graph.by_one_scan) == is_batched
    if is_batched:
        points = np.random.default_rng(1).normal(size=(70, density.size))
        singly = np.nan_to_num(
            [density.graph.value(density.data, x)[0] for x in points], nan=-np.inf, neginf=-np.inf
        )
        assert 0 < np.isinf(singly).sum() < len(points)
        np.testing.assert_allclose(density.values(points), singly, rtol=1e-12)


@pytest.mark.long
def test_a_recursion_that_is_a_linear_regression():
    with pm.Model() as model:
        sd = np.array(2.0)  # PyMC 6.3 would take the log of a plain 2 in single precision
        start, drift = pm.Normal("start", 0, sd), pm.Normal("drift", 0, sd)
        path = scan(lambda y, last, by: 0.9 * last + by, [pt.constant(Y)], [start], [drift])
        pm.Normal("y", path, 1, observed=Y)
    X = np.column_stack([0.9 ** np.arange(1, 31), signal.lfilter([1], [1, -0.9], np.ones(30))])
    exact = bg.reference(bg.LinearRegression(X, Y, intercept=False, noise_var=1, prior_var=4))
    found, fit = bg.reference(model), bg.laplace(model, draws=10, random_seed=1)["fit"]
    assert error_in_sds(found, exact.mean, exact.sd) < found.error
    assert abs(found.log_evidence - exact.log_evidence) < found.log_evidence_error
    np.testing.assert_allclose(fit["covariance"], exact.cov, rtol=1e-7)
