"""Splitting work so that its temporary arrays stay small."""

from collections.abc import Callable

import numpy as np

# 2 MB of float64 stays in cache, and is enough work to keep threads off the interpreter lock.
CELLS_IN_A_BATCH = 2**18
_CELLS_WORTH_SPLITTING = 2**21


def batch_size(cells_each: float) -> int:
    """Return how many items to take at once, if each needs ``cells_each`` numbers."""
    return max(1, int(CELLS_IN_A_BATCH / cells_each))


def batches(count: int, cells_each: float, least: int = 1) -> list[slice]:
    """Return consecutive slices that cover ``count`` such items, ``least`` or more at once."""
    size = max(least, batch_size(cells_each))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_points(function: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
    """Return ``function(points)``, for a map of the last axis that makes many whole copies."""
    if points.size <= _CELLS_WORTH_SPLITTING:
        return function(points)
    flat = points.reshape(-1, points.shape[-1])
    mapped = np.empty((len(flat), function(flat[:1]).shape[-1]))
    for at in batches(len(flat), flat.shape[1] * CELLS_IN_A_BATCH / _CELLS_WORTH_SPLITTING):
        mapped[at] = function(flat[at])
    return mapped.reshape(*points.shape[:-1], -1)


def map_rows(function: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
    """Apply a map of (points, size) to an array with any leading axes."""
    mapped = function(points.reshape(-1, points.shape[-1]))
    return mapped.reshape(*points.shape[:-1], mapped.shape[-1])
