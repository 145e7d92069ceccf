"""How much the draws are worth: ArviZ's diagnostics, and the faults that fool them."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd
from scipy import special

from bayesgauge.draws.copies import row_codes
from bayesgauge.draws.draws import Draws
from bayesgauge.draws.series import bulk_ess_and_r_hat, ess_of_tails
from bayesgauge.draws.weights import pareto_k
from bayesgauge.support.threads import map_on_threads
from bayesgauge_models.core.batches import batches

_MIN_DRAWS_PER_CHAIN = 8
_GROUPS_OF_WALKERS = 4
_LEAST_SHARE_DISTINCT = 0.9
_MOVES_BEYOND_CHANCE = 20  # two honest chains never make so many all alike
_LEAST_COLUMNS = 16
_NEARLY_ALL = 0.99
_LEVEL_OF_EXCESS = 1e-4
_INDEPENDENT_COLUMNS = 4  # the most that are counted on, since parameters may be correlated


def diagnose(draws: Draws) -> pd.DataFrame:
    """One row for each parameter. Draws that never move get NaN, not ArviZ's full ESS."""
    table = pd.DataFrame(
        np.nan, draws.layout.names, ["mean", "sd", "mcse", "ess_bulk", "ess_tail", "r_hat"]
    )
    if np.isfinite(draws.theta).all():
        parts = [(table.iloc[at].copy(), draws.flat[:, at]) for at in _columns(draws)]
        table = pd.concat(map_on_threads(lambda part: _diagnosed(*part, draws), parts))
    if draws.log_weights is not None:
        table["pareto_k"] = pareto_k(draws.log_weights)
    return table


def slowest_ess(draws: Draws, varies: np.ndarray) -> float:
    """The least ESS of the series behind any parameter's mean."""
    each = [draws.effective_sizes(draws.flat[:, at])[1] for at in _columns(draws)]
    return float(np.hstack(each)[varies].min())


def clump_size_between_chains(draws: Draws) -> float:
    """Find near copies by how far the chains' means differ, if the ESS cannot account for that.

    ArviZ sums autocorrelations until one is negative, so it misses a faint one that never ends.
    """
    varying = np.flatnonzero(np.ptp(draws.flat, axis=0))
    if draws.chains == 1 or not len(varying):
        return 1.0
    scores = draws.standardised(draws.flat[:, varying[:: math.ceil(len(varying) / _LEAST_COLUMNS)]])
    values = draws.standardised(np.hstack([scores, np.abs(scores)]))
    own = np.split(values, draws.chains)
    means = [draws.chain(number).mean(own[number]) for number in range(draws.chains)]
    variance = np.var(means, axis=0, ddof=1) / draws.chains  # of the mean of all
    degrees = (draws.chains - 1) * min(values.shape[1], _INDEPENDENT_COLUMNS)
    limit = special.chdtri(degrees, _LEVEL_OF_EXCESS) / degrees
    if not variance.mean() * draws.count > limit:  # as little as independent draws differ
        return 1.0
    ess = draws.effective_sizes(values)[0]
    if not (excess := np.mean(variance * ess)) > limit:
        return 1.0
    return max(1.0, float(draws.independent_count * excess / np.median(ess)))


def _columns(draws: Draws) -> list[slice]:
    """With hundreds of parameters, a few copies of all the draws would fill the memory."""
    return batches(draws.layout.size, draws.count, least=_LEAST_COLUMNS)


@np.errstate(all="ignore")
def _diagnosed(table: pd.DataFrame, flat: np.ndarray, draws: Draws) -> pd.DataFrame:
    table["mean"], table["sd"] = draws.mean(flat), draws.sd(flat)
    moves = draws.standardised(flat).any(axis=0)
    if not moves.any() or draws.theta.shape[1] // draws.walkers < _MIN_DRAWS_PER_CHAIN:
        return table
    values = draws.standardised(flat[:, moves])
    chains = _as_chains(values, draws).transpose(2, 0, 1)
    ess = draws.effective_sizes(values)[0]
    bulk, table.loc[moves, "r_hat"] = bulk_ess_and_r_hat(chains)
    table.loc[moves, "mcse"] = table["sd"][moves] / np.sqrt(ess)
    if draws.walkers == 1 and draws.weights is None:
        table.loc[moves, "ess_bulk"] = draws.without_copies(bulk)
        table.loc[moves, "ess_tail"] = draws.without_copies(ess_of_tails(chains, 0.05))
    else:
        tails = [values < limit for limit in draws.quantile(values, [0.05, 0.95])]
        table.loc[moves, "ess_bulk"] = ess
        table.loc[moves, "ess_tail"] = np.min([draws.effective_sizes(1.0 * t)[0] for t in tails], 0)
    return table


def _as_chains(values: np.ndarray, draws: Draws) -> np.ndarray:
    """At least two chains for R-hat: a lone chain is halved, and walkers form four groups."""
    size = values.shape[1]
    chains = values.reshape(draws.chains, -1, size)
    if draws.walkers > 1:
        groups = _GROUPS_OF_WALKERS * len(chains)
        by_walker = chains.reshape(len(chains), -1, draws.walkers, size).swapaxes(1, 2)
        chains = by_walker.reshape(-1, size)[None]
    else:
        groups = 2 if len(chains) == 1 else len(chains)
    length = len(values) // groups
    return chains.reshape(-1, size)[: groups * length].reshape(groups, length, size)


def find_fault(draws: Draws, varies: np.ndarray) -> str | None:
    """Say why no Monte Carlo error can be trusted for these draws, if that is so.

    ``varies`` marks the parameters that should never have one value twice.
    """
    chains, _, size = draws.theta.shape
    if bad := int((~np.isfinite(draws.theta).all(axis=-1)).sum()):
        return f"{bad:,} of the {draws.count:,} draws hold NaN or infinite values"
    if draws.weights is not None:
        if draws.weights.max() > _NEARLY_ALL:
            return "one draw holds nearly all the weight, so the proposal is too narrow or far off"
        if not (shares := draws.weights.reshape(chains, -1).sum(axis=1)).all():
            return f"chain {np.argmin(shares)} has no weight"
    by_walker = draws.theta.reshape(chains, -1, draws.walkers, size).swapaxes(1, 2)
    paths = by_walker.reshape(chains * draws.walkers, -1, size)
    if paths.shape[1] < _MIN_DRAWS_PER_CHAIN:
        return f"the chains have only {paths.shape[1]} draws each"
    frozen = (np.ptp(paths, axis=1) == 0) & varies
    if frozen.any():
        path, parameter = np.argwhere(frozen)[0]
        kind = "chain" if draws.walkers == 1 else "walker"
        return f"{draws.layout.names[parameter]} never moves in {kind} {path}"
    if varies.any():
        repeat = _share_of_distinct_moves(draws) < _LEAST_SHARE_DISTINCT
    else:
        busy = paths[np.diff(paths, axis=1).any(axis=2).sum(axis=1) >= _MOVES_BEYOND_CHANCE]
        repeat = len({path.tobytes() for path in busy}) < len(busy)
    if repeat:
        return "the chains repeat each other or themselves (was one seed used for all?)"
    return None


def _share_of_distinct_moves(draws: Draws) -> float:
    """Runs of three points in a row almost never recur in honest chains of continuous draws."""
    paths = row_codes(draws.flat).reshape(draws.chains, -1, draws.walkers)
    moved = paths[:, 1:-1] != paths[:, 2:]
    runs = row_codes(np.stack([paths[:, :-2], paths[:, 1:-1], paths[:, 2:]], axis=-1)[moved])
    return len(np.unique(runs)) / len(runs) if len(runs) else 1.0
