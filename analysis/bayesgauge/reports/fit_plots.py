"""A regression's predictions, drawn over its data."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.reference import Reference
from bayesgauge.reports.canvas import BLUE, RED, axes, colours, finish, plain
from bayesgauge.reports.subject import Overlay, Source, Subject, reference_of, regression_of, spaced
from bayesgauge_models.binary.margins import HasMargins
from bayesgauge_models.core.arguments import whole_number
from bayesgauge_models.regression import Regression

_MAX_POINTS = 2000
_DRAWS_FOR_BANDS = 4096
_PROBABILITIES = (0.05, 0.25, 0.5, 0.75, 0.95)
_CLASSES = (("o", "#4b2a85"), ("s", "#a5520a"))


def fit(source: Source, draws: Overlay = None, *, ax: Axes | None = None) -> Axes:
    """Draw the data with the true predictions and their 95% bands.

    One feature gives a curve, with each method's own band dashed. Two features and two classes
    give ``boundaries``. Anything else gives outcomes against predictions.

    >>> cars = bg.example_data("cars").dropna()
    >>> ax = bg.plots.fit(bg.PolynomialRegression(cars["horsepower"], cars["mpg"], 2))
    """
    subject = Subject.of(source, draws)
    if (model := regression_of(subject.reference)) is None:
        raise ValueError("Only a regression has a fit to draw. Use plots.marginals.")
    if _is_planar(model):
        return _boundaries(subject, model, axes(ax), lines=12)
    if _is_curve(model):
        return _curve(subject, model, axes(ax))
    return _against_outcomes(subject.reference, model, axes(ax))


def boundaries(
    source: Source, draws: Overlay = None, *, lines: int = 25, ax: Axes | None = None
) -> Axes:
    """Draw the decision boundaries of the MAP and of ``lines`` draws, over the predictive map.

    The model must be logistic with two numeric features. The map is the true posterior's, and is
    labelled so. With ``draws`` from the prior, it is the prior's, and there is no MAP.

    >>> model = bg.LogisticRegression([[0, 1], [1, 0], [2, 2], [1, 3]], [0, 0, 1, 1])
    >>> ax = bg.plots.boundaries(model, model.sample_prior(10, random_seed=1))
    """
    subject = Subject.of(source, draws)
    if (model := regression_of(subject.reference)) is None or not _is_planar(model):
        raise ValueError("Boundaries need a logistic regression on two numeric features.")
    return _boundaries(subject, model, axes(ax), lines)


def curves(
    source: Source, draws: Overlay = None, *, lines: int = 25, ax: Axes | None = None
) -> Axes:
    """Draw the curves of ``lines`` draws over the data, for a regression on one numeric feature.

    Without ``draws``, they are from the true posterior.

    >>> x = np.linspace(-1, 1, 8)
    >>> model = bg.PolynomialRegression(x, np.cos(3 * x), 4, noise_var=0.1)
    >>> ax = bg.plots.curves(model, {"prior": model.sample_prior(random_seed=1)})
    """
    subject, lines = Subject.of(source, draws), whole_number("lines", lines)
    if (model := regression_of(subject.reference)) is None or not _is_curve(model):
        raise ValueError("Curves need a regression on one numeric feature.")
    ax, [column] = axes(ax), model.coding.columns
    x, rng = _span(model, column, 200), np.random.default_rng(0)
    each = subject.draws or {"true posterior": subject.reference.parts.draws(lines, rng)}
    for name, colour in colours(each).items():
        values = model.predictor({column: x}).curve(spaced(each[name], lines))
        first, *_ = ax.plot(x, values.T, color=colour, linewidth=0.8, alpha=0.6)
        first.set_label(plain(name))
    # A prior's curves can swing so far that the data would look flat.
    outcomes = model.plotted_outcomes()[1]
    if reach := 2 * np.ptp(outcomes):
        ax.set_ylim(*np.clip(ax.get_ylim(), outcomes.min() - reach, outcomes.max() + reach))
    return _over_points(model, ax, size=22)


def plug_in(source: Source, *, ax: Axes | None = None) -> Axes:
    """Draw what the MAP alone predicts, dashed, beside the true predictions of all the weights.

    The model is a regression on one numeric feature, or a logistic one on two.

    >>> ax = bg.plots.plug_in(bg.LogisticRegression([1, 2, 3, 4], [0, 1, 0, 1]))
    """
    from bayesgauge.methods.laplace import map_estimate

    reference = reference_of(source)
    if (model := regression_of(reference)) is None or not (_is_curve(model) or _is_planar(model)):
        raise ValueError(
            "This needs a regression on one numeric feature, or a logistic one on two."
        )
    ax, peak = axes(ax), model.layout.flatten(map_estimate(model).expand_dims(["chain", "draw"]))[0]
    sides, nodes = _grid(model)
    predictor = model.predictor(nodes)
    of_map = predictor.curve(peak)
    if _is_planar(model):
        sample = _true_points(reference)
        true = sample.weights @ predictor.curve(sample.theta)
        for values, style, colour, name in (true, "-", "black", "true"), (of_map, "--", RED, "MAP"):
            heights = values.reshape(sides[0].shape)
            found = ax.contour(*sides, heights, _PROBABILITIES, colors=colour, linestyles=style)
            ax.clabel(found, fontsize="small")
            ax.plot([], [], style, color=colour, label=f"{name} probability")
        return _over_classes(model, ax)

    [x], true = sides, reference.predict(nodes)
    if predictor.outcome:
        ax.fill_between(x, true["lower"], true["upper"], color="0.85", label="true 95% of new data")
        ends = np.vstack([predictor.outcome(of_map, peak).ppf(q) for q in (0.025, 0.975)])
        first, _ = ax.plot(x, ends.T, ":", color=RED)
        first.set_label("the MAP's 95%")
    ax.plot(x, true["mean"], color="black", label="true mean")
    ax.plot(x, of_map[0], "--", color=RED, label="MAP")
    return _over_points(model, ax, size=22)


def _is_curve(model: Regression) -> bool:
    return len(model.coding.columns) == 1 and not model.coding.levels


def _is_planar(model: Regression) -> bool:
    """Whether it gives the probability of a class from two numeric features."""
    is_plane = len(model.coding.columns) == 2 and not model.coding.levels
    return is_plane and isinstance(model, HasMargins)


def _span(model: Regression, column: str, count: int) -> np.ndarray:
    low, high = model.table[column].min(), model.table[column].max()
    # A formula may be undefined outside the data, as log(x) is.
    margin = 0.0 if hasattr(model.coding, "formula") else 0.06 * (high - low) or 1.0
    return np.linspace(low - margin, high + margin, count)


def _grid(model: Regression) -> tuple[tuple[np.ndarray, ...], pd.DataFrame]:
    """Return a mesh over the features, and its nodes as rows."""
    columns = model.coding.columns
    sides = np.meshgrid(*(_span(model, column, 50) for column in columns))
    return sides, pd.DataFrame(dict(zip(columns, map(np.ravel, sides), strict=True)))


def _curve(subject: Subject, model: Regression, ax: Axes) -> Axes:
    [column] = model.coding.columns
    x = _span(model, column, 120)
    predictor = model.predictor({column: x})
    if predictor.outcome:
        new = subject.reference.predict({column: x})
        ax.fill_between(x, new["lower"], new["upper"], color="0.91", label="95% of new data")
    curve = subject.reference.predict({column: x}, noise=False)
    ax.fill_between(x, curve["lower"], curve["upper"], color="0.75", label="95% for the curve")
    ax.plot(x, curve["mean"], color="black", label="true mean")
    if "plug_in" in curve:
        ax.plot(x, curve["plug_in"], color="black", linestyle=":", label="MAP plug-in")
    for name, colour in colours(subject.draws).items():
        values = predictor.curve(spaced(subject.draws[name], _DRAWS_FOR_BANDS))
        low, high = np.quantile(values, [0.025, 0.975], axis=0)
        first, _ = ax.plot(x, low, x, high, color=colour, linestyle="--", linewidth=1)
        first.set_label(plain(name))
    return _over_points(model, ax, size=9)


def _over_points(model: Regression, ax: Axes, size: float) -> Axes:
    [column], (target, outcomes) = model.coding.columns, model.plotted_outcomes()
    shown = spaced(np.arange(len(model.y)), _MAX_POINTS)
    points = model.table[column].to_numpy()[shown], outcomes[shown]
    ax.scatter(*points, s=size, color="0.2", alpha=0.7, linewidths=0, rasterized=True, zorder=3)
    return finish(ax, xlabel=plain(column), ylabel=plain(target))


def _boundaries(subject: Subject, model: Regression, ax: Axes, lines: int) -> Axes:
    (x, y), nodes = _grid(model)
    if subject.are_of_prior:
        theta = spaced(np.concatenate(list(subject.draws.values())), _DRAWS_FOR_BANDS)
        sample, whose = WeightedSample.unweighted(theta), "the prior"
    else:
        sample, whose = _true_points(subject.reference), "the true posterior"
    probability = (sample.weights @ model.predictor(nodes).curve(sample.theta)).reshape(x.shape)
    mesh = ax.pcolormesh(x, y, probability, cmap="PuOr_r", shading="gouraud", rasterized=True)
    mesh.set_clim(-1, 2)  # so that only the pale middle of the colours is used
    bar = ax.figure.colorbar(mesh, ax=ax)
    bar.ax.set_ylim(0, 1)
    finish(bar.ax, ylabel=f"{plain(model.plotted_outcomes()[0])}\n{plain(f'under {whose}')}")
    design = model.design(nodes)

    def draw(weights: np.ndarray, label: str, colour: str, width: float) -> None:
        for w in weights:
            z = (design @ w).reshape(x.shape)
            if z.min() < 0 < z.max():
                ax.contour(x, y, z, [0], colors=colour, linewidths=width)
        ax.plot([], [], color=colour, linewidth=width, label=label)

    for name, colour in colours(subject.draws).items():
        draw(spaced(subject.draws[name], lines), plain(name), colour, 0.5)
    if not subject.are_of_prior:
        draw(np.array([model.peak()]), "MAP", "black", 2)
    return _over_classes(model, ax)


def _over_classes(model: Regression, ax: Axes) -> Axes:
    first, second = model.coding.columns
    shown = spaced(np.arange(len(model.y)), _MAX_POINTS)
    points = model.table.iloc[shown]
    size = 45 if len(shown) < 100 else 18
    scatter = partial(ax.scatter, s=size, edgecolors="white", linewidths=0.5, zorder=3)
    outcomes = model.plotted_outcomes()[1][shown]
    if names := model.class_names():
        for outcome, (marker, colour) in enumerate(_CLASSES):
            own, label = points[outcomes == outcome], plain(names[outcome], 20)
            scatter(own[first], own[second], marker=marker, color=colour, label=label)
    else:
        at, label = (points[first], points[second]), "share observed"
        scatter(*at, c=outcomes, cmap="PuOr_r", vmin=-0.15, vmax=1.25, label=label)
    return finish(ax, xlabel=plain(first), ylabel=plain(second))


def _true_points(reference: Reference) -> WeightedSample:
    assert reference.parts.sample is not None
    return reference.parts.sample().thinned(_DRAWS_FOR_BANDS)


def _against_outcomes(reference: Reference, model: Regression, ax: Axes) -> Axes:
    shown, (target, outcomes) = spaced(np.arange(len(model.y)), 300), model.plotted_outcomes()
    found = reference.predict(model.table.iloc[shown])
    order = np.argsort(found["mean"].values)
    mean, lower, upper = (found[name].values[order] for name in ("mean", "lower", "upper"))
    rank = np.arange(len(order))
    ax.vlines(rank, lower, upper, color="0.75", linewidth=1, label="95% interval")
    ax.plot(rank, mean, color="black", label="true mean")
    ax.scatter(rank, outcomes[shown][order], s=9, color=BLUE, lw=0, label="observed", zorder=3)
    rows = "rows" if len(shown) == len(model.y) else f"{len(shown)} evenly spaced rows"
    return finish(ax, xlabel=plain(f"{rows}, in order of prediction"), ylabel=plain(target))
