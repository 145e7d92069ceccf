"""What kind of quantity each parameter is, which decides how it can be tested."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesgauge.references.expectations import LEAST_UNIT
from bayesgauge.references.parts import Parts

_LEVELS = (0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975)


@dataclass(frozen=True, eq=False)
class Traits:
    """Each array has an entry for each parameter."""

    is_integer: np.ndarray
    is_event: np.ndarray  # whether it has two values, or nearly always one
    usual: np.ndarray  # the value that it has half the time or more, or NaN
    quantiles: dict[float, np.ndarray]  # by level; NaN if the reference has none

    @classmethod
    def of(cls, truth: Parts) -> Traits:
        is_integer = is_event = np.zeros(truth.layout.size, dtype=bool)
        usual = np.full(truth.layout.size, np.nan)
        if truth.sample:
            theta, weights = truth.sample().theta, truth.sample().weights
            is_integer = _are_whole(theta)
            is_event = is_integer & (truth.sd < LEAST_UNIT)
            is_event[is_integer] |= np.ptp(theta[:, is_integer], axis=0) <= 1
            is_event &= truth.varies | truth.is_added
            # Only events, and quantities such as max(x, 0), are searched for a usual value.
            for index in np.flatnonzero(is_event | truth.is_added):
                median = np.quantile(theta[:, index], 0.5, weights=weights, method="inverted_cdf")
                if weights @ (theta[:, index] == median) >= 0.5:
                    usual[index] = median
        quantiles = np.full((len(_LEVELS), truth.layout.size), np.nan)
        if truth.marginal:
            quantiles = truth.quantiles(np.array(_LEVELS))
            quantiles = np.where(is_integer, quantiles.round(), quantiles)
        return cls(is_integer, is_event, usual, dict(zip(_LEVELS, quantiles, strict=True)))


def positive_scales(truth: Parts) -> np.ndarray:
    """Return where a multilevel model's sds, precisions and the like are among the parameters."""
    if truth.is_scale is None or truth.sample is None:
        return np.empty(0, dtype=int)
    index = np.flatnonzero(truth.is_scale)
    return index[(truth.sample().theta[:, index] > 0).all(axis=0)]


def _are_whole(theta: np.ndarray) -> np.ndarray:
    """For each column. The first point rules out nearly all that are not."""
    found = (theta[0] == theta[0].round()) & (np.abs(theta[0]) < 2**31)
    found[found] = (theta[:, found] == theta[:, found].round()).all(axis=0)
    return found
