"""The first thing that a check says: whether to report the estimates, in the user's own units."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd

from bayesgauge.checks.estimates import Estimates
from bayesgauge.checks.sentences import joined, round_up
from bayesgauge.references.selection import stem
from bayesgauge.support.display import number, to_the_sd

_MOST_NAMED = 4
_SAYS_IT_ALL = 0.5  # sds: with such an error, of course the tails are wrong too


def conclude(estimates: Estimates, tolerance: float, quantities: Collection[str]) -> str:
    rows = estimates.table.join(estimates.details).sort_values("severity", ascending=False)
    heavy = rows.index[~np.isfinite(rows["true_sd"])]
    if estimates.verdict == "pass":
        size = round_up(max(rows["error"].abs().max(), 0.001))
        found = (
            f"You can report these estimates: every mean and sd is within {size:g} sd of the truth"
        )
        if len(heavy):
            found = (
                f"You can report these estimates, but for {_names(heavy)} only the median and the "
                "interval: the tails are too heavy for a mean or an sd. Every centre and spread "
                f"is within {size:g} sd of the truth"
            )
        has_tails = rows[["share_below", "share_above"]].notna().any(axis=None)
        return f"{found}, and the intervals are right." if has_tails else f"{found}."

    right, open_, wrong = (rows[rows["verdict"] == v] for v in ("pass", "inconclusive", "fail"))
    if len(wrong):
        subject = "these estimates" if len(wrong) == len(rows) > 1 else _names(wrong.index)
        name = "it" if subject == wrong.index[0] else wrong.index[0]
        sentences = [f"Do not report {subject}: {_misses(name, wrong.iloc[0])}."]
        if len(open_):
            sentences.append(
                f"The errors of {_names(open_.index)} are too near their limits to call."
            )
    else:
        sentences = [
            f"It is not settled whether you can report {_names(open_.index)}: the error is nearer "
            f"to its limit ({tolerance:g} sd, or 2% to 10% of the draws in a true 5% tail) than "
            "the reference can resolve."
        ]
    if len(right) > _MOST_NAMED:
        asked = right.index[[stem(name) in quantities for name in right.index]]
        among = f", among them those of {_names(asked)}" if len(asked) else ""
        sentences.append(f"The estimates of the other {len(right):,} are right{among}.")
    elif len(right):
        sentences.append(f"The estimates of {_names(right.index)} are right.")
    return " ".join(sentences)


def _names(names: pd.Index) -> str:
    rest = len(names) - _MOST_NAMED + 1
    return joined([*names[: _MOST_NAMED - 1], f"{rest:,} more"] if rest > 1 else list(names))


def _misses(name: str, row: pd.Series) -> str:
    """The plainest miss among the centre and the spread, and the worse of any in the tails."""
    if not np.isfinite(row["mean"]):
        return "the draws hold NaN or infinite values"
    misses, of = row["misses"].split(", "), "" if name == "it" else f" of {name}"
    has_sd = np.isfinite(row["true_sd"])
    scale = row["true_sd"] if has_sd else (row["true_upper"] - row["true_lower"]) / 4

    def beside(column: str) -> list[str]:
        return [to_the_sd(row[each], scale) for each in (column, f"true_{column}")]

    clauses = []
    if "centre" in misses:
        what = "mean" if has_sd else "median"
        own, true = beside(what)
        off = f" ({number(abs(row['centre_error']))} sd off)" if has_sd and scale else ""
        clauses.append(f"your {what}{of} is {own} and the true one is {true}{off}")
    elif "spread" in misses and has_sd:
        own, true = beside("sd")
        clauses.append(f"your sd{of} is {own} and the true one is {true}")
    elif "spread" in misses:
        clauses.append(f"your spread{of} is {1 + row['spread_error']:.2g} times the true one")
    sides = [side for side in ("lower", "upper") if f"{side} tail" in misses]
    if sides and not (clauses and abs(row["error"]) > _SAYS_IT_ALL):
        side = max(sides, key=lambda side: abs(row[side] - row[f"true_{side}"]))
        verb, past = ("starts", "below") if side == "lower" else ("ends", "above")
        own, true = beside(side)
        clauses.append(
            f"your 95% interval{of} {verb} at {own} and the true one at {true}, "
            f"with {row[f'share_{past}']:.1%} of the draws in the true {side} 5%"
        )
    return "; ".join(clauses)
