"""The figures of the reports. Each function returns what draws one, or None if there is none."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgauge.benchmarks.result import Benchmark
from bayesgauge.checks.result import Check
from bayesgauge.checks.validation import Validation
from bayesgauge.comparison.compare import Comparison
from bayesgauge.comparison.sensitivity import Sensitivity
from bayesgauge.draws import read_draws
from bayesgauge.references.reference import Reference
from bayesgauge.reports import (
    error_plots,
    estimate_plots,
    evidence_plots,
    fit_plots,
    posterior_plots,
)
from bayesgauge.reports.canvas import Subject, checks_of, is_narrow, shared_key
from bayesgauge.reports.diagnostic_plots import chain_ranks
from bayesgauge.reports.posterior_plots import MAX_MARGINALS, furthest_off, panels
from bayesgauge.reports.predictive_plots import predictive_check, replicate

type Drawing = Callable[[Figure], object]

_RANKS_SHOWN = 3


def _one_plot[Result](
    plot: Callable[..., Axes],
    result: Result,
    height_of: Callable[[Result, bool], float] | None = None,
) -> Drawing:
    def draw(figure: Figure) -> None:
        if height_of:
            figure.set_figheight(height_of(result, is_narrow(figure)))
        plot(result, ax=figure.add_subplot())

    return draw


def estimates(result: Validation | Check) -> Drawing | None:
    if not estimate_plots.with_estimates(result):
        return None
    return _one_plot(estimate_plots.estimates, result, estimate_plots.height_of)


def errors(result: Validation | Check) -> Drawing | None:
    if not any(len(check.table) for check in checks_of(result).values()):
        return None
    return _one_plot(error_plots.errors, result, error_plots.height_of)


def marginals(result: Validation | Check) -> Drawing | None:
    if not result.reference.parts.marginal:
        return None
    names = furthest_off(Subject.of(result), MAX_MARGINALS)
    return lambda figure: posterior_plots.marginals(result, names=names, ax=panels(figure, names))


def plane(result: Validation | Check) -> Drawing | None:
    is_plane = fit_plots.regression_of(result.reference) and len(result.reference.names) == 2
    return _one_plot(posterior_plots.posterior, result) if is_plane else None


def fit(result: Validation | Check | Reference) -> Drawing | None:
    reference = result if isinstance(result, Reference) else result.reference
    return _one_plot(fit_plots.fit, result) if fit_plots.regression_of(reference) else None


def ranks(check: Check) -> Drawing | None:
    """Only for chains that did not pass. Laplace's draws are independent, and no chains."""
    if check.verdict not in ("fail", "inconclusive") or check.draws is None:
        return None
    if "covariance" in check.draws.children.get("fit", ()):
        return None
    truth = check.reference.parts
    draws = read_draws(check.draws, truth.layout, truth.variables_of_model)
    if draws.chains == 1 or draws.weights is not None or not np.isfinite(draws.theta).all():
        return None
    names = list(check.diagnostics["r_hat"].fillna(np.inf).nlargest(_RANKS_SHOWN).index)

    def draw(figure: Figure) -> None:
        for name, ax in zip(names, panels(figure, [f"rank of {n}" for n in names]), strict=True):
            chain_ranks(draws.theta[..., truth.layout.names.index(name)], name, ax=ax)
        shared_key(ax)

    return draw


def evidence(result: Comparison) -> Drawing | None:
    if result.best is None:
        return None
    return _one_plot(evidence_plots.evidence, result, evidence_plots.height_of)


def sensitivity(found: Sensitivity) -> Drawing | None:
    def height_of(found: Sensitivity, is_narrow: bool) -> float:
        return 4.2 + (0.3 if is_narrow else 0.1) * len(found.log_evidence.columns)

    table = found.log_evidence
    has_lines = len(table.columns) > 1 and table.notna().all(axis="columns").any()
    return _one_plot(evidence_plots.sensitivity, found, height_of) if has_lines else None


def costs(result: Benchmark, problem: str) -> Drawing:
    def draw(figure: Figure) -> None:
        is_stacked = is_narrow(figure)
        each = 3.2 + 0.12 * len(result.runs.index.unique("method"))
        figure.set_figheight(2 * each if is_stacked else each)
        both = figure.subplots(*((2, 1) if is_stacked else (1, 2)))
        for cost, ax in zip(("seconds", "evaluations"), both, strict=True):
            result.plot(problem, cost, ax=ax).set_title("")

    return draw


def predictive_checks(reference: Reference) -> dict[str, Drawing]:
    """One for each observed variable, by its name."""
    return {each.name: partial(predictive_check, each) for each in replicate(reference)}
