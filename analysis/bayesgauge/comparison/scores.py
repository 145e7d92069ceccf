"""What is worked out for each model in a comparison, beside its evidence."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from bayesgauge.errors import ConvergenceError
from bayesgauge.predictions import row_blocks
from bayesgauge.references.reference import Reference
from bayesgauge_models.base import Model
from bayesgauge_models.coin import log_binomial_coefficient
from bayesgauge_models.linear import LinearRegression
from bayesgauge_models.logistic import LogisticRegression
from bayesgauge_models.prior import LOG_2PI

_PSIS_DRAWS = 1000
UNRELIABLE_PARETO_K = 0.7


def laplace_log_evidence(model: Any) -> float:
    """Laplace's estimate, as ``bg.laplace`` gives it. Regressions get there without PyMC."""
    if isinstance(model, LinearRegression):
        return model._posterior.laplace_log_evidence()
    if isinstance(model, LogisticRegression):
        mode, precision = model._peak
        height = model._fitted_log_likelihood() + model._frame.log_prior(mode)
        return float(height + (len(mode) * LOG_2PI - np.linalg.slogdet(precision)[1]) / 2)
    from bayesgauge.methods.laplace import laplace

    try:
        return float(laplace(model, draws=1)["fit"]["log_evidence"])
    except ConvergenceError:
        return np.nan


def leave_one_out(reference: Reference) -> dict[str, Any]:
    """The sum over rows of log p(y_i | the other rows), its standard error and its method."""
    model, pareto_k = reference.model, np.nan
    if isinstance(model, LinearRegression):
        fitted = model._predictor()
        blocks = row_blocks(len(model.y), cells_per_row=500)
        pointwise = np.concatenate(
            [model._posterior.leave_one_out(fitted.rows(rows), model.y[rows]) for rows in blocks]
        )
    elif isinstance(model, Model) and not isinstance(model, LogisticRegression):
        pointwise = np.array([reference.log_evidence])  # one observation leaves only the prior
    else:
        pointwise, pareto_k = _psis(reference)
    return {
        "loo": float(pointwise.sum()),
        "loo_se": float(np.sqrt(len(pointwise) * pointwise.var())),
        "loo_method": "exact" if np.isnan(pareto_k) else "PSIS",
        "pareto_k": pareto_k,
    }


def _psis(reference: Reference) -> tuple[np.ndarray, float]:
    import arviz as az

    model, draws = reference.model, reference.sample(_PSIS_DRAWS, random_seed=0)
    pointwise, shapes = [], []
    for log_likelihood in _log_likelihoods(model, draws):
        tree = az.from_dict({"log_likelihood": {"y": log_likelihood}})
        tree["posterior"] = draws["posterior"]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a high Pareto k is reported in the comparison
            found = az.loo(tree, pointwise=True, reff=1.0)
        pointwise.append(found.elpd_i.values.ravel())
        shapes.append(float(found.pareto_k.max()))
    return np.concatenate(pointwise), max(shapes)


def _log_likelihoods(model: Any, draws: Any) -> Any:
    """Yield (chain, draw, rows) for one block of rows after another."""
    if not isinstance(model, LogisticRegression):
        import pymc as pm

        found = pm.compute_log_likelihood(
            draws, model=model, extend_inferencedata=False, progressbar=False
        )
        for values in found.data_vars.values():
            yield values.values.reshape(*values.shape[:2], -1)
        return
    v, fitted = model._frame.weights.inverse(draws["posterior"]["w"].values), model._predictor()
    for rows in row_blocks(len(model.y), cells_per_row=4 * _PSIS_DRAWS):
        z, y, trials = fitted.rows(rows)(v), model.y[rows], model.trials[rows]
        log_f = model._link.log_probability
        yield log_binomial_coefficient(trials, y) + y * log_f(z) + (trials - y) * log_f(-z)


def observations(model: Any) -> tuple[bool, np.ndarray]:
    """Whether the outcomes are discrete, and their values, one row for each."""
    if isinstance(model, Model):
        return not isinstance(model, LinearRegression), model._observations()
    observed = [np.ravel(model.rvs_to_values[rv].eval()) for rv in model.observed_RVs]
    if not observed:
        raise ValueError("A PyMC model with no observed variable has no evidence to compare.")
    is_discrete = all(rv.dtype.startswith(("int", "bool")) for rv in model.observed_RVs)
    return is_discrete, np.concatenate(observed)[:, None]
