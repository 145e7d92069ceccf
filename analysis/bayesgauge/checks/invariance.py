"""Does a Markov kernel leave the posterior unchanged? A test that needs no long chain.

Chains that start at true posterior draws must still be true posterior draws after any number
of steps, however badly they mix.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesgauge.checks.result import Verdict
from bayesgauge.display import Section
from bayesgauge.references.compute import as_reference
from bayesgauge.references.reference import Reference
from bayesgauge.targets.target import Target
from bayesgauge_models.arguments import Seed, fraction, resolve_seed, whole_number
from bayesgauge_models.limits import require_draws_fit

type Transition = Callable[[np.ndarray, np.random.Generator], np.ndarray]

# The sequential test of Gandy and Scott (2020), "Unit testing for MCMC and other Monte Carlo
# methods": a doubtful result is tried again on more chains, and judged less strictly.
_MAX_ROUNDS = 7
_LATER_ROUNDS_GROWTH = 4
# A kernel that hardly moves keeps any law unchanged, so it has not been tested.
_MIN_SHARE_MOVED = 0.05
_MIN_DISTANCE_MOVED = 0.02  # in posterior sds


@dataclass(frozen=True, eq=False, repr=False)
class KernelCheck(Verdict):
    """``verdict`` and ``message``; ``table`` of p-values; ``moved``, the share of chains that did.

    >>> bg.check_kernel(lambda: lambda x, rng: x, bg.BetaBinomial(6, 9), random_seed=1).moved
    0.0
    """

    verdict: str
    message: str
    table: pd.DataFrame
    moved: float
    rounds: int

    def _sections(self) -> list[Section]:
        return [f"{self.verdict}. {self.message}", self.table.nsmallest(5, "p_value")]


def check_kernel(
    make_step: Callable[..., Any],
    model: Any,
    *,
    reference: Reference | None = None,
    chains: int = 4000,
    steps: int = 5,
    false_alarm: float = 1e-5,
    random_seed: Seed = None,
) -> KernelCheck:
    """Start ``chains`` chains at true draws, take ``steps`` steps, and test that the law holds.

    ``make_step`` is called inside the PyMC model's context: with no argument or, if it requires
    one, with the ``pm.Model`` (or with a ``Target``, if the argument is named ``target``). It
    returns a PyMC step, whose tuning is then frozen, or a function ``(position, rng) ->
    position`` on the Target's flat vector. A correct kernel fails with probability
    ``false_alarm`` at most.

    >>> bg.check_kernel(bg.MetropolisHastings, bg.BetaBinomial(6, 9), random_seed=1).verdict
    'pass'
    """
    chains, steps = whole_number("chains", chains, minimum=100), whole_number("steps", steps)
    level = fraction("false_alarm", false_alarm) / _MAX_ROUNDS
    doubt = level ** (1 / _MAX_ROUNDS)
    rng = np.random.default_rng(resolve_seed(random_seed))
    target = Target(model)
    require_draws_fit(_LATER_ROUNDS_GROWTH * chains, 1, target.ndim)
    truth = as_reference(model if reference is None else reference)
    truth._require_drawable()
    transition, density = _transition(make_step, target, rng), target._density

    for rounds in range(1, _MAX_ROUNDS + 1):
        before = truth._draw(chains if rounds == 1 else _LATER_ROUNDS_GROWTH * chains, rng)
        starts = density.unconstrain(before)
        ends = starts.copy()
        for chain in range(len(ends)):
            for _ in range(steps):
                ends[chain] = transition(ends[chain].copy(), rng)
        before, after = density.constrain(starts), density.constrain(ends)
        moved = float((ends != starts).any(axis=1).mean())
        if not np.isfinite(after).all():
            table = pd.DataFrame({"p_value": [0.0]}, index=["finite"])
            return KernelCheck("fail", "The kernel returned NaN or infinity.", table, moved, rounds)
        table = _paired_tests(before, after, truth)
        p_value = table["p_value"].min() * len(table)
        if p_value <= level:
            worst = table["p_value"].idxmin()
            message = (
                f"The kernel does not leave the posterior unchanged: in {steps} steps, the "
                f"{worst} {'rose' if table['shift'][worst] > 0 else 'fell'} (p = {p_value:.1g})."
            )
            return KernelCheck("fail", message, table, moved, rounds)
        if p_value > doubt + level:
            break
        level /= doubt

    varies = truth.sd > 0
    distance = np.sqrt(np.square((after - before)[:, varies] / truth.sd[varies]).mean(axis=0))
    if moved < _MIN_SHARE_MOVED or distance.min() < _MIN_DISTANCE_MOVED:
        message = (
            f"The chains hardly moved: {moved:.0%} of them did, and "
            f"{np.array(truth.names)[varies][distance.argmin()]} went {distance.min():.2g} sd. "
            "Give the kernel a scale that suits the posterior, or take more steps."
        )
        return KernelCheck("inconclusive" if moved else "fail", message, table, moved, rounds)
    message = f"No change in the posterior was found, and {moved:.0%} of the chains moved."
    return KernelCheck("pass", message, table, moved, rounds)


def _paired_tests(before: np.ndarray, after: np.ndarray, truth: Reference) -> pd.DataFrame:
    """Test that each function has the same mean before and after.

    Ranks make the differences bounded, so that the normal approximation holds far into the tail.
    """
    theta = np.vstack([before, after])
    whitened = truth._whiten(theta)
    columns = {f"mean of {name}": theta[:, i] for i, name in enumerate(truth.names)}
    for i, name in enumerate(truth.names):
        columns[f"spread of {name}"] = np.abs(theta[:, i] - np.median(theta[:, i]))
    for i in range(whitened.shape[1] if whitened.shape[1] > 1 else 0):
        columns[f"spread of whitened coordinate {i + 1}"] = np.abs(whitened[:, i])
        for j in range(max(0, i - 10), i):
            label = f"product of whitened coordinates {j + 1} and {i + 1}"
            columns[label] = whitened[:, i] * whitened[:, j]
    if (log_density := truth._log_density(theta)) is not None:
        columns["mean log density"] = np.nan_to_num(log_density, nan=-np.inf)

    ranks = stats.rankdata(np.column_stack(list(columns.values())), axis=0) / len(theta)
    change = ranks[len(before) :] - ranks[: len(before)]
    z = change.sum(axis=0) / np.sqrt(np.maximum(np.square(change).sum(axis=0), 1e-300))
    return pd.DataFrame(
        {"shift": change.mean(axis=0), "z": z, "p_value": 2 * special.ndtr(-np.abs(z))},
        index=list(columns),
    )


def _transition(make_step: Callable[..., Any], target: Target, rng: Any) -> Transition:
    if not callable(make_step):
        raise ValueError("make_step must be a function that builds the step, not the step itself.")
    required = [
        parameter.name
        for parameter in inspect.signature(make_step).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    with target.model as model:
        step = make_step(*[target if name == "target" else model for name in required[:1]])
    if not hasattr(step, "step"):
        return step

    step.setup_chain(rng.spawn(1)[0], 0, 1)
    step.stop_tuning()
    # A built-in model lists w first, but its PyMC form may have to declare the noise first.
    order = target._density.layout.variables
    names = [model.rvs_to_values[model[variable.name]].name for variable in order]
    like = model.initial_point(random_seed=0)
    edges = np.cumsum([like[name].size for name in names])[:-1]

    def transition(position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        pieces = dict(zip(names, np.split(position, edges), strict=True))
        point, _ = step.step({name: pieces[name].reshape(like[name].shape) for name in like})
        return np.concatenate([np.ravel(point[name]) for name in names])

    return transition
