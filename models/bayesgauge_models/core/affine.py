"""Affine maps, by which every change of coordinates is written."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg


@dataclass(frozen=True, eq=False)
class Affine:
    """v -> offset + matrix v."""

    offset: np.ndarray
    matrix: np.ndarray

    @classmethod
    def identity(cls, size: int) -> Affine:
        return Diagonal(np.zeros(size), np.ones(size))

    @classmethod
    def triangular(cls, offset: np.ndarray, root: np.ndarray) -> Affine:
        """The invertible map from N(0, I) to N(offset, root rootᵀ), for a root of any width."""
        upper = linalg.rq(root, mode="r")[:, -len(root) :]
        return cls(offset, upper * np.sign(np.diag(upper)))

    def __call__(self, v: np.ndarray) -> np.ndarray:
        return self.offset + v @ self.matrix.T

    def inverse(self, image: np.ndarray) -> np.ndarray:
        """Undo the map for any leading axes. The matrix must be upper triangular."""
        flat = (image - self.offset).reshape(-1, len(self.offset))
        solved = linalg.solve_triangular(self.matrix, flat.T, check_finite=False)
        return solved.T.reshape(image.shape)

    @property
    def log_determinant(self) -> float:
        return float(np.log(np.abs(np.diag(self.matrix))).sum())

    def inverted(self) -> Affine:
        """The inverse map. The matrix must be upper triangular."""
        origin = np.zeros(len(self.offset))
        return Affine(
            self.inverse(origin), Affine(origin, self.matrix).inverse(np.eye(len(origin))).T
        )

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """Turn gradients with respect to the image into those with respect to v."""
        return gradient @ self.matrix

    def rows(self, index: slice | int | np.ndarray) -> Affine:
        return Affine(self.offset[index], self.matrix[index])

    def projected(self, rows: np.ndarray) -> Affine:
        """The map from v to ``rows`` times this map's image."""
        return Affine(rows @ self.offset, rows @ self.matrix)

    def after(self, inner: Affine) -> Affine:
        """The map v -> self(inner(v))."""
        return Affine(self(inner.offset), self.matrix @ inner.matrix)


class Diagonal(Affine):
    """v -> offset + scales v, which takes size² time and memory only if ``matrix`` is asked for."""

    scales: np.ndarray

    def __init__(self, offset: np.ndarray, scales: np.ndarray) -> None:
        vars(self).update(offset=offset, scales=scales)

    @property
    def matrix(self) -> np.ndarray:
        return np.diag(self.scales)

    def __call__(self, v: np.ndarray) -> np.ndarray:
        return self.offset + v * self.scales

    def inverse(self, image: np.ndarray) -> np.ndarray:
        return (image - self.offset) / self.scales

    @property
    def log_determinant(self) -> float:
        return float(np.log(np.abs(self.scales)).sum())

    def inverted(self) -> Diagonal:
        return Diagonal(-self.offset / self.scales, 1 / self.scales)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        return gradient * self.scales
