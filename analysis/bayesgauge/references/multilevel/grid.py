"""Quadrature: a sinh-spaced trapezoid rule in the scales, and a Gaussian rule in the locations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesgauge.numerics.quadrature import Lines, Rule, gaussian_rule, remaining_error
from bayesgauge.references.multilevel.locations import STRICT, Fits, fit_locations
from bayesgauge.references.multilevel.moments import Integral, Points, Summand, Totals, difference
from bayesgauge.references.multilevel.scales import Modes, typical_squares
from bayesgauge_models.components.prior import LOG_2PI

_MAX_SCALES_ON_A_GRID, MAX_HERMITE_LOCATIONS = 4, 6
_STRETCH = 0.35  # scale = sinh(stretch u) / stretch, in sds, for the long tail of a log sd
_FIRST_STEPS = (1.0, 1.15, 1.3, 1.6, 1.9)  # by the number of scales
_MAX_LEVELS = 10
# The factor on the step at each level. With many locations, their rule is the one that lags.
_REFINEMENT, _SLOW_REFINEMENT, _MANY_LOCATIONS = 0.8, 0.9, 4
_NEGLIGIBLE = 3e-4  # a node's share of any variance, as a share of the accuracy wanted
_DECADES = 5  # of weight, over which the order falls from the highest to none
_SLOWEST_FALL = 0.8  # from node to node, as assumed beyond the grid
_MAX_NODES = 60_000
_FARTHEST = 200.0  # on the unconstrained scale
_POINTS_AT_ONCE = 2**16
_ON_LINES = {"step": 0.3, "reach": 14}  # a short rule, since each node integrates every block
_WIDTHS_TRIED = 1.5, 3.0, 6.0  # so that a term which acts only in a tail is met


@dataclass(frozen=True, eq=False)
class _Grid:
    fits: Fits
    log_weights: np.ndarray
    shares: np.ndarray  # at most about this much of any variance is owed to each node
    left_out: float  # the same for all that lies beyond the grid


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
    summand: Summand, modes: Modes, is_gaussian: bool, accuracy: float, seconds: float
) -> Integral | None:
    """Refine both rules together until they settle. Return None if that cannot be afforded.

    ``is_gaussian`` says that the locations are exactly so given the scales.
    """
    work, structure = summand.blocks.work, summand.blocks.structure
    scales, locations = len(structure.scales), len(structure.locations)
    if scales > _MAX_SCALES_ON_A_GRID or (locations > MAX_HERMITE_LOCATIONS and not is_gaussian):
        return None
    deadline, best, previous = work.seconds + seconds, None, None
    changes: list[float] = []
    is_slow = locations >= _MANY_LOCATIONS and not is_gaussian
    refinement = _SLOW_REFINEMENT if is_slow else _REFINEMENT

    def at_the_peak(z: np.ndarray) -> np.ndarray:
        return summand(Points.at(modes.fits, np.zeros(len(z), dtype=int), z)).log_mass

    lines = None if is_gaussian or not locations else Lines(at_the_peak, locations, **_ON_LINES)
    for level in range(_MAX_LEVELS):
        started = work.seconds
        step = _FIRST_STEPS[scales] * refinement ** (level + 2 * is_slow)
        grid = _lay_grid(summand, modes, step, level, _NEGLIGIBLE * accuracy)
        if grid is None:
            break
        fitted = work.seconds
        totals = Totals(summand, modes.log_evidence)
        # A node of less weight can do with a lower order.
        decades = np.log10(grid.shares.max() / np.maximum(grid.shares, 1e-30))
        orders = np.maximum(np.round((level + 2) * (1 - decades / _DECADES)), 2).astype(int)
        for order in [2] if is_gaussian else np.unique(orders):
            rule = _axis_rule(locations) if is_gaussian else gaussian_rule(locations, order)
            _apply(rule, grid, np.flatnonzero(is_gaussian | (orders == order)), totals)
        if previous is not None:
            changes.append(difference(previous.summary, totals.summary).max() + 1e-9)
        if len(changes) >= 3 and previous is not None:
            on_lines = lines.error(level + 2) if lines else 0.0
            error = max(_remaining_error(*changes[-3:]), on_lines) + grid.left_out
            in_any_direction = error * max(1, _largest_change(previous, totals) / changes[-1])
            method = f"quadrature at {len(grid.fits):,} values of the scales"
            best = Integral(totals, np.full(len(totals.summary), error), in_any_direction, method)
            if error <= accuracy:
                break
        previous = totals
        # The cost of the next level, or of all those before there is a first bound.
        ahead = np.arange(level + 1, max(level + 2, 4))
        growth = refinement ** (-scales * (ahead - level))
        of_rule = 1 if is_gaussian else ((ahead + 2.5) / (level + 2.5)) ** locations
        costs = growth * (fitted - started + (work.seconds - fitted) * of_rule)
        if work.seconds + costs.sum() > deadline:
            break
    return best


def _remaining_error(third_last: float, second_last: float, last: float) -> float:
    """On a skewed density, odd and even orders err alike, so the trend is taken over two steps."""
    rate = last / third_last
    if not rate < 0.25:
        return remaining_error(third_last, second_last, last)
    rest_of_series = (second_last + last) * rate / (1 - rate)
    return max(1.5 * last, 3 * rest_of_series, second_last / 10)


def _lay_grid(
    summand: Summand, modes: Modes, step: float, level: int, negligible: float
) -> _Grid | None:
    """Spread out from the peaks, node by node, for as long as the nodes matter."""
    size, spacing = len(modes.heaviest.center), _Spacing(modes)
    # Each level is shifted differently, so that two are unlikely to share an error.
    shift = (level + 1) * np.sqrt([2, 3, 5, 7])[:size] % 1 - 0.5
    moves = np.vstack([np.eye(size, dtype=int), -np.eye(size, dtype=int)])

    peaks = spacing.to_even(modes.heaviest.whiten(modes.fits.scales))
    nodes, first = np.unique(np.round(peaks / step - shift).astype(int), True, axis=0)
    parents, seen = modes.fits[first], set(map(tuple, nodes))
    parent_shares, expected = np.ones((2, len(nodes)))
    waves, left_out = [], 0.0
    while len(nodes):
        scales, log_jacobian = spacing.to_scales(step * (nodes + shift))
        if len(seen) > _MAX_NODES:
            return None
        fits = fit_locations(summand.blocks, scales, parents, STRICT)
        log_weights = log_jacobian + size * np.log(step)
        log_shares = log_weights + fits.log_mass - modes.log_evidence
        shares = np.nan_to_num(np.exp(log_shares + np.log1p(typical_squares(summand, fits).max(1))))
        # Where a fit fails, as it does once rounding takes over, the trend stands in for it.
        is_good = fits.is_found & (np.abs(scales - modes.heaviest.center) < _FARTHEST).all(axis=1)
        matters = is_good & (shares > negligible)
        ratio = np.minimum(shares / parent_shares, _SLOWEST_FALL)
        trend = shares * ratio / (1 - ratio)  # the rest of a geometric series
        left_out += expected[~is_good].sum() + trend[is_good & ~matters].sum()
        waves.append((fits[is_good], log_weights[is_good], shares[is_good]))

        found: dict[tuple[int, ...], int] = {}
        for row in np.flatnonzero(matters)[np.argsort(shares[matters])]:
            found |= {node: row for node in map(tuple, nodes[row] + moves) if node not in seen}
        seen |= found.keys()
        nodes, rows = np.array(list(found)), np.fromiter(found.values(), dtype=np.intp)
        parents, parent_shares, expected = fits[rows], shares[rows], trend[rows]
    all_fits, log_weights_of_waves, shares_of_waves = zip(*waves, strict=True)
    if not len(fits := Fits.joined(list(all_fits))):
        return None
    return _Grid(fits, np.hstack(log_weights_of_waves), np.hstack(shares_of_waves), left_out)


def _axis_rule(size: int) -> Rule:
    """Two nodes on each axis, which give a Gaussian's mean and covariance exactly."""
    if not size:
        return np.zeros((1, 0)), np.zeros(1)
    nodes = np.sqrt(size) * np.vstack([np.eye(size), -np.eye(size)])
    return nodes, np.full(2 * size, size * (1 + LOG_2PI) / 2 - np.log(2 * size))


