"""The part of a benchmark that runs on a worker: compile, then sample against the clock."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

import xarray as xr

from bayesgauge.methods.registry import Method
from bayesgauge.methods.runs import Run
from bayesgauge.support.threads import ONE_BLAS_THREAD
from bayesgauge.targets.target import Target
from bayesgauge_models.core.arguments import derive_seed
from bayesgauge_models.core.snapshot import Snapshot

_PRIMING_DRAWS = 50


class Job(NamedTuple):
    problem: str
    method: str
    repeat: int


@dataclass(frozen=True, eq=False)
class Timed:
    """``failure`` is set, and ``draws`` is not, if the method raised or ran out of time."""

    draws: xr.DataTree | None = None
    seconds: float = float("nan")
    compile_seconds: float = float("nan")
    failure: str | None = None
    timed_out: bool = False


def _timed(method: Method, target: Target, run: Run) -> tuple[xr.DataTree, float]:
    """Every method gets the same threads: BLAS has one for each chain."""
    with ONE_BLAS_THREAD:
        started = time.perf_counter()
        return method(target, run), time.perf_counter() - started


class Timer:
    def __init__(
        self,
        models: dict[str, Snapshot],
        methods: dict[str, Method],
        draws: dict[str, int],
        chains: int,
        seed: int,
    ) -> None:
        self._models, self._methods, self._draws = models, methods, draws
        self._chains, self._seed = chains, seed
        # A Target counts calls, so each thread has its own.
        self._prepared: dict[tuple[int, str, str], tuple[Target, float]] = {}

    def __call__(self, job: Job) -> Timed:
        try:
            target, compile_seconds = self.prepare(job)
            seed = derive_seed(self._seed, *job)
            run = Run.of(target.density, self._draws[job.method], self._chains, seed)
            draws, seconds = _timed(self._methods[job.method], target, run)
            return Timed(draws, seconds, compile_seconds)
        except Exception as error:
            return Timed(failure=f"{type(error).__name__}: {error}")

    def prepare(self, job: Job) -> tuple[Target, float]:
        """Pay the costs that only a first call has, so that every repeat is a second call."""
        key = threading.get_ident(), job.problem, job.method
        if key not in self._prepared:
            started, spent = time.perf_counter(), 0.0
            target, method = Target(self._models[job.problem]), self._methods[job.method]
            if method.is_built_in:
                run = Run.of(target.density, _PRIMING_DRAWS, self._chains, 0)
                _timed(method, target, run)
                # A second call is paid for too, and shows how much of the first will recur.
                spent = 2 * _timed(method, target, run)[1]
            else:
                [start] = target.starting_points(1, random_seed=0)
                target.log_density(start)
                target.log_density([start, start])
                if target.density.has_gradient:
                    target.gradient(start)
            self._prepared[key] = target, max(time.perf_counter() - started - spent, 0.0)
        return self._prepared[key]
