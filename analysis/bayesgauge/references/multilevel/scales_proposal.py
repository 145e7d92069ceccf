"""An importance proposal for the scales: a mixture of long-tailed normals.

The log of an sd that may be zero has a peak and a long shelf to its left, along which the other
scales bend. One Gaussian fits that badly.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesgauge.numerics.importance import Proposal
from bayesgauge.numerics.integrand import normalise
from bayesgauge.references.multilevel.scales import Mode, Modes, symmetric_root

_TAIL_WEIGHT = 0.4  # as in ``Proposal``
_NARROWER = 0.9  # long tails add to a component's variance, and this takes that back
_NORMAL = 1e-3  # a tail weight that leaves a normal as it is
_COMPONENTS, _EM_STEPS = 4, 6  # for each mode


@dataclass(frozen=True, eq=False)
class ScalesProposal:
    """The components have equal weights. ``root`` is of the covariance at the heaviest mode."""

    centers: np.ndarray  # (components, scales)
    roots: np.ndarray
    root: np.ndarray

    @classmethod
    def at(cls, modes: Modes) -> ScalesProposal:
        return cls(
            modes.fits.scales, np.array([mode.root for mode in modes.each]), modes.heaviest.root
        )

    @classmethod
    def fitted(cls, scales: np.ndarray, log_weights: np.ndarray, modes: Modes) -> ScalesProposal:
        """Fit to each mode the weighted points that are nearest to it."""
        nearest = np.argmin([np.square(m.whiten(scales)).sum(axis=1) for m in modes.each], axis=0)
        each = [
            cls._fitted(scales, np.where(nearest == number, log_weights, -np.inf), mode)
            for number, mode in enumerate(modes.each)
        ]
        centers, roots = np.vstack([p.centers for p in each]), np.vstack([p.roots for p in each])
        return cls(centers, roots, each[0].root)

    @classmethod
    def _fitted(cls, scales: np.ndarray, log_weights: np.ndarray, mode: Mode) -> ScalesProposal:
        """By expectation-maximisation, with shrinkage while the points are few."""
        weights = normalise(log_weights)[1]
        if not (weights.any() and scales.size):
            return cls(mode.center[None], mode.root[None], mode.root)
        center, root = _shrunk_moments(scales, weights, mode.center, mode.root)
        # Start from slices of equal weight along the most skewed axis.
        white = np.linalg.solve(root, (scales - center).T)
        order = np.argsort(white[np.argmax(np.abs(white**3 @ weights))])
        below = (weights[order].cumsum() - weights[order] / 2)[np.argsort(order)]
        shares = np.minimum(_COMPONENTS * below, _COMPONENTS - 1).astype(int)
        shares = shares == np.arange(_COMPONENTS)[:, None]
        for _ in range(_EM_STEPS):
            each = [_shrunk_moments(scales, weights * share, center, root) for share in shares]
            centers, roots = map(np.array, zip(*each, strict=True))
            shares = special.softmax(
                Proposal(centers, roots, _NORMAL).log_components(scales), axis=0
            )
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
        x, own = long_tailed(inside, _TAIL_WEIGHT)[0], component.astype(int)
        mixture = self.mixture(width)
        scales = self.centers[own] + np.einsum("pab,pb->pa", mixture.roots[own], x)
        return scales, mixture.log_density(scales)

    def mixture(self, width: float = 1.0) -> Proposal:
        return Proposal(self.centers, _NARROWER * width * self.roots, _TAIL_WEIGHT)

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


def long_tailed(cube: np.ndarray, tail_weight: float) -> tuple[np.ndarray, np.ndarray]:
    """Map uniform points to a long-tailed standard normal. Return them and their log density."""
    if not cube.shape[1]:
        return cube, np.zeros(len(cube))
    return Proposal.standard(cube.shape[1], tail_weight).place(special.ndtri(cube))
