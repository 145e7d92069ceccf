"""Choosing how to compute a model's true posterior."""

import warnings
from dataclasses import replace

import numpy as np

from bayesgauge.references.evidence import with_evidence
from bayesgauge.references.parts import DEFAULT_SECONDS, METHODS, Method, Parts, Request
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames, checked_names, select
from bayesgauge.references.strategies import find_posterior
from bayesgauge.support.errors import PriorWarning
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import one_of, positive
from bayesgauge_models.core.capabilities import HasPrior
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.limits import MAX_REPORTED_PARAMETERS, require_at_most
from bayesgauge_models.core.snapshot import Snapshot


def reference(
    model: AnyModel,
    *,
    var_names: VarNames = None,
    accuracy: float | None = None,
    method: Method = "auto",
    max_seconds: float = DEFAULT_SECONDS,
    progressbar: bool = True,
) -> Reference:
    """Return the true posterior of a built-in model, or of a small or multilevel ``pm.Model``.

    The method is chosen to suit the model and named in the result, which does not depend on any
    seed. ``var_names`` chooses the variables and their order, and may name Deterministics; by
    default they are the free variables. ``accuracy`` is the largest error to accept, in posterior
    sds: a looser one saves time and a tighter one may take minutes. Left out, a few seconds are
    spent, or up to a minute or so on a multilevel model. Past two seconds, progress is shown.

    Raises ``UnreliableReferenceError`` sooner than guess, and warns with ``PriorWarning`` if
    the prior overrides the data.

    >>> ref = bg.reference(bg.LogisticRegression([1, 2, 3, 4], [0, 1, 0, 1], prior_var=1))
    >>> ref.mean.round(4), ref.error < 1e-8
    (array([-0.2351,  0.2248]), True)
    """
    accuracy = None if accuracy is None else positive("accuracy", accuracy)
    model = snapshot(model)
    names = list(model.layout.columns)
    if var_names is not None:
        names = checked_names(var_names, [*names, *model.derived_names])
    derived = tuple(name for name in names if name in model.derived_names)
    if derived:
        size = model.layout.size + Layout(model.derived_variables(derived)).size
        remedy = "Leave the largest Deterministics out of var_names."
        require_at_most("parameters and Deterministics", size, MAX_REPORTED_PARAMETERS, remedy)
    request = Request(
        accuracy,
        derived=derived,
        progressbar=progressbar,
        method=one_of("method", method, METHODS),
        max_seconds=positive("max_seconds", max_seconds),
    )
    parts = compute_parts(model, request, names)
    if isinstance(model, HasPrior) and (conflict := model.prior_conflict()):
        warnings.warn(conflict, PriorWarning, stacklevel=2)
        parts = replace(parts, notes=(*parts.notes, conflict))
    return Reference.of(parts)


def as_reference(
    given: AnyModel | Reference, var_names: VarNames = None, progressbar: bool = True
) -> Reference:
    if not isinstance(given, Reference):
        return reference(given, var_names=var_names, progressbar=progressbar)
    if var_names is None:
        return given
    names = checked_names(var_names, list(given.parts.layout.columns))
    return replace(Reference.of(select(given.parts, names)), model=given.model)


def compute_parts(model: Snapshot, request: Request, names: list[str] | None = None) -> Parts:
    request = replace(request, reported=tuple(names or ()))
    parts = find_posterior(model, request)
    parts = select(parts, names) if names else parts
    parts = replace(parts, model=model, notes=(*model.notes, *parts.notes, *_notes_on_tails(parts)))
    for_mass = Request(needs_moments=False, progressbar=request.progressbar)
    return with_evidence(parts, model, lambda prior: find_posterior(prior, for_mass))


def _notes_on_tails(parts: Parts) -> list[str]:
    names, notes = np.array(parts.layout.names), []
    if infinite := ", ".join(names[np.isinf(parts.sd)]):
        notes.append(f"The posterior variance of {infinite} is infinite.")
        if np.isnan(parts.mean[np.isinf(parts.sd)]).any():
            notes[-1] += " Without a variance, a mean cannot be computed to a known error."
    if unknown := ", ".join(names[np.isnan(parts.sd)]):
        notes.append(f"The tails of {unknown} are too heavy for a mean and sd to be computed.")
    return notes
