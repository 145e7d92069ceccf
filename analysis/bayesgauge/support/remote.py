"""Running tasks on any ``concurrent.futures.Executor``, or on none."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, as_completed
from functools import lru_cache, partial
from typing import cast

import cloudpickle

from bayesgauge.support.threads import settings_restored


def run_tasks[Task, T](
    work: Callable[[Task], T], tasks: Sequence[Task], executor: Executor | None
) -> Generator[tuple[int, T | Exception]]:
    """Yield each task's index with ``work(task)``, or what it raised, as soon as it is done.

    ``work`` travels by cloudpickle, so it may be a closure. Each worker unpacks it only once,
    and so keeps whatever it has compiled from one task to the next.
    """
    if executor is None:
        for index, task in enumerate(tasks):
            yield index, _outcome(partial(work, task))
        return
    packed = cloudpickle.dumps(work)
    with settings_restored():
        futures = {executor.submit(_call_packed, packed, task): i for i, task in enumerate(tasks)}
        try:
            for future in as_completed(futures):
                yield futures[future], cast(T, _outcome(future.result))
        finally:
            for future in futures:
                future.cancel()


def _outcome[T](call: Callable[[], T]) -> T | Exception:
    try:
        return call()
    except Exception as error:  # which includes the CancelledError of a cancelled task
        return error


def _call_packed(packed: bytes, task: object) -> object:
    return _unpacked(packed)(task)


@lru_cache(maxsize=4)
def _unpacked(packed: bytes) -> Callable[[object], object]:
    return cloudpickle.loads(packed)
