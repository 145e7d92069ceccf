"""The strategy for logistic and probit regression, whose density is written in margins."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from bayesgauge.numerics.importance import ImportanceRun, most_accurate
from bayesgauge.numerics.integrand import Integrand
from bayesgauge.numerics.moments import Estimate, Moments
from bayesgauge.numerics.normal import fit_normal
from bayesgauge.numerics.polar import MAX_POLAR_SIZE, polar_rules
from bayesgauge.numerics.proposal import Proposal
from bayesgauge.numerics.quadrature import MAX_HERMITE_SIZE, hermite_rules, refine
from bayesgauge.references.expectation_propagation import fit_gaussian
from bayesgauge.references.integrated import Integrated, Plan, best_estimate, require_accuracy
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.reasons import Reason
from bayesgauge.support.threads import map_on_threads
from bayesgauge_models.binary.margins import HasMargins, MarginForm, MarginLikelihood
from bayesgauge_models.components.frame import EPSILON
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.snapshot import Snapshot

# Proposals' tail weights and widths, from nearly Gaussian posteriors to wedges. In many
# dimensions only the first keeps any efficiency.
_TAILS = ((0.12, 1.02), (0.25, 1.0), (0.5, 1.1), (0.8, 1.2))
_MAX_SIZE_FOR_HEAVY_TAILS = 30
# Nanoseconds for one point, as measured on the machine of docs/benchmarks.md.
_COST_OF_A_POINT, _COST_OF_A_WEIGHT, _COST_OF_A_CELL = 50.0, 20.0, 0.04
# F turns over within about one unit of margin. A row whose margin comes near zero, and moves by
# this many units in one posterior sd, is a *wall*: a drop that Gauss-Hermite cannot resolve.
_WALL_STEEPNESS = 4.0
_FURTHEST_APEX = 50.0  # in posterior sds; polar coordinates about a further one gain nothing
_MATCHING_ROUNDS, _POINTS_IN_A_ROUND = 6, 2**11
_LEAST_POINTS_A_WEIGHT = 5  # effective ones; with fewer, a covariance collapses
_CLOSE_ENOUGH, _NOISE = 0.12, 4.0  # in sds; in standard errors of the sample


def integrate_margins(model: Snapshot, request: Request) -> Parts | Reason:
    if not isinstance(model, HasMargins):
        return Reason()
    form = model.margin_form()
    first = fit_gaussian(form.likelihood, form.frame.prior, form.mode)
    fit = _rematched(form, first)
    integrand, size = _integrand(form, fit), len(form.mode)
    plan = Plan.of(integrand, request.accuracy)
    exact = _quadrature(integrand, form.likelihood.margins.after(fit), plan)
    tails = _TAILS[: None if size <= _MAX_SIZE_FOR_HEAVY_TAILS else 1]
    if fit is not first and size <= MAX_HERMITE_SIZE:
        tails = _TAILS[2:]  # it is far from Gaussian, and a short pilot flatters a light tail
    proposal = most_accurate(integrand, [Proposal.standard(size, *each) for each in tails])
    run = ImportanceRun(integrand, proposal, plan.kept_points, seed=0)
    estimate = best_estimate(run, exact, plan)
    require_accuracy(estimate.method, estimate.error, request)

    parts = Integrated(estimate, run, integrand.to_parameters, fit).parts(model)
    return replace(
        parts,
        errors=parts.errors + EPSILON * np.abs(parts.mean) / parts.sd,
        log_density=partial(_log_density, integrand),
        whiten=partial(_whiten, integrand.to_parameters, estimate.moments),
    )


def _integrand(form: MarginForm, fit: Affine) -> Integrand:
    frame = form.frame
    likelihood = replace(form.likelihood, margins=form.likelihood.margins.after(fit))
    rows, size = likelihood.margins.matrix.shape
    constant = frame.log_prior_constant + fit.log_determinant
    cost_of_a_row = likelihood.link.nanoseconds + _COST_OF_A_CELL * size
    return Integrand(
        size=size,
        evaluate=partial(_evaluate, likelihood, frame.prior.after(fit), constant),
        to_parameters=frame.weights.after(fit),
        cost=rows * cost_of_a_row + _COST_OF_A_WEIGHT * size + _COST_OF_A_POINT,
        is_smooth=True,
        has_scaled_x=True,
    )


def _rematched(form: MarginForm, fit: Affine) -> Affine:
    """Move the fit to the moments of a short importance sample, while they clearly differ.

    Expectation propagation is too narrow where many rows say much the same, as when events are
    rare: each is matched as if the others were Gaussian. Otherwise it is better than any short
    sample, so unlike ``fitting.adapted`` this leaves a good fit alone.
    """
    size = len(fit.offset)
    for _ in range(_MATCHING_ROUNDS if size <= _MAX_SIZE_FOR_HEAVY_TAILS else 0):
        proposal = Proposal.standard(size, *_TAILS[1])
        run = ImportanceRun(_integrand(form, fit), proposal, _POINTS_IN_A_ROUND, seed=1)
        if run.effective_size < _LEAST_POINTS_A_WEIGHT * size:
            break
        matched = fit_normal(run.points.x, run.points.weights)
        mismatch = np.abs([matched.offset, np.log(np.linalg.norm(matched.matrix, axis=1))]).max()
        if mismatch < max(_CLOSE_ENOUGH, _NOISE / np.sqrt(run.effective_size)):
            break
        fit = fit.after(matched)
    return fit


def _evaluate(
    likelihood: MarginLikelihood, prior: Affine, constant: float, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    whitened = prior(x)
    return likelihood(x) + constant - 0.5 * np.einsum("ij,ij->i", whitened, whitened), x


def _quadrature(integrand: Integrand, margins: Affine, plan: Plan) -> Estimate | None:
    if integrand.size > MAX_HERMITE_SIZE:
        return None
    apply = partial(
        refine, integrand, accuracy=plan.quadrature_accuracy, seconds=plan.quadrature_seconds
    )
    steepness = np.linalg.norm(margins.matrix, axis=1)
    has_walls = np.any((steepness > _WALL_STEEPNESS) & (np.abs(margins.offset) < 4 * steepness))
    hermite = None
    if not has_walls:
        hermite = apply(hermite_rules(integrand), "Gauss-Hermite quadrature")
        if hermite and hermite.error <= plan.quadrature_accuracy:
            return hermite
    apex = integrand.to_parameters.inverse(np.zeros(integrand.size))
    if integrand.size > MAX_POLAR_SIZE or np.linalg.norm(apex) > _FURTHEST_APEX:
        return hermite
    # In three dimensions each further digit doubles the time, so the aim is lower.
    accuracy = plan.quadrature_accuracy if integrand.size < 3 else plan.sampling_accuracy / 10
    polar = apply(polar_rules(apex, margins.matrix), "polar quadrature", accuracy=accuracy)
    return min(filter(None, (hermite, polar)), key=lambda found: found.error, default=None)


def _whiten(to_parameters: Affine, moments: Moments, theta: np.ndarray) -> np.ndarray:
    centred, root = to_parameters.inverse(theta) - moments.mean, np.linalg.cholesky(moments.cov)
    return linalg.solve_triangular(root, centred.T, lower=True, check_finite=False).T


def _log_density(integrand: Integrand, theta: np.ndarray) -> np.ndarray:
    x = integrand.to_parameters.inverse(theta)
    blocks = np.array_split(x, 2 + len(x) // integrand.points_at_once)
    return np.concatenate(map_on_threads(lambda block: integrand.evaluate(block)[0], blocks))
