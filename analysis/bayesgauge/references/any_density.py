"""The strategy of last resort: the posterior of any small continuous model, or a refusal.

Nothing is known about such a density, so most of the work is looking for ways in which the
integral could be wrong: other peaks, tails that do not fall, and mass the proposal never sees.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from bayesgauge.errors import UnreliableReferenceError
from bayesgauge.numerics.importance import ImportanceRun, Proposal, most_accurate
from bayesgauge.numerics.integrand import Estimate, Integrand, normalise
from bayesgauge.numerics.quadrature import MAX_HERMITE_SIZE, hermite_rules, refine
from bayesgauge.progress import count_evaluations
from bayesgauge.references.exploration import find_peaks, tail_indices, wider_components
from bayesgauge.references.integrated import (
    WORST_USEFUL_ERROR,
    Effort,
    Integrated,
    advice,
    best_estimate,
    require_accuracy,
    require_seen_to_vary,
)
from bayesgauge.references.parts import Parts, Request
from bayesgauge.targets.adapters import density_for_references
from bayesgauge.targets.density import Density
from bayesgauge_models.affine import Affine
from bayesgauge_models.batches import batches
from bayesgauge_models.limits import MAX_PYMC_PARAMETERS, require_at_most
from bayesgauge_models.snapshot import Snapshot

_ADAPTATION_ROUNDS = 8
_ADAPTATION_POINTS = 2**12, 2**14  # the least and the most in a round
_TIME_FOR_A_ROUND = 1e8  # nanoseconds
_TAIL_WEIGHTS = (0.1, 0.25, 0.5, 0.9, 1.4)
_HEAVIEST_TAIL = 2.5  # reaches far enough for a Cauchy
_AUDIT_WIDTHS = (1.0, 1.5, 3.0, 10.0, 50.0)
_AUDIT_SAFETY = 3.0  # what the audit finds is itself a rough estimate
# A tail index is measured, so one that is exactly on a boundary, as that of a Student-t with 4
# degrees is, may come out a little above it.
_TAIL_INDEX_MARGIN = 0.05
# How far a constraint, such as a sum to one, may be off in a draw that was rounded, in sds.
_CONSTRAINT_SLACK = 0.05
_LEAST_POINTS_AT_ONCE = 2048


def integrate_any_density(model: Snapshot, request: Request) -> Parts:
    density = density_for_references(model, request.derived)
    require_at_most("parameters", density.size, MAX_PYMC_PARAMETERS, advice(model))
    model.require_integrable()
    with np.errstate(all="ignore"):
        peaks = [peak.gaussian for peak in find_peaks(density)]
        tail_index = np.min([tail_indices(density, p) for p in peaks], 0) - _TAIL_INDEX_MARGIN
        fits = _adapt(density, [*peaks, *wider_components(density, peaks)])
        infinite = tail_index <= 2
        heavy = infinite | (not request.needs_moments)
        try:
            integrated = _integrate(density, fits, heavy, request)
        except UnreliableReferenceError:
            # Without a fourth moment, a variance may converge too slowly to be had.
            if not np.any(tail_index[~heavy] <= 4):
                raise
            heavy = tail_index <= 4
            integrated = _integrate(density, fits, heavy, request)

    parts = integrated.parts(model)
    cov = np.where(heavy | heavy[:, None], np.nan, parts.cov)
    cov[infinite, infinite] = np.inf
    return replace(
        parts,
        layout=density.layout,
        mean=np.where(heavy, np.nan, parts.mean),
        cov=cov,
        tail_index=np.where(heavy, np.minimum(tail_index, 2), tail_index),
        notes=(f"The posterior has {len(peaks)} separate peaks.",) if len(peaks) > 1 else (),
        log_density=partial(
            log_density_of_parameters, density, fits[0].log_determinant, np.sqrt(np.diag(cov))
        ),
    )


def _integrate(
    density: Density, fits: list[Affine], heavy: np.ndarray, request: Request
) -> Integrated:
    integrand = _integrand(density, fits, heavy)
    effort = Effort.plan(integrand, request.accuracy)
    exact = None if len(fits) > 1 or density.may_jump.any() else _quadrature(integrand, effort)
    weights = (*_TAIL_WEIGHTS, _HEAVIEST_TAIL) if heavy.any() else _TAIL_WEIGHTS
    candidates = [_mixture(fits, weight) for weight in weights]
    run = ImportanceRun(integrand, most_accurate(integrand, candidates), effort.kept_points, seed=0)
    if min(run.estimate().error, exact.error if exact else np.inf) > WORST_USEFUL_ERROR:
        # A short pilot meets few of the rare large weights, so it flatters a light tail.
        no_lighter = candidates[candidates.index(run.proposal) :]
        proposal = most_accurate(integrand, no_lighter, effort.kept_points)
        if proposal is not run.proposal:
            run = ImportanceRun(integrand, proposal, effort.kept_points, seed=0)
    estimate = _audit(best_estimate(run, exact, effort, density.model), run, density.model)
    require_accuracy(estimate.method, estimate.error, request, density.model)
    return Integrated(estimate, run, partial(_parameters_at, density, fits[0]))


def _parameters_at(density: Density, fit: Affine, x: np.ndarray) -> np.ndarray:
    return density.to_parameters(fit(x))


def log_density_of_parameters(
    density: Density, log_volume: float, sd: np.ndarray, theta: np.ndarray
) -> np.ndarray:
    """Return log g plus ``log_volume``, or minus infinity where a constraint is broken."""
    slack, values = _CONSTRAINT_SLACK * np.where(sd == 0, 1e-3, sd), np.empty(len(theta))
    for at in batches(len(theta), theta.shape[1], least=_LEAST_POINTS_AT_ONCE):
        positions = density.to_positions(theta[at])
        # Unconstraining hides a broken constraint: it would normalise shares that sum to two.
        is_off = (np.abs(density.to_parameters(positions) - theta[at]) > slack).any(axis=1)
        values[at] = np.where(is_off, -np.inf, density.values(positions) + log_volume)
    return values


def _mixture(fits: list[Affine], tail_weight: float) -> Proposal:
    """The fits as a proposal, in the coordinates in which the first is standard normal."""
    first = fits[0]
    centers = first.inverse(np.array([fit.offset for fit in fits]))
    roots = [linalg.solve_triangular(first.matrix, fit.matrix) for fit in fits]
    return Proposal(centers, np.array(roots), tail_weight)


def _weighted_points(
    density: Density, fits: list[Affine], rng: np.random.Generator
) -> tuple[Proposal, np.ndarray, np.ndarray]:
    proposal = _mixture(fits, tail_weight=0.4)
    count = int(np.clip(_TIME_FOR_A_ROUND / density.cost, *_ADAPTATION_POINTS))
    x, log_proposal = proposal.draw(count, rng)
    count_evaluations(count)
    return proposal, x, density.values(fits[0](x)) - log_proposal


def _adapt(density: Density, fits: list[Affine]) -> list[Affine]:
    """Move each Gaussian from its peak to the mean and covariance of its share of the mass."""
    rng = np.random.default_rng(0)
    for _ in range(_ADAPTATION_ROUNDS):
        proposal, x, log_weights = _weighted_points(density, fits, rng)
        components = proposal.log_components(x)
        shares = components - np.logaddexp.reduce(components)
        fits = [_matched(fits[0], x, log_weights + share) for share in shares]
    return fits


def _matched(to_position: Affine, x: np.ndarray, log_weights: np.ndarray) -> Affine:
    # Capping the few largest weights keeps the fit from collapsing onto them.
    cap = np.sort(log_weights)[-2 * x.shape[1] - 10]
    weights = normalise(np.minimum(log_weights, cap))[1]
    if not weights.any():
        raise UnreliableReferenceError(
            "The density is zero almost everywhere around its peak. Declare hard constraints "
            "through bounded distributions or transforms."
        )
    mean = weights @ x
    return to_position.after(Affine.triangular(mean, (x - mean).T * np.sqrt(weights)))


def _integrand(density: Density, fits: list[Affine], heavy: np.ndarray) -> Integrand:
    """The moments are of the parameters or, for a ``heavy`` one, of its arcsinh.

    That is like a logarithm in the tails, so its moments exist, and their error says whether
    the parameter's quantiles can be trusted.
    """
    fit = fits[0]
    _, x, log_weights = _weighted_points(density, fits, np.random.default_rng(1))
    likely = log_weights > np.quantile(log_weights[np.isfinite(log_weights)], 0.5)
    likely &= np.isfinite(density.to_parameters(fit(x))).all(axis=1)
    theta = density.to_parameters(fit(x[likely]))
    center = theta[np.argmin(np.square(x[likely]).sum(axis=1))]
    spread = np.quantile(np.abs(theta - center), 0.7, axis=0)
    spread = np.where(density.may_jump & (spread == 0), np.ptp(theta, axis=0), spread)
    spread[spread < 1e-14 * np.abs(center)] = 0.0
    require_seen_to_vary(density, spread)
    per_spread = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)

    def standardised(theta: np.ndarray) -> np.ndarray:
        standard = (theta - center) * per_spread
        standard[:, heavy] = np.arcsinh(standard[:, heavy])
        return standard

    # Scale by the principal axes of typical points, leaving out those that constraints fix.
    typical = standardised(theta)
    typical /= np.maximum(np.linalg.norm(typical, axis=1, keepdims=True), 1.0)
    _, lengths, axes = np.linalg.svd(typical, full_matrices=False)
    free = lengths > 1e-10 * lengths[0]
    lengths, axes = lengths[free] / lengths[0], axes[free]

    def evaluate(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positions = fit(x)
        with np.errstate(all="ignore"):
            scaled = standardised(density.to_parameters(positions)) @ (axes.T / lengths)
        log_g = density.values(positions) + fit.log_determinant
        return np.where(np.abs(scaled).max(axis=1) < 1e100, log_g, -np.inf), scaled

    to_parameters = Affine(center, spread[:, None] * axes.T * lengths)
    return Integrand(density.size, evaluate, to_parameters, density.cost)


def _quadrature(integrand: Integrand, effort: Effort) -> Estimate | None:
    if integrand.size > MAX_HERMITE_SIZE:
        return None
    rules = hermite_rules(integrand, tail_weight=0.3 if integrand.size <= 3 else 0.0)
    accuracy, budget = effort.quadrature_accuracy, effort.quadrature_budget
    return refine(integrand, rules, "Gauss-Hermite quadrature", accuracy, budget)


def _audit(estimate: Estimate, run: ImportanceRun, model: Snapshot) -> Estimate:
    """Integrate again from much wider proposals, and add what the first could not have seen."""
    proposal, points, to_parameters = run.proposal, run.points, run.integrand.to_parameters
    wide = Proposal(
        np.concatenate([proposal.centers] * len(_AUDIT_WIDTHS)),
        np.concatenate([width * proposal.roots for width in _AUDIT_WIDTHS]),
        tail_weight=max(proposal.tail_weight, 0.3),
    )
    audit = ImportanceRun(run.integrand, wide, len(points.x), seed=2)
    if not estimate.agrees_with(audit.estimate(), to_parameters):
        raise UnreliableReferenceError(
            "Integrating from a wider proposal gave a different answer, so the posterior has "
            f"mass far from its peaks. {advice(model)}"
        )
    # The lowest proposal density at which the whole run is likely to have had a point.
    lowest = np.sort(proposal.log_density(points.x))[2] - np.log(run.count / len(points.x))
    unseen = (proposal.log_density(audit.points.x) < lowest) & (audit.points.weights > 0)
    weights, moments, matrix = audit.points.weights[unseen], estimate.moments, to_parameters.matrix
    squares = np.square((audit.points.scaled[unseen] - moments.mean) @ matrix.T)
    variances = ((matrix @ moments.cov) * matrix).sum(axis=1)
    missed = weights @ (1 + squares / np.where(variances > 0, variances, np.inf))
    return replace(
        estimate,
        errors=estimate.errors + _AUDIT_SAFETY * missed,
        log_evidence_error=estimate.log_evidence_error + _AUDIT_SAFETY * float(weights.sum()),
    )
