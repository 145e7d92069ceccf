"""References that come from numerical integration, and the effort spent on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesgauge.errors import UnreliableReferenceError
from bayesgauge.numerics.importance import MIN_EFFECTIVE_SIZE, MIN_EFFICIENCY, ImportanceRun
from bayesgauge.numerics.integrand import Estimate, Integrand
from bayesgauge.numerics.quadrature import MAX_HERMITE_SIZE
from bayesgauge.numerics.sample import SmoothMarginal, WeightedSample
from bayesgauge.references.reference import Reference
from bayesgauge.threads import map_on_threads

# Unless the caller asks for less, a reference must be well inside the default tolerance of 0.1.
WORST_USEFUL_ERROR = 0.02


@dataclass(frozen=True)
class Effort:
    """The errors aimed at, in posterior sds, and the nominal nanoseconds allowed for each."""

    quadrature_accuracy: float
    quadrature_budget: float
    sampling_accuracy: float
    sampling_budget: float
    kept_points: float

    @classmethod
    def plan(cls, integrand: Integrand, accuracy: float | None) -> Effort:
        size = integrand.size
        most = min(2**18, 1e7 / size)
        kept = float(np.clip(4e8 / integrand.cost, 2**13, most))
        if accuracy is not None:
            return cls(accuracy, 3e10, accuracy, 2e11, kept)
        if size <= MAX_HERMITE_SIZE:
            return cls(1e-9 if size <= 2 else 1e-6, 6e9, 1e-4, 8e9, kept)
        return cls(0.0, 0.0, 1e-3 if size <= 30 else 5e-3, 2e10 if size <= 30 else 5e10, kept)


def best_estimate(run: ImportanceRun, exact: Estimate | None, effort: Effort) -> Estimate:
    """Return the better of a quadrature and the sampling run, which must bear each other out."""
    to_parameters = run.integrand.to_parameters
    # The error of Sobol points on a rough integrand falls as about this power of their number.
    out_of_reach = (
        run.estimate().error / (effort.sampling_budget / (run.count * run.point_cost)) ** 0.6
    )
    if exact is not None and exact.error <= max(effort.sampling_accuracy, min(out_of_reach, 1e-3)):
        run.lengthen(WORST_USEFUL_ERROR, effort.sampling_budget)
        if run.is_trustworthy and exact.agrees_with(run.estimate(), to_parameters):
            return exact
    run.lengthen(effort.sampling_accuracy, effort.sampling_budget)
    if run.estimate().error < 3 * WORST_USEFUL_ERROR:  # nearly useful is worth the wait
        run.lengthen(
            WORST_USEFUL_ERROR, 10 * max(effort.sampling_budget, run.count * run.point_cost)
        )
    sampled = run.estimate()
    if not run.is_trustworthy:
        raise UnreliableReferenceError(
            f"Importance sampling reached an effective size of {run.effective_size:,.0f} from "
            f"{run.count:,} points ({run.efficiency:.2%}); an error bound needs "
            f"{MIN_EFFECTIVE_SIZE:,} and {MIN_EFFICIENCY:.0%}. The posterior is too far from "
            "Gaussian for its size. Try a narrower prior, fewer parameters or a non-centred "
            "form; or supply a reference with Reference.from_draws; or use bg.sbc, which needs "
            "none."
        )
    if exact is not None and exact.error < sampled.error:
        return exact if exact.agrees_with(sampled, to_parameters) else sampled
    return sampled


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IntegratedReference(Reference):
    """Moments come from the best rule. Everything else comes from the run's weighted points."""

    _estimate: Estimate
    _run: ImportanceRun

    @staticmethod
    def fields(estimate: Estimate, run: ImportanceRun) -> dict[str, Any]:
        to_parameters = run.integrand.to_parameters
        root = to_parameters.matrix @ np.linalg.cholesky(estimate.moments.cov)
        return {
            "mean": to_parameters(estimate.moments.mean),
            "cov": root @ root.T,
            "error": estimate.error,
            "log_evidence": float(estimate.moments.log_total),
            "log_evidence_error": estimate.log_evidence_error,
            "method": estimate.method,
            "_estimate": estimate,
            "_run": run,
        }

    def _parameters_at(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def _sample(self) -> WeightedSample:
        points = self._run.points
        weights = points.weights
        # Points of no weight may be infinite, so each is swapped for one that is harmless.
        harmless = np.where(weights > 0, np.arange(len(weights)), np.argmax(weights))
        theta = self._parameters_at(points.x[harmless])
        return WeightedSample(theta, weights, points.replicates, points.log_g[harmless])

    @cached_property
    def _marginals(self) -> list[SmoothMarginal]:
        return map_on_threads(self._sample.marginal, range(len(self.mean)))

    def _marginal(self, index: int) -> SmoothMarginal:
        return self._marginals[index]

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Resample the weighted points, then move each by independence Metropolis steps.

        The steps leave the posterior unchanged, and free the draws from the finite pool.
        """
        run, points = self._run, self._run.points
        steps = min(int(np.ceil(5 / run.efficiency)), 40)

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
        return self._parameters_at(np.concatenate(moved))
