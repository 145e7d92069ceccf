"""The log density as machine code, for loops that call it once a step.

It relies on two internals: PyTensor's ``vm.jit_fn``, and the C interface by which nutpie calls a
model. Every input travels in one float64 ``context`` array, so the code has one signature and is
compiled once for a family of models, whatever the data.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import types
from pytensor.graph import Variable, clone_replace

from bayesgauge.targets.frontends.pymc_support.compiling import (
    PYTENSOR_LOCK,
    Compilable,
    Data,
    compiled_once,
)
from bayesgauge.targets.frontends.pymc_support.products import NUMBA_MODE
from bayesgauge.targets.gradients import GradientCode
from bayesgauge.targets.stepwise import LogDensity
from bayesgauge_models.core.affine import Affine, Diagonal
from bayesgauge_models.core.caches import cached_if_possible

if TYPE_CHECKING:
    from numba.core.ccallback import CFunc
    from nutpie.compile_pymc import CompiledPyMCModel

type Pointer = Any  # numba's, which is indexed like an array

VECTOR = types.float64[::1]
_POINTER = types.CPointer(types.float64)
_DIVERGENCE = 4  # nutpie takes a positive code for a divergence, and carries on
_C_GRADIENT = types.int64(types.uint64, _POINTER, _POINTER, _POINTER, types.voidptr)
LOG_DENSITY = types.float64(VECTOR, VECTOR)


def pack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return a context: its length, then each array's start, stop and shape, then the values."""
    header: list[int] = []
    stop = 1 + sum(2 + array.ndim for array in arrays)
    for array in arrays:
        header += [stop, stop + array.size, *array.shape]
        stop += array.size
    integers = np.array([stop, *header], dtype=np.int64).view(np.float64)
    return np.concatenate([integers, *(array.ravel() for array in arrays)], dtype=np.float64)


def _unpack(values: Variable, header: Variable, like: list[Variable]) -> list[Variable]:
    arrays, at = [], 1
    for variable in like:
        start, stop = header[at], header[at + 1]
        array = values[start:stop] if variable.ndim else values[start]
        if variable.ndim > 1:
            array = array.reshape([header[at + 2 + axis] for axis in range(variable.ndim)])
        arrays.append(variable.type.filter_variable(array.astype(variable.dtype)))
        at += 2 + variable.ndim
    return arrays


def address_of(function: Any) -> object:
    """Return compiled code in the form that numba is quickest to take as an argument."""
    return types.CompileResultWAP(function.overloads[function.signatures[0]])


def compile_graph(
    arguments: list[Variable], sources: list[Variable], outputs: list[Variable]
) -> Callable[..., Any]:
    """Return numba code of the arguments, then a context of the sources as floats and integers."""
    values, header = pt.dvector("values"), pt.lvector("header")
    data = dict(zip(sources, _unpack(values, header, sources), strict=True))
    with PYTENSOR_LOCK, pm.Model(model=None):
        inputs, outputs = [*arguments, values, header], clone_replace(outputs, data)
        return pm.compile(inputs, outputs, mode=NUMBA_MODE, on_unused_input="ignore").vm.jit_fn


@dataclass(frozen=True, eq=False)
class MachineCode:
    """``StepwiseCode`` for one set of data."""

    _native: Native
    _to_position: Affine
    context: np.ndarray

    @property
    def log_density(self) -> LogDensity:
        return self._native.log_density

    @property
    def address(self) -> object:
        return self._native.address

    def values(self, points: np.ndarray) -> np.ndarray:
        values = np.empty(len(points))
        _evaluate_each(self.address, self.context, np.array(points, order="C"), values)
        return values

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        position, header = self._to_position(x), self.context.view(np.int64)
        value, gradient = self._native.with_gradient(position, self.context, header)
        return float(value), self._to_position.pull_back(gradient)

    def gradient_code(self) -> GradientCode:
        return GradientCode(self._native.c_function.address or 0, self.context.ctypes.data, self)

    @contextmanager
    def for_nutpie(self, start: Callable[[int], np.ndarray]) -> Iterator[CompiledPyMCModel]:
        from nutpie.compile_pymc import CompiledPyMCModel

        size = len(self._to_position.offset)
        yield CompiledPyMCModel(
            compiled_logp_func=self._native.c_function,
            compiled_expand_func=_c_copy(),
            initial_point_func=start,
            user_data=self.context,
            n_expanded=size,
            shape_info=(["x"], [slice(0, size)], [(size,)]),
            _n_dim=size,
            _shapes={"x": (size,)},
            _coords={},
            dims={},
            shared_data={},
            shared_var_keys={},
            logp_func=None,
            expand_func=None,
        )


