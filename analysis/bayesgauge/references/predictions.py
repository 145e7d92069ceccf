"""Predictions from draws and from weighted points, and the form that all predictions take."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy import special

from bayesgauge.draws import DrawsLike, read_draws
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.parts import Parts
from bayesgauge.references.selection import positions
from bayesgauge.support.threads import map_on_threads
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import Table, fraction
from bayesgauge_models.core.batches import batches
from bayesgauge_models.core.capabilities import CanPredict, HasPyMCForm
from bayesgauge_models.core.distributions import Average, Predictive
from bayesgauge_models.core.limits import MAX_DRAWN_VALUES, require_at_most
from bayesgauge_models.core.predictor import Predictor
from bayesgauge_models.core.snapshot import Snapshot

if TYPE_CHECKING:
    import xarray as xr

_SCORES = np.linspace(-4.5, 4.5, 361)  # normal scores, as far out as the points reach
_BINS = 8192  # of a histogram, so that each is about 0.001 sd wide
_MOST_POINTS, _FEWEST_POINTS, _CELLS = 2**17, 2**12, 2e7
_POINTS_FOR_OUTCOMES = 2**14  # the ends of a 95% interval then err by about 0.02 sd


class DeclaredRows(Protocol):
    """What a model in a modelling language predicts at some rows."""

    is_probability: bool  # and so has no interval for a new outcome

    def curve(self, theta: np.ndarray) -> np.ndarray:
        """Return the mean outcome, as (points, rows)."""

    def outcomes(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return several new outcomes for each point in turn, as (points x repeats, rows)."""


def predictor_for(model: Snapshot, X: Table | None) -> Predictor | DeclaredRows:
    if isinstance(model, CanPredict):
        return model.predictor(X)
    if isinstance(model, HasPyMCForm):
        from bayesgauge.targets.frontends.new_rows import PyMCSnapshot, rows_of

        if isinstance(model, PyMCSnapshot):
            return rows_of(model, X)
    raise ValueError(
        "Predictions need a built-in, PyMC or Bambi model. For any other, write what you want "
        "predicted in quantities=."
    )


def from_reference(truth: Parts, X: Table | None, prob: float, noise: bool) -> xr.Dataset:
    tails, predictor = interval_tails(prob), predictor_for(truth.require_model(), X)
    if isinstance(predictor, Predictor) and truth.predictive:
        each = (summarise(p, tails) for p in truth.predictives(predictor, noise))
        return as_dataset(each, prob, predictor.plug_in)
    sample = points_for(truth, predictor)
    return _from_points(predictor, sample.theta, sample.weights, prob, noise)


def points_for(truth: Parts, predictor: Predictor | DeclaredRows) -> WeightedSample:
    """Return as many of the reference's points as these rows allow, as the model takes them."""
    whole = truth.whole or truth
    if not (whole.sample and whole.holds_model):
        raise ValueError("Predictions need a reference of all the model's parameters.")
    sample, columns = whole.sample(), positions(truth.require_model().layout, whole.layout)
    rows = (
        1 if isinstance(predictor, Predictor) else count_rows(predictor, sample.theta[:1, columns])
    )
    most = int(np.clip(_CELLS / rows, _FEWEST_POINTS, _MOST_POINTS))
    return sample.thinned(most).of_columns(columns)


def count_rows(predictor: Predictor | DeclaredRows, theta: np.ndarray) -> int:
    return predictor.curve(theta[:1]).shape[1]


def predict(
    draws: DrawsLike,
    model: AnyModel,
    X_new: Table | None = None,
    *,
    prob: float = 0.95,
    noise: bool = True,
) -> xr.Dataset:
    """Predict from any draws, as ``Reference.predict`` does from the truth.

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
    interval_tails(prob)
    predictor = predictor_for(model := snapshot(model), X_new)
    read = read_draws(draws, model.layout, [*model.layout.columns, *model.derived.names])
    if not np.isfinite(read.flat).all() or not np.isfinite(read.mean(read.flat)).all():
        raise ValueError("The draws hold NaN or infinite values, so nothing can be predicted.")
    return _from_points(predictor, read.flat, read.weights, prob, noise)


def _from_points(
    predictor: Predictor | DeclaredRows,
    theta: np.ndarray,
    weights: np.ndarray | None,
    prob: float,
    noise: bool,
) -> xr.Dataset:
    tails, parts = interval_tails(prob), []
    if not isinstance(predictor, Predictor):
        return as_dataset([_of_declared(predictor, theta, weights, tails, noise)], prob)
    v = predictor.coordinates(theta)
    shares = np.full(len(theta), 1 / len(theta)) if weights is None else weights
    for rows in batches(len(predictor), cells_each=len(theta)):
        curve = predictor.inverse_link(predictor[rows].linear(v))
        if noise and predictor.outcome:
            outcomes = Average.of_frozen(shares, predictor.outcome(curve, theta))
            parts.append(summarise(outcomes, tails))
        else:
            parts.append(_of_values(curve, weights, tails))
    return as_dataset(parts, prob, predictor.plug_in)


def _of_declared(
    rows: DeclaredRows,
    theta: np.ndarray,
    weights: np.ndarray | None,
    tails: tuple[float, float],
    noise: bool,
) -> np.ndarray:
    """New outcomes are simulated, at points that are resampled by their weights."""
    is_simulated = noise and not rows.is_probability
    cells = count_rows(rows, theta) * (_MOST_POINTS if is_simulated else len(theta))
    require_at_most("values (points x rows)", cells, MAX_DRAWN_VALUES, "Predict fewer at a time.")
    if not is_simulated:
        return _of_values(rows.curve(theta), weights, tails)
    # Evenly spaced Sobol points share their leading digits, so the points are shuffled first.
    rng = np.random.default_rng(0)
    order = rng.permutation(len(theta))
    cumulative = np.cumsum(np.ones(len(theta)) if weights is None else weights[order])
    levels = (np.arange(_POINTS_FOR_OUTCOMES) + 0.5) / _POINTS_FOR_OUTCOMES
    chosen = theta[order[np.searchsorted(cumulative, levels * cumulative[-1])]]
    return _of_values(rows.outcomes(chosen, rng), None, tails, is_tied=True)


def _of_values(
    values: np.ndarray,
    weights: np.ndarray | None,
    tails: tuple[float, float],
    is_tied: bool = False,
) -> np.ndarray:
    """``is_tied`` keeps the ends of an interval of counts whole."""
    mean = np.average(values, axis=0, weights=weights)
    sd = np.sqrt(np.average(np.square(values - mean), axis=0, weights=weights))
    if weights is None and not is_tied:
        return np.vstack([mean, sd, np.quantile(values, tails, axis=0)])
    ends = np.quantile(values, tails, axis=0, weights=weights, method="inverted_cdf")
    return np.vstack([mean, sd, ends])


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
