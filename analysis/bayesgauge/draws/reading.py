"""Draws as samplers hand them over, matched by name to a model's variables."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge.draws.draws import Draws
from bayesgauge.draws.files import from_files
from bayesgauge.draws.samplers import from_sampler, with_walkers
from bayesgauge.draws.tables import from_tables
from bayesgauge.draws.weights import as_log_weights, holds_weights, lookalikes
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.layout import SAMPLE_DIMS, Layout, Variable, order_of
from bayesgauge_models.core.limits import require_draws_fit

if TYPE_CHECKING:
    import xarray as xr

type Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
type DrawsLike = (
    xr.DataTree | xr.Dataset | pd.DataFrame | Mapping[str, ArrayLike] | ArrayLike | Paths
)

_AXES = (*SAMPLE_DIMS, "walker")
_ENSEMBLE_ADVICE = (
    "For emcee's get_chain(), name the axes in an xarray.DataArray: "
    "dims=('draw', 'walker', 'parameter')."
)
_CHAIN_ADVICE = (
    "Keep chains or walkers apart, as NumPyro's get_samples(group_by_chain=True) does. Only for "
    "a single chain or independent draws, add the axis with draws[None]."
)


def read_draws(draws: DrawsLike, layout: Layout, derived: Sequence[str] = ()) -> Draws:
    """``derived`` names the model's variables, if it is known. None of them is a weight."""
    tree = as_tree(draws, layout, derived)
    dataset = _with_sample_axes(tree["posterior"].to_dataset(), layout.size)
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
    weights = [
        dataset[[name]]
        for name in lookalikes(dataset, [*layout.columns, *derived])
        if holds_weights(name, dataset, is_model_known=bool(derived))
    ]
    if "sample_stats" in tree.children:
        stats = tree["sample_stats"].to_dataset()
        weights += [_with_sample_axes(stats[[name]], 1) for name in lookalikes(stats, ())]
    found = {}
    for each in weights:
        [name] = map(str, each)
        values = gathered(each, Layout((Variable(name),)))
        if np.any(values != values.flat[0]) or not np.isfinite(values.flat[0]):
            found[name] = as_log_weights(name, values[..., 0])
    read = Draws(theta, layout, tree, walkers)
    if not found:
        return read
    shares = [special.softmax(logs) for logs in found.values()]
    if not np.allclose(shares, shares[0], rtol=1e-4, atol=1e-12):
        raise ValueError(f"The draws hold different weights in {listed(found)}. Keep only one.")
    return read.weighted(*next(iter(found.items())))


def as_tree(
    draws: DrawsLike, layout: Layout | None = None, derived: Sequence[str] = ()
) -> xr.DataTree:
    """Return draws of any form as a tree with a posterior. Those without names need ``layout``."""
    import xarray as xr

    draws = from_sampler(draws)
    items = list(draws) if isinstance(draws, list | tuple) else [draws]
    if not items:
        raise ValueError("There are no draws.")
    if len(paths := [item for item in items if isinstance(item, str | os.PathLike)]) == len(items):
        tree = from_files(paths, layout, derived)
    elif len(tables := [item for item in items if isinstance(item, pd.DataFrame)]) == len(items):
        tree = from_tables(tables, layout, derived)
    elif isinstance(draws, xr.DataTree):
        tree = draws
    elif isinstance(draws, list | tuple) and any(map(_has_names, items)):
        raise ValueError(
            f"The draws are a list of {len(items)} fits, and one fit is judged at a time. If they "
            "are chains of one run, join their posteriors with xarray.concat(..., 'chain')."
        )
    else:
        tree = xr.DataTree.from_dict({"posterior": _from_arrays(draws, layout)})
    tree = with_walkers(_with_posterior(tree))
    posterior = tree["posterior"].to_dataset()
    # ArviZ numbers the parameters of a sampler that has no names for them.
    is_numbered = list(posterior) == [f"var_{index}" for index in range(len(posterior))]
    if layout and is_numbered and len(posterior) == layout.size and "var_0" not in layout.names:
        array = posterior.to_dataarray("parameter").drop_vars("parameter")
        tree = tree.copy()
        tree["posterior"] = _from_arrays(array, layout).assign_attrs(posterior.attrs)
    return tree


def as_dataset(draws: DrawsLike) -> xr.Dataset:
    """Return named variables with axes ``chain`` and ``draw``."""
    return _with_sample_axes(as_tree(draws)["posterior"].to_dataset(), 1)


def _with_posterior(tree: xr.DataTree) -> xr.DataTree:
    """Draws from the prior, or one group by itself, are taken for the posterior."""
    if "posterior" in tree.children:
        return tree
    groups = {name: group.to_dataset() for name, group in tree.children.items()}
    draws = (
        groups.pop("prior").assign_attrs(group="prior") if "prior" in groups else tree.to_dataset()
    )
    if not draws.data_vars:
        raise ValueError(f"The draws have no posterior group, only {listed(tree.children)}.")
    return tree.from_dict({"posterior": draws, **groups})


