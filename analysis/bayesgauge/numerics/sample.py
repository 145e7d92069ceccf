"""A posterior held as weighted points, and the marginal distributions read from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge.numerics.moments import normalise
from bayesgauge.numerics.replicates import Replicates, errors_in_a_bound
from bayesgauge.numerics.sobol import REPLICATES

if TYPE_CHECKING:
    from scipy.interpolate import PchipInterpolator

# Of standard errors in a bound. Any function may be asked for, and its replicates may be skewed.
_LEAST_MULTIPLE = 6.0
_NO_WEIGHT = 1e-100


@dataclass(frozen=True, eq=False)
class WeightedSample:
    """``replicates`` independent blocks of equal length, one after another.

    The spread between the blocks measures the error, whatever the dependence within each.
    """

    theta: np.ndarray  # (points, parameters)
    weights: np.ndarray  # (points,), summing to one
    replicates: int
    log_density: np.ndarray | None = None
    _marginals: dict[int, SmoothMarginal] = field(default_factory=dict)

    @classmethod
    def unweighted(
        cls, theta: np.ndarray, replicates: int = REPLICATES, log_density: np.ndarray | None = None
    ) -> WeightedSample:
        return cls(theta.copy(), np.full(len(theta), 1 / len(theta)), replicates, log_density)

    @classmethod
    def weighed(
        cls, theta: np.ndarray, log_weights: np.ndarray, replicates: int, log_density: np.ndarray
    ) -> WeightedSample:
        """Points of no weight may be infinite, so each is overwritten with the heaviest."""
        weights = normalise(log_weights)[1]
        for values in theta, log_density:
            values[weights < _NO_WEIGHT] = values[np.argmax(weights)]
        return cls(theta, weights, replicates, log_density)

    def itself(self) -> WeightedSample:
        """For where a sample is asked for on demand."""
        return self

    def resample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self.theta, size=count, p=self.weights)

    @property
    def effective_size(self) -> float:
        return float(1 / np.square(self.weights).sum())

    def mean_and_error(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each column of (points, functions), and its standard error."""
        mean = self.weights @ values
        blocks = (np.split(each, self.replicates) for each in (self.weights, values))
        shares = np.array([weights @ (own - mean) for weights, own in zip(*blocks, strict=True)])
        return mean, Replicates.of(self.replicates * shares).standard_errors

    def bounds(self, standard_errors: np.ndarray) -> np.ndarray:
        """Return bounds that hold together, for errors that ``mean_and_error`` gave."""
        multiple = errors_in_a_bound(self.replicates, standard_errors.size)
        return max(multiple, _LEAST_MULTIPLE) * standard_errors

    def sd(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(self.weights @ np.square(values - self.weights @ values))

    def covariance(self, sd: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
        """The points' correlations, with sds that are known better. A NaN among them spreads.

        ``known`` is the covariance of the first columns, if there is a better one.
        """
        scores = np.where((sd > 0) & (sd < np.inf), self.theta, 0.0)
        scores -= self.weights @ scores
        scores *= np.sqrt(self.weights)[:, None]
        scores *= np.where(sd < np.inf, sd, np.nan) / np.maximum(
            np.linalg.norm(scores, axis=0), 1e-300
        )
        if known is None:
            return scores.T @ scores
        new = scores[:, len(known) :].T @ scores
        return np.block([[known, new[:, : len(known)].T], [new]])

    def first(self, points: int) -> np.ndarray:
        """Indices of about ``points`` points, taken from the start of every replicate."""
        blocks = np.arange(len(self.weights)).reshape(self.replicates, -1)
        return blocks[:, : max(1, points // self.replicates)].ravel()

    def thinned(self, points: int) -> WeightedSample:
        """The sample at ``first(points)``."""
        if points >= len(self.weights):
            return self
        chosen = self.first(points)
        weights = self.weights[chosen] / self.weights[chosen].sum()
        return WeightedSample(self.theta[chosen], weights, self.replicates)

    def of_columns(self, columns: np.ndarray) -> WeightedSample:
        log_density = self.log_density if len(columns) == self.theta.shape[1] else None
        return WeightedSample(self.theta[:, columns], self.weights, self.replicates, log_density)

    def marginal(self, index: int) -> SmoothMarginal:
        if index not in self._marginals:
            self._marginals[index] = self._fit_marginal(index)
        return self._marginals[index]

    def _fit_marginal(self, index: int) -> SmoothMarginal:
        order = np.argsort(self.theta[:, index])
        weights = self.weights[order]
        # Finer knots follow the density more closely, but pass more of the noise on to it.
        step = 0.1 if self.effective_size > 1e5 else 0.25
        last_score = -special.ndtri(min(1 / self.effective_size, 0.01))
        scores = step * np.arange(-(last_score // step), last_score // step + 1)
        cumulative = np.cumsum(weights) - weights / 2
        knots = np.interp(special.ndtr(scores), cumulative, self.theta[order, index])
        return SmoothMarginal(knots, scores)


@dataclass(frozen=True, eq=False)
class LazySample:
    """A sample that is made when it is first asked for."""

    make: Callable[[], WeightedSample]

    def __call__(self) -> WeightedSample:
        return self._sample

    def marginal(self, index: int) -> SmoothMarginal:
        return self._sample.marginal(index)

    @cached_property
    def _sample(self) -> WeightedSample:
        return self.make()


class SmoothMarginal:
    """A distribution given by its quantiles ``knots`` at the probabilities Φ(``scores``).

    The quantile is interpolated against the normal score, in which it is nearly a straight
    line. What little probability lies outside the knots is put at the outermost of them.
    """

    def __init__(self, knots: np.ndarray, scores: np.ndarray) -> None:
        self.knots, self.scores = knots, scores

    def ppf(self, q: ArrayLike) -> np.ndarray:
        return self._quantile(np.clip(special.ndtri(q), self.scores[0], self.scores[-1]))[()]

    def cdf(self, x: ArrayLike) -> np.ndarray:
        return special.ndtr(self._score(x))

    def pdf(self, x: ArrayLike) -> np.ndarray:
        score = self._score(x)
        slope = self._quantile(np.where(np.isinf(score), 0.0, score), nu=1)
        return np.exp(-0.5 * score**2) / np.sqrt(2 * np.pi) / np.maximum(slope, 1e-300)

    def _score(self, x: ArrayLike) -> np.ndarray:
        scores = np.linspace(self.scores[0], self.scores[-1], 8193)
        return np.interp(
            np.asarray(x, float), self._quantile(scores), scores, left=-np.inf, right=np.inf
        )

    @cached_property
    def _quantile(self) -> PchipInterpolator:
        from scipy.interpolate import PchipInterpolator

        return PchipInterpolator(self.scores, self.knots)
