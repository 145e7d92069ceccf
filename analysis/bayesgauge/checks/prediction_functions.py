"""Errors in predictions and in the ends of their 95% intervals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayesgauge.checks.functions import Functions, Points
from bayesgauge.checks.measurement import Measurement, measure, wilson_interval
from bayesgauge.checks.mixing import effective_sizes
from bayesgauge.draws import Draws
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.predictions import Curves, require_predictions
from bayesgauge.references.reference import Reference
from bayesgauge_models.arguments import fraction
from bayesgauge_models.limits import require_at_most
from bayesgauge_models.linear import LinearRegression

MAX_PREDICTION_ROWS = 2_000
_TAIL = 0.025
_ROWS_AT_ONCE = 16
_POINTS = 2**17


class PredictionTests:
    """With ``probability_tolerance``, errors are differences of probabilities, not in sds."""

    def __init__(self, reference: Reference, at: Any, probability_tolerance: float | None) -> None:
        model = reference.model
        require_predictions(model)
        self._in_probability = probability_tolerance is not None
        if self._in_probability:
            fraction("probability_tolerance", probability_tolerance)
            if isinstance(model, LinearRegression):
                raise ValueError(
                    "probability_tolerance is for models that predict a probability. "
                    "For regression, use tolerance."
                )
        self._model, self._curves = model, Curves(model, at)
        require_at_most("rows in at", self._curves.rows, MAX_PREDICTION_ROWS, "Pass fewer.")
        self._exact = reference._has_exact_marginals
        self._curve = reference.predict(at, prob=1 - 2 * _TAIL, noise=False)
        if isinstance(model, LinearRegression):
            self._observation = reference.predict(at, prob=1 - 2 * _TAIL, noise=True)
        whole = reference._sample
        assert whole is not None
        chosen = whole.first(_POINTS)
        weights = whole.weights[chosen] / whole.weights[chosen].sum()
        self._sample = WeightedSample(whole.theta[chosen], weights, whole.replicates)
        rows = np.arange(self._curves.rows)
        if not self._in_probability:
            # Where a prediction is certain to the last digit, an error in sds means nothing.
            sd, mean = self._curve["sd"].values, self._curve["mean"].values
            rows = rows[(sd > 1e-9 * np.abs(mean) + 1e-100) & np.isfinite(sd)]
            if not len(rows):
                raise ValueError(
                    "No prediction at these rows has a finite, non-zero sd to measure errors in. "
                    "For probabilities, give probability_tolerance."
                )
        self._tests = [
            test
            for start in range(0, len(rows), _ROWS_AT_ONCE)
            for test in self._tests_of(rows[start : start + _ROWS_AT_ONCE])
        ]

    def measure(self, points: Points, draws: Draws) -> list[Measurement]:
        return [test(points, draws) for test in self._tests]

    def _tests_of(self, rows: np.ndarray) -> list[Callable[[Points, Draws], Measurement]]:
        def curve(points: Points) -> np.ndarray:
            return self._curves(points.theta, rows)

        true_values = self._curves(self._sample.theta, rows)
        mean, sd = self._curve["mean"].values[rows], self._curve["sd"].values[rows]
        error = np.zeros(len(rows)) if self._exact else self._sample.mean_and_error(true_values)[1]
        labels = [f"mean prediction at row {row}" for row in rows]
        functions = Functions("prediction", labels, curve, mean, sd, error / np.maximum(sd, 1e-300))
        if self._in_probability:
            ends = [_End(self, rows, side, true_values) for side in ("lower", "upper")]
            return [_InOwnUnits(functions, error), *ends]
        sets = [functions]
        for side in ("lower", "upper"):
            sets += self._beyond(rows, side, curve, true_values)
        return [lambda points, draws, f=f: measure(f, points, draws) for f in sets]  # type: ignore[misc]

    def _beyond(
        self, rows: np.ndarray, side: str, curve: Callable[[Points], np.ndarray], true: np.ndarray
    ) -> list[Functions]:
        """The shares of draws, and of new observations, that fall past an interval's end."""
        sign, end = (1 if side == "lower" else -1), self._curve[side].values[rows]
        share, error = np.full(len(rows), _TAIL), np.zeros(len(rows))
        if not self._exact:
            share, error = self._sample.mean_and_error(1.0 * (sign * (end - true) > 0))
        sd = np.full(len(rows), np.sqrt(_TAIL * (1 - _TAIL)))

        def past(points: Points) -> np.ndarray:
            return 1.0 * (sign * (end - curve(points)) > 0)

        def observation_past(points: Points) -> np.ndarray:
            noise_sd = np.sqrt(self._model._split(points.theta)[1])
            gap = self._observation[side].values[rows] - curve(points)
            return special.ndtr(sign * gap / np.reshape(noise_sd, (-1, 1)))

        labels = [f"share past the {side} end of the interval at row {row}" for row in rows]
        found = [Functions("tail", labels, past, share, sd, error / sd, curve)]
        if isinstance(self._model, LinearRegression):
            labels = [f"share of new observations past the {side} end at row {row}" for row in rows]
            found.append(Functions("tail", labels, observation_past, share, sd, error, curve))
        return found


