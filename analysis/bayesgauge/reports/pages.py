"""What goes into the HTML report of each kind of result."""

from __future__ import annotations

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayesgauge import plots
from bayesgauge.benchmarks.result import Benchmark
from bayesgauge.checks.validation import Validation
from bayesgauge.comparison.compare import Comparison
from bayesgauge.display import posterior_table
from bayesgauge.reports.canvas import Subject
from bayesgauge.reports.document import Document
from bayesgauge.reports.posterior_plots import MAX_MARGINALS, furthest_off, panels
from bayesgauge_models.base import Model
from bayesgauge_models.regression import Regression


def write_validation(result: Validation, path: str | PathLike[str]) -> None:
    page, reference, model = Document(result.summary), result.reference, result.model
    page.heading("Model and prior")
    if isinstance(model, Model):
        page.add(f"{model}.", f"Prior: {model.prior}.")
    else:
        page.add(*(model if isinstance(model, str) else model.str_repr()).splitlines())
    if isinstance(model, Regression):
        page.table(model.prior.table, "The prior on each weight, in the data's units")
    page.add(*(f"Note: {note}" for note in result._notes()))

    page.heading("Verdicts")
    page.add(result.table.drop(columns="seconds"))
    for name, check in result.items():
        page.add(*check._sentences(f"{name}: "))
    tolerance = next(iter(result.values())).tolerance
    page.add(
        f"A method passes when every error is shown to be under {tolerance:g} true sds, and "
        "fails when one is shown to be over. Bias is any error shown not to be zero."
    )
    page.heading("Plots")
    _add_plots(page, result)

    page.heading("True posterior")
    page.add(reference._accuracy_sentence())
    page.table(posterior_table(reference.table), "Each parameter")
    page.heading("ArviZ diagnostics")
    for name, check in result.items():
        if len(check.diagnostics):
            page.table(
                check.diagnostics,
                f"{name}: worst R-hat {check.r_hat:.3f}, least ESS {check.ess:,.0f}",
            )
    if not np.isnan(reference.log_evidence):
        page.heading("Evidence")
        estimates = {"true": reference.log_evidence} | {
            name: check.log_evidence for name, check in result.items() if check.evidence_verdict
        }
        table = pd.DataFrame({"log_evidence": estimates})
        page.add(table.assign(error=table["log_evidence"] - reference.log_evidence))
    page.heading("Timings, seed and versions")
    page.add(_timings(result), _provenance(result))
    page.write(path)


def _add_plots(page: Document, result: Validation) -> None:
    reference, size = result.reference, len(result.reference.names)
    if functions := max(len(check.table) for check in result.values()):
        height = 1.5 + 0.28 * functions if functions <= 24 else 4.6
        with page.figure(
            "Each test function's error, against the tolerance.", (8.5, height)
        ) as figure:
            plots.errors(result, ax=figure.add_subplot())
    if reference._has_marginals:
        names = furthest_off(Subject.of(result), MAX_MARGINALS)
        which = "" if len(names) == size else f", for the {len(names)} of {size} furthest off"
        with page.figure(f"True marginal densities and each method's draws{which}.") as figure:
            plots.marginals(result, names=names, ax=panels(figure, len(names)))
    if isinstance(reference.model, Regression):
        with page.figure("The data and the true predictions.") as figure:
            plots.fit(result, ax=figure.add_subplot())
        if size == 2:
            with page.figure("log g, with true contours and each method's draws.") as figure:
                plots.posterior(result, ax=figure.add_subplot())


def _timings(result: Validation) -> pd.DataFrame:
    rows = {"reference": {"all seconds": result._reference_seconds}}
    for name, check in result.items():
        posterior = check.draws and check.draws.children.get("posterior")
        attrs = posterior.attrs if posterior else {}
        rows[name] = {
            "all seconds": result._seconds[name],
            "warm-up of the judged run": attrs.get("warmup_seconds", np.nan),
            "its sampling": attrs.get("sampling_seconds", np.nan),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def write_comparison(result: Comparison, path: str | PathLike[str]) -> None:
    headline, *rest = result._sections()
    page = Document(str(headline))
    page.add(*rest)
    with page.figure("Log evidence, and each model's probability.") as figure:
        plots.evidence(result, ax=figure.add_subplot())
    if isinstance(result.models[result.best], Regression):
        with page.figure("The data and the best model's predictions.") as figure:
            plots.fit(result._reference(result.best), ax=figure.add_subplot())
    page.add(_provenance(result))
    page.write(path)


def write_benchmark(result: Benchmark, path: str | PathLike[str]) -> None:
    page, brief, table = (
        Document("What it costs to reach the right answer"),
        result._brief(),
        result.table,
    )
    page.add(result._legend(), *result._failures())
    for problem in result.models:
        page.heading(problem)
        page.add(brief.xs(problem))
        parts = (
            table.xs(problem).loc[:, "seconds":].rename(columns=lambda name: name.replace("_", " "))
        )
        page.table(parts, "Where the time goes (medians of all runs)")
        with page.figure(
            "The worst error so far against cost, one line a run.", (9.5, 3.6)
        ) as figure:
            for cost, ax in zip(("seconds", "evaluations"), figure.subplots(1, 2), strict=True):
                result.plot(problem, cost, ax=ax)
    page.add(_provenance(result))
    page.write(path)


def _provenance(result: Any) -> str:
    seed = f"Seed {result.random_seed}. " if hasattr(result, "random_seed") else ""
    return seed + ", ".join(f"{name} {version}" for name, version in result.versions.items()) + "."
