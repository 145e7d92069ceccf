"""Running tasks on any ``concurrent.futures.Executor``, or on none."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, as_completed
from functools import lru_cache
from typing import Any

import cloudpickle


def run_tasks[T](
    work: Callable[[Any], T], tasks: Sequence[Any], executor: Executor | None
) -> Generator[tuple[int, T | Exception]]:
    """Yield each task's index with ``work(task)``, or what it raised, as soon as it is done.

    ``work`` travels by cloudpickle, so it may be a closure. Each worker unpacks it only once,
    and so keeps whatever it has compiled from one task to the next.
    """
    if executor is None:
        for index, task in enumerate(tasks):
            try:
                outcome: T | Exception = work(task)
            except Exception as error:
                outcome = error
            yield index, outcome
        return
    packed = cloudpickle.dumps(work)
    futures = {executor.submit(call_packed, packed, task): i for i, task in enumerate(tasks)}
    try:
        for future in as_completed(futures):
            failure = future.exception()
            yield futures[future], failure if isinstance(failure, Exception) else future.result()
    finally:
        for future in futures:
            future.cancel()


def call_packed(packed: bytes, task: Any) -> Any:
    return _unpacked(packed)(task)


@lru_cache(maxsize=4)
def _unpacked(packed: bytes) -> Callable[[Any], Any]:
    return cloudpickle.loads(packed)
