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
    Compilable,
    Data,
    compiled_once,
    using_pytensor,
)
from bayesgauge.targets.frontends.pymc_support.numba_mode import NUMBA_MODE
from bayesgauge.targets.gradients import GradientCode
from bayesgauge.targets.linking import INTEGERS, VECTOR, Signature
from bayesgauge.targets.stepwise import LogDensity
from bayesgauge_models.core.affine import Affine, Diagonal
from bayesgauge_models.core.caches import cached_if_possible

if TYPE_CHECKING:
    from nutpie.compile_pymc import CompiledPyMCModel

type Pointer = Any  # numba's, which is indexed like an array

# A context opens with these integers. Then come the start, stop and shape of each array.
_LENGTH, _ADDRESS_OF_VALUE, _ADDRESS_OF_GRADIENT, _FIRST_ARRAY = range(4)
_OFFSET, _ROOT = _FIRST_ARRAY, _FIRST_ARRAY + 3  # of the map from x to a position
_VALUE = Signature((VECTOR, VECTOR, INTEGERS), ndims=(0,))
_WITH_GRADIENT = Signature((VECTOR, VECTOR, INTEGERS), ndims=(0, 1))
_call_value, _call_with_gradient = _VALUE.caller(), _WITH_GRADIENT.caller()

_POINTER = types.CPointer(types.float64)
_DIVERGENCE = 4  # nutpie takes a positive code for a divergence, and carries on


