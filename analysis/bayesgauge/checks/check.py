"""Comparing draws with the true posterior."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge.checks import obstacles, sentences, verdict
from bayesgauge.checks.completion import completion
from bayesgauge.checks.functions import Points, omissions, parameter_functions, variables_of
from bayesgauge.checks.measurement import measure
from bayesgauge.checks.prediction_functions import PredictionTests
from bayesgauge.checks.result import Check
from bayesgauge.draws import Draws, DrawsLike, read_draws
from bayesgauge.draws.diagnostics import diagnose, find_fault, slowest_ess
from bayesgauge.draws.draws import log_evidence_estimates
from bayesgauge.draws.weights import with_log_weights
from bayesgauge.references.compute import as_reference
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames
from bayesgauge.targets.adapters import AnyModel
from bayesgauge.threads import ONE_BLAS_THREAD
from bayesgauge_models.arguments import Table, listed, positive
from bayesgauge_models.regression import Regression

# An error this large, in true sds, is more often another model than a fault in a sampler.
_FAR_OFF = 0.5


def check(
    draws: DrawsLike,
    model_or_reference: AnyModel | Reference,
    *,
    var_names: VarNames = None,
    log_weights: ArrayLike | None = None,
    tolerance: float = 0.1,
    at: Table | None = None,
    probability_tolerance: float | None = None,
) -> Check:
    """Judge draws against the true posterior, and return a ``Check``: pass, fail or inconclusive.

    Parameters
    ----------
    draws
        A DataTree, Dataset or DataArray with named axes, a DataFrame, a dict of arrays (chain,
        draw, ...), or one array (chain, draw, parameter), all on the variables' own scales. An
        axis named ``walker`` declares an ensemble.
    log_weights : (chain, draw), or one for each row of a DataFrame
        Importance weights, unnormalised. Weights that the draws hold under a name such as
        ``log_weight`` or ``weights`` are used without this.
    var_names : list of str
        Judge these variables, which may be Deterministics. By default, the free variables.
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
    truth = as_reference(model_or_reference, var_names)
    gauge = Gauge(truth, tolerance, at, probability_tolerance)
    if isinstance(draws, pd.DataFrame) and log_weights is not None and np.ndim(log_weights) == 1:
        # As a column, they follow their rows when those are sorted into chains.
        draws = draws.assign(log_weights=log_weights)
    elif log_weights is not None:
        draws = with_log_weights(gauge.read(draws).tree, log_weights)
    return gauge.check(draws)


