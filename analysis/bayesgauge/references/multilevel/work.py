"""The work done so far, in nominal seconds, so that plans and refusals are repeatable."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator

import numpy as np

from bayesgauge.references.parts import Request
from bayesgauge.references.reasons import Reason
from bayesgauge.support.budget import Budget
from bayesgauge.support.threads import map_on_threads

_JOBS_AT_ONCE = 8
_LOCK = threading.Lock()


def patience(request: Request) -> int:
    """An accuracy that was asked for is worth ten times the usual work."""
    return 1 if request.accuracy is None else 10


class Work:
    """Seconds are those of one core. Past ``limit``, the strategy gives up with ``reason``."""

    def __init__(self, budget: Budget | None = None) -> None:
        self._budget = budget or Budget()
        self._nanoseconds = 0  # an integer, so that the order of threads does not matter
        self.limit, self.reason = np.inf, ""

    @property
    def seconds(self) -> float:
        return self._nanoseconds / 1e9

    def spend(self, evaluations: int, nanoseconds_each: float) -> None:
        with _LOCK:
            self._nanoseconds += evaluations * int(nanoseconds_each)
        self._budget.spend(evaluations)
        if self.seconds > self.limit:
            raise Reason(self.reason)


def on_threads[T, R](function: Callable[[T], R], jobs: list[T]) -> Iterator[R]:
    """Yield the results in order, holding only a few at a time. Overflow is expected in tails."""

    def quietly(job: T) -> R:
        with np.errstate(all="ignore"):
            return function(job)

    for first in range(0, len(jobs), _JOBS_AT_ONCE):
        yield from map_on_threads(quietly, jobs[first : first + _JOBS_AT_ONCE])
