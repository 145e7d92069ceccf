"""An importance proposal for the scales and the locations together.

The scales are drawn first, and then the locations from their Laplace fit given those scales, as
INLA makes it. A fit at every draw would cost too much. So fits are made at some values of the
scales, the *anchors*, and interpolated between them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesgauge.numerics.moments import normalise
from bayesgauge.numerics.normal import symmetric_root
from bayesgauge.numerics.proposal import Proposal
from bayesgauge.numerics.sobol import sobol_streams
from bayesgauge.references.multilevel.anchors import Anchors
from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.integrand import OuterIntegrand, Points
from bayesgauge.references.multilevel.locations import Fits
from bayesgauge.references.multilevel.scales import Modes, climb_scales
from bayesgauge.references.multilevel.scales_proposal import fit_mixture, long_tailed

_TAIL_WEIGHT = 0.3  # of one location, as in ``Proposal``. Many must each have less
_TRIAL_BATCHES, _TRIAL_POINTS = 4, 2**10

# Anchors are drawn from a wider proposal than points are, so that few points lie beyond them all.
_ANCHORS_ARE_WIDER = 1.5
_FIRST_ANCHORS, _FEWEST_ANCHORS = 8, 128  # for each scale
_MAX_ANCHORS, _MAX_ANCHOR_CELLS = 2**13, 2e7  # 160 MB
_SHARE_FOR_ROUNDS = 0.6  # of the time; the rest is for ridges and gaps
# The variance that interpolating adds to the log weights: one that does no harm, one whose mean
# weight lies in draws too rare to meet, and a cap, so that no single anchor decides.
_HARMLESS, _BEYOND_SAMPLING, _CAP = 0.02, 10.0, 100.0

# A point of a profile is on a ridge if it is within so many nats of the peak, and yet its
# importance weight would be over so many times the mean.
_DEPTH_OF_A_RIDGE, _WEIGHT_OF_A_RIDGE = 9.0, 20.0
_ANCHORS_ON_RIDGES = 2**7  # and as many again to test those by
_MOST_IN_GAPS, _ROUNDS_IN_GAPS, _CANDIDATES = 48, 8, 2**11  # the first for each scale


@dataclass(frozen=True, eq=False)
class JointProposal:
    scales: Proposal
    anchors: Anchors
    ridges: Proposal  # the components of ``scales`` that are never fitted again, if any
    # Places on the ridges where interpolation fails, and each one's share of the mass.
    lost_fits: Fits
    lost_shares: np.ndarray

    @classmethod
    def adapted(cls, blocks: Blocks, modes: Modes, seconds: float) -> JointProposal:
        """Start from the Laplace fit at the modes, and improve it for about ``seconds`` of work."""
        fits = modes.fits
        at_modes = long_tailed(fits.scales, np.array([mode.root for mode in modes.each]))
        anchors = Anchors(fits, modes.heaviest.root)
        first = cls(at_modes, anchors, at_modes[:0], fits[:0], np.empty(0))
        if not at_modes.size:
            return first
        proposal, drawn = first._with_anchors(blocks, modes, _SHARE_FOR_ROUNDS * seconds)
        proposal = proposal._with_ridges(blocks, modes)
        return proposal._with_gaps_filled(blocks, min(drawn, _MOST_IN_GAPS * at_modes.size))

    def _with_anchors(
        self, blocks: Blocks, modes: Modes, seconds: float
    ) -> tuple[JointProposal, int]:
        """Double the anchors until the old ones predict the new. Return how many were drawn too.

        Each round also fits the scales' mixture to the anchors, weighed by Laplace's method.
        """
        mixture, anchors, work, size = self.scales, self.anchors, blocks.work, self.scales.size
        [stream], deadline = sobol_streams(size, 1, seed=1), work.seconds + seconds
        cells = modes.fits.locations.root[0].size + 2 * modes.fits.blocks.root[0].size
        most = min(_MAX_ANCHORS, _MAX_ANCHOR_CELLS / cells)
        count = 2 ** int(np.ceil(np.log2(_FIRST_ANCHORS * (size + 1) * len(modes.each))))
        drawn, log_weights = np.empty((0, size)), np.empty(0)
        while True:
            started = work.seconds
            scales, log_proposal = mixture.widened(_ANCHORS_ARE_WIDER).from_uniform(stream(count))
            new = anchors.fit_at(blocks, scales)
            of_new = np.where(new.is_found, new.log_mass - log_proposal, -np.inf)
            added_variance = np.fmin(anchors.mismatch(new[new.is_found]), _CAP)
            is_harmless = normalise(of_new)[1][new.is_found] @ added_variance < _HARMLESS

            drawn, log_weights = np.vstack([drawn, scales]), np.append(log_weights, of_new)
            mixture, root = fit_mixture(drawn, log_weights, modes)
            anchors = Anchors(anchors.plus(new).fits, root)
            cost_of_next = (work.seconds - started) * len(drawn) / count
            count = len(drawn)
            is_enough = is_harmless and count >= _FEWEST_ANCHORS * size
            if is_enough or 2 * count > most or work.seconds + cost_of_next > deadline:
                return replace(self, scales=mixture, anchors=anchors), count

    def _with_ridges(self, blocks: Blocks, modes: Modes) -> JointProposal:
        """Add a component wherever a scale's profile holds mass that the mixture has missed.

        Where two sds can explain the same variance, a thin ridge runs off as either goes to zero.
        """
        along, size = Fits.joined(modes.profiles), self.scales.size
        log_weights = along.log_mass - modes.log_evidence - self.scales.log_density(along.scales)
        is_high = along.is_found & (along.log_mass > modes.fits.log_mass[0] - _DEPTH_OF_A_RIDGE)
        if not len(along := along[is_high & (log_weights > np.log(_WEIGHT_OF_A_RIDGE))]):
            return self
        local, _ = climb_scales(blocks, along.scales, along, np.eye(size), max_steps=1)
        roots = np.array([symmetric_root(root @ root.T) for [root] in local.gaussians.root])
        ridges = long_tailed(along.scales, roots)

        # Lay anchors along the ridges, and then see how much mass they still predict too badly.
        [stream], anchors = sobol_streams(size, 1, seed=4), self.anchors.plus(along)
        scales, _ = ridges.from_uniform(stream(_ANCHORS_ON_RIDGES))
        anchors = anchors.plus(anchors.fit_at(blocks, scales))
        scales, log_proposal = ridges.from_uniform(stream(_ANCHORS_ON_RIDGES))
        tried = anchors.fit_at(blocks, scales)
        shares = np.exp(tried.log_mass - modes.log_evidence - log_proposal) / len(scales)
        tried, shares = tried[tried.is_found], shares[tried.is_found]
        is_lost = anchors.mismatch(tried) > _BEYOND_SAMPLING
        mixture = Proposal.joined([self.scales, ridges])
        return JointProposal(mixture, anchors.plus(tried), ridges, tried[is_lost], shares[is_lost])

    def _with_gaps_filled(self, blocks: Blocks, count: int) -> JointProposal:
        """Lay about ``count`` more anchors, where those that were drawn leave the widest gaps.

        Extrapolating many locations gives weights of nothing, so every replicate would lose the
        same tail: 1% of the mass, for an sd that may be zero.
        """
        [stream], anchors = sobol_streams(self.scales.size, 1, seed=3), self.anchors
        candidates, _ = self.scales.widened(_ANCHORS_ARE_WIDER).from_uniform(stream(_CANDIDATES))
        tried = anchors.fits  # with those that fail, so that no place is tried twice
        for _ in range(_ROUNDS_IN_GAPS):
            gaps = Anchors(tried, anchors.root).widest_gaps(candidates, count // _ROUNDS_IN_GAPS)
            new = anchors.fit_at(blocks, gaps)
            tried, anchors = Fits.joined([tried, new]), anchors.plus(new)
        return replace(self, anchors=anchors)

    def refitted(self, integrand: OuterIntegrand, modes: Modes, seconds: float) -> JointProposal:
        """Fit the scales' mixture again, to a trial run: it has more points, and true weights."""
        [stream], work = sobol_streams(self.size, 1, seed=2), integrand.blocks.work
        scales: list[np.ndarray] = []
        deadline, log_weights = work.seconds + seconds, []
        while len(scales) < _TRIAL_BATCHES and work.seconds < deadline:
            points, log_proposal = self.from_uniform(stream(_TRIAL_POINTS))
            scales.append(points.scales)
            log_weights.append(integrand(points).log_mass - log_proposal)
        mixture, _ = fit_mixture(np.vstack(scales), np.hstack(log_weights), modes)
        return replace(self, scales=Proposal.joined([mixture, self.ridges]))

    @property
    def size(self) -> int:
        return self.scales.size + self.anchors.fits.size

    def from_uniform(self, cube: np.ndarray) -> tuple[Points, np.ndarray]:
        """Return the points for uniform (points, size), and the proposal's log density there."""
        scales, z, log_density = self.scales_and_z(cube)
        return self.anchors.place(scales, z), log_density

    def scales_and_z(self, cube: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same, with the locations still in the sds of their fit."""
        locations = self.anchors.fits.size
        of_z = Proposal.standard(locations, _TAIL_WEIGHT / max(locations, 1) ** 0.25)
        scales, log_density = self.scales.from_uniform(cube[:, : self.scales.size])
        z, log_density_of_z = of_z.from_uniform(cube[:, self.scales.size :])
        return scales, z, log_density + log_density_of_z
