"""Importance sampling at scrambled Sobol points, with an error measured from replicates."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesgauge.numerics.integrand import Estimate, Integrand, Moments, by_parameter, normalise
from bayesgauge.numerics.replicates import ROUNDING, Replicates
from bayesgauge.numerics.sobol import REPLICATES, sobol_streams
from bayesgauge.support.budget import current_budget
from bayesgauge.support.threads import map_on_threads
from bayesgauge_models.components.prior import LOG_2PI

MIN_EFFECTIVE_SIZE = 1_000
MIN_EFFICIENCY = 0.01
SOBOL_RATE = 0.6  # on a rough integrand, the error falls as about this power of the points
_NEARLY_NORMAL = 0.2  # nats; the error that a control variate leaves is about in proportion
_PILOT_BUDGET = 6e7  # nominal nanoseconds, like the next
_COST_OF_A_COORDINATE = 45  # to make and weigh it, for each component of the proposal


@dataclass(frozen=True, eq=False)
class Proposal:
    """An equal mixture of center + root x, where x = sinh(t z) / t and z is standard normal.

    t is the ``tail_weight``: 0.17 gives about a Student-t with 50 degrees of freedom. Unlike a
    Student-t, it treats each coordinate alone and needs no extra dimension, which suits Sobol
    points.
    """

    centers: np.ndarray  # (components, size)
    roots: np.ndarray  # (components, size, size)
    tail_weight: float

    @classmethod
    def standard(cls, size: int, tail_weight: float, width: float = 1.0) -> Proposal:
        return cls(np.zeros((1, size)), width * np.eye(size)[None], tail_weight)

    def place(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Put each normal point into every component. Return the points and their log density."""
        stretched = np.sinh(self.tail_weight * z) / self.tail_weight
        size = z.shape[1]
        points = (stretched @ self.roots.reshape(-1, size).T + self.centers.ravel()).reshape(
            -1, size
        )
        if len(self.centers) > 1:
            return points, self.log_density(points)
        return points, self._log_standard(z, stretched) - np.linalg.slogdet(self.roots[0])[1]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        components, size = self.centers.shape
        z, chosen = rng.standard_normal((count, size)), rng.integers(components, size=count)
        if components == 1:
            return self.place(z)
        points = np.sinh(self.tail_weight * z) / self.tail_weight
        for number, (center, root) in enumerate(zip(self.centers, self.roots, strict=True)):
            points[chosen == number] = center + points[chosen == number] @ root.T
        return points, self.log_density(points)

    def log_components(self, points: np.ndarray) -> np.ndarray:
        """Each component's log density, as (components, points)."""
        logs = []
        for center, root in zip(self.centers, self.roots, strict=True):
            stretched = (points - center) @ np.linalg.inv(root).T
            z = np.arcsinh(self.tail_weight * stretched) / self.tail_weight
            logs.append(self._log_standard(z, stretched) - np.linalg.slogdet(root)[1])
        return np.array(logs)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.log_components(points)) - np.log(len(self.centers))

    def _log_standard(self, z: np.ndarray, stretched: np.ndarray) -> np.ndarray:
        log_stretch = np.log1p(np.square(self.tail_weight * stretched)).sum(axis=1)
        return -0.5 * (np.einsum("ij,ij->i", z, z) + log_stretch + z.shape[1] * LOG_2PI)


@dataclass(frozen=True, eq=False)
class KeptPoints:
    """The first points of a run, one replicate after another."""

    x: np.ndarray
    scaled: np.ndarray
    log_g: np.ndarray
    log_weights: np.ndarray
    replicates: int

    @property
    def weights(self) -> np.ndarray:
        return normalise(self.log_weights)[1]


