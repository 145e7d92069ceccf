"""Our Metropolis-Hastings kernel as a PyMC step method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pymc.blocking import RaveledVars
from pymc.pytensorf import join_nonshared_inputs, make_shared_replacements
from pymc.step_methods.arraystep import ArrayStepShared
from pymc.step_methods.compound import Competence
from pymc.util import get_value_vars_from_user_vars
from pymc.vartypes import continuous_types
from pytensor.graph import Variable

from bayesgauge.methods.kernel import draw_moves, walk
from bayesgauge.methods.tuning import Tuning, Window, window_lengths
from bayesgauge.numerics.peak import rough_gaussian
from bayesgauge.targets.frontends.pymc_support.graph import Graph, flatten, starting_point
from bayesgauge_models.core.arguments import Seed

type Stats = dict[str, bool]


class MetropolisHastings(ArrayStepShared):
    """A step for ``pm.sample`` that moves all of ``vars`` at once: by default, every variable.

    It starts from the Laplace fit, if there is one, and refits its proposal during warm-up
    only. ``proposal`` and ``scale`` are as in ``bg.metropolis``, which runs the same kernel
    far faster. Each draw records ``accepted`` and ``independence``.

    >>> import pymc as pm
    >>> with bg.BetaBinomial(6, 9).to_pymc():
    ...     tree = pm.sample(200, step=bg.MetropolisHastings(), cores=1, chains=2, quiet=True)
    >>> tree.sample_stats["accepted"].shape
    (2, 200)
    """

    _position: np.ndarray

    name = "metropolis_hastings"
    default_blocked = True
    default_tune_steps = 2000
    stats_dtypes_shapes: ClassVar[dict[str, tuple[type, list[int]]]] = {
        "accepted": (bool, []),
        "independence": (bool, []),
    }

    def __init__(
        self,
        vars: Sequence[Variable] | None = None,
        *,
        proposal: str = "auto",
        scale: ArrayLike | None = None,
        model: pm.Model | None = None,
        rng: Seed = None,
        initial_point: dict[str, np.ndarray] | None = None,
        compile_kwargs: dict[str, object] | None = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        chosen = model.value_vars if vars is None else get_value_vars_from_user_vars(vars, model)
        variables = [variable for variable in model.value_vars if variable in chosen]
        point = starting_point(model)
        start = flatten([point[variable] for variable in variables])
        graph = Graph(model, {variable: point[variable].shape for variable in variables})
        if scale is None:
            data = {s: point[s] if s in point else s.get_value() for s in graph.sources}

            def derivatives(at: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
                height, gradient, hessian = graph.derivatives(data, at)
                return float(height), gradient, hessian

            def value(at: np.ndarray) -> float:
                return float(graph.value(data, at)[0])

            gaussian, _ = rough_gaussian(derivatives, value, start)
            self._first_tuning = Tuning.starting_at(gaussian, proposal)
        else:
            self._first_tuning = Tuning.textbook(scale, proposal, start, np.eye(len(start)))

        point = initial_point or {variable.name: value for variable, value in point.items()}
        shared = make_shared_replacements(point, variables, model)
        [log_density], position = join_nonshared_inputs(point, [model.logp()], variables, shared)
        with model:
            self._log_density = pm.compile([position], log_density, **(compile_kwargs or {}))
        self._log_density.trust_input = True
        super().__init__(variables, shared, blocked, rng)
        self._reset(self.default_tune_steps)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """PyMC calls this before each chain. Nothing learnt in one chain reaches the next."""
        super().setup_chain(rng, tune, draws)
        self._reset(tune)

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[Stats]]:
        """Take one step from ``point``, and return the new point and the step's statistics."""
        # The base class flattens in the point's order, and PyMC records in the order it gave.
        moved, stats = super().step({name: point[name] for name in (*self.var_names, *self.shared)})
        return {name: moved.get(name, point[name]) for name in point}, stats

    def astep(self, q0: RaveledVars) -> tuple[RaveledVars, list[Stats]]:
        """The same, on the flat vector of unconstrained values."""
        tuning, position = self._tuning, q0.data
        # The last log density still holds unless another step, or the caller, moved something.
        if self.shared or not np.array_equal(position, self._position):
            self._x, self._log_g = tuning.whiten(position), float(self._log_density(position))
        moves = draw_moves(1, len(position), tuning.step_size, tuning.independence, self.rng)
        path, log_g, accepted = np.empty((1, len(position))), np.empty(1), np.empty(1, bool)
        with np.errstate(invalid="ignore"):
            walk(self._at, position.dtype, self._x, self._log_g, moves, path, log_g, accepted)

        if accepted[0]:
            position = tuning.whitening(path[0]).astype(position.dtype)
        self._position, self._x, self._log_g = position.copy(), path[0], log_g[0]
        stats = {"accepted": accepted[0], "independence": moves.independent[0]}
        if self.tune and self._windows:
            self._learn(stats)
        return RaveledVars(position, q0.point_map_info), [stats]

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        """Any continuous variable will do."""
        return Competence.COMPATIBLE if var.dtype in continuous_types else Competence.INCOMPATIBLE

    def _at(self, x: np.ndarray, dtype: np.dtype) -> float:
        return float(self._log_density(self._tuning.whitening(x).astype(dtype)))

    def _reset(self, tune: int) -> None:
        self.tune, self._tuning, self._windows = True, self._first_tuning, window_lengths(tune)
        self._position = np.empty(0)
        self._history: list[tuple[np.ndarray, float, bool, bool]] = []

    def _learn(self, stats: Stats) -> None:
        self._history.append((self._x, self._log_g, stats["independence"], stats["accepted"]))
        if len(self._history) < self._windows[0]:
            return
        x, log_g, independent, accepted = map(np.array, zip(*self._history, strict=True))
        kinds = independent.astype(int)
        counts = np.bincount(kinds, minlength=2), np.bincount(kinds, accepted, minlength=2)
        self._tuning = self._tuning.after(Window(x[None], log_g[None], *counts))
        self._windows, self._history, self._position = self._windows[1:], [], np.empty(0)
