"""Errors of test functions, with confidence intervals at any level."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesgauge.checks.functions import Functions, Points
from bayesgauge.checks.mixing import effective_sizes
from bayesgauge.draws import Draws


@dataclass(frozen=True, eq=False)
class Measurement:
    """Everything is one entry for each function. Errors are in the units of the tolerance."""

    kind: str
    labels: list[str]
    estimate: np.ndarray
    truth: np.ndarray
    error: np.ndarray
    ess: np.ndarray
    series_ess: np.ndarray  # what the estimate of the Monte Carlo error itself rests on
    reference_error: np.ndarray
    # From a number of standard errors to how far the error may lie below and above its estimate.
    reach: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

    def interval(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, above = (np.hypot(side, z * self.reference_error) for side in self.reach(z))
        return self.error - below, self.error + above


def measure(functions: Functions, points: Points, draws: Draws) -> Measurement:
    values = functions.evaluate(points)
    estimate = values.mean(axis=0)
    ess, series_ess = effective_sizes(values, draws)
    if functions.underlying is None:
        # A chain that has missed a tail has too small a variance just when its mean is off.
        spread = np.maximum(values.std(axis=0) / functions.sd, 1.0)

        def reach(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return (z * spread / np.sqrt(ess),) * 2

    else:
        of_quantity = effective_sizes(functions.underlying(points), draws)
        ess, series_ess = np.minimum((ess, series_ess), of_quantity)

        def reach(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            low, high = wilson_interval(estimate, ess, z)
            return (estimate - low) / functions.sd, (high - estimate) / functions.sd

    error = (estimate - functions.mean) / functions.sd
    return Measurement(
        functions.kind,
        functions.labels,
        estimate,
        functions.mean,
        error,
        ess,
        series_ess,
        functions.mean_error,
        reach,
    )


def wilson_interval(
    share: np.ndarray, size: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The score interval, which uses the variance under each hypothesis and not the draws'."""
    pull = z**2 / size
    center = (share + pull / 2) / (1 + pull)
    half_width = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return center - half_width, center + half_width
