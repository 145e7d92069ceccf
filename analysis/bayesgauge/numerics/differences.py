"""Derivatives by central differences, along axes that are each about one posterior sd long."""

from collections.abc import Callable

import numpy as np

type Values = Callable[[np.ndarray], np.ndarray]  # from (points, size) to (points,)

_GRADIENT_STEP, _HESSIAN_STEP = 1e-4, 1e-3


class Differences:
    def __init__(self, values: Values, axes: np.ndarray) -> None:
        """``axes`` has a column for each."""
        self._values, self._steps, self._inverse = values, axes.T, np.linalg.inv(axes)

    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        steps = _GRADIENT_STEP * self._steps
        values = self._values(np.vstack([position, position + steps, position - steps]))
        ahead, behind = np.split(values[1:], 2)
        with np.errstate(all="ignore"):
            return float(values[0]), (ahead - behind) / (2 * _GRADIENT_STEP) @ self._inverse

    def derivatives(self, position: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        ahead, behind = (
            np.array([self.value_and_gradient(position + step)[1] for step in steps])
            for steps in _HESSIAN_STEP * np.array([self._steps, -self._steps])
        )
        with np.errstate(all="ignore"):
            hessian = self._inverse.T @ (ahead - behind) / (2 * _HESSIAN_STEP)
            return *self.value_and_gradient(position), (hessian + hessian.T) / 2
