"""Choosing how to compute a model's true posterior."""

import warnings
from dataclasses import replace

import numpy as np

from bayesgauge.references.discrete import with_discrete
from bayesgauge.references.evidence import with_evidence
from bayesgauge.references.parts import DEFAULT_SECONDS, METHODS, Method, Parts, Request
from bayesgauge.references.quantities import Quantities, checked_quantities, refined
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames, checked_names, select, stem
from bayesgauge.references.strategies import find_posterior
from bayesgauge.support.errors import PriorWarning, UnreliableReferenceError
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import one_of, positive
from bayesgauge_models.core.capabilities import HasDiscrete, HasFacts, HasPrior
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.limits import require_at_most
from bayesgauge_models.core.snapshot import Snapshot

_MAX_WITH_DETERMINISTICS = 30_000


def reference(
    model: AnyModel | Reference,
    *,
    var_names: VarNames = None,
    quantities: Quantities = None,
    accuracy: float | None = None,
    method: Method = "auto",
    max_seconds: float = DEFAULT_SECONDS,
    progressbar: bool = True,
) -> Reference:
    """Return the true posterior of a model of up to 10,000 parameters, with a bound on its error.

    The method is chosen by cost and named in the result, which does not depend on any seed.
    ``method="sampling"`` asks for Markov chains, whatever else would serve. ``accuracy`` is the
    largest error to accept, in posterior sds: a looser one saves time and a tighter one may take
    minutes. ``max_seconds`` limits the work. Past two seconds, progress is shown.

    ``var_names`` chooses the variables and their order, and may name Deterministics or single
    elements; by default they are the free variables. ``quantities`` adds functions of them, by
    name: each is given a mapping from names to arrays with a leading axis of points. Given a
    ``Reference`` in place of a model, both are served from it, with no new integration.

    Raises ``UnreliableReferenceError`` sooner than guess, and warns with ``PriorWarning`` if
    the prior overrides the data.

    >>> ref = bg.reference(bg.LogisticRegression([1, 2, 3, 4], [0, 1, 0, 1], prior_var=1))
    >>> ref.mean.round(4), ref.error < 1e-8
    (array([-0.2351,  0.2248]), True)
    """
    accuracy = None if accuracy is None else positive("accuracy", accuracy)
    if isinstance(model, Reference):
        return _accurate(as_reference(model, var_names, quantities=quantities), accuracy)
    model = snapshot(model)
    free, known = list(model.layout.columns), [*model.layout.columns, *model.derived.names]
    functions = checked_quantities(quantities, known)
    names = free if var_names is None else checked_names(var_names, [*known, *functions], model)
    stems = dict.fromkeys(name if name in known else stem(name) for name in names)
    derived = tuple(name for name in stems if name in model.derived.names)
    if derived:
        size = model.layout.size + Layout(model.derived.variables(derived)).size
        remedy = "Leave the largest Deterministics out of var_names."
        require_at_most("parameters and Deterministics", size, _MAX_WITH_DETERMINISTICS, remedy)
    request = Request(
        accuracy,
        derived=derived,
        progressbar=progressbar,
        reported=() if functions else tuple(names),
        method=one_of("method", method, METHODS),
        max_seconds=positive("max_seconds", max_seconds),
    )
    parts = compute_parts(model, request)
    if isinstance(model, HasPrior) and (conflict := model.prior_conflict()):
        warnings.warn(conflict, PriorWarning, stacklevel=2)
        parts = replace(parts, notes=(*parts.notes, conflict))
    return _accurate(Reference.of(refined(parts, names, functions)), accuracy)


def _accurate(truth: Reference, accuracy: float | None) -> Reference:
    if accuracy is not None and truth.error > accuracy:
        worst = truth.names[truth.parts.errors.argmax()]
        raise UnreliableReferenceError(
            f"The error of {worst} is {truth.error:.2g} posterior sds, and {accuracy:.2g} was "
            "asked for. Accept more, or make it a Deterministic, which is integrated by itself.",
            truth.error,
        )
    return truth


def as_reference(
    given: AnyModel | Reference,
    var_names: VarNames = None,
    progressbar: bool = True,
    quantities: Quantities = None,
) -> Reference:
    if not isinstance(given, Reference):
        return reference(given, var_names=var_names, quantities=quantities, progressbar=progressbar)
    parts = refined(given.parts, var_names, quantities)
    return given if parts is given.parts else given.with_parts(parts)


def compute_parts(model: Snapshot, request: Request) -> Parts:
    if isinstance(model, HasDiscrete):
        # Deterministics may depend on the discrete variables, so are served from the points.
        request = replace(request, derived=(), reported=())
        parts = with_discrete(find_posterior(model.continuous, request), model)
    else:
        parts = find_posterior(model, request)
    reported = select(parts, list(request.reported)) if request.reported else parts
    of_data = model.notes if isinstance(model, HasFacts) else ()
    parts = replace(parts, model=model, notes=(*of_data, *parts.notes, *_notes_on_tails(reported)))
    for_mass = Request(
        needs_moments=False, progressbar=request.progressbar, max_seconds=request.max_seconds
    )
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
