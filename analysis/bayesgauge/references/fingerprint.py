"""A model's density at a few points, by which it is told from any other without its code."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesgauge.references.parts import Parts
from bayesgauge.references.selection import positions
from bayesgauge.targets.adapters import density_for_references
from bayesgauge.targets.density import Density
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.snapshot import Snapshot

_POINTS = 16
# Log densities that differ by less than this, over a posterior, move it by under 0.001 sd.
_NEGLIGIBLE = 1e-3
_ROUNDING = 1e-14  # relative, and some tens of times that of one operation
_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class Fingerprint:
    layout: Layout
    unconstrained_names: list[str]
    theta: np.ndarray  # (points, parameters)
    log_density: np.ndarray
    room: float  # how far rounding may move a log density
    has_jacobian: bool = True  # models that transform alike have the same one in their densities

    @classmethod
    def of(cls, truth: Parts, has_jacobian: bool = True) -> Fingerprint:
        """Of the reference's model, at draws from the posterior or else near the start."""
        model, whole, rng = truth.require_model(), truth.whole or truth, np.random.default_rng(0)
        density = density_for_references(model)
        if whole.sample and whole.holds_model:
            theta = whole.sample().resample(_POINTS, rng)[:, positions(model.layout, whole.layout)]
        else:
            near = density.start + rng.standard_normal((_POINTS, density.size))
            theta = density.to_parameters(near)
        values = _log_density(density, theta, has_jacobian)
        with np.errstate(all="ignore"):
            rounding = np.abs(_log_density(density, theta * (1 + _ROUNDING), has_jacobian) - values)
        usable = np.isfinite(rounding := rounding + _ROUNDING * np.abs(values))
        room, names = float(rounding[usable].max(initial=0)), model.unconstrained_names
        return cls(model.layout, names, theta[usable], values[usable], room, has_jacobian)

    def points_of(self, model: Snapshot) -> np.ndarray:
        """Return ``theta`` in the order of a model that has the same variables."""
        return model.layout.flatten(self.layout.to_dataset(self.theta[None]))[0]

    def difference(self, model: Snapshot) -> str | None:
        if self.layout.size != model.layout.size:
            return f"its model has {self.layout.size} parameters, and this has {model.layout.size}"
        density = density_for_references(model)
        gaps = _log_density(density, self.points_of(model), self.has_jacobian) - self.log_density
        with np.errstate(all="ignore"):
            is_same = not len(gaps) or np.ptp(gaps) <= _NEGLIGIBLE + 2 * self.room
        return None if is_same else "their posterior densities differ"


@np.errstate(all="ignore")
def _log_density(density: Density, theta: np.ndarray, has_jacobian: bool) -> np.ndarray:
    """log g up to a constant."""
    at = density.to_positions(theta)
    values = density.values(at)
    if has_jacobian:
        return values
    steps = _STEP * np.eye(density.size)
    slopes = (density.to_parameters(x + steps) - density.to_parameters(x - steps) for x in at)
    # A constraint leaves more parameters than positions, so the volume is from a QR factor.
    volumes = [np.log(np.abs(np.diag(np.linalg.qr(each.T, "r")))).sum() for each in slopes]
    return values - volumes
