"""The HTML report of each kind of result: what its template is given."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from itertools import dropwhile, takewhile
from os import PathLike

from bayesgauge.benchmarks.result import Benchmark, brief, conclusions, legend, reasons
from bayesgauge.checks.result import Check, variable_sections
from bayesgauge.checks.sentences import round_up
from bayesgauge.checks.validation import Validation, lines_on, shared_notes
from bayesgauge.comparison.result import Comparison, known_sensitivity
from bayesgauge.references.reference import Reference, describe
from bayesgauge.reports import figures, tables
from bayesgauge.reports.estimate_plots import MOST_ESTIMATES
from bayesgauge.reports.predictive_plots import replicate
from bayesgauge.reports.rendering import TEMPLATES
from bayesgauge.reports.subject import checks_of, regression_of
from bayesgauge.support.atomic import replacing
from bayesgauge.support.display import Section, sections_of
from bayesgauge.support.provenance import versions
from bayesgauge_models.core.snapshot import Record, Snapshot

type Context = Mapping[str, object]


def write_page(result: object, path: str | PathLike[str]) -> None:
    match result:
        case Check():
            template, context = "check.html", _of_check(result)
        case Validation():
            template, context = "validation.html", _of_validation(result)
        case Comparison():
            template, context = "comparison.html", _of_comparison(result)
        case Benchmark():
            template, context = "benchmark.html", _of_benchmark(result)
    shared = {"result": result, "figures": figures, "tables": tables, "sections_of": sections_of}
    page = TEMPLATES.get_template(template).render(context, **shared)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _of_check(check: Check) -> Context:
    truth, (lead, *rest) = check.reference, sections_of(check)
    has_model = truth.parts.model or truth.record
    # "Do not report tau: your interval ..." is a headline, and then its grounds.
    headline, *grounds = re.split(r": (?=every |your |the )", str(lead), maxsplit=1)
    if check.conclusion:  # the page has its own table of estimates
        _, *rest = dropwhile(_is_text, rest)
    return {
        **_of_draws(check),
        "headline": headline,
        "grounds": [text[0].upper() + text[1:] for text in grounds],
        "on_sampler": rest,
        "description": _description(truth.model, truth.stored_record()) if has_model else [],
        "notes": truth.notes,
        "error_bound": round_up(check.error_bound) if check.error_bound < math.inf else None,
        "versions": versions(),
    }


def _of_validation(result: Validation) -> Context:
    return {
        **_of_draws(result),
        "description": _description(result.model, result.record_model()),
        "findings": [
            section
            for name, check in result.items()
            for section in (*lines_on(result, name), *variable_sections(check, name))
        ],
        "notes": shared_notes(result),
        "versions": result.versions,
        "seed": result.random_seed,
    }


def _of_draws(result: Check | Validation) -> Context:
    checks, truth = checks_of(result), result.reference
    # The model's own parameters, whatever else was judged.
    whole = Reference.of(truth.parts.whole) if truth.parts.whole else truth
    return {
        "checks": checks,
        "reference": truth,
        "accuracy": describe(truth)[-1],
        "whole": whole,
        "regression": regression_of(whole),
        "replicated": replicate(whole),
        "tolerance": next(iter(checks.values())).tolerance,
        "estimate_tolerance": next(iter(checks.values())).estimate_tolerance,
        "most_estimates": MOST_ESTIMATES,
    }


def _of_comparison(result: Comparison) -> Context:
    truth, records = result.truth_of(result.best), result.record_models.items()
    found = known_sensitivity(result)
    # After its table come its conclusions, and then captions with further tables.
    on_sensitivity = sections_of(found)[2:] if found else []
    return {
        "descriptions": {name: _description(result.models[name], each()) for name, each in records},
        "sensitivity": found,
        "on_sensitivity": on_sensitivity,
        "on_winners": [
            each for each in takewhile(_is_text, on_sensitivity) if not str(each).endswith(":")
        ],
        "best": truth and Reference.of(truth),
        "versions": result.versions,
    }


def _of_benchmark(result: Benchmark) -> Context:
    records = result.record_models.items()
    return {
        "descriptions": {name: _description(result.models[name], each()) for name, each in records},
        "conclusions": conclusions(result),
        "legend": legend(result),
        "brief": brief(result),
        "times": result.table.loc[:, "seconds":],
        "reasons": {problem: reasons(result, problem) for problem in result.models},
        "tolerance": result.tolerance,
        "versions": result.versions,
        "seed": result.random_seed,
    }


def _is_text(section: Section) -> bool:
    return isinstance(section, str)


def _description(model: Snapshot, record: Record) -> list[str]:
    """Describe the model, what was done to its data, and its prior, as they were when it ran."""
    text = record.facts.get("text")
    return model.describe() if text is None else text.splitlines()