class Gauge:
    """The tests for one reference, ready to be applied to many sets of draws."""

    def __init__(
        self,
        reference: Reference,
        tolerance: float = 0.1,
        at: Table | None = None,
        probability_tolerance: float | None = None,
    ) -> None:
        if at is None and probability_tolerance is not None:
            raise ValueError("probability_tolerance applies to predictions. Say where, with at=.")
        self.reference, self.truth = reference, reference.parts
        self.truth.require_drawable()
        self.tolerance, self._predictions = positive("tolerance", tolerance), None
        with ONE_BLAS_THREAD:
            self.functions = parameter_functions(self.truth)
            if at is not None:
                self._predictions = PredictionTests(reference, at, probability_tolerance)

    def read(self, drawn: DrawsLike) -> Draws:
        import xarray as xr

        model = self.truth.model
        if model and model.derived_names and isinstance(drawn, xr.DataTree):
            drawn = completion(model, self.reference)(drawn)
        draws = read_draws(drawn, self.truth.layout, self.truth.variables_of_model)
        if model:
            model.require_own_draws(draws.attrs, list(draws.tree.children.get("posterior", ())))
        return draws

    def check(self, drawn: DrawsLike, is_of_this_model: bool = False) -> Check:
        """``is_of_this_model`` says that we ran the method ourselves, on the reference's model."""
        draws, varies = self.read(drawn), self.truth.varies
        with ONE_BLAS_THREAD, np.errstate(all="ignore"):
            result = Check(
                verdict="inconclusive",
                message="",
                reference=self.reference,
                tolerance=self.tolerance,
                diagnostics=diagnose(draws)[varies],
                divergences=draws.divergences,
                draw_count=draws.count,
                notes=(*omissions(self.truth), *_notes_on(draws)),
                draws=draws.tree,
            )
            result = self._with_evidence(result, log_evidence_estimates(draws.tree))
            if fault := find_fault(draws, varies):
                return self._throughout(result, f"The draws cannot be judged: {fault}.")
            result = self._judged(result, draws)
        advice = self._advice(result, draws, is_of_this_model)
        return replace(result, message=" ".join([result.message, *advice]))

    def _advice(self, result: Check, draws: Draws, is_of_this_model: bool) -> Iterator[str]:
        """Yield what may explain why the draws did not pass."""
        is_laplace = "covariance" in draws.tree.children.get("fit", ())
        missed = None
        if result.verdict != "pass" and (missed := obstacles.missed_end(draws, self.truth)):
            (side, sentence), model = missed, self.truth.model
            yield sentence
            if side == "small" and not is_laplace and model and model.centred_variables:
                yield sentences.NON_CENTRED.format(names=listed(model.centred_variables))
        if result.verdict == "inconclusive" and not obstacles.heavy_weights(result.diagnostics):
            yield from sentences.far_off_means(result.table, _FAR_OFF)
        if result.verdict != "fail":
            return
        if is_laplace:
            yield sentences.AFTER_LAPLACE
            if isinstance(self.truth.model, Regression) and self._predictions is None:
                yield sentences.PREDICTIONS_MAY_DO
        is_healthy = not obstacles.poor_mixing(result.diagnostics)[0] and not draws.divergences
        is_explained = is_of_this_model or is_laplace or missed
        if is_healthy and result.worst_error >= _FAR_OFF and not is_explained:
            yield sentences.ANOTHER_MODEL
        if unread := self._unread(draws):
            yield sentences.UNREAD.format(names=listed(unread))

    def failure(self, error: Exception) -> Check:
        """Return the result for a method that could not be run."""
        result = Check(
            verdict="error", message="", reference=self.reference, tolerance=self.tolerance
        )
        return self._throughout(result, f"It could not be run. {type(error).__name__}: {error}")

    def _unread(self, draws: Draws) -> list[str]:
        """Name what has one number for each draw and is no variable of the model."""
        truth, posterior = self.truth, draws.tree.children.get("posterior", draws.tree)
        known = {*truth.layout.names, *truth.layout.columns, *truth.variables_of_model}
        known |= {draws.name_of_weights or ""}
        scalars = (str(name) for name, values in posterior.data_vars.items() if values.ndim == 2)
        return [name for name in scalars if name not in known and not name.endswith("__")]

    def _throughout(self, result: Check, message: str) -> Check:
        """The same verdict and message for the predictions as for the parameters."""
        if self._predictions is not None:
            result = replace(result, prediction_verdict=result.verdict, prediction_message=message)
        return replace(result, message=message)

    def _judged(self, result: Check, draws: Draws) -> Check:
        points, functions = Points(draws.flat, self.truth), self.functions
        if not np.isfinite(points.log_density).all():
            functions = [each for each in functions if each.kind != "log density"]
        elif obstacles.are_hopeless(result.diagnostics) and not obstacles.broken_constraint(
            points, self.truth
        ):
            obstacle, _ = obstacles.poor_mixing(result.diagnostics)
            hopeless = replace(result, draws_needed=np.inf)
            return self._throughout(hopeless, f"{obstacle} {sentences.FAR_FROM_MIXED}")
        slowest = slowest_ess(draws, self.truth.varies)
        measured = [part for each in functions for part in measure(each, points, draws)]
        finding = verdict.judge(measured, self.tolerance, slowest)
        table = finding.table.assign(variable=variables_of(functions, self.truth))
        result = replace(result, bias_detected=finding.bias_detected, table=table)

        if message := (
            obstacles.impossible_draws(points, self.truth)
            or obstacles.broken_constraint(points, self.truth)
        ):
            result = replace(result, verdict="fail", bias_detected=True, draws_needed=draws.count)
            if finding.verdict == "fail":
                message = f"{sentences.explain(finding.table, 'fail', self.tolerance)} {message}"
            return self._throughout(result, message)
        if message := obstacles.heavy_weights(result.diagnostics):
            unproven = table.assign(status="unsettled")
            return self._throughout(replace(result, table=unproven, bias_detected=False), message)
        obstacle, least_growth = obstacles.poor_mixing(result.diagnostics)
        is_open = finding.verdict == "inconclusive" or (finding.verdict == "pass" and obstacle)
        if label := is_open and obstacles.lasting_disagreement(
            functions, finding.table, points, draws
        ):
            message = sentences.DISAGREEMENT.format(label=label)
            return self._throughout(replace(result, draws_needed=np.inf), message)

        def conclude(
            finding: verdict.Finding, tolerance: float, unit: str
        ) -> tuple[str, str, float]:
            needed = sentences.round_up(np.ceil(draws.count * max(finding.growth, least_growth)))
            if finding.verdict == "fail" or (finding.verdict == "pass" and not obstacle):
                message = sentences.explain(finding.table, finding.verdict, tolerance, unit)
                return finding.verdict, message, needed
            reason = obstacle or sentences.explain(
                finding.table, "inconclusive", tolerance, unit, finding.bias_detected
            )
            needed = max(needed, 2 * draws.count)
            return "inconclusive", f"{reason} {sentences.what_would_settle(needed)}", needed

        found, message, needed = conclude(finding, self.tolerance, "sd")
        result = replace(result, verdict=found, message=message, draws_needed=needed)
        if (tests := self._predictions) is None:
            return result
        tolerance = tests.probability_tolerance or self.tolerance
        finding = verdict.judge(tests.measure(points, draws), tolerance, slowest)
        found, message, more = conclude(
            finding, tolerance, "" if tests.probability_tolerance else "sd"
        )
        return replace(
            result,
            prediction_verdict=found,
            prediction_message=message,
            prediction_table=finding.table,
            draws_needed=max(needed, more),
        )

    def _with_evidence(self, result: Check, estimates: np.ndarray | None) -> Check:
        if estimates is None or np.isnan(self.truth.log_evidence + estimates.sum()):
            return result
        count, error = estimates.size, abs(estimates.mean() - self.truth.log_evidence)

        def margin(level: float) -> float:
            noise = 0.0 if estimates.ndim == 0 else np.inf
            if count > 1:
                noise = -special.stdtrit(count - 1, level) * estimates.std(ddof=1) / np.sqrt(count)
            return float(noise + self.truth.log_evidence_error)

        found = "inconclusive"
        if error + margin(verdict.FALSE_PASS) < self.tolerance:
            found = "pass"
        elif error - margin(verdict.FALSE_FAIL) > self.tolerance:
            found = "fail"
        return replace(result, log_evidence=float(estimates.mean()), evidence_verdict=found)


def _notes_on(draws: Draws) -> Iterator[str]:
    posterior = draws.tree.children.get("posterior", draws.tree)
    names = [
        variable.name
        for variable in draws.layout.variables
        if variable.name in posterior.data_vars
        and variable.has_foreign_labels(posterior.data_vars[variable.name])
    ]
    if names:
        yield f"The draws of {listed(names)} have other labels than ours, so were taken in order."
    if draws.name_of_weights:
        yield f"The draws are weighted by {draws.name_of_weights!r}."
    if draws.divergences:
        yield f"The sampler reported {draws.divergences:,} divergences."
