"""How much the draws are worth: ArviZ's diagnostics, and the faults that fool them."""

from __future__ import annotations

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayesgauge.draws import Draws

MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_DRAWS_PER_CHAIN = 8


def effective_sizes(values: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Return the ESS of each column's mean, and the ESS of the series it was estimated from.

    The two differ for an ensemble, whose walkers depend on each other: only the average over
    the walkers at each step is a Markov chain that ArviZ can measure.
    """
    chains = draws.theta.shape[0]
    series = standardised(values).T.reshape(values.shape[1], chains, -1, draws.walkers)
    averaged = series.mean(axis=-1)
    of_series = array_stats.ess(averaged, chain_axis=1, draw_axis=2, method="mean")
    if draws.walkers == 1:
        return of_series, of_series
    variance = averaged.var(axis=(1, 2))
    return of_series / np.where(variance > 0, variance, 1 / draws.walkers), of_series


def standardised(values: np.ndarray) -> np.ndarray:
    """ArviZ takes any range under 1e-15 for a constant, so it only sees columns of unit sd."""
    centred = values - values.mean(axis=0)
    largest = np.abs(centred).max(axis=0)
    centred /= np.where(largest > 0, largest, 1.0)
    return centred / np.where(largest > 0, centred.std(axis=0), 1.0)


def diagnose(draws: Draws, names: list[str]) -> pd.DataFrame:
    """One row for each parameter. Draws that never move get NaN, not ArviZ's full ESS."""
    flat = draws.theta.reshape(-1, len(names))
    table = pd.DataFrame(
        np.nan, index=names, columns=["mean", "sd", "mcse", "ess_bulk", "ess_tail", "r_hat"]
    )
    if not np.isfinite(flat).all():
        return table
    table["mean"], table["sd"] = flat.mean(axis=0), flat.std(axis=0)
    moves = np.ptp(flat, axis=0) > 0
    if not moves.any() or draws.theta.shape[1] // draws.walkers < MIN_DRAWS_PER_CHAIN:
        return table
    values = standardised(flat[:, moves])
    chains = _as_chains(values, draws)
    ess = effective_sizes(values, draws)[0]
    axes = {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(all="ignore"):
        table.loc[moves, "r_hat"] = array_stats.rhat(chains, method="rank", **axes)
    table.loc[moves, "mcse"] = table["sd"][moves] / np.sqrt(ess)
    if draws.walkers == 1:
        table.loc[moves, "ess_bulk"] = array_stats.ess(chains, method="bulk", **axes)
        table.loc[moves, "ess_tail"] = array_stats.ess(chains, method="tail", prob=0.05, **axes)
    else:
        tails = [values < limit for limit in np.quantile(values, [0.05, 0.95], axis=0)]
        table.loc[moves, "ess_bulk"] = ess
        table.loc[moves, "ess_tail"] = np.min(
            [effective_sizes(1.0 * t, draws)[0] for t in tails], 0
        )
    return table


def _as_chains(values: np.ndarray, draws: Draws) -> np.ndarray:
    """At least two chains for R-hat: a lone chain is halved, and walkers form four groups."""
    size = values.shape[1]
    chains = values.reshape(draws.theta.shape)
    if draws.walkers > 1:
        groups = 4 * len(chains)
        by_walker = chains.reshape(len(chains), -1, draws.walkers, size).swapaxes(1, 2)
        chains = by_walker.reshape(-1, size)[None]
    else:
        groups = 2 if len(chains) == 1 else len(chains)
    length = len(values) // groups
    return chains.reshape(-1, size)[: groups * length].reshape(groups, length, size)


def find_fault(draws: Draws, names: list[str], varies: np.ndarray) -> str | None:
    """Say why no Monte Carlo error can be trusted for these draws, if that is so."""
    chains, _, size = draws.theta.shape
    if bad := int((~np.isfinite(draws.theta).all(axis=-1)).sum()):
        return f"{bad:,} of the {draws.count:,} draws hold NaN or infinite values"
    by_walker = draws.theta.reshape(chains, -1, draws.walkers, size).swapaxes(1, 2)
    paths = by_walker.reshape(chains * draws.walkers, -1, size)
    if paths.shape[1] < MIN_DRAWS_PER_CHAIN:
        return f"the chains have only {paths.shape[1]} draws each"
    frozen = (np.ptp(paths, axis=1) == 0) & varies
    if frozen.any():
        path, parameter = np.argwhere(frozen)[0]
        kind = "chain" if draws.walkers == 1 else "walker"
        return f"{names[parameter]} never moves in {kind} {path}"
    if _share_of_distinct_moves(paths) < 0.9:
        return "the chains repeat each other or themselves (was one seed used for all?)"
    return None


def _share_of_distinct_moves(paths: np.ndarray) -> float:
    """Runs of three points in a row almost never recur in honest chains of continuous draws."""
    flat = standardised(paths.reshape(-1, paths.shape[-1]))
    points = (flat * np.sqrt(np.arange(2, 2 + flat.shape[1]))).sum(axis=1).reshape(paths.shape[:2])
    moved = points[:, 1:-1] != points[:, 2:]
    runs = (points[:, :-2] + np.pi * points[:, 1:-1] + np.sqrt(59) * points[:, 2:])[moved]
    return len(np.unique(runs)) / len(runs) if len(runs) else 1.0
