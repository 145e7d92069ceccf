"""References that come from numerical integration, and the plan that they follow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesgauge.numerics.importance import (
    MIN_EFFECTIVE_SIZE,
    MIN_EFFICIENCY,
    SOBOL_RATE,
    ImportanceRun,
    SobolRun,
)
from bayesgauge.numerics.integrand import Integrand
from bayesgauge.numerics.moments import Estimate
from bayesgauge.numerics.proposal import independence_metropolis
from bayesgauge.numerics.quadrature import MAX_HERMITE_SIZE
from bayesgauge.numerics.sample import LazySample, WeightedSample
from bayesgauge.references.parts import DEFAULT_ERROR, WORST_USEFUL_ERROR, Parts, Request
from bayesgauge.references.predictions import SampledCurve
from bayesgauge.references.reasons import Final, Reason
from bayesgauge.support.threads import map_on_threads
from bayesgauge.targets.density import Density
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.distributions import Average, Predictive
from bayesgauge_models.core.predictor import Predictor
from bayesgauge_models.core.snapshot import Snapshot

# With so much data, a rule that needs millions of points takes far longer than sampling.
MANY_ROWS = 100
_MANY_PARAMETERS = 30
# A run that falls short may overrun its time: up to so many points, however slow they are, or by
# the second factor if its error is within the first of what is needed.
_POINTS_AT_ANY_COST, _NEARLY, _OVERRUN = 2**22, 3, 10
_ROOM_FOR_THE_AUDIT = 0.8  # it adds to the error
_SECONDS_TO_WEIGH, _CELLS_TO_HOLD = 0.4, 1e7  # for the points that are kept; 80 MB
_POINTS_FOR_CURVES, _POINTS_FOR_OUTCOMES = 2**17, 2**13
_MOVES_WANTED, _MAX_METROPOLIS_STEPS = 5, 40  # for each draw


@dataclass(frozen=True)
class Plan:
    """The errors aimed at, in posterior sds, and the nominal seconds allowed for each."""

    quadrature_accuracy: float
    quadrature_seconds: float
    sampling_accuracy: float
    sampling_seconds: float
    kept_points: float = 0.0
    needed: float = WORST_USEFUL_ERROR
    may_overrun: bool = True  # the seconds for sampling, to reach what is needed
    worth_growing: float = 0.03  # a pilot's error, past which more Gaussians beat more points

    @classmethod
    def of(cls, integrand: Integrand, accuracy: float | None) -> Plan:
        size, affordable = integrand.size, _SECONDS_TO_WEIGH / integrand.point_seconds
        kept = float(np.clip(affordable, 2**13, min(2**18, _CELLS_TO_HOLD / size)))
        if accuracy is not None:
            aim = _ROOM_FOR_THE_AUDIT * accuracy
            return cls(aim, 30, aim, 200, kept, needed=accuracy)
        if size <= MAX_HERMITE_SIZE:
            return cls(1e-9 if size <= 2 else 1e-6, 6, 1e-4, 8, kept)
        if size <= _MANY_PARAMETERS:
            return cls(0, 0, 1e-3, 20, kept)
        return cls(0, 0, 5e-3, 50, kept)

    def hurried(self) -> Plan:
        """For when Markov chains could serve instead."""
        return replace(self, sampling_seconds=2, may_overrun=False)

    def frugal(self) -> Plan:
        """For when the usual aim would take many minutes. It is then that of Markov chains."""
        return replace(self, needed=DEFAULT_ERROR, worth_growing=2 * DEFAULT_ERROR)


def require_accuracy(method: str, error: float, request: Request) -> None:
    if not error <= (needed := request.accuracy or WORST_USEFUL_ERROR):
        raise Reason.short_of(needed, error, method)


def require_seen_to_vary(density: Density, spread: np.ndarray) -> None:
    """An event that no trial point met must not be taken for a constant."""
    if names := np.array(density.layout.names)[density.may_jump & (spread == 0)].tolist():
        raise Final(
            f"{listed(names)} had one value at every point tried. If it is an event, it is too "
            "rare for its sd to be measured. Leave it out of var_names, and count it in the draws."
        )


def require_trustworthy(run: SobolRun, cause: str) -> None:
    if not run.is_trustworthy:
        raise Reason(
            f"Importance sampling reached an effective size of {run.effective_size:,.0f} from "
            f"{run.count:,} points ({run.efficiency:.2%}); an error bound needs "
            f"{MIN_EFFECTIVE_SIZE:,} and {MIN_EFFICIENCY:.0%}. {cause}"
        )


def best_estimate(run: ImportanceRun, exact: Estimate | None, plan: Plan) -> Estimate:
    """Return the better of a quadrature and the sampling run, which must agree."""
    best_by_sampling = min(run.error_after(plan.sampling_seconds), 1e-3)
    if exact and exact.error <= max(plan.sampling_accuracy, best_by_sampling):
        run.lengthen(WORST_USEFUL_ERROR, plan.sampling_seconds)
        if run.is_trustworthy and exact.agrees_with(run.estimate()):
            return exact
    run.lengthen(plan.sampling_accuracy, plan.sampling_seconds)
    # A slow density costs accuracy, but is no reason to refuse what more points would give.
    shortfall = min(run.estimate().error, exact.error if exact else np.inf) / plan.needed
    points_needed = run.count * shortfall ** (1 / SOBOL_RATE)
    is_in_reach = run.is_efficient and (points_needed < _POINTS_AT_ANY_COST or shortfall < _NEARLY)
    if plan.may_overrun and is_in_reach and (shortfall > 1 or not run.is_trustworthy):
        aim = plan.needed * _ROOM_FOR_THE_AUDIT if shortfall > 1 else np.inf
        seconds = max(_POINTS_AT_ANY_COST * run.point_seconds, _OVERRUN * plan.sampling_seconds)
        run.lengthen(aim, seconds)
    require_trustworthy(run, "No proposal that was tried follows the posterior's shape.")
    sampled = run.estimate()
    return (
        exact if exact and exact.error < sampled.error and exact.agrees_with(sampled) else sampled
    )


def without_moments(parts: Parts, is_heavy: np.ndarray, tail_index: np.ndarray) -> Parts:
    """Withhold the moments of the heavy-tailed parameters, for which an arcsinh was integrated.

    That is like a logarithm in the tails, so its moments exist, and their error says whether
    the parameter's quantiles can be trusted.
    """
    assert parts.cov is not None
    cov = np.where(is_heavy | is_heavy[:, None], np.nan, parts.cov)
    cov[tail_index <= 2, tail_index <= 2] = np.inf
    return replace(
        parts,
        mean=np.where(is_heavy, np.nan, parts.mean),
        sd=np.sqrt(np.diag(cov)),
        cov=cov,
        tail_index=np.where(is_heavy, np.minimum(tail_index, 2), tail_index),
    )


@dataclass(frozen=True, eq=False)
class Integrated:
    """Moments come from the best rule. Everything else comes from the run's weighted points."""

    estimate: Estimate
    run: ImportanceRun
    parameters_at: Callable[[np.ndarray], np.ndarray]  # from the integrand's x to theta
    # From x to a predictor's coordinates, where going by way of theta could lose digits.
    to_predictor: Affine | None = None

    def parts(self, model: Snapshot) -> Parts:
        estimate, to_parameters = self.estimate, self.run.integrand.to_parameters
        root = to_parameters.matrix @ np.linalg.cholesky(estimate.moments.cov)
        sample = LazySample(self._weighted_sample)
        return Parts(
            layout=model.layout,
            method=estimate.method,
            mean=to_parameters(estimate.moments.mean),
            sd=np.linalg.norm(root, axis=1),
            cov=root @ root.T,
            errors=estimate.bounds.parameters,
            error_in_any_direction=estimate.error_in_any_direction,
            tail_index=np.full(len(root), np.inf),
            log_evidence=estimate.moments.log_total,
            log_evidence_error=estimate.bounds.log_evidence,
            marginal=sample.marginal,
            sample=sample,
            draw=self._draw,
            predictive=partial(self._predictive, sample),
        )

    def _weighted_sample(self) -> WeightedSample:
        points = self.run.points
        with np.errstate(all="ignore"):
            theta = self.parameters_at(points.x)
        return WeightedSample.weighed(
            theta, points.log_weights, self.run.replicates, points.log_g.copy()
        )

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Resample the weighted points, and then move them."""
        run, points = self.run, self.run.points
        # The efficiency is about the acceptance rate.
        steps = min(int(np.ceil(_MOVES_WANTED / run.efficiency)), _MAX_METROPOLIS_STEPS)

        def block(job: tuple[np.ndarray, np.random.Generator]) -> np.ndarray:
            chosen, rng = job

            def propose() -> tuple[np.ndarray, np.ndarray]:
                candidates, log_proposal = run.proposal.draw(len(chosen), rng)
                return candidates, run.integrand.evaluate(candidates)[0] - log_proposal

            x = points.x[chosen]
            independence_metropolis(x, points.log_weights[chosen], propose, steps, rng)
            return x

        pool = rng.choice(len(points.x), size=count, p=points.weights)
        blocks = np.array_split(pool, 1 + 4 * count // run.integrand.points_at_once)
        moved = map_on_threads(block, zip(blocks, rng.spawn(len(blocks)), strict=True))
        return self.parameters_at(np.concatenate(moved))

    def _predictive(self, whole: LazySample, predictor: Predictor, noise: bool) -> Predictive:
        outcome = predictor.outcome if noise else None
        points = _POINTS_FOR_OUTCOMES if outcome else _POINTS_FOR_CURVES
        sample = whole().thinned(points)
        if self.to_predictor is None:
            v = predictor.coordinates(sample.theta)
        else:
            v = self.to_predictor(self.run.points.x[whole().first(points)])
        if outcome is None:
            return SampledCurve.of(predictor, v, sample.weights)
        curve = predictor.inverse_link(predictor.linear(v))
        return Average.of_frozen(sample.weights, outcome(curve, sample.theta))
