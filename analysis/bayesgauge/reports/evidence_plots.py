"""Plots of model comparisons."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from bayesgauge.comparison.compare import Comparison
from bayesgauge.comparison.sensitivity import Sensitivity
from bayesgauge.reports.canvas import axes, colours, finish, plain


def evidence(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each model's (or degree's) log evidence below the best, with its probability.

    >>> x = np.linspace(-1, 1, 20)
    >>> ax = bg.plots.evidence(bg.select_degree(x, np.cos(3 * x), range(5), noise_var=0.01))
    """
    ax, table = axes(ax), comparison.table
    best, x = table["log_evidence"].max(), np.arange(len(table))
    line = "-" if table.index.name == "degree" else ""
    below = table["log_evidence"] - best
    ax.errorbar(x, below, table["log_evidence_error"], fmt=f"o{line}", color="black", label="true")
    ax.plot(
        x, table["laplace_log_evidence"] - best, "x", color="#D55E00", label="Laplace", zorder=3
    )
    for at, height, probability in zip(x, below, table["probability"], strict=True):
        if probability >= 0.005:
            ax.annotate(
                f"{probability:.0%}", (at, height), (0, 8), textcoords="offset points", ha="center"
            )
    if below.min() < -30:
        ax.set_yscale("symlog", linthresh=10)
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.margins(x=0.1, y=0.12)
    ax.set_xticks(x, [plain(name) for name in table.index])
    return finish(ax, xlabel=str(table.index.name), ylabel="log evidence, relative to the best")


def sensitivity(result: Comparison | Sensitivity, *, ax: Axes | None = None) -> Axes:
    """Draw each model's log Bayes factor against prior scale, marking where the winner flips.

    The factors are against the model that wins with the priors as given.

    >>> x = np.linspace(-1, 1, 20)
    >>> ax = bg.plots.sensitivity(bg.select_degree(x, np.cos(3 * x), [2, 4], noise_var=0.1))
    """
    found = result.sensitivity() if isinstance(result, Comparison) else result
    ax, table = axes(ax), found.log_evidence
    base = table.columns[np.nanargmax(table.iloc[np.abs(np.log(table.index)).argmin()])]
    for name, colour in colours([name for name in table.columns if name != base]).items():
        ax.plot(
            table.index,
            table[name] - table[base],
            "o-",
            color=colour,
            markersize=4,
            label=plain(name),
        )
    ax.axhline(0, color="black", linewidth=0.8)
    for number, scale in enumerate(found.flips["scale"]):
        ax.axvline(scale, color="grey", linestyle=":", label=None if number else "the winner flips")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    if np.nanmax(np.abs(table.sub(table[base], axis="index"))) > 30:
        ax.set_yscale("symlog", linthresh=10)
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    return finish(
        ax, xlabel="multiple of the prior sd", ylabel=f"log Bayes factor against {plain(base)}"
    )
