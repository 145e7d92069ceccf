"""Comparing draws with the true posterior."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge.checks import obstacles, readers, sentences, verdict
from bayesgauge.checks.advice import Adviser
from bayesgauge.checks.completion import (
    completion,
    inputs_of_quantities,
    parents_of_elements,
    with_elements,
    with_quantities,
)
from bayesgauge.checks.conclusion import conclude
from bayesgauge.checks.coverage import limits, omissions
from bayesgauge.checks.estimates import judge_estimates
from bayesgauge.checks.functions import Functions, Points
from bayesgauge.checks.matching import reference_for
from bayesgauge.checks.measurement import measure
from bayesgauge.checks.parameter_functions import parameter_tests
from bayesgauge.checks.prediction_functions import PredictionTests
from bayesgauge.checks.result import ESTIMATE_TOLERANCE, Check
from bayesgauge.checks.ruling import Cause, Ruling, rule_on_errors
from bayesgauge.draws import Draws, DrawsLike, read_draws
from bayesgauge.draws.copies import clump_size, ties_in_one_parameter
from bayesgauge.draws.diagnostics import (
    clump_size_between_chains,
    diagnose,
    find_fault,
    slowest_ess,
)
from bayesgauge.draws.draws import log_evidence_estimates
from bayesgauge.draws.ordering import Key, unsorted
from bayesgauge.draws.reading import as_tree
from bayesgauge.draws.weights import lookalikes, with_log_weights
from bayesgauge.references.compute import as_reference
from bayesgauge.references.expectations import LEAST_UNIT
from bayesgauge.references.quantities import Quantities
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames, stem
from bayesgauge.support.threads import ONE_BLAS_THREAD
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import Table, listed, positive
from bayesgauge_models.core.capabilities import HasData


def check(
    draws: DrawsLike,
    model_or_reference: AnyModel | Reference,
    *,
    reference: Reference | None = None,
    var_names: VarNames = None,
    quantities: Quantities = None,
    log_weights: ArrayLike | None = None,
    tolerance: float = 0.1,
    estimate_tolerance: float = ESTIMATE_TOLERANCE,
    at: Table | None = None,
    probability_tolerance: float | None = None,
) -> Check:
    """Judge draws against the true posterior: are their estimates right, and is the sampler?

    Parameters
    ----------
    draws
        A DataTree, Dataset or DataArray with named axes, a DataFrame, a dict of arrays (chain,
        draw, ...), or one array (chain, draw, parameter), all on the variables' own scales. An
        axis named ``walker`` declares an ensemble. Also the path of a netCDF or CSV file, a list
        of CSV files, or a run of CmdStanPy, NumPyro, emcee or dynesty.
    log_weights : (chain, draw), or one for each row of a DataFrame
        Importance weights, unnormalised. Weights that the draws hold under a name such as
        ``log_weight`` or ``weights`` are used without this, unless they are the model's own.
    reference : Reference
        The model's truth, if you have it already. It is refused if it is of another model.
    var_names : list of str
        Judge these variables, elements or Deterministics. By default, the free variables.
    quantities : dict
        Judge these functions of the variables too, as in ``bg.reference``.
    tolerance : float
        The error to allow in each test function, in its true sds.
    estimate_tolerance : float
        The error to allow in each mean and sd as it stands, in true sds.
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
    positive("estimate_tolerance", estimate_tolerance)
    if reference is None:
        truth = as_reference(model_or_reference, var_names, quantities=quantities)
    elif isinstance(model_or_reference, Reference):
        raise ValueError("reference= goes with a model. Two references were given.")
    else:
        model = snapshot(model_or_reference)
        truth = reference_for(model, reference, var_names, quantities=quantities)
    truth, left_out = with_quantities_in_reach(truth)
    gauge = Gauge(truth, tolerance, at, probability_tolerance, estimate_tolerance)
    if isinstance(draws, pd.DataFrame) and log_weights is not None and np.ndim(log_weights) == 1:
        # As a column, they follow their rows when those are sorted into chains.
        draws = draws.assign(log_weights=log_weights)
    elif log_weights is not None:
        draws = with_log_weights(gauge.read(draws).tree, log_weights)
    result = gauge.check(draws)
    return replace(result, notes=(*result.notes, *left_out))


def with_quantities_in_reach(truth: Reference) -> tuple[Reference, list[str]]:
    """Leave out, with a note, the quantities of a loaded reference that were not given again."""
    lost = [name for name, function in truth.parts.quantities.items() if function is None]
    kept = [name for name in truth.parts.layout.columns if stem(name) not in lost]
    if not (lost and kept):
        return truth, []
    note = f"{listed(lost)} is not judged, since a file holds no function.{readers.QUANTITIES}"
    return as_reference(truth, kept), [note]


