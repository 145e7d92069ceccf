"""Discrete variables, added to the posterior of the continuous ones from which they were summed.

Their moments are averages of those given each point, which is far more accurate than counting
draws: E z = E[E(z | θ)], and Var z = E[Var(z | θ) + (E(z | θ) - E z)²].
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.expectations import LEAST_UNIT
from bayesgauge.references.parts import Parts
from bayesgauge.references.selection import select
from bayesgauge_models.core.capabilities import HasDiscrete
from bayesgauge_models.core.distributions import Marginal
from bayesgauge_models.core.layout import Layout

_MOST_POINTS, _FEWEST_POINTS, _MOST_VALUES = 2**16, 2**12, 2**23
_POINTS_TO_TEST_THE_SUM = 1000


def with_discrete(base: Parts, model: HasDiscrete) -> Parts:
    """``base`` is the posterior of ``model.continuous``."""
    assert base.sample is not None, "only a supplied reference has no points"
    whole, rng, size = base.sample(), np.random.default_rng(0), model.discrete.size
    model.require_whole_sum(whole.resample(_POINTS_TO_TEST_THE_SUM, rng))
    at = whole.first(int(np.clip(_MOST_VALUES // size, _FEWEST_POINTS, _MOST_POINTS)))
    weights, theta = whole.weights[at] / whole.weights[at].sum(), whole.theta[at]
    # A point of no weight may have no density, and then no distribution given it.
    drawn, means, variances = model.given(
        np.where(weights[:, None] > 0, theta, theta[weights.argmax()]), rng
    )
    log_density = None if whole.log_density is None else whole.log_density[at]
    sample = WeightedSample(np.hstack([theta, drawn]), weights, whole.replicates, log_density)

    mean, error_of_mean = sample.mean_and_error(means)
    variance, error_of_variance = sample.mean_and_error(variances + np.square(means - mean))
    sd = np.sqrt(variance)
    noise = np.array([error_of_mean, np.sqrt(variance + error_of_variance) - sd])
    noise /= np.maximum(sd, LEAST_UNIT)
    # Whatever the points miss of the posterior, they miss for every function of it.
    inherited = base.errors.max() if base.allowed_bias is None else base.allowed_bias
    notes = [f"The error of a discrete value whose sd is under {LEAST_UNIT} is in units of that."]
    joined, known = _Joined(base, model, sample), base.standard_errors
    parts = replace(
        base,
        layout=Layout(base.layout.variables + model.discrete.variables),
        method=f"{base.method}, with the discrete variables summed out",
        mean=np.append(base.mean, mean),
        sd=np.append(base.sd, sd),
        cov=None if base.cov is None else sample.covariance(np.append(base.sd, sd), base.cov),
        errors=np.append(base.errors, sample.bounds(noise).max(axis=0) + inherited),
        standard_errors=None if known is None else np.hstack([known, noise]),
        tail_index=np.pad(base.tail_index, (0, size), constant_values=np.inf),
        is_scale=None if base.is_scale is None else np.pad(base.is_scale, (0, size)),
        notes=(*base.notes, *notes * bool(sd.min() < LEAST_UNIT)),
        marginal=joined.marginal,
        sample=sample.itself,
        draw=joined.draw,
        log_density=base.log_density and joined.log_density,
        whiten=None,
        added=tuple(model.discrete.columns),
    )
    return select(parts, list(model.layout.columns))


@dataclass(frozen=True, eq=False)
class _Joined:
    base: Parts
    model: HasDiscrete
    sample: WeightedSample

    def marginal(self, index: int) -> Marginal:
        if index < self.base.layout.size and self.base.marginal:
            return self.base.marginal(index)
        values, which = np.unique(self.sample.theta[:, index], return_inverse=True)
        return _Counts(values, np.bincount(which, self.sample.weights))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        theta = self.base.draws(count, rng)
        return np.hstack([theta, self.model.given(theta, rng)[0]])

    def log_density(self, theta: np.ndarray) -> np.ndarray:
        assert self.base.log_density is not None
        return self.base.log_density(theta[:, : self.base.layout.size])


@dataclass(frozen=True, eq=False)
class _Counts:
    """A marginal on whole numbers. Its ``pdf`` is the probability of the nearest."""

    values: np.ndarray
    shares: np.ndarray

    def pdf(self, x: ArrayLike) -> np.ndarray:
        nearest = np.rint(x)
        return self.cdf(nearest) - self.cdf(nearest - 1)

    def cdf(self, x: ArrayLike) -> np.ndarray:
        return np.append(0.0, self.shares.cumsum())[np.searchsorted(self.values, x, side="right")]

    def ppf(self, q: ArrayLike) -> np.ndarray:
        return self.values[np.searchsorted(self.shares.cumsum()[:-1], q)]
