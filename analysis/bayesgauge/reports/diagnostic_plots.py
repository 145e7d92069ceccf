"""Plots of ranks, and of error against cost."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from scipy import stats

from bayesgauge.benchmarks.result import Benchmark
from bayesgauge.reports.canvas import axes, colours, finish, plain, plain_numbers
from bayesgauge_models.core.arguments import one_of

if TYPE_CHECKING:
    from bayesgauge.checks.calibration import Calibration

_MAX_NAMED_QUANTITIES = 6
_MOST_CHAINS, _RANK_BINS = 7, 20


def plot_result(
    result: object, ax: Axes | None, problem: str | None = None, cost: str | None = None
) -> Axes:
    """The ``plot`` method of a benchmark or a calibration."""
    if isinstance(result, Benchmark):
        return error_against_cost(result, problem, str(cost), ax=ax)
    return rank_ecdf(cast("Calibration", result), ax=ax)


def chain_ranks(values: np.ndarray, name: str, *, ax: Axes) -> Axes:
    """Rank one parameter's draws (chain, draw) together, and draw a histogram for each chain."""
    ranks = (stats.rankdata(values).reshape(values.shape) - 0.5) / values.size
    for chain, colour in colours(range(min(len(ranks), _MOST_CHAINS))).items():
        heights, edges = np.histogram(ranks[chain], _RANK_BINS, (0, 1), density=True)
        ax.stairs(
            heights, edges, baseline=None, color=colour, linewidth=1.3, label=f"chain {chain}"
        )
    ax.axhline(1, color="black", linestyle="--", linewidth=0.8)
    ax.set(xticks=[0, 0.5, 1], ylim=(0, max(2, ax.get_ylim()[1])))
    return finish(ax, legend=False, xlabel=plain(f"rank of {name}", 20))


def rank_ecdf(calibration: Calibration, *, ax: Axes | None = None) -> Axes:
    ax, count, bins = axes(ax), len(calibration.ranks), calibration.max_rank + 1
    uniform = np.arange(bins + 1) / bins
    low, high = (np.array(stats.binom.interval(0.99, count, uniform)) / count) - uniform
    ax.fill_between(uniform, low, high, color="#e3efe3", label="99% at each point, if correct")
    worst = calibration.table["p_value"].nsmallest(_MAX_NAMED_QUANTITIES).index
    named = colours([name for name in calibration.ranks if name in worst])
    for name, ranks in calibration.ranks.items():
        ecdf = np.append(0, np.cumsum(np.bincount(ranks, minlength=bins))) / count
        style = (
            {"color": named[name], "label": plain(name)}
            if name in named
            else {"color": "0.8", "zorder": 1}
        )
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
        ax.minorticks_off()
        for axis in (ax.xaxis, ax.yaxis):
            low, high = axis.get_view_interval()
            subs = (1, 2, 5) if high < 10 * low else (1, 3) if high < 300 * low else (1,)
            axis.set_major_locator(LogLocator(subs=subs))
            plain_numbers(axis)
    return finish(
        ax,
        xlabel=f"{cost}, warm-up included",
        ylabel="worst error, in true sds",
        title=plain(problem),
    )
