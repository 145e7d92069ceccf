"""References that the user vouches for: known moments, or trusted draws."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import special

from bayesgauge.draws import read_draws
from bayesgauge.numerics.sample import SmoothMarginal, WeightedSample
from bayesgauge.numerics.sobol import REPLICATES, sobol_streams
from bayesgauge.references.reference import STANDARD_ERRORS_IN_A_BOUND, Reference
from bayesgauge_models.arguments import finite_array, non_negative
from bayesgauge_models.layout import Layout, Variable

_BATCHES = 32
_MIN_DRAWS = 10 * _BATCHES


def from_moments(mean: Any, sd: Any, cov: Any, names: Any, error: float) -> Reference:
    if (sd is None) == (cov is None):
        raise ValueError("Give exactly one of sd and cov.")
    keys = list(mean.keys()) if isinstance(mean, Mapping | pd.Series) else None
    if keys is None:
        layout = _flat_layout(names, np.size(mean))
    else:
        layout = Layout(tuple(Variable.unlabelled(str(key), np.shape(mean[key])) for key in keys))

    def flat(name: str, values: Any) -> np.ndarray:
        if isinstance(values, Mapping | pd.Series):
            if keys is None or set(values.keys()) != set(keys):
                raise ValueError(f"{name} must name the same variables as mean.")
            values = np.concatenate([np.ravel(values[key]) for key in keys])
        array = finite_array(name, values).ravel()
        if len(array) != layout.size:
            raise ValueError(f"{name} has {len(array)} values for {layout.size} parameters.")
        return array

    matrix = np.diag(flat("sd", sd) ** 2) if cov is None else finite_array("cov", cov)
    if matrix.shape != (layout.size,) * 2:
        raise ValueError(f"cov has shape {matrix.shape} for {layout.size} parameters.")
    if np.any(np.diag(matrix) <= 0) or (sd is not None and np.any(flat("sd", sd) < 0)):
        raise ValueError("Every sd and variance must be positive.")
    correlation = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation)[0] < -1e-9:
        raise ValueError("cov must be symmetric and positive semi-definite.")
    return MomentReference(
        mean=flat("mean", mean),
        cov=matrix,
        error=non_negative("error", error),
        method="supplied moments",
        _correlations_known=cov is not None,
        **_without_a_model(layout),
    )


def from_draws(draws: Any, names: Any, error: float) -> Reference:
    layout = _layout_of(draws, names)
    theta = read_draws(draws, layout).theta.reshape(-1, layout.size)
    if len(theta) < _MIN_DRAWS or not np.isfinite(theta).all():
        raise ValueError(f"A reference needs {_MIN_DRAWS} draws or more, all of them finite.")
    theta = theta[: len(theta) - len(theta) % _BATCHES].copy()
    sample = WeightedSample(theta, np.full(len(theta), 1 / len(theta)), _BATCHES)
    mean, sd = theta.mean(axis=0), theta.std(axis=0)
    if not sd.all():
        raise ValueError(f"The draws of {layout.names[int(np.argmin(sd))]} never move.")
    standard = (theta - mean) / sd
    _, errors = sample.mean_and_error(np.hstack([standard, standard**2 / 2]))
    return DrawReference(
        mean=mean,
        cov=np.atleast_2d(np.cov(theta, rowvar=False)),
        error=non_negative("error", error) + (STANDARD_ERRORS_IN_A_BOUND + 1) * errors.max(),
        method=f"{len(theta):,} supplied draws",
        _draws=sample,
        **_without_a_model(layout),
    )


def from_transform(
    transform: Callable[[np.ndarray], np.ndarray],
    mean: dict[str, Any],
    variance: np.ndarray,
    tail_index: np.ndarray,
) -> Reference:
    """A posterior that is a known map of standard normals, with uncorrelated parameters."""
    moments = from_moments(mean, None, np.diag(variance), None, 0.0)
    cube = np.vstack([stream(2**14) for stream in sobol_streams(len(variance), REPLICATES, 0)])
    theta = transform(special.ndtri(cube))
    fields = _without_a_model(moments._layout)
    fields.update(_tail_index=tail_index, notes=())
    return DrawReference(
        mean=moments.mean,
        cov=moments.cov,
        error=0.0,
        method="a transform of normal variables",
        _draws=WeightedSample(theta, np.full(len(theta), 1 / len(theta)), REPLICATES),
        **fields,
    )


def _without_a_model(layout: Layout) -> dict[str, Any]:
    return {
        "log_evidence": np.nan,
        "log_evidence_error": np.nan,
        "notes": ("A supplied reference has no evidence, and is only as good as its source.",),
        "model": None,
        "_layout": layout,
        "_tail_index": np.full(layout.size, np.inf),
    }


def _flat_layout(names: Any, size: int) -> Layout:
    if names is None:
        return Layout((Variable.unlabelled("theta", (size,)),))
    if len(set(names)) != size or len(names) != size:
        raise ValueError(f"names must be {size} different names; got {names!r}.")
    return Layout(tuple(Variable(str(name)) for name in names))


def _layout_of(draws: Any, names: Any) -> Layout:
    import xarray as xr

    if isinstance(draws, xr.DataTree):
        draws = draws.children.get("posterior", draws).to_dataset()
    if isinstance(draws, pd.DataFrame):
        columns = [column for column in draws.columns if column not in ("chain", "draw")]
        return Layout(tuple(map(Variable, names or columns)))
    if not isinstance(draws, Mapping):
        return _flat_layout(names, np.shape(draws)[-1])
    variables = []
    for name in names or draws:
        array = draws[name]
        if isinstance(array, xr.DataArray):
            dims = tuple(str(d) for d in array.dims if d not in ("chain", "draw", "walker"))
            labels = tuple(tuple(array[dim].values.tolist()) for dim in dims)
            variables.append(Variable(str(name), dims, labels))
        else:
            variables.append(Variable.unlabelled(str(name), np.shape(array)[2:]))
    return Layout(tuple(variables))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MomentReference(Reference):
    _correlations_known: bool

    @property
    def _has_marginals(self) -> bool:
        return False

    @property
    def _has_correlations(self) -> bool:
        return self._correlations_known

    def _marginal(self, index: int) -> NoReturn:
        raise ValueError("A reference made of moments has no marginals or quantiles.")

    def _draw(self, count: int, rng: np.random.Generator) -> NoReturn:
        raise ValueError("A reference made of moments cannot give draws.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DrawReference(Reference):
    _draws: WeightedSample

    @property
    def _sample(self) -> WeightedSample:
        return self._draws

    @cached_property
    def _marginals(self) -> list[SmoothMarginal]:
        return [self._draws.marginal(index) for index in range(len(self.mean))]

    def _marginal(self, index: int) -> SmoothMarginal:
        return self._marginals[index]

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self._draws.theta, size=count)
