"""Weighted points and draws of every quantity, from which quantiles and tail shares are read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesgauge.numerics.moments import normalise
from bayesgauge.numerics.proposal import independence_metropolis
from bayesgauge.numerics.sample import SmoothMarginal, WeightedSample
from bayesgauge.numerics.sobol import REPLICATES, sobol_points
from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.integrand import Points
from bayesgauge.references.multilevel.proposal import JointProposal
from bayesgauge.references.multilevel.work import slices
from bayesgauge.support.threads import map_on_threads

_MAX_POINTS, _MAX_CELLS = 2**17, 2e7  # 160 MB
_FEWEST_OUTER_POINTS, _AMPLE_OUTER_POINTS = 2**12, 2**14
_SECONDS = 12.0  # nominal, for the outer points, and again for moving draws off them
_SECONDS_IF_AMPLE = 4.0  # the draws of the blocks then make most of the error
_MOVES_WANTED = 4  # for each draw


@dataclass(frozen=True, eq=False)
class Pool:
    """Weighted values of the scales and locations. Where they are costly, each serves several
    draws of the blocks.
    """

    blocks: Blocks
    proposal: JointProposal
    point_seconds: float

    def sample(self) -> WeightedSample:
        return self._weighed[0]

    def marginal(self, index: int) -> SmoothMarginal:
        return self.sample().marginal(index)

    @np.errstate(all="ignore")
    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Resample the pool. As time allows, Metropolis steps move the draws off it."""
        _, points, log_weights = self._weighed
        weights = normalise(log_weights)[1]
        chosen = rng.choice(len(points), size=count, p=weights)
        efficiency = 1 / (len(weights) * (weights @ weights))  # about the acceptance rate
        steps = int(min(_MOVES_WANTED / efficiency, _SECONDS / (count * self.point_seconds)))
        if not steps:
            distinct, repeats = np.unique(chosen, return_counts=True)
            return rng.permutation(self._complete(points[distinct], repeats, rng)[0])

        def propose() -> tuple[Points, np.ndarray]:
            new, log_proposal = self.proposal.from_uniform(rng.random((count, self.proposal.size)))
            each = map_on_threads(lambda some: some.integrate(blocks).log_mass, new.batches(blocks))
            return new, np.hstack(each) + new.log_jacobian - log_proposal

        blocks, points = self.blocks, points[chosen]
        independence_metropolis(points, log_weights[chosen], propose, steps, rng)
        return self._complete(points, np.ones(count, dtype=int), rng)[0]

    @cached_property
    @np.errstate(all="ignore")
    def _weighed(self) -> tuple[WeightedSample, Points, np.ndarray]:
        """The sample, and the outer points that it was made from with their log weights."""
        count = 2 ** int(np.log2(min(_MAX_POINTS, _MAX_CELLS / self.blocks.terms.quantities)))
        ample = max(_SECONDS_IF_AMPLE / self.point_seconds, _AMPLE_OUTER_POINTS)
        affordable = np.clip(_SECONDS / self.point_seconds, _FEWEST_OUTER_POINTS, ample)
        outer = min(count, 2 ** int(np.log2(affordable))) if self.blocks.structure.count else count
        points, log_proposal = self.proposal.from_uniform(sobol_points(self.proposal.size, outer))
        repeats = np.full(outer, count // outer)
        theta, log_g, log_mass = self._complete(points, repeats, np.random.default_rng(0))
        log_weights = log_mass - log_proposal
        sample = WeightedSample.weighed(theta, np.repeat(log_weights, repeats), REPLICATES, log_g)
        return sample, points, log_weights

    def _complete(
        self, points: Points, repeats: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw the blocks ``repeats`` times at each point.

        Return the quantities and log g of each draw, and the log mass of each point.
        """
        edges = np.append(0, np.cumsum(repeats))
        theta = np.empty((edges[-1], self.blocks.terms.quantities), order="F")  # read by columns
        log_g, log_mass = np.empty(edges[-1]), points.log_jacobian.copy()

        def complete(job: tuple[slice, np.random.Generator]) -> None:
            at, rng = job
            found, into = points[at].integrate(self.blocks), slice(edges[at.start], edges[at.stop])
            theta[into], log_g[into] = self.blocks.draw(found, repeats[at], rng)
            log_mass[at] += found.log_mass

        batches = slices(len(points), max(1, int(self.blocks.points_at_once / repeats.mean())))
        map_on_threads(complete, zip(batches, rng.spawn(len(batches)), strict=True))
        return theta, log_g, log_mass
