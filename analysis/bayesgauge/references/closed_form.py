"""The strategy for models that know their own posterior."""

from __future__ import annotations

from functools import partial

import numpy as np

from bayesgauge.numerics.sample import LazySample, WeightedSample
from bayesgauge.numerics.sobol import sobol_points
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.reasons import Reason
from bayesgauge_models.core.capabilities import ClosedForm, HasClosedForm
from bayesgauge_models.core.snapshot import Snapshot

_POINTS = 2**16
_MANY_PARAMETERS = 100  # beyond this, a quarter of the points keeps memory down


def from_closed_form(model: Snapshot, request: Request) -> Parts | Reason:
    if not isinstance(model, HasClosedForm) or (form := model.closed_form()) is None:
        return Reason()
    return Parts(
        layout=model.layout,
        method=form.method,
        mean=form.mean,
        sd=np.sqrt(np.diag(form.cov)),
        cov=form.cov,
        errors=np.full(len(form.mean), form.error),
        error_in_any_direction=form.error,
        tail_index=form.tail_index,
        log_evidence=form.log_evidence,
        log_evidence_error=form.log_evidence_error,
        has_exact_marginals=True,
        marginal=form.marginal,
        sample=LazySample(partial(_sample, form)),
        draw=partial(_draw, form),
        log_density=form.log_density,
        whiten=form.whiten,
        predictive=form.predictive,
    )


def _draw(form: ClosedForm, count: int, rng: np.random.Generator) -> np.ndarray:
    return form.from_uniform(rng.random((count, len(form.mean))))


def _sample(form: ClosedForm) -> WeightedSample:
    size = len(form.mean)
    cube = sobol_points(size, _POINTS if size <= _MANY_PARAMETERS else _POINTS // 4)
    theta = form.from_uniform(cube)
    return WeightedSample.unweighted(theta, log_density=form.log_density(theta))
