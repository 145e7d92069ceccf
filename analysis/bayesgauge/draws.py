"""Draws as samplers hand them over, brought into one (chain, draw, parameter) array."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgauge_models.arguments import listed
from bayesgauge_models.layout import Layout
from bayesgauge_models.limits import require_draws_fit

if TYPE_CHECKING:
    import xarray as xr

_AXES_ADVICE = (
    "Name the axes in an xarray.DataArray. For emcee's get_chain(), "
    "use dims=('draw', 'walker', 'parameter')."
)


@dataclass(frozen=True, eq=False)
class Draws:
    """``theta`` is (chain, draw, parameter).

    An ensemble's walkers move together, so they are not chains. They are folded into the draw
    axis, ``walkers`` consecutive entries to a step.
    """

    theta: np.ndarray
    tree: xr.DataTree
    walkers: int = 1

    @property
    def count(self) -> int:
        return self.theta.shape[0] * self.theta.shape[1]

    @property
    def divergences(self) -> int | None:
        stats = self.tree.children.get("sample_stats")
        return int(stats["diverging"].sum()) if stats and "diverging" in stats else None


def read_draws(draws: Any, layout: Layout) -> Draws:
    import xarray as xr

    tree = draws if isinstance(draws, xr.DataTree) else None
    dataset = _name_axes(_as_dataset(draws, layout))
    walkers, chains = dataset.sizes.get("walker", 1), dataset.sizes["chain"]
    require_draws_fit(dataset.sizes["draw"] * walkers, chains, layout.size)
    if "walker" in dataset.dims:
        each = [layout.flatten(dataset.isel(walker=walker)) for walker in range(walkers)]
        theta = np.stack(each, axis=2).reshape(chains, -1, layout.size)
    else:
        theta = layout.flatten(dataset)
    if not theta.size:
        raise ValueError("There are no draws.")
    return Draws(theta, tree or xr.DataTree.from_dict({"posterior": dataset}), walkers)


def _as_dataset(draws: Any, layout: Layout) -> xr.Dataset:
    import xarray as xr

    if isinstance(draws, xr.DataTree):
        group = next((name for name in ("posterior", "prior") if name in draws.children), None)
        if group is None and not draws.data_vars:
            raise ValueError(f"The draws have no posterior group, only {listed(draws.children)}.")
        return (draws if group is None else draws.children[group]).to_dataset()
    if isinstance(draws, xr.Dataset):
        return draws
    if isinstance(draws, pd.DataFrame):
        if {"chain", "draw"} <= set(draws.columns):
            return draws.set_index(["chain", "draw"]).to_xarray()
        return xr.Dataset({name: ("draw", draws[name].to_numpy()) for name in draws.columns})
    if isinstance(draws, Mapping):
        return xr.Dataset({name: _bare(name, values) for name, values in draws.items()})
    if not isinstance(draws, xr.DataArray):
        array = np.asarray(draws)
        if array.ndim == 2 and layout.size == 1 and array.shape[1] != 1:
            array = array[..., None]
        if array.ndim != 3:
            raise ValueError(
                f"An array of draws must be (chain, draw, parameter); got shape {array.shape}. "
                "For a single chain, pass draws[None]."
            )
        draws = _bare("parameter", array)
    return _split_parameters(_name_axes(draws.to_dataset(name="values"))["values"], layout)


def _bare(name: str, values: Any) -> xr.DataArray:
    import xarray as xr

    shape = np.shape(values)
    if len(shape) < 2:
        raise ValueError(f"The draws of {name!r} must be (chain, draw, ...); got shape {shape}.")
    if shape[0] > shape[1]:
        raise ValueError(
            f"Read as (chain, draw, ...), shape {shape} has more chains than draws. {_AXES_ADVICE}"
        )
    extra = [f"{name}_dim_{axis}" for axis in range(len(shape) - 2)]
    return xr.DataArray(values, dims=["chain", "draw", *extra])


def _name_axes(dataset: xr.Dataset) -> xr.Dataset:
    if "draw" not in dataset.dims and "step" in dataset.dims:
        dataset = dataset.rename(step="draw")
    if "draw" not in dataset.dims:
        raise ValueError(f"The draws need an axis named 'draw'; they have {listed(dataset.dims)}.")
    return dataset if "chain" in dataset.dims else dataset.expand_dims("chain")


def _split_parameters(array: xr.DataArray, layout: Layout) -> xr.Dataset:
    """Turn the one axis of parameters into the model's variables."""
    import xarray as xr

    others = [dim for dim in array.dims if dim not in ("chain", "draw", "walker")]
    count = array.sizes[others[0]] if others else 1
    if len(others) > 1 or count != layout.size:
        raise ValueError(
            f"The draws have axes {dict(array.sizes)}, but the model has {layout.size} "
            f"parameters: {listed(layout.names)}. {_AXES_ADVICE}"
        )
    if not others:
        return array.to_dataset(name=layout.names[0])
    [axis] = others
    labels = array[axis].values.tolist()
    [first, *rest] = layout.variables
    if set(labels) == set(layout.names):
        array = array.sel({axis: layout.names})
    elif not rest and len(first.dims) == 1:
        return array.to_dataset(name=first.name)
    array = array.drop_vars([axis], errors="ignore")
    if "walker" in array.dims:
        each = [_split_parameters(one, layout) for one in array.transpose("walker", ...)]
        return xr.concat(each, "walker")
    return layout.to_dataset(array.transpose("chain", "draw", axis).values)
