"""A fit's estimates beside the true ones."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesgauge.checks.result import Check, worst_first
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

MOST_ESTIMATES = 10
_SDS_IN_AN_INTERVAL = 3.92  # of a normal; it gives a unit where there is no sd
_MOST_ON_A_LINEAR_AXIS, _LINEAR_PART = 15, 3  # in true sds


def estimates(result: Check | Validation, *, ax: Axes | None = None) -> Axes:
    """Draw the worst ten means and 95% intervals of the draws over the true ones, worst first.

    Each row is in its own true sds, about its true mean. Where those do not exist, the medians and
    the width of the true interval stand in.

    >>> coin = bg.BetaBinomial(1, 12)
    >>> ax = bg.plots.estimates(bg.check(bg.laplace(coin, random_seed=1), coin))
    """
    if not (checks := with_estimates(result)):
        raise ValueError("No draws could be judged, so there are no estimates to plot.")
    ax, names = axes(ax, (6.4, height_of(result))), _worst_names(result)
    rows, scaled = np.arange(len(names)), {n: _scaled(c).loc[names] for n, c in checks.items()}
    true = next(iter(scaled.values()))
    if (widths := true["true_upper"] - true["true_lower"]).notna().any():
        ax.barh(rows, widths, 0.76, true["true_lower"], color="0.82", label="true 95%")
    ax.axvline(0, color="black", linewidth=0.8, label="true mean")
    for lane, (name, colour) in enumerate(colours(scaled).items()):
        own, heights = scaled[name], rows + 0.76 * ((lane + 0.5) / len(scaled) - 0.5)
        ax.hlines(heights, own["lower"], own["upper"], color=colour, linewidth=2)
        ax.plot(own["centre"], heights, "o", color=colour, markersize=5, label=plain(name, 20))

    label, ax.use_sticky_edges = "true sds from the true mean", False
    if np.abs(ax.dataLim.intervalx).max() > _MOST_ON_A_LINEAR_AXIS:
        label += f"\n(logarithmic beyond ±{_LINEAR_PART})"
        ax.set_xscale("symlog", linthresh=_LINEAR_PART)
        ax.locator_params(axis="x", numticks=4)
        plain_numbers(ax.xaxis)
    ax.set_yticks(rows, [_label(name, is_narrow(ax)) for name in names], fontsize="small")
    ax.set_ylim(len(names) - 0.5, -0.5)
    return finish(ax, xlabel=label)


def height_of(result: Check | Validation, is_narrow: bool = False) -> float:
    """Return the inches that ``estimates`` needs."""
    names, lanes = _worst_names(result), len(with_estimates(result))
    lines = max(_label(name, is_narrow).count("\n") + 1 for name in names)
    return 1.0 + 0.1 * lanes + len(names) * max(0.14 + 0.1 * lanes, 0.08 + 0.16 * lines)


def with_estimates(result: Check | Validation) -> dict[str, Check]:
    """A method that could not be run has none, and nor has a file of an early format."""
    return {name: check for name, check in checks_of(result).items() if len(check.estimates)}


def _label(name: str, is_narrow: bool) -> str:
    return plain(name, 16 if is_narrow else 32)


def _worst_names(result: Check | Validation) -> list[str]:
    checks = with_estimates(result).values()
    worst = max(checks, key=lambda check: check.estimate_details["severity"].max())
    return list(worst_first(worst).index[:MOST_ESTIMATES])


def _scaled(check: Check) -> pd.DataFrame:
    table = check.estimates.join(check.estimate_details)
    has_sd = np.isfinite(table["true_sd"])
    table["centre"] = table["mean"].where(has_sd, table["median"])
    origin = table["true_mean"].where(has_sd, table["true_median"])
    width = table["true_upper"] - table["true_lower"]
    unit = table["true_sd"].where(has_sd, width / _SDS_IN_AN_INTERVAL)
    shown = table[["centre", "lower", "upper", "true_lower", "true_upper"]]
    return (
        shown.sub(origin, axis="index").div(unit, axis="index").replace([-np.inf, np.inf], np.nan)
    )
