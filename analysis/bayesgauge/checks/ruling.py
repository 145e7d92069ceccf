"""A verdict with its cause, from the measured errors and whatever overrides them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np
import pandas as pd

from bayesgauge.checks import obstacles, sentences
from bayesgauge.checks.coverage import limits
from bayesgauge.checks.functions import Points
from bayesgauge.checks.parameter_functions import ParameterTests
from bayesgauge.checks.prediction_functions import PredictionTests
from bayesgauge.checks.verdict import Finding, judge
from bayesgauge.draws import Draws
from bayesgauge.draws.diagnostics import slowest_ess
from bayesgauge.references.parts import Parts


class Cause(Enum):
    ERRORS = auto()  # the measured errors decide, in chains that mix well
    POOR_MIXING = auto()
    # The rest override the errors, in the predictions as in the parameters.
    FAULTY_DRAWS = auto()
    NOTHING_TO_MEASURE = auto()
    IMPOSSIBLE_DRAWS = auto()
    HEAVY_WEIGHTS = auto()
    DISAGREEMENT = auto()


@dataclass(frozen=True, eq=False)
class Ruling:
    verdict: str
    cause: Cause
    message: str
    draws_needed: float = np.nan
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    bias_detected: bool = False
    outlook: str = ""  # what would settle an inconclusive verdict

    @property
    def in_full(self) -> str:
        return f"{self.message} {self.outlook}".strip()

    @property
    def overrides_errors(self) -> bool:
        return self.cause not in (Cause.ERRORS, Cause.POOR_MIXING)


def rule_on_parameters(
    draws: Draws, diagnostics: pd.DataFrame, truth: Parts, tests: ParameterTests, tolerance: float
) -> Ruling:
    points = Points(draws.flat, truth)
    if message := _why_nothing_is_measured(points, diagnostics, tests):
        return Ruling("inconclusive", Cause.NOTHING_TO_MEASURE, message, np.inf)
    slowest = slowest_ess(draws, truth.varies)
    measurements = tests.measure(points, draws, slowest)
    finding = judge(measurements, tolerance, slowest, truth.layout.owners)
    table = finding.table

    if message := obstacles.impossible_draws(points) or obstacles.broken_constraint(points):
        if finding.verdict == "fail":
            message = f"{sentences.explain(table, 'fail', tolerance)} {message}"
        return Ruling("fail", Cause.IMPOSSIBLE_DRAWS, message, draws.count, table, True)
    if message := obstacles.heavy_weights(diagnostics):
        unproven = table.assign(status="unsettled")
        return Ruling("inconclusive", Cause.HEAVY_WEIGHTS, message, table=unproven)
    ruling = _rule_on_errors(finding, diagnostics, draws.count, tolerance, limits=limits(truth))
    functions = [each.functions for each in measurements]
    if ruling.verdict == "inconclusive" and (
        label := obstacles.lasting_disagreement(functions, table, points, draws)
    ):
        message = sentences.DISAGREEMENT.format(label=label)
        return replace(
            ruling, cause=Cause.DISAGREEMENT, message=message, draws_needed=np.inf, outlook=""
        )
    return ruling


def rule_on_predictions(
    draws: Draws, diagnostics: pd.DataFrame, truth: Parts, tests: PredictionTests, tolerance: float
) -> Ruling:
    unit = "" if tests.probability_tolerance else "sd"
    tolerance = tests.probability_tolerance or tolerance
    finding = judge(tests.measure(draws), tolerance, slowest_ess(draws, truth.varies), owners=[])
    return _rule_on_errors(finding, diagnostics, draws.count, tolerance, unit)


def _why_nothing_is_measured(
    points: Points, diagnostics: pd.DataFrame, tests: ParameterTests
) -> str | None:
    if (
        obstacles.are_hopeless(diagnostics)
        and np.isfinite(points.log_density).all()
        and not obstacles.broken_constraint(points)
    ):
        return f"{obstacles.poor_mixing(diagnostics)[0]} {sentences.FAR_FROM_MIXED}"
    if not tests.functions:
        return "The sampler cannot be judged: nothing asked for has a mean or a tail to test."
    return None


def _rule_on_errors(
    finding: Finding,
    diagnostics: pd.DataFrame,
    count: int,
    tolerance: float,
    unit: str = "sd",
    limits: Sequence[str] = (),
) -> Ruling:
    """``count`` is the number of draws. ``limits`` say what the test functions leave out."""
    obstacle, least_growth = obstacles.poor_mixing(diagnostics)
    cause, table = Cause.POOR_MIXING if obstacle else Cause.ERRORS, finding.table
    needed = sentences.round_up(np.ceil(count * max(finding.growth, least_growth)))
    shown = sentences.explain(table, finding.verdict, tolerance, unit, finding.bias_detected)
    ruling = Ruling(finding.verdict, cause, shown, needed, table, finding.bias_detected)
    if finding.verdict == "fail":
        return ruling
    if finding.unprovable and not obstacle:
        message = sentences.too_narrow(table.loc[finding.unprovable])
        return replace(ruling, verdict="inconclusive", message=message, draws_needed=np.inf)
    if finding.searched:
        limits = [*limits, sentences.ONLY_SEARCHED.format(count=finding.searched)]
    ruling = replace(ruling, message=obstacle or " ".join([shown, *limits]))
    if finding.verdict == "pass" and not obstacle:
        return ruling
    needed = max(needed, 2 * count)
    outlook = sentences.what_would_settle(needed)
    return replace(ruling, verdict="inconclusive", draws_needed=needed, outlook=outlook)
