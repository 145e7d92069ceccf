"""Quadrature: a sinh-spaced trapezoid rule in the scales, and a Gaussian rule in the locations.

Both are refined together, *level* by level, and the changes from one to the next bound the error.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesgauge.numerics.moments import LEAST_ERROR, Errors, Estimate, Moments
from bayesgauge.numerics.normal import log_standard_normal
from bayesgauge.numerics.quadrature import (
    MAX_HERMITE_SIZE,
    Lines,
    Rule,
    gaussian_rule,
    remaining_error,
)
from bayesgauge.numerics.rows import Rows
from bayesgauge.references.multilevel.integrand import OuterIntegrand, Points
from bayesgauge.references.multilevel.locations import STRICT, Fits, fit_locations
from bayesgauge.references.multilevel.scales import FARTHEST, Modes
from bayesgauge.references.multilevel.work import slices

_STRETCH = 0.35  # scale = sinh(stretch u) / stretch, in sds, for the long tail of a log sd
_FIRST_STEPS = (1.0, 1.15, 1.3, 1.6, 1.9)  # in u, by the number of scales; more get no grid
_MAX_LEVELS, _LEVELS_FOR_A_BOUND = 10, 4
# The factor on the step at each level. From so many locations on, their rule is the one that lags.
_REFINEMENT, _SLOW_REFINEMENT, _LOCATIONS_THAT_LAG = 0.8, 0.9, 4
_NEGLIGIBLE_SHARE = 3e-4  # a node's share of any variance, as a share of the accuracy wanted
_DECADES = 5  # of weight, over which the order falls from the highest to none
_SLOWEST_FALL = 0.8  # from node to node, as assumed beyond the grid
_MAX_NODES = 60_000
_ON_LINES = {"step": 0.3, "reach": 14}  # a short rule, since each node integrates every block
_WIDTHS_TRIED = 1.5, 3.0, 6.0  # so that a term which acts only in a tail is met


@dataclass(frozen=True, eq=False)
class _Nodes(Rows):
    """Values of the scales."""

    fits: Fits
    log_weights: np.ndarray
    shares: np.ndarray  # at most about this much of any variance is owed to each


class _Spacing:
    """Coordinates u in which nodes are evenly spaced: on each axis, Σ arcsinh(a (x - c) / w) / a.

    x is whitened by the heaviest mode, and the sum is over the modes, of centre c and width w. So
    nodes crowd at every mode, and thin out in the tails.
    """

    def __init__(self, modes: Modes) -> None:
        self._heaviest = first = modes.heaviest
        self._centers = first.whiten(modes.fits.scales)
        whitenings = [np.linalg.solve(mode.root, first.root) for mode in modes.each]
        self._widths = 1 / np.linalg.norm(whitenings, axis=1)

    def to_even(self, x: np.ndarray) -> np.ndarray:
        return np.arcsinh(self._stretched(x)).sum(axis=1) / _STRETCH

    def to_scales(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scales, and the log Jacobian of the map to them."""
        arcsinh = np.zeros_like(u)
        for step in 2.0 ** np.arange(5, -50, -1):  # bisection
            arcsinh += np.where(self.to_even(np.sinh(arcsinh)) < u, step, -step)
        x, first = np.sinh(arcsinh), self._heaviest
        slopes = (1 / (self._widths * np.hypot(1, self._stretched(x)))).sum(axis=1)
        log_jacobian = np.linalg.slogdet(first.root)[1] - np.log(slopes).sum(axis=1)
        return first.center + x @ first.root.T, log_jacobian

    def _stretched(self, x: np.ndarray) -> np.ndarray:
        return _STRETCH * (x[:, None] - self._centers) / self._widths


