"""A fit's estimates beside the true ones."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesgauge.checks.result import Check, worst_first
from bayesgauge.reports import canvas
from bayesgauge.reports.subject import Judged, checks_of

MOST_ESTIMATES = 10
_SDS_IN_AN_INTERVAL = 3.92  # of a normal
_MOST_ON_A_LINEAR_AXIS, _LINEAR_PART = 15, 3  # in true sds


def estimates(result: Judged, *, ax: Axes | None = None) -> Axes:
    """Draw the worst ten means and 95% intervals of the draws over the true ones, worst first.

    Each row is in its own true sds, about its true mean. Where those do not exist, the medians and
    the width of the true interval stand in.

    >>> coin = bg.BetaBinomial(1, 12)
    >>> ax = bg.plots.estimates(bg.check(bg.laplace(coin, random_seed=1), coin))
    """
    if not (names := worst_names(result)[:MOST_ESTIMATES]):
        raise ValueError("No draws could be judged, so there are no estimates to plot.")
    scaled = {name: _scaled(check).loc[names] for name, check in with_estimates(result).items()}
    ax, rows, true = canvas.axes(ax), np.arange(len(names)), next(iter(scaled.values()))
    if (widths := true["true_upper"] - true["true_lower"]).notna().any():
        ax.barh(rows, widths, 0.76, true["true_lower"], color="0.82", label="true 95%")
    ax.axvline(0, color="black", linewidth=0.8, label="true mean")
    for lane, (name, colour) in enumerate(canvas.colours(scaled).items()):
        own, heights = scaled[name], rows + 0.76 * ((lane + 0.5) / len(scaled) - 0.5)
        ax.hlines(heights, own["lower"], own["upper"], color=colour, linewidth=2)
        ax.plot(own["centre"], heights, "o", color=colour, ms=5, label=canvas.plain(name, 20))

    label, ax.use_sticky_edges = "true sds from the true mean", False
    if (reach := np.abs(ax.dataLim.intervalx).max()) > _MOST_ON_A_LINEAR_AXIS:
        label += canvas.logarithmic_beyond(ax.xaxis, _LINEAR_PART, reach)
    canvas.label_rows(ax, names, 0.14 + 0.1 * len(scaled), 1.0 + 0.1 * len(scaled))
    return canvas.finish(ax, xlabel=label)


def with_estimates(result: Judged) -> dict[str, Check]:
    """A method that could not be run has none, and nor has a file of an early format."""
    return {name: check for name, check in checks_of(result).items() if len(check.estimates)}


def worst_names(result: Judged) -> list[str]:
    """Return the parameters, worst first, of the method whose estimates are worst."""
    if not (checks := with_estimates(result).values()):
        return []
    return list(worst_first(max(checks, key=lambda c: c.estimate_details["severity"].max())).index)


def with_centres(check: Check) -> pd.DataFrame:
    """Return the estimates with ``centre``, ``true_centre`` and the ``unit`` of their errors.

    With no true sd, the draws' own mean and sd say nothing, so the median was judged.
    """
    table = check.estimates.join(check.estimate_details)
    has_sd, width = np.isfinite(table["true_sd"]), table["true_upper"] - table["true_lower"]
    return table.assign(
        centre=table["mean"].where(has_sd, table["median"]),
        true_centre=table["true_mean"].where(has_sd, table["true_median"]),
        unit=table["true_sd"].where(has_sd, width / _SDS_IN_AN_INTERVAL),
    )


def _scaled(check: Check) -> pd.DataFrame:
    table = with_centres(check)
    shown = table[["centre", "lower", "upper", "true_lower", "true_upper"]]
    scaled = shown.sub(table["true_centre"], axis="index").div(table["unit"], axis="index")
    return scaled.replace([-np.inf, np.inf], np.nan)
