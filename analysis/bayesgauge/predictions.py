"""Predictions from draws, and the form that all predictions take."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bayesgauge.draws import read_draws
from bayesgauge_models.arguments import fraction
from bayesgauge_models.base import Model
from bayesgauge_models.gaussian.mixture import Mixture
from bayesgauge_models.linear import LinearRegression
from bayesgauge_models.logistic import LogisticRegression
from bayesgauge_models.regression import Regression

if TYPE_CHECKING:
    import xarray as xr

_CELLS_AT_ONCE = 2_000_000


class Predictive(Protocol):
    """One distribution for each row. Everything has shape (rows,)."""

    @property
    def mean(self) -> np.ndarray: ...
    @property
    def sd(self) -> np.ndarray: ...
    def cdf(self, x: Any, /) -> np.ndarray: ...
    def ppf(self, q: float, /) -> np.ndarray: ...


def predict(
    draws: Any, model: Model, X_new: Any = None, *, prob: float = 0.95, noise: bool = True
) -> xr.Dataset:
    """Predict from any draws of a built-in model, as ``Reference.predict`` does from the truth.

    Returns ``mean``, ``sd``, ``lower`` and ``upper``, each of shape (rows,).

    >>> model = bg.LinearRegression([0, 1, 2], [1, 3, 5], noise_var=1, prior_var=100)
    >>> draws = bg.reference(model).sample(random_seed=1)
    >>> bg.predict(draws, model, [1.0])["mean"].values.round(1)
    array([3.])
    """
    tails = interval_tails(prob)
    require_predictions(model)
    theta = read_draws(draws, model._layout).theta.reshape(-1, model._layout.size)
    if not np.isfinite(theta).all():
        raise ValueError("The draws hold NaN or infinite values, so nothing can be predicted.")
    curves = Curves(model, X_new)
    parts = []
    for rows in row_blocks(curves.rows, len(theta)):
        values = curves(theta, rows).T
        if noise and isinstance(model, LinearRegression):
            scale = np.broadcast_to(np.sqrt(model._split(theta)[1]), values.shape)
            mixture = Mixture(np.full(len(theta), 1 / len(theta)), values, scale, np.inf)
            parts.append(summarise(mixture, tails))
        else:
            spread = values.mean(axis=1), values.std(axis=1)
            parts.append(np.vstack([*spread, np.quantile(values, tails, axis=1)]))
    return as_dataset(np.hstack(parts), prob, model, X_new)


class Curves:
    """What each draw predicts: the mean of y, or the probability of the positive class."""

    def __init__(self, model: Model, X_new: Any) -> None:
        self._model = model
        self._predictor = model._predictor(X_new) if isinstance(model, Regression) else None
        self.rows = 1 if self._predictor is None else len(self._predictor.offset)

    def __call__(self, theta: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        """Return shape (draws, rows)."""
        model, predictor = self._model, self._predictor
        if predictor is None or not isinstance(model, Regression):
            return theta
        v = model._frame.weights.inverse(theta[:, : model.prior.basis.size])
        z = predictor.rows(rows)(v)
        return model._link.probability(z) if isinstance(model, LogisticRegression) else z


def require_predictions(model: Any) -> None:
    if not isinstance(model, Model):
        raise ValueError(
            "Predictions need one of the built-in models. For your own PyMC model, use "
            "pm.sample_posterior_predictive."
        )


def interval_tails(prob: float) -> tuple[float, float]:
    outside = (1 - fraction("prob", prob)) / 2
    return outside, 1 - outside


def row_blocks(rows: int, cells_per_row: int) -> list[slice]:
    at_once = max(1, _CELLS_AT_ONCE // cells_per_row)
    return [slice(start, start + at_once) for start in range(0, rows, at_once)]


def summarise(predictive: Predictive, tails: tuple[float, float]) -> np.ndarray:
    return np.vstack([predictive.mean, predictive.sd, *map(predictive.ppf, tails)])


def as_dataset(summary: np.ndarray, prob: float, model: Any, X_new: Any) -> xr.Dataset:
    import xarray as xr

    columns = dict(zip(("mean", "sd", "lower", "upper"), summary, strict=True))
    if isinstance(model, LogisticRegression):
        columns["plug_in"] = model._link.probability(model._predictor(X_new)(model._peak[0]))
    variables = {name: ("row", values) for name, values in columns.items()}
    return xr.Dataset(variables, attrs={"prob": prob})
