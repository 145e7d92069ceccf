"""Whitened coordinates: linear combinations with mean 0, sd 1 and no correlation.

Any rotation of them is whitened too. These are the principal axes of the correlation matrix, so
they do not depend on the parameters' order or units.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

# Constraints, such as a sum to one, leave directions whose variance is only rounding.
_LEAST_VARIANCE = 1e-10
# Axes whose sds differ by less than this share are not told apart reliably.
_SAME_SD = 0.025
# A coordinate is named for the parameters that make up this share of it, or for the first few.
_SHARE_NAMED, _MOST_NAMED = 0.9, 3


@dataclass(frozen=True, eq=False)
class Whitening:
    scores: Callable[[np.ndarray], np.ndarray]
    matrix: np.ndarray  # from those to the coordinates
    slopes: np.ndarray  # (parameters, coordinates): the change for one sd of each parameter
    # (parameters, combinations) of standard scores that a constraint holds at zero.
    constraints: np.ndarray

    @classmethod
    def of(
        cls,
        mean: np.ndarray,
        cov: np.ndarray,
        usable: np.ndarray,
        whiten: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> Whitening:
        """Whiten the ``usable`` parameters: by ``whiten`` if it is given, or else by ``cov``."""
        center, sd = np.where(usable, mean, 1.0), np.where(usable, np.sqrt(np.diag(cov)), 0.0)
        constraints, scores = np.zeros((len(mean), 0)), whiten or partial(_centred, usable, mean)
        slopes = scores(center + np.diag(sd)) - scores(center[None])
        matrix = np.eye(slopes.shape[1])
        if whiten is None:
            scale = sd[usable]
            variances, axes = np.linalg.eigh(cov[np.ix_(usable, usable)] / np.outer(scale, scale))
            free = variances > _LEAST_VARIANCE
            matrix = axes[:, free] / np.sqrt(variances[free]) / scale[:, None]
            constraints = np.zeros((len(mean), np.count_nonzero(~free)))
            constraints[usable] = axes[:, ~free]
        matrix = matrix @ _to_principal_axes(slopes @ matrix)
        return cls(scores, matrix, slopes @ matrix, constraints)

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        return self.scores(theta) @ self.matrix

    def names(self, parameters: Sequence[str]) -> list[str]:
        """Name each coordinate by the parameters in it, as "a" or "(a - b + ...)"."""
        names, seen = [], Counter[str]()
        for slopes in self.slopes.T:
            name = _name(slopes, parameters)
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} no. {seen[name]}")
        return names


def _name(slopes: np.ndarray, parameters: Sequence[str]) -> str:
    largest = np.argsort(-np.abs(slopes), kind="stable")[:_MOST_NAMED]
    is_enough = np.cumsum(slopes[largest] ** 2) >= _SHARE_NAMED * slopes @ slopes
    named = np.sort(largest[: 1 + np.count_nonzero(~is_enough)])
    if len(named) == 1 and slopes[named[0]] > 0:
        return parameters[named[0]]
    terms = " ".join(f"{'+' if slopes[i] > 0 else '-'} {parameters[i]}" for i in named)
    return f"({terms.removeprefix('+ ')}{'' if is_enough.any() else ' + ...'})"


def _centred(usable: np.ndarray, mean: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x[:, usable] - mean[usable]


def _to_principal_axes(slopes: np.ndarray) -> np.ndarray:
    if not slopes.size:
        return np.empty((0, 0))
    axes, precisions, rotation = np.linalg.svd(slopes, full_matrices=False)
    breaks = 1 + np.flatnonzero(precisions[1:] < (1 - _SAME_SD) * precisions[:-1])
    columns = []
    # Among equal axes any rotation is principal. Take the one nearest the parameters themselves.
    for equal in np.split(np.arange(len(precisions)), breaks):
        nearest = linalg.qr(axes[:, equal].T, pivoting=True, mode="r")[1][: len(equal)]
        columns.append(rotation[equal].T @ linalg.polar(axes[np.ix_(nearest, equal)].T)[0])
    return np.hstack(columns)