def integrate_on_grids(
    integrand: OuterIntegrand, modes: Modes, is_gaussian: bool, accuracy: float, seconds: float
) -> Estimate | None:
    """Refine until the error is under ``accuracy``. Return None if no bound can be afforded.

    ``is_gaussian`` says that the locations are exactly so given the scales.
    """
    work, scales, locations = integrand.blocks.work, len(modes.heaviest.center), modes.fits.size
    if scales >= len(_FIRST_STEPS) or (locations > MAX_HERMITE_SIZE and not is_gaussian):
        return None
    is_slow = locations >= _LOCATIONS_THAT_LAG and not is_gaussian
    refinement = _SLOW_REFINEMENT if is_slow else _REFINEMENT
    deadline, best, previous = work.seconds + seconds, None, None
    changes: list[float] = []

    def at_the_mode(z: np.ndarray) -> np.ndarray:
        return integrand(Points.at(modes.fits, z)).log_mass

    lines = None if is_gaussian or not locations else Lines(at_the_mode, locations, **_ON_LINES)
    for level in range(_MAX_LEVELS):
        started, order = work.seconds, level + 2
        step = _FIRST_STEPS[scales] * refinement ** (level + 2 * is_slow)
        nodes, left_out = _lay_grid(integrand, modes, step, level, _NEGLIGIBLE_SHARE * accuracy)
        if not len(nodes):
            break
        to_fit = work.seconds - started
        moments = _sum_over(nodes, integrand, None if is_gaussian else order)
        to_sum = work.seconds - started - to_fit
        if previous:
            change = Errors.between(previous.summary(), moments.summary())
            changes.append(change.worst + LEAST_ERROR)
        if previous and level + 1 >= _LEVELS_FOR_A_BOUND:
            on_lines = lines.error(order) if lines else 0.0
            error = max(_remaining_error(*changes[-3:]), on_lines) + left_out
            best = Estimate(
                moments,
                moments.summary(),
                Errors.all_of(error, len(moments.mean)),
                f"quadrature at {len(nodes):,} values of the scales",
                bound_on_combinations=error * _largest_change(previous, moments) / changes[-1],
            )
            if error <= accuracy:
                break
        previous = moments

        # Stop if the next level would overrun, or all those before there is a first bound.
        ahead = np.arange(1, max(2, _LEVELS_FOR_A_BOUND - level))
        more_nodes = refinement ** (-scales * ahead)
        more_locations = 1 if is_gaussian else (1 + ahead / (order + 0.5)) ** locations
        if work.seconds + np.sum(more_nodes * (to_fit + to_sum * more_locations)) > deadline:
            break
    return best


def _remaining_error(third_last: float, second_last: float, last: float) -> float:
    """On a skewed density, odd and even orders err alike, so the trend is taken over two steps."""
    rate = last / third_last
    if not rate < 0.25:
        return remaining_error(third_last, second_last, last)
    rest_of_series = (second_last + last) * rate / (1 - rate)
    # The series with a margin of three, but never far under the changes that were seen.
    return max(1.5 * last, 3 * rest_of_series, second_last / 10)


def _lay_grid(
    integrand: OuterIntegrand, modes: Modes, step: float, level: int, negligible: float
) -> tuple[_Nodes, float]:
    """Spread out from the modes, from each node that matters to its neighbours.

    Return the nodes, or none if they are too many, and the share of any variance beyond them.
    """
    size, spacing = len(modes.heaviest.center), _Spacing(modes)
    # Each level is shifted differently, so that two are unlikely to share an error.
    shift = (level + 1) * np.sqrt([2, 3, 5, 7])[:size] % 1 - 0.5
    moves = np.vstack([np.eye(size, dtype=int), -np.eye(size, dtype=int)])

    # The frontier is in whole steps. Each of its nodes is fitted from the parent that led to it.
    peaks = spacing.to_even(modes.heaviest.whiten(modes.fits.scales))
    frontier, first = np.unique(np.round(peaks / step - shift).astype(int), True, axis=0)
    parents, seen = modes.fits[first], set(map(tuple, frontier))
    parent_shares, beyond_parents = np.ones((2, len(frontier)))
    kept: list[_Nodes] = []
    left_out = 0.0
    while len(frontier):
        if len(seen) > _MAX_NODES:
            return kept[0][:0], np.inf
        scales, log_jacobian = spacing.to_scales(step * (frontier + shift))
        fits = fit_locations(integrand.blocks, scales, parents, STRICT)
        log_weights = log_jacobian + size * np.log(step)
        log_shares = log_weights + fits.log_mass - modes.log_evidence
        shares = np.nan_to_num(np.exp(log_shares + np.log1p(integrand.typical(fits).square.max(1))))
        # Where a fit fails, as it does once rounding takes over, its parent's trend stands in.
        is_good = fits.is_found & (np.abs(scales - modes.heaviest.center) < FARTHEST).all(axis=1)
        matters = is_good & (shares > negligible)
        ratio = np.minimum(shares / parent_shares, _SLOWEST_FALL)
        beyond = shares * ratio / (1 - ratio)  # the rest of a geometric series
        left_out += beyond_parents[~is_good].sum() + beyond[is_good & ~matters].sum()
        kept.append(_Nodes(fits, log_weights, shares)[is_good])

        parent_of: dict[tuple[int, ...], int] = {}
        for row in np.flatnonzero(matters)[np.argsort(shares[matters])]:  # the heaviest last
            neighbours = map(tuple, frontier[row] + moves)
            parent_of |= {node: row for node in neighbours if node not in seen}
        seen |= parent_of.keys()
        frontier, rows = np.array(list(parent_of)), np.fromiter(parent_of.values(), dtype=np.intp)
        parents, parent_shares, beyond_parents = fits[rows], shares[rows], beyond[rows]
    return _Nodes.joined(kept), left_out


