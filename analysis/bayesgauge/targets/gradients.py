"""A gradient as a C function, for loops that are machine code; and whether it is right."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bayesgauge.numerics.differences import Values

_VECTOR = ctypes.POINTER(ctypes.c_double)
# It takes the size, the position, room for the gradient, room for the value, and its context.
# It returns zero, or anything else where there is no density. This is how nutpie calls a model.
C_GRADIENT = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_uint64, _VECTOR, _VECTOR, _VECTOR, ctypes.c_void_p
)
_BY_ADDRESSES = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)

# A gradient is tried this far from the start, which may itself be a peak or a corner.
_DISTANCES = (1e-3, 0.1, 1.0)
_STEPS = np.logspace(-3, -7, 5)  # relative, since the units are unknown
_GROUPS = 16
_ROUNDING, _CLOSE = 1e-15, 1e-4  # both relative: of a log density, and of a slope that is right


@dataclass(frozen=True, eq=False)
class GradientCode:
    """A ``C_GRADIENT`` function, which one thread at a time may call."""

    address: int
    context: int = 0
    owner: object = None  # whatever keeps those two addresses alive
    # An exception cannot pass through machine code, so the caller raises it afterwards.
    errors: list[BaseException] = field(default_factory=list)

    def evaluate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Call it from Python at (points, size). Return the values and the gradients."""
        positions, function = np.array(positions, float, order="C"), _BY_ADDRESSES(self.address)
        values, gradients = np.full(len(positions), -np.inf), np.zeros(positions.shape)
        x, gradient, value = (each.ctypes.data for each in (positions, gradients, values))
        size, row = positions.shape[1], positions.shape[1] * positions.itemsize
        for i in range(len(positions)):
            function(
                size, x + i * row, gradient + i * row, value + i * values.itemsize, self.context
            )
        if self.errors:
            raise self.errors[0]
        return np.where(values < np.inf, values, -np.inf), gradients

    @classmethod
    def calling(cls, function: Callable[[np.ndarray], tuple[float, np.ndarray]]) -> GradientCode:
        """Wrap a Python function that returns the value and the gradient."""
        errors: list[BaseException] = []

        def evaluate(size, position, gradient, value, context):  # type: ignore[no-untyped-def]
            try:
                if not errors:
                    value[0], slope = function(np.ctypeslib.as_array(position, (size,)).copy())
                    np.ctypeslib.as_array(gradient, (size,))[:] = slope
                    return int(not np.isfinite(value[0] + slope.sum()))
            except BaseException as error:
                errors.append(error)
            return 1

        callback = C_GRADIENT(evaluate)
        return cls(ctypes.cast(callback, ctypes.c_void_p).value or 0, 0, callback, errors)


def wrong_slope(
    values: Values, gradient: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray
) -> tuple[int, float, float] | None:
    """Return a coordinate where the gradient is wrong, with its slope and that of differences.

    Many coordinates are moved together, and only a group that is wrong is split up.
    """
    rng, size = np.random.default_rng(0), len(start)
    for distance in _DISTANCES:
        # Differences are wrong beside a corner, so a fault must show at both of two points.
        points = start + distance * rng.uniform(0.5, 1, (2, size)) * rng.choice([-1, 1], size)
        if not np.isfinite(heights := values(points)).all():
            continue
        slopes = [gradient(point)[1] for point in points]
        lengths = (1 + np.abs(points[0])) * rng.choice([-1, 1], size)
        suspects = np.array_split(np.arange(size), min(size, _GROUPS))
        while suspects:
            group, direction = suspects.pop(0), np.zeros(size)
            direction[group] = lengths[group]
            for point, height, slope in zip(points, heights, slopes, strict=True):
                claimed = slope[group] @ lengths[group]
                if (found := _contradiction(values, point, height, direction, claimed)) is None:
                    break
            if found is not None and len(group) == 1:
                return int(group[0]), claimed / direction.sum(), found / direction.sum()
            if found is not None:
                suspects[:0] = np.array_split(group, 2)
    return None


def _contradiction(
    values: Values, point: np.ndarray, height: float, direction: np.ndarray, claimed: float
) -> float | None:
    """The slope by differences, if two lengths of step agree on it and none gives ``claimed``."""
    moves = _STEPS[:, None] * direction
    with np.errstate(invalid="ignore"):
        slopes = (values(point + moves) - values(point - moves)) / (2 * _STEPS)
        errors = np.abs(np.diff(slopes)) + _ROUNDING * (1 + abs(height)) / _STEPS[1:]
    best = np.nan_to_num(errors, nan=np.inf).argmin()
    is_beyond_error = abs(slopes[best + 1] - claimed) > 10 * errors[best]
    is_confirmed = np.isclose(slopes, claimed, rtol=_CLOSE, atol=0).any()
    return float(slopes[best + 1]) if is_beyond_error and not is_confirmed else None
