"""Importance sampling of the scales and locations at Sobol points, with blocks integrated out."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesgauge.numerics.importance import errors_in_a_bound
from bayesgauge.numerics.sobol import REPLICATES, sobol_streams
from bayesgauge.references.multilevel.moments import Integral, Summand, Totals, difference
from bayesgauge.references.multilevel.proposal import Sampler
from bayesgauge_models.components.prior import LOG_2PI

# With more dimensions or quantities than this, more replicates tighten the bound more than longer.
_MANY = 20
_CELLS_AT_ONCE = 2**20
_COST_OF_PLACING = (8000, 400, 8)  # nanoseconds for a point, a location and a pair of them
_FAR_SHORT = 5.0  # nats by which a point's weight falls short of what its anchor promised


class SamplingRun:
    """A run that can be lengthened, with an error measured from its replicates."""

    def __init__(self, summand: Summand, sampler: Sampler, log_unit: float, points: int) -> None:
        self._sampler, self._log_unit, self._work = sampler, log_unit, summand.blocks.work
        self._replicates = REPLICATES * (2 if max(sampler.size, len(summand.center)) > _MANY else 1)
        self._streams = sobol_streams(max(sampler.size, 1), self._replicates, seed=0)
        self.totals, self.count = Totals(summand, log_unit, self._replicates), 0
        # For each anchor: its points, those far short of its promise, and the mass promised.
        self._served = np.zeros((3, len(sampler.anchors.fits)))
        started = self._work.seconds
        self._extend(points // self._replicates)
        self.point_seconds = (self._work.seconds - started) / self.count

    @property
    def efficiency(self) -> float:
        return self.totals.effective_size / self.count

    def lengthen(self, is_enough: Callable[[Integral], bool], seconds: float) -> None:
        """Lengthen the run by half or a third at a time, until it is enough or time is up."""
        while not is_enough(self.integral()):
            length = self.count // self._replicates
            more = length & -length if length & (length - 1) else length // 2
            if (self.count + self._replicates * more) * self.point_seconds > seconds:
                return
            self._extend(more)

    def integral(self) -> Integral:
        summary = self.totals.summary
        deviations = np.array([difference(each, summary) for each in self.totals.each])
        standard_errors = np.sqrt(np.square(deviations).mean(axis=0) / (self._replicates - 1))
        # So few replicates can by chance agree too well on one quantity among hundreds.
        standard_errors = np.maximum(standard_errors, np.median(standard_errors))
        multiple = errors_in_a_bound(self._replicates, len(summary))
        bounds = multiple * standard_errors + self._unserved + 1e-9
        unstratified = multiple / np.sqrt(max(self.totals.effective_size, 1))
        method = f"importance sampling at {self.count:,} Sobol points"
        return Integral(self.totals, bounds, max(bounds.max(), unstratified), method)

    @property
    def _unserved(self) -> float:
        """The mass where the anchors' fits are of no use, which no replicate would see."""
        points, short, promised = self._served
        seen = promised[(short > 0.8 * points) & (points >= 4)].sum() / promised.sum()
        return max(float(seen), self._sampler.lost_on_arms)

    def _extend(self, length: int) -> None:
        at_once = min(length, 2 ** int(np.log2(_CELLS_AT_ONCE / max(self._sampler.size, 16))))
        for replicate, stream in enumerate(self._streams):
            for _ in range(length // at_once):
                cube = stream(at_once)[:, : self._sampler.size]
                scales, z, log_proposal = self._sampler.scales_and_z(cube)
                points = self._sampler.anchors.place(scales, z)
                self._work.spend(at_once, np.dot(_COST_OF_PLACING, z.shape[1] ** np.arange(3)))
                log_weights = self.totals.add(points, -log_proposal, replicate)
                log_normal = -(np.square(z) + LOG_2PI).sum(axis=1) / 2
                promised = points.fits.log_mass[points.rows] + log_normal - log_proposal
                is_short = log_weights < promised - _FAR_SHORT
                counted = np.ones(at_once), is_short, np.exp(promised - self._log_unit)
                self._served += [np.bincount(points.rows, x, len(points.fits)) for x in counted]
        self.count += self._replicates * length
        self.totals.divisor = self.count // self._replicates
