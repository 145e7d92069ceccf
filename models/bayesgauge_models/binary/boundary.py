"""The decision boundary of a classifier that is linear in its features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class DecisionBoundary:
    """The set where ``normal @ x + offset`` is zero. ``normal`` points to the positive class.

    With two features it is the line x₂ = slope x₁ + intercept. A vertical line has an infinite
    slope and a NaN intercept. With any other number of features, both are None.
    """

    normal: np.ndarray
    offset: float
    slope: float | None = None
    intercept: float | None = None

    @classmethod
    def of(cls, normal: np.ndarray, offset: float) -> DecisionBoundary:
        if not normal.any():
            raise ValueError("Every feature's weight is zero, so there is no boundary.")
        if len(normal) != 2:
            return cls(normal, offset)
        first, second = normal.tolist()
        if second == 0:
            return cls(normal, offset, np.inf, np.nan)
        return cls(normal, offset, -first / second + 0.0, -offset / second + 0.0)
