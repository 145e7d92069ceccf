"""Errors in predictions and in the ends of their 95% intervals."""

from __future__ import annotations

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from bayesgauge.checks.functions import Evaluate, ForEach, Functions, Points, error_bounds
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
        self._points = Points(self._sample.theta, truth)
        self._columns = positions(model.layout, truth.layout)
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
        self._means = self._with_errors(Functions("prediction", labels, self._evaluate, mean, sd))
        self._ends: dict[str, Functions] = {}
        if probability_tolerance is not None:
            self._functions = [replace(self._means, other_unit=1.0)]
            self._ends = {side: self._end(side) for side in _LEVELS}
            return
        self._functions = [self._means, *map(self._curve_past, _LEVELS)]
        if has_formula:
            new = reference.predict(at, prob=1 - 2 * _TAIL, noise=True).isel(row=rows)
            self._functions += [self._outcome_past(side, new[side].values) for side in _LEVELS]

    def measure(self, draws: Draws) -> list[Measurement]:
        points = Points(draws.flat[:, self._columns], self._truth)
        ends = [_measure_end(end, _LEVELS[side], points, draws) for side, end in self._ends.items()]
        return [*(measure(each, points, draws) for each in self._functions), *ends]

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
        bound = error_bounds(self._truth)[self._columns].max()
        functions = replace(functions, bound=bound * functions.sd)
        if self._truth.has_exact_marginals:
            return functions
        return functions.on_sample(self._sample, self._points)

    def _shares(self, labels: list[str], evaluate: Evaluate) -> Functions:
        def of_curve(points: Points, draws: Draws) -> np.ndarray:
            return self._means.summarised(points, draws.effective_sizes)

        sd = np.sqrt(_TAIL * (1 - _TAIL))
        shares = Functions("tail", labels, evaluate, _TAIL, sd, ess_of_quantity=of_curve)
        return self._with_errors(shares)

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

    def _end(self, side: str) -> Functions:
        """The standard error of a true end is that of the share past it, over the density."""
        step, weights = _TAIL / 5, self._sample.weights
        levels = [_LEVELS[side] - step, _LEVELS[side] + step]
        below, above = self._means.summarised(
            self._points,
            lambda x: np.quantile(x, levels, 0, weights=weights, method="inverted_cdf"),
        )
        return Functions(
            "interval end",
            [f"{side} end of the 95% interval at row {row}" for row in self._rows],
            self._evaluate,
            mean=self._curve[side].values,
            sd=1.0,
            bound=self._means.bound,
            standard_error=self._curve_past(side).standard_error * (above - below) / (2 * step),
        )


def _measure_end(ends: Functions, level: float, points: Points, draws: Draws) -> Measurement:
    """The confidence interval of a quantile is a pair of order statistics."""

    def statistics(values: np.ndarray) -> tuple[np.ndarray, ...]:
        end = draws.quantile(values, level)
        of_share = draws.effective_sizes(1.0 * (values < end))
        return end, *np.minimum(of_share, draws.effective_sizes(values))

    estimate, ess, series_ess = ends.summarised(points, statistics)
    # A table of quantiles is kept, so that many rows do not hold every draw in memory.
    grid = special.expit(special.logit(level) + np.linspace(-6, 6, 601))
    table = ends.summarised(points, lambda values: draws.quantile(values, grid)).T

    def half_widths(z: ForEach) -> tuple[np.ndarray, np.ndarray]:
        low, high = (
            np.array([np.interp(q, grid, row, 0, 1) for q, row in zip(shares, table, strict=True)])
            for shares in wilson_interval(level, ess, z)
        )
        return estimate - low, high - estimate

    return Measurement(ends, estimate, ess, series_ess, half_widths)
