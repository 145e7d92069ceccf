"""Tables with a row for each draw, as Stan, R, Turing and pandas lay them out."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.layout import Layout

if TYPE_CHECKING:
    import xarray as xr

# What each tool calls an axis, in any letter case. The first that is present counts.
_AXES = {
    "chain": ("chain", ".chain", "chain__"),
    "walker": ("walker",),
    "draw": ("draw", ".iteration", "iter__", "iteration", "iter", ".draw", "draw__"),
}
_STATISTICS = {
    "lp__": "lp",
    "diverging": "diverging",
    "divergent__": "diverging",
    "n_divergent__": "diverging",
    "numerical_error": "diverging",
    ".log_weight": "log_weight",
    "log_weights": "log_weights",
}
_SIGNATURES = {"lp__": "stan", "log_p__": "stan", "chain__": "stan", "numerical_error": "turing"}
# Element (1, 2) of m is m[1,2], in Stan's files m.1.2, and in an R data frame m.1.2. with a dot.
_ELEMENT = re.compile(r"(.+?)(\[\d+(?:, ?\d+)*\]|(?:\.+\d+)+\.?)")

type Index = tuple[int, ...]


def from_tables(
    tables: Sequence[pd.DataFrame], layout: Layout | None, derived: Collection[str] = ()
) -> xr.DataTree:
    """Each table holds one chain or more. A column that names a variable of the model is one."""
    import xarray as xr

    own = {*derived, *(layout.columns if layout else ())}
    tables = [_with_axes_as_columns(table) for table in tables]
    columns = list(tables[0].columns)
    if any(set(table.columns) != set(columns) for table in tables):
        raise ValueError("The chains differ in their columns, so they are not of one model.")
    language = next((by for column, by in _SIGNATURES.items() if column in columns), None)
    table, sizes = _in_order(tables, own)
    if language == "stan":
        _refuse_what_stan_did_not_draw(table, sizes["draw"])
        table = table[[c for c in table if c in own or c in _STATISTICS or not c.endswith("__")]]

    def shaped(names: list[str], shape: Index = ()) -> np.ndarray:
        return table[names].to_numpy().reshape(*sizes.values(), *shape)

    stats = {c: _STATISTICS[c] for c in table if c in _STATISTICS and c not in own}
    variables: dict[str, xr.DataArray] = {}
    scalars = dict.fromkeys(column for column in table if column not in stats)
    counts_positions = language is not None or ".chain" in columns
    for name, elements in _arrays_among(scalars, layout, counts_positions):
        axes = [sorted(set(axis)) for axis in zip(*elements, strict=True)]
        coords = {f"{name}_dim_{axis}": numbers for axis, numbers in enumerate(axes)}
        values = shaped([elements[index] for index in sorted(elements)], tuple(map(len, axes)))
        variables[name] = xr.DataArray(values, coords, [*sizes, *coords])
        for column in elements.values():
            del scalars[column]
    variables |= {column: xr.DataArray(shaped([column]), dims=[*sizes]) for column in scalars}
    # The variables keep the order of their columns, which is that of a reference made of them.
    first = {_stem(column): at for at, column in reversed(list(enumerate(columns)))}
    first |= {column: at for at, column in enumerate(columns)}
    posterior = xr.Dataset(
        {name: variables[name] for name in sorted(variables, key=first.__getitem__)},
        {axis: np.arange(size) for axis, size in sizes.items()},
        {"written_by": language} if language else {},
    )
    groups = {"posterior": posterior}
    if stats:
        groups["sample_stats"] = xr.Dataset({n: ([*sizes], shaped([c])) for c, n in stats.items()})
    return xr.DataTree.from_dict(groups)


def _with_axes_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    if table.columns.nlevels > 1:
        raise ValueError("The draws' columns have several levels. Give each one name, as b[0].")
    known = {name for names in _AXES.values() for name in names}
    levels = [n for n in table.index.names if str(n).lower() in known and n not in table]
    table = table.reset_index(levels).rename(columns=str)
    if repeated := list(table.columns[table.columns.duplicated()]):
        raise ValueError(f"The draws have more than one column named {listed(repeated)}.")
    return table


def _in_order(tables: list[pd.DataFrame], own: set[str]) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the rows by chain, walker and draw, without those columns, and each axis's size."""
    table = pd.concat(tables, ignore_index=True)
    keys = pd.DataFrame({"table": np.repeat(range(len(tables)), list(map(len, tables)))})
    for axis, names in _AXES.items():
        found = [c for name in names for c in table if c.lower() == name and c not in own]
        # R leaves .chain and .iteration empty where it does not know them.
        filled = [column for column in found if table[column].notna().any()]
        if filled and table[filled[0]].isna().any():
            raise ValueError(f"The column {filled[0]!r} of the draws has empty cells.")
        keys[axis] = table[filled[0]] if filled else 0
        table = table.drop(columns=found)
    if table.empty or any(each.empty for each in tables):
        raise ValueError("There are no draws.")
    paths = ["table", "chain", "walker"]
    # Draw numbers that recur within a chain do not give its order, so the rows' order stands.
    keys = keys.sort_values(paths if keys.duplicated().any() else [*paths, "draw"], kind="stable")
    lengths = keys.groupby(paths, observed=True).size()
    if lengths.nunique() > 1:
        raise ValueError(
            f"The chains have different lengths: {listed(lengths.tolist())} draws. "
            "Was a run cut off?"
        )
    walkers = lengths.groupby(["table", "chain"], observed=True).size()
    if walkers.nunique() > 1:
        raise ValueError(f"The chains have different numbers of walkers: {listed(walkers)}.")
    sizes = {"chain": len(walkers), "walker": int(walkers.iloc[0]), "draw": int(lengths.iloc[0])}
    if sizes["walker"] == 1:
        del sizes["walker"]
    return table.iloc[keys.index], sizes


