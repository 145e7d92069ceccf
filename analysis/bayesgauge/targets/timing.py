"""What a density costs, by which a reference plans its effort."""

import timeit
from collections.abc import Callable

import numpy as np

_FAR_COSTLIER = 4.0
_NANOSECONDS_TIMED = 2e6
_MOST_POINTS_TIMED = 128


def nanoseconds_a_point(
    evaluate: Callable[[np.ndarray], object], point: np.ndarray, least: int = 2
) -> float:
    """Time a function of (points, size). The result is a power of two, so that plans repeat."""

    def timed(count: int, repeats: int) -> float:
        points = np.tile(point, (count, 1))
        return 1e9 * min(timeit.repeat(lambda: evaluate(points), number=1, repeat=repeats)) / count

    count = max(least, int(min(_NANOSECONDS_TIMED / timed(1, repeats=2), _MOST_POINTS_TIMED)))
    return float(2.0 ** round(np.log2(timed(count, repeats=5))))


def planned_cost(nominal: float, measured: float) -> float:
    """A nominal cost is the same on every machine, so it stands unless it is far too low.

    That happens with a scan, a Cholesky factor or a Python function.
    """
    return measured if measured > _FAR_COSTLIER * nominal else nominal
