"""Fitting a mixture of Gaussians to a posterior, as a proposal for importance sampling.

Points x are in the coordinates in which the first of the ``fits`` is standard normal.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, special

from bayesgauge.numerics.moments import normalise
from bayesgauge.numerics.normal import fit_normal
from bayesgauge.numerics.proposal import Proposal
from bayesgauge.references.edges import is_rounding
from bayesgauge.references.peaks import derivatives
from bayesgauge.references.reasons import Reason
from bayesgauge.support.budget import current_budget
from bayesgauge.targets.density import Density
from bayesgauge_models.core.affine import Affine

_ADAPTATION_ROUNDS = 8  # at most
_SETTLED = 0.1  # a change in a mean or an sd, in sds, that is little more than a round's noise
_ADAPTATION_POINTS = 2**12, 2**14  # the least and the most in a round
_TIME_FOR_A_ROUND = 1e8  # nanoseconds
_USUAL_TAIL = 0.4  # as in ``Proposal``: long enough to find mass that a first fit is short of
_EASY_REACH, _FAR_OUT = 3.0, 10.0  # sds in some coordinate
_ROUNDS_OF_GROWTH, _ADDED_IN_A_ROUND = 6, 4
_WIDER = 2.0  # the factor by which a round of growth looks past the fits that it has
_LEAST_CURVATURE = 1.0  # so that an added Gaussian is no wider than the whole posterior


def sound_values(density: Density, fit: Affine, x: np.ndarray) -> np.ndarray:
    """Return log g, with no density where a far point is high only through rounding."""
    values = density.values(positions := fit(x))
    if len(far := np.flatnonzero((np.abs(x).max(axis=1) > _FAR_OUT) & np.isfinite(values))):
        highest = positions[far[np.argmax(values[far])]]
        if is_rounding(density, highest[None], excused=0.01 * (values.max() - values[far].max())):
            values[far[is_rounding(density, positions[far])]] = -np.inf
    return values


def mixture(fits: list[Affine], tail_weight: float) -> Proposal:
    first = fits[0]
    centers = first.inverse(np.array([fit.offset for fit in fits]))
    roots = [linalg.solve_triangular(first.matrix, fit.matrix) for fit in fits]
    return Proposal(centers, np.array(roots), tail_weight)


def weighted_points(
    density: Density, fits: list[Affine], rng: np.random.Generator
) -> tuple[Proposal, np.ndarray, np.ndarray]:
    proposal = mixture(fits, _USUAL_TAIL)
    count = int(np.clip(_TIME_FOR_A_ROUND / density.cost, *_ADAPTATION_POINTS))
    x, log_proposal = proposal.draw(count, rng)
    current_budget().spend(count)
    return proposal, x, sound_values(density, fits[0], x) - log_proposal


def adapted(density: Density, fits: list[Affine]) -> list[Affine]:
    """Move each Gaussian from its peak to the mean and covariance of its share of the mass."""
    rng = np.random.default_rng(0)
    for _ in range(_ADAPTATION_ROUNDS):
        proposal, x, log_weights = weighted_points(density, fits, rng)
        shares = special.log_softmax(proposal.log_components(x), axis=0)
        before, fits = fits, [_matched(fits[0], x, log_weights + share) for share in shares]
        if all(map(_is_settled, before, fits)):
            break
    return fits


def _is_settled(before: Affine, after: Affine) -> bool:
    change = before.inverted().after(after)
    in_sds = (change.matrix @ change.matrix.T - np.eye(len(change.offset))) / 2
    return bool(max(np.abs(change.offset).max(), np.abs(in_sds).max()) < _SETTLED)


def _matched(to_position: Affine, x: np.ndarray, log_weights: np.ndarray) -> Affine:
    # Capping the few largest weights keeps the fit from collapsing onto them.
    cap = np.sort(log_weights)[-2 * x.shape[1] - 10]
    weights = normalise(np.minimum(log_weights, cap))[1]
    if not weights.any():
        raise Reason(
            "The density is zero almost everywhere around its peak. Declare hard constraints "
            "through bounded distributions or transforms."
        )
    return to_position.after(fit_normal(x, weights))


def covers(fit: Affine, other: Affine) -> bool:
    """Whether the points one sd from the centre of ``other`` are within easy reach."""
    return bool(np.abs(fit.inverse(other.offset + other.matrix.T)).max() < _EASY_REACH)


def grown(density: Density, fits: list[Affine]) -> list[Affine]:
    """Add Gaussians where the mixture falls furthest short, each shaped by the Hessian there.

    That follows a curved ridge, a long tail or a funnel's neck piece by piece. It is incremental
    mixture importance sampling (Raftery and Bao 2010).
    """
    rng, given, fits = np.random.default_rng(2), fits, list(fits)
    for _ in range(_ROUNDS_OF_GROWTH):
        widened = [Affine(fit.offset, _WIDER * fit.matrix) for fit in fits]
        wide, x, log_weights = weighted_points(density, [*fits, *widened], rng)
        # A point adds g² / q to the variance of the weights, and more to that of a moment.
        stake = 2 * log_weights + wide.log_density(x) + np.log1p(np.square(x).sum(axis=1))
        for _ in range(_ADDED_IN_A_ROUND):
            worst = np.nanargmax(stake - mixture(fits, _USUAL_TAIL).log_density(x))
            fits.append(_local_gaussian(density, fits[0], x[worst]))
    # Those given keep their width, and so cover the gaps between the others.
    return [*given, *adapted(density, fits)[len(given) :]]


def _local_gaussian(density: Density, fit: Affine, x: np.ndarray) -> Affine:
    hessian = fit.matrix.T @ derivatives(density, fit(x))[2] @ fit.matrix
    curvatures, axes = np.linalg.eigh(-np.nan_to_num(hessian, nan=0, posinf=0, neginf=0))
    root = axes / np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))
    return fit.after(Affine.triangular(x, root))
