"""Weighted points and draws of every quantity, from which quantiles and tail shares are read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesgauge.numerics.integrand import normalise
from bayesgauge.numerics.sample import SmoothMarginal, WeightedSample
from bayesgauge.numerics.sobol import REPLICATES, sobol_points
from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.moments import Points
from bayesgauge.references.multilevel.proposal import JointProposal
from bayesgauge.references.multilevel.work import on_threads

_MAX_POINTS, _MAX_CELLS = 2**17, 2e7  # 160 MB
_FEWEST_SHARED_POINTS = 2**12
_SECONDS = 12.0  # of one core, for the shared points, and again for moving draws off them
_MOVES_WANTED = 4
_NO_WEIGHT = 1e-100


@dataclass(frozen=True, eq=False)
class Pool:
    """Weighted values of the scales and locations. Where they are costly, each serves several
    draws of the blocks.
    """

    blocks: Blocks
    proposal: JointProposal
    point_seconds: float

    def sample(self) -> WeightedSample:
        return self._sample[0]

    def marginal(self, index: int) -> SmoothMarginal:
        return self.sample().marginal(index)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Resample the pool. As time allows, independence Metropolis steps move draws off it."""
        _, points, log_weights = self._sample
        weights = normalise(log_weights)[1]
        chosen = rng.choice(len(points), size=count, p=weights)
        efficiency = 1 / (len(weights) * (weights @ weights))
        steps = int(min(_MOVES_WANTED / efficiency, _SECONDS / (count * self.point_seconds)))
        if not steps:
            distinct, repeats = np.unique(chosen, return_counts=True)
            return rng.permutation(self._complete(points[distinct], repeats, rng)[0])
        points, log_weights = points[chosen], log_weights[chosen]
        for _ in range(steps):
            candidates, log_proposal = self.proposal.place(rng.random((count, self.proposal.size)))
            offered = self._log_mass(candidates) - log_proposal
            taken = np.log(rng.random(count)) < offered - log_weights
            points[taken], log_weights[taken] = candidates[taken], offered[taken]
        return self._complete(points, np.ones(count, dtype=int), rng)[0]

    @cached_property
    def _sample(self) -> tuple[WeightedSample, Points, np.ndarray]:
        count = 2 ** int(np.log2(min(_MAX_POINTS, _MAX_CELLS / self.blocks.terms.quantities)))
        affordable = 2 ** int(np.log2(max(_SECONDS / self.point_seconds, _FEWEST_SHARED_POINTS)))
        shared = min(count, affordable) if self.blocks.structure.count else count
        cube = sobol_points(max(self.proposal.size, 1), shared)[:, : self.proposal.size]
        points, log_proposal = self.proposal.place(cube)
        repeats = np.full(shared, count // shared)
        theta, log_g, log_mass = self._complete(points, repeats, np.random.default_rng(0))
        weights = normalise(np.repeat(log_mass - log_proposal, repeats))[1]
        # Points of no weight may be infinite, so each is swapped for the heaviest.
        for values in theta, log_g:
            values[weights < _NO_WEIGHT] = values[np.argmax(weights)]
        return WeightedSample(theta, weights, REPLICATES, log_g), points, log_mass - log_proposal

    def _log_mass(self, points: Points) -> np.ndarray:
        def job(at: slice) -> np.ndarray:
            return points[at].integrate(self.blocks)[1].log_mass

        return np.hstack([*on_threads(job, points.batches(self.blocks))]) + points.log_jacobian

    def _complete(
        self, points: Points, repeats: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw the blocks ``repeats`` times at each point.

        Return the quantities and log g of each draw, and the log mass of each point.
        """
        size = max(1, int(self.blocks.points_at_once / repeats.mean()))
        edges = np.append(0, np.cumsum(repeats))
        theta = np.empty((edges[-1], self.blocks.terms.quantities))
        log_g, log_mass = np.empty(edges[-1]), points.log_jacobian.copy()

        def job(first_and_rng: tuple[int, np.random.Generator]) -> None:
            first, rng = first_and_rng
            at = slice(first, min(first + size, len(points)))
            shared, found = points[at].integrate(self.blocks)
            rows, into = (
                np.repeat(np.arange(len(shared)), repeats[at]),
                slice(*edges[[first, at.stop]]),
            )
            theta[into], log_g[into] = self.blocks.draw(shared, found, rows, rng)
            log_mass[at] += found.log_mass

        firsts = range(0, len(points), size)
        list(on_threads(job, list(zip(firsts, rng.spawn(len(firsts)), strict=True))))
        return theta, log_g, log_mass
