"""Does a Markov kernel leave the posterior unchanged? A test that needs no long chain.

Chains that start at true posterior draws must still be true posterior draws after any number
of steps, however badly they mix.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesgauge.checks.matching import reference_for
from bayesgauge.checks.result import Verdict
from bayesgauge.numerics.whitening import Whitening
from bayesgauge.references.reference import Reference
from bayesgauge.support.display import Section
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge.targets.density import Density
from bayesgauge.targets.target import Target
from bayesgauge_models.core.arguments import Seed, fraction, resolve_seed, whole_number
from bayesgauge_models.core.capabilities import HasDiscrete, HasPyMCForm, pymc_form
from bayesgauge_models.core.limits import require_draws_fit

type Transition = Callable[[np.ndarray, np.random.Generator], np.ndarray]

_COARSEST_REFERENCE = 0.05  # sds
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
    model: AnyModel,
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
    position`` on the Target's flat vector. Such a function may also be passed as it is.

    Returns a ``KernelCheck``. A correct kernel fails with probability ``false_alarm`` at most.

    >>> bg.check_kernel(bg.MetropolisHastings, bg.BetaBinomial(6, 9), random_seed=1).verdict
    'pass'
    """
    chains, steps = whole_number("chains", chains, minimum=100), whole_number("steps", steps)
    level = fraction("false_alarm", false_alarm) / _MAX_ROUNDS
    doubt = level ** (1 / _MAX_ROUNDS)
    rng = np.random.default_rng(resolve_seed(random_seed))
    model = snapshot(model)
    if isinstance(model, HasDiscrete):
        raise ValueError("check_kernel takes no model with discrete variables. Use bg.check.")
    target = Target(model)
    require_draws_fit(_LATER_ROUNDS_GROWTH * chains, 1, target.ndim)
    truth, density = reference_for(model, reference).parts, target.density
    transition = _transition(make_step, target, rng)

    for rounds in range(1, _MAX_ROUNDS + 1):
        drawn = truth.draws(chains if rounds == 1 else _LATER_ROUNDS_GROWTH * chains, rng)
        # The reference may hold the variables in another order, and others besides.
        [theta] = model.layout.flatten(truth.layout.to_dataset(drawn[None]))
        starts = model.unconstrain(theta)
        starts = starts[np.isfinite(starts).all(axis=1)]  # a draw can round onto a bound
        ends = starts.copy()
        for chain in range(len(ends)):
            for _ in range(steps):
                ends[chain] = transition(ends[chain].copy(), rng)
        before, after = model.constrain(starts), model.constrain(ends)
        moved = float((ends != starts).any(axis=1).mean())
        if not np.isfinite(after).all():
            table = pd.DataFrame({"p_value": [0.0]}, index=["finite"])
            return KernelCheck("fail", "The kernel returned NaN or infinity.", table, moved, rounds)
        table = _paired_tests(np.vstack([starts, ends]), density, float(truth.errors.max()))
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

    varies = _varies(before)
    # Unlike an sd, the interquartile range always exists.
    scale = stats.iqr(before[:, varies], axis=0, scale="normal")
    distance = np.sqrt(np.square((after - before)[:, varies] / scale).mean(axis=0))
    if moved < _MIN_SHARE_MOVED or distance.min() < _MIN_DISTANCE_MOVED:
        slowest = np.array(model.layout.names)[varies][distance.argmin()]
        message = (
            f"The chains hardly moved: {moved:.0%} of them did, and "
            f"{slowest} went {distance.min():.2g} sd. "
            "Give the kernel a scale that suits the posterior, or take more steps."
        )
        return KernelCheck("inconclusive" if moved else "fail", message, table, moved, rounds)
    if (coarseness := truth.errors.max()) > _COARSEST_REFERENCE:
        message = (
            f"No change was found, but the reference is good only to {coarseness:.2g} sd, which "
            "would hide one of that size. Give it a better reference."
        )
        return KernelCheck("inconclusive", message, table, moved, rounds)
    message = f"No change in the posterior was found, and {moved:.0%} of the chains moved."
    return KernelCheck("pass", message, table, moved, rounds)


