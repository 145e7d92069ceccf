"""One model's posterior at other widths of its prior.

The reference in hand is reweighted by the ratio of the priors where the error of that is shown to
be small, and the posterior is computed again where it is not.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from bayesgauge.checks.obstacles import MAX_PARETO_K
from bayesgauge.draws.weights import pareto_k
from bayesgauge.numerics.importance import MIN_EFFECTIVE_SIZE
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.compute import compute_parts
from bayesgauge.references.expectations import expectations
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.selection import positions
from bayesgauge.support.errors import UnreliableReferenceError
from bayesgauge_models.core.capabilities import HasPrior, HasPyMCForm
from bayesgauge_models.core.snapshot import Snapshot
from bayesgauge_models.regression import Regression

if TYPE_CHECKING:
    from bayesgauge.targets.frontends.rescaled_priors import RescaledPriors

WORST_ERROR = 0.05  # of a reweighted posterior: in its sds, and in nats for the evidence
_LOSS_ALLOWED = 1.5
_POINTS_FOR_PARETO_K = 8192


class Posterior(NamedTuple):
    """``parts`` is None where no reference can be trusted. Only its points and evidence count."""

    parts: Parts | None
    method: str


class Rescaled:
    """``truth`` is of ``model`` as it is. ``names`` are those of its priors to rescale, if any."""

    def __init__(self, model: Snapshot, truth: Parts | None, names: Sequence[str]) -> None:
        self._model, self._names, self._truth = model, names, truth and (truth.whole or truth)
        # Each holds many points, so only the evidence of earlier ones is kept.
        self._log_evidence: dict[float, float] = {}
        self._priors: RescaledPriors | None = None
        if not names or (isinstance(model, Regression) and list(names) == ["w"]):
            return
        from bayesgauge.targets.frontends.rescaled_priors import PyMCSnapshot, RescaledPriors

        if not isinstance(model, PyMCSnapshot):
            way = " Pass its to_pymc() instead." if isinstance(model, HasPyMCForm) else ""
            raise ValueError(
                "Priors can be rescaled in a PyMC or Bambi model, and all of w together in a "
                f"built-in regression; not in this {type(model).__name__}.{way}"
            )
        self._priors = RescaledPriors(model, names)

    def __call__(self, scale: float) -> Posterior:
        scale = scale if self._names else 1.0
        if scale == 1 and self._truth:
            return Posterior(self._truth, "as given")
        found = self._reweighted(scale) or self._computed(scale)
        self._log_evidence[scale] = found.parts.log_evidence if found.parts else np.nan
        return found

    def log_evidence(self, scale: float) -> float:
        for known, value in self._log_evidence.items():
            if np.isclose(known, scale, atol=0):
                return value
        parts = self(scale).parts
        return parts.log_evidence if parts else np.nan

    def _computed(self, scale: float) -> Posterior:
        model, request = self._model, Request(needs_moments=False)
        if self._priors:
            model = self._priors.at(scale)
        elif self._names and isinstance(model, Regression):
            model = model.with_prior(model.prior.widened(scale))
            request = replace(request, accuracy=0.005)
        try:
            return Posterior(compute_parts(model, request), "computed")
        except UnreliableReferenceError:
            return Posterior(None, "refused")

    @cached_property
    def _points(self) -> WeightedSample | None:
        truth = self._truth
        if not (truth and truth.sample and truth.holds_model):
            return None
        sample, columns = truth.sample(), positions(self._model.layout, truth.layout)
        return WeightedSample(sample.theta[:, columns], sample.weights, sample.replicates)

    @cached_property
    def _error_allowed(self) -> float:
        """A new reference would keep no more points than this one, and so be hardly better."""
        assert self._points is not None
        own = expectations(self._points, self._points.theta).bounds.max()
        return max(WORST_ERROR, _LOSS_ALLOWED * own)

    def _reweighted(self, scale: float) -> Posterior | None:
        """Z' = Z E[new prior / old prior], once each prior is normalised."""
        if not (self._priors and self._truth and (old := self._points)):
            return None
        with np.errstate(all="ignore"):
            log_ratios = self._priors.log_ratios(scale, old.theta)
            log_mean = special.logsumexp(log_ratios, b=old.weights)
            ratios = np.exp(log_ratios - log_mean)
        new = WeightedSample(old.theta, old.weights * ratios, old.replicates)
        if not new.effective_size >= MIN_EFFECTIVE_SIZE:
            return None
        # Under a narrower prior the ratio is bounded. Under a wider one it may have no variance.
        typical = np.random.default_rng(0).choice(log_ratios, _POINTS_FOR_PARETO_K, p=old.weights)
        if scale > 1 and pareto_k(typical) > MAX_PARETO_K:
            return None
        noise = old.bounds(old.mean_and_error(ratios[:, None])[1])[0]
        error = expectations(new, new.theta).bounds.max()
        if not (noise <= WORST_ERROR and error <= self._error_allowed):
            return None
        assert isinstance(self._model, HasPrior)
        log_masses = self._priors.at(scale).log_prior_mass - self._model.log_prior_mass
        if np.isnan(log_masses) and not np.isnan(self._truth.log_evidence):
            return None
        parts = replace(
            self._truth,
            layout=self._model.layout,
            sample=new.itself,
            log_evidence=self._truth.log_evidence + log_mean - log_masses,
            log_evidence_error=self._truth.log_evidence_error + noise,
        )
        return Posterior(parts, "reweighted")
