"""Importance sampling of the scales and locations at Sobol points, with the blocks integrated out.

A fit of the locations costs too much to make at every point. So some are made beforehand, at
*anchors*, and each point takes that of the nearest.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import spatial, special

from bayesgauge.numerics.importance import MISS_RATE, Proposal
from bayesgauge.numerics.integrand import normalise
from bayesgauge.numerics.sobol import REPLICATES, sobol_streams
from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.locations import Fits, fit_locations, toward_mean
from bayesgauge.references.multilevel.moments import Integral, Points, Summand, Totals, difference
from bayesgauge.references.multilevel.scales import Summit
from bayesgauge_models.affine import Affine
from bayesgauge_models.prior import LOG_2PI

_TAIL_OF_SCALES, _TAIL_OF_LOCATIONS = 0.4, 0.3  # as in ``Proposal``; less for many locations
_ANCHORS_ARE_WIDER = 1.25
_MAX_ANCHORS, _MAX_ANCHOR_CELLS = 2**13, 2e7
_CELLS_AT_ONCE = 2**20
_FAR_SHORT = 5.0  # nats by which a point's weight falls short of what its anchor promised


@dataclass(frozen=True, eq=False)
class Sampler:
    """A proposal for the scales, and the anchors whose fits are proposals for the locations."""

    gaussian: Affine
    anchors: Fits

    @classmethod
    def adapted(cls, blocks: Blocks, summit: Summit, seconds: float) -> Sampler:
        """Lay anchors in waves of doubling size, and match the proposal to their weights."""
        sampler, size = cls(Affine(summit.center, summit.root), summit.fits), len(summit.center)
        if not size:
            return sampler
        [stream], deadline = sobol_streams(size, 1, seed=1), blocks.work.seconds + seconds
        cells = summit.fits.locations.root[0].size + 2 * summit.fits.blocks.root[0].size
        most = min(_MAX_ANCHORS, _MAX_ANCHOR_CELLS / cells, 64 * 8**size)
        count, drawn, log_weights = 2 ** int(np.ceil(np.log2(8 * (size + 1)))), [], []
        while True:
            started = blocks.work.seconds
            scales, log_proposal = sampler.scales_at(stream(count), _ANCHORS_ARE_WIDER)
            new = fit_locations(blocks, scales, sampler.anchors[sampler.nearest(scales)])
            new = toward_mean(blocks, new)
            drawn.append(scales)
            log_weights.append(np.where(new.is_found, new.log_mass - log_proposal, -np.inf))
            gaussian = _matched(np.vstack(drawn), np.hstack(log_weights), summit)
            sampler = cls(gaussian, Fits.joined([sampler.anchors, new[new.is_found]]))
            growth, count = sum(map(len, drawn)) / count, sum(map(len, drawn))
            cost = growth * (blocks.work.seconds - started)
            if 2 * count > most or blocks.work.seconds + cost > deadline:
                return sampler

    @property
    def size(self) -> int:
        return self.anchors.scales.shape[1] + self.anchors.locations.center.shape[-1]

    def scales_at(self, cube: np.ndarray, width: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        x, log_density = _stretched(cube, _TAIL_OF_SCALES, 0.9 * width)
        return self.gaussian(x), log_density - np.linalg.slogdet(self.gaussian.matrix)[1]

    def nearest(self, scales: np.ndarray) -> np.ndarray:
        if not scales.shape[1]:
            return np.zeros(len(scales), dtype=int)
        return self._tree.query(scales @ self._whiten)[1]

    def place(self, cube: np.ndarray) -> tuple[Points, np.ndarray]:
        """Return the points for uniform (points, size), and the proposal's log density there."""
        of_scales, of_locations = np.split(cube, [self.anchors.scales.shape[1]], axis=1)
        scales, log_density = self.scales_at(of_scales)
        tail_weight = _TAIL_OF_LOCATIONS / max(of_locations.shape[1], 1) ** 0.25
        z, log_density_of_z = _stretched(of_locations, tail_weight)
        return Points(self.anchors, self.nearest(scales), scales, z), log_density + log_density_of_z

    @cached_property
    def _whiten(self) -> np.ndarray:
        return np.linalg.inv(self.gaussian.matrix).T

    @cached_property
    def _tree(self) -> spatial.KDTree:
        return spatial.KDTree(self.anchors.scales @ self._whiten)