def _has_names(item: object) -> bool:
    """Whether stacking it into an array would lose names, or cannot be done."""
    labelled = set(getattr(item, "indexes", ())) - set(_AXES)
    is_fit = from_sampler(item) is not item
    return is_fit or bool(labelled) or isinstance(item, Mapping | pd.DataFrame | str | os.PathLike)


def _from_arrays(draws: DrawsLike, layout: Layout | None) -> xr.Dataset:
    import xarray as xr

    if isinstance(draws, np.ndarray) and draws.dtype.names:
        draws = {name: draws[name] for name in draws.dtype.names}
    if isinstance(draws, Mapping):
        if not isinstance(draws, xr.Dataset):
            arrays = {name: _with_named_axes(name, values) for name, values in draws.items()}
            draws = xr.merge([array.rename(name) for name, array in arrays.items()], join="outer")
        return _with_sample_axes(draws, layout.size if layout else 1)
    if layout is None:
        raise ValueError(f"Draws with names are needed here; got a {type(draws).__name__}.")
    if not isinstance(draws, xr.DataArray):
        if isinstance(draws, list | tuple) and len({np.shape(chain) for chain in draws}) > 1:
            raise ValueError(f"The chains have different shapes: {listed(map(np.shape, draws))}.")
        array = np.asarray(draws)
        if not array.ndim:
            raise ValueError(
                f"Draws cannot be read from an object of type {type(draws).__name__}. Pass "
                "arrays, a table, a sampler's results or the path of a file."
            )
        if array.ndim == 2 and layout.size == 1 and array.shape[1] != 1:
            array = array[..., None]
        if array.ndim != 3:
            raise ValueError(
                f"An array of draws must be (chain, draw, parameter); got shape {array.shape}. "
                + _CHAIN_ADVICE
            )
        draws = _with_named_axes("parameter", array)
    values = _with_sample_axes(draws.to_dataset(name="values"), layout.size)["values"]
    return _split_parameters(values.rename(None), layout, draws.name)


def _with_named_axes(name: Hashable, values: ArrayLike) -> xr.DataArray:
    import xarray as xr

    if isinstance(values, xr.DataArray) and {"draw", "step"} & set(values.dims):
        return values
    shape = np.shape(values)
    if len(shape) < 2 or (len(shape) == 2 and shape[0] > shape[1]):
        raise ValueError(
            f"The draws of {name!r} must be (chain, draw, ...); got shape {shape}. {_CHAIN_ADVICE}"
        )
    if shape[0] > shape[1]:
        raise ValueError(
            f"Read as (chain, draw, ...), shape {shape} has more chains than draws. "
            f"{'' if name == 'parameter' else _CHAIN_ADVICE + ' '}{_ENSEMBLE_ADVICE}"
        )
    if isinstance(values, xr.DataArray):  # its other axes keep their labels
        leading = values.dims[:2]
        return values.drop_vars(leading, errors="ignore").swap_dims(
            dict(zip(leading, SAMPLE_DIMS, strict=True))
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


def _split_parameters(array: xr.DataArray, layout: Layout, name: Hashable) -> xr.Dataset:
    """Turn one array into the model's variables: it is the only one, or has an axis of them all."""
    import xarray as xr

    others = [dim for dim in array.dims if dim not in _AXES]
    labels = list(array.indexes.get(others[0], ())) if len(others) == 1 else []
    [first, *rest] = layout.variables
    has_names = bool(set(labels) & set(layout.names))
    has_its_shape = not has_names and tuple(array.sizes[dim] for dim in others) == first.shape
    if not rest and (has_its_shape or set(others) == set(first.dims)):
        is_matched = "parameter" in others or any(isinstance(label, str) for label in labels)
        if name not in (None, first.name) and not is_matched:
            raise ValueError(
                f"The draws are named {name!r}, but the model's variable is {first.name!r}. If "
                f"they are the same, pass draws.rename({first.name!r})."
            )
        return array.to_dataset(name=first.name)
    if len(others) != 1 or array.sizes[others[0]] != layout.size:
        raise ValueError(
            f"The draws have axes {dict(array.sizes)}, but the model has {layout.size} "
            f"parameters: {listed(layout.names)}."
        )
    if "walker" in array.dims:
        each = [_split_parameters(one, layout, name) for one in array.transpose("walker", ...)]
        return xr.concat(each, "walker")
    theta = array.transpose(*SAMPLE_DIMS, ...).values
    if labels:  # "w[x]" may be given as "x"
        in_full = dict(zip(layout.labels, layout.names, strict=True))
        is_short = len(in_full) == layout.size and set(labels) == set(in_full)
        labels = [in_full[label] for label in labels] if is_short else labels
        theta = theta[..., order_of(labels, layout.names, "the draws")]
    return layout.to_dataset(theta)
