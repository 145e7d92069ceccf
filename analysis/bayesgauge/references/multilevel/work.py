"""The work done so far, in the nominal time of ``numerics.integrand``."""

import threading

import numpy as np

from bayesgauge.references.reasons import Reason
from bayesgauge.support.budget import current_budget

_LOCK = threading.Lock()


class Work:
    """Past ``limit`` seconds, the strategy gives up with ``reason``."""

    def __init__(self) -> None:
        self._nanoseconds = 0  # an integer, so that the order of threads does not matter
        self.limit, self.reason = np.inf, ""

    @property
    def seconds(self) -> float:
        return self._nanoseconds / 1e9

    def spend(self, evaluations: int, nanoseconds_each: float) -> None:
        with _LOCK:
            self._nanoseconds += evaluations * int(nanoseconds_each)
        current_budget().spend(evaluations)
        if self.seconds > self.limit:
            raise Reason(self.reason)


def slices(count: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]
