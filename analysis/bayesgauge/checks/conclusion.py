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
_FAR_OFF = 1000  # sds: past it, the true sd would call for digits that mean nothing
_NORMAL_END = 1.96  # sds from the median


def conclude(estimates: Estimates, tolerance: float, quantities: Collection[str]) -> str:
    rows = estimates.table.join(estimates.details).sort_values("severity", ascending=False)
    if estimates.verdict == "pass":
        return _passed(rows, tolerance)

    right, open_, wrong = (rows[rows["verdict"] == v] for v in ("pass", "inconclusive", "fail"))
    unmeasured, open_ = open_[~open_["is_measured"]], open_[open_["is_measured"]]
    sentences = []
    if len(wrong):
        subject = "these estimates" if len(wrong) == len(rows) > 1 else _names(wrong.index)
        name = "it" if subject == wrong.index[0] else wrong.index[0]
        sentences = [f"Do not report {subject}: {_misses(name, wrong.iloc[0])}."]
        if len(open_):
            sentences.append(
                f"The errors of {_names(open_.index)} are too near their limits to call."
            )
    elif len(open_):
        sentences = [
            f"It is not settled whether you can report {_names(open_.index)}: the error is nearer "
            f"to its limit ({tolerance:g} sd, or 2% to 10% of the draws in a true 5% tail) than "
            "the reference can resolve."
        ]
    if len(unmeasured):
        sentences.append(
            f"The estimates of {_names(unmeasured.index)} cannot be judged: the tails are too "
            "heavy for a mean, and the quartiles tie. Ask for the probability of a large value."
        )
    but = _ends_that_are_off(right, tolerance)
    if len(right) > _MOST_NAMED:
        asked = right.index[[stem(name) in quantities for name in right.index]]
        among = f", among them those of {_names(asked)}" if len(asked) else ""
        sentences.append(f"The estimates of the other {len(right):,} are right{among}{but}.")
    elif len(right):
        sentences.append(f"The estimates of {_names(right.index)} are right{but}.")
    return " ".join(sentences)


def _passed(rows: pd.DataFrame, tolerance: float) -> str:
    """Claim what was tested, and no more."""
    events, others = rows[rows["is_event"]], rows[~rows["is_event"]]
    heavy, claims = others.index[~np.isfinite(others["true_sd"])], []
    if len(others):
        what = "centre and spread" if len(heavy) else "mean and sd"
        size = round_up(max(others["error"].abs().max(), 0.001))
        claims.append(f"every {what} is within {size:g} sd of the truth")
    if len(events):
        what = "probability" if events["true_mean"].between(0, 1).all() else "mean"
        size = round_up(max((events["mean"] - events["true_mean"]).abs().max(), 0.0001))
        claims.append(f"the {what} of {_names(events.index)} is within {size:g} of the truth")
        if len(others):
            claims[0] = claims[0].replace("every", "every other")
            claims.reverse()
    if (is_tested := others[["share_below", "share_above"]].notna()).any(axis=None):
        which = "" if is_tested.all(axis=None) else " that can be tested"
        claims.append(f"2% to 10% of the draws are in each true 5% tail{which}")
    found = ", and ".join(filter(None, [", ".join(claims[:-1]), claims[-1]]))
    but = _ends_that_are_off(rows, tolerance)
    sentences = [f"You can report these estimates{but}"]
    if len(heavy):
        sentences.append(
            f"For {_names(heavy)} give the median: the tails are too heavy for a mean or an sd"
        )
    if but or len(heavy):
        return ". ".join([*sentences, found[0].upper() + found[1:]]) + "."
    return f"{sentences[0]}: {found}."


def _ends_that_are_off(rows: pd.DataFrame, tolerance: float) -> str:
    """A tail can hold its share of the draws, and yet they lie too far out or too near.

    Each end is measured in the sds of a normal that reaches as far on that side.
    """
    gaps = {}
    for side, past in (("lower", "below"), ("upper", "above")):
        tested = rows[rows[f"share_{past}"].notna()]
        unit = (tested[f"true_{side}"] - tested["true_median"]).abs() / _NORMAL_END
        gaps[side] = (tested[side] - tested[f"true_{side}"]).abs() / unit
    sizes = pd.concat(gaps).sort_values(ascending=False)
    if not len(off := sizes.index[sizes > tolerance]):
        return ""
    (side, name), names = off[0], off.get_level_values(1).unique()
    own, true = rows.loc[name, side], rows.loc[name, f"true_{side}"]
    scale, verb = abs(own - true), "starts" if side == "lower" else "ends"
    return (
        f", except the 95% interval of {_names(names)}: {f'for {name} ' * (len(names) > 1)}it "
        f"{verb} at {to_the_sd(own, scale)} and the true one at {to_the_sd(true, scale)}, which "
        f"is {number(scale)} off"
    )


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
        own, true = row[column], row[f"true_{column}"]
        return [to_the_sd(own, max(scale, abs(own - true) / _FAR_OFF)), to_the_sd(true, scale)]

    clauses = []
    if row["is_event"]:
        what = "probability" if 0 <= row["true_mean"] <= 1 else "mean"
        own, true = (to_the_sd(row[each], max(scale, 0.01)) for each in ("mean", "true_mean"))
        clauses.append(f"your {what}{of} is {own} and the true one is {true}")
    elif "rate" in misses:
        own, true = (number(100 * row[each]) for each in ("rate", "true_rate"))
        usual = number(row["usual"])
        clauses.append(f"{name} is other than {usual} in {own}% of the draws, and truly in {true}%")
    elif "centre" in misses:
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
