"""The strategy for any small continuous model: integrate about its peaks.

Nothing is known about such a density, so most of the work is looking for ways in which the
integral could be wrong: other peaks, tails that do not fall, and mass the proposal never sees.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bayesgauge.numerics.importance import ImportanceRun, most_accurate
from bayesgauge.numerics.integrand import Integrand
from bayesgauge.numerics.moments import Estimate, normalise
from bayesgauge.numerics.proposal import Proposal
from bayesgauge.numerics.quadrature import (
    MAX_HERMITE_SIZE,
    Lines,
    hermite_orders,
    hermite_rules,
    refine,
)
from bayesgauge.references.audit import audited
from bayesgauge.references.edges import require_defined
from bayesgauge.references.fitting import (
    adapted,
    covers,
    grown,
    mixture,
    sound_values,
    weighted_points,
)
from bayesgauge.references.integrated import (
    MANY_ROWS,
    Integrated,
    Plan,
    best_estimate,
    require_accuracy,
    require_seen_to_vary,
    without_moments,
)
from bayesgauge.references.labels import note_on_peaks
from bayesgauge.references.parts import MOST_KURTOSIS, WORST_USEFUL_ERROR, Parts, Request
from bayesgauge.references.peaks import Neck, find_peaks
from bayesgauge.references.rays import tail_indices, wider_components
from bayesgauge.references.reasons import Final, Postponed, Reason
from bayesgauge.support.budget import current_budget
from bayesgauge.targets.adapters import density_for_references
from bayesgauge.targets.density import Density
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.batches import batches
from bayesgauge_models.core.limits import MAX_PYMC_PARAMETERS
from bayesgauge_models.core.snapshot import Snapshot

_TAIL_WEIGHTS = [0.1, 0.25, 0.5, 0.9, 1.4]
_HEAVY_TAIL, _HEAVIEST_TAIL = 0.9, 2.5  # the latter reaches far enough for a Cauchy
_GOOD_QUADRATURE = 1e-3  # an error in sds that leaves sampling only to confirm it
_VERY_SLOW = 2.5e5  # nanoseconds for a value, as with a differential equation
# How far a constraint, such as a sum to one, may be off in a draw that was rounded, in sds.
_CONSTRAINT_SLACK = 0.05
_LEAST_SPREAD = 0.1  # of what the weightiest point alone adds to an sd
_NO_MASS = 16.0  # nats under a typical point
_LEAST_POINTS_AT_ONCE = 2048


def integrate_any_density(model: Snapshot, request: Request) -> Parts | Reason:
    if len(model.unconstrained_names) > MAX_PYMC_PARAMETERS:
        return Reason()
    density = density_for_references(model, request.derived)
    if _may_hand_on(density, request) and density.data_size >= MANY_ROWS:
        density.gradient_code()  # sampling may need it, and it serves for values too
    current_budget().begin("finding the peaks")
    with np.errstate(all="ignore"):
        found = find_peaks(density)
        peaks = [peak.gaussian for peak in found if not isinstance(peak, Neck)]
        necks = [peak.gaussian for peak in found if isinstance(peak, Neck)]
        tail_index = np.min([tail_indices(density, p) for p in peaks], 0)
        seeds = [*peaks, *wider_components(density, peaks)]
        slabs = seeds[len(peaks) :]  # mass that lies under a peak, but is far wider
        leads = np.array([*(each.offset for each in peaks), *map(_far_side, slabs)])
        fits = adapted(density, [*seeds, *necks])
        # A light component is drawn into a heavy one beside it, and must then stay as well.
        fits += [
            seed for seed, fit in zip(seeds[1:], fits[1:], strict=False) if not covers(fit, seed)
        ]
        heavy = (tail_index <= 2) | (not request.needs_moments)
        current_budget().begin("integrating")
        # A slab is safer integrated than sampled, so it is worth the wait.
        request = replace(request, was_postponed=request.was_postponed or bool(slabs))
        try:
            integrated, heavy = _with_most_moments(density, fits, heavy, tail_index, request)
        except Reason as reason:
            reason.leads = leads
            return reason

    parts = without_moments(integrated.parts(model), heavy, tail_index)
    return replace(
        parts,
        layout=density.layout,
        notes=note_on_peaks(density, [peak.offset for peak in peaks]),
        log_density=partial(log_density_of_parameters, density, fits[0].log_determinant, parts.sd),
    )


def _may_hand_on(density: Density, request: Request) -> bool:
    """Past the reach of quadrature, an integral that is not quick gives way to sampling."""
    return request.may_postpone and density.has_gradient and density.size > MAX_HERMITE_SIZE


def _far_side(gaussian: Affine) -> np.ndarray:
    return gaussian(np.ones(len(gaussian.offset)))


def _with_most_moments(
    density: Density,
    fits: list[Affine],
    heavy: np.ndarray,
    tail_index: np.ndarray,
    request: Request,
) -> tuple[Integrated, np.ndarray]:
    """Without a fourth moment a variance may converge too slowly, and is then ``heavy`` too."""
    try:
        return _integrate(density, fits, heavy, request)
    except Reason as reason:
        if isinstance(reason, Postponed) or not np.any(tail_index[~heavy] <= 4):
            raise
        return _integrate(density, fits, tail_index <= 4, request)


def _integrate(
    density: Density,
    fits: list[Affine],
    heavy: np.ndarray,
    request: Request,
    is_retry: bool = False,
) -> tuple[Integrated, np.ndarray]:
    """Return the integral, and which parameters it has had to treat as ``heavy``."""
    integrand = _integrand(density, fits, heavy)
    plan = Plan.of(integrand, request.accuracy)
    if is_hurried := _may_hand_on(density, request):
        plan = plan.hurried()
    if is_frugal := density.cost > _VERY_SLOW and not (is_hurried or request.accuracy):
        plan = plan.frugal()
    suits_a_rule = not (len(fits) > 1 or density.may_jump.any() or is_retry)
    exact = _quadrature(integrand, plan) if suits_a_rule else None
    weights = [*_TAIL_WEIGHTS, _HEAVIEST_TAIL] if heavy.any() else _TAIL_WEIGHTS
    is_solved = exact is not None and exact.error < _GOOD_QUADRATURE
    if is_solved:  # sampling only confirms it, and a heavy tail sees furthest
        weights = [weight for weight in weights if weight >= _HEAVY_TAIL]

    def pilot(fits: list[Affine]) -> ImportanceRun:
        return _best_run(integrand, [mixture(fits, weight) for weight in weights], plan)

    first = pilot(fits)
    # Rays miss a tail that curves, and there is no time to integrate its moments by force.
    is_stuck = is_frugal and not is_solved and _error_of(first) > plan.worth_growing
    if is_stuck and any(is_long := (first.kurtosis > MOST_KURTOSIS) & ~heavy):
        return _integrate(density, fits, heavy | is_long, request, is_retry=True)

    def attempts(run: ImportanceRun) -> Iterator[ImportanceRun]:
        if was_tried := _error_of(run) < plan.worth_growing or is_solved:
            yield run
        if is_hurried:
            raise Postponed
        more = grown(density, fits)
        if is_frugal:  # with so many Gaussians, each pilot is long
            weights[:] = [run.proposal.tail_weight]
        yield (run := pilot(more) if was_tried else min(run, pilot(more), key=_error_of))
        # If only the audit stood in the way, it found mass that heavier tails would reach.
        if _error_of(run) <= plan.needed and run.proposal.tail_weight < _HEAVY_TAIL:
            yield _best_run(integrand, [mixture(more, _HEAVY_TAIL)], plan)

    reasons, as_planned = [], replace(request, accuracy=plan.needed)
    for run in attempts(first):
        try:
            estimate = audited(best_estimate(run, exact, plan), run, density, fits[0])
            require_accuracy(estimate.method, estimate.error, as_planned)
            return Integrated(estimate, run, partial(_parameters_at, density, fits[0])), heavy
        except Final:  # what the audit has found stands: a second might fail to find it again
            raise
        except Reason as reason:
            reasons.append(reason)
    raise min(reversed(reasons), key=lambda reason: reason.error)


def _best_run(integrand: Integrand, candidates: list[Proposal], plan: Plan) -> ImportanceRun:
    """The first stretch of a run, with the best of ``candidates``, whose tails grow heavier."""
    run = ImportanceRun(integrand, most_accurate(integrand, candidates), plan.kept_points, seed=0)
    if run.estimate().error <= WORST_USEFUL_ERROR:
        return run
    # A short pilot meets few of the rare large weights, so it flatters a light tail.
    no_lighter = candidates[candidates.index(run.proposal) :]
    proposal = most_accurate(integrand, no_lighter, plan.kept_points)
    if proposal is run.proposal:
        return run
    return ImportanceRun(integrand, proposal, plan.kept_points, seed=0)


def _error_of(run: ImportanceRun) -> float:
    return run.estimate().error if run.is_efficient else np.inf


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


def _integrand(density: Density, fits: list[Affine], heavy: np.ndarray) -> Integrand:
    """The moments are of the parameters or, for a ``heavy`` one, of its arcsinh."""
    fit = fits[0]
    _, x, log_weights = weighted_points(density, fits, np.random.default_rng(1))
    likely = log_weights > np.quantile(log_weights[np.isfinite(log_weights)], 0.5)
    likely &= np.isfinite(density.to_parameters(fit(x))).all(axis=1)
    theta = density.to_parameters(fit(x[likely]))
    center = theta[np.argmin(np.square(x[likely]).sum(axis=1))]
    spread = np.quantile(np.abs(theta - center), 0.7, axis=0)
    # Under a vague prior, most points may be near 1e-300 and a few near 1 hold all the variance.
    with_weight = np.sqrt(normalise(log_weights[likely])[1])[:, None] * (theta - center)
    spread = np.maximum(spread, np.where(heavy, 0, _LEAST_SPREAD * np.abs(with_weight).max(axis=0)))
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

    least_with_mass = density.value(fit.offset) + fit.log_determinant - _NO_MASS - density.size / 2

    def evaluate(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            theta = density.to_parameters(fit(x))
            scaled = standardised(theta) @ (axes.T / lengths)
        log_g = sound_values(density, fit, x) + fit.log_determinant
        if density.derived:
            require_defined(density, theta[log_g > least_with_mass])
        return np.where(np.abs(scaled).max(axis=1) < 1e100, log_g, -np.inf), scaled

    to_parameters = Affine(center, spread[:, None] * axes.T * lengths)
    return Integrand(density.size, evaluate, to_parameters, density.cost)


def _quadrature(integrand: Integrand, plan: Plan) -> Estimate | None:
    if integrand.size > MAX_HERMITE_SIZE:
        return None
    tail_weight = 0.3 if integrand.size <= 3 else 0.0
    lines = Lines(lambda x: integrand.evaluate(x)[0], integrand.size)
    floors = (lines.error(order, tail_weight) for order in hermite_orders(integrand))
    rules, method = hermite_rules(integrand, tail_weight), "Gauss-Hermite quadrature"
    accuracy, seconds = plan.quadrature_accuracy, plan.quadrature_seconds
    return refine(integrand, rules, method, accuracy, seconds, floors, plan.sampling_accuracy)
