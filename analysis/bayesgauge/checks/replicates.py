"""One replicate of simulation-based calibration: simulate, fit, rank."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor

from bayesgauge.checks.mixing import effective_sizes
from bayesgauge.draws import read_draws
from bayesgauge.methods.laplace import has_proper_prior
from bayesgauge.methods.registry import Method
from bayesgauge.methods.runs import Run
from bayesgauge.targets.density import Density
from bayesgauge.targets.graph import NUMPY_MODE
from bayesgauge.targets.target import Target
from bayesgauge_models.arguments import derive_seed
from bayesgauge_models.base import Model
from bayesgauge_models.layout import INDEPENDENT_CHAINS

RANK_DRAWS = 127
# Ranks among correlated draws pile up at the ends, just as those of a too narrow method do.
_MIN_ESS = 1.5 * RANK_DRAWS
_LENGTHS = (1, 4, 16)


@dataclass(frozen=True, eq=False)
class Task:
    theta: np.ndarray
    observed: dict[str, np.ndarray]  # empty for a built-in model, which simulates its own
    seed: int


@dataclass(frozen=True, eq=False)
class Replicate:
    ranks: np.ndarray
    mixed: bool


def simulate(model: Any, count: int, seed: int) -> tuple[list[str], list[Task]]:
    """Return the parameters' names, and a task for each of ``count`` draws from the prior."""
    seeds = [derive_seed(seed, index) for index in range(count)]
    if isinstance(model, Model):
        theta = model._draw_prior(count, np.random.default_rng(seed))
        return model.names, [Task(row, {}, each) for row, each in zip(theta, seeds, strict=True)]
    density = Density.of(model)
    if not has_proper_prior(density) or model.potentials or not model.observed_RVs:
        raise ValueError(
            "sbc simulates from the model, so it needs proper priors, an observed variable and "
            "no pm.Potential."
        )
    variables = [*model.free_RVs, *model.observed_RVs]
    # One more than is needed, since pm.draw leaves out the leading axis of a single draw.
    drawn = dict(zip(variables, pm.draw(variables, count + 1, seed, mode=NUMPY_MODE), strict=True))
    tasks = [
        Task(
            np.concatenate([np.ravel(drawn[rv][index]) for rv in model.free_RVs]),
            {rv.name: np.asarray(drawn[rv][index]) for rv in model.observed_RVs},
            seeds[index],
        )
        for index in range(count)
    ]
    return density.layout.names, tasks


class Ranker:
    def __init__(self, model: Any, method: Method, draws: int) -> None:
        self._model, self._method, self._draws = model, method, draws

    def __call__(self, task: Task) -> Replicate:
        if isinstance(self._model, Model):
            density = Density.of(self._model.simulate(task.theta, derive_seed(task.seed, "data")))
        else:
            density = self._with_shared_observations.observing(task.observed)
        target = Target(density)
        for length in _LENGTHS:
            seed = derive_seed(task.seed, length)
            run = Run.of(density, length * self._draws, INDEPENDENT_CHAINS, seed, cores=1)
            draws = read_draws(self._method(target, run), density.layout)
            theta = draws.theta.reshape(draws.count, -1)
            if not np.isfinite(theta).all():
                raise ValueError("The draws hold NaN or infinite values.")
            squares = np.square(theta - theta.mean(axis=0))
            if mixed := effective_sizes(np.hstack([theta, squares]), draws)[0].min() >= _MIN_ESS:
                break

        spaced = np.linspace(0, len(theta) - 1, RANK_DRAWS).round().astype(int)
        points = np.vstack([task.theta, theta[spaced]])
        quantities = np.column_stack([points, _log_likelihood(density, points)])
        below, tied = (
            (quantities[1:] < quantities[0]).sum(0),
            (quantities[1:] == quantities[0]).sum(0),
        )
        return Replicate(below + np.random.default_rng(task.seed).integers(tied + 1), bool(mixed))

    @cached_property
    def _with_shared_observations(self) -> Density:
        """The model compiled once, with its observations as inputs."""
        shared = {
            rv: pytensor.shared(
                np.zeros(rv.shape.eval(mode=NUMPY_MODE), rv.dtype),
                name=f"simulated {rv.name}",
                shape=rv.type.shape,
            )
            for rv in self._model.observed_RVs
        }
        return Density.of(pm.observe(self._model, shared))


def _log_likelihood(density: Density, theta: np.ndarray) -> np.ndarray:
    if isinstance(density.model, Model):
        return density.model.log_likelihood(theta)
    evaluate = density.program.graph.log_likelihood
    return np.array([evaluate(position, *density.data) for position in density.unconstrain(theta)])
