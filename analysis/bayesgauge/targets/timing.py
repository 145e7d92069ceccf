"""What a density costs, by which a reference plans its effort."""

import timeit
from collections.abc import Callable

import numpy as np

_FAR_COSTLIER = 4.0
_NANOSECONDS_TIMED = 2e6
_MOST_POINTS_TIMED = 128


def nanoseconds_a_point(evaluate: Callable[[np.ndarray], object], point: np.ndarray) -> float:
    """Time code whose cost cannot be counted. The result is a power of 4, so that plans repeat."""

    def timed(count: int, repeats: int) -> float:
        points = np.tile(point, (count, 1))
        return 1e9 * min(timeit.repeat(lambda: evaluate(points), number=1, repeat=repeats)) / count

    count = int(np.clip(_NANOSECONDS_TIMED / timed(1, repeats=2), 2, _MOST_POINTS_TIMED))
    return float(4.0 ** round(np.log2(timed(count, repeats=5)) / 2))


def planned_cost(nominal: float, actual: float) -> float:
    """A nominal cost, from the sizes of the model and its data, stands unless it is far too low."""
    return actual if actual > _FAR_COSTLIER * nominal else nominal
