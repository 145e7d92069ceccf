"""A model's density at a few points, by which it is told from any other without its code."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.parts import Parts
from bayesgauge.references.quantities import Variables
from bayesgauge.references.selection import positions, stem
from bayesgauge.targets.adapters import density_for_references
from bayesgauge.targets.density import Density
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.snapshot import Snapshot

_POINTS = 16
# A wall shows only at the edges: where this share of the posterior is left, and a little further.
_SHARE_PAST_AN_EDGE, _FURTHER = 1e-4, 1.1
_MOST_WITH_EDGES, _FEWEST_WITH_EDGES = 64, 4  # parameters; few where a point takes a large QR
# Log densities that differ by less than this, over a posterior, move it by under 0.001 sd.
_NEGLIGIBLE = 1e-3
_ROUNDING = 1e-14  # relative, and some tens of times that of one operation
_DERIVED_ROUNDING = 1e-6
_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class Fingerprint:
    layout: Layout
    unconstrained_names: list[str]
    theta: np.ndarray  # (points, parameters)
    log_density: np.ndarray  # not finite past a wall
    room: float  # how far rounding may move a log density
    derived: pd.DataFrame  # the elements of some Deterministics, at the first points
    has_jacobian: bool = True  # models that transform alike have the same one in their densities

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, truth: Parts, derived: Iterable[str], has_jacobian: bool = True) -> Fingerprint:
        """Of the reference's model, in and around the posterior or else near the start.

        Any of the model's Deterministics that ``derived`` names, whole or in part, are kept too.
        """
        model, whole, rng = truth.require_model(), truth.whole or truth, np.random.default_rng(0)
        density = density_for_references(model)
        if whole.sample and whole.holds_model:
            sample, columns = whole.sample(), positions(model.layout, whole.layout)
            theta = sample.resample(_POINTS, rng)[:, columns]
            is_cheap = has_jacobian or density.size <= _MOST_WITH_EDGES
            most = _MOST_WITH_EDGES if is_cheap else _FEWEST_WITH_EDGES
            edges = _edges(sample, columns, model.layout, most)
            theta = np.vstack([theta, edges, _beyond(edges, theta, density)])
        else:
            near = density.start + rng.standard_normal((_POINTS, density.size))
            theta = density.to_parameters(near)
        values = _log_density(density, theta, has_jacobian)
        rounding = np.abs(_log_density(density, theta * (1 + _ROUNDING), has_jacobian) - values)
        rounding += _ROUNDING * np.abs(values)
        is_central = (np.arange(len(theta)) < _POINTS) & np.isfinite(rounding)
        room = float(rounding[is_central].max(initial=0))
        is_past_a_wall = np.isneginf(values) & np.isfinite(density.to_positions(theta)).all(axis=1)
        usable = (rounding <= max(room, _NEGLIGIBLE / 4)) | is_past_a_wall
        kept = _derived(model, map(stem, derived), theta[is_central])
        names = model.unconstrained_names
        return cls(model.layout, names, theta[usable], values[usable], room, kept, has_jacobian)

    def compared_with(self, model: Snapshot) -> tuple[str | None, bool]:
        """Say how the model's posterior differs, if it does, and whether its evidence is the same.

        A constant factor in the density leaves the posterior as it was, but not the evidence.
        """
        if self.layout.size != model.layout.size:
            sizes = self.layout.size, model.layout.size
            return "its model has {} parameters, and this has {}".format(*sizes), False
        theta = model.layout.flatten(self.layout.to_dataset(self.theta[None]))[0]
        values = _log_density(density_for_references(model), theta, self.has_jacobian)
        inside, room = np.isfinite(self.log_density), _NEGLIGIBLE + 2 * self.room
        gaps = values[inside] - self.log_density[inside]
        if (np.isfinite(values) != inside).any() or (len(gaps) and np.ptp(gaps) > room):
            return "their posterior densities differ", False
        has_same_evidence = len(gaps) > 0 and np.abs(gaps).max() <= room
        return self._difference_in_derived(model, theta[inside]), bool(has_same_evidence)

    def _difference_in_derived(self, model: Snapshot, theta: np.ndarray) -> str | None:
        for name in dict.fromkeys(map(stem, self.derived)):
            if name not in model.derived.names:
                continue
            first = self.derived[[each for each in self.derived if stem(each) == name]]
            second = _derived(model, [name], theta[: len(first)])
            if {*first} == {*second}:  # two languages may label the same elements differently
                second = second[first.columns]
            room = _DERIVED_ROUNDING * np.abs(np.nan_to_num(first, posinf=0, neginf=0)).max()
            if first.shape != second.shape or not np.allclose(first, second, 0, room, True):
                return f"they compute {name} differently"
        return None


def _edges(sample: WeightedSample, columns: np.ndarray, layout: Layout, most: int) -> np.ndarray:
    """The points where each parameter is least and greatest. Small variables come first."""
    sizes = [layout.columns[owner].stop - layout.columns[owner].start for owner in layout.owners]
    found: list[int] = []
    for column in columns[np.argsort(sizes, kind="stable")[:most]]:
        order = np.argsort(sample.theta[:, column])
        levels = [_SHARE_PAST_AN_EDGE, 1 - _SHARE_PAST_AN_EDGE]
        found.extend(order[np.searchsorted(sample.weights[order].cumsum(), levels)])
    return sample.theta[np.ix_(np.unique(found), columns)]


def _beyond(edges: np.ndarray, central: np.ndarray, density: Density) -> np.ndarray:
    centre = np.median(density.to_positions(central), axis=0)
    return density.to_parameters(centre + _FURTHER * (density.to_positions(edges) - centre))


def _derived(model: Snapshot, names: Iterable[str], theta: np.ndarray) -> pd.DataFrame:
    wanted = tuple(name for name in dict.fromkeys(names) if name in model.derived.names)
    if not (wanted and len(theta)):
        return pd.DataFrame()
    given = Variables(theta, model.layout, model)
    values = np.hstack([given[name].reshape(len(theta), -1) for name in wanted])
    return pd.DataFrame(values, columns=Layout(model.derived.variables(wanted)).names)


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
