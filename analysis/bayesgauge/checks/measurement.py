"""Errors of test functions, with confidence intervals at any level."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesgauge.checks.functions import Functions, Points
from bayesgauge.draws import Draws
from bayesgauge.numerics.sobol import REPLICATES

# An estimate of the ESS sums over several autocorrelation times, so it has this many times
# fewer degrees of freedom than the ESS itself.
ESS_PER_DEGREE_OF_FREEDOM = 8.0
JOINTLY = "(jointly)"  # in place of a variable, for a function of several
# Two standard errors of a variance, in those of a product: for normal factors, the ratio is √2.
_NOISE_OF_A_VARIANCE = 2 * np.sqrt(2)


@dataclass(frozen=True, eq=False)
class Measurement:
    """Each array has an entry for each function. Errors are in the units of the tolerance."""

    kind: str
    labels: list[str]
    estimate: np.ndarray
    truth: np.ndarray
    unit: np.ndarray
    ess: np.ndarray
    series_ess: np.ndarray  # what the estimate of the Monte Carlo error itself rests on
    reference_bound: np.ndarray
    reference_standard_error: np.ndarray
    # From a number of standard errors to how far the error may lie below and above its estimate.
    half_widths: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    is_variance: bool = False
    has_true_sd: bool = True
    # Where a normal's sd stands in for the unit: the draws' own sd of the function over that.
    own_unit: np.ndarray | float = 1.0
    # How far what the draws cannot show could lower, and raise, the error. It stops only proofs.
    unseen: tuple[np.ndarray | float, np.ndarray | float] = (0.0, 0.0)
    is_rough: bool = False
    stands_for: int = 1  # how many functions each is the worst of
    variable: list[str] | str = JOINTLY

    @property
    def error(self) -> np.ndarray:
        return (self.estimate - self.truth) / self.unit

    def interval(self, level: float, slowest_ess: float, to_pass: bool = False) -> np.ndarray:
        """Return (lower, upper), each of which is wrong with probability ``level`` at most.

        Random errors add in squares. A bound is no such error, so it adds as it is.
        """
        degrees = np.minimum(self.series_ess, slowest_ess) / ESS_PER_DEGREE_OF_FREEDOM
        z = -special.stdtrit(np.maximum(degrees, 0.5), level)
        of_draws = np.array(self.half_widths(z)) * (np.minimum(self.own_unit, 1) if to_pass else 1)
        of_reference = -special.stdtrit(REPLICATES - 1, level) * self.reference_standard_error
        below, above = np.hypot(of_draws, of_reference) + self.reference_bound
        return np.array([self.error - below, self.error + above])


def measure(functions: Functions, points: Points, draws: Draws) -> Iterator[Measurement]:
    for at in functions.batches(draws.count):
        yield _measure(functions, at, points, draws)


def _measure(functions: Functions, at: slice, points: Points, draws: Draws) -> Measurement:
    values, sd = functions.evaluate(points, at), functions.sd[at]
    unit = sd if functions.unit is None else functions.unit[at]
    estimate, own_sd = draws.mean(values), draws.sd(values)
    ess, series_ess = draws.effective_sizes(values)
    if functions.underlying is None:
        # A chain that has missed a tail has too small a variance just when its mean is off.
        standard_error = np.maximum(own_sd, sd) / np.sqrt(ess) / unit

        def half_widths(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return z * standard_error, z * standard_error

    else:
        of_quantity = draws.effective_sizes(functions.underlying(points, at))
        ess, series_ess = np.minimum((ess, series_ess), of_quantity)

        def half_widths(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            low, high = wilson_interval(estimate, ess, z)
            return (estimate - low) / unit, (high - estimate) / unit

    found = Measurement(
        *(functions.kind, functions.labels[at], estimate, functions.mean[at], unit),
        *(ess, series_ess, functions.bound[at] / unit, functions.standard_error[at] / unit),
        half_widths,
        is_variance=functions.is_variance,
        is_rough=functions.is_rough,
    )
    if functions.parameters is not None:
        found = replace(found, variable=[points.owners[i] for i in functions.parameters[at]])
    if functions.unseen is not None:
        found = replace(found, unseen=tuple(functions.unseen[at].T / unit))
    if functions.has_true_sd:
        return found
    if functions.factors is not None:
        slack = _unseen_product(functions.factors(points, at), draws, standard_error * unit) / unit
        found = replace(found, unseen=(slack, slack))
    return replace(found, has_true_sd=False, own_unit=own_sd / unit)


def _unseen_product(
    factors: tuple[np.ndarray, np.ndarray], draws: Draws, standard_error: np.ndarray
) -> np.ndarray:
    """How far values that were never drawn could move the mean product of two standard scores.

    By the Cauchy-Schwarz inequality, it is the geometric mean of the variances that are missing.
    """
    first, second = (
        np.maximum(1 - draws.mean(np.square(factor)) + _NOISE_OF_A_VARIANCE * standard_error, 0)
        for factor in factors
    )
    return np.sqrt(first * second)


def wilson_interval(
    share: np.ndarray, size: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The score interval, which uses the variance under each hypothesis and not the draws'."""
    weight = z**2 / size
    center = (share + weight / 2) / (1 + weight)
    half_width = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return center - half_width, center + half_width
