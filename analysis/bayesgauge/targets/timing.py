"""What a density costs, by which a reference plans its effort."""

import timeit
from collections.abc import Callable

import numpy as np

_FAR_COSTLIER = 4.0
_NANOSECONDS_TIMED = 2e6
_MOST_POINTS_TIMED, _GROWTH = 2048, 4


def nanoseconds_a_point(evaluate: Callable[[np.ndarray], object], point: np.ndarray) -> float:
    """Time code whose cost cannot be counted. The result is a power of 4, so that plans repeat."""

    def timed(count: int, repeats: int) -> float:
        points = np.tile(point, (count, 1))
        return 1e9 * min(timeit.repeat(lambda: evaluate(points), number=1, repeat=repeats))

    # The cost of the call itself must be spread over many points, as it will be in use.
    count = 2
    while count < _MOST_POINTS_TIMED and timed(count, repeats=2) < _NANOSECONDS_TIMED:
        count *= _GROWTH
    return float(4.0 ** round(np.log2(timed(count, repeats=5) / count) / 2))


def planned_cost(nominal: float, actual: float) -> float:
    """A nominal cost, from the sizes of the model and its data, stands unless it is far too low."""
    return actual if actual > _FAR_COSTLIER * nominal else nominal