class Gauge:
    """The tests for one reference, ready to be applied to many sets of draws."""

    def __init__(
        self,
        reference: Reference,
        tolerance: float = 0.1,
        at: Table | None = None,
        probability_tolerance: float | None = None,
        estimate_tolerance: float = ESTIMATE_TOLERANCE,
    ) -> None:
        if at is None and probability_tolerance is not None:
            raise ValueError("probability_tolerance applies to predictions. Say where, with at=.")
        self.reference, self.truth = reference, reference.parts
        self.truth.require_drawable()
        self.tolerance, self._predictions = positive("tolerance", tolerance), None
        self.estimate_tolerance = estimate_tolerance
        with ONE_BLAS_THREAD:
            self._tests = parameter_tests(self.truth)
            self.functions, self.products = self._tests.functions, self._tests.products
            if at is not None:
                self._predictions = PredictionTests(reference, at, probability_tolerance)

    def read(self, drawn: DrawsLike) -> Draws:
        import xarray as xr

        model, own = self.truth.model, self.truth.variables_of_model
        if any(self.truth.quantities.values()):
            tree = as_tree(drawn, inputs_of_quantities(self.truth), own)
            drawn = with_quantities(tree, self.truth)
        elif isinstance(drawn, str | os.PathLike):
            drawn = as_tree(drawn, self.truth.layout, own)
        if model and model.derived_names and isinstance(drawn, xr.DataTree):
            drawn = completion(model, self.reference)(drawn)
        if parents_of_elements(self.truth).variables:
            drawn = with_elements(as_tree(drawn, self.truth.layout, own), self.truth)
        draws = read_draws(drawn, self.truth.layout, own)
        if model:
            model.require_own_draws(draws.attrs, list(draws.tree.children.get("posterior", ())))
            model.require_own_log_density(draws.tree)
        return draws

    def _as_dependent(self, draws: Draws) -> Draws:
        """Remove an order that only looks like dependence, and find dependence that has none."""
        draws, true_cdf = unsorted(draws, self._sort_keys()), self.truth.sample and self._true_cdf
        within = clump_size(draws.thinned(), draws.chains == draws.walkers == 1, true_cdf)
        ties = ties_in_one_parameter(draws.paths, draws.copies)
        return replace(draws, clump_size=max(within, ties, clump_size_between_chains(draws)))

    def _true_cdf(self, index: int, values: np.ndarray) -> np.ndarray:
        """From the reference's points, since a smooth marginal blurs the gaps between modes."""
        assert self.truth.sample is not None
        sample = self.truth.sample()
        order = np.argsort(sample.theta[:, index])
        return np.interp(values, sample.theta[order, index], sample.weights[order].cumsum())

    def _sort_keys(self) -> Iterator[Key]:
        """What nested sampling, or a user, may have sorted the draws by."""
        if self.truth.log_density:
            yield self.truth.log_density
        if (
            (model := self.truth.model)
            and self.truth.is_of_whole_model
            and isinstance(model, HasData)
        ):
            yield lambda theta: sum(
                (terms.sum(axis=1) for terms in model.pointwise_log_likelihood(theta)),
                np.zeros(len(theta)),
            )

    def check(self, drawn: DrawsLike, is_of_this_model: bool = False) -> Check:
        """``is_of_this_model`` says that we ran the method ourselves, on the reference's model."""
        draws = self.read(drawn)
        # A rare event is seen too seldom to tell how well the chains mix.
        varies = self.truth.varies & ~(self._tests.is_event & (draws.sd(draws.flat) < LEAST_UNIT))
        varies = varies if varies.any() else self.truth.varies
        with ONE_BLAS_THREAD, np.errstate(all="ignore"):
            never_ties = ~self._tests.is_integer & np.isnan(self._tests.usual)
            if not (fault := find_fault(draws, varies & never_ties)):
                draws = self._as_dependent(draws)
            estimates = judge_estimates(draws, self.truth, self._tests, self.estimate_tolerance)
            result = Check(
                estimate_verdict=estimates.verdict,
                estimates=estimates.table,
                estimate_details=estimates.details,
                estimate_tolerance=self.estimate_tolerance,
                conclusion=conclude(estimates, self.estimate_tolerance, self.truth.quantities),
                verdict="inconclusive",
                reference=self.reference,
                tolerance=self.tolerance,
                diagnostics=diagnose(draws)[varies],
                divergences=draws.divergences,
                draw_count=draws.count,
                notes=(*omissions(self.truth), *_notes_on(draws, self.truth.variables_of_model)),
                draws=draws.tree,
            )
            result = self._with_evidence(result, log_evidence_estimates(draws.tree))
            if fault:
                message = f"The sampler cannot be judged: {fault}."
                ruling = Ruling("inconclusive", Cause.FAULTY_DRAWS, message)
                result = self._throughout(result, ruling)
            else:
                result, ruling = self._judged(result, draws)
            cause, remedy = Adviser(result, ruling, draws, is_of_this_model).advise()
        # Wrong estimates have a remedy of their own, which a second number of draws would blur.
        message = ruling.message if estimates.verdict == "fail" else ruling.in_full
        return replace(result, cause=cause, remedy=remedy, sampler_message=message)

    def failure(self, error: Exception) -> Check:
        """Return the result for a method that could not be run."""
        result = Check(verdict="error", reference=self.reference, tolerance=self.tolerance)
        message = f"It could not be run. {type(error).__name__}: {error}"
        return self._throughout(result, Ruling("error", Cause.FAULTY_DRAWS, message))

    def _throughout(self, result: Check, ruling: Ruling) -> Check:
        """The same verdict and message for the predictions as for the parameters."""
        found, message = ruling.verdict, ruling.message
        if self._predictions is not None:
            result = replace(result, prediction_verdict=found, prediction_message=message)
        needed = ruling.draws_needed
        return replace(result, verdict=found, sampler_message=message, draws_needed=needed)

    def _judged(self, result: Check, draws: Draws) -> tuple[Check, Ruling]:
        points, diagnostics = Points(draws.flat, self.truth), result.diagnostics
        if ruling := self._hopeless(points, diagnostics):
            return self._throughout(result, ruling), ruling
        if not self.functions:
            reason = "The sampler cannot be judged: nothing asked for has a mean or a tail to test."
            ruling = Ruling("inconclusive", Cause.RARE_VALUES, reason, np.inf)
            return self._throughout(result, ruling), ruling
        slowest = slowest_ess(draws, self.truth.varies)
        functions, finding = self._measured(points, draws, slowest)
        result = replace(result, bias_detected=finding.bias_detected, table=finding.table)

        if ruling := self._impossible(points, finding):
            return self._throughout(replace(result, bias_detected=True), ruling), ruling
        if message := obstacles.heavy_weights(diagnostics):
            ruling = Ruling("inconclusive", Cause.HEAVY_WEIGHTS, message)
            unproven = finding.table.assign(status="unsettled")
            result = replace(result, table=unproven, bias_detected=False)
            return self._throughout(result, ruling), ruling
        ruling = rule_on_errors(
            finding, diagnostics, draws.count, self.tolerance, limits=limits(self.truth)
        )
        if label := ruling.verdict == "inconclusive" and obstacles.lasting_disagreement(
            functions, finding.table, points, draws
        ):
            message = sentences.DISAGREEMENT.format(label=label)
            ruling = Ruling("inconclusive", Cause.DISAGREEMENT, message, np.inf)
            return self._throughout(result, ruling), ruling
        result = replace(result, verdict=ruling.verdict, draws_needed=ruling.draws_needed)
        return self._with_predictions(result, points, draws, slowest), ruling

    def _hopeless(self, points: Points, diagnostics: pd.DataFrame) -> Ruling | None:
        if (
            obstacles.are_hopeless(diagnostics)
            and np.isfinite(points.log_density).all()
            and not obstacles.broken_constraint(points, self.truth)
        ):
            message = f"{obstacles.poor_mixing(diagnostics)[0]} {sentences.FAR_FROM_MIXED}"
            return Ruling("inconclusive", Cause.POOR_MIXING, message, np.inf)
        return None

    def _measured(
        self, points: Points, draws: Draws, slowest: float
    ) -> tuple[list[Functions], verdict.Finding]:
        functions, rest = self.functions, None
        if not np.isfinite(points.log_density).all():
            functions = [each for each in functions if each.kind != "log density"]
        if self.products:
            products, rest = self.products.screen(points, draws, slowest)
            functions = [*functions, products]
        measured = [part for each in functions for part in measure(each, points, draws)]
        return functions, verdict.judge([*measured, *filter(None, [rest])], self.tolerance, slowest)

    def _impossible(self, points: Points, finding: verdict.Finding) -> Ruling | None:
        message = obstacles.impossible_draws(points, self.truth)
        if not (message := message or obstacles.broken_constraint(points, self.truth)):
            return None
        if finding.verdict == "fail":
            message = f"{sentences.explain(finding.table, 'fail', self.tolerance)} {message}"
        return Ruling("fail", Cause.IMPOSSIBLE_DRAWS, message, len(points.theta))

    def _with_predictions(
        self, result: Check, points: Points, draws: Draws, slowest: float
    ) -> Check:
        if (tests := self._predictions) is None:
            return result
        tolerance = tests.probability_tolerance or self.tolerance
        finding = verdict.judge(tests.measure(points, draws), tolerance, slowest)
        unit = "" if tests.probability_tolerance else "sd"
        ruling = rule_on_errors(finding, result.diagnostics, draws.count, tolerance, unit)
        return replace(
            result,
            prediction_verdict=ruling.verdict,
            prediction_message=ruling.in_full,
            prediction_table=finding.table.drop(columns="variable"),
            draws_needed=max(result.draws_needed, ruling.draws_needed),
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


def _notes_on(draws: Draws, own: list[str]) -> Iterator[str]:
    posterior = draws.tree.children.get("posterior", draws.tree).to_dataset()
    if draws.name_of_weights:
        yield f"The draws are weighted by {draws.name_of_weights!r}."
    elif names := lookalikes(posterior, [*draws.layout.columns, *own]):
        yield (
            f"The draws are not weighted: {listed(names)} may be the model's own.{readers.WEIGHTS}"
        )
    if draws.divergences:
        yield f"The sampler reported {sentences.counted(draws.divergences, 'divergence')}."
