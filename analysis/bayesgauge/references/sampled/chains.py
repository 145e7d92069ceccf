"""Markov chains that run the compiled kernel, each with its own random numbers."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesgauge.references.sampled.kernel import (
    Callback,
    JointMoves,
    Metric,
    Trajectories,
    advance,
    marginal_value,
)
from bayesgauge.support.budget import current_budget
from bayesgauge.support.threads import map_on_threads
from bayesgauge.targets.density import Density
from bayesgauge.targets.gradients import C_GRADIENT, GradientCode

_SECONDS_IN_A_CALL = 0.25  # machine code notices neither an interrupt nor the time


class Kernel(NamedTuple):
    metric: Metric
    trajectories: Trajectories
    moves: JointMoves

    def but(self, **changes: float) -> Kernel:
        """Return it with other settings of the trajectories."""
        return self._replace(trajectories=self.trajectories._replace(**changes))  # type: ignore[arg-type]


@dataclass(eq=False)
class Chain:
    position: np.ndarray
    rng: np.random.Generator


class Stretch(NamedTuple):
    """Successive draws of one chain."""

    positions: np.ndarray  # (draws, size)
    gradients: np.ndarray
    values: np.ndarray  # log g
    step_size: float  # at the end
    calls: int
    accepted: np.ndarray  # for each joint move


class Runner:
    """Runs chains of one density, on every core if its gradient is machine code."""

    def __init__(self, density: Density) -> None:
        self.density, self._budget = density, current_budget()
        self._idle: list[GradientCode] = []
        self._idle.append(self._borrow())
        self._seconds_a_call = _SECONDS_IN_A_CALL
        # Threads that call back into Python would only wait for each other.
        self._cores = 1 if isinstance(self._idle[0].owner, C_GRADIENT) else None

    def each[T, R](self, function: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
        return map_on_threads(function, jobs, self._cores)

    def run(self, chain: Chain, kernel: Kernel, draws: int) -> Stretch:
        """Move ``chain`` on. How the work is split into calls does not change the draws."""
        positions, gradients = np.empty((2, draws, self.density.size))
        values, accepted = np.empty(draws), np.zeros(len(kernel.moves.repeats), dtype=np.int64)
        code, calls, done = self._borrow(), np.zeros(1, dtype=np.int64), 0
        callback = _callback(code, calls)
        plan = kernel.trajectories
        cost = plan.thin * min(1 + plan.duration / plan.step_size, plan.most_steps)
        while done < draws:
            count = max(int(_SECONDS_IN_A_CALL / self._seconds_a_call / cost), 1)
            at, started, before = slice(done, done + count), time.perf_counter(), int(calls[0])
            room = positions[at], gradients[at], values[at], accepted
            kernel = kernel.but(
                step_size=advance(callback, *kernel, chain.rng, chain.position, *room)
            )
            if code.errors:
                raise code.errors[0]
            self._seconds_a_call = (time.perf_counter() - started + 1e-6) / (calls[0] - before)
            self._budget.spend(int(calls[0]) - before)
            done += count
        self._idle.append(code)
        step_size = kernel.trajectories.step_size
        return Stretch(positions, gradients, values, step_size, int(calls[0]), accepted)

    def gradients(self, positions: np.ndarray) -> np.ndarray:
        """Return the gradient at (points, size), or NaN where there is no density."""
        values, gradients = (code := self._borrow()).evaluate(positions)
        self._idle.append(code)
        self._budget.spend(len(positions))
        return np.where(np.isfinite(values)[:, None], gradients, np.nan)

    def marginal_values(self, moves: JointMoves, move: int, points: np.ndarray) -> list[float]:
        callback = _callback(code := self._borrow(), np.zeros(1, dtype=np.int64))
        values = [marginal_value(callback, moves, move, point.copy()) for point in points]
        self._idle.append(code)
        return values

    def _borrow(self) -> GradientCode:
        try:
            return self._idle.pop()
        except IndexError:  # there is none yet, or other threads have them
            density = self.density
            return density.gradient_code() or GradientCode.calling(density.value_and_gradient)


def _callback(code: GradientCode, calls: np.ndarray) -> Callback:
    return Callback(C_GRADIENT(code.address), code.context, np.empty(1), calls)
