"""log g and its gradient as a C function, for loops that are themselves machine code."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

_VECTOR = ctypes.POINTER(ctypes.c_double)
# It takes the size, the position, room for the gradient, room for the value, and its context.
# It returns zero, or anything else where there is no density. This is how nutpie calls a model.
C_GRADIENT = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_uint64, _VECTOR, _VECTOR, _VECTOR, ctypes.c_void_p
)


@dataclass(frozen=True, eq=False)
class GradientCode:
    """A ``C_GRADIENT`` function, which one thread at a time may call."""

    address: int
    context: int = 0
    owner: object = None  # whatever keeps those two addresses alive
    # An exception cannot pass through machine code, so the caller raises it afterwards.
    errors: list[BaseException] = field(default_factory=list)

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
