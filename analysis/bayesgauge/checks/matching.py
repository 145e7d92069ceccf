"""Whether a reference that was supplied beside a model is of that model."""

from __future__ import annotations

import numpy as np

from bayesgauge.references.compute import as_reference
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames
from bayesgauge.targets.adapters import density_for_references
from bayesgauge.targets.density import Density
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.snapshot import Snapshot

_POINTS = 16
# Log densities that differ by less than this, over a posterior, move it by under 0.001 sd.
_NEGLIGIBLE = 1e-3
_ROUNDING = 1e-14  # relative, and some tens of times that of one operation
_DERIVED_ROUNDING = 1e-6
_STEP = 1e-6


def reference_for(
    model: Snapshot, given: Reference | None, var_names: VarNames = None, progressbar: bool = True
) -> Reference:
    """Compute the reference, or return the one given unless it is shown to be of another model."""
    if given is None:
        return as_reference(model, var_names, progressbar)
    truth = as_reference(given)
    if is_comparable(model, truth) and (difference := _difference(model, truth)):
        raise ValueError(
            f"The reference is not of this model: {difference}. It was made for another, or before "
            "the data changed, as by pm.set_data. Call bg.reference on the model again."
        )
    return as_reference(truth, var_names)


def is_comparable(model: Snapshot, truth: Reference) -> bool:
    """A model with other variables may be another form of the same one, so it tells nothing."""
    own = truth.parts.model
    return own is not None and set(own.layout.columns) == set(model.layout.columns)


def _difference(model: Snapshot, truth: Reference) -> str | None:
    own = truth.parts.model
    if own is None or own is model:
        return None
    if own.layout.size != model.layout.size:
        return f"its model has {own.layout.size} parameters, and this has {model.layout.size}"
    theirs, ours = density_for_references(own), density_for_references(model)
    theta = _points(truth, theirs)
    same_theta = _in_order(theta, own.layout, model.layout)
    needs_jacobian = set(own.unconstrained_names) != set(model.unconstrained_names)
    with np.errstate(all="ignore"):
        expected = _log_density(theirs, theta, needs_jacobian)
        rounding = np.abs(_log_density(theirs, theta * (1 + _ROUNDING), needs_jacobian) - expected)
        rounding += _ROUNDING * np.abs(expected)
        gaps = _log_density(ours, same_theta, needs_jacobian) - expected
        usable = np.isfinite(rounding)
        if usable.any() and not np.ptp(gaps[usable]) <= _NEGLIGIBLE + 2 * rounding[usable].max():
            return "their posterior densities differ"
        for name in set(truth.parts.layout.columns) & {*own.derived_names} & {*model.derived_names}:
            first = _derived(own, name, theta[usable])
            second = _derived(model, name, same_theta[usable])
            room = _DERIVED_ROUNDING * np.abs(first).max(initial=0)
            if first.shape != second.shape or not np.allclose(first, second, 0, room, True):
                return f"they compute {name} differently"
    return None


def _points(truth: Reference, density: Density) -> np.ndarray:
    """Draws from the posterior or, if the reference lacks some variables, points near the start."""
    rng, parts, layout = np.random.default_rng(0), truth.parts, density.model.layout
    if parts.sample and set(layout.columns) <= set(parts.layout.columns):
        return _in_order(parts.sample().resample(_POINTS, rng), parts.layout, layout)
    return density.to_parameters(density.start + rng.standard_normal((_POINTS, density.size)))


def _in_order(theta: np.ndarray, given: Layout, wanted: Layout) -> np.ndarray:
    return wanted.flatten(given.to_dataset(theta[None]))[0]


def _derived(model: Snapshot, name: str, theta: np.ndarray) -> np.ndarray:
    """Sorted, since two models may list the same elements in different orders."""
    return np.sort(model.derive(model.unconstrain(theta), (name,)))


def _log_density(density: Density, theta: np.ndarray, without_jacobian: bool) -> np.ndarray:
    """log g up to a constant. Models that transform alike have the same Jacobian in it."""
    positions = density.to_positions(theta)
    values = density.values(positions)
    if not without_jacobian:
        return values
    steps = _STEP * np.eye(density.size)
    slopes = (
        density.to_parameters(x + steps) - density.to_parameters(x - steps) for x in positions
    )
    # A constraint leaves more parameters than positions, so the volume is from a QR factor.
    volumes = [np.log(np.abs(np.diag(np.linalg.qr(each.T, "r")))).sum() for each in slopes]
    return values - volumes
