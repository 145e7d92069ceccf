"""The integral that every numerical rule estimates: of g, and of its first two moments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesgauge.support.budget import current_budget
from bayesgauge.support.threads import map_on_threads
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.batches import batch_size

# Time counts as memory at this rate, so that a batch ends soon enough to notice an interrupt.
_NANOSECONDS_A_CELL = 200


@dataclass(frozen=True, eq=False)
class Integrand:
    """g in coordinates x where the posterior is roughly standard normal.

    ``evaluate`` takes (points, size) and returns log g and ``scaled``, a well-scaled affine
    image of the parameters. Moments are summed in those, and mapped by ``to_parameters``.
    """

    size: int
    evaluate: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    to_parameters: Affine
    cost: float  # nominal nanoseconds a point; budgets count these, so results are repeatable
    is_smooth: bool = False  # whether g is known to have no jumps
    has_scaled_x: bool = False  # whether ``scaled`` is x itself

    @property
    def points_at_once(self) -> int:
        """A power of two, as Sobol sequences need."""
        fitting = max(64, batch_size(max(self.size / 2, self.cost / _NANOSECONDS_A_CELL)))
        return int(2 ** np.floor(np.log2(fitting)))

    def integrate(self, nodes: np.ndarray, log_weights: np.ndarray) -> Moments:
        """Apply the rule Σ weight x g(node)."""

        def part(start: int) -> Moments:
            block = slice(start, start + self.points_at_once)
            log_g, scaled = self.evaluate(nodes[block])
            return Moments.of(scaled, log_g + log_weights[block])

        parts = map_on_threads(part, range(0, len(nodes), self.points_at_once))
        current_budget().spend(len(nodes))
        return Moments.merge(parts)


@dataclass(frozen=True, eq=False)
class Moments:
    log_total: float
    mean: np.ndarray
    second: np.ndarray  # about zero, which is safe for well-scaled values
    concentration: float  # the sum of the squared normalised weights

    @classmethod
    def of(cls, scaled: np.ndarray, log_weights: np.ndarray) -> Moments:
        log_total, weights = normalise(log_weights)
        # A point of no weight may have overflowed.
        scaled = np.where(weights[:, None] > 0, scaled, 0.0) if not weights.all() else scaled
        second = (scaled.T * weights) @ scaled
        return cls(log_total, weights @ scaled, second, float(weights @ weights))

    @classmethod
    def merge(cls, parts: list[Moments]) -> Moments:
        log_total, shares = normalise(np.array([part.log_total for part in parts]))
        return cls(
            log_total,
            shares @ np.array([part.mean for part in parts]),
            np.tensordot(shares, np.array([part.second for part in parts]), axes=1),
            float(shares**2 @ np.array([part.concentration for part in parts])),
        )

    def per(self, points: int) -> Moments:
        return replace(self, log_total=self.log_total - np.log(points))

    def controlled(self, of_normal: Moments, log_factor: float, points: int) -> Moments:
        """Take off the error that the same points make on a multiple of the standard normal.

        That is a control variate: the sums of its ``points`` weights should be (1, 0, I) each.
        """
        normal = np.exp(log_factor + of_normal.log_total - self.log_total)
        expected = points * np.exp(log_factor - self.log_total)
        total = 1 - normal + expected
        mean = self.mean - normal * of_normal.mean
        second = self.second - normal * of_normal.second + expected * np.eye(len(mean))
        return Moments(
            self.log_total + np.log(total), mean / total, second / total, self.concentration
        )

    @property
    def cov(self) -> np.ndarray:
        return self.second - np.outer(self.mean, self.mean)

    def deviation(self, base: Moments, to_parameters: Affine) -> np.ndarray:
        """The differences from ``base`` in log Z, then in each mean and sd in posterior sds."""
        matrix = to_parameters.matrix
        with np.errstate(all="ignore"):
            sd, base_sd = (np.sqrt(((matrix @ m.cov) * matrix).sum(axis=1)) for m in (self, base))
            shift = matrix @ (self.mean - base.mean) / base_sd
            moments = np.where(matrix.any(axis=1), [shift, sd / base_sd - 1], 0.0)
            return np.append(self.log_total - base.log_total, moments)


@dataclass(frozen=True, eq=False)
class Estimate:
    moments: Moments
    errors: np.ndarray  # for each parameter, a bound on the error of its mean and sd, in sds
    log_evidence_error: float
    method: str

    @property
    def error(self) -> float:
        return float(self.errors.max())

    @property
    def worst_error(self) -> float:
        return max(self.error, self.log_evidence_error)

    def agrees_with(self, other: Estimate, to_parameters: Affine) -> bool:
        gap = np.abs(self.moments.deviation(other.moments, to_parameters))
        return bool(
            gap[0] <= self.log_evidence_error + other.log_evidence_error
            and gap[1:].max() <= self.error + other.error
        )


def by_parameter(errors: np.ndarray) -> np.ndarray:
    """From errors in log Z, every mean and every sd, return the larger of each parameter's two."""
    of_means, of_sds = np.split(errors[1:], 2)
    return np.maximum(of_means, of_sds)


def normalise(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the log of the sum, and weights that sum to one (all zero if the sum is)."""
    peak = log_weights.max()
    if peak == -np.inf:
        return -np.inf, np.zeros(len(log_weights))
    weights = np.exp(log_weights - peak)
    total = weights.sum()
    return float(peak + np.log(total)), weights / total
