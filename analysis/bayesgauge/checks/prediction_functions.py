"""Errors in predictions and in the ends of their 95% intervals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from bayesgauge.checks.functions import Evaluate, Functions, Points
from bayesgauge.checks.measurement import Measurement, measure, wilson_interval
from bayesgauge.draws import Draws
from bayesgauge.references.reference import Reference
from bayesgauge_models.core.arguments import Table, fraction
from bayesgauge_models.core.capabilities import predictor_of
from bayesgauge_models.core.limits import require_at_most

MAX_PREDICTION_ROWS = 2_000
_TAIL = 0.025
_LEVELS = {"lower": _TAIL, "upper": 1 - _TAIL}
_POINTS = 2**17


class PredictionTests:
    """With ``probability_tolerance``, errors are differences of probabilities, not in sds."""

    def __init__(
        self, reference: Reference, at: Table, probability_tolerance: float | None
    ) -> None:
        truth, self.probability_tolerance = reference.parts, probability_tolerance
        predictor = predictor_of(truth.require_model(), at)
        if not truth.is_of_whole_model:
            raise ValueError("Predictions need all the parameters in order: leave out var_names.")
        require_at_most("rows in at", len(predictor), MAX_PREDICTION_ROWS, "Pass fewer.")
        curve = reference.predict(at, prob=1 - 2 * _TAIL, noise=False)
        rows = np.arange(len(predictor))
        if probability_tolerance is None:
            # Where a prediction is certain to the last digit, an error in sds means nothing.
            sd, mean = curve["sd"].values, curve["mean"].values
            rows = rows[(sd > 1e-9 * np.abs(mean) + 1e-100) & np.isfinite(sd)]
            if not len(rows):
                raise ValueError(
                    "No prediction at these rows has a finite, non-zero sd to measure errors in. "
                    "For probabilities, give probability_tolerance."
                )
        elif fraction("probability_tolerance", probability_tolerance) and predictor.outcome:
            raise ValueError(
                "probability_tolerance is for models that predict a probability. "
                "For regression, use tolerance."
            )
        assert truth.sample is not None
        self._truth, self._sample = truth, truth.sample().thinned(_POINTS)
        self._rows, self._predictor, self._curve = rows, predictor[rows], curve.isel(row=rows)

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
        if predictor.outcome:
            new = reference.predict(at, prob=1 - 2 * _TAIL, noise=True).isel(row=rows)
            self._functions += [self._outcome_past(side, new[side].values) for side in _LEVELS]

    def measure(self, points: Points, draws: Draws) -> list[Measurement]:
        found = [part for each in self._functions for part in measure(each, points, draws)]
        if self.probability_tolerance is None:
            return found
        return [*found, *(part for side in _LEVELS for part in self._ends(side, points, draws))]

    def _evaluate(self, points: Points, at: slice) -> np.ndarray:
        return self._predictor[at].curve(points.theta)

    def _with_errors(self, functions: Functions) -> Functions:
        """Add the reference's errors. Unless it is exact, its points give the true means too."""
        functions = replace(functions, bound=self._truth.errors.max() * functions.sd)
        if self._truth.has_exact_marginals:
            return functions
        return functions.on_sample(self._sample, Points(self._sample.theta, self._truth))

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
        points, step = Points(self._sample.theta, self._truth), _TAIL / 5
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
