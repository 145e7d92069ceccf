"""The integrand of the outer two integrals: g and the moments, with the blocks integrated out."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesgauge.numerics.moments import Moments, Summary, normalise, with_weight
from bayesgauge.numerics.rows import Rows
from bayesgauge.references.multilevel.blocks import BlockIntegrals, Blocks
from bayesgauge.references.multilevel.locations import Fits
from bayesgauge.references.multilevel.work import slices
from bayesgauge.support.threads import available_cores, map_on_threads

_COST_OF_A_PRODUCT = 0.05  # nanoseconds, for one entry of a point's outer product
# Moments are summed over 16 MB of means at once, or over enough points to repay writing a matrix.
_CELLS_IN_A_SUM, _FEWEST_POINTS_IN_A_SUM = 2**21, 2**9
_GOLDEN_RATIO = 0.618  # its multiples spread evenly over (0, 1)


@dataclass(frozen=True, eq=False)
class Points(Rows):
    """Values of the scales and locations. The blocks of each are fitted from a row of ``fits``."""

    fits: Fits
    rows: np.ndarray
    scales: np.ndarray
    locations: np.ndarray
    log_jacobian: np.ndarray  # of the map to the locations from z, which is in the sds of a fit
    common = ("fits",)

    @classmethod
    def at(cls, fits: Fits, z: np.ndarray, rows: np.ndarray | None = None) -> Points:
        """Each z is placed by the fit in its entry of ``rows``, or by default by the first."""
        rows = np.zeros(len(z), dtype=int) if rows is None else rows
        log_jacobian = fits.locations.log_determinant[rows, 0]
        return cls(fits, rows, fits.scales[rows], fits.place(rows, z), log_jacobian)

    def integrate(self, blocks: Blocks) -> BlockIntegrals:
        outer = blocks.structure.outer_position(self.scales, self.locations)
        return blocks.integrate(outer, self.fits.blocks[self.rows])

    def batches(self, blocks: Blocks) -> list[Points]:
        size = min(blocks.points_at_once, -(-len(self) // available_cores()))
        return [self[at] for at in slices(len(self), size)]


@dataclass(frozen=True, eq=False)
class Conditional(Rows):
    """At each point: the log mass as a density of the scales and z, and the quantities' moments."""

    log_mass: np.ndarray
    mean: np.ndarray  # (points, quantities), like ``variance``
    variance: np.ndarray
    covariance: np.ndarray  # (points, pairs of quantities in one block)

    @property
    def square(self) -> np.ndarray:
        return self.variance + np.square(self.mean)

    def summary(self, log_weights: np.ndarray) -> Summary:
        return Summary.of_mixture(log_weights, self.mean, self.variance)


@dataclass(frozen=True, eq=False)
class OuterIntegrand:
    """Quantities are measured from ``center`` in units of ``spread``.

    One that ``is_heavy`` in its tails is then replaced by its arcsinh, which has moments.
    """

    blocks: Blocks
    center: np.ndarray
    spread: np.ndarray  # zero for a constant
    is_heavy: np.ndarray

    def __call__(self, points: Points) -> Conditional:
        return Conditional.joined(map_on_threads(self._conditional, points.batches(self.blocks)))

    def at_each(self, fits: Fits, z: np.ndarray) -> Conditional:
        """At one point of each fit."""
        return self(Points.at(fits, z, np.arange(len(fits))))

    def typical(self, fits: Fits) -> Conditional:
        """At a point of each fit that is about one sd out along every axis."""
        z = special.ndtri((np.arange(fits.size) * _GOLDEN_RATIO + 0.8) % 1)
        return self.at_each(fits, np.tile(z, (len(fits), 1)))

    @property
    def points_in_a_sum(self) -> int:
        """A power of two, as Sobol sequences need."""
        cells = len(self.center) + self.blocks.structure.size
        return max(2 ** int(np.log2(_CELLS_IN_A_SUM / cells)), _FEWEST_POINTS_IN_A_SUM)

    def moments(self, found: Conditional, log_weights: np.ndarray) -> Moments:
        """The covariance is that of the conditional means, plus the mean of that within blocks."""
        summed, weights = Moments.of(found.mean, log_weights), normalise(log_weights)[1]
        first, second = self.blocks.structure.pairs
        summed.second[first, second] += weights @ with_weight(weights, found.covariance)
        summed.second[second, first] = summed.second[first, second]
        self.blocks.work.spend(len(found), _COST_OF_A_PRODUCT * summed.second.size)
        return summed

    @cached_property
    def _per_spread(self) -> np.ndarray:
        return np.divide(1, self.spread, out=np.zeros_like(self.spread), where=self.spread > 0)

    def _conditional(self, points: Points) -> Conditional:
        structure, found = self.blocks.structure, points.integrate(self.blocks)
        values = (found.quantities - self.center) * self._per_spread
        values[..., self.is_heavy] = np.arcsinh(values[..., self.is_heavy])
        weights = found.weights.take(structure.owner_of_quantity, axis=-1)
        if not np.isfinite(values.sum() + weights.sum()):  # a node of no weight may overflow
            values, weights = (np.where(weights > 0, each, 0.0) for each in (values, weights))
        mean = np.einsum("pkq,pkq->pq", weights, values)
        values -= mean[:, None]
        weights *= values
        first, second = structure.pairs
        covariance = np.einsum("pkq,pkq->pq", weights.take(first, -1), values.take(second, -1))

        log_mass = found.log_mass + points.log_jacobian
        has_no_mass = ~np.isfinite(log_mass)
        log_mass[has_no_mass], mean[has_no_mass], covariance[has_no_mass] = -np.inf, 0.0, 0.0
        variance = np.zeros_like(mean)
        variance[:, first[first == second]] = covariance[:, first == second]
        return Conditional(log_mass, mean, variance, covariance)
