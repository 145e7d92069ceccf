"""Fits of the locations at any scales, interpolated between those made at some *anchors*.

The nearest anchor's fit alone will not do. Its small error in each of many locations adds up,
and a thin ridge turns as the scales change. Both give rare, huge importance weights.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, spatial

from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.integrand import Points
from bayesgauge.references.multilevel.locations import Fits, fit_locations, toward_mean
from bayesgauge.support.threads import map_on_threads
from bayesgauge_models.core.batches import batches

_NEIGHBOURS = 2  # for each coefficient of the plane through them
_PENALTY = 1e-4  # on the plane's slopes, in case the neighbours lie in a line
_SOFTENING = 0.05  # of the neighbours' weights, so that the very nearest does not take them all
_REGARD_FOR_MASS = 0.15  # a low power, since a weight's error grows so fast with the gap


@dataclass(frozen=True, eq=False)
class Anchors:
    fits: Fits
    root: np.ndarray  # of the scales' covariance, by which distance is measured

    def plus(self, new: Fits) -> Anchors:
        return Anchors(Fits.joined([self.fits, new[new.is_found]]), self.root)

    def nearest(self, scales: np.ndarray) -> np.ndarray:
        if not scales.shape[1]:
            return np.zeros(len(scales), dtype=int)
        return self._tree.query(scales @ self._whiten)[1]

    def fit_at(self, blocks: Blocks, scales: np.ndarray) -> Fits:
        """Make new anchors, each starting from the nearest of these."""
        return toward_mean(blocks, fit_locations(blocks, scales, self.fits[self.nearest(scales)]))

    def widest_gaps(self, candidates: np.ndarray, count: int) -> np.ndarray:
        """Choose ``count`` of the scales, far from the anchors and each other, and near to mass."""
        distance, near = self._tree.query(white := candidates @ self._whiten)
        log_mass = np.where(self.fits.is_found, self.fits.log_mass, -np.inf)
        worth, chosen = np.exp(_REGARD_FOR_MASS * (log_mass[near] - log_mass.max())), []
        for _ in range(count):
            chosen.append(np.argmax(worth * distance))
            distance = np.minimum(distance, np.linalg.norm(white - white[chosen[-1]], axis=1))
        return candidates[chosen]

    def place(self, scales: np.ndarray, z: np.ndarray) -> Points:
        """Return the points whose locations are at ``z``, in the sds of the fit at ``scales``."""

        def job(at: slice) -> tuple[np.ndarray, np.ndarray]:
            center, log_widths, shape = self._interpolate(scales[at])
            offsets = np.exp(log_widths) * (shape @ z[at, :, None])[..., 0]
            return center + offsets, log_widths.sum(axis=1)

        found = map_on_threads(job, batches(len(z), self._table.shape[1] + 1, least=8))
        locations, log_jacobian = map(np.concatenate, zip(*found, strict=True))
        return Points(self.fits, self.nearest(scales), scales, locations, log_jacobian)

    def mismatch(self, others: Fits) -> np.ndarray:
        """Return about the variance of the log weights that interpolating ``others`` would add."""
        center, log_widths, shape = self._interpolate(others.scales)
        inverse = np.linalg.inv(others.locations.root[:, 0])
        shift = inverse @ (center - others.locations.center[:, 0])[..., None]
        root = inverse @ (np.exp(log_widths)[..., None] * shape)
        stretch = root @ root.mT - np.eye(center.shape[1])
        return np.square(shift).sum(axis=(1, 2)) + np.square(stretch).sum(axis=(1, 2)) / 2

    def _interpolate(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size = self.fits.size
        rows = self._weights(scales) @ self._table
        center, log_widths, shape = np.split(rows, [size, 2 * size], axis=1)
        return center, log_widths, shape.reshape(len(scales), size, size)

    def _weights(self, scales: np.ndarray) -> sparse.csr_array:
        """Local linear regression: each point's weights on the anchors that are nearest to it."""
        points, size = scales.shape
        count = _NEIGHBOURS * (size + 1)
        if not size or len(self.fits) < count:
            weights, near = np.ones((points, 1)), self.nearest(scales)[:, None]
        else:
            distance, near = self._tree.query(here := scales @ self._whiten, count)
            reach = distance[:, -1:] + 1e-12
            offsets = (self._tree.data[near] - here[:, None]) / reach[..., None]
            design = np.concatenate([np.ones((points, count, 1)), offsets], axis=2)
            weighted = design / (_SOFTENING + np.square(distance / reach))[..., None] ** 2
            normal = weighted.mT @ design + _PENALTY * np.diag(np.arange(size + 1) > 0)
            weights = (weighted @ np.linalg.solve(normal, np.eye(size + 1, 1)))[..., 0]
        starts = np.arange(points + 1) * near.shape[1]
        return sparse.csr_array((weights.ravel(), near.ravel(), starts), (points, len(self.fits)))

    @cached_property
    def _table(self) -> np.ndarray:
        """For each anchor: its centre, and its Cholesky factor as log widths and a unit triangle.

        As a group sd goes to zero, its effects' widths go with it, and so their logs are linear.
        """
        fitted = self.fits.locations
        cholesky = np.linalg.qr(fitted.root[:, 0].mT, mode="r").mT
        diagonal = np.diagonal(cholesky, axis1=1, axis2=2)
        shape = cholesky * np.sign(diagonal)[:, None] / np.abs(diagonal)[..., None]
        flat = shape.reshape(len(shape), diagonal.shape[1] ** 2)
        return np.hstack([fitted.center[:, 0], np.log(np.abs(diagonal)), flat])

    @cached_property
    def _whiten(self) -> np.ndarray:
        return np.linalg.inv(self.root).T

    @cached_property
    def _tree(self) -> spatial.KDTree:
        return spatial.KDTree(self.fits.scales @ self._whiten)
