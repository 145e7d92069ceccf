"""The moments of the whole posterior, from a run at each of its peaks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesgauge.numerics.bridge import Bridge
from bayesgauge.numerics.replicates import Replicates
from bayesgauge.references.parts import MOST_KURTOSIS
from bayesgauge.references.sampled.run import LEAST_SPREAD, Run
from bayesgauge.references.sampled.warm_up import CHAINS

# Draws understate a tail that chains seldom enter: a kurtosis of 148 has shown as 44, with the sd
# 6% low. Such a tail makes a run long, so the limit is lower past so many draws of a chain.
_LONG_RUN, _MOST_KURTOSIS_IN_A_LONG_RUN = 4096, 30.0


@dataclass(frozen=True, eq=False)
class Pooled:
    """Replicate r is chain r of every peak, with its own estimate of the peaks' weights."""

    mean: np.ndarray
    sd: np.ndarray
    is_heavy: np.ndarray  # if so it has no moments, and its errors are of its squashed values
    errors: Replicates  # (chains, mean or sd, quantities), in sds
    weights: np.ndarray  # (peaks, chains)
    most_draws: np.ndarray  # of a chain, that a quantity can take before it counts as heavy

    @classmethod
    def of(cls, runs: list[Run], bridges: list[Bridge], is_heavy: np.ndarray) -> Pooled:
        """``bridges`` are needed only if there are several runs."""
        weights = _weights(bridges) if runs[1:] else np.ones((1, CHAINS))
        kurtosis = np.max([_kurtosis(run) for run in runs], axis=0)
        most_draws = np.where(kurtosis > _MOST_KURTOSIS_IN_A_LONG_RUN, _LONG_RUN, np.inf)
        is_heavy = is_heavy | (kurtosis > MOST_KURTOSIS) | (runs[0].length >= most_draws)
        most_draws[is_heavy] = np.inf
        first, second = np.stack([np.where(is_heavy, r.squashed, r.powers[:2]) for r in runs], 1)
        # Squashed values of different peaks are set side by side, so that their weights count.
        centers = np.where(is_heavy, np.arange(len(runs))[:, None], [run.center for run in runs])
        spreads = np.where(is_heavy, 1.0, [run.spread for run in runs])[:, None]
        offsets, shares = (centers - centers[0])[:, None], weights[..., None]

        shifts = np.sum(shares * (offsets + spreads * first), axis=0)
        offsets = offsets - shifts.mean(axis=0)
        squares = offsets**2 + 2 * offsets * spreads * first + spreads**2 * second
        variances = np.sum(shares * squares, axis=0)
        mean, sd = centers[0] + shifts.mean(axis=0), np.sqrt(variances.mean(axis=0).clip(0))
        sd[sd <= LEAST_SPREAD * np.abs(mean)] = 0.0
        in_sds = np.where(sd == 0, 0.0, np.stack([shifts / sd, variances / sd**2 / 2], axis=1))
        mean[is_heavy] = sd[is_heavy] = np.nan
        return cls(mean, sd, is_heavy, Replicates.of(in_sds), weights, most_draws)


def _weights(bridges: list[Bridge]) -> np.ndarray:
    pooled = special.softmax([each.log_integral for each in bridges])
    deviations = np.array([each.replicates.deviations for each in bridges])
    return pooled[:, None] * (1 + deviations - pooled @ deviations)


def _kurtosis(run: Run) -> np.ndarray:
    """Zero for a constant, and infinite for what has overflowed."""
    m1, m2, m3, m4 = run.powers.mean(axis=1)
    variance = m2 - m1**2
    kurtosis = (m4 - 4 * m3 * m1 + 6 * m2 * m1**2 - 3 * m1**4) / variance**2
    is_constant = np.sqrt(variance.clip(0)) * run.spread <= LEAST_SPREAD * np.abs(run.center)
    return np.where(is_constant, 0.0, np.nan_to_num(kurtosis, nan=np.inf))
