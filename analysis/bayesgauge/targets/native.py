"""The log density as machine code, for loops that call it once a step.

This is the one module that relies on internals: PyTensor's ``vm.jit_fn``, and the C interface
by which nutpie calls a model. Every input travels in one float64 ``context`` array, so the
code has one signature and is compiled once for a family of models, whatever the data.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import types
from pytensor.graph import clone_replace

from bayesgauge.targets.graph import COMPILING, Graph

_VECTOR = types.float64[::1]
_POINTER = types.CPointer(types.float64)
LOG_DENSITY = types.float64(_VECTOR, _VECTOR)


def pack(arrays: list[np.ndarray]) -> np.ndarray:
    """Return a context: its length, then each array's start, stop and shape, then the values."""
    header: list[int] = []
    stop = _header_length([array.ndim for array in arrays])
    for array in arrays:
        header += [stop, stop + array.size, *array.shape]
        stop += array.size
    integers = np.array([stop, *header], dtype=np.int64).view(np.float64)
    return np.concatenate([integers, *(array.ravel() for array in arrays)], dtype=np.float64)


def _header_length(ranks: list[int]) -> int:
    return 1 + sum(2 + rank for rank in ranks)


def _unpack(values: Any, header: Any, like: list[Any]) -> list[Any]:
    arrays, at = [], 1
    for variable in like:
        start, stop = header[at], header[at + 1]
        array = values[start:stop] if variable.ndim else values[start]
        if variable.ndim > 1:
            array = array.reshape([header[at + 2 + axis] for axis in range(variable.ndim)])
        arrays.append(variable.type.filter_variable(array.astype(variable.dtype)))
        at += 2 + variable.ndim
    return arrays


class Native:
    """log g at position = center + root x, the context being ``pack([center, root, *data])``."""

    def __init__(self, graph: Graph) -> None:
        self.size = graph.size
        self._x = pt.tensor("x", shape=(graph.size,), dtype="float64")
        self._values, self._header = pt.dvector("values"), pt.lvector("header")
        like = [pt.dvector(), pt.dmatrix(), *graph.inputs]
        center, root, *data = _unpack(self._values, self._header, like)
        position = pt.specify_shape(center + root @ self._x, graph.size)
        replacements = {graph.position: position, **dict(zip(graph.inputs, data, strict=True))}
        self._log_density = clone_replace(graph.log_density, replacements)

    @cached_property
    def log_density(self) -> Any:
        """A numba function (x, context) -> log g."""
        compiled = self._compile([self._log_density])

        @numba.njit(LOG_DENSITY, nogil=True)
        def log_density(x: Any, context: Any) -> Any:
            return compiled(x, context, context.view(np.int64))[0].item()

        return log_density

    def value_and_gradient(self, x: np.ndarray, context: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._with_gradient(x, context, context.view(np.int64))
        return float(value), gradient

    def for_nutpie(self, context: np.ndarray, start: Callable[[int], np.ndarray]) -> Any:
        """A nutpie model with the one variable ``x``. ``start`` maps a seed to a point."""
        from nutpie.compile_pymc import CompiledPyMCModel

        return CompiledPyMCModel(
            compiled_logp_func=self._c_function,
            compiled_expand_func=_c_copy(),
            initial_point_func=start,
            user_data=context,
            n_expanded=self.size,
            shape_info=(["x"], [slice(0, self.size)], [(self.size,)]),
            _n_dim=self.size,
            _shapes={"x": (self.size,)},
            _coords={},
            dims={},
            shared_data={},
            shared_var_keys={},
            logp_func=None,
            expand_func=None,
        )

    def _compile(self, outputs: list[Any]) -> Any:
        with COMPILING, pm.Model(model=None):
            inputs = [self._x, self._values, self._header]
            return pm.compile(inputs, outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn

    @cached_property
    def _with_gradient(self) -> Any:
        gradient = pytensor.grad(self._log_density, self._x, disconnected_inputs="ignore")
        return self._compile([self._log_density, gradient])

    @cached_property
    def _c_function(self) -> Any:
        compiled = self._with_gradient

        @numba.cfunc(types.int64(types.uint64, _POINTER, _POINTER, _POINTER, types.voidptr))
        def evaluate(size: Any, x: Any, gradient: Any, value: Any, context: Any) -> int:
            length = numba.carray(context, 1, np.int64)[0]
            try:
                found, slope = compiled(
                    numba.carray(x, size),
                    numba.carray(context, length, np.float64),
                    numba.carray(context, length, np.int64),
                )
            except Exception:
                return 1
            value[0] = total = found.item()
            for index in range(size):
                gradient[index] = slope[index]
                total += slope[index]
            # nutpie takes a positive code for a divergence, and carries on.
            return 0 if np.isfinite(total) else 4

        return evaluate


def _copy(size: Any, count: Any, x: Any, out: Any, context: Any) -> int:
    for index in range(size):
        out[index] = x[index]
    return 0


@cache
def _c_copy() -> Any:
    signature = types.int64(types.uint64, types.uint64, _POINTER, _POINTER, types.voidptr)
    return numba.cfunc(signature, cache=True)(_copy)


@numba.njit(
    types.void(types.FunctionType(LOG_DENSITY), _VECTOR, types.float64[:, ::1], _VECTOR),
    cache=True,
    nogil=True,
)
def evaluate_each(log_density: Any, context: Any, points: Any, out: Any) -> None:
    for index in range(len(points)):
        out[index] = log_density(points[index], context)
