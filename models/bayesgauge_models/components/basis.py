"""Design matrices, in the user's units and standardised.

With Φ the raw design and B the standardised one, Φw = Bu when w = Tu. T is upper triangular.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesgauge_models.core.extended import extend, extended_precision


def center_and_scale(features: np.ndarray, centered: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and sd. A constant column gets 0 and 1, and so stays as it is."""
    varies = np.ptp(features, axis=0) > 0
    with np.errstate(over="ignore"):
        center, scale = features.mean(axis=0), features.std(axis=0)
    if not np.all(np.isfinite(scale) & ((scale > 0) | ~varies)):
        raise ValueError("A feature is too large or too small to square. Change its units.")
    return np.where(varies & centered, center, 0.0), np.where(varies, scale, 1.0)


@dataclass(frozen=True, eq=False)
class Basis(ABC):
    center: np.ndarray
    scale: np.ndarray

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of weights."""

    @abstractmethod
    def raw(self, features: np.ndarray) -> np.ndarray:
        """Φ, of shape (rows, weights). It keeps the number type of ``features``."""

    @abstractmethod
    def _change(self, shift: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        """The matrix M for which raw(shift + stretch * x) = raw(x) @ M."""

    def standardised(self, features: np.ndarray) -> np.ndarray:
        """B, of shape (rows, weights)."""
        return self.raw((features - self.center) / self.scale)

    @cached_property
    def to_raw(self) -> np.ndarray:
        """T, in extended precision."""
        center, scale = extend(self.center, self.size), extend(self.scale, self.size)
        with extended_precision():
            return self._change(-center / scale, 1 / scale)

    @cached_property
    def from_raw(self) -> np.ndarray:
        """The inverse of T, in extended precision."""
        with extended_precision():
            return self._change(extend(self.center, self.size), extend(self.scale, self.size))


@dataclass(frozen=True, eq=False)
class ColumnBasis(Basis):
    """The features themselves, after a column of ones if there is an intercept."""

    intercept: bool

    @property
    def size(self) -> int:
        return self.intercept + len(self.center)

    def raw(self, features: np.ndarray) -> np.ndarray:
        ones = np.ones((len(features), int(self.intercept)), dtype=features.dtype)
        return np.hstack([ones, features])

    def _change(self, shift: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        if not self.intercept:
            return np.diag(stretch)
        change = np.diag(np.concatenate([extend(np.ones(1), self.size), stretch]))
        change[0, 1:] = shift
        return change


@dataclass(frozen=True, eq=False)
class PowerBasis(Basis):
    """1, x, x², ... of a single feature."""

    degree: int

    @property
    def size(self) -> int:
        return self.degree + 1

    def raw(self, features: np.ndarray) -> np.ndarray:
        return np.vander(features[:, 0], self.size, increasing=True)

    def _change(self, shift: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        # The binomial expansion of (shift + stretch * x) ** power, one power to a column.
        [shifts], [stretches] = self.raw(shift[None]), self.raw(stretch[None])
        change = extend(np.zeros((self.size, self.size)))
        for power in range(self.size):
            for k in range(power + 1):
                change[k, power] += math.comb(power, k) * shifts[power - k] * stretches[k]
        return change
