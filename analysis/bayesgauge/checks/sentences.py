"""Plain sentences on what a table of errors shows, and on what to do next."""

import numpy as np
import pandas as pd

from bayesgauge.checks import readers

# When several errors are proven, the one a reader can picture is named first.
_PLAINEST_FIRST = (
    *("mean", "spread", "tail", "prediction", "interval end"),
    *("whitened", "product", "log density"),
)
FAR_FROM_MIXED = "They are too far from mixed for any error to be measured."
ONLY_SEARCHED = (
    "That leaves out {count:,} tails and joint functions, for which the reference is too rough. "
    "They show no bias."
)
DISAGREEMENT = (
    "Each chain mixes well, yet they disagree on the {label}, so longer chains will not settle "
    "it. They may be in separate modes, or have run on different models or settings. Check each "
    "chain by itself."
)


def round_up(value: float) -> float:
    """To two significant digits."""
    if not 0 < value < np.inf:
        return value
    unit = 10 ** (np.floor(np.log10(value)) - 1)
    return float(np.ceil(value / unit) * unit)


def joined(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def counted(count: int, noun: str) -> str:
    return f"one {noun}" if count == 1 else f"{count:,} {noun}s"


def what_would_settle(draws_needed: float) -> str:
    if np.isinf(draws_needed):
        return f"The reference is not accurate enough to settle it.{readers.ACCURACY}"
    return f"About {draws_needed:,.0f} draws in all should settle it."


def largest_possible_error(table: pd.DataFrame) -> float:
    """Only the interval of the truly largest error need hold, so this is as sure as any one."""
    return float(np.abs(table[["lower", "upper"]].to_numpy()).max())


def too_narrow(table: pd.DataFrame) -> str:
    """``table`` has the variances that fall short of a reference of moments."""
    spreads = table[table["kind"] == "spread"]
    worst = (spreads if len(spreads) else table)["error"].idxmin()
    return (
        f"The draws cannot pass: {_error(table, str(worst), 'sd')}. Either they are too narrow, "
        "or the rest of the variance is in values too rare to have been drawn. Moments alone "
        f"cannot tell which.{readers.MORE_THAN_MOMENTS}"
    )


def explain(
    table: pd.DataFrame, verdict: str, tolerance: float, unit: str = "sd", is_biased: bool = False
) -> str:
    largest = table["error"].abs().idxmax()
    allowed = f"{tolerance:g} {unit}".strip()
    if verdict == "pass":
        size = f"{abs(table['error'][largest]):.2g} {unit}".strip()
        return f"Every error is under {allowed}; the largest is {size}."
    if verdict == "inconclusive":
        bound = largest_possible_error(table)
        shown = f"Every error is under {round_up(bound):g} {unit}".strip()
        shown += (
            f"; a bias is detected, and {_error(table, largest, unit)}."
            if is_biased
            else "; no bias is detected."
        )
        if bound >= tolerance:
            return f"{shown} A pass needs {allowed}."
        # It is a limit on the sd that keeps it from passing.
        unsettled = table["error"][table["status"] == "unsettled"].abs().idxmax()
        return f"{shown} But {_error(table, unsettled, unit)}, which is too uncertain to pass."
    proven = _without_mere_shifts(table[table["status"] == "outside"])
    kind = min(proven["kind"], key=_PLAINEST_FIRST.index)
    plainest = proven["error"][proven["kind"] == kind].abs().idxmax()
    sentence = _error(table, plainest, unit)
    worst = proven["error"].abs().idxmax()
    if abs(proven["error"][worst]) > 1.5 * abs(proven["error"][plainest]):
        sentence += f"; worse still, {_error(table, worst, unit)}"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _without_mere_shifts(proven: pd.DataFrame) -> pd.DataFrame:
    """A spread is about the true mean, so a wrong mean inflates it though the sd is right."""
    shifts = proven["error"][proven["kind"] == "mean"]
    shifts = shifts.rename(lambda label: label.replace("mean", "spread", 1)).reindex(proven.index)
    return proven[~(proven["estimate"] - 1).between(0, 2 * shifts**2)]


def _error(table: pd.DataFrame, label: str, unit: str) -> str:
    row = table.loc[label]
    size, direction = abs(row["error"]), "high" if row["error"] > 0 else "low"
    amount = f"{size:,.{2 if size < 100 else 0}f}" if 0.095 <= size < 1e6 else f"{size:.2g}"
    off = f"{amount} {unit}".strip()
    if row["kind"] == "spread":
        ratio = np.sqrt(row["estimate"])
        return f"the {label} is {ratio:.3g} times the true one (an error of {off})"
    if row["kind"] == "tail":
        return f"the {label} is {row['estimate']:.1%}, not {row['truth']:.1%} (an error of {off})"
    if not unit:
        return f"the {label} is {row['estimate']:.3g}, not {row['truth']:.3g}"
    return f"the {label} is {off} too {direction}"