def pack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return a context that holds them."""
    header: list[int] = []
    stop = _FIRST_ARRAY + sum(2 + array.ndim for array in arrays)
    for array in arrays:
        header += [stop, stop + array.size, *array.shape]
        stop += array.size
    integers = np.array([stop, 0, 0, *header], dtype=np.int64).view(np.float64)
    return np.concatenate([integers, *(array.ravel() for array in arrays)], dtype=np.float64)


def _unpack(values: Variable, header: Variable, like: list[Variable]) -> list[Variable]:
    arrays, at = [], _FIRST_ARRAY
    for variable in like:
        start, stop = header[at], header[at + 1]
        array = values[start:stop] if variable.ndim else values[start]
        if variable.ndim > 1:
            array = array.reshape([header[at + 2 + axis] for axis in range(variable.ndim)])
        arrays.append(variable.type.filter_variable(array.astype(variable.dtype)))
        at += 2 + variable.ndim
    return arrays


def compile_graph(
    arguments: list[Variable], sources: list[Variable], outputs: list[Variable]
) -> Callable[..., Any]:
    """Return numba code of the arguments, then a context of the sources as floats and integers."""
    values, header = pt.dvector("values"), pt.lvector("header")
    data = dict(zip(sources, _unpack(values, header, sources), strict=True))
    with using_pytensor(), pm.Model(model=None):
        inputs, outputs = [*arguments, values, header], clone_replace(outputs, data)
        return pm.compile(inputs, outputs, mode=NUMBA_MODE, on_unused_input="ignore").vm.jit_fn


@dataclass(frozen=True, eq=False)
class MachineCode:
    """``StepwiseCode`` for one set of data."""

    _native: Native
    size: int
    context: np.ndarray

    @property
    def log_density(self) -> LogDensity:
        self.context.view(np.int64)[_ADDRESS_OF_VALUE] = self._native.address_of_value
        return _log_density

    @property
    def address(self) -> object:
        """In the form that numba is quickest to take as an argument."""
        signature = types.float64(VECTOR, VECTOR)
        return types.CompileResultWAP(self.log_density.get_compile_result(signature))  # type: ignore[attr-defined]

    def values(self, points: np.ndarray) -> np.ndarray:
        self.context.view(np.int64)[_ADDRESS_OF_VALUE] = self._native.address_of_value
        return _log_densities(np.array(points, float, order="C"), self.context)

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        self.context.view(np.int64)[_ADDRESS_OF_GRADIENT] = self._native.address_of_gradient
        return _value_and_gradient(np.array(x, float), self.context)

    def gradient_code(self) -> GradientCode:
        self.context.view(np.int64)[_ADDRESS_OF_GRADIENT] = self._native.address_of_gradient
        return GradientCode(_c_gradient().address, self.context.ctypes.data, self)

    @contextmanager
    def for_nutpie(self, start: Callable[[int], np.ndarray]) -> Iterator[CompiledPyMCModel]:
        from nutpie.compile_pymc import CompiledPyMCModel

        self.gradient_code()
        size = self.size
        yield CompiledPyMCModel(
            compiled_logp_func=_c_gradient(),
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
        return MachineCode(self, len(root), pack([to_position.offset, root.ravel(), *arrays]))

    def _compile(self, outputs: list[Variable]) -> Callable[..., Any]:
        outputs = [each.astype("float64") for each in outputs]
        return compile_graph([self._position], [*pt.dvectors(2), *self._sources], outputs)

    @compiled_once
    def _value(self) -> Callable[..., Any]:
        return self._compile([self._log_density])

    @compiled_once
    def _with_gradient(self) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
        gradient = pytensor.grad(self._log_density, self._position, disconnected_inputs="ignore")
        return self._compile([self._log_density, gradient])

    @compiled_once
    def address_of_value(self) -> int:
        return _VALUE.address_of(self._value)

    @compiled_once
    def address_of_gradient(self) -> int:
        return _WITH_GRADIENT.address_of(self._with_gradient)


@cached_if_possible(numba.njit, fastmath={"reassoc", "contract"})
def _mapped(vector: np.ndarray, context: np.ndarray, is_gradient: bool) -> np.ndarray:
    """Take x to its position, or a gradient in the position back to one in x."""
    size, at, result = len(vector), context.view(np.int64), np.zeros(len(vector))
    offset, root = context[at[_OFFSET] :], context[at[_ROOT] : at[_ROOT + 1]]
    for row in range(size):
        if len(root) == size:  # a diagonal
            result[row] = root[row] * vector[row]
        elif is_gradient:
            for column in range(size):
                result[column] += root[np.uint64(row * size + column)] * vector[row]
        else:
            total = 0.0
            for column in range(size):
                total += root[np.uint64(row * size + column)] * vector[column]
            result[row] = total
        if not is_gradient:
            result[row] += offset[row]
    return result


@cached_if_possible(numba.njit, nogil=True)
def _log_density(x: np.ndarray, context: np.ndarray) -> float:
    header = context.view(np.int64)
    (value,) = _call_value(header[_ADDRESS_OF_VALUE], (_mapped(x, context, False), context, header))
    return value.item()


@cached_if_possible(numba.njit, nogil=True)
def _log_densities(points: np.ndarray, context: np.ndarray) -> np.ndarray:
    values = np.empty(len(points))
    for index in range(len(points)):
        values[index] = _log_density(points[index], context)
    return values


@cached_if_possible(numba.njit, nogil=True)
def _value_and_gradient(x: np.ndarray, context: np.ndarray) -> tuple[float, np.ndarray]:
    position, header = _mapped(x, context, False), context.view(np.int64)
    value, slope = _call_with_gradient(header[_ADDRESS_OF_GRADIENT], (position, context, header))
    return value.item(), _mapped(slope, context, True)


def _evaluate(size: int, x: Pointer, gradient: Pointer, value: Pointer, start: Pointer) -> int:
    context = numba.carray(start, numba.carray(start, 1, np.int64)[_LENGTH], np.float64)
    try:
        value[0], slope = _value_and_gradient(numba.carray(x, size), context)
    except Exception:
        return _DIVERGENCE
    for index in range(size):
        gradient[index] = slope[index]
    return 0 if np.isfinite(value[0] + slope.sum()) else _DIVERGENCE


@cache
def _c_gradient() -> Any:
    signature = types.int64(types.uint64, _POINTER, _POINTER, _POINTER, types.voidptr)
    return cached_if_possible(numba.cfunc, signature)(_evaluate)


def _copy(size: int, count: int, x: Pointer, out: Pointer, context: Pointer) -> int:
    for index in range(size):
        out[index] = x[index]
    return 0


@cache
def _c_copy() -> object:
    signature = types.int64(types.uint64, types.uint64, _POINTER, _POINTER, types.voidptr)
    return cached_if_possible(numba.cfunc, signature)(_copy)
