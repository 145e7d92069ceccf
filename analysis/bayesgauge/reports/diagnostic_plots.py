"""Plots of ranks, and of error against cost."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from scipy import stats

from bayesgauge.benchmarks.result import Benchmark
from bayesgauge.reports import canvas
from bayesgauge.reports.canvas import axes, colours, finish, plain
from bayesgauge_models.core.arguments import one_of

if TYPE_CHECKING:
    from bayesgauge.checks.calibration import Calibration

_MAX_NAMED_QUANTITIES = 6
_MOST_NAMED_CHAINS, _RANK_BINS = 6, 20
_UNNAMED = {"color": "0.8", "zorder": 1}


def plot_result(
    result: object, ax: Axes | None, problem: str | None = None, cost: str | None = None
) -> Axes:
    """The ``plot`` method of a benchmark or a calibration."""
    if isinstance(result, Benchmark):
        return error_against_cost(result, problem, str(cost), ax=ax)
    return rank_ecdf(cast("Calibration", result), ax=ax)


def chain_ranks(draws: Mapping[str, np.ndarray], figure: Figure) -> None:
    """Rank each parameter's draws (chain, draw) together, and draw a histogram for each chain."""
    edges = np.linspace(0, 1, _RANK_BINS + 1)
    ranks = [(stats.rankdata(x).reshape(x.shape) - 0.5) / x.size for x in draws.values()]
    heights = np.array([[np.histogram(c, edges, density=True)[0] for c in each] for each in ranks])
    most_uneven = np.argsort(-heights.var(axis=(0, 2)))[:_MOST_NAMED_CHAINS]
    named, labels = colours(sorted(most_uneven)), [f"rank of {name}" for name in draws]
    for label, histograms, ax in zip(labels, heights, canvas.panels(figure, labels), strict=True):
        for chain, own in enumerate(histograms):
            key = {"color": named[chain], "label": f"chain {chain}"} if chain in named else _UNNAMED
            ax.stairs(own, edges, baseline=None, linewidth=1.3, **key)
        ax.axhline(1, color="black", linestyle="--", linewidth=0.8)
        ax.set(xticks=[0, 0.5, 1], ylim=(0, max(2, ax.get_ylim()[1])))
        finish(ax, legend=False, xlabel=plain(label, 20))
    canvas.shared_key(ax)


def rank_ecdf(calibration: Calibration, *, ax: Axes | None = None) -> Axes:
    ax, count, bins = axes(ax), len(calibration.ranks), calibration.max_rank + 1
    uniform = np.arange(bins + 1) / bins
    low, high = (np.array(stats.binom.interval(0.99, count, uniform)) / count) - uniform
    ax.fill_between(uniform, low, high, color=canvas.BAND, label="99% at each point, if correct")
    worst = calibration.table["p_value"].nsmallest(_MAX_NAMED_QUANTITIES).index
    named = colours([name for name in calibration.ranks if name in worst])
    for name, ranks in calibration.ranks.items():
        ecdf = np.append(0, np.cumsum(np.bincount(ranks, minlength=bins))) / count
        style = {"color": named[name], "label": plain(name)} if name in named else _UNNAMED
        ax.plot(uniform, ecdf - uniform, linewidth=1.2, **style)
    return finish(ax, xlabel="rank of the true value, as a fraction", ylabel="ECDF minus uniform")


def error_against_cost(
    benchmark: Benchmark, problem: str | None, cost: str, *, ax: Axes | None = None
) -> Axes:
    problems = list(benchmark.models)
    problem = problems[0] if problem is None else one_of("problem", problem, problems)
    one_of("cost", cost, ("seconds", "evaluations"))
    ax, curves = axes(ax), benchmark.curves.reset_index()
    curves = curves[curves["problem"] == problem].dropna(subset=cost)
    for method, colour in colours(list(benchmark.runs.index.unique("method"))).items():
        for number, (_, run) in enumerate(curves[curves["method"] == method].groupby("repeat")):
            label = None if number else plain(method)
            style = "o" if len(run) == 1 else "-"
            ax.plot(run[cost], run["worst_error"], style, c=colour, label=label, lw=1, alpha=0.8)
    ax.axhline(benchmark.tolerance, color="black", linestyle="--", linewidth=1, label="tolerance")
    if len(curves):
        ax.set(xscale="log", yscale="log")
        for axis in (ax.xaxis, ax.yaxis):
            low, high = axis.get_view_interval()
            subs = (1, 2, 5) if high < 10 * low else (1, 3) if high < 300 * low else (1,)
            axis.set_major_locator(LogLocator(subs=subs))
            canvas.plain_numbers(axis)
    ax.set_title(plain(problem))
    return finish(ax, xlabel=f"{cost}, warm-up included", ylabel="worst error, in true sds")
