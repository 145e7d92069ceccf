"""Simulation-based calibration (Talts and others 2018), which needs no reference.

Draw parameters from the prior and data given them. Those parameters are then one true draw
from that data's posterior, so their rank among a correct method's draws is uniform.
"""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesgauge.checks.result import Verdict
from bayesgauge.draws import read_draws
from bayesgauge.methods.registry import (
    LAPLACE_BY_NEWTON,
    METHODS,
    Method,
    MethodLike,
    resolve_methods,
)
from bayesgauge.methods.runs import Run
from bayesgauge.support import outputs
from bayesgauge.support.display import Section
from bayesgauge.support.progress import progress_bar
from bayesgauge.support.remote import run_tasks
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge.targets.target import Target
from bayesgauge_models.components.frame import EPSILON
from bayesgauge_models.core.arguments import Seed, derive_seed, resolve_seed, whole_number
from bayesgauge_models.core.capabilities import CanSimulate, simulator
from bayesgauge_models.core.layout import INDEPENDENT_CHAINS
from bayesgauge_models.core.limits import require_at_most

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FALSE_ALARM = 0.001
MAX_REPLICATES = 100_000
_MIN_REPLICATES_TO_PASS = 50
_MAX_SHARE_UNUSABLE = 0.05
RANK_DRAWS = 127
# Ranks among correlated draws pile up at the ends, just as those of a too narrow method do.
_MIN_ESS = 1.5 * RANK_DRAWS
_LENGTHS = (1, 4, 16)  # multiples of the draws asked for, tried in turn


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Verdict):
    """``verdict`` and ``message``; ``ranks`` (replicates, quantities), each from 0 to
    ``max_rank``; and a ``table`` of p-values for each quantity.

    >>> result = bg.sbc(bg.BetaBinomial(6, 9), "metropolis", replicates=5, progressbar=False)
    >>> list(result.ranks.columns), result.max_rank
    (['p', 'log likelihood'], 127)
    """

    verdict: str
    message: str
    ranks: pd.DataFrame
    table: pd.DataFrame
    random_seed: int
    max_rank: int = RANK_DRAWS

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot each quantity's rank ECDF minus the uniform one, and return the axes.

        >>> result = bg.sbc(bg.BetaBinomial(6, 9), "laplace", replicates=20, progressbar=False)
        >>> ax = result.plot()
        """
        return outputs.plot(self, ax)

    def _sections(self) -> list[Section]:
        return [f"{self.verdict}. {self.message}", self.table]


def sbc(
    model: AnyModel,
    method: MethodLike = "nuts",
    *,
    replicates: int = 200,
    draws: int = 250,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Calibration:
    """Test a method on ``replicates`` data sets simulated from the model's prior.

    Each is fitted with four chains of ``draws`` draws, and again with more if the ESS is too
    low to rank among. The test quantities are the parameters and the log likelihood. A correct
    method fails with probability 0.001 at most. "pass" means that no miscalibration was found,
    which 200 replicates ensure only for errors of about 0.4 sd or more.

    ``method`` is as in ``validate`` and ``executor`` as in ``benchmark``.
    Returns a ``Calibration``.

    >>> coin = bg.BetaBinomial(6, 9)
    >>> bg.sbc(coin, "metropolis", replicates=50, random_seed=1, progressbar=False).verdict
    'pass'
    """
    replicates = whole_number("replicates", replicates)
    require_at_most("replicates", replicates, MAX_REPLICATES, "Ask for fewer.")
    seed = resolve_seed(random_seed)
    chosen = list(resolve_methods(method).values())
    if len(chosen) > 1:
        raise ValueError("sbc takes one method. Call it once for each.")
    runner = LAPLACE_BY_NEWTON if chosen[0] is METHODS["laplace"] else chosen[0]
    draws = whole_number("draws", draws, minimum=(RANK_DRAWS + 1) // 4)
    model = simulator(snapshot(model))

    seeds = [derive_seed(seed, index) for index in range(replicates)]
    finished = run_tasks(partial(_run_replicate, model, runner, draws), seeds, executor)
    outcomes = dict(progress_bar("SBC", progressbar, "data sets", replicates, finished))
    errors = [outcome for outcome in outcomes.values() if isinstance(outcome, Exception)]
    if len(errors) == replicates:
        raise errors[0]
    done = {i: one for i, one in sorted(outcomes.items()) if isinstance(one, _Replicate)}
    ranks = pd.DataFrame(
        [outcome.ranks for outcome in done.values()],
        index=pd.Index(list(done), name="replicate"),
        columns=[*model.layout.names, "log likelihood"],
    )
    slow = sum(not outcome.mixed for outcome in done.values())
    table = _uniformity_tests(ranks)
    return Calibration(*_conclude(table, len(ranks), slow, errors), ranks, table, seed)


class _Replicate(NamedTuple):
    ranks: np.ndarray  # of each parameter, and last of the log likelihood
    mixed: bool


def _run_replicate(model: CanSimulate, method: Method, length: int, seed: int) -> _Replicate:
    """Simulate, fit and rank."""
    rng = np.random.default_rng(seed)
    true_theta, simulated = model.replicate(rng)
    target = Target(simulated)
    for multiple in _LENGTHS:
        run_seed = derive_seed(seed, multiple)
        run = Run.of(target.density, multiple * length, INDEPENDENT_CHAINS, run_seed, cores=1)
        own = [*model.layout.columns, *model.derived.names]
        draws = read_draws(method(target, run), model.layout, own)
        draws.require_unweighted("sbc")
        theta = draws.flat
        if not np.isfinite(theta).all():
            raise ValueError("The draws hold NaN or infinite values.")
        standard = draws.standardised(theta)
        if mixed := draws.effective_sizes(np.hstack([standard, standard**2]))[0].min() >= _MIN_ESS:
            break

    spaced = np.linspace(0, len(theta) - 1, RANK_DRAWS).round().astype(int)
    points = np.vstack([true_theta, theta[spaced]])
    log_likelihood = sum(terms.sum(axis=1) for terms in simulated.pointwise_log_likelihood(points))
    true, *drawn = np.column_stack([points, log_likelihood])
    # Ties, which a constant has with all its draws, are broken at random. So is a NaN's place.
    is_tied = np.isclose(drawn, true, rtol=8 * EPSILON, atol=0) | np.isnan(drawn + true)
    below = ((drawn < true) & ~is_tied).sum(axis=0)
    return _Replicate(below + rng.integers(is_tied.sum(axis=0) + 1), bool(mixed))


def _uniformity_tests(ranks: pd.DataFrame) -> pd.DataFrame:
    """Three tests for each quantity: for a shift, for a wrong width, and for any other shape."""
    count, values = len(ranks), ranks.to_numpy()
    scores = special.ndtri((np.arange(RANK_DRAWS + 1) + 0.5) / (RANK_DRAWS + 1))

    def z(statistic: np.ndarray) -> np.ndarray:
        gap = statistic[values].mean(axis=0) - statistic.mean()
        return gap / statistic.std() * np.sqrt(count)

    shift, width = z(scores), z(np.abs(stats.rankdata(scores) - (RANK_DRAWS + 2) / 2))
    cuts = np.array([2, 8, 16, 32, 48, 64, 80, 96, 112, 120, 126])[:, None]
    below, expected = (values[None] < cuts[..., None]).sum(axis=1), cuts / (RANK_DRAWS + 1)
    tails = np.minimum(
        stats.binom.cdf(below, count, expected), stats.binom.sf(below - 1, count, expected)
    )
    p_values = [
        2 * special.ndtr(-np.abs(shift)),
        2 * special.ndtr(-np.abs(width)),
        2 * len(cuts) * tails.min(axis=0),
    ]
    p_value = np.minimum(3 * np.min(p_values, axis=0), 1.0)
    return pd.DataFrame({"shift_z": shift, "width_z": width, "p_value": p_value}, ranks.columns)


def _conclude(
    table: pd.DataFrame, count: int, slow: int, errors: list[Exception]
) -> tuple[str, str]:
    total = count + len(errors)
    if len(errors) > _MAX_SHARE_UNUSABLE * total:
        first = f"{type(errors[0]).__name__}: {errors[0]}"
        return "inconclusive", f"The method failed on {len(errors)} of {total} data sets. {first}"
    if slow > _MAX_SHARE_UNUSABLE * total:
        return "inconclusive", f"The chains mixed too slowly on {slow} of {total} data sets."
    left_out = f" It failed to run on {len(errors)} more." if errors else ""
    # A parameter is easier to picture than the log likelihood, so it is named if it can be.
    p_values = table["p_value"]
    worst = (p_values[:-1] if p_values[:-1].min() * len(table) < FALSE_ALARM else p_values).idxmin()
    shift, width, p_value = table.loc[worst]
    if p_value * len(table) < FALSE_ALARM:
        if abs(shift) > abs(width):
            fault = "too low" if shift > 0 else "too high"
        else:
            fault = "too narrow" if width > 0 else "too wide"
        return "fail", (
            f"The ranks of {worst} are not uniform over {count} data sets (p = {p_value:.1g}): "
            f"its draws are {fault}.{left_out}"
        )
    if count < _MIN_REPLICATES_TO_PASS:
        remedy = f"use {_MIN_REPLICATES_TO_PASS} or more"
        return "inconclusive", f"{count} replicates are too few; {remedy}."
    return "pass", f"The ranks are consistent with uniform over {count} data sets.{left_out}"
