"""Derivatives by central differences, along axes that are each about one posterior sd long."""

from collections.abc import Callable

import numpy as np

type Values = Callable[[np.ndarray], np.ndarray]  # from (points, size) to (points,)

_GRADIENT_STEP, _HESSIAN_STEP = 1e-4, 1e-3
_FIRST_STEP, _PASSES = 1e-6, 3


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


def hessian_from_gradients(
    gradient: Callable[[np.ndarray], np.ndarray], position: np.ndarray
) -> np.ndarray:
    """Each pass takes its steps from the curvature that the one before it found."""
    steps = _FIRST_STEP * (1 + np.abs(position))
    with np.errstate(all="ignore"):
        for _ in range(_PASSES):
            changes = [gradient(position + s) - gradient(position - s) for s in np.diag(steps)]
            hessian = np.array(changes) / (2 * steps[:, None])
            suited = _GRADIENT_STEP / np.sqrt(np.abs(np.diag(hessian)))
            if np.all(np.abs(np.log10(suited / steps)) < 1.5):
                break
            steps = np.clip(np.nan_to_num(suited, nan=0.0), 1e-3 * steps, 1e3 * steps)
        return (hessian + hessian.T) / 2
