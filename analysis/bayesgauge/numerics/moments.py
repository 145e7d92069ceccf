"""What every rule sums, the integral of g and its first two moments, and the errors of that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesgauge.numerics.replicates import Replicates

# In sds or nats. Rules and replicates share their rounding, so their differences cannot show it.
LEAST_ERROR = 1e-9


def normalise(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the log of the sum, and weights that sum to one (all zero if the sum is)."""
    peak = log_weights.max()
    if peak == -np.inf:
        return -np.inf, np.zeros(len(log_weights))
    weights = np.exp(log_weights - peak)
    total = weights.sum()
    return float(peak + np.log(total)), weights / total


def with_weight(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Put zeros in the rows that have no weight, since such a point may have overflowed."""
    return values if weights.all() else np.where(weights[:, None] > 0, values, 0.0)


@dataclass(frozen=True, eq=False)
class Moments:
    """Of some weighted points."""

    log_total: float
    mean: np.ndarray
    second: np.ndarray  # about zero, which is safe for well-scaled values
    concentration: float  # the sum of the squared normalised weights

    @classmethod
    def of(cls, scaled: np.ndarray, log_weights: np.ndarray) -> Moments:
        log_total, weights = normalise(log_weights)
        scaled = with_weight(weights, scaled)
        root = np.sqrt(weights)[:, None] * scaled
        return cls(log_total, weights @ scaled, root.T @ root, float(weights @ weights))

    @classmethod
    def none(cls, size: int) -> Moments:
        return cls(-np.inf, np.zeros(size), np.zeros((size, size)), 0.0)

    @classmethod
    def merge(cls, parts: Sequence[Moments]) -> Moments:
        log_total, shares = normalise(np.array([part.log_total for part in parts]))
        second = np.zeros_like(parts[0].second)
        for share, part in zip(shares, parts, strict=True):
            second += share * part.second
        mean = shares @ [part.mean for part in parts]
        return cls(log_total, mean, second, shares**2 @ [part.concentration for part in parts])

    def per(self, points: int) -> Moments:
        return replace(self, log_total=self.log_total - np.log(points))

    @property
    def cov(self) -> np.ndarray:
        return self.second - np.outer(self.mean, self.mean)

    def summary(self, matrix: np.ndarray | None = None) -> Summary:
        """That of the values, or of ``matrix`` times them."""
        if matrix is None:
            return Summary(self.log_total, self.mean, np.diag(self.second) - self.mean**2)
        variance = ((matrix @ self.cov) * matrix).sum(axis=1)
        return Summary(self.log_total, matrix @ self.mean, variance)


@dataclass(frozen=True, eq=False)
class Summary:
    """What errors are stated for: log Z, and each parameter's mean and sd, in any units."""

    log_total: float
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of_mixture(
        cls, log_weights: np.ndarray, means: np.ndarray, variances: np.ndarray
    ) -> Summary:
        """By the law of total variance, from (components, parameters)."""
        log_total, weights = normalise(log_weights)
        means, variances = with_weight(weights, means), with_weight(weights, variances)
        mean = weights @ means
        return cls(log_total, mean, weights @ (variances + np.square(means - mean)))

    @classmethod
    def merge(cls, parts: Sequence[Summary]) -> Summary:
        columns = zip(*((part.log_total, part.mean, part.variance) for part in parts), strict=True)
        return cls.of_mixture(*map(np.array, columns))

    def per(self, points: int) -> Summary:
        return replace(self, log_total=self.log_total - np.log(points))

    @np.errstate(all="ignore")
    def deviations(self, base: Summary) -> np.ndarray:
        """The difference in log Z, then those in every mean and in every sd, in sds."""
        sd = np.sqrt(base.variance)
        gaps = np.array([self.mean - base.mean, np.sqrt(self.variance) - sd])
        return np.append(self.log_total - base.log_total, np.where(gaps == 0, 0.0, gaps / sd))


@dataclass(frozen=True, eq=False)
class Errors:
    """The sizes of a summary's errors, or bounds on them."""

    log_evidence: float  # in nats
    parameters: np.ndarray  # for each, the larger of those of its mean and its sd, in sds

    @classmethod
    def all_of(cls, error: float, parameters: int) -> Errors:
        return cls(error, np.full(parameters, error))

    @classmethod
    def between(cls, found: Summary, base: Summary) -> Errors:
        return cls._largest(np.abs(found.deviations(base)))

    @classmethod
    def of_replicates(cls, each: Sequence[Summary], pooled: Summary) -> Errors:
        """Bounds on the errors of ``pooled`` that hold all together."""
        replicates = Replicates(np.array([one.deviations(pooled) for one in each]))
        return cls._largest(replicates.bounds + LEAST_ERROR)

    @classmethod
    def of_missed_mass(cls, shares: np.ndarray, squares: np.ndarray, base: Summary) -> Errors:
        """Bounds for leaving out ``shares`` of the mass, at these squared distances from the means.

        A share ε that lies z sds out moves log Z by ε, a mean by εz, and an sd by ε (z² - 1) / 2.
        Both of those are at most ε (1 + z²) / 2.
        """
        squared_z = with_weight(shares, squares) / np.where(
            base.variance > 0, base.variance, np.inf
        )
        return cls(float(shares.sum()), shares @ (1 + squared_z) / 2)

    @classmethod
    def _largest(cls, deviations: np.ndarray) -> Errors:
        sizes = np.where(np.isnan(deviations), np.inf, deviations)
        of_means, of_sds = np.split(sizes[1:], 2)
        return cls(float(sizes[0]), np.maximum(of_means, of_sds))

    def __add__(self, other: Errors | float) -> Errors:
        if isinstance(other, Errors):
            return Errors(
                self.log_evidence + other.log_evidence, self.parameters + other.parameters
            )
        return Errors(self.log_evidence + other, self.parameters + other)

    def __rmul__(self, factor: float) -> Errors:
        return Errors(factor * self.log_evidence, factor * self.parameters)

    @property
    def worst(self) -> float:
        return float(np.max([self.log_evidence, *self.parameters]))


@dataclass(frozen=True, eq=False)
class Estimate:
    moments: Moments
    summary: Summary
    bounds: Errors
    method: str
    # A bound for any linear combination of the parameters, where theirs may be too small for it.
    bound_on_combinations: float = 0.0

    @property
    def error(self) -> float:
        return float(self.bounds.parameters.max())

    @property
    def error_in_any_direction(self) -> float:
        return max(self.error, self.bound_on_combinations)

    def agrees_with(self, other: Estimate) -> bool:
        gap = Errors.between(self.summary, other.summary)
        return bool(
            gap.log_evidence <= self.bounds.log_evidence + other.bounds.log_evidence
            and gap.parameters.max() <= self.error + other.error
        )
