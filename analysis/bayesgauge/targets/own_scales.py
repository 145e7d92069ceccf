"""log g on the variables' own scales, which does not depend on how a tool frees their bounds."""

from __future__ import annotations

import numpy as np

from bayesgauge.targets.density import Density
from bayesgauge_models.core.batches import batches
from bayesgauge_models.core.snapshot import Snapshot

_STEPS = (1e-5, 3e-5)  # relative; the gap between their results shows the error
_ROUNDING = 1e-14  # relative, and some tens of times that of one operation
_ROUND_TRIP = 1e-6


class OwnScales:
    """The Jacobian is found by differences, since not every tool gives it.

    A constraint, such as a sum to one, leaves a surface, and the density is then by its area.
    """

    def __init__(self, density: Density) -> None:
        self._density, self._model = density, density.model
        point = density.to_textbook(density.start)
        self._rows, self._columns = _single_entries(self._model, point)

    def __call__(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return it at (points, parameters), and an estimate of its error."""
        density, model = self._density, self._model
        values, errors = np.full(len(theta), -np.inf), np.zeros(len(theta))
        with np.errstate(all="ignore"):
            free = model.unconstrain(theta)
            room = _ROUND_TRIP * (abs(theta) + _ROUND_TRIP * abs(theta).max(axis=1, keepdims=True))
            inside = (abs(model.constrain(free) - theta) <= room).all(axis=1)
            inside &= np.isfinite(free).all(axis=1)
            if inside.any():
                (volume, rounding), (again, _) = (self._log_volume(free[inside], s) for s in _STEPS)
                logs = density.values(density.to_textbook.inverse(free[inside]))
                values[inside] = logs - density.to_textbook.log_determinant - volume
                errors[inside] = abs(volume - again) + rounding + _ROUNDING * abs(logs)
        return values, np.where(values == -np.inf, 0.0, errors)

    def _log_volume(self, free: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
        """By how much ``constrain`` stretches volumes at each point, and the rounding in that."""
        constrain, steps = self._model.constrain, step * (1 + abs(free))
        is_single = np.isin(np.arange(free.shape[1]), self._columns)
        # A coordinate that moves one parameter gives a factor of its own, so all move at once.
        ahead, behind = (constrain(free + s * steps * is_single)[:, self._rows] for s in (1, -1))
        volume = np.log(abs(ahead - behind)).sum(axis=1) - np.log(2 * steps).sum(axis=1)
        rounding = _ROUNDING * abs(ahead / (ahead - behind)).sum(axis=1)
        others = np.flatnonzero(~is_single)
        for at in batches(len(free), others.size * free.shape[1]) if others.size else ():
            moves = steps[at, None] * (others[:, None] == np.arange(free.shape[1]))
            changes = constrain(free[at, None] + moves) - constrain(free[at, None] - moves)
            triangle = np.linalg.qr(np.delete(changes, self._rows, axis=2).mT, "r")
            heights = abs(triangle.diagonal(axis1=1, axis2=2))
            volume[at] += np.log(heights).sum(axis=1)
            rounding[at] += _ROUNDING * (1 / heights).sum(axis=1)
        return volume, rounding


def _single_entries(model: Snapshot, point: np.ndarray) -> tuple[list[int], list[int]]:
    """The row and column of each entry of the Jacobian that is alone in its column."""
    size, rows, columns = len(point), [], []
    point = point + np.random.default_rng(0).uniform(-0.5, 0.5, size)
    for at in batches(size, size):
        own = np.arange(size)[at]
        moved = model.constrain(np.vstack([point, point + 0.1 * (own[:, None] == np.arange(size))]))
        for column, changes in zip(own.tolist(), moved[1:] != moved[0], strict=True):
            if changes.sum() == 1:
                rows.append(int(changes.argmax()))
                columns.append(column)
    return rows, columns
