"""Whether a reference that was supplied beside a model is of that model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesgauge.references.compute import as_reference
from bayesgauge.references.fingerprint import Fingerprint
from bayesgauge.references.parts import Parts
from bayesgauge.references.quantities import Quantities
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames, rearranged
from bayesgauge_models.base import Model
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.snapshot import Snapshot

_NO_EVIDENCE = (
    "No evidence is given. The reference was made for another form of this model, or for one whose "
    "density differs by a constant factor, as under a wider prior."
)


def reference_for(
    model: Snapshot,
    given: Reference | None,
    var_names: VarNames = None,
    progressbar: bool = True,
    quantities: Quantities = None,
    needs_evidence: bool = False,
) -> Reference:
    """Compute the reference, or return the one given unless it is shown to be of another model.

    One that was loaded without its model gets it back. Its evidence is kept only if that is shown
    to be this model's.
    """
    if given is None:
        return as_reference(model, var_names, progressbar, quantities)
    truth, own = as_reference(given), given.parts.model
    has_same_evidence = own is model
    if truth.fingerprint and own is None:
        _refuse(_difference_in_variables(model, truth.fingerprint))
        difference, has_same_evidence = truth.fingerprint.compared_with(model)
        _refuse(difference)
        truth = Reference.of(_given_to(model, truth.parts))
    elif own and is_comparable(model, truth) and _is_reordered(model, own):
        if held := [name for name, function in truth.parts.quantities.items() if function]:
            _refuse(f"its labels are in another order, for which {listed(held)} was written")
        truth = Reference.of(_given_to(model, replace(truth.parts, predictive=None)))
    truth = as_reference(truth, var_names, quantities=quantities)
    if own and own is not model and is_comparable(model, given):
        whole = given.parts.whole or given.parts
        used = [*whole.layout.columns, *truth.parts.layout.columns]
        used += own.derived.names if truth.parts.quantities else []
        transform_alike = set(own.unconstrained_names) == set(model.unconstrained_names)
        # The PyMC form of a built-in model is whitened, under the same names.
        transform_alike &= isinstance(own, Model) == isinstance(model, Model)
        fingerprint = Fingerprint.of(given.parts, used, transform_alike)
        difference, has_same_evidence = fingerprint.compared_with(model)
        _refuse(difference)
    if has_same_evidence or np.isnan(truth.log_evidence):
        return truth
    if needs_evidence:
        _refuse("their variables differ, or their densities do by a factor, and so their evidence")
    return truth.with_parts(_without_evidence(truth.parts))


def is_comparable(model: Snapshot, truth: Reference) -> bool:
    """A model with other variables may be another form of the same one, so it tells nothing."""
    own = truth.parts.model
    return own is not None and set(own.layout.columns) == set(model.layout.columns)


def _refuse(difference: str | None) -> None:
    if difference:
        raise ValueError(
            f"The reference is not of this model: {difference}. It was made for another, or before "
            "the data changed, as by pm.set_data. Compute the reference of this model."
        )


def _difference_in_variables(model: Snapshot, stored: Fingerprint) -> str | None:
    if set(stored.layout.columns) != set(model.layout.columns):
        theirs, ours = listed(stored.layout.columns), listed(model.layout.columns)
        return f"its variables are {theirs}, and this model's are {ours}"
    if set(stored.unconstrained_names) != set(model.unconstrained_names):
        return "their variables have other shapes, labels or transforms"
    return None


def _is_reordered(model: Snapshot, own: Snapshot) -> bool:
    return _in_order_of(model, own.layout).names != own.layout.names


def _in_order_of(model: Snapshot, layout: Layout) -> Layout:
    """The same variables, each with its labels in the model's order."""
    derived = tuple(name for name in layout.columns if name in model.derived.names)
    known = [*model.layout.variables, *(model.derived.variables(derived) if derived else ())]
    by_elements = {frozenset(each.element_names): each for each in known}
    return Layout(tuple(by_elements.get(frozenset(v.element_names), v) for v in layout.variables))


def _given_to(model: Snapshot, parts: Parts) -> Parts:
    """Quantities and new rows take elements by position, so the order must be the model's."""
    if (layout := _in_order_of(model, parts.layout)).names != parts.layout.names:
        parts = rearranged(parts, layout)
    return replace(parts, model=model, whole=parts.whole and _given_to(model, parts.whole))


def _without_evidence(parts: Parts) -> Parts:
    return replace(
        parts,
        log_evidence=np.nan,
        log_evidence_error=np.nan,
        notes=(*parts.notes, _NO_EVIDENCE),
        evidence_notes=(_NO_EVIDENCE,),
        whole=parts.whole and _without_evidence(parts.whole),
    )
