"""Predictions from draws and from weighted points, and the form that all predictions take."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesgauge.draws import DrawsLike, read_draws
from bayesgauge.support.threads import map_on_threads
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import Table, fraction
from bayesgauge_models.core.batches import batches
from bayesgauge_models.core.capabilities import predictor_of
from bayesgauge_models.core.distributions import Average, Predictive
from bayesgauge_models.core.predictor import Predictor

if TYPE_CHECKING:
    import xarray as xr

_SCORES = np.linspace(-4.5, 4.5, 361)
_BINS = 8192


def predict(
    draws: DrawsLike,
    model: AnyModel,
    X_new: Table | None = None,
    *,
    prob: float = 0.95,
    noise: bool = True,
) -> xr.Dataset:
    """Predict from any draws of a built-in model, as ``Reference.predict`` does from the truth.

    Parameters
    ----------
    draws
        In any form that ``check`` takes. Weights that come with them are used.
    X_new, prob, noise
        As in ``Reference.predict``.

    Returns
    -------
    xarray.Dataset
        ``mean``, ``sd``, ``lower`` and ``upper``, each of shape (rows,).

    Examples
    --------
    >>> model = bg.LinearRegression([0, 1, 2], [1, 3, 5], noise_var=1, prior_var=100)
    >>> draws = bg.reference(model).sample(random_seed=1)
    >>> bg.predict(draws, model, [1.0])["mean"].values.round(1)
    array([3.])
    """
    tails, model = interval_tails(prob), snapshot(model)
    predictor = predictor_of(model, X_new)
    read = read_draws(draws, model.layout, [*model.layout.columns, *model.derived_names])
    if not np.isfinite(read.flat).all() or not np.isfinite(read.mean(read.flat)).all():
        raise ValueError("The draws hold NaN or infinite values, so nothing can be predicted.")
    v, parts = predictor.coordinates(read.flat), []
    shares = np.full(read.count, 1 / read.count) if read.weights is None else read.weights
    for rows in batches(len(predictor), cells_each=read.count):
        curve = predictor.inverse_link(predictor[rows].linear(v))
        if noise and predictor.outcome:
            outcomes = Average.of_frozen(shares, predictor.outcome(curve, read.flat))
            parts.append(summarise(outcomes, tails))
        else:
            parts.append(np.vstack([read.mean(curve), read.sd(curve), read.quantile(curve, tails)]))
    return as_dataset(parts, prob, predictor.plug_in)


@dataclass(frozen=True, eq=False)
class SampledCurve:
    """The distribution of the curve at each row, held as quantiles of its linear predictor."""

    mean: np.ndarray
    sd: np.ndarray
    z_quantiles: np.ndarray  # (rows, scores)
    inverse_link: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of(cls, predictor: Predictor, v: np.ndarray, weights: np.ndarray) -> SampledCurve:
        def summarise_row(row: int) -> np.ndarray:
            z = predictor.linear.rows(row)(v)
            curve = predictor.inverse_link(z)
            mean = weights @ curve
            sd = np.sqrt(weights @ np.square(curve - mean))
            return np.concatenate([[mean, sd], _binned_quantiles(z, weights)])

        summary = np.array(map_on_threads(summarise_row, range(len(predictor))))
        return cls(summary[:, 0], summary[:, 1], summary[:, 2:], predictor.inverse_link)

    def ppf(self, q: float) -> np.ndarray:
        z = [np.interp(special.ndtri(q), _SCORES, row) for row in self.z_quantiles]
        return self.inverse_link(np.array(z))

    def cdf(self, x: np.ndarray) -> np.ndarray:
        rows = zip(x, self.inverse_link(self.z_quantiles), strict=True)
        return special.ndtr([np.interp(at, knots, _SCORES) for at, knots in rows])


def _binned_quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Quantiles from a fine histogram, which is far quicker than sorting."""
    edges, width = np.linspace(values.min(), values.max(), _BINS + 1, retstep=True)
    bins = np.minimum(((values - edges[0]) / (width or 1.0)).astype(np.intp), _BINS - 1)
    cumulative = np.append(0.0, np.cumsum(np.bincount(bins, weights, minlength=_BINS)))
    return np.interp(special.ndtr(_SCORES), cumulative, edges)


def interval_tails(prob: float) -> tuple[float, float]:
    outside = (1 - fraction("prob", prob)) / 2
    return outside, 1 - outside


def summarise(predictive: Predictive, tails: tuple[float, float]) -> np.ndarray:
    return np.vstack([predictive.mean, predictive.sd, *map(predictive.ppf, tails)])


def as_dataset(
    summaries: Iterable[np.ndarray], prob: float, plug_in: np.ndarray | None = None
) -> xr.Dataset:
    """Join the summaries of consecutive batches of rows."""
    import xarray as xr

    columns = dict(zip(("mean", "sd", "lower", "upper"), np.hstack([*summaries]), strict=True))
    if plug_in is not None:
        columns["plug_in"] = plug_in
    variables = {name: ("row", values) for name, values in columns.items()}
    return xr.Dataset(variables, attrs={"prob": prob})
