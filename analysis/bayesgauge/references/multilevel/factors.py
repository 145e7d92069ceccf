"""Coordinates for the Cholesky factor of a covariance, in which its posterior is smooth.

PyMC takes the log of the diagonal and leaves the other entries as they are. As an sd goes to
zero, its whole row shrinks with it: a funnel among the scales themselves, which no grid resolves.
So each row is given instead by the log of its length, which is that sd, and by the arcsinh of each
entry's ratio to the diagonal. For two effects, that is the arctanh of their correlation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class FactorRows:
    """Each row as indices into a position, with its diagonal last. Positions are (points, size)."""

    rows: tuple[np.ndarray, ...]

    @classmethod
    def among(cls, scales: np.ndarray, factors: Sequence[np.ndarray]) -> FactorRows:
        """``factors`` index lower triangles that are packed by rows."""
        rows = []
        for factor in factors:
            ends = np.arange(1, len(factor)).cumsum()
            rows += np.split(factor, ends[ends < len(factor)])[1:]
        return cls(tuple(row for row in rows if np.isin(row, scales).all()))

    def to_positions(self, smooth: np.ndarray) -> np.ndarray:
        positions = smooth.copy()
        for row in self.rows:
            ratios = np.sinh(smooth[:, row[:-1]])
            positions[:, row[-1]] -= np.log1p(np.square(ratios).sum(axis=1)) / 2
            positions[:, row[:-1]] = ratios * np.exp(positions[:, row[-1:]])
        return positions

    def to_smooth(self, positions: np.ndarray) -> np.ndarray:
        smooth = positions.copy()
        for row in self.rows:
            ratios = _ratios(positions, row)
            smooth[:, row[:-1]] = np.arcsinh(ratios)
            smooth[:, row[-1]] += np.log1p(np.square(ratios).sum(axis=1)) / 2
        return smooth

    def log_jacobian(self, positions: np.ndarray) -> np.ndarray:
        """That of ``to_positions``, where it gave ``positions``."""
        total = np.zeros(len(positions))
        for row in self.rows:
            log_slopes = positions[:, row[-1:]] + np.log1p(np.square(_ratios(positions, row))) / 2
            total += log_slopes.sum(axis=1)
        return total


def _ratios(positions: np.ndarray, row: np.ndarray) -> np.ndarray:
    return positions[:, row[:-1]] * np.exp(-positions[:, row[-1:]])