def _apply(rule: Rule, grid: _Grid, rows: np.ndarray, totals: Totals) -> None:
    z, log_weights = rule
    for chosen in np.array_split(rows, -(-len(rows) * z.size // (8 * _POINTS_AT_ONCE)) or 1):
        if len(chosen):
            points = Points.at(grid.fits, np.repeat(chosen, len(z)), np.tile(z, (len(chosen), 1)))
            totals.add(points, np.add.outer(grid.log_weights[chosen], log_weights).ravel())


def _largest_change(coarse: Totals, fine: Totals) -> float:
    """The largest change in the mean or the sd of any linear combination, in its sds."""
    variances, axes = np.linalg.eigh(cov := fine.cov)
    whiten = axes[:, variances > 1e-9] / np.sqrt(variances[variances > 1e-9])
    of_variance = np.abs(np.linalg.eigvalsh(whiten.T @ (coarse.cov - cov) @ whiten)).max()
    return float(max(np.linalg.norm((coarse.mean - fine.mean) @ whiten), of_variance / 2))


def is_gaussian(summand: Summand, fits: Fits) -> bool:
    """Whether, at all ``fits``, the locations are Gaussian, and all moments linear in them."""
    rows, size = np.arange(len(fits)), fits.locations.center.shape[-1]
    middle, rng = (
        summand(Points.at(fits, rows, np.zeros((len(rows), size)))),
        np.random.default_rng(0),
    )
    for width in _WIDTHS_TRIED:
        z = width * rng.standard_normal((len(rows), size))
        ahead, behind = (summand(Points.at(fits, rows, each)) for each in (z, -z))
        fall = np.square(z).sum(axis=1) / 2
        departures = (
            ahead.log_mass - middle.log_mass + fall,
            behind.log_mass - middle.log_mass + fall,
            (ahead.mean + behind.mean - 2 * middle.mean)[:, ~summand.is_heavy],
            (ahead.variance + behind.variance - 2 * middle.variance)[:, ~summand.is_heavy],
        )
        # The fit's own error grows with the square of the distance.
        if not all(np.all(np.abs(each) < 1e-5 * (width / 1.5) ** 2) for each in departures):
            return False
    return True
