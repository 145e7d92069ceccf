"""A verdict with its cause, from the measured errors and whatever overrides them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd

from bayesgauge.checks import obstacles, sentences
from bayesgauge.checks.verdict import Finding


class Cause(Enum):
    ERRORS = auto()  # the measured errors decide, in chains that mix well
    POOR_MIXING = auto()
    FAULTY_DRAWS = auto()
    IMPOSSIBLE_DRAWS = auto()
    HEAVY_WEIGHTS = auto()
    DISAGREEMENT = auto()
    RARE_VALUES = auto()  # a variance is short, and the reference cannot say where it lies


@dataclass(frozen=True)
class Ruling:
    verdict: str
    cause: Cause
    message: str
    draws_needed: float = np.nan
    outlook: str = ""  # what would settle an inconclusive verdict

    @property
    def in_full(self) -> str:
        return f"{self.message} {self.outlook}".strip()


def rule_on_errors(
    finding: Finding,
    diagnostics: pd.DataFrame,
    count: int,
    tolerance: float,
    unit: str = "sd",
    limits: Sequence[str] = (),
) -> Ruling:
    """``count`` is the number of draws. ``limits`` say what the test functions leave out."""
    obstacle, least_growth = obstacles.poor_mixing(diagnostics)
    cause = Cause.POOR_MIXING if obstacle else Cause.ERRORS
    needed = sentences.round_up(np.ceil(count * max(finding.growth, least_growth)))
    shown = sentences.explain(
        finding.table, finding.verdict, tolerance, unit, finding.bias_detected
    )
    if finding.verdict == "fail":
        return Ruling("fail", cause, shown, needed)
    if finding.unprovable and not obstacle:
        message = sentences.too_narrow(finding.table.loc[finding.unprovable])
        return Ruling("inconclusive", Cause.RARE_VALUES, message, np.inf)
    if finding.searched:
        limits = [*limits, sentences.ONLY_SEARCHED.format(count=finding.searched)]
    shown = obstacle or " ".join([shown, *limits])
    if finding.verdict == "pass" and not obstacle:
        return Ruling("pass", cause, shown, needed)
    needed = max(needed, 2 * count)
    return Ruling("inconclusive", cause, shown, needed, sentences.what_would_settle(needed))
