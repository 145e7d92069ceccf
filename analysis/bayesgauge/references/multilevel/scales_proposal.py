"""An importance proposal for the scales: a mixture of long-tailed normals.

The log of an sd that may be zero has a peak and a long shelf to its left, along which the other
scales bend. One Gaussian fits that badly. Each point costs a fit of the locations, so unlike
``fitting.adapted`` this makes do with a few that it is given.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from bayesgauge.numerics.moments import normalise
from bayesgauge.numerics.normal import symmetric_root
from bayesgauge.numerics.proposal import Proposal
from bayesgauge.references.multilevel.scales import Mode, Modes

_TAIL_WEIGHT = 0.4  # as in ``Proposal``
_NARROWER = 0.9  # long tails add to a component's variance, and this takes that back
_NORMAL = 1e-3  # a tail weight that leaves a normal as it is
_COMPONENTS, _EM_STEPS = 4, 6  # for each mode


def long_tailed(centers: np.ndarray, roots: np.ndarray) -> Proposal:
    """A mixture whose components have about the spread of these normals."""
    return Proposal(centers, _NARROWER * roots, _TAIL_WEIGHT)


def fit_mixture(
    scales: np.ndarray, log_weights: np.ndarray, modes: Modes
) -> tuple[Proposal, np.ndarray]:
    """Fit to each mode the points that are nearest to it.

    Return the mixture, and a root of the covariance about the heaviest mode.
    """
    nearest = np.argmin([np.square(m.whiten(scales)).sum(axis=1) for m in modes.each], axis=0)
    fitted = [
        _fit_about(mode, scales, normalise(np.where(nearest == number, log_weights, -np.inf))[1])
        for number, mode in enumerate(modes.each)
    ]
    return Proposal.joined([mixture for mixture, _ in fitted]), fitted[0][1]


def _fit_about(mode: Mode, scales: np.ndarray, weights: np.ndarray) -> tuple[Proposal, np.ndarray]:
    """By expectation-maximisation."""
    if not (weights.any() and scales.size):
        return long_tailed(mode.center[None], mode.root[None]), mode.root
    center, root = _shrunk_moments(scales, weights, mode.center, mode.root)
    # Start from slices of equal weight along the most skewed axis.
    white = np.linalg.solve(root, (scales - center).T)
    order = np.argsort(white[np.argmax(np.abs(white**3 @ weights))])
    below = (weights[order].cumsum() - weights[order] / 2)[np.argsort(order)]
    component = np.minimum(_COMPONENTS * below, _COMPONENTS - 1).astype(int)
    shares = component == np.arange(_COMPONENTS)[:, None]
    for _ in range(_EM_STEPS):
        each = [_shrunk_moments(scales, weights * share, center, root) for share in shares]
        centers, roots = map(np.array, zip(*each, strict=True))
        shares = special.softmax(Proposal(centers, roots, _NORMAL).log_components(scales), axis=0)
    # A shelf outlasts the Gaussian that fits it, so half of the widest is made twice as wide.
    widths = np.square(np.linalg.solve(root, roots)).sum(axis=(1, 2))
    widened = roots * np.where(widths == widths.max(), 2, 1)[:, None, None]
    return long_tailed(np.vstack([centers, centers]), np.vstack([roots, widened])), root


def _shrunk_moments(
    points: np.ndarray, weights: np.ndarray, center: np.ndarray, root: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean and a root of the covariance, shrunk to those given.

    Those count as two effective points for each dimension.
    """
    if not (total := weights.sum()) > 0:
        return center, root
    weights = weights / total
    trust = 1 / (1 + 2 * len(center) * (weights @ weights))
    mean = trust * weights @ points + (1 - trust) * center
    cov = trust * (points - mean).T * weights @ (points - mean) + (1 - trust) * root @ root.T
    return mean, symmetric_root(cov)
