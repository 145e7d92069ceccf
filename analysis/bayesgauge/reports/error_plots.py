"""Each test function's error, against the tolerance."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesgauge.checks.result import Check
from bayesgauge.checks.validation import Validation
from bayesgauge.reports.canvas import (
    axes,
    checks_of,
    colours,
    finish,
    is_narrow,
    plain,
    plain_numbers,
)
from bayesgauge.support.display import number

_MOST_PARAMETERS = 12
_MOST_ON_A_LINEAR_AXIS = 10  # tolerances
_MARKERS = {"mean": "o", "spread": "s", "tail": "^", "joint": "d"}
_JOINT_ROWS = {"whitened": "combinations", "product": "combinations", "log density": "log density"}
_OF_A_PARAMETER = re.compile(
    r"^(?:mean|spread|share) of (.*?)(?: (?:above|below) its \S+ point)?\Z", re.S
)


def errors(result: Check | Validation, *, ax: Axes | None = None) -> Axes:
    """Draw every test function's error against the tolerance band, for a check or validation.

    Each parameter has a row, or the 12 that are furthest off do. If some error is over ten times
    the tolerance, the axis is logarithmic outside the band, and says so.

    >>> coin = bg.BetaBinomial(1, 12)
    >>> ax = bg.plots.errors(bg.check(bg.laplace(coin, random_seed=1), coin))
    """
    checks = checks_of(result)
    table, rows = _by_row(result)
    tolerance, methods = next(iter(checks.values())).tolerance, colours(table["method"].unique())
    ax = axes(ax, (7.5, height_of(result)))
    ax.axvspan(-tolerance, tolerance, color="#e3efe3", label="tolerance")
    ax.axvline(0, color="grey", linewidth=0.6)
    for between in range(1, len(rows)):
        ax.axhline(between - 0.5, color="0.88", linewidth=0.6)
    lanes = (table["method"].map(list(methods).index) + 0.5) / len(methods) - 0.5
    heights = table["row"].map(rows.index) + 0.75 * lanes
    for name, colour in methods.items():
        for marker, dots in table[table["method"] == name].groupby("marker"):
            ax.scatter(
                dots["error"],
                heights[dots.index],
                s=22,
                color=colour,
                marker=_MARKERS[marker],
                alpha=0.8,
                linewidths=0,
                rasterized=len(dots) > 200,
            )
        ax.plot([], [], color=colour, linewidth=4, label=plain(name, 20))
    for name, shape in _MARKERS.items():
        ax.plot([], [], shape, color="0.4", markersize=5, label=name)

    worst, label = table.loc[table["error"].abs().idxmax()], "error, in true sds"
    reach = 1.15 * max(1.3 * tolerance, abs(worst["error"]))
    if abs(worst["error"]) > _MOST_ON_A_LINEAR_AXIS * tolerance:
        label += f"\n(logarithmic beyond ±{tolerance:g})"
        reach *= 1.5
        ax.set_xscale("symlog", linthresh=tolerance, linscale=0.5)
        _logarithmic_ticks(ax, tolerance, reach)
    else:
        ax.locator_params(axis="x", nbins=4 if is_narrow(ax) else 8)
    if abs(worst["error"]) > 2 * tolerance:
        _label_dot(ax, worst["error"], heights[worst.name])
    labels = [plain(row, 16 if is_narrow(ax) else 32) for row in rows]
    ax.set_yticks(range(len(rows)), labels, fontsize="small")
    ax.set(xlim=(-reach, reach), ylim=(len(rows) - 0.5, -0.5))
    return finish(ax, xlabel=label)


def height_of(result: Check | Validation, is_narrow: bool = False) -> float:
    """Return the inches that ``errors`` needs."""
    _, rows = _by_row(result)
    lines = max(plain(row, 16 if is_narrow else 32).count("\n") + 1 for row in rows)
    each = max(0.1 + 0.09 * len(checks_of(result)), 0.1 + 0.16 * lines)
    return 1.5 + 0.5 * is_narrow + each * len(rows)


def _by_row(result: Check | Validation) -> tuple[pd.DataFrame, list[str]]:
    """Return every method's errors with the row that each goes in, and the rows in order."""
    tables = {name: check.table for name, check in checks_of(result).items() if len(check.table)}
    if not tables:
        raise ValueError("No draws could be judged, so there are no errors to plot.")
    table = pd.concat(tables, names=["method", "function"]).reset_index()
    names = result.reference.names
    known = {f"log {name}": name for name in names} | {name: name for name in names}
    own = table[~table["kind"].isin(list(_JOINT_ROWS))]
    parameter = own["function"].str.extract(_OF_A_PARAMETER, expand=False).map(known)
    worst = own["error"].abs().groupby(parameter).max().sort_values(ascending=False).index
    rows = [name for name in names if name in worst[:_MOST_PARAMETERS]]
    if len(worst) > _MOST_PARAMETERS:
        rows = [*worst[:_MOST_PARAMETERS], f"the other {len(worst) - _MOST_PARAMETERS:,}"]
        parameter = parameter.where(parameter.isin(rows), rows[-1])
    joint = table["kind"].map(_JOINT_ROWS)
    table["row"] = joint.fillna(parameter)
    table["marker"] = table["kind"].where(joint.isna(), "joint")
    return table, [*rows, *joint.dropna().unique()]


def _label_dot(ax: Axes, error: float, height: float) -> None:
    """Write the error beside its dot, on the side that faces zero."""
    ax.annotate(
        number(error),
        (error, height),
        (-6 * np.sign(error), 0),
        textcoords="offset points",
        ha="right" if error > 0 else "left",
        va="center",
        fontsize="small",
        bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
    )


def _logarithmic_ticks(ax: Axes, tolerance: float, reach: float) -> None:
    decades = np.log10(reach / tolerance)
    step = np.ceil(decades / (2.8 if is_narrow(ax) else 4))
    ticks = tolerance * 10 ** np.arange(0, decades, min(step, np.floor(decades)))
    if decades < 2.5 and not is_narrow(ax):
        ticks = np.outer(ticks, [1, 3]).ravel()
    # On a phone the band shows where the tolerance is, and its ticks would crowd each other.
    ticks = ticks[1:] if is_narrow(ax) else ticks
    ax.set_xticks([*-ticks, 0, *ticks])
    plain_numbers(ax.xaxis)
    ax.minorticks_off()
