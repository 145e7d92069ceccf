"""A reference as its moments, evidence and quantiles."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import xarray as xr
from scipy import special

from bayesgauge.numerics.sample import SmoothMarginal, WeightedSample
from bayesgauge.references.compute import compute_parts
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.reference import Reference
from bayesgauge.storage.models import StoredModel
from bayesgauge.support.netcdf import Facts
from bayesgauge_models.core.distributions import Predictive
from bayesgauge_models.core.layout import Layout, Variable
from bayesgauge_models.core.predictor import Predictor
from bayesgauge_models.core.snapshot import Snapshot

_SCORES = np.linspace(-4, 4, 161)
_FACTS = ("log_evidence", "log_evidence_error", "method", "has_correlations")


def store_reference(reference: Reference) -> tuple[Facts, xr.Dataset]:
    parts = reference.parts
    facts = {name: getattr(parts, name) for name in (*_FACTS, "notes")}
    facts["error"] = reference.error
    facts["variables"] = [
        [each.name, each.dims, [list(map(_storable, axis)) for axis in each.labels]]
        for each in parts.layout.variables
    ]
    group = xr.Dataset(coords={"parameter": reference.names})
    for name in ("mean", "sd", "errors", "tail_index"):
        group[name] = "parameter", getattr(parts, name)
    group["cov"] = ("parameter", "parameter_bis"), parts.cov
    if parts.marginal:
        levels = group.coords["probability"] = special.ndtr(_SCORES)
        group["quantile"] = ("probability", "parameter"), reference.quantile(levels)
    return facts, group


def restore_reference(facts: Facts, group: xr.Dataset, model: StoredModel) -> Reference:
    """What was stored is answered from the file. The rest is computed again from the model."""
    variables = [
        Variable(name, tuple(dims), tuple(map(_hashable, labels)))
        for name, dims, labels in facts["variables"]
    ]
    mean = group["mean"].values
    parts = Parts(
        **{name: facts[name] for name in _FACTS},
        layout=Layout(tuple(variables)),
        mean=mean,
        sd=group["sd"].values,
        cov=group["cov"].values,
        errors=group["errors"].values if "errors" in group else np.full(len(mean), facts["error"]),
        tail_index=group["tail_index"].values,
        notes=tuple(facts["notes"]),
        marginal=partial(_marginal, group) if "quantile" in group else None,
    )
    if model.snapshot and model.snapshot.layout.names == parts.layout.names:
        again, form = _Recomputed(model.snapshot), model.snapshot.closed_form()
        parts = replace(
            parts,
            model=model.snapshot,
            error_in_any_direction=facts["error"],
            sample=again.sample if parts.marginal else None,
            draw=again.draw,
            log_density=again.log_density,
            whiten=form.whiten if form else None,
            predictive=again.predictive,
        )
    return replace(Reference.of(parts), model=model.source)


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


def _storable(label: Hashable) -> Hashable:
    return label if isinstance(label, int | float | np.integer) else str(label)


def _hashable(labels: list[Hashable | list[Hashable]]) -> tuple[Hashable, ...]:
    """JSON has turned any tuple into a list."""
    return tuple(tuple(label) if isinstance(label, list) else label for label in labels)
