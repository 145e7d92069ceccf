"""Work on several threads, with results that do not depend on how many there are."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_MAX_THREADS = 8


def available_cores() -> int:
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return min(len(usable) or os.cpu_count() or 1, _MAX_THREADS)


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it loads a BLAS of its own, which must be found)

    _reuse_freed_memory()
    return ThreadpoolController()


def _reuse_freed_memory() -> None:
    """Freeing one large block makes glibc keep smaller ones, instead of mapping each afresh.

    Page faults otherwise take three quarters of the time of a batch of densities.
    """
    np.empty(30 * 2**20, dtype=np.uint8)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS's own threads slow small products down, and fight ours for the cores."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


def map_on_threads[T](
    function: Callable[[Any], T], items: Iterable[Any], cores: int | None = None
) -> list[T]:
    items = list(items)
    workers = min(cores or available_cores(), len(items))
    with single_threaded_blas():
        if workers <= 1:
            return list(map(function, items))
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(function, items))