def _refuse_what_stan_did_not_draw(table: pd.DataFrame, draws: int) -> None:
    names = [column for column in table if not column.endswith("__")]
    positions = names[: len(names) // 3]
    if positions and names == [prefix + name for prefix in ("", "p_", "g_") for name in positions]:
        raise ValueError(
            "This is Stan's diagnostic_file, of unconstrained positions, momenta and gradients. "
            "The draws are in its output file."
        )
    if "stepsize__" in table and draws > 2:
        # Adaptation changes the step size until warm-up ends. Jitter would go on changing it.
        steps = table["stepsize__"].to_numpy().reshape(-1, draws)
        if np.any((np.ptp(steps[:, :3], axis=1) > 0) & (np.ptp(steps[:, -3:], axis=1) == 0)):
            raise ValueError(
                "The draws begin with Stan's warm-up, in which stepsize__ still changes. Leave "
                "it out, or pass the paths of Stan's own files, which mark where it ends."
            )


def _arrays_among(
    columns: Collection[str], layout: Layout | None, counts_positions: bool
) -> list[tuple[str, dict[Index, str]]]:
    """Find the columns that are all the elements of one array, counted from 0 or from 1.

    Each is placed by its own index, since tools and versions differ in the order of columns.
    Unless a tool is known to count positions, an index may be a label, and is matched as one.
    """
    if layout is None and not counts_positions:
        return []
    arrays: dict[str, dict[Index, str]] = {}
    for column in columns:
        if match := _ELEMENT.fullmatch(column):
            index = tuple(map(int, re.findall(r"\d+", match[2])))
            arrays.setdefault(match[1], {})[index] = column
    labelled = set(_matched_by_name(columns, layout, counts_positions)) if layout else set()
    return [
        (name, elements)
        for name, elements in arrays.items()
        if name not in columns and name not in labelled and _is_whole_array(elements)
    ]


def _matched_by_name(
    columns: Collection[str], layout: Layout, counts_positions: bool
) -> Iterator[str]:
    """Yield the arrays whose columns have the very names of the model's parameters."""
    present = {column.replace(", ", ",") for column in columns}
    for variable in layout.variables:
        is_present = all(name.replace(", ", ",") in present for name in variable.element_names)
        if is_present and not (variable.dims and counts_positions):
            yield _stem(variable.name)


def _is_whole_array(indices: Collection[Index]) -> bool:
    first, last = min(indices), max(indices)
    if set(first) not in ({0}, {1}) or len(first) != len(last):
        return False
    grid = itertools.product(*(range(first[0], min(end, len(indices)) + 1) for end in last))
    return list(itertools.islice(grid, len(indices) + 1)) == sorted(indices)


def _stem(column: str) -> str:
    return match[1] if (match := _ELEMENT.fullmatch(column)) else column
