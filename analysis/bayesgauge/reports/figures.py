"""The figures of the reports. Each function returns what draws one, or None if there is none."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from bayesgauge.benchmarks.result import Benchmark
from bayesgauge.checks.result import Check
from bayesgauge.comparison.result import Comparison
from bayesgauge.comparison.sensitivity import Sensitivity
from bayesgauge.draws import read_draws
from bayesgauge.references.reference import Reference
from bayesgauge.reports import error_plots, estimate_plots, evidence_plots, fit_plots
from bayesgauge.reports.canvas import halves
from bayesgauge.reports.diagnostic_plots import chain_ranks
from bayesgauge.reports.marginal_plots import MOST_MARGINALS, draw_marginals, furthest_off
from bayesgauge.reports.posterior_plots import posterior
from bayesgauge.reports.subject import Judged, Subject, checks_of, reference_of, regression_of

type Drawing = Callable[[Figure], object]

_RANKS_SHOWN = 3


def _alone[Result](plot: Callable[..., object], result: Result, when: object) -> Drawing | None:
    return (lambda figure: plot(result, ax=figure.add_subplot())) if when else None


def estimates(result: Judged) -> Drawing | None:
    return _alone(estimate_plots.estimates, result, when=estimate_plots.with_estimates(result))


def errors(result: Judged) -> Drawing | None:
    has_errors = any(len(check.table) for check in checks_of(result).values())
    return _alone(error_plots.errors, result, when=has_errors)


def plane(result: Judged) -> Drawing | None:
    is_plane = regression_of(result.reference) and len(result.reference.names) == 2
    return _alone(posterior, result, when=is_plane)


def fit(result: Judged | Reference) -> Drawing | None:
    return _alone(fit_plots.fit, result, when=regression_of(reference_of(result)))


def evidence(result: Comparison) -> Drawing | None:
    return _alone(evidence_plots.evidence, result, when=result.best is not None)


def sensitivity(found: Sensitivity) -> Drawing | None:
    has_lines = len(found.log_evidence.columns) > 1 and len(found.log_evidence.dropna())
    return _alone(evidence_plots.sensitivity, found, when=has_lines)


def marginals(result: Judged) -> Drawing | None:
    if not result.reference.parts.marginal:
        return None
    subject = Subject.of(result, None)
    indices = furthest_off(subject, estimate_plots.worst_names(result))[:MOST_MARGINALS]
    return partial(draw_marginals, subject, indices)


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
    names = check.diagnostics["r_hat"].fillna(np.inf).nlargest(_RANKS_SHOWN).index
    return partial(chain_ranks, {n: draws.theta[..., truth.layout.names.index(n)] for n in names})


def costs(result: Benchmark, problem: str) -> Drawing:
    def draw(figure: Figure) -> None:
        both = halves(figure, 2, 3.2 + 0.12 * len(result.runs.index.unique("method")))
        for cost, ax in zip(("seconds", "evaluations"), both, strict=True):
            result.plot(problem, cost, ax=ax).set_title("")

    return draw
