"""Plots of model comparisons."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bayesgauge.comparison.compare import Comparison
from bayesgauge.comparison.sensitivity import Sensitivity
from bayesgauge.reports.canvas import (
    axes,
    colours,
    finish,
    is_narrow,
    line_style,
    plain,
    plain_numbers,
)

_MOST_ON_A_LINEAR_AXIS = 30


def evidence(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each model's (or degree's) log evidence below the best, with its probability.

    >>> x = np.linspace(-1, 1, 20)
    >>> ax = bg.plots.evidence(bg.select_degree(x, np.cos(3 * x), range(5), noise_var=0.01))
    """
    ax, table = axes(ax, (6.4, height_of(comparison))), comparison.table
    best, places = table["log_evidence"].max(), np.arange(len(table))
    below, laplace = table["log_evidence"] - best, table["laplace_log_evidence"] - best
    # Degrees go along the bottom. Names go down the side, where long ones have room.
    are_degrees = table.index.name == "degree"

    def turned[T](pair: tuple[T, T]) -> tuple[T, T]:
        return pair if are_degrees else (pair[1], pair[0])

    error = {"yerr" if are_degrees else "xerr": table["log_evidence_error"]}
    style = "o-" if are_degrees else "o"
    ax.errorbar(*turned((places, below)), **error, fmt=style, color="black", label="true")
    if laplace.notna().any():
        ax.plot(*turned((places, laplace)), "x", color="#D55E00", label="Laplace", zorder=3)
    for at, height, probability in zip(places, below, table["probability"], strict=True):
        if probability >= 0.005:
            text, point = f"{probability:.0%}", turned((at, height))
            ax.annotate(text, point, (0, 7), textcoords="offset points", ha="center", size="small")
    of_models, of_evidence = turned((ax.xaxis, ax.yaxis))
    label = (
        "log evidence,\nrelative to the best"
        if is_narrow(ax)
        else "log evidence, relative to the best"
    )
    if below.min() < -_MOST_ON_A_LINEAR_AXIS:
        turned((ax.set_xscale, ax.set_yscale))[1]("symlog", linthresh=10)
        plain_numbers(of_evidence)
        label += "\n(logarithmic below -10)"
    ax.margins(x=0.12, y=0.12)
    if not are_degrees:
        ax.set_ylim(len(table) - 0.5, -0.6)
    of_models.set_ticks(places, [plain(name, _width(is_narrow(ax))) for name in table.index])
    xlabel, ylabel = turned((str(table.index.name), label))
    return finish(ax, xlabel=xlabel, ylabel=ylabel if are_degrees else "")


def height_of(comparison: Comparison, is_narrow: bool = False) -> float:
    """Return the inches that ``evidence`` needs."""
    if comparison.table.index.name == "degree":
        return 4.0
    lines = max(plain(name, _width(is_narrow)).count("\n") + 1 for name in comparison.models)
    return 1.6 + len(comparison.models) * max(0.45, 0.1 + 0.19 * lines)


def _width(is_narrow: bool) -> int:
    return 18 if is_narrow else 32


def sensitivity(result: Comparison | Sensitivity, *, ax: Axes | None = None) -> Axes:
    """Draw each model's log Bayes factor against prior scale, marking where the winner flips.

    The factors are against the model that wins with the priors as given.

    >>> x = np.linspace(-1, 1, 20)
    >>> ax = bg.plots.sensitivity(bg.select_degree(x, np.cos(3 * x), [2, 4], noise_var=0.1))
    """
    found = result.sensitivity() if isinstance(result, Comparison) else result
    ax, table = axes(ax), found.log_evidence
    base = table.columns[np.nanargmax(table.iloc[np.abs(np.log(table.index)).argmin()])]
    others = colours([name for name in table.columns if name != base])
    for number, (name, colour) in enumerate(others.items()):
        gaps, style = table[name] - table[base], line_style(number)
        ax.plot(table.index, gaps, style, color=colour, markersize=4, label=plain(name))
    ax.axhline(0, color="black", linewidth=0.8, label=plain(base))
    for number, scale in enumerate(found.flips["scale"]):
        ax.axvline(scale, color="grey", linestyle=":", label=None if number else "the winner flips")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(lambda x, _: f"1/{1 / x:,g}" if 0 < x < 1 else f"{x:,g}")
    label = plain(f"log Bayes factor against {base}")
    if np.nanmax(np.abs(table.sub(table[base], axis="index"))) > _MOST_ON_A_LINEAR_AXIS:
        ax.set_yscale("symlog", linthresh=10)
        plain_numbers(ax.yaxis)
        label += "\n(logarithmic beyond ±10)"
    return finish(ax, xlabel="multiple of the prior sd", ylabel=label)
