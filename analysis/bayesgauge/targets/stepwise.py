"""log g one point at a time, in a method's own coordinates x."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesgauge_models.core.affine import Affine

type LogDensity = Callable[[np.ndarray, np.ndarray], float]  # of x and the context


class StepwiseCode(Protocol):
    @property
    def context(self) -> np.ndarray: ...

    @property
    def log_density(self) -> LogDensity: ...

    @property
    def address(self) -> object | None:
        """``log_density`` as an argument for numba code, if it is machine code."""

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]: ...

    def for_nutpie(self, start: Callable[[int], np.ndarray]) -> AbstractContextManager[object]:
        """A nutpie model with the one variable ``x``. ``start`` maps a seed to a point."""


@dataclass(frozen=True, eq=False)
class PythonCode:
    """``StepwiseCode`` from Python functions of a position."""

    value: Callable[[np.ndarray], float]
    with_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]]
    to_position: Affine
    start: np.ndarray

    @property
    def context(self) -> np.ndarray:
        return np.empty(0)

    @property
    def address(self) -> object | None:
        return None

    def log_density(self, x: np.ndarray, context: np.ndarray) -> float:
        return self.value(self.to_position(x))

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.with_gradient(self.to_position(x))
        return value, self.to_position.pull_back(gradient)

    @contextmanager
    def for_nutpie(self, start: Callable[[int], np.ndarray]) -> Iterator[object]:
        """An exception makes nutpie panic. So it is kept until the end, to which a standard normal
        takes the chains quickly.
        """
        from nutpie.compiled_pyfunc import from_pyfunc

        self.with_gradient(self.start)  # there may be none
        errors: list[ValueError] = []
        size = len(self.start)

        def safely(x: np.ndarray) -> tuple[float, np.ndarray]:
            try:
                if not errors:
                    return self.value_and_gradient(x)
            except ValueError as error:
                errors.append(error)
            return float(-x @ x / 2), -x

        yield from_pyfunc(
            size,
            lambda: safely,
            lambda *seeds: lambda x: {"x": x},
            *([np.dtype(float)], [(size,)], ["x"]),
            make_initial_point_fn=start,
        )
        if errors:
            raise errors[0]
