"""The products of all pairs of whitened coordinates, which test every correlation.

There may be millions. Their means are one matrix multiplication, XᵀX / n, but an ESS for each is
out of reach. So all get an interval from batch means, and those whose intervals reach furthest
are then measured as any other function is. The worst of the rest bounds the rest.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesgauge.checks.functions import Functions, Points
from bayesgauge.checks.measurement import (
    ESS_PER_DEGREE_OF_FREEDOM,
    Measurement,
    measure,
    normal_half_widths,
)
from bayesgauge.checks.verdict import FALSE_PASS
from bayesgauge.draws import Draws
from bayesgauge.numerics.sample import WeightedSample

MAX_COORDINATES = 2048  # a matrix of their products takes 34 MB
MAX_LISTED = 2016  # every pair, up to 64 coordinates
_BATCHES = 32  # with an ESS that can pass, each is many autocorrelation times long


@dataclass(frozen=True, eq=False)
class Products:
    """Each array has an entry for each pair. Every true mean is zero."""

    names: list[str]  # of the coordinates
    first: np.ndarray
    second: np.ndarray
    bound: np.ndarray
    standard_error: np.ndarray
    sd: np.ndarray
    has_true_sd: bool = False
    is_rough: bool = False

    @classmethod
    def of(cls, names: list[str], bounds: np.ndarray) -> Products:
        """``bounds`` are on each coordinate's error. A normal's sd stands in for the true one."""
        first, second = np.triu_indices(min(len(names), MAX_COORDINATES), k=1)
        bound = bounds[first] + bounds[second] + 2 * bounds[first] * bounds[second]
        return cls(names, first, second, bound, np.zeros(len(first)), np.ones(len(first)))

    def __len__(self) -> int:
        return len(self.first)

    def with_sds(self, sample: WeightedSample, points: Points) -> Products:
        sd = np.sqrt(self._mean_squares(points.whitened, sample.weights))
        return replace(self, sd=sd, has_true_sd=True)

    def standard_errors(self, sample: WeightedSample, points: Points) -> np.ndarray:
        return self._batch_means(points.whitened, sample.weights, sample.replicates)[1]

    def sums(self, coordinates: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Σ w xᵢ xⱼ over the rows of (points, coordinates), for each pair."""
        rooted = coordinates[:, :MAX_COORDINATES] * np.sqrt(weights)[:, None]
        return (rooted.T @ rooted)[self.first, self.second]

    def measure(self, points: Points, draws: Draws, slowest_ess: float) -> list[Measurement]:
        """Return the products that are measured one by one, and then the worst of any others."""
        if len(self) <= MAX_LISTED:
            pairs = np.arange(len(self))
            return [measure(self._functions(pairs, self._labels(pairs)), points, draws)]
        weights = draws.shares
        mean, noise = self._batch_means(points.whitened, weights, _BATCHES)
        own_sd = np.sqrt(np.maximum(self._mean_squares(points.whitened, weights) - mean**2, 0))
        ess = np.fmin(np.square(own_sd / noise), draws.independent_count)

        def measured(pairs: np.ndarray, labels: list[str]) -> Measurement:
            # Batches of a slow chain are too alike, so they prove no error.
            functions = replace(self._functions(pairs, labels), unseen=(np.inf, np.inf))
            return Measurement(
                functions,
                mean[pairs],
                ess[pairs],
                series_ess=(_BATCHES - 1) * ESS_PER_DEGREE_OF_FREEDOM,
                half_widths=normal_half_widths(own_sd[pairs], functions.sd, ess[pairs]),
                own_sd=own_sd[pairs],
                stands_for=len(self) - MAX_LISTED,
            )

        every = measured(np.arange(len(self)), labels=[])
        reach = np.abs(every.interval(FALSE_PASS, slowest_ess, to_pass=True)).max(axis=0)
        order = np.argpartition(-reach / np.minimum(every.own_unit, 1), MAX_LISTED)
        listed, worst = np.sort(order[:MAX_LISTED]), order[[MAX_LISTED]]
        one_by_one = self._functions(listed, self._labels(listed))
        return [measure(one_by_one, points, draws), measured(worst, self._labels(worst))]

    def _labels(self, pairs: np.ndarray) -> list[str]:
        factors = zip(self.first[pairs], self.second[pairs], strict=True)
        return [f"product of whitened {self.names[i]} and {self.names[j]}" for i, j in factors]

    def _functions(self, pairs: np.ndarray, labels: list[str]) -> Functions:
        first, second = self.first[pairs], self.second[pairs]
        return Functions(
            "product",
            labels,
            lambda points, at: points.whitened[:, first[at]] * points.whitened[:, second[at]],
            mean=0.0,
            sd=self.sd[pairs],
            bound=self.bound[pairs],
            standard_error=self.standard_error[pairs],
            has_true_sd=self.has_true_sd,
            is_rough=self.is_rough,
            factors=(first, second),
        )

    def _mean_squares(self, coordinates: np.ndarray, weights: np.ndarray) -> np.ndarray:
        total = np.zeros(len(self))
        for at in _blocks(len(weights), _BATCHES):
            total += self.sums(np.square(coordinates[at]), weights[at])
        return total

    def _batch_means(
        self, coordinates: np.ndarray, weights: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each mean, and its standard error from the spread between ``count`` batches."""
        mean, squares, crossed = np.zeros((3, len(self)))
        evenness = 0.0
        for at in _blocks(len(weights), count):
            sums, share = self.sums(coordinates[at], weights[at]), weights[at].sum()
            mean += sums
            squares += sums**2
            crossed += share * sums
            evenness += share**2
        spread = squares - 2 * mean * crossed + mean**2 * evenness  # Σ (sums - share x mean)²
        return mean, np.sqrt(np.maximum(spread, 0) * count / (count - 1))


def _blocks(length: int, count: int) -> Iterator[slice]:
    return (slice(length * i // count, length * (i + 1) // count) for i in range(count))
