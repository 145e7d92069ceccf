"""The true posterior of any small continuous PyMC model, or a refusal.

Nothing is known about such a density, so most of the work is looking for ways in which the
integral could be wrong: other peaks, tails that do not fall, and mass the proposal never sees.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from bayesgauge.errors import UnreliableReferenceError
from bayesgauge.methods.laplace import has_proper_prior
from bayesgauge.numerics.importance import ImportanceRun, Proposal, most_accurate
from bayesgauge.numerics.integrand import Estimate, Integrand, normalise
from bayesgauge.numerics.quadrature import MAX_HERMITE_SIZE, hermite_rules, refine
from bayesgauge.references.exploration import find_peaks, tail_indices
from bayesgauge.references.integrated import Effort, IntegratedReference, best_estimate
from bayesgauge.targets.density import Density
from bayesgauge_models.affine import Affine
from bayesgauge_models.limits import MAX_PYMC_PARAMETERS, require_at_most

_ADAPTATION_ROUNDS = 8
_ADAPTATION_POINTS = 2**14
_AUDIT_WIDTHS = (1.0, 1.5, 3.0, 10.0, 50.0)


def integrate_pymc_model(model: Any, accuracy: float | None) -> PyMCReference:
    density = Density.of(model)
    remedy = "Supply a reference with Reference.from_draws, or use bg.sbc, which needs none."
    require_at_most("parameters", density.size, MAX_PYMC_PARAMETERS, remedy)
    peaks = find_peaks(density)
    tail_index = np.min([tail_indices(density, peak) for peak in peaks], axis=0)
    if tail_index.min() <= 2.05:
        raise UnreliableReferenceError(
            f"The posterior of {density.layout.names[tail_index.argmin()]} has tails so heavy "
            "that its variance is infinite, so errors cannot be measured in its sds. Give it a "
            "lighter-tailed prior, or use bg.sbc, which needs no moments."
        )

    with np.errstate(all="ignore"):
        fits = _adapt(density, [peak.gaussian for peak in peaks])
        integrand = _integrand(density, fits)
        effort = Effort.plan(integrand, accuracy)
        exact = _quadrature(integrand, effort) if len(fits) == 1 else None
        flares = (0.1, 0.25, 0.5, 0.9, 1.4)
        proposal = most_accurate(integrand, [_mixture(fits, flare) for flare in flares])
        run = ImportanceRun(integrand, proposal, effort.kept_points, seed=0)
        estimate = _audit(best_estimate(run, exact, effort), run)

    fields = IntegratedReference.fields(estimate, run)
    notes = [f"The posterior has {len(fits)} separate peaks."] if len(fits) > 1 else []
    if not has_proper_prior(density):
        notes.append("The prior is improper, so there is no evidence.")
        fields |= {"log_evidence": np.nan, "log_evidence_error": np.nan}
    elif model.potentials:
        notes.append("The evidence includes each pm.Potential as written, normalised or not.")
    return PyMCReference(
        **fields,
        notes=tuple(notes),
        model=model,
        _layout=density.layout,
        # The margin keeps a tail that is exactly on a boundary, as t with 4 degrees is, below it.
        _tail_index=tail_index - 0.05,
        _density=density,
        _fit=fits[0],
    )


def _mixture(fits: list[Affine], flare: float) -> Proposal:
    """The fits as a proposal, in the coordinates in which the first is standard normal."""
    frame = fits[0]
    centers = frame.inverse(np.array([fit.offset for fit in fits]))
    roots = [linalg.solve_triangular(frame.matrix, fit.matrix) for fit in fits]
    return Proposal(centers, np.array(roots), flare)


def _weighted_points(
    density: Density, fits: list[Affine], rng: np.random.Generator
) -> tuple[Proposal, np.ndarray, np.ndarray]:
    proposal = _mixture(fits, flare=0.4)
    x, log_proposal = proposal.draw(_ADAPTATION_POINTS, rng)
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


def _matched(frame: Affine, x: np.ndarray, log_weights: np.ndarray) -> Affine:
    # Capping the few largest weights keeps the fit from collapsing onto them.
    cap = np.sort(log_weights)[-2 * x.shape[1] - 10]
    weights = normalise(np.minimum(log_weights, cap))[1]
    if not weights.any():
        raise UnreliableReferenceError(
            "The density is zero almost everywhere around its peak. Declare hard constraints "
            "through bounded distributions or transforms."
        )
    mean = weights @ x
    # An upper triangular root, as ``Affine.inverse`` needs, is a QR with the order reversed.
    triangle = np.linalg.qr(((x - mean) * np.sqrt(weights)[:, None])[:, ::-1], mode="r")
    root = (triangle.T * np.sign(np.diag(triangle)))[::-1, ::-1]
    return Affine(frame(mean), frame.matrix @ root)


def _integrand(density: Density, fits: list[Affine]) -> Integrand:
    fit = fits[0]
    _, x, log_weights = _weighted_points(density, fits, np.random.default_rng(1))
    likely = log_weights > np.quantile(log_weights[np.isfinite(log_weights)], 0.5)
    theta = density.to_parameters(fit(x[likely]))
    # Scale the parameters by a typical sample, leaving out directions that constraints fix.
    center = theta[np.argmin(np.square(x[likely]).sum(axis=1))]
    spread = np.quantile(np.abs(theta - center), 0.7, axis=0)
    spread[spread < 1e-14 * np.abs(center)] = 0.0
    per_spread = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    standard = (theta - center) * per_spread
    standard /= np.maximum(np.linalg.norm(standard, axis=1, keepdims=True), 1.0)
    _, lengths, axes = np.linalg.svd(standard, full_matrices=False)
    free = lengths > 1e-10 * lengths[0]
    lengths, axes = lengths[free] / lengths[0], axes[free]
    to_scaled = per_spread[:, None] * axes.T / lengths

    def evaluate(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positions = fit(x)
        with np.errstate(all="ignore"):
            scaled = (density.to_parameters(positions) - center) @ to_scaled
        log_g = density.values(positions) + fit.log_determinant
        return np.where(np.abs(scaled).max(axis=1) < 1e100, log_g, -np.inf), scaled

    constants = [getattr(value, "data", ()) for value in density.model.rvs_to_values.values()]
    cost = 700 + 40 * density.size + 5 * sum(map(np.size, [*constants, *density.data]))
    return Integrand(
        density.size, evaluate, Affine(center, spread[:, None] * axes.T * lengths), cost
    )


def _quadrature(integrand: Integrand, effort: Effort) -> Estimate | None:
    if integrand.size > MAX_HERMITE_SIZE:
        return None
    rules = hermite_rules(integrand, flare=0.3 if integrand.size <= 3 else 0.0)
    accuracy, budget = effort.quadrature_accuracy, effort.quadrature_budget
    return refine(integrand, rules, "Gauss-Hermite quadrature", accuracy, budget)


def _audit(estimate: Estimate, run: ImportanceRun) -> Estimate:
    """Integrate again from much wider proposals, and add what the first could not have seen."""
    proposal, points = run.proposal, run.points
    wide = Proposal(
        np.concatenate([proposal.centers] * len(_AUDIT_WIDTHS)),
        np.concatenate([width * proposal.roots for width in _AUDIT_WIDTHS]),
        flare=max(proposal.flare, 0.3),
    )
    audit = ImportanceRun(run.integrand, wide, len(points.x), seed=2)
    if not estimate.agrees_with(audit.estimate(), run.integrand.to_parameters):
        raise UnreliableReferenceError(
            "Integrating from a wider proposal gave a different answer, so the posterior has "
            "mass far from its peaks, as funnels and heavy tails do. Try a non-centred form or "
            "lighter-tailed priors, or supply a reference with Reference.from_draws."
        )
    # The run's reach is the lowest proposal density at which it is likely to have had a point.
    lowest = np.sort(proposal.log_density(points.x))[2] - np.log(run.count / len(points.x))
    unseen = (proposal.log_density(audit.points.x) < lowest) & (audit.points.weights > 0)
    whitened = _whitened(audit.points.scaled[unseen], estimate)
    weights = audit.points.weights[unseen]
    missed = 3 * float((weights @ (1 + whitened**2)).max())
    return replace(
        estimate,
        error=estimate.error + missed,
        log_evidence_error=estimate.log_evidence_error + 3 * float(weights.sum()),
    )


def _whitened(scaled: np.ndarray, estimate: Estimate) -> np.ndarray:
    root = np.linalg.cholesky(estimate.moments.cov)
    return (scaled - estimate.moments.mean) @ np.linalg.inv(root).T


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PyMCReference(IntegratedReference):
    _density: Density
    _fit: Affine  # from the integrand's x to unconstrained positions

    def _parameters_at(self, x: np.ndarray) -> np.ndarray:
        return self._density.to_parameters(self._fit(x))

    def _log_density(self, theta: np.ndarray) -> np.ndarray:
        return self._density.values(self._density.unconstrain(theta)) + self._fit.log_determinant
