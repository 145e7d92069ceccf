"""A proposal for the scales and locations, which follows the posterior closely."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesgauge.numerics.importance import Proposal
from bayesgauge.numerics.integrand import normalise
from bayesgauge.numerics.sobol import sobol_streams
from bayesgauge.references.multilevel.anchors import Anchors
from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.locations import Fits
from bayesgauge.references.multilevel.moments import Points, Summand
from bayesgauge.references.multilevel.scales import Mode, Modes, climb, symmetric_root

_TAIL_OF_SCALES, _TAIL_OF_LOCATIONS = 0.4, 0.3  # as in ``Proposal``; less for many locations
_PILOT_BATCHES, _PILOT_POINTS = 4, 2**10
_COMPONENTS, _EM_STEPS = 4, 6
_ANCHORS_ARE_WIDER = 1.5
_FEWEST_ANCHORS = 128  # for each scale
_MAX_ANCHORS, _MAX_ANCHOR_CELLS = 2**13, 2e7
_SMALL_MISMATCH, _HOPELESS_MISMATCH = 0.02, 100.0
# A point of a profile gets a Gaussian of its own if it is within so many nats of the peak, and its
# importance weight is over so many times the mean.
_DEPTH_OF_AN_ARM, _WEIGHT_OF_AN_ARM = 9.0, 20.0
_ANCHORS_ON_ARMS = 2**7  # and as many again to test those by
_BEYOND_SAMPLING = 10.0  # a variance of log weights: their mean is then in draws too rare to meet
_SHARE_FOR_WAVES = 0.6  # of the time; the rest is for gaps
_MOST_IN_GAPS, _ROUNDS_IN_GAPS, _CANDIDATES = 48, 8, 2**11  # the first for each scale


@dataclass(frozen=True, eq=False)
class ScalesProposal:
    """An equal mixture of normals with long tails, and the ``root`` of its covariance.

    The log of an sd that may be zero has a peak and a long shelf to its left, along which the
    other scales bend. One Gaussian fits that badly.
    """

    centers: np.ndarray  # (components, scales)
    roots: np.ndarray
    root: np.ndarray

    @classmethod
    def at(cls, modes: Modes) -> ScalesProposal:
        return cls(
            modes.fits.scales, np.array([mode.root for mode in modes.each]), modes.heaviest.root
        )

    @classmethod
    def matched(cls, scales: np.ndarray, log_weights: np.ndarray, modes: Modes) -> ScalesProposal:
        """Fit to each mode the weighted points that are nearest to it."""
        nearest = np.argmin([np.square(m.whiten(scales)).sum(axis=1) for m in modes.each], axis=0)
        each = [
            cls._matched(scales, np.where(nearest == number, log_weights, -np.inf), mode)
            for number, mode in enumerate(modes.each)
        ]
        centers, roots = np.vstack([p.centers for p in each]), np.vstack([p.roots for p in each])
        return cls(centers, roots, each[0].root)

    @classmethod
    def _matched(cls, scales: np.ndarray, log_weights: np.ndarray, mode: Mode) -> ScalesProposal:
        """By expectation-maximisation, with shrinkage while the points are few."""
        weights = normalise(log_weights)[1]
        if not (weights.any() and scales.size):
            return cls(mode.center[None], mode.root[None], mode.root)
        center, root = _shrunk_moments(scales, weights, mode.center, mode.root)
        white = np.linalg.solve(root, (scales - center).T)
        order = np.argsort(white[np.argmax(np.abs(white**3 @ weights))])
        below = (weights[order].cumsum() - weights[order] / 2)[np.argsort(order)]
        shares = np.minimum(_COMPONENTS * below, _COMPONENTS - 1).astype(int)
        shares = shares == np.arange(_COMPONENTS)[:, None]
        for _ in range(_EM_STEPS):
            each = [_shrunk_moments(scales, weights * share, center, root) for share in shares]
            centers, roots = map(np.array, zip(*each, strict=True))
            shares = special.softmax(Proposal(centers, roots, 1e-3).log_components(scales), axis=0)
        # A shelf outlasts the Gaussian that fits it, so half of the widest is made twice as wide.
        widths = np.square(np.linalg.solve(root, roots)).sum(axis=(1, 2))
        widened = roots * np.where(widths == widths.max(), 2, 1)[:, None, None]
        return cls(np.vstack([centers, centers]), np.vstack([roots, widened]), root)

    def place(self, cube: np.ndarray, width: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """The first coordinate also picks the component, in slices that Sobol points share."""
        if not cube.shape[1]:
            return cube, np.zeros(len(cube))
        component, first = np.divmod(len(self.centers) * cube[:, 0], 1)
        inside = np.column_stack([np.maximum(first, 1e-16), cube[:, 1:]])
        x, own = _stretched(inside, _TAIL_OF_SCALES)[0], component.astype(int)
        mixture = self.mixture(width)
        scales = self.centers[own] + np.einsum("pab,pb->pa", mixture.roots[own], x)
        return scales, mixture.log_density(scales)

    def mixture(self, width: float = 1.0) -> Proposal:
        return Proposal(self.centers, 0.9 * width * self.roots, _TAIL_OF_SCALES)

    def plus(self, other: ScalesProposal | None) -> ScalesProposal:
        if other is None:
            return self
        centers, roots = (self.centers, other.centers), (self.roots, other.roots)
        return ScalesProposal(np.vstack(centers), np.vstack(roots), self.root)


def _shrunk_moments(
    points: np.ndarray, weights: np.ndarray, center: np.ndarray, root: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean and a root of the covariance, shrunk to those given."""
    if not (total := weights.sum()) > 0:
        return center, root
    weights = weights / total
    trust = 1 / (1 + 2 * len(center) * (weights @ weights))
    mean = trust * weights @ points + (1 - trust) * center
    cov = trust * (points - mean).T * weights @ (points - mean) + (1 - trust) * root @ root.T
    return mean, symmetric_root(cov)


