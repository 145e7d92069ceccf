"""The work done so far, in nominal seconds, so that plans and refusals are repeatable."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator

import numpy as np
from tqdm import tqdm

from bayesgauge.support.errors import UnreliableReferenceError
from bayesgauge.support.threads import map_on_threads

_JOBS_AT_ONCE = 8
_LOCK = threading.Lock()


class Work:
    """Seconds are those of one core. Past ``limit``, the reference is refused with ``excuse``."""

    def __init__(self, bar: tqdm | None = None) -> None:
        self._bar = bar
        self._nanoseconds = 0  # an integer, so that the order of threads does not matter
        self.limit, self.excuse = np.inf, ""

    @property
    def seconds(self) -> float:
        return self._nanoseconds / 1e9

    def begin(self, stage: str) -> None:
        if self._bar is not None:
            self._bar.set_description_str(f"Reference, {stage}", refresh=False)

    def spend(self, evaluations: int, nanoseconds_each: float) -> None:
        with _LOCK:
            self._nanoseconds += evaluations * int(nanoseconds_each)
            if self._bar is not None:
                self._bar.update(evaluations)
        if self.seconds > self.limit:
            raise UnreliableReferenceError(self.excuse)


def on_threads[T, R](function: Callable[[T], R], jobs: list[T]) -> Iterator[R]:
    """Yield the results in order, holding only a few at a time. Overflow is expected in tails."""

    def quietly(job: T) -> R:
        with np.errstate(all="ignore"):
            return function(job)

    for first in range(0, len(jobs), _JOBS_AT_ONCE):
        yield from map_on_threads(quietly, jobs[first : first + _JOBS_AT_ONCE])
