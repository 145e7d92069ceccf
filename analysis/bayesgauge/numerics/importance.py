"""Importance sampling at scrambled Sobol points, with an error measured from replicates."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesgauge.numerics.integrand import Integrand
from bayesgauge.numerics.moments import Errors, Estimate, Moments, normalise
from bayesgauge.numerics.normal import log_standard_normal
from bayesgauge.numerics.proposal import Proposal
from bayesgauge.numerics.rows import Rows
from bayesgauge.numerics.sobol import REPLICATES, sobol_streams
from bayesgauge.support.budget import current_budget
from bayesgauge.support.threads import map_on_threads

# With weights on fewer points than this, replicates can agree and all be wrong.
MIN_EFFECTIVE_SIZE, MIN_EFFICIENCY = 1_000, 0.01
SOBOL_RATE = 0.6  # on a rough integrand, the error falls as about this power of the points
_HOPELESS = 10  # the factor by which a run must miss those limits to be given up
_FEW_DIMENSIONS = 10
_NEARLY_NORMAL = 0.2  # nats; the error that a control variate leaves is about in proportion
_SECONDS_FOR_A_PILOT = 0.06
_COST_OF_A_COORDINATE = 45  # nanoseconds to make and weigh it, for each component of the proposal


class SobolRun(ABC):
    """Independent Sobol sequences of one length, which are lengthened together."""

    count: int  # of the points so far, in all the sequences
    moments: Moments  # of all those points
    point_seconds: float  # nominal, as in ``Integrand``
    least_efficiency = MIN_EFFICIENCY

    @abstractmethod
    def estimate(self) -> Estimate: ...

    @abstractmethod
    def _extend(self, count: int) -> None:
        """Add so many points."""

    @property
    def _next_stretch(self) -> int:
        """Sobol points are balanced in stretches of a power of two."""
        return self.count

    @property
    def method(self) -> str:
        return f"importance sampling at {self.count:,} Sobol points"

    @property
    def effective_size(self) -> float:
        return 1 / self.moments.concentration if self.moments.concentration > 0 else 0.0

    @property
    def efficiency(self) -> float:
        return self.effective_size / self.count

    @property
    def is_efficient(self) -> bool:
        return self.efficiency >= self.least_efficiency

    @property
    def is_trustworthy(self) -> bool:
        return self.is_efficient and self.effective_size >= MIN_EFFECTIVE_SIZE

    def error_after(self, seconds: float) -> float:
        """About the error that it would have, were the whole run to take so long."""
        return self.estimate().error * (self.count * self.point_seconds / seconds) ** SOBOL_RATE

    def lengthen(self, accuracy: float, seconds: float) -> None:
        """Go on until the error is small and can be believed, or the run would take longer."""
        while (self.count + self._next_stretch) * self.point_seconds <= seconds:
            if self.is_trustworthy and self.estimate().bounds.worst <= accuracy:
                return
            if not self.is_efficient and (
                self.effective_size > _HOPELESS * MIN_EFFECTIVE_SIZE
                or self.efficiency < self.least_efficiency / _HOPELESS
            ):
                return
            self._extend(self._next_stretch)


@dataclass(frozen=True, eq=False)
class WeighedPoints(Rows):
    x: np.ndarray
    scaled: np.ndarray  # as in ``Integrand``
    log_g: np.ndarray
    log_weights: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return normalise(self.log_weights)[1]

    @property
    def log_g_over_normal(self) -> np.ndarray:
        return self.log_g - log_standard_normal(self.x)

    @property
    def distance_from_normal(self) -> float:
        """The posterior sd of that."""
        gaps, weights = self.log_g_over_normal, self.weights
        return float(np.sqrt(weights @ np.square(gaps - weights @ gaps)))


class ImportanceRun(SobolRun):
    """A run on an ``Integrand``. Its first ``points`` are kept, one replicate after another."""

    def __init__(self, integrand: Integrand, proposal: Proposal, points: float, seed: int) -> None:
        self.integrand, self.proposal = integrand, proposal
        cost = integrand.cost + _COST_OF_A_COORDINATE * integrand.size * len(proposal)
        self.point_seconds = cost / 1e9
        self.least_efficiency = MIN_EFFICIENCY / len(proposal)  # one component may hold it all
        # Sobol points gain most from long replicates in few dimensions. In many, more
        # replicates make the estimate of the error steadier.
        self.replicates = REPLICATES if integrand.size <= _FEW_DIMENSIONS else 2 * REPLICATES
        self._streams = sobol_streams(integrand.size, self.replicates, seed)
        self._per_length = self.replicates * len(proposal)

        length = 2 ** int(np.log2(max(points / self._per_length, 32)))
        first = map_on_threads(lambda stream: self._weigh(stream(length)), self._streams)
        self.points = WeighedPoints.joined(first)
        self._has_control = (
            integrand.has_scaled_x and self.points.distance_from_normal < _NEARLY_NORMAL
        )
        self._sums = [self._summed(each) for each in first]
        self.count, self.moments = len(self.points), Moments.merge([own for own, *_ in self._sums])
        current_budget().spend(self.count)

    def estimate(self) -> Estimate:
        length, matrix = self.count // self.replicates, self.integrand.to_parameters.matrix
        each = [own for own, *_ in self._sums]
        if self._has_control:
            log_factor = (
                self.moments.log_total - Moments.merge([c for _, c in self._sums]).log_total
            )
            each = [_controlled(own, control, log_factor, length) for own, control in self._sums]
        pooled = Moments.merge(each).per(self.count)
        summary = pooled.summary(matrix)
        bounds = Errors.of_replicates([one.per(length).summary(matrix) for one in each], summary)
        bounds += self._error_at_a_jump * len(self.points) / self.count
        return Estimate(pooled, summary, bounds, self.method)

    @property
    def kurtosis(self) -> np.ndarray:
        """Of each parameter, by the kept points. It is NaN for a constant."""
        weights, squares = self._squared_deviations()
        return weights @ squares**2 / (weights @ squares) ** 2

    def _squared_deviations(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights that are not zero, and each parameter's squared distance from its mean."""
        weights = self.points.weights
        values = self.integrand.to_parameters(self.points.scaled[weights > 0])
        weights = weights[weights > 0]
        return weights, np.square(values - weights @ values)

    @cached_property
    def _error_at_a_jump(self) -> float:
        """In one dimension, a jump in g lies in one Sobol cell, and all replicates may well put
        that cell's point on the same side of it. They then agree, and are off by up to half of
        what one point carries. Where g may jump, the bound includes that.
        """
        if self.integrand.is_smooth:
            return 0.0
        weights, squares = self._squared_deviations()
        variances = weights @ squares
        # This bounds a point's influence on the total, on a mean and on an sd.
        influence = 1 + (squares[:, variances > 0] / variances[variances > 0]).max(axis=1) / 2
        typical = np.quantile(weights * influence, 0.95, weights=weights, method="inverted_cdf")
        return float(typical * self.replicates / 2)

    def _extend(self, count: int) -> None:
        length = count // self._per_length
        at_once = min(length, self.integrand.points_at_once)
        batches = min(length // at_once, 4)  # between looks at the clock

        def extend(replicate: int) -> None:
            for _ in range(batches):
                new = self._summed(self._weigh(self._streams[replicate](at_once)))
                pairs = zip(self._sums[replicate], new, strict=True)
                self._sums[replicate] = [Moments.merge(pair) for pair in pairs]

        for _ in range(length // (at_once * batches)):
            map_on_threads(extend, range(self.replicates))
            current_budget().spend(at_once * batches * self._per_length)
        self.count += count
        self.moments = Moments.merge([own for own, *_ in self._sums])

    def _weigh(self, cube: np.ndarray) -> WeighedPoints:
        x, log_proposal = self.proposal.place(special.ndtri(cube))
        log_g, scaled = self.integrand.evaluate(x)
        return WeighedPoints(x, scaled, log_g, log_g - log_proposal)

    def _summed(self, points: WeighedPoints) -> list[Moments]:
        """The moments of g and, if that would help, of a standard normal in its place."""
        sums = [Moments.of(points.scaled, points.log_weights)]
        if self._has_control:
            sums.append(Moments.of(points.scaled, points.log_weights - points.log_g_over_normal))
        return sums


def _controlled(own: Moments, of_normal: Moments, log_factor: float, points: int) -> Moments:
    """Take off the error that the same points make on a multiple of the standard normal.

    That is a control variate: the sums of its ``points`` weights should be (1, 0, I) each.
    """
    normal = np.exp(log_factor + of_normal.log_total - own.log_total)
    expected = points * np.exp(log_factor - own.log_total)
    total = 1 - normal + expected
    mean = own.mean - normal * of_normal.mean
    second = own.second - normal * of_normal.second + expected * np.eye(len(mean))
    return Moments(own.log_total + np.log(total), mean / total, second / total, own.concentration)


def most_accurate(
    integrand: Integrand, candidates: list[Proposal], points: float | None = None
) -> Proposal:
    """Return whichever proposal does best in a pilot run, which is short unless given a length."""
    if len(candidates) == 1:
        return candidates[0]
    points = points or float(np.clip(_SECONDS_FOR_A_PILOT / integrand.point_seconds, 2**10, 2**16))
    pilots = [ImportanceRun(integrand, candidate, points, seed=1) for candidate in candidates]
    return min(pilots, key=lambda pilot: pilot.estimate().bounds.worst).proposal
