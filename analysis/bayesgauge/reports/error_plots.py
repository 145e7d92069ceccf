"""Each test function's error, against the tolerance."""

from __future__ import annotations

import re
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesgauge.reports import canvas
from bayesgauge.reports.subject import Judged, checks_of
from bayesgauge.support.display import number

_MOST_PARAMETERS = 12
_MOST_ON_A_LINEAR_AXIS = 10  # tolerances
_MARKERS = {"mean": "o", "spread": "s", "tail": "^", "joint": "d"}
_JOINT_ROWS = {"whitened": "combinations", "product": "combinations", "log density": "log density"}
_OF_A_PARAMETER = re.compile(
    r"^(?:mean|spread|share) of (.*?)(?: (?:above|below) its \S+ point)?\Z", re.S
)


def errors(result: Judged, *, ax: Axes | None = None) -> Axes:
    """Draw every test function's error against the tolerance band, for a check or validation.

    Each parameter has a row, or the 12 that are furthest off do. If some error is over ten times
    the tolerance, the axis is logarithmic outside the band, and says so.

    >>> coin = bg.BetaBinomial(1, 12)
    >>> ax = bg.plots.errors(bg.check(bg.laplace(coin, random_seed=1), coin))
    """
    table, rows = _by_row(result)
    tolerance = next(iter(checks_of(result).values())).tolerance
    ax, methods = canvas.axes(ax), canvas.colours(table["method"].unique())
    ax.axvspan(-tolerance, tolerance, color=canvas.BAND, label="tolerance")
    ax.axvline(0, color="grey", linewidth=0.6)
    for between in range(1, len(rows)):
        ax.axhline(between - 0.5, color="0.88", linewidth=0.6)
    lanes = (table["method"].map(list(methods).index) + 0.5) / len(methods) - 0.5
    table["height"] = table["row"].map(rows.index) + 0.75 * lanes
    scatter = partial(ax.scatter, s=22, alpha=0.8, linewidths=0)
    for (method, kind), dots in table.groupby(["method", "marker"]):
        at, is_crowded = (dots["error"], dots["height"]), len(dots) > 200
        scatter(*at, color=methods[method], marker=_MARKERS[kind], rasterized=is_crowded)
    for name, colour in methods.items():
        ax.plot([], [], color=colour, linewidth=4, label=canvas.plain(name, 20))
    for name, shape in _MARKERS.items():
        ax.plot([], [], shape, color="0.4", markersize=5, label=name)

    worst, label = table.loc[table["error"].abs().idxmax()], "error, in true sds"
    reach = 1.15 * max(1.3 * tolerance, abs(worst["error"]))
    ax.locator_params(axis="x", nbins=4 if canvas.is_narrow(ax) else 8)
    if abs(worst["error"]) > _MOST_ON_A_LINEAR_AXIS * tolerance:
        reach *= 1.5
        label += canvas.logarithmic_beyond(ax.xaxis, tolerance, reach)
    if abs(worst["error"]) > 2 * tolerance:
        _label_dot(ax, worst["error"], worst["height"])
    ax.set_xlim(-reach, reach)
    canvas.label_rows(ax, rows, 0.1 + 0.09 * len(methods), 1.5 + 0.5 * canvas.is_narrow(ax))
    return canvas.finish(ax, xlabel=label)


def _by_row(result: Judged) -> tuple[pd.DataFrame, list[str]]:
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
