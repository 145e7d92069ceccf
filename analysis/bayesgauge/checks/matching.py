"""Whether a reference that was supplied beside a model is of that model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesgauge.references.compute import as_reference
from bayesgauge.references.fingerprint import Fingerprint
from bayesgauge.references.quantities import Quantities
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.snapshot import Snapshot

_DERIVED_ROUNDING = 1e-6


def reference_for(
    model: Snapshot,
    given: Reference | None,
    var_names: VarNames = None,
    progressbar: bool = True,
    quantities: Quantities = None,
) -> Reference:
    """Compute the reference, or return the one given unless it is shown to be of another model.

    One that was loaded without its model gets it back.
    """
    if given is None:
        return as_reference(model, var_names, progressbar, quantities)
    truth = as_reference(given)
    if truth.fingerprint and truth.parts.model is None:
        _refuse(_difference_from_stored(model, truth.fingerprint))
        whole = truth.parts.whole and replace(truth.parts.whole, model=model)
        truth = Reference.of(replace(truth.parts, model=model, whole=whole))
    elif is_comparable(model, truth):
        _refuse(_difference(model, truth))
    return as_reference(truth, var_names, quantities=quantities)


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


def _difference_from_stored(model: Snapshot, stored: Fingerprint) -> str | None:
    if set(stored.layout.columns) != set(model.layout.columns):
        theirs, ours = listed(stored.layout.columns), listed(model.layout.columns)
        return f"its variables are {theirs}, and this model's are {ours}"
    if set(stored.unconstrained_names) != set(model.unconstrained_names):
        return "their variables have other shapes, labels or transforms"
    return stored.difference(model)


def _difference(model: Snapshot, truth: Reference) -> str | None:
    own = truth.parts.model
    if own is None or own is model:
        return None
    transform_alike = set(own.unconstrained_names) == set(model.unconstrained_names)
    fingerprint = Fingerprint.of(truth.parts, transform_alike)
    if difference := fingerprint.difference(model):
        return difference
    for name in set(truth.parts.layout.columns) & {*own.derived_names} & {*model.derived_names}:
        first = _derived(own, name, fingerprint.theta)
        second = _derived(model, name, fingerprint.points_of(model))
        room = _DERIVED_ROUNDING * np.abs(first).max(initial=0)
        if first.shape != second.shape or not np.allclose(first, second, 0, room, True):
            return f"they compute {name} differently"
    return None


def _derived(model: Snapshot, name: str, theta: np.ndarray) -> np.ndarray:
    """Sorted, since two models may list the same elements in different orders."""
    return np.sort(model.derive(model.unconstrain(theta), (name,)))
