"""The integral of g from draws of it, by bridge sampling (Meng and Wong 1996).

With a normal density q, the share g / (g + Z q) has the same mean under q as its complement has
under the posterior. Both are bounded, so heavy tails do no harm. Only a poor overlap does.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from bayesgauge.numerics.normal import fit_normal, log_normal
from bayesgauge.numerics.replicates import Replicates

_LEAST_OVERLAP = 200.0  # points


@dataclass(frozen=True, eq=False)
class Bridge:
    log_integral: float
    replicates: Replicates  # one for each chain


def bridge(
    positions: np.ndarray,
    values: np.ndarray,
    log_g: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> Bridge | None:
    """``values`` are log g at ``positions`` (chains, draws, size). None if they overlap no normal.

    Each half of the chains is bridged to a normal that was fitted to the other half.
    """
    at_draws, at_normal = np.empty((2, *values.shape))
    halves = np.split(np.arange(len(values)), 2)
    for own, other in (halves, halves[::-1]):
        normal = fit_normal(positions[other].reshape(-1, positions.shape[-1]))
        for chain in own:
            fresh = normal(rng.standard_normal(positions[chain].shape))
            at_draws[chain] = values[chain] - log_normal(normal, positions[chain])
            at_normal[chain] = log_g(fresh) - log_normal(normal, fresh)

    def shares(log_integral: float) -> np.ndarray:
        return special.expit([at_normal - log_integral, log_integral - at_draws])

    low, high = at_draws.min() - 50, max(at_draws.max(), at_normal.max()) + 50
    if not (np.isfinite(low + high) and np.subtract(*shares(low)).sum() > 0):
        return None
    log_integral = optimize.brentq(lambda at: np.subtract(*shares(at)).sum(), low, high)
    found = shares(log_integral)
    if (overlap := np.sum(found * (1 - found))) < _LEAST_OVERLAP:
        return None
    # The error that each half's fit lends to the other is shared, so it counts twice.
    deviations = np.sqrt(2) * np.subtract(*found).sum(axis=1) * len(values) / overlap
    return Bridge(log_integral, Replicates(deviations))
