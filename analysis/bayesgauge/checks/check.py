"""Comparing draws with the true posterior."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesgauge.checks.functions import Points, omissions, parameter_functions
from bayesgauge.checks.measurement import measure
from bayesgauge.checks.mixing import MAX_R_HAT, MIN_ESS, diagnose, effective_sizes, find_fault
from bayesgauge.checks.prediction_functions import PredictionTests
from bayesgauge.checks.result import Check
from bayesgauge.checks.sentences import explain
from bayesgauge.checks.verdict import FALSE_FAIL, FALSE_PASS, Finding, judge
from bayesgauge.draws import Draws, read_draws
from bayesgauge.references.compute import as_reference
from bayesgauge.references.reference import Reference
from bayesgauge.threads import single_threaded_blas
from bayesgauge_models.arguments import positive


def check(
    draws: Any,
    model_or_reference: Any,
    *,
    tolerance: float = 0.1,
    at: Any = None,
    probability_tolerance: float | None = None,
) -> Check:
    """Judge draws against the true posterior: pass, fail or inconclusive.

    Parameters
    ----------
    draws
        A DataTree, Dataset or DataArray with named axes, a dict of arrays (chain, draw, ...), or
        one array (chain, draw, parameter), all on the variables' own scales. An axis named
        ``walker`` declares an ensemble.
    tolerance : float
        The error to allow in each test function, in its true sds.
    at : (rows, features)
        Also judge the predictions at these rows, and the ends of their 95% intervals.
    probability_tolerance : float
        Judge those as differences of probabilities, not in sds.

    Examples
    --------
    >>> coin = bg.BetaBinomial(6, 9)
    >>> bg.check(np.random.default_rng(1).beta(7, 4, size=(4, 5000, 1)), coin).verdict
    'pass'
    """
    positive("tolerance", tolerance)
    return Gauge(as_reference(model_or_reference), tolerance, at, probability_tolerance).check(
        draws
    )


class Gauge:
    """The tests for one reference, ready to be applied to many sets of draws."""

    def __init__(
        self,
        reference: Reference,
        tolerance: float = 0.1,
        at: Any = None,
        probability_tolerance: float | None = None,
    ) -> None:
        if at is None and probability_tolerance is not None:
            raise ValueError("probability_tolerance applies to predictions. Say where, with at=.")
        reference._require_drawable()
        self.reference, self.tolerance = reference, positive("tolerance", tolerance)
        self._probability_tolerance = probability_tolerance
        with single_threaded_blas():
            self.functions = parameter_functions(reference)
            self._predictions = (
                None if at is None else PredictionTests(reference, at, probability_tolerance)
            )

    def check(self, drawn: Any) -> Check:
        reference = self.reference
        draws = read_draws(drawn, reference._layout)
        varies = reference.sd > 0
        with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
            diagnostics = diagnose(draws, reference.names)[varies]
            result = Check(
                verdict="inconclusive",
                message="",
                reference=reference,
                tolerance=self.tolerance,
                diagnostics=diagnostics,
                divergences=draws.divergences,
                draw_count=draws.count,
                notes=(*omissions(reference), *_divergence_note(draws)),
                draws=draws.tree,
                **self._evidence(draws),
            )
            if fault := find_fault(draws, reference.names, varies):
                return self._unjudged(result, f"The draws cannot be judged: {fault}.")
            return self._judged(result, draws)

    def failure(self, error: Exception) -> Check:
        """The result for a method that could not be run."""
        result = Check(
            verdict="error", message="", reference=self.reference, tolerance=self.tolerance
        )
        return self._unjudged(result, f"It could not be run. {type(error).__name__}: {error}")

    def _unjudged(self, result: Check, message: str) -> Check:
        if self._predictions is not None:
            result = replace(result, prediction_verdict=result.verdict, prediction_message=message)
        return replace(result, message=message)

    def _judged(self, result: Check, draws: Draws) -> Check:
        points = Points(draws.theta.reshape(draws.count, -1), self.reference)
        functions = self.functions
        obstacle, least_growth = _poor_mixing(result.diagnostics)
        if points.log_density is not None and not np.isfinite(points.log_density).all():
            functions = [each for each in functions if each.kind != "log density"]
            outside = int((~np.isfinite(points.log_density)).sum())
            obstacle = f"{outside:,} draws lie where the posterior has no density."
            result = replace(result, notes=(*result.notes, obstacle))
        slowest = effective_sizes(points.theta[:, self.reference.sd > 0], draws)[1].min()

        def conclude(finding: Finding, tolerance: float, unit: str) -> tuple[str, str, float]:
            needed = _round_up(draws.count * max(finding.growth, least_growth))
            if finding.verdict == "fail" or (finding.verdict == "pass" and not obstacle):
                return (
                    finding.verdict,
                    explain(finding.table, finding.verdict, tolerance, unit),
                    needed,
                )
            reason = obstacle or explain(finding.table, "inconclusive", tolerance, unit)
            if np.isinf(needed):
                advice = "The reference is not accurate enough to settle it; ask for more accuracy."
            else:
                advice = f"About {max(needed, 2 * draws.count):,.0f} draws in all should settle it."
            return "inconclusive", f"{reason} {advice}", max(needed, 2 * draws.count)

        finding = judge([measure(f, points, draws) for f in functions], self.tolerance, slowest)
        verdict, message, needed = conclude(finding, self.tolerance, "sd")
        result = replace(
            result,
            verdict=verdict,
            message=message,
            bias_detected=finding.bias_detected,
            table=finding.table,
            draws_needed=needed,
        )
        if self._predictions is None:
            return result
        tolerance = self._probability_tolerance or self.tolerance
        finding = judge(self._predictions.measure(points, draws), tolerance, slowest)
        verdict, message, more = conclude(
            finding, tolerance, "" if self._probability_tolerance else "sd"
        )
        return replace(
            result,
            prediction_verdict=verdict,
            prediction_message=message,
            prediction_table=finding.table,
            draws_needed=max(needed, more),
        )

    def _evidence(self, draws: Draws) -> dict[str, Any]:
        """Judge a log evidence in the group ``fit``: one number, or one for each chain."""
        fit, reference = draws.tree.children.get("fit"), self.reference
        if fit is None or "log_evidence" not in fit or np.isnan(reference.log_evidence):
            return {}
        estimates = np.asarray(fit["log_evidence"]).ravel()
        count, size = len(estimates), abs(estimates.mean() - reference.log_evidence)

        def reach(level: float) -> float:
            if count == 1:
                return reference.log_evidence_error if fit["log_evidence"].ndim == 0 else np.inf
            noise = -special.stdtrit(count - 1, level) * estimates.std(ddof=1) / np.sqrt(count)
            return float(noise + reference.log_evidence_error)

        verdict = "inconclusive"
        if size + reach(FALSE_PASS) < self.tolerance:
            verdict = "pass"
        elif size - reach(FALSE_FAIL) > self.tolerance:
            verdict = "fail"
        return {"log_evidence": float(estimates.mean()), "evidence_verdict": verdict}


def _poor_mixing(diagnostics: pd.DataFrame) -> tuple[str | None, float]:
    """Why the chains cannot pass whatever their errors, and the growth that would mend it."""
    r_hat = diagnostics["r_hat"].fillna(np.inf)
    ess = diagnostics[["ess_bulk", "ess_tail"]].min(axis="columns").fillna(1.0)
    # R-hat reliably falls under its limit only well past the least ESS that is accepted.
    growth = 4 * MIN_ESS / ess.min()
    if r_hat.max() > MAX_R_HAT:
        return f"The chains disagree: R-hat is {r_hat.max():.3f} for {r_hat.idxmax()}.", growth
    if ess.min() < MIN_ESS:
        return f"The ESS of {ess.idxmin()} is only {ess.min():.0f}.", growth
    return None, growth


def _divergence_note(draws: Draws) -> list[str]:
    if not draws.divergences:
        return []
    return [f"The sampler reported {draws.divergences:,} divergences."]


def _round_up(count: float) -> float:
    """To two significant digits."""
    if not 0 < count < np.inf:
        return count
    unit = 10 ** max(np.floor(np.log10(count)) - 1, 0)
    return float(np.ceil(count / unit) * unit)