def _stretched(
    cube: np.ndarray, tail_weight: float, width: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    if not cube.shape[1]:
        return cube, np.zeros(len(cube))
    x, log_density = Proposal.standard(cube.shape[1], tail_weight).place(special.ndtri(cube))
    return width * x, log_density - cube.shape[1] * np.log(width)


def _matched(scales: np.ndarray, log_weights: np.ndarray, summit: Summit) -> Affine:
    """The weighted mean and covariance, shrunk to the Laplace fit while they rest on few points."""
    weights = normalise(log_weights)[1]
    trust = 1 / (1 + 3 * len(summit.center) * (weights @ weights)) if weights.any() else 0.0
    mean = trust * weights @ scales + (1 - trust) * summit.center
    spread = (scales - mean).T * np.sqrt(trust * weights)
    return Affine.triangular(mean, np.hstack([spread, np.sqrt(1 - trust) * summit.root]))


class SamplingRun:
    """A run that can be lengthened, with an error measured from its replicates."""

    def __init__(self, summand: Summand, sampler: Sampler, log_unit: float, points: int) -> None:
        self._sampler, self._log_unit, self._work = sampler, log_unit, summand.blocks.work
        self._streams = sobol_streams(max(sampler.size, 1), REPLICATES, seed=0)
        self.totals, self.count = Totals(summand, log_unit, REPLICATES), 0
        # For each anchor: its points, those far short of its promise, and the mass promised.
        self._served = np.zeros((3, len(sampler.anchors)))
        started = self._work.seconds
        self._extend(points // REPLICATES)
        self.point_seconds = (self._work.seconds - started) / self.count

    @property
    def efficiency(self) -> float:
        return self.totals.effective_size / self.count

    def lengthen(self, is_enough: Callable[[Integral], bool], seconds: float) -> None:
        """Lengthen the run by half or a third at a time, until it is enough or time is up."""
        while not is_enough(self.integral()):
            length = self.count // REPLICATES
            more = length & -length if length & (length - 1) else length // 2
            if (self.count + REPLICATES * more) * self.point_seconds > seconds:
                return
            self._extend(more)

    def integral(self) -> Integral:
        summary = self.totals.summary
        deviations = np.array([difference(each, summary) for each in self.totals.each])
        standard_errors = np.sqrt(np.square(deviations).mean(axis=0) / (REPLICATES - 1))
        # Sixteen replicates can by chance agree too well on one quantity among hundreds.
        standard_errors = np.maximum(standard_errors, np.median(standard_errors))
        multiple = -special.stdtrit(REPLICATES - 1, MISS_RATE / (2 * min(len(summary), 20)))
        bounds = multiple * standard_errors + self._unserved + 1e-9
        unstratified = multiple / np.sqrt(max(self.totals.effective_size, 1))
        method = f"importance sampling at {self.count:,} Sobol points"
        return Integral(self.totals, bounds, max(bounds.max(), unstratified), method)

    @property
    def _unserved(self) -> float:
        """The mass where the nearest anchor's fit is of no use, which no replicate would see."""
        points, short, promised = self._served
        return float(promised[(short > 0.8 * points) & (points >= 4)].sum() / promised.sum())

    def _extend(self, length: int) -> None:
        at_once = min(length, 2 ** int(np.log2(_CELLS_AT_ONCE / max(self._sampler.size, 16))))
        for replicate, stream in enumerate(self._streams):
            for _ in range(length // at_once):
                points, log_proposal = self._sampler.place(stream(at_once)[:, : self._sampler.size])
                log_weights = self.totals.add(points, -log_proposal, replicate)
                log_normal = -(np.square(points.z) + LOG_2PI).sum(axis=1) / 2
                promised = points.fits.log_mass[points.rows] + log_normal - log_proposal
                is_short = log_weights < promised - _FAR_SHORT
                counted = np.ones(at_once), is_short, np.exp(promised - self._log_unit)
                self._served += [np.bincount(points.rows, x, len(points.fits)) for x in counted]
        self.count += REPLICATES * length
        self.totals.divisor = self.count // REPLICATES
