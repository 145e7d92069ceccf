"""How much the draws are worth: ArviZ's diagnostics, and the faults that fool them."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from bayesgauge.draws.copies import row_codes
from bayesgauge.draws.draws import Draws
from bayesgauge.draws.series import bulk_ess_and_r_hat, ess_of_tails
from bayesgauge.draws.weights import pareto_k

_MIN_DRAWS_PER_CHAIN = 8
_GROUPS_OF_WALKERS = 4
_LEAST_SHARE_DISTINCT = 0.9
_MOVES_BEYOND_CHANCE = 20  # two honest chains never make so many all alike
_COLUMNS_TRIED = 16
_NEARLY_ALL = 0.99
_LEVEL_OF_EXCESS = 1e-4
_INDEPENDENT_COLUMNS = 4  # the most that are counted on, since parameters may be correlated


@np.errstate(all="ignore")
def diagnose(draws: Draws) -> pd.DataFrame:
    """One row for each parameter. Draws that never move get NaN, not ArviZ's full ESS."""
    mean = sd = mcse = bulk = tail = r_hat = np.full(draws.layout.size, np.nan)
    if np.isfinite(draws.theta).all():
        mean, sd = draws.by_parameter(lambda values: (draws.mean(values), draws.sd(values)))
        if draws.paths.shape[1] >= _MIN_DRAWS_PER_CHAIN:
            bulk, tail, r_hat = draws.by_parameter(partial(_mixing, draws))
            ess = draws.effective_sizes_of_parameters[0]
            mcse = np.where(np.isnan(bulk), np.nan, sd / np.sqrt(ess))
    table = pd.DataFrame(
        {"mean": mean, "sd": sd, "mcse": mcse, "ess_bulk": bulk, "ess_tail": tail, "r_hat": r_hat},
        draws.layout.names,
    )
    if draws.log_weights is not None:
        table["pareto_k"] = pareto_k(draws.log_weights)
    return table


def slowest_ess(draws: Draws, varies: np.ndarray) -> float:
    """The least ESS of the series behind any parameter's mean."""
    return float(draws.effective_sizes_of_parameters[1, varies].min())


def clump_size_between_chains(draws: Draws) -> float:
    """Find near copies by how far the chains' means differ, if the ESS cannot account for that.

    ArviZ sums autocorrelations until one is negative, so it misses a faint one that never ends.
    """
    varying = np.flatnonzero(np.ptp(draws.flat, axis=0))
    if draws.chains == 1 or not len(varying):
        return 1.0
    scores = draws.standardised(draws.flat[:, varying[:: math.ceil(len(varying) / _COLUMNS_TRIED)]])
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


def _mixing(draws: Draws, parameters: np.ndarray) -> np.ndarray:
    """Return the bulk ESS, the tail ESS and R-hat of each column."""
    values = draws.standardised(parameters)
    chains = _as_chains(values, draws)
    bulk, r_hat = bulk_ess_and_r_hat(chains)
    if draws.walkers == 1 and draws.weights is None:
        bulk, tail = draws.without_copies(bulk), draws.without_copies(ess_of_tails(chains, 0.05))
    else:
        ends = draws.quantile(values, [0.05, 0.95])
        bulk = draws.effective_sizes(values)[0]
        tail = np.min([draws.effective_sizes(1.0 * (values < end))[0] for end in ends], axis=0)
    return np.where(values.any(axis=0), [bulk, tail, r_hat], np.nan)


def _as_chains(values: np.ndarray, draws: Draws) -> np.ndarray:
    """At least two chains for R-hat: a lone chain is halved, and walkers form four groups."""
    groups = _GROUPS_OF_WALKERS * draws.chains if draws.walkers > 1 else max(draws.chains, 2)
    size, length = values.shape[1], len(values) // groups
    by_walker = values.T.reshape(size, draws.chains, -1, draws.walkers).swapaxes(2, 3)
    return by_walker.reshape(size, -1)[:, : groups * length].reshape(size, groups, length)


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
    paths = draws.paths.swapaxes(1, 2).reshape(chains * draws.walkers, -1, size)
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