def _varies(theta: np.ndarray) -> np.ndarray:
    return stats.iqr(theta, axis=0) > 1e-13 * np.abs(np.median(theta, axis=0))


def _paired_tests(free: np.ndarray, density: Density, reference_error: float) -> pd.DataFrame:
    """Test that each function has the same mean in both halves of ``free``: before and after.

    Ranks make the differences bounded, so that the normal approximation holds far into the tail.
    """
    theta, positions = density.model.constrain(free), density.to_textbook.inverse(free)
    cov = np.atleast_2d(np.cov(positions, rowvar=False))
    whitening = Whitening.of(positions.mean(axis=0), cov, np.diag(cov) > 0)
    whitened = whitening(positions)
    # Positions are better scaled than the parameters, but only those have names.
    slopes = np.linalg.solve(
        density.to_textbook.matrix.T, whitening.slopes / positions.std(0)[:, None]
    )
    names = replace(whitening, slopes=slopes * free.std(axis=0)[:, None]).names(
        density.model.unconstrained_names
    )
    columns = {}
    for i in np.flatnonzero(_varies(theta)).tolist():
        name = density.model.layout.names[i]
        columns[f"mean of {name}"] = theta[:, i]
        columns[f"spread of {name}"] = np.abs(theta[:, i] - np.median(theta[:, i]))
    for i in range(whitened.shape[1] if whitened.shape[1] > 1 else 0):
        columns[f"spread of whitened {names[i]}"] = np.abs(whitened[:, i])
        for j in range(max(0, i - 10), i):
            label = f"product of whitened {names[j]} and {names[i]}"
            columns[label] = whitened[:, i] * whitened[:, j]
    columns["mean log density"] = density.values(positions)

    ranks = stats.rankdata(np.column_stack(list(columns.values())), axis=0) / len(theta)
    before, after = np.split(ranks, 2)
    change = after - before
    z = change.sum(axis=0) / np.sqrt(np.maximum(np.square(change).sum(axis=0), 1e-300))
    # A correct kernel moves chains from an imperfect reference to the truth, by up to this much.
    excess = np.maximum(np.abs(z) - reference_error * np.sqrt(len(change)), 0.0)
    return pd.DataFrame(
        {"shift": change.mean(axis=0), "z": z, "p_value": 2 * special.ndtr(-excess)},
        index=list(columns),
    )


def _transition(
    make_step: Callable[..., Any], target: Target, rng: np.random.Generator
) -> Transition:
    if not callable(make_step):
        raise ValueError("make_step must be a function that builds the step, not the step itself.")
    parameters = inspect.signature(make_step).parameters
    required = [
        parameter.name
        for parameter in parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    is_a_builder = required in ([], ["model"], ["target"])
    if len(required) == 2 or (list(parameters)[1:2] == ["rng"] and not is_a_builder):
        return make_step
    if not isinstance(target.density.model, HasPyMCForm) and required == ["target"]:
        return make_step(target)
    with target.model as model:
        step = make_step(*[target if name == "target" else model for name in required[:1]])
    if isinstance(step, list | tuple):  # one for each variable, as pm.sample takes them
        from pymc.step_methods import CompoundStep

        step = CompoundStep(step)
    if not hasattr(step, "step"):
        return step

    step.setup_chain(rng.spawn(1)[0], 0, 1)
    step.stop_tuning()
    # A built-in model lists w first, but its PyMC form may have to declare the noise first.
    in_order = pymc_form(target.density.model).names_in_pymc
    names = [model.rvs_to_values[model[name]].name for name in in_order]
    like = model.initial_point(random_seed=0)
    edges = np.cumsum([like[name].size for name in names])[:-1]

    def transition(position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        pieces = dict(zip(names, np.split(position, edges), strict=True))
        point, _ = step.step({name: pieces[name].reshape(like[name].shape) for name in like})
        return np.concatenate([np.ravel(point[name]) for name in names])

    return transition
