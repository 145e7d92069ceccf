"""A Stan program with its data, called through BridgeStan's C interface.

stanli implements that interface too, with no C++ compiler. This is the one module that uses it.
"""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numba
import numpy as np
from numba import types

from bayesgauge.support.extras import require_extra
from bayesgauge.targets.gradients import GradientCode
from bayesgauge.targets.stepwise import PythonCode
from bayesgauge_models.core.affine import Affine

if TYPE_CHECKING:
    import bridgestan
    from numba.core.ccallback import CFunc

type Pointer = Any  # numba's

_FLAG, _ADDRESS, _ARRAY = ctypes.c_int, ctypes.c_size_t, ctypes.POINTER(ctypes.c_double)
# Without STAN_THREADS, all the instances of a library share one tape of derivatives.
_ONE_AT_A_TIME = threading.RLock()
_DISCARD_PRINTS = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(lambda *text: None)
# What stanli lacks, by the words of its errors.
_UNSUPPORTED = {
    "JacobianPE": "jacobian += (add the term to target in the model block)",
    "STuple": "tuples",
    "malformed sized declaration type": "arrays of tuples",
    "SComplex": "complex variables",
    "in: Stochastic": "stochastic matrices (declare an array of simplexes)",
}


class Runtime:
    """An instance serves one thread at a time, so more are made as threads ask for them."""

    def __init__(self, construct: Callable[[], bridgestan.StanModel]) -> None:
        self._construct, self.first = construct, construct()
        self._idle = [self.first]
        self.size = self.first.param_unc_num()
        self._is_thread_safe = "STAN_THREADS=true" in self.first.model_info()
        # stanli evaluates only as Stan's samplers do, without the constants of each ``~``.
        self.drops_constants = "stanli" in self.first.model_info()

    @classmethod
    def of_code(cls, code: str, folder: Path | None, data: str) -> Runtime:
        """``folder`` holds any files that the program includes."""
        stanli = require_extra("stanli", "stan")
        require_extra("bridgestan", "stan")
        try:
            compiled = stanli.stan_to_mir(code, include_paths=folder)
        except RuntimeError as error:
            raise ValueError(f"The Stan program does not compile.\n{str(error).strip()}") from None
        try:
            return cls(partial(_by_stanli, compiled, data))
        except RuntimeError as error:
            raise ValueError(_why_it_cannot_run(str(error))) from None

    @classmethod
    def of_bridgestan(cls, model: bridgestan.StanModel) -> Runtime:
        settings: dict[str, Any] = {"seed": model.seed, "warn": False, "capture_stan_prints": False}
        return cls(partial(type(model), model.lib_path, model.data or None, **settings))

    def __reduce__(self) -> tuple[type[Runtime], tuple[object, ...]]:
        return Runtime, (self._construct,)

    def log_density(self, free: np.ndarray) -> np.ndarray:
        """A point that the program rejects gives NaN, here and below."""
        return self._each("log_density", free, 1, self.drops_constants)[:, 0]

    def gradient(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        both = self._each("gradient", free, 1 + self.size, self.drops_constants)
        return both[:, 0], both[:, 1:]

    def constrain(self, free: np.ndarray, blocks: int = 1, seed: int = 0) -> np.ndarray:
        """Return the first ``blocks`` of parameters, transformed parameters and generated ones."""
        width = self.first.param_num(include_tp=blocks > 1, include_gq=blocks > 2)
        rng = self.first.new_rng(seed) if blocks > 2 else None
        return self._each("constrain", free, width, blocks, rng.ptr if rng else 0)

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        return self._each("unconstrain", theta, self.size)

    def rejection_at(self, free: np.ndarray) -> str:
        """Return what Stan says of a point that has no density."""
        with self._instance() as instance:
            try:
                return f"The log density is {instance.log_density(free)}."
            except RuntimeError as error:
                return str(error).strip()

    def gradient_code(self) -> GradientCode | None:
        """Return None if only a lock, and so only Python, can make it safe."""
        if not self._is_thread_safe:
            return None
        own = self._construct()
        function = _c_gradient(self.first.lib_path, self.drops_constants)
        return GradientCode(function.address or 0, own.model, own)

    def stepwise(self, code: PythonCode) -> PythonCode:
        """Return it with machine code for the values, if threads may run that without a lock."""
        if not self._is_thread_safe:
            return code
        return _MachineCode(code.value, code.with_gradient, code.to_position, code.start, self)

    def context_for(self, to_position: Affine) -> np.ndarray:
        """An instance's address, then the map. The instance is lent while the array lives."""
        instance = self._borrow()
        address = np.array([instance.model], dtype=np.uint64).view(float)
        context = np.concatenate([address, to_position.offset, to_position.matrix.ravel()])
        weakref.finalize(context, self._idle.append, instance)
        return context

    def _borrow(self) -> bridgestan.StanModel:
        try:
            return self._idle.pop()
        except IndexError:
            return self._construct()

    def _each(self, name: str, points: np.ndarray, width: int, *options: int) -> np.ndarray:
        out = np.empty((len(points), width))
        call = getattr(_calls(self.first.lib_path), name)
        with self._instance() as instance:
            call(instance.model, np.array(points, float, order="C"), out, *options)
        return out

    @contextmanager
    def _instance(self) -> Iterator[bridgestan.StanModel]:
        with nullcontext() if self._is_thread_safe else _ONE_AT_A_TIME:
            instance = self._borrow()
            try:
                yield instance
            finally:
                self._idle.append(instance)


@dataclass(frozen=True, eq=False)
class _MachineCode(PythonCode):
    runtime: Runtime
    _of_this_thread: threading.local = field(default_factory=threading.local)

    @property
    def address(self) -> object:
        return _log_density_of_x(self.runtime.first.lib_path, self.runtime.drops_constants)

    @property
    def context(self) -> np.ndarray:
        if not hasattr(self._of_this_thread, "context"):
            self._of_this_thread.context = self.runtime.context_for(self.to_position)
        return self._of_this_thread.context


def _by_stanli(compiled: str, data: str) -> bridgestan.StanModel:
    stanli = require_extra("stanli", "stan")
    model = stanli.bridgestan_model(mir=compiled, data=data, capture_stan_prints=False)
    # A print statement would run at each of a million evaluations.
    model.stanlib["bs_set_print_callback"](_DISCARD_PRINTS, None)
    return model


def _why_it_cannot_run(error: str) -> str:
    cause = error.partition(" | in: ")[0]  # the rest is the compiler's own form of the code
    lacking = [feature for words, feature in _UNSUPPORTED.items() if words in error]
    if lacking or "unsupported" in cause:
        return (
            f"stanli, which runs the Stan program, lacks a feature: {[*lacking, cause][0]}. "
            "Write the program without it, or pass a bridgestan.StanModel."
        )
    return (
        f"The Stan program cannot be run on these data: {cause}. Mend the data or, if Stan itself "
        "takes them, pass a bridgestan.StanModel."
    )


def _function(library: str, name: str, *arguments: Any) -> Callable[..., int]:
    """Before these arguments comes an instance, and after them a place for a message, or 0."""
    function = ctypes.CDLL(library)[f"bs_{name}"]
    function.restype, function.argtypes = ctypes.c_int, [_ADDRESS, *arguments, _ADDRESS]
    return function


class _Calls(NamedTuple):
    """Loops that fill a row of ``out`` for each point. Each is compiled when first called."""

    log_density: Callable[..., None]
    gradient: Callable[..., None]
    constrain: Callable[..., None]
    unconstrain: Callable[..., None]


@cache
def _calls(library: str) -> _Calls:
    value = _function(library, "log_density", _FLAG, _FLAG, _ARRAY, _ARRAY)
    slope = _function(library, "log_density_gradient", _FLAG, _FLAG, _ARRAY, _ARRAY, _ARRAY)
    forth = _function(library, "param_constrain", _FLAG, _FLAG, _ARRAY, _ARRAY, _ADDRESS)
    back = _function(library, "param_unconstrain", _ARRAY, _ARRAY)

    def log_density(model: int, points: np.ndarray, out: np.ndarray, propto: bool) -> None:
        for i in range(len(points)):
            if value(model, propto, True, points[i].ctypes, out[i].ctypes, 0):
                out[i, 0] = np.nan

    def gradient(model: int, points: np.ndarray, out: np.ndarray, propto: bool) -> None:
        for i in range(len(points)):
            if slope(model, propto, True, points[i].ctypes, out[i].ctypes, out[i, 1:].ctypes, 0):
                out[i] = np.nan

    def constrain(model: int, points: np.ndarray, out: np.ndarray, blocks: int, rng: int) -> None:
        for i in range(len(points)):
            if forth(model, blocks > 1, blocks > 2, points[i].ctypes, out[i].ctypes, rng, 0):
                out[i] = np.nan

    def unconstrain(model: int, points: np.ndarray, out: np.ndarray) -> None:
        for i in range(len(points)):
            if back(model, points[i].ctypes, out[i].ctypes, 0):
                out[i] = np.nan

    return _Calls(*map(numba.njit(nogil=True), (log_density, gradient, constrain, unconstrain)))


@cache
def _c_gradient(library: str, propto: bool) -> CFunc:
    """Its context is an instance."""
    slope = _function(library, "log_density_gradient", _FLAG, _FLAG, _ARRAY, _ARRAY, _ARRAY)
    vector = types.CPointer(types.float64)

    @numba.cfunc(types.int64(types.uint64, vector, vector, vector, types.uintp))
    def evaluate(size: int, x: Pointer, gradient: Pointer, value: Pointer, model: int) -> int:
        if slope(model, propto, True, x, value, gradient, 0):
            value[0] = -np.inf
        total = value[0]
        for index in range(size):
            total += gradient[index]
        return 0 if np.isfinite(total) else 1

    return evaluate


@cache
def _log_density_of_x(library: str, propto: bool) -> object:
    """Its context is as ``Runtime.context_for`` makes it."""
    value, vector = _function(library, "log_density", _FLAG, _FLAG, _ARRAY, _ARRAY), types.f8[::1]

    @numba.njit(types.float64(vector, vector), nogil=True)
    def log_density(x: np.ndarray, context: np.ndarray) -> float:
        size, model = len(x), context.view(np.uint64)[0]
        position, out = context[1 : 1 + size].copy(), np.empty(1)
        for row in range(size):
            for column in range(size):
                position[row] += context[1 + size * (1 + row) + column] * x[column]
        has_failed = value(model, propto, True, position.ctypes, out.ctypes, 0)
        return -np.inf if has_failed or not out[0] < np.inf else out[0]

    return types.CompileResultWAP(log_density.overloads[log_density.signatures[0]])
