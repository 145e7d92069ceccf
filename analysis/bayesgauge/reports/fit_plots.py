"""A regression's predictions, drawn over its data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from bayesgauge.predictions import Curves
from bayesgauge.references.reference import Reference
from bayesgauge.reports.canvas import Subject, axes, colours, finish, plain, spaced
from bayesgauge_models.logistic import LogisticRegression
from bayesgauge_models.regression import Regression

_MAX_POINTS = 2000
_DRAWS_FOR_BANDS = 4000


def fit(source: Any, draws: Any = None, *, ax: Any = None) -> Any:
    """Draw the data with the true predictions and their 95% bands.

    One feature gives a curve, with each method's own band dashed. Two features and two classes
    give ``boundaries``. Anything else gives outcomes against predictions.

    >>> cars = bg.example_data("cars").dropna()
    >>> ax = bg.plots.fit(bg.PolynomialRegression(cars["horsepower"], cars["mpg"], 2))
    """
    subject = Subject.of(source, draws)
    model = subject.reference.model
    if not isinstance(model, Regression):
        raise ValueError("Only a built-in regression has a fit to draw. Use plots.marginals.")
    if _is_planar(model):
        return _boundaries(subject, axes(ax), lines=12)
    if len(model._coding.columns) == 1 and not model._coding.levels:
        return _curve(subject, model, axes(ax))
    return _against_outcomes(subject.reference, model, axes(ax))


def boundaries(source: Any, draws: Any = None, *, lines: int = 25, ax: Any = None) -> Any:
    """Draw the decision boundaries of the MAP and of ``lines`` draws, over the predictive map.

    The model must be logistic with two numeric features. ``draws`` may be from the prior.

    >>> model = bg.LogisticRegression([[0, 1], [1, 0], [2, 2], [1, 3]], [0, 0, 1, 1])
    >>> ax = bg.plots.boundaries(model, model.sample_prior(10, random_seed=1))
    """
    subject = Subject.of(source, draws)
    if not _is_planar(subject.reference.model):
        raise ValueError("Boundaries need a logistic regression on two numeric features.")
    return _boundaries(subject, axes(ax), lines)


def _is_planar(model: Any) -> bool:
    is_logistic = isinstance(model, LogisticRegression)
    return is_logistic and len(model._coding.columns) == 2 and not model._coding.levels


def _outcomes(model: Regression) -> np.ndarray:
    return model.y / model.trials if isinstance(model, LogisticRegression) else model.y


def _outcome_label(model: Regression) -> str:
    positive = getattr(model, "positive", None)
    return plain(model.target if positive is None else f"P({model.target} = {positive})")


def _span(model: Regression, column: str, count: int) -> np.ndarray:
    low, high = model._table[column].min(), model._table[column].max()
    # A formula may be undefined outside the data, as log(x) is.
    margin = 0.0 if hasattr(model._coding, "formula") else 0.06 * (high - low) or 1.0
    return np.linspace(low - margin, high + margin, count)


def _curve(subject: Subject, model: Regression, ax: Any) -> Any:
    [column] = model._coding.columns
    x = _span(model, column, 120)
    if not isinstance(model, LogisticRegression):
        new = subject.reference.predict({column: x})
        ax.fill_between(
            x, new["lower"], new["upper"], color="0.91", label="95% of new observations"
        )
    curve = subject.reference.predict({column: x}, noise=False)
    ax.fill_between(x, curve["lower"], curve["upper"], color="0.75", label="95% for the curve")
    shown = spaced(np.arange(len(model.y)), _MAX_POINTS)
    points = model._table[column].to_numpy()[shown], _outcomes(model)[shown]
    ax.scatter(*points, s=9, color="0.25", alpha=0.6, linewidths=0, rasterized=True)
    ax.plot(x, curve["mean"], color="black", label="true mean")
    if "plug_in" in curve:
        ax.plot(x, curve["plug_in"], color="black", linestyle=":", label="MAP plug-in")
    for name, colour in colours(subject.draws).items():
        values = Curves(model, {column: x})(
            spaced(subject.draws[name], _DRAWS_FOR_BANDS), slice(None)
        )
        low, high = np.quantile(values, [0.025, 0.975], axis=0)
        ax.plot(x, low, color=colour, linestyle="--", linewidth=1, label=plain(name))
        ax.plot(x, high, color=colour, linestyle="--", linewidth=1)
    return finish(ax, xlabel=plain(column), ylabel=_outcome_label(model))


def _boundaries(subject: Subject, ax: Any, lines: int) -> Any:
    reference, model = subject.reference, subject.reference.model
    first, second = model._coding.columns
    x, y = np.meshgrid(_span(model, first, 50), _span(model, second, 50))
    nodes = pd.DataFrame({first: x.ravel(), second: y.ravel()})
    sample = reference._sample
    assert sample is not None
    chosen = sample.first(4096)
    probability = np.average(
        model.probability(sample.theta[chosen], nodes), 0, sample.weights[chosen]
    )
    mesh = ax.pcolormesh(
        x,
        y,
        probability.reshape(x.shape),
        cmap="PuOr_r",
        vmin=-1.0,
        vmax=2.0,
        shading="gouraud",
        rasterized=True,
    )
    bar = ax.figure.colorbar(mesh, ax=ax)
    bar.ax.set_ylim(0, 1)
    finish(bar.ax, ylabel=_outcome_label(model))
    design = model.design(nodes)

    def draw(weights: np.ndarray, label: str, colour: str, width: float) -> None:
        for w in weights:
            z = (design @ w).reshape(x.shape)
            if z.min() < 0 < z.max():
                ax.contour(x, y, z, [0], colors=colour, linewidths=width)
        ax.plot([], [], color=colour, linewidth=width, label=label)

    for name, colour in colours(subject.draws).items():
        draw(spaced(subject.draws[name], lines), plain(name), colour, 0.5)
    draw(model._frame.weights(model._peak[0])[None], "MAP", "black", 2)
    shown = spaced(np.arange(len(model.y)), _MAX_POINTS)
    points = model._table.iloc[shown]
    ax.scatter(
        points[first],
        points[second],
        c=_outcomes(model)[shown],
        cmap="PuOr_r",
        vmin=-0.15,
        vmax=1.25,
        s=45 if len(shown) < 100 else 18,
        edgecolors="white",
        linewidths=0.5,
        zorder=3,
    )
    return finish(ax, xlabel=plain(first), ylabel=plain(second))


def _against_outcomes(reference: Reference, model: Regression, ax: Any) -> Any:
    shown = spaced(np.arange(len(model.y)), 300)
    found, observed = reference.predict(model._table.iloc[shown]), _outcomes(model)[shown]
    order = np.argsort(found["mean"].values)
    mean, lower, upper = (found[name].values[order] for name in ("mean", "lower", "upper"))
    rank = np.arange(len(order))
    ax.vlines(rank, lower, upper, color="0.75", linewidth=1, label="95% interval")
    ax.plot(rank, mean, color="black", label="true mean prediction")
    ax.scatter(
        rank, observed[order], s=9, color="#0072B2", linewidths=0, label="observed", zorder=3
    )
    rows = "rows" if len(shown) == len(model.y) else f"{len(shown)} evenly spaced rows"
    return finish(ax, xlabel=f"{rows}, in order of prediction", ylabel=_outcome_label(model))
