"""The outcome of a benchmark."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgauge.checks.result import WORST_FIRST
from bayesgauge.support import outputs
from bayesgauge.support.display import Displayed, Section, number
from bayesgauge_models.core.snapshot import Record

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

_COSTS = ("seconds_to_tolerance", "evaluations_to_tolerance", "ess_per_second")
_PARTS = (
    *("seconds", "compile_seconds", "setup_seconds", "warmup_seconds", "sampling_seconds"),
    *("density_calls", "gradient_calls"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Displayed, outputs.Savable):
    """``table`` summarises; ``runs`` has a row for each (problem, method, repeat).

    ``curves`` holds each run's worst error against its cost so far, and ``draws`` its DataTree.

    >>> result = bg.benchmark("bounded", "metropolis", repeats=2, progressbar=False)
    >>> result.runs.index.tolist()
    [('bounded', 'metropolis', 0), ('bounded', 'metropolis', 1)]
    """

    runs: pd.DataFrame
    curves: pd.DataFrame
    draws: dict[tuple[str, str, int], xr.DataTree]
    models: dict[str, Any]
    tolerance: float
    random_seed: int
    versions: dict[str, str]
    record_models: Mapping[str, Callable[[], Record]] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)  # of the named problems

    @property
    def table(self) -> pd.DataFrame:
        """A row for each problem and method, best first: accuracy, and only then speed.

        ``verdict`` is the worst over the repeats. Costs are medians, with ``_min`` and ``_max``,
        of the runs that passed: a fast wrong answer earns nothing.
        """
        rows = {}
        for key, runs in self.runs.groupby(level=["problem", "method"], sort=False):
            passed = runs[runs["verdict"] == "pass"]
            row = {
                "verdict": min(runs["verdict"], key=WORST_FIRST.index),
                "passed": len(passed),
                "repeats": len(runs),
                "worst_error": runs["worst_error"].median(),
            }
            for cost in _COSTS:
                row[cost] = passed[cost].median()
                row[f"{cost}_min"], row[f"{cost}_max"] = passed[cost].min(), passed[cost].max()
            rows[key] = row | runs[list(_PARTS)].median().to_dict()
        index = pd.MultiIndex.from_tuples(rows, names=["problem", "method"])
        table = pd.DataFrame(rows.values(), index)
        problem = pd.factorize(index.get_level_values("problem"))[0]
        accuracy = table["verdict"].map(WORST_FIRST.index)
        return table.iloc[np.lexsort([table["seconds_to_tolerance"], -accuracy, problem])]

    def plot(
        self, problem: str | None = None, cost: str = "seconds", ax: Axes | None = None
    ) -> Axes:
        """Plot the worst error against "seconds" or "evaluations" for one problem. Return the axes.

        >>> ax = bg.benchmark("bounded", "metropolis", repeats=1, progressbar=False).plot()
        """
        return outputs.plot(self, ax, problem=problem, cost=cost)

    def _sections(self) -> list[Section]:
        lines = conclusions(self)
        return [*lines, brief(self), legend(self), *failures(self), f"Seed {self.random_seed}."]


def conclusions(result: Benchmark) -> list[str]:
    """For each problem, name the cheapest method that always passed, or say that none did."""
    lines = []
    for problem, methods in result.table.groupby(level="problem", sort=False):
        (_, method), best = methods.index[0], methods.iloc[0]
        if best["verdict"] == "pass":
            is_alone = (methods["verdict"] == "pass").sum() == 1
            standing = "the only method" if is_alone else "the cheapest method"
            cost = f"{number(best['seconds_to_tolerance'])} s to reach the tolerance"
            lines.append(f"On {problem}, {method} was {standing} to pass every run: {cost}.")
        else:
            lines.append(f"On {problem}, no method passed every run.")
    return lines


def brief(result: Benchmark) -> pd.DataFrame:
    """Return the few columns of ``table`` that are shown."""
    table = result.table

    def spread(cost: str) -> list[str]:
        columns = table[[cost, f"{cost}_min", f"{cost}_max"]].itertuples(index=False)
        return [
            "-" if pd.isna(median) else f"{number(median)} ({number(low)} to {number(high)})"
            for median, low, high in columns
        ]

    return pd.DataFrame(
        {
            "verdict": table["verdict"],
            "passed": table["passed"].astype(str) + "/" + table["repeats"].astype(str),
            "worst error": table["worst_error"],
            "seconds to tolerance": spread("seconds_to_tolerance"),
            "evaluations": table["evaluations_to_tolerance"],
            "ESS per second": spread("ess_per_second"),
        }
    )


def failures(result: Benchmark) -> list[str]:
    failed = result.runs[result.runs["verdict"].isin(["error", "timeout"])]
    lines = [f"{key[1]} on {key[0]}: {message}" for key, message in failed["message"].items()]
    return list(dict.fromkeys(lines))


def reasons(result: Benchmark, problem: str) -> list[str]:
    """Say why each method did not always pass, by the first of its runs with each verdict."""
    runs, lines = result.runs.xs(problem), []
    for method in result.table.xs(problem).index:
        own = runs.xs(method)
        for verdict in WORST_FIRST[:-1]:
            if len(found := own["message"][own["verdict"] == verdict]):
                lines.append(f"{method}: {verdict} in {len(found)} of {len(own)}. {found.iloc[0]}")
    return lines


def legend(result: Benchmark) -> str:
    return (
        f"Cost until the worst error stays under {result.tolerance:g} sd, as the median (and "
        "range) of the runs that passed. Methods are in order of their worst verdict, then of that "
        f"cost in seconds. What is compiled once for all runs is left out.{_unequal_draws(result)}"
    )


def _unequal_draws(result: Benchmark) -> str:
    """An ensemble has more walkers than others have chains, and a function may return anything."""
    counts = result.runs["draws"].groupby(level="method", sort=False).max().dropna()
    if counts.nunique() <= 1:
        return ""
    usual = counts.mode().iloc[0]
    others = ", ".join(f"{name} {count:,.0f}" for name, count in counts[counts != usual].items())
    return f" More draws make a pass easier, and not every method returned {usual:,.0f}: {others}."
