"""Derivatives by central differences, along axes that are each about one posterior sd long."""

from collections.abc import Callable

import numpy as np

type Values = Callable[[np.ndarray], np.ndarray]  # from (points, size) to (points,)

_GRADIENT_STEP, _HESSIAN_STEP = 1e-4, 1e-3
_FIRST_STEP, _PASSES = 1e-6, 3
WIDEST = 1e15  # the width of an axis along which the density never bends
_SEARCH_PASSES = 10
_RESOLVED = 1e-10  # the share of a log density that stands well clear of its rounding
_NUDGE, _NUDGES = 1e-12, 4  # a relative step: thousands of roundings, yet too short for any slope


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


def axis_widths(values: Values, position: np.ndarray) -> np.ndarray:
    """Return for each axis about the w at which f(x + w) + f(x - w) - 2 f(x) has size one.

    For a Gaussian that is the sd with the other coordinates fixed, wherever x is. So it gives
    the units of a density before any peak is known.
    """
    size, [height] = len(position), values(position[None])
    if not np.isfinite(height):
        return np.ones(size)
    wanted = max(1.0, _RESOLVED * abs(height))
    widths, low, high = np.ones(size), np.full(size, 1 / WIDEST), np.full(size, WIDEST)
    axes = np.arange(size)
    for _ in range(_SEARCH_PASSES):
        steps = np.eye(size)[axes] * widths
        bend = np.abs(values(position + steps) + values(position - steps) - 2 * height) / wanted
        is_open = ~((bend > 1 / 4) & (bend < 4))
        if not len(axes := axes[is_open]):
            break
        bend, tried = bend[is_open], widths[axes]
        low[axes], high[axes] = np.where(bend < 1, [tried, high[axes]], [low[axes], tried])
        with np.errstate(all="ignore"):
            if_gaussian = tried / np.sqrt(bend)
        is_inside = (low[axes] < if_gaussian) & (if_gaussian < high[axes])
        widths[axes] = np.where(is_inside, if_gaussian, np.sqrt(low[axes] * high[axes]))
    widths[axes[high[axes] == WIDEST]] = WIDEST
    return widths


def units_at(values: Values, position: np.ndarray) -> np.ndarray:
    """The same, with 1 for an axis that has no width."""
    widths = axis_widths(values, position)
    return np.where(widths < WIDEST, widths, 1.0)


def rounding_noise(values: Values, positions: np.ndarray) -> np.ndarray:
    """Return by how much the log density moves when only the last digits of a point do.

    Far out, a formula can lose every digit, as a difference of log-gammas does at 1e19. What it
    then returns may well be higher than any true peak.
    """
    signs = np.random.default_rng(0).uniform(-1, 1, (_NUDGES, 1, positions.shape[1]))
    nudged = (positions * (1 + _NUDGE * signs)).reshape(-1, positions.shape[1])
    with np.errstate(invalid="ignore"):
        noise = np.ptp(values(nudged).reshape(_NUDGES, -1), axis=0)
    return np.nan_to_num(noise, nan=np.inf, posinf=np.inf)
