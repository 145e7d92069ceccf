"""References that the user vouches for: known moments, or trusted draws."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge.draws import Draws, DrawsLike, read_draws
from bayesgauge.draws.copies import clump_size
from bayesgauge.draws.diagnostics import diagnose, find_fault
from bayesgauge.draws.reading import as_dataset
from bayesgauge.draws.weights import holds_weights, lookalikes
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.numerics.sobol import sobol_points
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.arguments import finite_array, listed, non_negative, one_of
from bayesgauge_models.core.layout import SAMPLE_DIMS, Layout, Variable, order_of

if TYPE_CHECKING:
    import xarray as xr

type Moments = ArrayLike | Mapping[str, ArrayLike]

_NOTE = "A supplied reference has no evidence, and is only as good as its source."
# The error of trusted draws is measured by batch means, so each batch must be several
# autocorrelation times long.
_BATCHES = 32
_LEAST_SHARE_DISTINCT = 0.8
_CLUMPS_MISSED = 4.0  # an ESS this many times the number of clumps has not seen them
_MIN_DRAWS, _MIN_ESS, _MAX_R_HAT = 10 * _BATCHES, 5 * _BATCHES, 1.05
_STANDARD_ERRORS_IN_A_BOUND = 4.0
_TRANSFORMED_POINTS = 2**18


def from_moments(
    mean: Moments,
    sd: Moments | None,
    cov: ArrayLike | None,
    names: Sequence[str] | None,
    error: float,
) -> Parts:
    if (sd is None) == (cov is None):
        raise ValueError("Give exactly one of sd and cov.")
    if variables := _as_variables(mean):
        layout = Layout(tuple(Variable.of(name, array) for name, array in variables.items()))
        if names is not None and list(names) not in (layout.names, list(layout.columns)):
            raise ValueError(
                f"names is {listed(names)}, but mean has names of its own: {listed(layout.names)}."
            )
    else:
        layout = _flat_layout(names, np.size(np.asarray(mean)))
    if cov is not None:
        matrix = _covariance(cov, layout, has_names=bool(variables) or names is not None)
    elif np.all((sds := _flat("sd", sd, layout)) > 0):
        matrix = np.diag(sds**2)
    else:
        raise ValueError("Every sd and variance must be positive.")
    return Parts(
        layout=layout,
        method="supplied moments",
        mean=_flat("mean", mean, layout),
        sd=np.sqrt(np.diag(matrix)),
        cov=matrix,
        errors=np.full(layout.size, non_negative("error", error)),
        tail_index=np.full(layout.size, np.inf),
        notes=(_NOTE,),
        has_correlations=cov is not None,
    )


def from_draws(given: DrawsLike, names: Sequence[str] | None, error: float) -> Parts:
    bias, draws = non_negative("error", error), read_draws(given, _layout_of(given, names))
    _require_trustworthy(draws)
    sample = WeightedSample.unweighted(draws.flat[: draws.count // _BATCHES * _BATCHES], _BATCHES)
    standard = draws.standardised(sample.theta)
    _, errors = sample.mean_and_error(np.hstack([standard, standard**2 / 2]))
    varies = standard.any(axis=0)
    return Parts(
        layout=draws.layout,
        method=f"{len(standard):,} supplied draws",
        mean=sample.theta.mean(axis=0),
        sd=sample.theta.std(axis=0) * varies,
        cov=np.cov(sample.theta, rowvar=False, bias=True) * np.outer(varies, varies),
        errors=bias + _STANDARD_ERRORS_IN_A_BOUND * errors.reshape(2, -1).max(axis=0),
        tail_index=np.full(len(varies), np.inf),
        notes=(_NOTE,),
        allowed_bias=bias,
        marginal=sample.marginal,
        sample=sample.itself,
        draw=sample.resample,
    )


def from_transform(
    transform: Callable[[np.ndarray], np.ndarray],
    mean: Moments,
    variance: np.ndarray,
    tail_index: np.ndarray,
) -> Parts:
    """A posterior that is a known map of standard normals, with uncorrelated parameters."""
    normal = special.ndtri(sobol_points(len(variance), _TRANSFORMED_POINTS))
    sample = WeightedSample.unweighted(transform(normal))
    return replace(
        from_moments(mean, None, np.diag(variance), None, 0.0),
        method="a transform of normal variables",
        tail_index=tail_index,
        notes=(),
        marginal=sample.marginal,
        sample=sample.itself,
        draw=sample.resample,
    )


def _require_trustworthy(draws: Draws) -> None:
    if draws.count < _MIN_DRAWS:
        raise ValueError(f"A reference needs {_MIN_DRAWS} draws or more; got {draws.count}.")
    if names := np.array(draws.layout.names)[~np.isfinite(draws.flat).all(axis=0)].tolist():
        raise ValueError(
            f"A reference needs finite draws, and those of {listed(names)} are not. Choose the "
            "variables with names=."
        )
    draws.require_unweighted("a reference")
    varies = draws.standardised(draws.flat).any(axis=0)
    fault = find_fault(draws, varies | ~varies.any())
    if fault is None and draws.copies.share_distinct < _LEAST_SHARE_DISTINCT:
        fault = "the same points recur, as they do in draws resampled from a few"
    if fault is None:
        table = diagnose(draws)[varies]
        ess, r_hat = table[["ess_bulk", "ess_tail"]].min(axis="columns"), table["r_hat"]
        if not r_hat.max() <= _MAX_R_HAT:
            fault = f"R-hat is {r_hat.max():.2f} for {r_hat.idxmax()}, over {_MAX_R_HAT}"
        elif ess.min() < _MIN_ESS:
            fault = f"the ESS of {ess.idxmin()} is only {ess.min():.0f}, under {_MIN_ESS}"
        elif ess.min() > _CLUMPS_MISSED * draws.count / clump_size(draws.flat):
            fault = "they come in tight clumps, as particles do that were resampled from a few"
    if fault:
        raise ValueError(
            f"These draws cannot be a reference, since their error cannot be measured: {fault}."
        )


def _as_variables(values: Moments | None) -> dict[str, xr.DataArray]:
    """Each named variable as an array with whatever labels it has. A bare array has no names."""
    import xarray as xr

    if isinstance(values, xr.DataArray):
        is_listing = values.ndim == 1 and (values.name is None or "parameter" in values.dims)
        if is_listing and values.indexes:
            values = values.to_series()
        elif values.name is not None and not is_listing:
            values = {str(values.name): values}
    if isinstance(values, xr.DataTree):
        values = values.children.get("posterior", values).to_dataset()
    if not isinstance(values, Mapping | pd.Series):
        return {}
    variables = {}
    for name, each in values.items():
        dims = Variable.unlabelled(str(name), np.shape(each)).dims
        variables[str(name)] = (
            each if isinstance(each, xr.DataArray) else xr.DataArray(each, dims=dims)
        )
    return variables


def _flat(name: str, values: Moments | None, layout: Layout) -> np.ndarray:
    import xarray as xr

    if variables := _as_variables(values):
        if sum(array.size for array in variables.values()) != layout.size or not (
            {key.partition("[")[0] for key in variables}
            == {key.partition("[")[0] for key in layout.columns}
        ):
            raise ValueError(f"{name} must name the same variables as mean.")
        values = layout.flatten(xr.Dataset(variables).expand_dims(SAMPLE_DIMS))
    array = finite_array(name, values).ravel()
    if len(array) != layout.size:
        raise ValueError(f"{name} has {len(array)} values for {layout.size} parameters.")
    return array


def _covariance(cov: ArrayLike, layout: Layout, has_names: bool) -> np.ndarray:
    matrix = finite_array("cov", cov)
    if matrix.shape != (layout.size,) * 2:
        raise ValueError(f"cov has shape {matrix.shape} for {layout.size} parameters.")
    table = cov.to_pandas() if hasattr(cov, "to_pandas") else cov
    if isinstance(table, pd.DataFrame):
        matrix = matrix[np.ix_(*_orders_of_axes(table, layout, has_names))]
    if np.any(np.diag(matrix) <= 0):
        raise ValueError("Every sd and variance must be positive.")
    correlation = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation)[0] < -1e-9:
        raise ValueError("cov must be symmetric and positive semi-definite.")
    return matrix


def _orders_of_axes(table: pd.DataFrame, layout: Layout, has_names: bool) -> list[list[int]]:
    # pandas' own numbering is not a label, and leaves an axis in the order of the other.
    axes = [axis for axis in table.axes if not axis.identical(pd.RangeIndex(layout.size))]
    orders = [order_of(axis, _labels_for(axis, layout, axes[0], has_names), "cov") for axis in axes]
    return [orders[0], orders[-1]] if orders else [list(range(layout.size))] * 2


def _labels_for(
    axis: pd.Index, layout: Layout, first_axis: pd.Index, has_names: bool
) -> Sequence[Hashable]:
    """An axis of ``cov`` may have the parameters' names, or the labels of the only variable."""
    if len(layout.variables) > 1 or set(axis) & set(layout.names):
        return layout.names
    if axis.inferred_type != "string" or layout.labels != list(range(layout.size)):
        return layout.labels
    return layout.names if has_names else list(first_axis)


