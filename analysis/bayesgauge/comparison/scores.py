"""What is worked out for each model in a comparison, beside its evidence."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesgauge.comparison.group_effects import integrated_log_likelihood
from bayesgauge.references.parts import Parts
from bayesgauge.support.display import number
from bayesgauge.support.errors import ConvergenceError
from bayesgauge_models.core.capabilities import HasClosedForm, HasData
from bayesgauge_models.core.snapshot import Snapshot

# Jeffreys called a Bayes factor under 3 "not worth more than a bare mention".
NEAR_TIE = float(np.log(3))
_UNRELIABLE_PARETO_K = 0.7
_PSIS_DRAWS = 4000
_PSIS_TAIL = 200  # PSIS fits the largest 3 √draws of the weights


class LeaveOneOut(NamedTuple):
    """log p(yᵢ | the other rows) for each row, or else the reason why that is withheld."""

    pointwise: np.ndarray | None
    method: str = "none"
    pareto_k: float = np.nan
    reason: str = ""

    @property
    def columns(self) -> dict[str, float | str]:
        terms = np.array([np.nan]) if self.pointwise is None else self.pointwise
        return {
            "loo": float(terms.sum()),
            "loo_se": float(np.sqrt(len(terms) * terms.var())),
            "loo_method": self.method,
            "pareto_k": self.pareto_k,
        }


def bayes_factor_in_words(log_factor: float) -> str:
    return number(np.exp(log_factor)) if log_factor < np.log(1e100) else "over 1e100"


def laplace_log_evidence(model: Snapshot, truth: Parts) -> float:
    """Laplace's estimate, as ``bg.laplace`` gives it, or NaN if there is no useful peak.

    A peak is of no use if it misjudges the mass by enough to decide a comparison, as one in a
    funnel does. The built-in regressions have none such.
    """
    if isinstance(model, HasClosedForm) and (known := model.laplace_log_evidence()) is not None:
        return known
    from bayesgauge.methods.laplace import laplace

    try:
        estimate = float(laplace(model, draws=1)["fit"]["log_evidence"])
    except ConvergenceError:
        return np.nan
    return estimate if abs(estimate - truth.log_evidence) < NEAR_TIE else np.nan


def leave_one_out(model: Snapshot | None, truth: Parts) -> LeaveOneOut:
    if model is None:
        return LeaveOneOut(None, reason="its reference lacks the model, or some of its parameters")
    if not isinstance(model, HasData):
        return LeaveOneOut(None)
    if model.unlisted_rows is not None:
        return LeaveOneOut(None, reason="a pm.Potential may hold rows, which cannot be left out")
    if (exact := model.exact_leave_one_out()) is not None:
        return LeaveOneOut(exact, "exact")
    theta = truth.draws(_PSIS_DRAWS, np.random.default_rng(0))
    found = _by_psis(model.pointwise_log_likelihood(theta), "PSIS")
    if found.pointwise is None:
        with np.errstate(all="ignore"):
            integrated = integrated_log_likelihood(model, theta)
        if integrated is not None and np.isfinite(integrated).all():
            return _by_psis([integrated], "integrated PSIS")
    return found


def _by_psis(batches: Iterable[np.ndarray], method: str) -> LeaveOneOut:
    pointwise, shapes = np.hstack([_psis(terms.T) for terms in batches])
    if (pareto_k := float(shapes.max())) <= _UNRELIABLE_PARETO_K:
        return LeaveOneOut(pointwise, method, pareto_k)
    reason = f"Pareto k is over {_UNRELIABLE_PARETO_K}, so importance sampling is unreliable"
    return LeaveOneOut(None, method, pareto_k, reason)


def loo_differences(found: Mapping[Hashable, LeaveOneOut]) -> np.ndarray:
    """Return (2, models): each score less the highest, and its standard error, row by row."""
    known = [each.pointwise for each in found.values() if each.pointwise is not None]
    highest = max(known, key=np.sum, default=None)
    gaps = [np.nan if e.pointwise is None else e.pointwise - highest for e in found.values()]
    return np.transpose([(np.sum(gap), np.sqrt(np.size(gap) * np.var(gap))) for gap in gaps])


def of_the_same_rows(found: Mapping[Hashable, LeaveOneOut]) -> dict[Hashable, LeaveOneOut]:
    """Withhold those that leave out larger pieces than others do, as a multivariate one may."""
    rows = {name: len(each.pointwise) for name, each in found.items() if each.pointwise is not None}
    coarser = LeaveOneOut(None, reason="it leaves out several values at a time, and others do not")
    return {**found, **{name: coarser for name in rows if rows[name] < max(rows.values())}}


def _psis(log_likelihood: np.ndarray) -> np.ndarray:
    """From (rows, draws) to each row's leave-one-out log density, and its Pareto k."""
    from arviz_stats.base import array_stats

    log_weights = special.log_softmax(-log_likelihood, axis=1)
    shapes = np.zeros(len(log_likelihood))
    # A row that the parameters do not affect has equal weights, with no tail to smooth.
    largest = np.partition(log_weights, -_PSIS_TAIL, axis=1)[:, -_PSIS_TAIL:]
    if (has_tail := np.ptp(largest, axis=1) > 1e-9).any():
        with np.errstate(all="ignore"):
            # ArviZ takes the log likelihood, and negates it.
            log_weights[has_tail], shapes[has_tail] = array_stats.psislw(log_likelihood[has_tail])
    return np.array([special.logsumexp(log_weights + log_likelihood, axis=1), shapes])
