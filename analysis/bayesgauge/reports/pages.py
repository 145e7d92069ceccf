"""The HTML report of each kind of result. Those with verdicts are in ``verdict_pages``."""

from __future__ import annotations

from functools import partial
from os import PathLike

from matplotlib.figure import Figure

from bayesgauge.benchmarks.result import Benchmark, brief, legend, reasons
from bayesgauge.checks.result import Check
from bayesgauge.checks.validation import Validation
from bayesgauge.comparison.compare import Comparison, known_sensitivity
from bayesgauge.comparison.sensitivity import Sensitivity
from bayesgauge.references.reference import Reference
from bayesgauge.reports import glossary
from bayesgauge.reports.canvas import is_narrow
from bayesgauge.reports.document import Document
from bayesgauge.reports.evidence_plots import evidence, height_of, sensitivity
from bayesgauge.reports.fit_plots import fit, regression_of
from bayesgauge.reports.verdict_pages import check_page, model_lines, validation_page
from bayesgauge.support.display import sections_of


def write_page(result: object, path: str | PathLike[str]) -> None:
    if isinstance(result, Check):
        check_page(result).write(path)
    elif isinstance(result, Validation):
        validation_page(result).write(path)
    elif isinstance(result, Comparison):
        _comparison_page(result).write(path)
    else:
        assert isinstance(result, Benchmark)
        _benchmark_page(result).write(path)


def _comparison_page(result: Comparison) -> Document:
    headline, *rest = sections_of(result)
    page = Document(str(headline))
    page.add(*rest)
    steps = (each().facts.get("preparation", ()) for each in result.record_models.values())
    page.add(*dict.fromkeys(step for own in steps for step in own))

    def draw_evidence(figure: Figure) -> None:
        ax = figure.add_subplot()
        figure.set_figheight(height_of(result, is_narrow(ax)))
        evidence(result, ax=ax)

    page.figure("Log evidence, and each model's probability.", draw_evidence)
    if found := known_sensitivity(result):
        _add_sensitivity(page, found)
    if (truth := result.truth_of(result.best)) and regression_of(best := Reference.of(truth)):
        page.heading("The best model")
        page.add(f"{best.model}.")
        page.figure("The data and its predictions.", lambda f: fit(best, ax=f.add_subplot()))
    page.heading("Terms")
    page.definitions(glossary.OF_EVIDENCE)
    page.provenance(result.versions)
    return page


def _add_sensitivity(page: Document, found: Sensitivity) -> None:
    caption, table, *flips = sections_of(found)
    page.heading("Sensitivity to the prior")
    page.add(*flips)
    assert not isinstance(table, str)
    # There may be many models, and a page has more room downwards.
    by_model = table.drop(columns="best").T.rename(columns=lambda scale: f"× {scale:g}")
    page.table(by_model, str(caption))

    def draw(figure: Figure) -> None:
        ax = figure.add_subplot()
        figure.set_figheight(4.2 + (0.3 if is_narrow(ax) else 0.1) * len(by_model))
        sensitivity(found, ax=ax)

    if len(by_model) > 1 and found.log_evidence.notna().all(axis="columns").any():
        page.figure("A model wins wherever its line is the highest, and above zero.", draw)


def _benchmark_page(result: Benchmark) -> Document:
    page = Document("What it costs to reach the right answer")
    shown, table = brief(result), result.table
    page.add(legend(result))
    for problem, model in result.models.items():
        page.heading(problem)
        if description := result.descriptions.get(problem):
            page.add(description)
        page.add(shown.xs(problem), *reasons(result, problem))
        page.figure(
            "The worst error so far against cost, one line a run. A method that does not report "
            "the cost of its warm-up has one dot, for the whole run.",
            partial(_draw_costs, result, problem),
        )
        page.table(
            table.xs(problem).loc[:, "seconds":], "Where the time goes (medians of all runs)"
        )
        page.add(*model_lines(model, result.record_models[problem]()))
    page.heading("Terms")
    page.definitions(glossary.of_verdicts(result.tolerance))
    page.provenance(result.versions, result.random_seed)
    return page


def _draw_costs(result: Benchmark, problem: str, figure: Figure) -> None:
    is_stacked = is_narrow(figure)
    each = 3.2 + 0.12 * len(result.runs.index.unique("method"))
    figure.set_figheight(2 * each if is_stacked else each)
    panels = figure.subplots(*((2, 1) if is_stacked else (1, 2)))
    for cost, ax in zip(("seconds", "evaluations"), panels, strict=True):
        result.plot(problem, cost, ax=ax).set_title("")
