"""The outcome of a benchmark."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from typing import Any

import pandas as pd

from bayesgauge.display import Displayed, Section, number
from bayesgauge.storage.savable import Savable

_COSTS = ("seconds_to_tolerance", "evaluations_to_tolerance", "ess_per_second")
_PARTS = (
    *("seconds", "compile_seconds", "setup_seconds", "warmup_seconds", "sampling_seconds"),
    *("density_calls", "gradient_calls"),
)
_WORST_FIRST = ("error", "timeout", "fail", "inconclusive", "pass")


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Displayed, Savable):
    """``table`` summarises; ``runs`` has a row for each (problem, method, repeat).

    ``curves`` holds each run's worst error against its cost so far, and ``draws`` its DataTree.

    >>> result = bg.benchmark("bounded", "metropolis", repeats=2, progressbar=False)
    >>> result.runs.index.tolist()
    [('bounded', 'metropolis', 0), ('bounded', 'metropolis', 1)]
    """

    runs: pd.DataFrame
    curves: pd.DataFrame
    draws: dict[tuple[Any, ...], Any]
    models: dict[str, Any]
    tolerance: float
    random_seed: int
    versions: dict[str, str]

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
                "verdict": min(runs["verdict"], key=_WORST_FIRST.index),
                "passed": len(passed),
                "repeats": len(runs),
                "worst_error": runs["worst_error"].median(),
            }
            for cost in _COSTS:
                values = passed[cost]
                row |= {
                    cost: values.median(),
                    f"{cost}_min": values.min(),
                    f"{cost}_max": values.max(),
                }
            rows[key] = row | runs[list(_PARTS)].median().to_dict()
        table = pd.DataFrame(
            rows.values(), pd.MultiIndex.from_tuples(rows, names=["problem", "method"])
        )
        order = pd.DataFrame(
            {
                "problem_order": pd.factorize(table.index.get_level_values("problem"))[0],
                "accuracy": -table["verdict"].map(_WORST_FIRST.index),
                "cost": table["seconds_to_tolerance"],
            }
        )
        return table.loc[order.sort_values(list(order)).index]

    def plot(self, problem: str | None = None, cost: str = "seconds", ax: Any = None) -> Any:
        """Plot the worst error against "seconds" or "evaluations" for one problem.

        >>> ax = bg.benchmark("bounded", "metropolis", repeats=1, progressbar=False).plot()
        """
        from bayesgauge.reports.diagnostic_plots import error_against_cost

        return error_against_cost(self, problem, cost, ax=ax)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write a report as one file that opens offline.

        >>> bg.benchmark("bounded", "laplace", repeats=1, progressbar=False).to_html("runs.html")
        """
        from bayesgauge.reports.pages import write_benchmark

        write_benchmark(self, path)

    def _brief(self) -> pd.DataFrame:
        table = self.table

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

    def _failures(self) -> list[str]:
        failed = self.runs[self.runs["verdict"].isin(["error", "timeout"])]
        lines = [f"{key[1]} on {key[0]}: {message}" for key, message in failed["message"].items()]
        return list(dict.fromkeys(lines))

    def _legend(self) -> str:
        return (
            f"Cost until the worst error stays under {self.tolerance:g} sd, as the median (and "
            "range) of the runs that passed."
        )

    def _sections(self) -> list[Section]:
        return [self._legend(), self._brief(), *self._failures(), f"Seed {self.random_seed}."]
