"""What goes into the HTML report of each kind of result."""

from __future__ import annotations

from os import PathLike

import numpy as np
import pandas as pd

from bayesgauge.benchmarks.result import Benchmark, brief, failures, legend
from bayesgauge.checks.result import Check, variable_sections, verdict_lines
from bayesgauge.checks.sentences import round_up
from bayesgauge.checks.validation import Validation, shared_notes
from bayesgauge.comparison.compare import Comparison
from bayesgauge.display import posterior_table, sections_of
from bayesgauge.provenance import versions
from bayesgauge.references.reference import Reference, describe
from bayesgauge.reports.canvas import Subject, checks_of
from bayesgauge.reports.diagnostic_plots import errors
from bayesgauge.reports.document import Document
from bayesgauge.reports.evidence_plots import evidence
from bayesgauge.reports.fit_plots import fit, regression_of
from bayesgauge.reports.posterior_plots import (
    MAX_MARGINALS,
    furthest_off,
    marginals,
    panels,
    posterior,
)


def write_page(result: object, path: str | PathLike[str]) -> None:
    if isinstance(result, Check):
        _check(result).write(path)
    elif isinstance(result, Validation):
        _validation(result).write(path)
    elif isinstance(result, Comparison):
        _comparison(result).write(path)
    else:
        assert isinstance(result, Benchmark)
        _benchmark(result).write(path)


def _check(check: Check) -> Document:
    (headline, *rest), reference = sections_of(check), check.reference
    page = Document(str(headline))
    page.add(*rest, _meaning_of_verdicts(check.tolerance))
    if check.verdict != "inconclusive" and check.error_bound < np.inf:
        page.add(f"Every error is shown to be under {round_up(check.error_bound):g} true sds.")
    page.heading("Plots")
    _add_plots(page, check)
    page.heading("True posterior")
    page.add(*describe(reference), *(f"Note: {note}" for note in reference.notes))
    page.table(posterior_table(reference.table), "Each parameter")
    page.heading("ArviZ diagnostics")
    _add_diagnostics(page, check)
    page.add(_provenance(versions()))
    return page


def _validation(result: Validation) -> Document:
    page, reference = Document(result.summary), result.reference
    page.heading("Model and prior")
    text = result.record_model().facts.get("text")
    page.add(*(result.model.describe() if text is None else text.splitlines()))
    if model := regression_of(reference):
        page.table(model.prior.table, "The prior on each weight, in the data's units")
    page.add(*(f"Note: {note}" for note in shared_notes(result)))

    page.heading("Verdicts")
    page.add(result.table.drop(columns="seconds"))
    for name, check in result.items():
        page.add(*verdict_lines(check, f"{name}: "), *variable_sections(check, name))
    page.add(_meaning_of_verdicts(next(iter(result.values())).tolerance))
    page.heading("Plots")
    _add_plots(page, result)

    page.heading("True posterior")
    page.add(describe(reference)[-1])
    page.table(posterior_table(reference.table), "Each parameter")
    page.heading("ArviZ diagnostics")
    _add_diagnostics(page, result)
    if not np.isnan(reference.log_evidence):
        page.heading("Evidence")
        estimates = {"true": reference.log_evidence} | {
            name: check.log_evidence for name, check in result.items() if check.evidence_verdict
        }
        table = pd.DataFrame({"log_evidence": estimates})
        page.add(table.assign(error=table["log_evidence"] - reference.log_evidence))
    page.heading("Timings, seed and versions")
    page.add(_timings(result), _provenance(result.versions, result.random_seed))
    return page


def _meaning_of_verdicts(tolerance: float) -> str:
    return (
        f"Draws pass when every error is shown to be under {tolerance:g} true sds, and fail when "
        "one is shown to be over. Bias is any error shown not to be zero."
    )


def _add_diagnostics(page: Document, result: Validation | Check) -> None:
    for name, check in checks_of(result).items():
        if len(check.diagnostics):
            title = f"{name}: worst R-hat {check.r_hat:.3f}, least ESS {check.ess:,.0f}"
            page.table(check.diagnostics, title)


def _add_plots(page: Document, result: Validation | Check) -> None:
    reference, size = result.reference, len(result.reference.names)
    if functions := max(len(check.table) for check in checks_of(result).values()):
        height = 1.5 + 0.28 * functions if functions <= 24 else 4.6
        with page.figure(
            "Each test function's error, against the tolerance.", (8.5, height)
        ) as figure:
            errors(result, ax=figure.add_subplot())
    if reference.parts.marginal:
        names = furthest_off(Subject.of(result), MAX_MARGINALS)
        which = "" if len(names) == size else f", for the {len(names)} of {size} furthest off"
        with page.figure(f"True marginal densities and each method's draws{which}.") as figure:
            marginals(result, names=names, ax=panels(figure, len(names)))
    if regression_of(reference):
        with page.figure("The data and the true predictions.") as figure:
            fit(result, ax=figure.add_subplot())
        if size == 2:
            with page.figure("log g, with true contours and each method's draws.") as figure:
                posterior(result, ax=figure.add_subplot())


def _timings(result: Validation) -> pd.DataFrame:
    rows = {"reference": {"all seconds": result.reference_seconds}}
    for name, check in result.items():
        group = check.draws and check.draws.children.get("posterior")
        attrs = group.attrs if group else {}
        rows[name] = {
            "all seconds": result.seconds[name],
            "warm-up of the judged run": attrs.get("warmup_seconds", np.nan),
            "its sampling": attrs.get("sampling_seconds", np.nan),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _comparison(result: Comparison) -> Document:
    headline, *rest = sections_of(result)
    page = Document(str(headline))
    page.add(*rest)
    with page.figure("Log evidence, and each model's probability.") as figure:
        evidence(result, ax=figure.add_subplot())
    if (truth := result.truth_of(result.best)) and regression_of(best := Reference.of(truth)):
        with page.figure("The data and the best model's predictions.") as figure:
            fit(best, ax=figure.add_subplot())
    page.add(_provenance(result.versions))
    return page


def _benchmark(result: Benchmark) -> Document:
    page = Document("What it costs to reach the right answer")
    shown, table = brief(result), result.table
    page.add(legend(result), *failures(result))
    for problem in result.models:
        page.heading(problem)
        page.add(shown.xs(problem))
        parts = (
            table.xs(problem).loc[:, "seconds":].rename(columns=lambda name: name.replace("_", " "))
        )
        page.table(parts, "Where the time goes (medians of all runs)")
        with page.figure(
            "The worst error so far against cost, one line a run.", (9.5, 3.6)
        ) as figure:
            for cost, ax in zip(("seconds", "evaluations"), figure.subplots(1, 2), strict=True):
                result.plot(problem, cost, ax=ax)
    page.add(_provenance(result.versions, result.random_seed))
    return page


def _provenance(versions: dict[str, str], seed: int | None = None) -> str:
    listing = ", ".join(f"{name} {version}" for name, version in versions.items())
    return f"{listing}." if seed is None else f"Seed {seed}. {listing}."
