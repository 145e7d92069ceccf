"""Choosing how to compute a model's true posterior."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesgauge.errors import PriorWarning
from bayesgauge.references.any_density import integrate_any_density
from bayesgauge.references.closed_form import from_closed_form
from bayesgauge.references.integrated import require_accuracy
from bayesgauge.references.logistic import integrate_margins
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.reference import Reference
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge.threads import ONE_BLAS_THREAD
from bayesgauge_models.arguments import positive
from bayesgauge_models.snapshot import Snapshot

# Best first. A strategy returns None if it does not apply, and the last always does.
STRATEGIES: tuple[Callable[[Snapshot, Request], Parts | None], ...] = (
    from_closed_form,
    integrate_margins,
    integrate_any_density,
)


def reference(model: AnyModel, *, accuracy: float | None = None) -> Reference:
    """Return the true posterior of a built-in model, or of a small continuous ``pm.Model``.

    The method is chosen to suit the model and named in the result, which is the same on every
    call. ``accuracy`` is the largest error to accept, in posterior sds: a looser one saves time
    and a tighter one may take minutes. Left out, a few seconds are spent.

    Raises ``UnreliableReferenceError`` sooner than guess, and warns with ``PriorWarning`` if
    the prior overrides the data.

    >>> ref = bg.reference(bg.LogisticRegression([1, 2, 3, 4], [0, 1, 0, 1], prior_var=1))
    >>> ref.mean.round(4), ref.error < 1e-8
    (array([-0.2351,  0.2248]), True)
    """
    request = Request(None if accuracy is None else positive("accuracy", accuracy))
    model = snapshot(model)
    parts = compute_parts(model, request)
    if conflict := model.prior_conflict():
        warnings.warn(conflict, PriorWarning, stacklevel=2)
        parts = replace(parts, notes=(*parts.notes, conflict))
    return Reference.of(parts)


def as_reference(model_or_reference: AnyModel | Reference) -> Reference:
    if isinstance(model_or_reference, Reference):
        return model_or_reference
    return reference(model_or_reference)


def compute_parts(model: Snapshot, request: Request) -> Parts:
    with ONE_BLAS_THREAD:
        parts = next(filter(None, (strategy(model, request) for strategy in STRATEGIES)))
    require_accuracy(parts.method, float(parts.errors.max()), request, model)
    notes = (*model.notes, *parts.notes, *_notes_on_tails(parts))
    if model.has_proper_prior:
        return replace(parts, model=model, notes=(*notes, *model.evidence_notes))
    notes = (*notes, "The prior is improper, so there is no evidence.")
    return replace(parts, model=model, notes=notes, log_evidence=np.nan, log_evidence_error=np.nan)


def _notes_on_tails(parts: Parts) -> list[str]:
    names, notes = np.array(parts.layout.names), []
    if infinite := ", ".join(names[np.isinf(parts.sd)]):
        notes.append(f"The posterior variance of {infinite} is infinite.")
    if unknown := ", ".join(names[np.isnan(parts.sd)]):
        notes.append(f"The tails of {unknown} are too heavy for a mean and sd to be computed.")
    return notes
