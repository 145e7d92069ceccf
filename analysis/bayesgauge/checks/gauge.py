"""The tests for one reference, ready to be applied to many sets of draws."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesgauge.checks import readers
from bayesgauge.checks.advice import Adviser
from bayesgauge.checks.completion import Completion
from bayesgauge.checks.conclusion import conclude
from bayesgauge.checks.coverage import omissions
from bayesgauge.checks.dependence import with_true_dependence
from bayesgauge.checks.estimates import judge_estimates
from bayesgauge.checks.parameter_functions import parameter_tests
from bayesgauge.checks.prediction_functions import PredictionTests
from bayesgauge.checks.result import ESTIMATE_TOLERANCE, Check
from bayesgauge.checks.ruling import Cause, Ruling, rule_on_parameters, rule_on_predictions
from bayesgauge.checks.sentences import counted
from bayesgauge.checks.verdict import judge_evidence
from bayesgauge.draws import Draws, DrawsLike
from bayesgauge.draws.diagnostics import diagnose, find_fault
from bayesgauge.draws.draws import log_evidence_estimates
from bayesgauge.draws.weights import lookalikes
from bayesgauge.references.compute import as_reference
from bayesgauge.references.expectations import LEAST_UNIT
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import stem
from bayesgauge.support.threads import ONE_BLAS_THREAD
from bayesgauge_models.core.arguments import Table, listed, positive
from bayesgauge_models.core.snapshot import Snapshot


class Gauge:
    """Give ``model`` if the draws are of one that may not be the reference's own."""

    def __init__(
        self,
        reference: Reference,
        tolerance: float = 0.1,
        at: Table | None = None,
        probability_tolerance: float | None = None,
        estimate_tolerance: float = ESTIMATE_TOLERANCE,
        model: Snapshot | None = None,
    ) -> None:
        if at is None and probability_tolerance is not None:
            raise ValueError("probability_tolerance applies to predictions. Say where, with at=.")
        self.reference, self._notes_on_quantities = _with_quantities_in_reach(reference)
        self.truth = self.reference.parts
        self.truth.require_drawable()
        self.tolerance, self._predictions = positive("tolerance", tolerance), None
        self._estimate_tolerance = estimate_tolerance
        self.read = Completion(self.truth, model or self.truth.model).read
        with ONE_BLAS_THREAD:
            self.tests = parameter_tests(self.truth)
            if at is not None:
                self._predictions = PredictionTests(self.reference, at, probability_tolerance)

    def check(self, drawn: DrawsLike, is_of_this_model: bool = False) -> Check:
        """``is_of_this_model`` says that we ran the method ourselves, on the reference's model."""
        draws, truth, traits = self.read(drawn), self.truth, self.tests.traits
        with ONE_BLAS_THREAD, np.errstate(all="ignore"):
            # A rare event is seen too seldom to tell how well the chains mix.
            varies = truth.varies & ~(traits.is_event & (draws.by_parameter(draws.sd) < LEAST_UNIT))
            varies = varies if varies.any() else truth.varies
            never_ties = ~traits.is_integer & np.isnan(traits.usual)
            if not (fault := find_fault(draws, varies & never_ties)):
                draws = with_true_dependence(draws, truth)
            diagnostics = diagnose(draws)[varies]
            if fault:
                message = f"The sampler cannot be judged: {fault}."
                ruling = Ruling("inconclusive", Cause.FAULTY_DRAWS, message)
            else:
                ruling = rule_on_parameters(draws, diagnostics, truth, self.tests, self.tolerance)
            estimates = judge_estimates(draws, truth, self.tests, self._estimate_tolerance)
            result = Check(
                reference=self.reference,
                estimate_verdict=estimates.verdict,
                estimates=estimates.table,
                estimate_details=estimates.details,
                estimate_tolerance=self._estimate_tolerance,
                conclusion=conclude(estimates, self._estimate_tolerance, truth.quantities),
                verdict=ruling.verdict,
                tolerance=self.tolerance,
                # Wrong estimates have a remedy of their own, which a second one would blur.
                sampler_message=ruling.message if estimates.verdict == "fail" else ruling.in_full,
                bias_detected=ruling.bias_detected,
                table=ruling.table,
                draws_needed=ruling.draws_needed,
                diagnostics=diagnostics,
                divergences=draws.divergences,
                draw_count=draws.count,
                notes=(*omissions(truth), *self._notes_on(draws), *self._notes_on_quantities),
                draws=draws.tree,
            )
            result = self._with_predictions(self._with_evidence(result, draws), ruling, draws)
            cause, remedy = Adviser(result, ruling, draws, is_of_this_model).advise()
        return replace(result, cause=cause, remedy=remedy)

    def failure(self, error: Exception) -> Check:
        """Return the result for a method that could not be run."""
        message = f"It could not be run. {type(error).__name__}: {error}"
        return Check(
            verdict="error",
            reference=self.reference,
            tolerance=self.tolerance,
            sampler_message=message,
            prediction_verdict="error" if self._predictions else None,
            prediction_message=message if self._predictions else None,
        )

    def _with_predictions(self, result: Check, ruling: Ruling, draws: Draws) -> Check:
        if (tests := self._predictions) is None:
            return result
        if not ruling.overrides_errors:
            ruling = rule_on_predictions(
                draws, result.diagnostics, self.truth, tests, self.tolerance
            )
            table = ruling.table.drop(columns="variable")
            needed = max(result.draws_needed, ruling.draws_needed)
            result = replace(result, prediction_table=table, draws_needed=needed)
        return replace(result, prediction_verdict=ruling.verdict, prediction_message=ruling.in_full)

    def _with_evidence(self, result: Check, draws: Draws) -> Check:
        estimates = log_evidence_estimates(draws.tree)
        if estimates is None or np.isnan(self.truth.log_evidence + estimates.sum()):
            return result
        verdict = judge_evidence(estimates, self.truth, self.tolerance)
        return replace(result, log_evidence=float(estimates.mean()), evidence_verdict=verdict)

    def _notes_on(self, draws: Draws) -> Iterator[str]:
        own = [*draws.layout.columns, *self.truth.variables_of_model]
        if draws.name_of_weights:
            yield f"The draws are weighted by {draws.name_of_weights!r}."
        elif names := lookalikes(draws.posterior, own):
            note = f"The draws are not weighted: {listed(names)} may be the model's own."
            yield note + readers.WEIGHTS
        if draws.divergences:
            yield f"The sampler reported {counted(draws.divergences, 'divergence')}."


def _with_quantities_in_reach(truth: Reference) -> tuple[Reference, list[str]]:
    """Leave out, with a note, the quantities of a loaded reference that were not given again."""
    lost = [name for name, function in truth.parts.quantities.items() if function is None]
    kept = [name for name in truth.parts.layout.columns if stem(name) not in lost]
    if not (lost and kept):
        return truth, []
    note = f"{listed(lost)} is not judged, since a file holds no function.{readers.QUANTITIES}"
    return as_reference(truth, kept), [note]
