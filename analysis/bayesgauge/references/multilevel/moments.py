"""The moments of the quantities: given the scales and locations, and then summed over them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesgauge.references.multilevel.blocks import BlockIntegrals, Blocks
from bayesgauge.references.multilevel.locations import Fits
from bayesgauge.references.multilevel.work import on_threads
from bayesgauge.support.threads import available_cores

_COST_OF_A_PRODUCT = 0.05  # nanoseconds, for one entry of a point's outer product
_POINTS_IN_A_PRODUCT = 256  # fewer would spend their time on reading and writing the total


@dataclass(frozen=True, eq=False)
class Points:
    """Values of the scales and locations. The blocks of each are fitted from a row of ``fits``."""

    fits: Fits
    rows: np.ndarray
    scales: np.ndarray
    locations: np.ndarray
    log_jacobian: np.ndarray  # of the map to the locations from z, which is in the sds of a fit

    @classmethod
    def at(cls, fits: Fits, rows: np.ndarray, z: np.ndarray) -> Points:
        log_jacobian = fits.locations.log_determinant[rows, 0]
        return cls(fits, rows, fits.scales[rows], fits.place(rows, z), log_jacobian)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: np.ndarray | slice) -> Points:
        return Points(self.fits, *(each[at] for each in self._arrays))

    def __setitem__(self, at: np.ndarray, new: Points) -> None:
        for own, values in zip(self._arrays, new._arrays, strict=True):
            own[at] = values

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.rows, self.scales, self.locations, self.log_jacobian

    def integrate(self, blocks: Blocks) -> tuple[np.ndarray, BlockIntegrals]:
        shared = blocks.structure.shared_position(self.scales, self.locations)
        return shared, blocks.integrate(shared, self.fits.blocks[self.rows])

    def batches(self, blocks: Blocks) -> list[slice]:
        size = min(blocks.points_at_once, -(-len(self) // available_cores()))
        return [slice(first, first + size) for first in range(0, len(self), size)]


@dataclass(frozen=True, eq=False)
class Conditional:
    """At each point: log g as a density of the scales and z, and the quantities' moments."""

    log_mass: np.ndarray
    mean: np.ndarray  # (points, quantities), like ``square``
    square: np.ndarray
    covariance: np.ndarray  # (points, pairs within blocks)

    @property
    def variance(self) -> np.ndarray:
        return self.square - np.square(self.mean)

    @classmethod
    def joined(cls, parts: list[Conditional]) -> Conditional:
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Summand:
    """Moments are summed in units of ``spread`` about ``center``.

    A quantity that ``is_heavy`` is replaced by its arcsinh. That is like a logarithm in the
    tails, so its moments exist, and their error says whether its quantiles can be trusted.
    """

    blocks: Blocks
    center: np.ndarray
    spread: np.ndarray  # zero for a constant
    is_heavy: np.ndarray

    def __call__(self, points: Points) -> Conditional:
        return Conditional.joined([each for _, each in self.in_batches(points)])

    def in_batches(self, points: Points) -> Iterator[tuple[slice, Conditional]]:
        batches = points.batches(self.blocks)
        found = on_threads(lambda at: self._conditional(points[at]), batches)
        return zip(batches, found, strict=True)

    @cached_property
    def _per_spread(self) -> np.ndarray:
        return np.divide(1, self.spread, out=np.zeros_like(self.spread), where=self.spread > 0)

    def _conditional(self, points: Points) -> Conditional:
        structure, (_, found) = self.blocks.structure, points.integrate(self.blocks)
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
        square = np.square(mean)
        square[:, first[first == second]] += covariance[:, first == second]
        is_dead = found.log_mass == -np.inf
        mean[is_dead] = square[is_dead] = covariance[is_dead] = 0.0
        return Conditional(found.log_mass + points.log_jacobian, mean, square, covariance)


class Totals:
    """Weighted sums over points, kept apart for each replicate but for the cross-products.

    Weights are relative to exp(``log_unit``), which should be about the evidence.
    """

    def __init__(self, summand: Summand, log_unit: float, replicates: int = 1) -> None:
        size, self._summand, self._log_unit = len(summand.center), summand, log_unit
        self.divisor = 1  # of each replicate's sum, where that stands for a mean
        self._mass, self._squared_weights = np.zeros((replicates, 1)), 0.0
        self._first, self._second = np.zeros((2, replicates, size))
        self._products = np.zeros((size, size))
        self._within_blocks = np.zeros(len(summand.blocks.structure.pairs[0]))

    def add(self, points: Points, log_weights: np.ndarray, replicate: int = 0) -> np.ndarray:
        """Add Σ weight x g(point), and return the logs of those products."""
        log_weights, pending = log_weights.copy(), []
        for at, found in self._summand.in_batches(points):
            log_weights[at] += found.log_mass
            weights = np.exp(log_weights[at] - self._log_unit)
            # A point of no weight may have overflowed.
            weights, kept = weights[weights > 0], weights > 0
            self._mass[replicate] += weights.sum()
            self._squared_weights += weights @ weights
            self._first[replicate] += weights @ found.mean[kept]
            self._second[replicate] += weights @ found.square[kept]
            self._within_blocks += weights @ found.covariance[kept]
            pending.append(np.sqrt(weights)[:, None] * found.mean[kept])
            if sum(map(len, pending)) >= _POINTS_IN_A_PRODUCT or at.stop >= len(points):
                rows, pending = np.concatenate(pending), []
                self._products += rows.T @ rows
        self._summand.blocks.work.spend(len(points), _COST_OF_A_PRODUCT * self._products.size)
        return log_weights

    @property
    def effective_size(self) -> float:
        return float(self._mass.sum() ** 2 / self._squared_weights) if self._mass.any() else 0.0

    @property
    def each(self) -> np.ndarray:
        """For each replicate, its ``summary``."""
        return self._summarise(self._mass, self._first, self._second)

    @property
    def summary(self) -> np.ndarray:
        """log Z, then every mean, then every sd."""
        return self._summarise(*(x.mean(axis=0) for x in (self._mass, self._first, self._second)))

    @property
    def mean(self) -> np.ndarray:
        return self._first.sum(axis=0) / self._mass.sum()

    @property
    def cov(self) -> np.ndarray:
        (first, second), products = self._summand.blocks.structure.pairs, self._products.copy()
        products[first, second] += self._within_blocks
        products[second, first] = products[first, second]
        return products / self._mass.sum() - np.outer(self.mean, self.mean)

    def _summarise(self, mass: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        sd = np.sqrt(np.maximum(second / mass - np.square(first / mass), 0))
        return np.concatenate(
            [np.log(mass / self.divisor) + self._log_unit, first / mass, sd], axis=-1
        )


def difference(summary: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Return |summary - base|: in nats for log Z, and in sds for the means and sds."""
    sd = np.split(base[1:], 2)[1]
    unit = np.concatenate([[1.0], *[np.where(sd > 0, sd, 1.0)] * 2])
    return np.nan_to_num(np.abs(summary - base) / unit, nan=np.inf, posinf=np.inf)


@dataclass(frozen=True, eq=False)
class Integral:
    totals: Totals
    bounds: np.ndarray  # on the ``difference`` of its summary from the truth
    error_in_any_direction: float
    method: str

    def widened(self, factor: float) -> Integral:
        in_any_direction = factor * self.error_in_any_direction
        return Integral(self.totals, factor * self.bounds, in_any_direction, self.method)
