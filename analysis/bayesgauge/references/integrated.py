"""References that come from numerical integration, and the effort spent on them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesgauge.numerics.importance import (
    MIN_EFFECTIVE_SIZE,
    MIN_EFFICIENCY,
    SOBOL_RATE,
    ImportanceRun,
)
from bayesgauge.numerics.integrand import Estimate, Integrand
from bayesgauge.numerics.quadrature import MAX_HERMITE_SIZE
from bayesgauge.numerics.sample import SmoothMarginal, WeightedSample
from bayesgauge.references.parts import WORST_USEFUL_ERROR, Parts, Request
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
_SECOND = 1e9  # budgets are in nominal nanoseconds
_MANY_PARAMETERS = 30
_POINTS_AT_ANY_COST = 2**22
_NEARLY, _OVERRUN = 3, 10  # an error within the first factor is worth the second in time
_ROOM_FOR_THE_AUDIT = 0.8  # it adds to the error
_POINTS_FOR_CURVES, _POINTS_FOR_OUTCOMES = 2**17, 2**13
_MAX_METROPOLIS_STEPS = 40
_NO_WEIGHT = 1e-100


@dataclass(frozen=True)
class Effort:
    """The errors aimed at, in posterior sds, and the nominal time allowed for each."""

    quadrature_accuracy: float
    quadrature_budget: float
    sampling_accuracy: float
    sampling_budget: float
    kept_points: float
    needed: float = WORST_USEFUL_ERROR
    may_overrun: bool = True  # the sampling budget, to reach what is needed

    @classmethod
    def plan(cls, integrand: Integrand, accuracy: float | None) -> Effort:
        size = integrand.size
        # The points that are kept may take 0.4 s to weigh, and 80 MB to hold.
        kept = float(np.clip(0.4 * _SECOND / integrand.cost, 2**13, min(2**18, 1e7 / size)))
        if accuracy is not None:
            return cls(accuracy, 30 * _SECOND, accuracy, 200 * _SECOND, kept, accuracy)
        if size <= MAX_HERMITE_SIZE:
            return cls(1e-9 if size <= 2 else 1e-6, 6 * _SECOND, 1e-4, 8 * _SECOND, kept)
        if size <= _MANY_PARAMETERS:
            return cls(0.0, 0.0, 1e-3, 20 * _SECOND, kept)
        return cls(0.0, 0.0, 5e-3, 50 * _SECOND, kept)

    def hurried(self) -> Effort:
        """For when Markov chains could serve instead."""
        return replace(self, sampling_budget=2 * _SECOND, may_overrun=False)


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


def best_estimate(run: ImportanceRun, exact: Estimate | None, effort: Effort) -> Estimate:
    """Return the better of a quadrature and the sampling run, which must agree."""
    to_parameters = run.integrand.to_parameters
    growth = effort.sampling_budget / (run.count * run.point_cost)
    best_by_sampling = min(run.estimate().error / growth**SOBOL_RATE, 1e-3)
    if exact is not None and exact.error <= max(effort.sampling_accuracy, best_by_sampling):
        run.lengthen(WORST_USEFUL_ERROR, effort.sampling_budget)
        if run.is_trustworthy and exact.agrees_with(run.estimate(), to_parameters):
            return exact
    run.lengthen(effort.sampling_accuracy, effort.sampling_budget)
    # A slow density costs accuracy, but is no reason to refuse what more points would give.
    shortfall = min(run.estimate().error, exact.error if exact else np.inf) / effort.needed
    points_needed = run.count * shortfall ** (1 / SOBOL_RATE)
    is_in_reach = run.is_efficient and (points_needed < _POINTS_AT_ANY_COST or shortfall < _NEARLY)
    if effort.may_overrun and is_in_reach and (shortfall > 1 or not run.is_trustworthy):
        aim = effort.needed * _ROOM_FOR_THE_AUDIT if shortfall > 1 else np.inf
        budget = max(_POINTS_AT_ANY_COST * run.point_cost, _OVERRUN * effort.sampling_budget)
        run.lengthen(aim, budget)
    sampled = run.estimate()
    if not run.is_trustworthy:
        raise Reason(
            f"Importance sampling reached an effective size of {run.effective_size:,.0f} from "
            f"{run.count:,} points ({run.efficiency:.2%}); an error bound needs "
            f"{MIN_EFFECTIVE_SIZE:,} and {MIN_EFFICIENCY:.0%}. No proposal that was tried "
            "follows the posterior's shape."
        )
    if exact is not None and exact.error < sampled.error:
        return exact if exact.agrees_with(sampled, to_parameters) else sampled
    return sampled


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
        return Parts(
            layout=model.layout,
            method=estimate.method,
            mean=to_parameters(estimate.moments.mean),
            sd=np.linalg.norm(root, axis=1),
            cov=root @ root.T,
            errors=estimate.errors,
            error_in_any_direction=estimate.error,
            tail_index=np.full(len(root), np.inf),
            log_evidence=estimate.moments.log_total,
            log_evidence_error=estimate.log_evidence_error,
            marginal=self.marginal,
            sample=self.sample,
            draw=self.draw,
            predictive=self.predictive,
        )

    def sample(self) -> WeightedSample:
        return self._sample

    def marginal(self, index: int) -> SmoothMarginal:
        return self._sample.marginal(index)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Resample the weighted points, then move each by independence Metropolis steps.

        The steps leave the posterior unchanged, and free the draws from the finite pool.
        """
        run, points = self.run, self.run.points
        # The efficiency is about the acceptance rate, so each draw moves about five times.
        steps = min(int(np.ceil(5 / run.efficiency)), _MAX_METROPOLIS_STEPS)

        def block(job: tuple[np.ndarray, np.random.Generator]) -> np.ndarray:
            chosen, rng = job
            x, log_weights = points.x[chosen], points.log_weights[chosen]
            for _ in range(steps):
                candidates, log_proposal = run.proposal.draw(len(x), rng)
                offered = run.integrand.evaluate(candidates)[0] - log_proposal
                taken = np.log(rng.random(len(x))) < offered - log_weights
                x[taken], log_weights[taken] = candidates[taken], offered[taken]
            return x

        pool = rng.choice(len(points.x), size=count, p=points.weights)
        blocks = np.array_split(pool, 1 + 4 * count // run.integrand.points_at_once)
        moved = map_on_threads(block, zip(blocks, rng.spawn(len(blocks)), strict=True))
        return self.parameters_at(np.concatenate(moved))

    def predictive(self, predictor: Predictor, noise: bool) -> Predictive:
        outcome = predictor.outcome if noise else None
        points = _POINTS_FOR_OUTCOMES if outcome else _POINTS_FOR_CURVES
        sample = self._sample.thinned(points)
        if self.to_predictor is None:
            v = predictor.coordinates(sample.theta)
        else:
            v = self.to_predictor(self.run.points.x[self._sample.first(points)])
        if outcome is None:
            return SampledCurve.of(predictor, v, sample.weights)
        curve = predictor.inverse_link(predictor.linear(v))
        return Average.of_frozen(sample.weights, outcome(curve, sample.theta))

    @cached_property
    def _sample(self) -> WeightedSample:
        points = self.run.points
        weights = points.weights
        # Points of no weight may be infinite, so each is swapped for the heaviest.
        finite = np.where(weights > _NO_WEIGHT, np.arange(len(weights)), np.argmax(weights))
        theta = self.parameters_at(points.x[finite])
        return WeightedSample(theta, weights, points.replicates, points.log_g[finite])
