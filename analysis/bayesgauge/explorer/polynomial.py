"""The lesson on polynomials: least squares, the posterior and the evidence."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayesgauge.explorer.page import assemble, for_drawing
from bayesgauge.references.compute import compute_parts
from bayesgauge.references.parts import Request
from bayesgauge.references.reference import Reference
from bayesgauge_models.polynomial import PolynomialRegression
from bayesgauge_models.tables import columns as cells
from bayesgauge_models.tables.preparation import mean_and_sd, steps_of

PRIOR_VARIANCES, FIRST_PRIOR_VARIANCE = (0.001, 0.01, 0.1, 1, 10, 100, 1000), 1
_HIGHEST_DEGREE = 9
_POINTS_ON_A_CURVE = 90
_FEWEST_VALUES = 3


def polynomial_page(feature: pd.Series, target: pd.Series) -> str:
    """The model is of both columns standardised, and the page draws it in their own units."""
    x, y = cells.numbers(feature), cells.numbers(target)
    if len(np.unique(x)) < _FEWEST_VALUES:
        raise ValueError(f"A curve needs {_FEWEST_VALUES} different values of {feature.name!r}.")
    (x_mean, x_sd), (y_mean, y_sd) = ((each.mean(), each.std()) for each in (x, y))
    margin = 0.04 * np.ptp(x)
    grid = np.linspace(x.min() - margin, x.max() + margin, _POINTS_ON_A_CURVE)
    at = (grid - x_mean) / x_sd
    # A polynomial through every point would leave no noise to estimate.
    degrees = range(min(_HIGHEST_DEGREE, len(np.unique(x)) - 1, len(x) - 2) + 1)

    def model_of(degree: int, prior_var: float) -> PolynomialRegression:
        standard = (x - x_mean) / x_sd, (y - y_mean) / y_sd
        return PolynomialRegression(*standard, degree, prior_var=prior_var)

    def in_units(curve: np.ndarray) -> list[object]:
        return for_drawing(y_mean + y_sd * curve, y_sd / 1000)

    def rms_residual(model: PolynomialRegression, w: np.ndarray) -> float:
        return float(y_sd * np.sqrt(model.loss(w) / len(y)))

    def least_squares(model: PolynomialRegression) -> dict[str, object]:
        w = model.least_squares()
        return {"curve": in_units(model.design(at) @ w), "residual": rms_residual(model, w)}

    def posterior(model: PolynomialRegression) -> dict[str, object]:
        truth = Reference.of(compute_parts(model, Request()))
        band = truth.predict(at, noise=False)
        return {
            **{name: in_units(band[name].values) for name in ("mean", "lower", "upper")},
            "residual": rms_residual(model, truth.mean[:-1]),
            "logZ": truth.log_evidence,
        }

    data = {
        "feature": str(feature.name),
        "target": str(target.name),
        "preparation": [
            *steps_of(target),
            f"x is {feature.name} ({mean_and_sd(x)}) and y is {target.name} ({mean_and_sd(y)}), "
            "both standardised to mean 0 and sd 1. Each sd divides by n.",
        ],
        "points": np.column_stack([x, y]).tolist(),
        "grid": grid.tolist(),
        "variances": PRIOR_VARIANCES,
        "first": PRIOR_VARIANCES.index(FIRST_PRIOR_VARIANCE),
        "leastSquares": [least_squares(model_of(degree, 1)) for degree in degrees],
        "posteriors": [
            [posterior(model_of(degree, variance)) for degree in degrees]
            for variance in PRIOR_VARIANCES
        ],
    }
    return assemble("polynomial", "Polynomials, priors and evidence", data)