class Native(Compilable):
    """The code of one graph, for any data and any affine map from x to its position.

    The map is the first two arrays of the context. It is applied outside the graph, by loops that
    are compiled once for all models.
    """

    def __init__(self, position: Variable, sources: list[Variable], log_density: Variable) -> None:
        self._position, self._sources, self._log_density = position, sources, log_density

    def bind(self, to_position: Affine, data: Data) -> MachineCode:
        root = to_position.scales if isinstance(to_position, Diagonal) else to_position.matrix
        arrays = [np.asarray(data[source]) for source in self._sources]
        return MachineCode(self, to_position, pack([to_position.offset, root.ravel(), *arrays]))

    def _compile(self, outputs: list[Variable]) -> Callable[..., Any]:
        return compile_graph([self._position], [*pt.dvectors(2), *self._sources], outputs)

    @compiled_once
    def log_density(self) -> LogDensity:
        compiled = self._compile([self._log_density])

        @numba.njit(LOG_DENSITY, nogil=True)
        def log_density(x: np.ndarray, context: np.ndarray) -> float:
            return compiled(_to_position(x, context), context, context.view(np.int64))[0].item()

        return log_density

    @compiled_once
    def address(self) -> object:
        return address_of(self.log_density)

    @compiled_once
    def with_gradient(self) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
        """Of a position, and not of x."""
        gradient = pytensor.grad(self._log_density, self._position, disconnected_inputs="ignore")
        return self._compile([self._log_density, gradient])

    @compiled_once
    def c_function(self) -> CFunc:
        compiled = self.with_gradient

        @numba.cfunc(_C_GRADIENT)
        def evaluate(
            size: int, x: Pointer, gradient: Pointer, value: Pointer, context: Pointer
        ) -> int:
            values = numba.carray(context, numba.carray(context, 1, np.int64)[0], np.float64)
            position = _to_position(numba.carray(x, size), values)
            try:
                found, slope = compiled(position, values, values.view(np.int64))
            except Exception:
                return _DIVERGENCE
            value[0] = found.item()
            total = _pull_back(slope, values, numba.carray(gradient, size))
            return 0 if np.isfinite(value[0] + total) else _DIVERGENCE

        return evaluate


@cached_if_possible(numba.njit)
def _to_position(x: np.ndarray, context: np.ndarray) -> np.ndarray:
    size, header = len(x), context.view(np.int64)
    position, root = context[header[1] : header[2]].copy(), context[header[4] : header[5]]
    if len(root) == size:  # a diagonal
        position += root * x
    else:
        position += root.reshape(size, size) @ x
    return position


@cached_if_possible(numba.njit)
def _pull_back(slope: np.ndarray, context: np.ndarray, gradient: np.ndarray) -> float:
    """Write the gradient in x, given that in the position. Return its sum."""
    size, header = len(slope), context.view(np.int64)
    root = context[header[4] : header[5]]
    if len(root) == size:
        np.multiply(root, slope, gradient)
    else:
        np.dot(slope, root.reshape(size, size), gradient)
    return gradient.sum()


def _copy(size: int, count: int, x: Pointer, out: Pointer, context: Pointer) -> int:
    for index in range(size):
        out[index] = x[index]
    return 0


@cache
def _c_copy() -> object:
    signature = types.int64(types.uint64, types.uint64, _POINTER, _POINTER, types.voidptr)
    return cached_if_possible(numba.cfunc, signature)(_copy)


@cached_if_possible(
    numba.njit,
    types.void(types.FunctionType(LOG_DENSITY), VECTOR, types.float64[:, ::1], VECTOR),
    nogil=True,
)
def _evaluate_each(
    log_density: LogDensity, context: np.ndarray, points: np.ndarray, out: np.ndarray
) -> None:
    for index in range(len(points)):
        out[index] = log_density(points[index], context)
