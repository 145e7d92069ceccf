"""Draws as samplers hand them over, matched by name to a model's variables."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge.draws.draws import Draws
from bayesgauge.draws.weights import as_log_weights, is_name_of_weights
from bayesgauge_models.arguments import listed
from bayesgauge_models.layout import SAMPLE_DIMS, Layout, Variable, order_of
from bayesgauge_models.limits import require_draws_fit

if TYPE_CHECKING:
    import xarray as xr

type DrawsLike = xr.DataTree | xr.Dataset | pd.DataFrame | Mapping[str, ArrayLike] | ArrayLike

_AXES = (*SAMPLE_DIMS, "walker")
_AXES_ADVICE = (
    "Name the axes in an xarray.DataArray. For emcee's get_chain(), "
    "use dims=('draw', 'walker', 'parameter')."
)


def read_draws(draws: DrawsLike, layout: Layout, derived: Sequence[str] = ()) -> Draws:
    """``derived`` names the model's other variables, none of which is a weight."""
    import xarray as xr

    dataset = as_dataset(draws, layout)
    tree = (
        draws if isinstance(draws, xr.DataTree) else xr.DataTree.from_dict({"posterior": dataset})
    )
    own_dims = {dim for variable in layout.variables for dim in variable.dims}
    walkers = 1 if "walker" in own_dims else dataset.sizes.get("walker", 1)

    def gathered(source: xr.Dataset, wanted: Layout) -> np.ndarray:
        if "walker" in own_dims or "walker" not in source.dims:
            return wanted.flatten(source)
        each = [wanted.flatten(source.isel(walker=walker)) for walker in range(walkers)]
        return np.stack(each, axis=2).reshape(dataset.sizes["chain"], -1, wanted.size)

    theta = gathered(dataset, layout)
    if not theta.size:
        raise ValueError("There are no draws.")
    beside = [dataset.drop_vars([*layout.columns, *derived], errors="ignore")]
    beside += [
        group.to_dataset() for name, group in tree.children.items() if name == "sample_stats"
    ]
    found = {}
    for group, name in ((each, str(name)) for each in beside for name in each):
        if is_name_of_weights(name) and set(group[name].dims) <= set(_AXES):
            values = gathered(_with_sample_axes(group[[name]], 1), Layout((Variable(name),)))
            if np.any(values != values.flat[0]) or not np.isfinite(values.flat[0]):
                found[name] = as_log_weights(name, values[..., 0])
    read = Draws(theta, layout, tree, walkers)
    if not found:
        return read
    shares = [special.softmax(logs) for logs in found.values()]
    if not np.allclose(shares, shares[0], rtol=1e-4, atol=1e-12):
        raise ValueError(f"The draws hold different weights in {listed(found)}. Keep only one.")
    return read.weighted(*next(iter(found.items())))


def as_dataset(draws: DrawsLike, layout: Layout | None = None) -> xr.Dataset:
    """Return variables with axes ``chain`` and ``draw``. Only one array needs a ``layout``."""
    import xarray as xr

    size = layout.size if layout else 1
    if isinstance(draws, xr.DataTree):
        group = next((name for name in ("posterior", "prior") if name in draws.children), None)
        if group is None and not draws.data_vars:
            raise ValueError(f"The draws have no posterior group, only {listed(draws.children)}.")
        draws = (draws if group is None else draws.children[group]).to_dataset()
    if isinstance(draws, pd.DataFrame):
        draws = _from_table(draws)
    if isinstance(draws, Mapping):
        if not isinstance(draws, xr.Dataset):
            arrays = {name: _with_named_axes(name, values) for name, values in draws.items()}
            draws = xr.merge([array.rename(name) for name, array in arrays.items()], join="outer")
        return _with_sample_axes(draws, size)
    assert layout is not None
    if not isinstance(draws, xr.DataArray):
        array = np.asarray(draws)
        if array.ndim == 2 and layout.size == 1 and array.shape[1] != 1:
            array = array[..., None]
        if array.ndim != 3:
            raise ValueError(
                f"An array of draws must be (chain, draw, parameter); got shape {array.shape}. "
                "For a single chain, pass draws[None]."
            )
        draws = _with_named_axes("parameter", array)
    return _split_parameters(
        _with_sample_axes(draws.to_dataset(name="values"), size)["values"], layout
    )


def _from_table(table: pd.DataFrame) -> xr.Dataset:
    """One row for each draw. ``chain``, ``draw`` and ``walker`` may be columns or in the index."""
    table = table.reset_index([name for name in table.index.names if name in _AXES])
    groups = [name for name in ("chain", "walker") if name in table]
    if "draw" in table and not table.duplicated([*groups, "draw"]).any():
        table = table.sort_values([*groups, "draw"])
    if groups and len(lengths := table.groupby(groups).size().unique()) > 1:
        raise ValueError(f"The chains have different lengths: {listed(lengths.tolist())} draws.")
    numbers = table.groupby(groups).cumcount() if groups else np.arange(len(table))
    return table.assign(draw=numbers).set_index([*groups, "draw"]).to_xarray()


def _with_named_axes(name: Hashable, values: ArrayLike) -> xr.DataArray:
    import xarray as xr

    if isinstance(values, xr.DataArray) and {"draw", "step"} & set(values.dims):
        return values
    shape = np.shape(values)
    if len(shape) < 2:
        raise ValueError(f"The draws of {name!r} must be (chain, draw, ...); got shape {shape}.")
    if shape[0] > shape[1]:
        raise ValueError(
            f"Read as (chain, draw, ...), shape {shape} has more chains than draws. {_AXES_ADVICE}"
        )
    extra = [f"{name}_dim_{axis}" for axis in range(len(shape) - 2)]
    return xr.DataArray(np.asarray(values), dims=[*SAMPLE_DIMS, *extra])


def _with_sample_axes(dataset: xr.Dataset, parameters: int) -> xr.Dataset:
    if "draw" not in dataset.dims and "step" in dataset.dims:
        dataset = dataset.rename(step="draw")
    if "draw" not in dataset.dims:
        raise ValueError(f"The draws need an axis named 'draw'; they have {listed(dataset.dims)}.")
    sizes = dataset.sizes
    require_draws_fit(sizes["draw"] * sizes.get("walker", 1), sizes.get("chain", 1), parameters)
    return dataset if "chain" in dataset.dims else dataset.expand_dims("chain")


def _split_parameters(array: xr.DataArray, layout: Layout) -> xr.Dataset:
    """Turn one array into the model's variables: it is the only one, or has an axis of them all."""
    import xarray as xr

    others = [dim for dim in array.dims if dim not in _AXES]
    labels = list(array.indexes.get(others[0], ())) if len(others) == 1 else []
    [first, *rest] = layout.variables
    has_names = bool(set(labels) & set(layout.names))
    if not rest and not has_names and tuple(array.sizes[dim] for dim in others) == first.shape:
        return array.to_dataset(name=first.name)
    if not rest and set(others) == set(first.dims):
        return array.to_dataset(name=first.name)
    if len(others) != 1 or array.sizes[others[0]] != layout.size:
        raise ValueError(
            f"The draws have axes {dict(array.sizes)}, but the model has {layout.size} "
            f"parameters: {listed(layout.names)}. {_AXES_ADVICE}"
        )
    if "walker" in array.dims:
        each = [_split_parameters(one, layout) for one in array.transpose("walker", ...)]
        return xr.concat(each, "walker")
    theta = array.transpose(*SAMPLE_DIMS, ...).values
    return layout.to_dataset(
        theta[..., order_of(labels, layout.names, "the draws")] if labels else theta
    )