class _InOwnUnits:
    """The error of a mean probability."""

    def __init__(self, functions: Functions, reference_error: np.ndarray) -> None:
        self._functions, self._reference_error = functions, reference_error

    def __call__(self, points: Points, draws: Draws) -> Measurement:
        functions = self._functions
        values = functions.evaluate(points)
        estimate, (ess, series_ess) = values.mean(axis=0), effective_sizes(values, draws)
        standard_error = np.maximum(values.std(axis=0), functions.sd) / np.sqrt(ess)
        return Measurement(
            functions.kind,
            functions.labels,
            estimate,
            functions.mean,
            estimate - functions.mean,
            ess,
            series_ess,
            self._reference_error,
            lambda z: (z * standard_error,) * 2,
        )


class _End:
    """The error of an interval's end. Its confidence interval is a pair of order statistics."""

    def __init__(
        self, tests: PredictionTests, rows: np.ndarray, side: str, true_values: np.ndarray
    ) -> None:
        self._curves, self._rows, self._side = tests._curves, rows, side
        self._level = _TAIL if side == "lower" else 1 - _TAIL
        self._truth = tests._curve[side].values[rows]
        self._reference_error = np.zeros(len(rows))
        if not tests._exact:
            sample = tests._sample
            _, error = sample.mean_and_error(1.0 * (true_values < self._truth))
            levels = [self._level - _TAIL / 5, self._level + _TAIL / 5]
            near = np.quantile(
                true_values, levels, 0, weights=sample.weights, method="inverted_cdf"
            )
            self._reference_error = error * (near[1] - near[0]) / (2 * _TAIL / 5)

    def __call__(self, points: Points, draws: Draws) -> Measurement:
        values = self._curves(points.theta, self._rows)
        estimate = np.quantile(values, self._level, axis=0)
        ess, series_ess = np.minimum(
            effective_sizes(1.0 * (values < estimate), draws), effective_sizes(values, draws)
        )
        # A table of quantiles is kept, so that many rows do not hold every draw in memory.
        grid = special.expit(special.logit(self._level) + np.linspace(-6, 6, 601))
        quantiles = np.quantile(values, grid, axis=0).T

        def reach(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            low, high = (
                np.array(
                    [
                        np.interp(*(q, grid, row, 0, 1))
                        for q, row in zip(levels, quantiles, strict=True)
                    ]
                )
                for levels in wilson_interval(np.full(len(ess), self._level), ess, z)
            )
            return estimate - low, high - estimate

        labels = [f"{self._side} end of the 95% interval at row {row}" for row in self._rows]
        return Measurement(
            "interval end",
            labels,
            estimate,
            self._truth,
            estimate - self._truth,
            ess,
            series_ess,
            self._reference_error,
            reach,
        )
