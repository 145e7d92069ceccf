"""The time that a reference may take, and the work that it has done.

Work is counted in evaluations of the density. The clock decides only whether to give up.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

from bayesgauge.support.progress import progress_bar


class OutOfTime(Exception):
    """It passes through every strategy, and is then turned into a refusal."""


class Budget:
    def __init__(self, seconds: float = float("inf"), bar: tqdm | None = None) -> None:
        self.stage = "starting"
        self.error, self.reached = float("inf"), ""  # so far, in posterior sds and in words
        self._seconds, self._started, self._bar = seconds, time.monotonic(), bar

    @property
    def seconds_left(self) -> float:
        return self._seconds - self.seconds_used

    @property
    def seconds_used(self) -> float:
        return time.monotonic() - self._started

    @property
    def share_used(self) -> float:
        return self.seconds_used / self._seconds

    def close(self) -> None:
        """A reference may hold on to it, and do more work later."""
        self._seconds, self._bar = float("inf"), None

    def begin(self, stage: str) -> None:
        self.stage = stage
        if self._bar is not None:
            self._bar.set_description_str(f"Reference, {stage}", refresh=False)

    def reach(self, error: float, words: str) -> None:
        self.error, self.reached = error, words
        if self._bar is not None:
            self._bar.set_postfix_str(f"error {error:.2g} sd" if words else "", refresh=False)

    def spend(self, evaluations: int) -> None:
        if self._bar is not None:
            with self._bar.get_lock():
                self._bar.update(evaluations)
        if self.seconds_left < 0:
            raise OutOfTime


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


@contextmanager
def time_limit(seconds: float, has_bar: bool) -> Iterator[Budget]:
    """Set the budget that ``current_budget`` returns, anywhere on this thread."""
    with progress_bar("Reference", has_bar) as bar:
        budget = Budget(seconds, bar)
        token = _current.set(budget)
        try:
            yield budget
        finally:
            _current.reset(token)
            budget.close()


def current_budget() -> Budget:
    return _current.get() or Budget()