def _sum_over(nodes: _Nodes, integrand: OuterIntegrand, order: int | None) -> Moments:
    """Integrate the locations at each node, by Gauss-Hermite or, with no ``order``, as Gaussian."""
    size, total = nodes.fits.size, Moments.none(len(integrand.center))
    if order is None:
        rules = [(_axis_rule(size), np.arange(len(nodes)))]
    else:  # a node of less weight can do with a lower order
        decades = np.log10(nodes.shares.max() / np.maximum(nodes.shares, 1e-30))
        orders = np.maximum(np.round(order * (1 - decades / _DECADES)), 2).astype(int)
        rules = [(gaussian_rule(size, n), np.flatnonzero(orders == n)) for n in np.unique(orders)]
    for (z, log_weights), rows in rules:
        for at in slices(len(rows) * len(z), integrand.points_in_a_sum):
            node, in_rule = np.divmod(np.arange(at.start, at.stop), len(z))
            found = integrand(Points.at(nodes.fits, z[in_rule], rows[node]))
            weighted = found.log_mass + nodes.log_weights[rows[node]] + log_weights[in_rule]
            total = Moments.merge([total, integrand.moments(found, weighted)])
    return total


def _axis_rule(size: int) -> Rule:
    """Two nodes on each axis, which give a Gaussian's mean and covariance exactly."""
    z = np.sqrt(size) * np.vstack([np.eye(size), -np.eye(size)]) if size else np.zeros((1, 0))
    return z, -np.log(len(z)) - log_standard_normal(z)


def _largest_change(coarse: Moments, fine: Moments) -> float:
    """The largest change in the mean or the sd of any linear combination, in its sds."""
    variances, axes = np.linalg.eigh(cov := fine.cov)
    whiten = axes[:, variances > 1e-9] / np.sqrt(variances[variances > 1e-9])
    of_variance = np.abs(np.linalg.eigvalsh(whiten.T @ (coarse.cov - cov) @ whiten)).max()
    return float(max(np.linalg.norm((coarse.mean - fine.mean) @ whiten), of_variance / 2))


def is_gaussian(integrand: OuterIntegrand, fits: Fits) -> bool:
    """Whether, at all ``fits``, the locations are Gaussian, and all moments linear in them."""
    rng, shape = np.random.default_rng(0), (len(fits), fits.size)
    middle = integrand.at_each(fits, np.zeros(shape))
    for width in _WIDTHS_TRIED:
        z = width * rng.standard_normal(shape)
        ahead, behind = integrand.at_each(fits, z), integrand.at_each(fits, -z)
        fall = np.square(z).sum(axis=1) / 2
        departures = (
            ahead.log_mass - middle.log_mass + fall,
            behind.log_mass - middle.log_mass + fall,
            (ahead.mean + behind.mean - 2 * middle.mean)[:, ~integrand.is_heavy],
            (ahead.variance + behind.variance - 2 * middle.variance)[:, ~integrand.is_heavy],
        )
        # The fit's own error grows with the square of the distance.
        if not all(np.all(np.abs(each) < 1e-5 * (width / 1.5) ** 2) for each in departures):
            return False
    return True
