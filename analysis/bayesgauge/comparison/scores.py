"""What is worked out for each model in a comparison, beside its evidence."""

from __future__ import annotations

import numpy as np
from scipy import special

from bayesgauge.errors import ConvergenceError
from bayesgauge.references.parts import Parts
from bayesgauge_models.snapshot import Observed, Snapshot

UNRELIABLE_PARETO_K = 0.7
_PSIS_DRAWS = 4000
_PSIS_TAIL = 200  # PSIS fits the largest 3 √draws of the weights


def laplace_log_evidence(model: Snapshot) -> float:
    """Laplace's estimate, as ``bg.laplace`` gives it, or NaN if there is no peak."""
    if (known := model.laplace_log_evidence()) is not None:
        return known
    from bayesgauge.methods.laplace import laplace

    try:
        return float(laplace(model, draws=1)["fit"]["log_evidence"])
    except ConvergenceError:
        return np.nan


def leave_one_out(model: Snapshot, truth: Parts) -> dict[str, float | str]:
    """The sum over rows of log p(yᵢ | the other rows), its standard error and its method."""
    if not model.has_known_data:
        return {"loo": np.nan, "loo_se": np.nan, "loo_method": "none", "pareto_k": np.nan}
    pointwise, method, pareto_k = model.exact_leave_one_out(), "exact", np.nan
    if pointwise is None:
        theta = truth.draws(_PSIS_DRAWS, np.random.default_rng(0))
        found = [_psis(terms.T) for terms in model.pointwise_log_likelihood(theta)]
        (pointwise, shapes), method = np.hstack(found), "PSIS"
        pareto_k = float(shapes.max())
    return {
        "loo": float(pointwise.sum()),
        "loo_se": float(np.sqrt(len(pointwise) * pointwise.var())),
        "loo_method": method,
        "pareto_k": pareto_k,
    }


def _psis(log_likelihood: np.ndarray) -> np.ndarray:
    """From (rows, draws) to each row's leave-one-out log density, and its Pareto k."""
    from arviz_stats.base import array_stats

    log_weights, shapes = (
        special.log_softmax(-log_likelihood, axis=1),
        np.zeros(len(log_likelihood)),
    )
    # A row that the parameters do not affect has equal weights, with no tail to smooth.
    largest = np.partition(log_weights, -_PSIS_TAIL, axis=1)[:, -_PSIS_TAIL:]
    if (has_tail := np.ptp(largest, axis=1) > 1e-9).any():
        with np.errstate(all="ignore"):
            # ArviZ takes the log likelihood, and negates it.
            log_weights[has_tail], shapes[has_tail] = array_stats.psislw(log_likelihood[has_tail])
    return np.array([special.logsumexp(log_weights + log_likelihood, axis=1), shapes])


def difference_in_observations(first: list[Observed], second: list[Observed]) -> str | None:
    """Say how two models' observations differ, if they do. The variables' order is no matter."""
    rows = [sum(each.values.size for each in variables) for variables in (first, second)]
    if rows[0] != rows[1]:
        return f"they have {rows[0]:,} and {rows[1]:,} rows (were different rows dropped?)"
    cause = "their outcomes differ (was one transformed, reordered or recoded?)"
    for key in (lambda each: 0, lambda each: each.values.ravel().tolist()):
        (values, is_discrete, trials), (other, other_is_discrete, other_trials) = (
            np.hstack([_columns(each) for each in sorted(variables, key=key)])
            for variables in (first, second)
        )
        if np.array_equal(values, other) and not np.any(abs(trials - other_trials) > 0):
            if np.array_equal(is_discrete, other_is_discrete):
                return None
            cause = "one gives them a probability and the other a density"
    return cause


def _columns(observed: Observed) -> np.ndarray:
    trials = np.nan if observed.trials is None else observed.trials
    return np.array(
        np.broadcast_arrays(observed.values.ravel(), observed.is_discrete, trials), float
    )