class ImportanceRun:
    """A run that can be lengthened. The points of its first stretch are kept."""

    def __init__(self, integrand: Integrand, proposal: Proposal, points: float, seed: int) -> None:
        self.integrand, self.proposal = integrand, proposal
        # Sobol points gain most from long replicates in few dimensions. In many, more
        # replicates make the estimate of the error steadier.
        replicates = REPLICATES if integrand.size <= 10 else 2 * REPLICATES
        self._streams = sobol_streams(integrand.size, replicates, seed)
        self._per_draw = replicates * len(proposal.centers)
        self._length = 2 ** int(np.log2(max(points / self._per_draw, 32)))
        first = map_on_threads(lambda stream: self._weigh(stream(self._length)), self._streams)
        x, scaled, log_g, log_weights = map(np.concatenate, zip(*first, strict=True))
        self.points = KeptPoints(x, scaled, log_g, log_weights, replicates)
        self._sums = [Moments.of(scaled, log_weights) for _, scaled, _, log_weights in first]
        self._first_count = self.count
        current_budget().spend(self.count)
        # The same sums for a standard normal in place of g, if that is close enough to help.
        self._controls = None
        if integrand.has_scaled_x and _distance_from_normal(self.points) < _NEARLY_NORMAL:
            self._controls = [_sums_for_normal(*each) for each in first]

    @property
    def count(self) -> int:
        return self._length * self._per_draw

    @property
    def point_cost(self) -> float:
        return self.integrand.cost + _COST_OF_A_COORDINATE * self.integrand.size * len(
            self.proposal.centers
        )

    @property
    def effective_size(self) -> float:
        concentration = Moments.merge(self._sums).concentration
        return 1 / concentration if concentration > 0 else 0.0

    @property
    def efficiency(self) -> float:
        return self.effective_size / self.count

    @property
    def is_efficient(self) -> bool:
        return self.efficiency * len(self.proposal.centers) >= MIN_EFFICIENCY

    @property
    def is_trustworthy(self) -> bool:
        """With weights on too few points, replicates can agree and all be wrong."""
        return self.is_efficient and self.effective_size >= MIN_EFFECTIVE_SIZE

    def estimate(self) -> Estimate:
        sums, replicates = self._sums, len(self._sums)
        if controls := self._controls:
            factor = Moments.merge(sums).log_total - Moments.merge(controls).log_total
            pairs, points = zip(sums, controls, strict=True), self.count // replicates
            sums = [own.controlled(control, factor, points) for own, control in pairs]
        pooled = Moments.merge(sums).per(replicates)
        to_parameters = self.integrand.to_parameters
        errors = Replicates(np.array([one.deviation(pooled, to_parameters) for one in sums]))
        bounds = errors.bounds + ROUNDING
        bounds += self._error_at_a_jump * self._first_count / self.count
        return Estimate(
            pooled.per(self.count // replicates),
            by_parameter(bounds),
            float(bounds[0]),
            f"importance sampling at {self.count:,} Sobol points",
        )

    @cached_property
    def _error_at_a_jump(self) -> float:
        """In one dimension, a jump in g lies in one Sobol cell, and all replicates may well put
        that cell's point on the same side of it. They then agree, and are off by up to half of
        what one point carries. Where g may jump, the bound includes that.
        """
        if self.integrand.is_smooth:
            return 0.0
        weights = self.points.weights
        values = self.integrand.to_parameters(self.points.scaled[weights > 0])
        weights = weights[weights > 0]
        squares = np.square(values - weights @ values)
        variances = weights @ squares
        # This bounds a point's influence on the total, on a mean and on an sd.
        influence = 1 + (squares[:, variances > 0] / variances[variances > 0]).max(axis=1) / 2
        typical = np.quantile(weights * influence, 0.95, weights=weights, method="inverted_cdf")
        return float(typical * self.points.replicates / 2)

    def lengthen(self, accuracy: float, budget: float) -> None:
        """Double the run until it is accurate enough, or would overrun the budget."""
        while 2 * self.count * self.point_cost <= budget:
            if self.is_trustworthy and self.estimate().worst_error <= accuracy:
                return
            if not self.is_trustworthy and self.effective_size > 10 * MIN_EFFECTIVE_SIZE:
                return
            if self.efficiency < MIN_EFFICIENCY / 10 / len(self.proposal.centers):
                return
            self._double()

    def _double(self) -> None:
        at_once = min(self._length, self.integrand.points_at_once)

        def extend(index: int) -> None:
            for _ in range(blocks):
                x, scaled, log_g, log_weights = self._weigh(self._streams[index](at_once))
                self._sums[index] = Moments.merge(
                    [self._sums[index], Moments.of(scaled, log_weights)]
                )
                if self._controls:
                    control = _sums_for_normal(x, scaled, log_g, log_weights)
                    self._controls[index] = Moments.merge([self._controls[index], control])

        blocks = min(self._length // at_once, 4)
        for _ in range(self._length // (at_once * blocks)):
            map_on_threads(extend, range(len(self._streams)))
            current_budget().spend(at_once * blocks * self._per_draw)
        self._length *= 2

    def _weigh(self, cube: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        x, log_proposal = self.proposal.place(special.ndtri(cube))
        log_g, scaled = self.integrand.evaluate(x)
        return x, scaled, log_g, log_g - log_proposal


def _log_normal(x: np.ndarray) -> np.ndarray:
    return -0.5 * (np.einsum("ij,ij->i", x, x) + x.shape[1] * LOG_2PI)


def _sums_for_normal(
    x: np.ndarray, scaled: np.ndarray, log_g: np.ndarray, log_weights: np.ndarray
) -> Moments:
    return Moments.of(scaled, log_weights - log_g + _log_normal(x))


def _distance_from_normal(points: KeptPoints) -> float:
    """The posterior sd of log g minus the log of the standard normal density."""
    gaps, weights = points.log_g - _log_normal(points.x), points.weights
    return float(np.sqrt(weights @ np.square(gaps - weights @ gaps)))


def most_accurate(
    integrand: Integrand, candidates: list[Proposal], points: float | None = None
) -> Proposal:
    """Return whichever proposal does best in a pilot run, which is short unless given a length."""
    if len(candidates) == 1:
        return candidates[0]
    points = points or float(np.clip(_PILOT_BUDGET / integrand.cost, 2**10, 2**16))
    pilots = [ImportanceRun(integrand, candidate, points, seed=1) for candidate in candidates]
    return min(pilots, key=lambda pilot: pilot.estimate().worst_error).proposal
