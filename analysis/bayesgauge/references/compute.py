"""Choosing how to compute a model's true posterior."""

import warnings
from typing import Any

from bayesgauge.errors import PriorWarning, UnreliableReferenceError
from bayesgauge.references.closed_form import ClosedFormReference
from bayesgauge.references.integrated import WORST_USEFUL_ERROR
from bayesgauge.references.logistic import integrate_logistic
from bayesgauge.references.reference import Reference
from bayesgauge.threads import single_threaded_blas
from bayesgauge_models.arguments import positive
from bayesgauge_models.base import Model
from bayesgauge_models.logistic import LogisticRegression


def reference(model: Any, *, accuracy: float | None = None) -> Reference:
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
    found = compute_reference(model, accuracy)
    if isinstance(model, Model) and (conflict := model._prior_conflict()):
        warnings.warn(conflict, PriorWarning, stacklevel=2)
        object.__setattr__(found, "notes", (*found.notes, conflict))
    return found


def as_reference(model_or_reference: Any) -> Reference:
    if isinstance(model_or_reference, Reference):
        return model_or_reference
    return reference(model_or_reference)


def compute_reference(model: Any, accuracy: float | None = None) -> Reference:
    accuracy = None if accuracy is None else positive("accuracy", accuracy)
    found: Reference
    with single_threaded_blas():
        if isinstance(model, Model) and (form := model._closed_form()):
            found = ClosedFormReference.of(model, form)
        elif isinstance(model, LogisticRegression):
            found = integrate_logistic(model, accuracy)
        else:
            from bayesgauge.references.pymc_model import integrate_pymc_model

            found = integrate_pymc_model(model, accuracy)
    needed = accuracy or WORST_USEFUL_ERROR
    if not found.error <= needed:
        raise UnreliableReferenceError(
            f"The reference ({found.method}) reached an error of {found.error:.2g} posterior sds, "
            f"and {needed:.2g} is needed. Pass an accuracy= that you can accept, centre and "
            "scale the data, or try a narrower prior, fewer parameters or, for funnels, a "
            "non-centred form.",
            found.error,
        )
    return found
