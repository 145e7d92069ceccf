"""The container: groups of arrays, with everything else as JSON in an attribute."""

from __future__ import annotations

import json
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import xarray as xr

from bayesgauge.storage.atomic import replacing

FORMAT_VERSION = 1

type Groups = dict[str, xr.Dataset]


def write(path: str | PathLike[str], kind: str, facts: dict[str, Any], groups: Groups) -> None:
    root = xr.Dataset(
        attrs={"bayesgauge_format": FORMAT_VERSION, "kind": kind, "facts": _json(facts)}
    )
    with replacing(path) as temporary:
        xr.DataTree.from_dict({"/": root, **groups}).to_netcdf(temporary, engine="h5netcdf")


def read(path: str | PathLike[str]) -> tuple[str, dict[str, Any], xr.DataTree]:
    """Return the kind, facts and groups. The file is read whole and closed."""
    tree = read_any(path)
    version = tree.attrs.get("bayesgauge_format")
    if version is None:
        raise ValueError(
            f"{path} is netCDF, but not a result that bayesgauge saved. To judge the draws in "
            "it, open it with xarray.load_datatree and pass them to bg.check."
        )
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade bayesgauge."
        )
    return tree.attrs["kind"], json.loads(tree.attrs["facts"]), tree


def read_any(path: str | PathLike[str]) -> xr.DataTree:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        return xr.load_datatree(path, engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(
            f"{path} cannot be read: it is truncated, damaged or not a netCDF-4 file ({error})."
        ) from None


def group_name(label: Any) -> str:
    """A group's name may not hold a slash, or be a dot."""
    return quote(str(label), safe="").replace(".", "%2E") or "%"


def from_tree(prefix: str, tree: xr.DataTree) -> Groups:
    """Each group of any sampler's tree, in a form that netCDF can hold."""
    return {
        f"{prefix}/{name}": _storable(node.to_dataset()) for name, node in tree.children.items()
    }


def detached(group: Any) -> xr.DataTree:
    return xr.DataTree.from_dict({name: node.to_dataset() for name, node in group.children.items()})


def from_table(table: pd.DataFrame) -> xr.Dataset:
    """For tables whose column names are ours. The index becomes columns too."""
    flat = table.reset_index(names=[name or "name" for name in table.index.names])
    arrays = {
        name: (
            "row",
            np.asarray(column.fillna(""), str) if column.dtype.kind == "O" else column.to_numpy(),
        )
        for name, column in flat.items()
    }
    return xr.Dataset(
        arrays, attrs={"index": _json(list(table.index.names)), "columns": _json(list(flat))}
    )


def to_table(group: Any) -> pd.DataFrame:
    index, columns = json.loads(group.attrs["index"]), json.loads(group.attrs["columns"])
    flat = pd.DataFrame({name: group[name].values for name in columns})
    return flat.set_index(columns[: len(index)]).rename_axis(index)


def _storable(dataset: xr.Dataset) -> xr.Dataset:
    dataset = dataset.copy()
    for name, variable in list(dataset.variables.items()):
        if variable.dtype.kind == "O":
            texts = np.array(list(map(str, variable.values.ravel())), str).reshape(variable.shape)
            dataset[name] = (variable.dims, texts)
    holders: list[Any] = [dataset, *dataset.variables.values()]
    for holder in holders:
        holder.encoding = {}
        holder.attrs = {key: _attribute(value) for key, value in holder.attrs.items()}
    return dataset


def _attribute(value: Any) -> Any:
    is_plain = isinstance(value, str) or (
        np.isscalar(value) and np.asarray(value).dtype.kind in "iuf"
    )
    return value if is_plain else _json(value)


def _json(value: Any) -> str:
    return json.dumps(
        value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)
    )
