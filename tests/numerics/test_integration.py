"""Each rule on plain functions, against closed forms."""

import numpy as np
import pytest
from scipy import special, stats

from bayesgauge.numerics.differences import axis_widths, hessian_from_gradients
from bayesgauge.numerics.importance import ImportanceRun
from bayesgauge.numerics.integrand import Integrand
from bayesgauge.numerics.peak import find_peak
from bayesgauge.numerics.proposal import Proposal
from bayesgauge.numerics.quadrature import hermite_rules, refine
from bayesgauge.numerics.sobol import sobol_points
from bayesgauge.support.errors import ConvergenceError
from bayesgauge_models.core.affine import Affine

SHAPES = np.array([8.0, 20.0])
WIDTHS = SHAPES**-0.5


def log_gammas(x):
    """log(SHAPES) + WIDTHS x are the logs of gamma variables."""
    u = np.log(SHAPES) + WIDTHS * x
    return (SHAPES * u - np.exp(u) + np.log(WIDTHS)).sum(axis=1), x


INTEGRAND = Integrand(2, log_gammas, Affine(np.log(SHAPES), np.diag(WIDTHS)), 100, is_smooth=True)


@pytest.mark.parametrize(
    ("integrate", "reached"),
    [
        (lambda: refine(INTEGRAND, hermite_rules(INTEGRAND, 0.3), "", 1e-8, 1), 1e-7),
        (lambda: ImportanceRun(INTEGRAND, Proposal.standard(2, 0.5), 2**15, 0).estimate(), 1e-2),
    ],
    ids=["quadrature", "importance sampling"],
)
def test_an_integral_is_within_its_bound_of_the_gamma_function(integrate, reached):
    found, sd = integrate(), np.sqrt(special.polygamma(1, SHAPES))
    mean = INTEGRAND.to_parameters(found.moments.mean)
    assert np.all(np.abs(mean - special.digamma(SHAPES)) / sd <= found.bounds.parameters)
    assert np.all(
        np.abs(WIDTHS * np.sqrt(np.diag(found.moments.cov)) / sd - 1) <= found.bounds.parameters
    )
    assert abs(found.moments.log_total - special.gammaln(SHAPES).sum()) <= found.bounds.log_evidence
    assert found.bounds.worst < reached


@pytest.mark.parametrize(
    "make",
    [
        lambda proposal: proposal.from_uniform(sobol_points(2, 2**16)),
        lambda proposal: proposal.draw(2**16, np.random.default_rng(0)),
        lambda proposal: proposal.place(special.ndtri(sobol_points(2, 2**14))),
    ],
    ids=["from_uniform", "draw", "place"],
)
def test_a_mixture_gives_the_density_of_its_own_points(make):
    centers = np.array([[0, 0], [-2, 1], [1, 1], [0, -1.0]])
    roots = np.array([[[1, 0.3], [0.3, 0.5]]]) * np.array([1, 2, 0.5, 1])[:, None, None]
    points, log_density = make(Proposal(centers, roots, 0.4))
    weights = stats.norm.pdf(points).prod(axis=1) / np.exp(log_density)
    assert abs(weights.mean() - 1) < 4 * weights.std() / 2**8


def test_weights_on_a_few_points_are_not_trusted():
    narrow = Integrand(2, lambda x: (-1e4 * (x**2).sum(axis=1), x), Affine.identity(2), 100)
    assert not ImportanceRun(narrow, Proposal.standard(2, 0.5), 2**15, 0).is_trustworthy


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_peak_widths_and_hessian_follow_the_units(unit):
    sds, mode = unit * np.array([0.1, 30.0]), unit * np.array([2.0, -500.0])

    def values(x):
        return -np.square((x - mode) / sds).sum(axis=-1) / 2

    def gradient(x):
        return (mode - x) / sds**2

    def derivatives(x):
        return values(x), gradient(x), hessian_from_gradients(gradient, x)

    peak = find_peak(derivatives, values, np.zeros(2)).gaussian
    assert (peak.offset - mode) / sds == pytest.approx([0, 0], abs=1e-6)
    assert np.diag(peak.matrix) == pytest.approx(sds, rel=1e-6)
    assert axis_widths(values, np.zeros(2)) == pytest.approx(sds, rel=1)  # it seeks a factor of 2


def test_a_saddle_is_no_peak():
    def derivatives(x):
        return x[0] ** 2 - x[1] ** 2, 2 * x * [1, -1], np.diag([2.0, -2.0])

    with pytest.raises(ConvergenceError), np.errstate(all="ignore"):
        find_peak(derivatives, lambda x: derivatives(x)[0], np.zeros(2))
