"""Work on several threads, with results that do not depend on how many there are.

Warning filters, log levels and BLAS's thread count belong to the whole process. Threads that
each saved and restored them would restore each other's changes, so they share one change.
"""

import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import copy_context
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

_MAX_THREADS = 8
_LARGE_BLOCK_BYTES = 30 * 2**20  # just under the most to which glibc raises its threshold


class ProcessWide:
    """A context that the first thread in sets up, and the last thread out takes down."""

    def __init__(self, context: Callable[[], AbstractContextManager[object]]) -> None:
        self._context, self._stack = context, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._context())
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it loads a BLAS of its own, which must be found)

    # Freeing one large block makes glibc keep smaller ones, instead of mapping each afresh.
    # Page faults otherwise take three quarters of the time of a batch of densities.
    np.empty(_LARGE_BLOCK_BYTES, dtype=np.uint8)
    return ThreadpoolController()


@contextmanager
def _messages_restored() -> Iterator[logging.Logger]:
    logger = logging.getLogger("pymc")
    level = logger.level
    try:
        with warnings.catch_warnings():
            yield logger
    finally:
        logger.setLevel(level)


@contextmanager
def settings_restored() -> Iterator[None]:
    """Put the settings back afterwards, whatever other libraries' threads did to them."""
    with _messages_restored(), _libraries().limit():
        yield


@contextmanager
def _muted() -> Iterator[None]:
    with _messages_restored() as logger:
        logger.setLevel(logging.CRITICAL)
        warnings.simplefilter("ignore")
        yield


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    limiter = _libraries().limit(limits=1, user_api="blas")
    # threadpoolctl ignores other threads until the one that set a limit leaves a ``with``
    # block. Another may have to lift this limit, so leave an empty one now.
    with _libraries().limit():
        pass
    try:
        yield
    finally:
        with limiter:
            pass


# For other libraries' samplers and optimisers, whose failures we detect and report ourselves.
MUTED = ProcessWide(_muted)
# BLAS's own threads slow small products down, and compete with ours for the cores.
ONE_BLAS_THREAD = ProcessWide(_one_blas_thread)


def available_cores() -> int:
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return min(len(usable) or os.cpu_count() or 1, _MAX_THREADS)


def map_on_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], cores: int | None = None
) -> list[R]:
    items = list(items)
    workers = min(cores or available_cores(), len(items))
    with ONE_BLAS_THREAD:
        if workers <= 1:
            return list(map(function, items))
        context = copy_context()  # so that a job sees np.errstate and the time limit
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(lambda item: context.copy().run(function, item), items))
