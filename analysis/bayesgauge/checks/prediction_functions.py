"""Errors in predictions and in the ends of their 95% intervals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from bayesgauge.checks.functions import Evaluate, Functions, Points
from bayesgauge.checks.measurement import Measurement, measure, wilson_interval
from bayesgauge.draws import Draws
from bayesgauge.references.predictions import count_rows, points_for, predictor_for
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import positions
from bayesgauge_models.core.arguments import Table, fraction
from bayesgauge_models.core.limits import MAX_DRAWN_VALUES, require_at_most
from bayesgauge_models.core.predictor import Predictor

MAX_PREDICTION_ROWS = 2_000
_TAIL = 0.025
_LEVELS = {"lower": _TAIL, "upper": 1 - _TAIL}


class PredictionTests:
    """With ``probability_tolerance``, errors are differences of probabilities, not in sds."""

    def __init__(
        self, reference: Reference, at: Table, probability_tolerance: float | None
    ) -> None:
        truth, self.probability_tolerance = reference.parts, probability_tolerance
        model = truth.require_model()
        predictor = predictor_for(model, at)
        if not truth.holds_model:
            raise ValueError("Predictions need all the parameters: leave out var_names.")
        self._truth, self._sample = truth, points_for(truth, predictor)
        self._points, self._columns = (
            Points(self._sample.theta, truth),
            positions(model.layout, truth.layout),
        )
        self._curves: WeakKeyDictionary[Points, np.ndarray] = WeakKeyDictionary()
        rows = np.arange(count_rows(predictor, self._sample.theta))
        require_at_most("rows in at", len(rows), MAX_PREDICTION_ROWS, "Pass fewer.")
        curve = reference.predict(at, prob=1 - 2 * _TAIL, noise=False)
        has_formula = isinstance(predictor, Predictor) and predictor.outcome is not None
        is_probability = not has_formula and getattr(predictor, "is_probability", True)
        if probability_tolerance is None:
            # Where a prediction is certain to the last digit, an error in sds means nothing.
            sd, mean = curve["sd"].values, curve["mean"].values
            rows = rows[(sd > 1e-9 * np.abs(mean) + 1e-100) & np.isfinite(sd)]
            if not len(rows):
                raise ValueError(
                    "No prediction at these rows has a finite, non-zero sd to measure errors in. "
                    "For probabilities, give probability_tolerance."
                )
        elif fraction("probability_tolerance", probability_tolerance) and not is_probability:
            raise ValueError(
                "probability_tolerance is for models that predict a probability. "
                "For regression, use tolerance."
            )
        self._rows, self._predictor, self._curve = rows, predictor, curve.isel(row=rows)

        mean, sd = self._curve["mean"].values, self._curve["sd"].values
        labels = [f"mean prediction at row {row}" for row in rows]
        self._means = self._with_errors(
            Functions("prediction", labels, self._evaluate, mean, sd, 0 * sd, 0 * sd)
        )
        if probability_tolerance is not None:
            self._functions = [replace(self._means, unit=np.ones(len(rows)))]
            self._errors_of_ends = {side: self._error_of_end(side) for side in _LEVELS}
            return
        self._functions = [self._means, *map(self._curve_past, _LEVELS)]
        if has_formula:
            new = reference.predict(at, prob=1 - 2 * _TAIL, noise=True).isel(row=rows)
            self._functions += [self._outcome_past(side, new[side].values) for side in _LEVELS]

    def measure(self, points: Points, draws: Draws) -> list[Measurement]:
        points = Points(points.theta[:, self._columns], self._truth)
        found = [part for each in self._functions for part in measure(each, points, draws)]
        if self.probability_tolerance is None:
            return found
        return [*found, *(part for side in _LEVELS for part in self._ends(side, points, draws))]

    def _evaluate(self, points: Points, at: slice) -> np.ndarray:
        if isinstance(self._predictor, Predictor):
            return self._predictor[self._rows[at]].curve(points.theta)
        if points not in self._curves:  # a declared model gives all its rows at once
            cells = len(points.theta) * len(self._rows)
            require_at_most("values (draws x rows)", cells, MAX_DRAWN_VALUES, "Pass fewer rows.")
            self._curves[points] = self._predictor.curve(points.theta)[:, self._rows]
        return self._curves[points][:, at]

    def _with_errors(self, functions: Functions) -> Functions:
        """Add the reference's errors. Unless it is exact, its points give the true means too."""
        truth = self._truth
        bound = (
            truth.errors[self._columns].max() if truth.allowed_bias is None else truth.allowed_bias
        )
        functions = replace(functions, bound=bound * functions.sd)
        if truth.has_exact_marginals:
            return functions
        return functions.on_sample(self._sample, self._points)

    def _shares(self, labels: list[str], evaluate: Evaluate) -> Functions:
        share = np.full(len(labels), _TAIL)
        sd = np.sqrt(share * (1 - share))
        functions = Functions("tail", labels, evaluate, share, sd, 0 * sd, 0 * sd)
        return self._with_errors(replace(functions, underlying=self._evaluate))

    def _curve_past(self, side: str) -> Functions:
        end = self._curve[side].values
        return self._shares(
            [f"share past the {side} end of the interval at row {row}" for row in self._rows],
            lambda points, at: 1.0 * ((self._evaluate(points, at) < end[at]) == (side == "lower")),
        )

    def _outcome_past(self, side: str, end: np.ndarray) -> Functions:
        def past(points: Points, at: slice) -> np.ndarray:
            assert isinstance(self._predictor, Predictor)
            assert self._predictor.outcome is not None
            below = self._predictor.outcome(self._evaluate(points, at), points.theta).cdf(end[at])
            return below if side == "lower" else 1 - below

        labels = [
            f"share of new observations past the {side} end at row {row}" for row in self._rows
        ]
        shares = self._shares(labels, past)
        # For counts, the share at or past an end is seldom just 2.5%.
        return replace(shares, sd=np.maximum(shares.sd, np.sqrt(shares.mean * (1 - shares.mean))))

    def _error_of_end(self, side: str) -> np.ndarray:
        """The standard error of the true end: that of the share past it, over the density."""
        points, step = self._points, _TAIL / 5
        weights = self._sample.weights
        levels = [_LEVELS[side] - step, _LEVELS[side] + step]
        below, above = np.hstack(
            [
                np.quantile(
                    self._evaluate(points, at), levels, 0, weights=weights, method="inverted_cdf"
                )
                for at in self._means.batches(len(points.theta))
            ]
        )
        return self._curve_past(side).standard_error * (above - below) / (2 * step)

    def _ends(self, side: str, points: Points, draws: Draws) -> Iterator[Measurement]:
        """The errors of one end. The confidence interval of each is a pair of order statistics."""
        level = _LEVELS[side]
        # A table of quantiles is kept, so that many rows do not hold every draw in memory.
        grid = special.expit(special.logit(level) + np.linspace(-6, 6, 601))
        for at in self._means.batches(draws.count):
            values = self._evaluate(points, at)
            estimate = draws.quantile(values, level)
            ess, series_ess = np.minimum(
                draws.effective_sizes(1.0 * (values < estimate)), draws.effective_sizes(values)
            )
            yield Measurement(
                "interval end",
                [f"{side} end of the 95% interval at row {row}" for row in self._rows[at]],
                *(estimate, self._curve[side].values[at], np.ones(len(ess)), ess, series_ess),
                *(self._means.bound[at], self._errors_of_ends[side][at]),
                partial(_half_widths, level, grid, draws.quantile(values, grid).T, estimate, ess),
            )


def _half_widths(
    level: float,
    grid: np.ndarray,
    quantiles: np.ndarray,
    estimate: np.ndarray,
    ess: np.ndarray,
    z: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    low, high = (
        np.array([np.interp(q, grid, row, 0, 1) for q, row in zip(ends, quantiles, strict=True)])
        for ends in wilson_interval(np.full(len(ess), level), ess, z)
    )
    return estimate - low, high - estimate
