"""Draws that another tool saved: ArviZ netCDF, or CmdStan CSV."""

from __future__ import annotations

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from bayesgauge.draws.weights import is_name_of_weights
from bayesgauge.netcdf import read_any
from bayesgauge_models.arguments import listed, one_of
from bayesgauge_models.layout import Layout


def read_saved_draws(
    paths: list[str], layout: Layout, variables: list[str] | None, noise_sd: str | None
) -> xr.DataTree:
    if all(Path(path).suffix.lower() == ".csv" for path in paths):
        tree = _read_cmdstan(paths)
    elif len(paths) == 1:
        tree = read_any(paths[0])
    else:
        raise ValueError("--draws takes one netCDF file, or several CmdStan CSV files.")
    if "posterior" not in tree.children:
        raise ValueError(f"{paths[0]} has no posterior group, only {listed(tree.children)}.")
    posterior = tree["posterior"].to_dataset()
    present = list(map(str, posterior.data_vars))
    if noise_sd is not None:
        posterior["noise_var"] = posterior[one_of("variable", noise_sd, present)] ** 2
    if variables is not None:
        names = [one_of("variable", name, present) for name in variables]
        names += ["noise_var"] if noise_sd is not None else []
        arrays = [posterior[name].transpose("chain", "draw", ...).values for name in names]
        theta = np.concatenate([array.reshape(*array.shape[:2], -1) for array in arrays], axis=-1)
        if theta.shape[-1] != layout.size:
            raise ValueError(
                f"{listed(names)} hold {theta.shape[-1]} values, but the model has "
                f"{layout.size} parameters: {listed(layout.names)}."
            )
        weights = [name for name in present if is_name_of_weights(name) and name not in names]
        posterior = layout.to_dataset(theta).assign({w: posterior[w].variable for w in weights})
    elif missing := [v.name for v in layout.variables if v.name not in posterior]:
        raise ValueError(
            f"The draws lack {listed(missing)}; they hold {listed(present)}. Say which of them "
            f"are {listed(layout.names)} with --variables, and name a noise sd with --noise-sd."
        )
    kept = {name: tree[name].to_dataset() for name in tree.children if name == "sample_stats"}
    return xr.DataTree.from_dict({"posterior": posterior, **kept})


def _read_cmdstan(paths: list[str]) -> xr.DataTree:
    chains = [_read_chain(Path(path)) for path in paths]
    if len({(len(chain), *chain.columns) for chain in chains}) > 1:
        raise ValueError(
            f"The chains differ in their columns or lengths ({listed(map(len, chains))} draws). "
            "Was a run cut off?"
        )
    # CmdStan writes element [i, j] of a variable as the column "name.i.j", counting from 1.
    elements: dict[str, dict[tuple[int, ...], str]] = {}
    for column in chains[0].columns:
        name, *index = column.split(".")
        if all(part.isdigit() for part in index):
            elements.setdefault(name, {})[tuple(map(int, index))] = column
    arrays = {}
    for name, columns in elements.items():
        values = np.array([chain[[columns[i] for i in sorted(columns)]] for chain in chains])
        shape = max(columns)
        dims = ["chain", "draw", *(f"{name}_dim_{axis}" for axis in range(len(shape)))]
        arrays[name] = (dims, values.reshape(*values.shape[:2], *shape))
    groups = {"posterior": xr.Dataset({n: a for n, a in arrays.items() if not n.endswith("__")})}
    if "divergent__" in arrays:
        groups["sample_stats"] = xr.Dataset({"diverging": arrays["divergent__"]})
    return xr.DataTree.from_dict(groups)


def _read_chain(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    text = path.read_text("utf-8-sig")
    [method, *_] = re.findall(r"^#\s*method\s*=\s*(\w+)", text, re.MULTILINE) or [None]
    if method in ("optimize", "diagnose", "log_prob"):
        raise ValueError(
            f"{path} is the output of CmdStan's {method} method, whose rows are not draws. "
            "Run its sample, variational, pathfinder or laplace method."
        )
    # Any warm-up draws that were saved come before this comment.
    before, marker, after = text.partition("# Adaptation terminated")
    try:
        table = pd.read_csv(io.StringIO(before), comment="#", dtype=float)
        if marker:
            table = pd.read_csv(
                io.StringIO(marker + after), comment="#", dtype=float, names=table.columns
            )
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as CmdStan output: {error}") from None
    # The first row of variational output is the mean of the approximation.
    is_variational = method == "variational" or {"lp__", "log_g__"} <= set(table.columns)
    return table[1:] if is_variational else table
