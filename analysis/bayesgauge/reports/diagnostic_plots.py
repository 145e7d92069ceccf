"""Plots of errors: by test function, by rank and by cost."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator
from scipy import stats

from bayesgauge.benchmarks.result import Benchmark
from bayesgauge.checks.result import Check
from bayesgauge.checks.validation import Validation
from bayesgauge.reports.canvas import axes, checks_of, colours, finish, plain
from bayesgauge_models.arguments import one_of

if TYPE_CHECKING:
    from bayesgauge.checks.calibration import Calibration

_MAX_LABELLED_FUNCTIONS = 24
_MAX_NAMED_QUANTITIES = 6
_KINDS = {
    "mean": "means",
    "spread": "spreads",
    "tail": "tail shares",
    "whitened": "whitened means",
    "product": "squares and products",
    "log density": "log density",
}


def plot_result(
    result: object, ax: Axes | None, problem: str | None = None, cost: str | None = None
) -> Axes:
    """The ``plot`` method of a benchmark or a calibration."""
    if isinstance(result, Benchmark):
        return error_against_cost(result, problem, str(cost), ax=ax)
    return rank_ecdf(cast("Calibration", result), ax=ax)


def errors(result: Check | Validation, *, ax: Axes | None = None) -> Axes:
    """Draw every test function's error against the tolerance band, for a check or validation.

    A few functions get a row each, with intervals; many are grouped by kind. The axis is linear
    inside twice the tolerance and logarithmic outside.

    >>> coin = bg.BetaBinomial(1, 12)
    >>> ax = bg.plots.errors(bg.check(bg.laplace(coin, random_seed=1), coin))
    """
    checks = checks_of(result)
    tables = {name: check.table for name, check in checks.items() if len(check.table)}
    if not tables:
        raise ValueError("No draws could be judged, so there are no errors to plot.")
    tolerance, longest = next(iter(checks.values())).tolerance, max(tables.values(), key=len)
    is_labelled = len(longest) <= _MAX_LABELLED_FUNCTIONS
    rows = list(longest.index if is_labelled else dict.fromkeys(longest["kind"]))
    ax = axes(ax, (7.5, 1.6 + (0.28 if is_labelled else 0.55) * len(rows)))
    ax.axvspan(-tolerance, tolerance, color="#e3efe3", label="tolerance")
    ax.axvline(0, color="grey", linewidth=0.6)
    lane = 0.7 / len(tables)
    for position, (name, colour) in enumerate(colours(tables).items()):
        table = tables[name]
        y = np.array([rows.index(key) for key in (table.index if is_labelled else table["kind"])])
        y = y + lane * (position - (len(tables) - 1) / 2)
        if is_labelled:
            ax.hlines(y, table["lower"], table["upper"], color=colour, linewidth=1)
        else:
            y += lane * 0.7 * (np.arange(len(y)) * 0.618 % 1 - 0.5)
        ax.scatter(
            table["error"],
            y,
            s=12 if len(y) < 200 else 5,
            color=colour,
            linewidths=0,
            label=plain(name),
            rasterized=len(y) > 200,
        )
    ax.set_xscale("symlog", linthresh=2 * tolerance, linscale=1.0)
    reach = 1.5 * max(1.4 * tolerance, *(table["error"].abs().max() for table in tables.values()))
    ticks = tolerance * np.array(
        [1, 2, 5, 10, 30] if reach < 50 * tolerance else [1, 10, 1e2, 1e3, 1e5]
    )
    ax.set_xticks([*-ticks, 0, *ticks])
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.minorticks_off()
    ax.set_yticks(range(len(rows)), [plain(_KINDS.get(row, row)) for row in rows], fontsize="small")
    ax.set(xlim=(-reach, reach), ylim=(len(rows) - 0.5, -0.5))
    ax.legend(
        fontsize="small",
        ncols=4,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        frameon=False,
        columnspacing=1,
        handletextpad=0.3,
    )
    return finish(ax, legend=False, xlabel="error, in true sds")


def rank_ecdf(calibration: Calibration, *, ax: Axes | None = None) -> Axes:
    ax, count, bins = axes(ax), len(calibration.ranks), calibration.max_rank + 1
    uniform = np.arange(bins + 1) / bins
    low, high = (np.array(stats.binom.interval(0.99, count, uniform)) / count) - uniform
    ax.fill_between(uniform, low, high, color="#e3efe3", label="99% at each point, if correct")
    named = colours(list(calibration.table["p_value"].nsmallest(_MAX_NAMED_QUANTITIES).index))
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
            style = {"linewidth": 1, "alpha": 0.8, "marker": "o" if len(run) == 1 else ""}
            ax.plot(run[cost], run["worst_error"], color=colour, label=label, **style)
    ax.axhline(benchmark.tolerance, color="black", linestyle="--", linewidth=1, label="tolerance")
    if len(curves):
        ax.set(xscale="log", yscale="log")
        ax.minorticks_off()
        low, high = ax.get_xlim()
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    return finish(
        ax,
        xlabel=f"{cost}, warm-up included",
        ylabel="worst error, in true sds",
        title=plain(problem),
    )
