"""Draws that another tool saved. A file is known by its content, whatever its name."""

from __future__ import annotations

import csv
import io
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bayesgauge.draws.samplers import from_ensemble
from bayesgauge.draws.tables import from_tables
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.limits import MAX_FILE_BYTES, require_at_most

if TYPE_CHECKING:
    import xarray as xr

_FROM_R = 'In R, convert it with write.csv(posterior::as_draws_df({}), "draws.csv").'
# How the files that are not read begin, and what to do with each.
_OTHER_FORMATS = {
    rb"\S+[ \t]+\d+[ \t]+\d+\s*\n|\s*\d+[ \t]+[-+.\deE]+\s*\n": "part of the CODA output of JAGS "
    f"or BUGS. {_FROM_R.format('coda::read.openbugs()')}",
    rb"\x1f\x8b|RD[XA]\d|X\n\0": "compressed, or saved by R. Unpack a CSV file first. "
    + _FROM_R.format("readRDS(FILE)"),
    rb"\x93NUMPY|PK\x03\x04": "a NumPy or zip file. Pass numpy.load(FILE) to bg.check.",
    rb"PAR1": "a Parquet file. Pass pandas.read_parquet(FILE) to bg.check.",
    rb"CDF[\x01\x02]": "netCDF-3. Pass xarray.load_dataset(FILE) to bg.check.",
    rb"\s*[{\[]": "JSON. Pass its draws to bg.check as a dict of arrays (chain, draw, ...).",
}
_END_OF_WARM_UP = "# Adaptation terminated"


def from_files(
    names: Sequence[str | os.PathLike[str]], layout: Layout | None, derived: Sequence[str]
) -> xr.DataTree:
    """Read one netCDF, Zarr or emcee file, or any number of CSV files of one chain or more."""
    import h5py

    paths = list(map(Path, names))
    for path in paths:
        if not (path.is_file() or _is_zarr(path)):
            raise ValueError(f"There is no file {path}.")
        require_at_most("bytes", path.stat().st_size, MAX_FILE_BYTES, "Thin the draws.")
    trees = [path for path in paths if _is_zarr(path) or h5py.is_hdf5(path)]
    if not trees:
        tables = [_read_csv(path) for path in paths]
        # Nobody adds a column to Stan's own file, so one named log_weights is the model's.
        own = [*derived, "log_weights"] if tables[0].attrs["is_stans"] else derived
        return from_tables(tables, layout, own)
    if len(paths) > 1:
        raise ValueError(f"{trees[0]} holds a whole fit, and one fit is judged at a time.")
    return _read_tree(trees[0])


def _is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup"))


def _read_tree(path: Path) -> xr.DataTree:
    import h5py
    import xarray as xr

    from bayesgauge.support import netcdf

    if _is_zarr(path):
        tree = xr.load_datatree(path, engine="zarr", consolidated=False)
    else:
        try:
            with h5py.File(path) as file:
                runs = [group for group in file.values() if "nwalkers" in group.attrs]
                if len(runs) == 1:  # emcee, which sets room aside for steps before it takes them
                    return from_ensemble(runs[0]["chain"][: runs[0].attrs["iteration"]])
        except (OSError, KeyError, RuntimeError) as error:
            raise ValueError(
                f"{path} cannot be read: it is truncated or damaged ({error})."
            ) from None
        if runs:
            raise ValueError(
                f"{path} holds several runs of emcee. Pass one to bg.check, as "
                "emcee.backends.HDFBackend(FILE, name=...)."
            )
        tree = netcdf.read_any(path)
    if not ("posterior" in tree.children or tree.data_vars):
        raise ValueError(f"{path} has no posterior group, only {listed(tree.children)}.")
    return tree


def _read_csv(path: Path) -> pd.DataFrame:
    content = path.read_bytes()
    for start, advice in _OTHER_FORMATS.items():
        if re.match(start, content[:1000]):
            raise ValueError(f"{path} is {advice}")
    try:
        lines = content.decode("utf-8-sig").splitlines(keepends=True)
    except UnicodeError:
        raise ValueError(f"{path} is not netCDF-4, HDF5 or CSV text in UTF-8.") from None
    rows = {n: line for n, line in enumerate(lines, 1) if line.strip() and line[0] != "#"}
    comments = "".join(line for line in lines if line[0] == "#")
    settings = dict(reversed(re.findall(r"^#\s*(\w+) ?= ?(\S*)", comments, re.MULTILINE)))
    if (method := settings.get("method")) in ("optimize", "diagnose", "log_prob"):
        raise ValueError(
            f"{path} is the output of CmdStan's {method} method, whose rows are not draws. "
            "Run its sample, variational, pathfinder or laplace method."
        )
    table = _parse(path, rows, is_stans := "stan_version_major" in settings)
    table.attrs["is_stans"] = is_stans

    ends = [n for n, line in enumerate(lines, 1) if line.startswith(_END_OF_WARM_UP)]
    warm_up = sum(table.index < ends[0]) if ends else _saved_warm_up(settings)
    if settings and warm_up >= len(table):
        raise ValueError(
            f"{path} ends during Stan's warm-up, so it holds no draws. Was the run cut off?"
        )
    # The first row of variational output is the mean of the approximation.
    is_variational = method == "variational" or {"lp__", "log_g__"} <= set(table.columns)
    return table.iloc[warm_up + is_variational :]


def _parse(path: Path, rows: dict[int, str], is_stans: bool) -> pd.DataFrame:
    """Return the table under its header, with each row labelled by its line."""
    if not rows:
        raise ValueError(f"{path} holds no draws.")
    header, *numbers = rows
    if re.search("[;\t]", rows[header]):
        raise ValueError(
            f"{path} has semicolons or tabs between its cells. Write it with commas, or pass "
            "pandas.read_csv(FILE, sep=..., decimal=...) to bg.check."
        )
    try:
        text = io.StringIO("".join(rows.values()))
        table = pd.read_csv(text, skipinitialspace=True, low_memory=False).set_axis(numbers)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path} cannot be read as a table of draws: {error}") from None
    for number in numbers:
        # Stan ends every row, so one that it did not end may stop in the middle of a number.
        is_unended = is_stans and not rows[number].endswith("\n")
        if is_unended or rows[number].count(",") + 1 < table.shape[1]:
            raise ValueError(
                f"{path}, line {number}, stops short of its {table.shape[1]} columns. Was the run "
                "cut off? Delete that line to judge the draws before it."
            )
    return table.loc[:, ~table.columns.str.startswith("Unnamed: ")]  # R's and pandas' row names


def _saved_warm_up(settings: dict[str, str]) -> int:
    """The rows of warm-up that the settings of CmdStan or RStan promise."""
    sampler = settings.get("algorithm", settings.get("sampler_t", "")).lower()
    if settings.get("save_warmup") not in ("1", "true") or sampler == "fixed_param":
        return 0
    steps = int(settings.get("num_warmup", settings.get("warmup", "0")))
    return math.ceil(steps / max(int(settings.get("thin", "1")), 1))
