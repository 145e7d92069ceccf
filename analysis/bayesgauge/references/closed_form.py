"""References for the models that know their own posterior."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.numerics.sobol import REPLICATES, sobol_streams
from bayesgauge.predictions import Predictive
from bayesgauge.references.reference import Reference
from bayesgauge_models.affine import Affine
from bayesgauge_models.base import ClosedForm, Marginal, Model


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClosedFormReference(Reference):
    _form: ClosedForm

    @classmethod
    def of(cls, model: Model, form: ClosedForm) -> ClosedFormReference:
        heavy = [
            name for name, index in zip(model.names, form.tail_index, strict=True) if index <= 2
        ]
        notes = (f"The posterior variance of {', '.join(heavy)} is infinite.",) if heavy else ()
        return cls(
            mean=form.mean,
            cov=form.cov,
            error=form.error,
            log_evidence=form.log_evidence,
            log_evidence_error=form.log_evidence_error,
            method=form.method,
            notes=(*model.notes, *notes),
            model=model,
            _layout=model._layout,
            _tail_index=form.tail_index,
            _form=form,
        )

    @property
    def _has_exact_marginals(self) -> bool:
        return True

    def _marginal(self, index: int) -> Marginal:
        return self._form.marginal(index)

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._form.from_uniform(rng.random((count, len(self.mean))))

    def _whiten(self, theta: np.ndarray) -> np.ndarray:
        return self._form.whiten(theta)

    def _log_density(self, theta: np.ndarray) -> np.ndarray:
        return self._form.log_density(theta)

    @cached_property
    def _sample(self) -> WeightedSample:
        each = 4096 if len(self.mean) <= 100 else 1024
        streams = sobol_streams(len(self.mean), REPLICATES, seed=0)
        theta = self._form.from_uniform(np.vstack([stream(each) for stream in streams]))
        weights = np.full(len(theta), 1 / len(theta))
        return WeightedSample(theta, weights, REPLICATES, self._log_density(theta))

    def _predictive(self, predictor: Affine | None, noise: bool) -> Predictive:
        if predictor is None:
            return _OneRow(self.mean, self.sd, self._marginal(0))
        return self.model._posterior.projection(predictor, noise)


@dataclass(frozen=True, eq=False)
class _OneRow:
    """A coin predicts heads with probability p, so its prediction is the marginal of p."""

    mean: np.ndarray
    sd: np.ndarray
    marginal: Marginal

    def cdf(self, x: Any) -> np.ndarray:
        return np.atleast_1d(self.marginal.cdf(x))

    def ppf(self, q: float) -> np.ndarray:
        return np.atleast_1d(self.marginal.ppf(q))
