"""Calling a function that a user wrote, and saying where and how it fails."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

type Function = Callable[[np.ndarray], ArrayLike]

# A user's function need not be safe to call from two threads.
_ONE_AT_A_TIME = threading.RLock()


class FunctionError(ValueError):
    """A user's function raised, or returned what it should not. The message gives the point."""


@dataclass(frozen=True, eq=False)
class UserFunction:
    """``function`` gives an array of ``shape`` for a point, or for each of many if vectorized."""

    name: str
    function: Function
    shape: tuple[int, ...]
    vectorized: bool
    parameters: list[str]

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        """Return it at (points, parameters), or raise ``FunctionError``."""
        if self.vectorized:
            return self._defined(theta)
        return np.array([self._defined(point) for point in theta])

    def or_nan(self, theta: np.ndarray) -> np.ndarray:
        """The same for a function that gives one number, with NaN wherever it fails."""
        try:
            values = self._returned(self.function if self.vectorized else self._one_by_one, theta)
        except FunctionError:
            if len(theta) == 1:
                return np.array([np.nan])
            return np.concatenate([self.or_nan(half) for half in np.array_split(theta, 2)])
        return np.where(values < np.inf, values, np.nan)

    def raise_failure_at(self, point: np.ndarray) -> NoReturn:
        """Raise the function's own error at a point where it has failed before."""
        self(point[None])
        raise FunctionError(
            f"{self.name} failed at {self.in_words(point)}, but not when it was called there "
            "again. It must give the same value for the same point every time."
        )

    def fault_at(self, point: np.ndarray, counts_underflow: bool) -> str | None:
        """Say how the function fails at one point, or leaves the range of float64 on the way."""
        flags: set[str] = set()

        def watched(given: np.ndarray) -> ArrayLike:
            with np.errstate(all="call", call=lambda flag, _: flags.add(flag)):
                return self.function(given)

        try:
            replace(self, function=watched)(point[None])
        except FunctionError as error:
            return str(error)
        if "overflow" in flags:
            return str(self._error("overflows", point))
        if counts_underflow and {"underflow", "divide by zero"} <= flags:
            return str(self._error("takes the log of a number that underflows", point))
        return None

    def in_words(self, point: np.ndarray) -> str:
        pairs = zip(self.parameters, point.tolist(), strict=True)
        return ", ".join(f"{name} = {value!r}" for name, value in pairs)

    def _one_by_one(self, theta: np.ndarray) -> np.ndarray:
        values = []
        for point in theta:
            try:
                values.append(self.function(point))
            except Exception:
                values.append(np.nan)
        return np.array(values)

    def _defined(self, theta: np.ndarray) -> np.ndarray:
        found = self._returned(self.function, theta)
        if (is_bad := ~(found < np.inf)).any():
            point = theta[np.nonzero(is_bad)[0][0]] if theta.ndim > 1 else theta
            raise self._error(f"returned {found.ravel()[np.argmax(is_bad)]}", point)
        return found

    def _returned(self, function: Function, theta: np.ndarray) -> np.ndarray:
        """Return numbers of the right type and shape, whatever their values."""
        shape = theta.shape[:-1] + self.shape
        try:
            with _ONE_AT_A_TIME, np.errstate(all="ignore"):
                returned = function(theta.copy())
        except Exception as error:
            raise self._error(f"raised {type(error).__name__} ({error})", theta) from error
        if returned is None or (isinstance(returned, tuple) and not shape):
            fault = f"{'None' if returned is None else 'a tuple'}, not numbers alone"
        elif (found := np.asarray(returned)).shape not in (shape, (*shape, 1)) and not (
            found.size == np.prod(shape) == 1
        ):
            fault = f"shape {found.shape}, not {shape}"
        elif found.dtype.kind not in "fi" or found.dtype == np.float32:
            fault = f"{found.dtype}, not float64 (in JAX, set jax_enable_x64)"
        else:
            return found.reshape(shape).astype(float)
        raise self._error(f"returned {fault},", theta)

    def _error(self, what: str, theta: np.ndarray) -> FunctionError:
        first, *others = theta.reshape(-1, len(self.parameters))
        more = f" and {len(others):,} other points" if others else ""
        return FunctionError(f"{self.name} {what} at {self.in_words(first)}{more}.")
