"""Plots of model comparisons."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bayesgauge.comparison.result import Comparison
from bayesgauge.comparison.scores import NEAR_TIE
from bayesgauge.comparison.sensitivity import Sensitivity
from bayesgauge.reports import canvas

_MOST_ON_A_LINEAR_AXIS, _LINEAR_PART = 30, 10  # nats
_LINE_STYLES = ("o-", "s--", "^:")  # the next is taken once the colours have all been used


def evidence(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each model's (or degree's) log evidence below the best, with its probability.

    >>> x = np.linspace(-1, 1, 20)
    >>> ax = bg.plots.evidence(bg.select_degree(x, np.cos(3 * x), range(5), noise_var=0.01))
    """
    ax, table = canvas.axes(ax), comparison.table
    best, places = table["log_evidence"].max(), np.arange(len(table))
    below, laplace = table["log_evidence"] - best, table["laplace_log_evidence"] - best
    # Degrees go along the bottom. Names go down the side, where long ones have room.
    are_degrees = table.index.name == "degree"

    def turned[T](of_models: T, of_evidence: T) -> tuple[T, T]:
        return (of_models, of_evidence) if are_degrees else (of_evidence, of_models)

    band = ax.axhspan if are_degrees else ax.axvspan
    band(-NEAR_TIE, 0, color=canvas.BAND, label="a near tie")
    error = {"yerr" if are_degrees else "xerr": table["log_evidence_error"]}
    style = "o-" if are_degrees else "o"
    ax.errorbar(*turned(places, below), **error, fmt=style, color="black", label="true")
    if laplace.notna().any():
        ax.plot(*turned(places, laplace), "x", color=canvas.RED, label="Laplace", zorder=3)
    for at, height, probability in zip(places, below, table["probability"], strict=True):
        if probability >= 0.005:
            text, point = f"{probability:.0%}", turned(at, height)
            ax.annotate(text, point, (0, 7), textcoords="offset points", ha="center", size="small")

    ax.margins(0.12)
    label = canvas.plain("log evidence, relative to the best", 20 if canvas.is_narrow(ax) else 36)
    if (reach := -below.min()) > _MOST_ON_A_LINEAR_AXIS:
        axis = ax.yaxis if are_degrees else ax.xaxis
        label += canvas.logarithmic_beyond(axis, _LINEAR_PART, reach)
    if are_degrees:
        ax.set_xticks(places, table.index)
        return canvas.finish(ax, xlabel="degree", ylabel=label)
    canvas.label_rows(ax, table.index, 0.5, 1.6)
    return canvas.finish(ax, xlabel=label)


def sensitivity(result: Comparison | Sensitivity, *, ax: Axes | None = None) -> Axes:
    """Draw each model's log Bayes factor against prior scale, marking where the winner flips.

    The factors are against the model that wins with the priors as given.

    >>> x = np.linspace(-1, 1, 20)
    >>> ax = bg.plots.sensitivity(bg.select_degree(x, np.cos(3 * x), [2, 4], noise_var=0.1))
    """
    found = result.sensitivity() if isinstance(result, Comparison) else result
    ax, table = canvas.axes(ax), found.log_evidence
    if table.columns.dtype.kind == "i":
        table = table.add_prefix("degree ")
    base = table.columns[np.nanargmax(table.iloc[np.abs(np.log(table.index)).argmin()])]
    gaps = table.sub(table[base], axis="index").drop(columns=base)
    for number, (name, colour) in enumerate(canvas.colours(gaps.columns).items()):
        style = _LINE_STYLES[number // len(canvas.COLOURS) % len(_LINE_STYLES)]
        ax.plot(gaps[name], style, color=colour, markersize=4, label=canvas.plain(name))
    ax.axhline(0, color="black", linewidth=0.8, label=canvas.plain(base))
    ax.axhspan(-NEAR_TIE, NEAR_TIE, color=canvas.BAND, label="a near tie")
    for number, scale in enumerate(found.flips["scale"]):
        ax.axvline(scale, color="grey", linestyle=":", label=None if number else "the winner flips")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(lambda x, _: f"1/{1 / x:,g}" if 0 < x < 1 else f"{x:,g}")
    label = canvas.plain(f"log Bayes factor against {base}")
    if (reach := gaps.abs().max(axis=None)) > _MOST_ON_A_LINEAR_AXIS:
        label += canvas.logarithmic_beyond(ax.yaxis, _LINEAR_PART, reach)
    canvas.set_height(ax, 4.2 + (0.2 if canvas.is_narrow(ax) else 0.06) * len(table.columns))
    return canvas.finish(ax, xlabel="multiple of the prior sd", ylabel=label)
