"""Proposals: long-tailed mixtures to draw points from, and Metropolis steps that use them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesgauge.numerics.normal import log_standard_normal
from bayesgauge.numerics.rows import Rows


@dataclass(frozen=True, eq=False)
class Proposal(Rows):
    """An equal mixture of center + root x, where x = sinh(t z) / t and z is standard normal.

    t is the ``tail_weight``: 0.17 gives about a Student-t with 50 degrees of freedom. Unlike a
    Student-t, it treats each coordinate alone and needs no extra dimension, which suits Sobol
    points. Each way of making points returns them with their log density.
    """

    centers: np.ndarray  # (components, size)
    roots: np.ndarray  # (components, size, size)
    tail_weight: float
    common = ("tail_weight",)

    @classmethod
    def standard(cls, size: int, tail_weight: float, width: float = 1.0) -> Proposal:
        return cls(np.zeros((1, size)), width * np.eye(size)[None], tail_weight)

    @property
    def size(self) -> int:
        return self.centers.shape[1]

    def widened(self, factor: float) -> Proposal:
        return replace(self, roots=factor * self.roots)

    def place(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Put each normal point into every component."""
        stretched = self._stretch(z)
        points = stretched @ self.roots.reshape(-1, self.size).T + self.centers.ravel()
        if len(self) == 1:
            return points, self._log_component(z, stretched, self.roots[0])
        points = points.reshape(-1, self.size)
        return points, self.log_density(points)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        z = rng.standard_normal((count, self.size))
        return self._place_in(rng.integers(len(self), size=count), z)

    def from_uniform(self, cube: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first coordinate also picks the component, in slices that Sobol points share."""
        if not self.size:
            return cube, np.zeros(len(cube))
        chosen, first = np.divmod(len(self) * cube[:, 0], 1)
        inside = np.column_stack([np.maximum(first, 1e-16), cube[:, 1:]])
        return self._place_in(chosen, special.ndtri(inside))

    def log_components(self, points: np.ndarray) -> np.ndarray:
        """Each component's log density, as (components, points)."""
        logs = []
        for center, root in zip(self.centers, self.roots, strict=True):
            stretched = (points - center) @ np.linalg.inv(root).T
            z = np.arcsinh(self.tail_weight * stretched) / self.tail_weight
            logs.append(self._log_component(z, stretched, root))
        return np.array(logs)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.log_components(points)) - np.log(len(self))

    def _place_in(self, chosen: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(self) == 1:
            return self.place(z)
        points = self._stretch(z)
        for number, (center, root) in enumerate(zip(self.centers, self.roots, strict=True)):
            points[chosen == number] = center + points[chosen == number] @ root.T
        return points, self.log_density(points)

    def _stretch(self, z: np.ndarray) -> np.ndarray:
        return np.sinh(self.tail_weight * z) / self.tail_weight

    def _log_component(self, z: np.ndarray, stretched: np.ndarray, root: np.ndarray) -> np.ndarray:
        log_slope = np.log1p(np.square(self.tail_weight * stretched)).sum(axis=1) / 2
        return log_standard_normal(z) - log_slope - np.linalg.slogdet(root)[1]


def independence_metropolis[Points: (np.ndarray, Rows)](
    points: Points,
    log_weights: np.ndarray,
    propose: Callable[[], tuple[Points, np.ndarray]],
    steps: int,
    rng: np.random.Generator,
) -> None:
    """Move the points in place. ``propose`` gives as many more, with their log importance weights.

    The steps leave the posterior unchanged, and free resampled points from their finite pool.
    """
    for _ in range(steps):
        candidates, offered = propose()
        taken = np.log(rng.random(offered.shape)) < offered - log_weights
        points[taken], log_weights[taken] = candidates[taken], offered[taken]
