"""Errors of test functions, with confidence intervals at any level."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesgauge.checks.functions import ForEach, Functions, Points
from bayesgauge.draws import Draws
from bayesgauge.numerics.sobol import REPLICATES

# An estimate of the ESS sums over several autocorrelation times, so it has this many times
# fewer degrees of freedom than the ESS itself.
ESS_PER_DEGREE_OF_FREEDOM = 8.0
# Two standard errors of a variance, in those of a product: for normal factors, the ratio is √2.
_NOISE_OF_A_VARIANCE = 2 * np.sqrt(2)

# From a number of standard errors to how far the truth may lie below and above each estimate.
type HalfWidths = Callable[[ForEach], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Measurement:
    """What the draws say of some functions. Errors and intervals are in the functions' units."""

    functions: Functions
    estimate: np.ndarray
    ess: np.ndarray
    series_ess: ForEach  # what the estimate of the Monte Carlo error itself rests on
    half_widths: HalfWidths
    own_sd: ForEach = np.nan
    stands_for: int = 1  # how many functions each is the worst of

    @property
    def error(self) -> np.ndarray:
        return (self.estimate - self.functions.mean) / self.functions.unit

    @property
    def own_unit(self) -> ForEach:
        """Where a normal's sd stands in for the unit: the draws' own sd over that."""
        return 1.0 if self.functions.has_true_sd else self.own_sd / self.functions.unit

    @property
    def standard_error(self) -> np.ndarray:
        """Of the draws alone."""
        return np.mean(self.half_widths(1.0), axis=0) / self.functions.unit

    def interval(self, level: float, slowest_ess: float, to_pass: bool = False) -> np.ndarray:
        """Return (lower, upper), each of which is wrong with probability ``level`` at most.

        Random errors add in squares. A bound is no such error, so it adds as it is.
        """
        functions = self.functions
        degrees = np.minimum(self.series_ess, slowest_ess) / ESS_PER_DEGREE_OF_FREEDOM
        z = -special.stdtrit(np.maximum(degrees, 0.5), level)
        of_draws = np.array(self.half_widths(z)) * (np.minimum(self.own_unit, 1) if to_pass else 1)
        of_reference = -special.stdtrit(REPLICATES - 1, level) * functions.standard_error
        below, above = (np.hypot(of_draws, of_reference) + functions.bound) / functions.unit
        return np.array([self.error - below, self.error + above])


def measure(functions: Functions, points: Points, draws: Draws) -> Measurement:
    estimate, own_sd, ess, series_ess = functions.summarised(
        points,
        lambda values: (draws.mean(values), draws.sd(values), *draws.effective_sizes(values)),
    )
    if functions.ess_of_quantity is None:
        half_widths = normal_half_widths(own_sd, functions.sd, ess)
    else:
        ess, series_ess = np.minimum((ess, series_ess), functions.ess_of_quantity(points, draws))

        def half_widths(z: ForEach) -> tuple[np.ndarray, np.ndarray]:
            low, high = wilson_interval(estimate, ess, z)
            return estimate - low, high - estimate

    if functions.factors is not None and not functions.has_true_sd:
        # By the Cauchy-Schwarz inequality, values that were never drawn could move the mean of a
        # product by the geometric mean of the variances that its factors lack.
        lacking = 1 - draws.mean(np.square(points.whitened))
        noise = _NOISE_OF_A_VARIANCE * half_widths(1.0)[0]
        first, second = (np.maximum(lacking[factor] + noise, 0) for factor in functions.factors)
        functions = replace(functions, unseen=(np.sqrt(first * second),) * 2)
    return Measurement(functions, estimate, ess, series_ess, half_widths, own_sd)


def normal_half_widths(own_sd: np.ndarray, true_sd: ForEach, ess: np.ndarray) -> HalfWidths:
    """A chain that has missed a tail has too small a variance just when its mean is off."""
    standard_error = np.maximum(own_sd, true_sd) / np.sqrt(ess)
    return lambda z: (z * standard_error, z * standard_error)


def wilson_interval(share: ForEach, size: np.ndarray, z: ForEach) -> tuple[np.ndarray, np.ndarray]:
    """The score interval, which uses the variance under each hypothesis and not the draws'."""
    weight = z**2 / size
    center = (share + weight / 2) / (1 + weight)
    half_width = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return center - half_width, center + half_width
