"""A reference as its moments, evidence and quantiles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from bayesgauge.numerics.sample import SmoothMarginal, WeightedSample
from bayesgauge.predictions import Predictive
from bayesgauge.references.compute import compute_reference
from bayesgauge.references.reference import Reference
from bayesgauge_models.base import Model
from bayesgauge_models.layout import Layout, Variable

_SCORES = np.linspace(-4, 4, 161)
_SCALARS = ("error", "log_evidence", "log_evidence_error", "method")


def store_reference(reference: Reference) -> tuple[dict[str, Any], xr.Dataset]:
    facts = {name: getattr(reference, name) for name in _SCALARS}
    facts["notes"] = reference.notes
    facts["has_correlations"] = reference._has_correlations
    facts["variables"] = [[v.name, v.dims, v.labels] for v in reference._layout.variables]
    arrays: dict[str, Any] = {
        "mean": ("parameter", reference.mean),
        "sd": ("parameter", reference.sd),
        "cov": (("parameter", "parameter_bis"), reference.cov),
        "tail_index": ("parameter", reference._tail_index),
    }
    coords: dict[str, Any] = {"parameter": reference.names}
    if reference._has_marginals:
        coords["probability"] = special.ndtr(_SCORES)
        arrays["quantile"] = (
            ("probability", "parameter"),
            reference.quantile(coords["probability"]),
        )
    return facts, xr.Dataset(arrays, coords)


def restore_reference(facts: dict[str, Any], group: Any, model: Any) -> Reference:
    variables = [
        Variable(name, tuple(dims), tuple(map(tuple, labels)))
        for name, dims, labels in facts["variables"]
    ]
    return StoredReference(
        **{name: facts[name] for name in _SCALARS},
        mean=group["mean"].values,
        cov=group["cov"].values,
        notes=tuple(facts["notes"]),
        model=model,
        _layout=Layout(tuple(variables)),
        _tail_index=group["tail_index"].values,
        _quantiles=group["quantile"].values if "quantile" in group else None,
        _scores=special.ndtri(group["probability"].values) if "quantile" in group else None,
        _correlations_known=facts["has_correlations"],
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StoredReference(Reference):
    """What was stored is answered from the file. The rest is computed again from the model."""

    _quantiles: np.ndarray | None
    _scores: np.ndarray | None
    _correlations_known: bool

    @cached_property
    def _recomputed(self) -> Reference:
        if not isinstance(self.model, Model):
            raise ValueError(
                "A PyMC model is code, so it was not stored. Call bg.reference on it again."
            )
        return compute_reference(self.model, accuracy=None)

    @property
    def _has_marginals(self) -> bool:
        return self._quantiles is not None

    @property
    def _has_correlations(self) -> bool:
        return self._correlations_known

    @property
    def _sample(self) -> WeightedSample | None:
        return self._recomputed._sample

    def _marginal(self, index: int) -> SmoothMarginal:
        if self._quantiles is None or self._scores is None:
            raise ValueError("A reference made of moments has no marginals or quantiles.")
        return SmoothMarginal(self._quantiles[:, index], self._scores)

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._recomputed._draw(count, rng)

    def _whiten(self, theta: np.ndarray) -> np.ndarray:
        return self._recomputed._whiten(theta)

    def _log_density(self, theta: np.ndarray) -> np.ndarray | None:
        return self._recomputed._log_density(theta)

    def _predictives(self, X_new: Any, noise: bool) -> Iterator[Predictive]:
        return self._recomputed._predictives(X_new, noise)
