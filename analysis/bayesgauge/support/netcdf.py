"""The container: groups of arrays, other facts as JSON in an attribute, and a checksum.

The checksum is the file's last bytes, which netCDF readers ignore. It covers every byte before
it, and is tested before the arrays are read, since HDF5 can hang on a damaged file.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from bayesgauge.support.atomic import replacing

FORMAT_VERSION = 3
_VERSION_WITHOUT_CHECKSUM = 1
_CHECKSUM_BYTES = 64  # SHA-256, in hexadecimal

type Groups = dict[str, xr.Dataset]
type Facts = dict[str, Any]  # JSON


def write(path: str | PathLike[str], kind: str, facts: Facts, groups: Groups) -> None:
    root = xr.Dataset(
        attrs={"bayesgauge_format": FORMAT_VERSION, "kind": kind, "facts": _json(facts)}
    )
    with replacing(path) as temporary:
        xr.DataTree.from_dict({"/": root, **groups}).to_netcdf(temporary, engine="h5netcdf")
        with temporary.open("rb+") as file:
            file.write(hashlib.file_digest(file, "sha256").hexdigest().encode())


def read(path: str | PathLike[str]) -> tuple[str, Facts, xr.DataTree]:
    """Return the kind, facts and groups. The file is read whole and closed."""
    with _reading(path), h5py.File(path) as file:
        stated = file.attrs.get("bayesgauge_format")
        version = None if stated is None else int(np.squeeze(stated))
    if version is None:
        raise ValueError(
            f"{path} is netCDF, but is damaged or not a result that bayesgauge saved. To judge "
            "the draws in it, open it with xarray.load_datatree and pass them to bg.check."
        )
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade bayesgauge."
        )
    if version != _VERSION_WITHOUT_CHECKSUM and not _matches_checksum(path):
        raise ValueError(
            f"{path} is damaged, or another program has changed it: its checksum does not match. "
            "Restore it from a copy, or compute the result again."
        )
    tree = read_any(path)
    with _reading(path):
        return tree.attrs["kind"], dict(json.loads(tree.attrs["facts"])), tree


def read_any(path: str | PathLike[str]) -> xr.DataTree:
    with _reading(path):
        return xr.load_datatree(path, engine="h5netcdf")


def _matches_checksum(path: str | PathLike[str]) -> bool:
    content = memoryview(Path(path).read_bytes())
    digest = hashlib.sha256(content[:-_CHECKSUM_BYTES]).hexdigest()
    return content[-_CHECKSUM_BYTES:] == digest.encode()


@contextmanager
def _reading(path: str | PathLike[str]) -> Iterator[None]:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        yield
    except (OSError, ValueError, KeyError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"{path} cannot be read: it is truncated, damaged or not a netCDF-4 file ({error!r})."
        ) from None


def from_tree(prefix: str, tree: xr.DataTree) -> Groups:
    """Each group of any sampler's tree, in a form that netCDF can hold."""
    return {
        f"{prefix}/{name}": _storable(node.to_dataset()) for name, node in tree.children.items()
    }


def detached(group: xr.DataTree | xr.DataArray) -> xr.DataTree:
    return xr.DataTree.from_dict({name: node.to_dataset() for name, node in group.children.items()})


def from_table(table: pd.DataFrame) -> xr.Dataset:
    """Store each column, and the index, as a variable. Their names must be valid in netCDF."""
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


def to_table(group: xr.DataTree | xr.DataArray) -> pd.DataFrame:
    index, columns = json.loads(group.attrs["index"]), json.loads(group.attrs["columns"])
    flat = pd.DataFrame({name: group[name].values for name in columns})
    return flat.set_index(columns[: len(index)]).rename_axis(index)


def _storable(dataset: xr.Dataset) -> xr.Dataset:
    dataset = dataset.copy()
    for name, variable in list(dataset.variables.items()):
        if variable.dtype.kind == "O":
            texts = np.array(list(map(str, variable.values.ravel())), str).reshape(variable.shape)
            dataset[name] = (variable.dims, texts)
    holders: list[xr.Dataset | xr.Variable] = [dataset, *dataset.variables.values()]
    for holder in holders:
        holder.encoding = {}
        holder.attrs = {key: _attribute(value) for key, value in holder.attrs.items()}
    return dataset


def _attribute(value: object) -> object:
    is_plain = isinstance(value, str) or (
        np.isscalar(value) and np.asarray(value).dtype.kind in "iuf"
    )
    return value if is_plain else _json(value)


def _json(value: object) -> str:
    return json.dumps(
        value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)
    )
