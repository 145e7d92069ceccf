"""A reference as its moments, evidence, quantiles and weighted points."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesgauge.numerics.sample import SmoothMarginal, WeightedSample
from bayesgauge.references.compute import compute_parts
from bayesgauge.references.fingerprint import Fingerprint
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import stem
from bayesgauge.storage.models import StoredModel
from bayesgauge.support.netcdf import Facts, Groups
from bayesgauge_models.core.capabilities import HasClosedForm
from bayesgauge_models.core.distributions import Predictive
from bayesgauge_models.core.layout import Layout, Variable
from bayesgauge_models.core.predictor import Predictor
from bayesgauge_models.core.snapshot import Snapshot

# A reference that is saved by itself is saved to be used, and so keeps more of its points.
POINTS_ALONE, POINTS_IN_A_RESULT = 2**17, 2**13
_MOST_CELLS, _FEWEST_POINTS = 2e7, 2**12  # 160 MB
_SCORES = np.linspace(-4, 4, 161)
_FACTS = (
    *("log_evidence", "log_evidence_error", "method", "has_correlations"),
    *("error_in_any_direction", "allowed_bias"),
)
_AXES = {
    **dict.fromkeys(("mean", "sd", "errors", "tail_index", "is_scale"), ("parameter",)),
    "cov": ("parameter", "parameter_bis"),
    "standard_errors": ("moment", "parameter"),
}


def store_reference(reference: Reference, points: int) -> tuple[Facts, Groups]:
    parts = reference.parts
    facts = {name: getattr(parts, name) for name in (*_FACTS, "notes", "evidence_notes", "added")}
    facts |= {"error": reference.error, "variables": _store_layout(parts.layout)}
    facts["quantities"] = list(parts.quantities)
    group = xr.Dataset(coords={"parameter": reference.names})
    for name, axes in _AXES.items():
        if (values := getattr(parts, name)) is not None:
            group[name] = axes, values
    if parts.marginal:
        levels = group.coords["probability"] = special.ndtr(_SCORES)
        group["quantile"] = ("probability", "parameter"), reference.quantile(levels)
    groups = {"reference": group}
    if parts.sample and not _is_exact_again(parts):
        points = int(min(points, max(_MOST_CELLS / parts.layout.size, _FEWEST_POINTS)))
        sample = parts.sample().thinned(points)
        group["theta"] = ("point", "parameter"), sample.theta
        group["weight"], facts["replicates"] = ("point", sample.weights), sample.replicates
    if found := _fingerprint(reference):
        facts["fingerprint"] = [_store_layout(found.layout), found.unconstrained_names, found.room]
        groups["fingerprint"] = xr.Dataset(
            {"theta": (("point", "parameter"), found.theta), "log_g": ("point", found.log_density)}
        )
        if not found.derived.empty:
            groups["fingerprint"]["derived"] = xr.DataArray(found.derived, dims=("row", "element"))
    return facts, groups


def _is_exact_again(parts: Parts) -> bool:
    """Whether the stored model has a closed form, which gives better points than a file could."""
    model = parts.model
    is_stored = isinstance(model, HasClosedForm) and "text" not in model.record().facts
    return is_stored and parts.is_of_whole_model and parts.method.startswith("closed form")


def _fingerprint(reference: Reference) -> Fingerprint | None:
    parts = reference.parts
    is_code = parts.model is not None and "text" in parts.model.record().facts
    return Fingerprint.of(parts, parts.layout.columns) if is_code else reference.fingerprint


def restore_reference(facts: Facts, tree: xr.DataTree, model: StoredModel) -> Reference:
    """What was stored is answered from the file. The rest is computed again from the model."""
    group = tree["reference"].to_dataset()
    stored: Facts = {name: group[name].values for name in _AXES if name in group}
    stored.setdefault("errors", np.full(group.sizes["parameter"], facts["error"]))  # version 1
    stored |= {name: facts[name] for name in _FACTS if name in facts}
    parts = Parts(
        **stored,
        layout=_restore_layout(facts["variables"]),
        notes=tuple(facts["notes"]),
        evidence_notes=tuple(facts.get("evidence_notes", ())),
        added=tuple(facts.get("added", ())),
        quantities=dict.fromkeys(facts.get("quantities", ())),
        marginal=partial(_marginal, group) if "quantile" in group else None,
    )
    if model.snapshot:
        parts = _with_model(parts, model.snapshot, facts)
    if "theta" in group:
        sample = WeightedSample(group["theta"].values, group["weight"].values, facts["replicates"])
        parts = replace(parts, sample=sample.itself, log_density=None)
        parts = replace(parts, draw=parts.draw or sample.resample)
    fingerprint = None
    if "fingerprint" in facts:
        (layout, names, room), probes = facts["fingerprint"], tree["fingerprint"].to_dataset()
        values = probes["theta"].values, probes["log_g"].values
        derived = pd.DataFrame(probes["derived"].to_pandas() if "derived" in probes else None)
        fingerprint = Fingerprint(_restore_layout(layout), names, *values, room, derived)
    record = None if model.source is None else model.record()
    return replace(Reference.of(parts), model=model.source, record=record, fingerprint=fingerprint)


def _with_model(parts: Parts, model: Snapshot, facts: Facts) -> Parts:
    again = _Recomputed(model)
    predictive = again.predictive if parts.standard_errors is None else None  # as when sampled
    if model.layout.names != parts.layout.names:
        is_of_it = {*map(stem, parts.layout.columns)} <= {*model.layout.columns, *parts.quantities}
        return replace(parts, model=model, predictive=predictive) if is_of_it else parts
    form = model.closed_form() if isinstance(model, HasClosedForm) else None
    return replace(
        parts,
        model=model,
        error_in_any_direction=facts.get("error_in_any_direction") or facts["error"],
        sample=again.sample if parts.marginal else None,
        draw=again.draw,
        log_density=again.log_density,
        whiten=form.whiten if form else None,
        predictive=predictive,
    )


@dataclass(frozen=True, eq=False)
class _Recomputed:
    """The parts that are not stored. The model is integrated when one is first used."""

    model: Snapshot

    @cached_property
    def _parts(self) -> Parts:
        return compute_parts(self.model, Request())

    def sample(self) -> WeightedSample:
        assert self._parts.sample is not None
        return self._parts.sample()

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._parts.draws(count, rng)

    def log_density(self, theta: np.ndarray) -> np.ndarray:
        assert self._parts.log_density is not None
        return self._parts.log_density(theta)

    def predictive(self, predictor: Predictor, noise: bool) -> Predictive:
        assert self._parts.predictive is not None
        return self._parts.predictive(predictor, noise)


def _marginal(group: xr.Dataset, index: int) -> SmoothMarginal:
    scores = special.ndtri(group["probability"].values)
    return SmoothMarginal(group["quantile"].values[:, index], scores)


def _store_layout(layout: Layout) -> list[object]:
    return [
        [each.name, each.dims, [list(map(_storable, axis)) for axis in each.labels], each.separator]
        for each in layout.variables
    ]


def _restore_layout(stored: list[list[Any]]) -> Layout:
    """Before version 3 there was no separator."""
    variables = (
        Variable(name, tuple(dims), tuple(map(as_hashable, axes)), *separator)
        for name, dims, axes, *separator in stored
    )
    return Layout(tuple(variables))


def _storable(label: Hashable) -> Hashable:
    return label if isinstance(label, int | float | np.integer) else str(label)


def as_hashable(labels: Sequence[Hashable | list[Hashable]]) -> tuple[Hashable, ...]:
    """JSON has turned any tuple into a list."""
    return tuple(tuple(label) if isinstance(label, list) else label for label in labels)