def _flat_layout(names: Sequence[str] | None, size: int) -> Layout:
    if names is None:
        return Layout((Variable.unlabelled("theta", (size,)),))
    if len(set(names)) != size or len(names) != size:
        raise ValueError(f"names must be {size} different names; got {names!r}.")
    return Layout(tuple(Variable(str(name)) for name in names))


def _layout_of(draws: DrawsLike, names: Sequence[str] | None) -> Layout:
    import xarray as xr

    if isinstance(draws, xr.DataArray):
        variable = Variable.of(str(draws.name or "theta"), draws)
        labels = [label for axis in variable.labels for label in axis]
        if names is None and draws.name is None and all(isinstance(n, str) for n in labels):
            names = list(map(str, labels)) or None
        return (
            Layout((variable,))
            if names is None
            else _flat_layout(names, len(variable.element_names))
        )
    if not isinstance(draws, Mapping | pd.DataFrame) and np.asarray(draws).dtype.kind in "biuf":
        return _flat_layout(names, np.shape(np.asarray(draws))[-1])
    dataset = as_dataset(draws)
    present = list(map(str, dataset))
    weights = [n for n in lookalikes(dataset, ()) if holds_weights(n, dataset, False)]
    if names is None and weights:
        raise ValueError(
            f"A reference cannot be made of weighted draws, and {listed(weights)} looks like a "
            "weight. Resample the draws or, if it is a variable, list the variables in names=."
        )
    chosen = present if names is None else [one_of("variable", name, present) for name in names]
    return Layout(tuple(Variable.of(name, dataset[name]) for name in chosen))