@dataclass(frozen=True, eq=False)
class Sampler:
    """A proposal for the scales, and the anchors that give one for the locations."""

    scales: ScalesProposal
    anchors: Anchors
    arms: ScalesProposal | None = None  # the part of ``scales`` that is never matched again
    lost_on_arms: float = 0.0  # about the share of the mass there that the anchors cannot serve

    @classmethod
    def adapted(cls, blocks: Blocks, modes: Modes, seconds: float) -> Sampler:
        """Lay anchors in waves of doubling size, until those laid foretell the next wave well."""
        size = len(modes.heaviest.center)
        sampler = cls(ScalesProposal.at(modes), Anchors(modes.fits, modes.heaviest.root))
        if not size:
            return sampler
        [stream] = sobol_streams(size, 1, seed=1)
        deadline = blocks.work.seconds + _SHARE_FOR_WAVES * seconds
        cells = modes.fits.locations.root[0].size + 2 * modes.fits.blocks.root[0].size
        most = min(_MAX_ANCHORS, _MAX_ANCHOR_CELLS / cells)
        count, drawn, log_weights = (
            2 ** int(np.ceil(np.log2(8 * (size + 1) * len(modes.each)))),
            [],
            [],
        )
        while True:
            started, old = blocks.work.seconds, sampler.anchors
            scales, log_proposal = sampler.scales.place(stream(count), _ANCHORS_ARE_WIDER)
            new = old.fit_at(blocks, scales)
            drawn.append(scales)
            log_weights.append(np.where(new.is_found, new.log_mass - log_proposal, -np.inf))
            weights, new = normalise(log_weights[-1])[1][new.is_found], new[new.is_found]
            mismatch = weights @ np.fmin(old.mismatch(new), _HOPELESS_MISMATCH)
            matched = ScalesProposal.matched(np.vstack(drawn), np.hstack(log_weights), modes)
            sampler = cls(matched, Anchors(Fits.joined([old.fits, new]), matched.root))
            growth, count = sum(map(len, drawn)) / count, sum(map(len, drawn))
            is_enough = mismatch < _SMALL_MISMATCH and count >= _FEWEST_ANCHORS * size
            cost = growth * (blocks.work.seconds - started)
            if is_enough or 2 * count > most or blocks.work.seconds + cost > deadline:
                sampler = sampler._with_arms(blocks, modes)
                return sampler._with_gaps_filled(blocks, min(count, _MOST_IN_GAPS * size))

    def _with_arms(self, blocks: Blocks, modes: Modes) -> Sampler:
        """Cover the parts of the profiles that hold mass, and that no wave has found.

        Where two sds can explain the same variance, a thin arm runs off as either goes to zero.
        """
        along = Fits.joined(modes.profiles)
        log_weights = along.log_mass - modes.log_evidence
        log_weights -= self.scales.mixture().log_density(along.scales)
        is_high = along.is_found & (along.log_mass > modes.fits.log_mass[0] - _DEPTH_OF_AN_ARM)
        if not len(along := along[is_high & (log_weights > np.log(_WEIGHT_OF_AN_ARM))]):
            return self
        size, root = len(self.scales.root), self.scales.root
        local = climb(blocks, along.scales, along, np.eye(size), max_steps=1)[0].gaussians.root
        arms = ScalesProposal(
            along.scales, np.array([symmetric_root(r @ r.T) for [r] in local]), root
        )
        [stream], anchors = sobol_streams(size, 1, seed=4), self.anchors.plus(along)
        anchors = anchors.plus(anchors.fit_at(blocks, arms.place(stream(_ANCHORS_ON_ARMS))[0]))
        scales, log_proposal = arms.place(stream(_ANCHORS_ON_ARMS))
        tried = anchors.fit_at(blocks, scales)
        shares = np.exp(tried.log_mass - modes.log_evidence - log_proposal) / len(scales)
        is_lost = anchors.mismatch(tried[tried.is_found]) > _BEYOND_SAMPLING
        lost = float(shares[tried.is_found] @ is_lost)
        return Sampler(self.scales.plus(arms), anchors.plus(tried), arms, lost)

    def _with_gaps_filled(self, blocks: Blocks, count: int) -> Sampler:
        """Lay about ``count`` more anchors, where those that were drawn leave the widest gaps.

        Extrapolating many locations gives weights of nothing, so every replicate would lose the
        same tail: 1% of the mass, for an sd that may be zero.
        """
        [stream], anchors = sobol_streams(len(self.scales.root), 1, seed=3), self.anchors
        candidates, _ = self.scales.place(stream(_CANDIDATES), _ANCHORS_ARE_WIDER)
        tried = anchors.fits
        for _ in range(_ROUNDS_IN_GAPS):
            gaps = Anchors(tried, anchors.root).widest_gaps(candidates, count // _ROUNDS_IN_GAPS)
            tried = Fits.joined([tried, new := anchors.fit_at(blocks, gaps)])
            anchors = anchors.plus(new)
        return replace(self, anchors=anchors)

    def rematched(self, summand: Summand, modes: Modes, seconds: float) -> Sampler:
        """Match the scales again, to true weights. Anchors are fewer, and weighed by Laplace."""
        [stream], work = sobol_streams(max(self.size, 1), 1, seed=2), summand.blocks.work
        scales: list[np.ndarray] = []
        deadline, log_weights = work.seconds + seconds, []
        while len(scales) < _PILOT_BATCHES and work.seconds < deadline:
            points, log_proposal = self.place(stream(_PILOT_POINTS)[:, : self.size])
            scales.append(points.scales)
            log_weights.append(summand(points).log_mass - log_proposal)
        matched = ScalesProposal.matched(np.vstack(scales), np.hstack(log_weights), modes)
        return replace(self, scales=matched.plus(self.arms))

    @property
    def size(self) -> int:
        return len(self.scales.root) + self.anchors.fits.locations.center.shape[-1]

    def place(self, cube: np.ndarray) -> tuple[Points, np.ndarray]:
        """Return the points for uniform (points, size), and the proposal's log density there."""
        scales, z, log_density = self.scales_and_z(cube)
        return self.anchors.place(scales, z), log_density

    def scales_and_z(self, cube: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same, with the locations still in the sds of their fit."""
        of_scales, of_locations = np.split(cube, [len(self.scales.root)], axis=1)
        scales, log_density = self.scales.place(of_scales)
        tail_weight = _TAIL_OF_LOCATIONS / max(of_locations.shape[1], 1) ** 0.25
        z, log_density_of_z = _stretched(of_locations, tail_weight)
        return scales, z, log_density + log_density_of_z


def _stretched(cube: np.ndarray, tail_weight: float) -> tuple[np.ndarray, np.ndarray]:
    if not cube.shape[1]:
        return cube, np.zeros(len(cube))
    return Proposal.standard(cube.shape[1], tail_weight).place(special.ndtri(cube))
