"""The lesson on polynomials: least squares overfits, a prior cures it, and the evidence chooses."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayesgauge.explorer.page import assemble, for_drawing, truth_of
from bayesgauge.reports.subject import spaced
from bayesgauge_models.polynomial import PolynomialRegression
from bayesgauge_models.tables import columns as cells
from bayesgauge_models.tables.preparation import mean_and_sd, steps_of

PRIOR_VARIANCES, FIRST_PRIOR_VARIANCE = (0.01, 0.1, 1, 10, 100, 1e3, 1e4, 1e5, 1e6), 1
_HIGHEST_DEGREE = 9
_MOST_FITTED = 12  # with many more rows than weights, there would be no overfitting to see
_POINTS_ON_A_CURVE = 120
_FEWEST_ROWS, _FEWEST_VALUES = 4, 3
_NO_NOISE = 1e-6  # in sds of y


def polynomial_page(feature: pd.Series, target: pd.Series) -> str:
    """The model is of both columns rescaled, and the page draws it in their own units."""
    raw_x, raw_y = cells.numbers(feature), cells.numbers(target)
    if len(np.unique(raw_x)) < _FEWEST_VALUES or len(raw_x) < _FEWEST_ROWS:
        raise ValueError(
            f"A curve needs {_FEWEST_VALUES} different values of {feature.name!r}, and "
            f"{_FEWEST_ROWS} rows, so that some can be held out."
        )
    # Between -1 and 1 no power exceeds 1, so small weights make a calm curve at any degree.
    x = 2 * (raw_x - raw_x.min()) / np.ptp(raw_x) - 1
    y, grid = (raw_y - raw_y.mean()) / raw_y.std(), np.linspace(-1.03, 1.03, _POINTS_ON_A_CURVE)
    is_fitted = _fitted_rows(x)
    if len(degrees := _degrees_with_noise(x[is_fitted], y[is_fitted])) < 2:
        raise ValueError(
            f"In the rows that the lesson fits, {target.name!r} is an exact line in "
            f"{feature.name!r}, so there is no noise to overfit. Choose columns with some scatter."
        )

    def model_of(degree: int, prior_var: float) -> PolynomialRegression:
        return PolynomialRegression(x[is_fitted], y[is_fitted], degree, prior_var=prior_var)

    def in_units(curve: np.ndarray) -> list[object]:
        return for_drawing(raw_y.mean() + raw_y.std() * curve, raw_y.std() / 200)

    def curve_and_errors(model: PolynomialRegression, w: np.ndarray) -> dict[str, object]:
        squares = np.square(raw_y.std() * (y - model.design(x) @ w))
        return {
            "curve": in_units(model.design(grid) @ w),
            "fitted": np.sqrt(squares[is_fitted].mean()),
            "heldOut": np.sqrt(squares[~is_fitted].mean()),
        }

    def posterior(model: PolynomialRegression) -> dict[str, object]:
        truth = truth_of(model)
        band = truth.predict(grid, noise=False)
        return {
            **curve_and_errors(model, truth.mean[:-1]),
            **{end: in_units(band[end].values) for end in ("lower", "upper")},
            "logZ": truth.log_evidence,
        }

    models = [[model_of(degree, variance) for degree in degrees] for variance in PRIOR_VARIANCES]
    points = np.column_stack([raw_x, raw_y])
    data = {
        "feature": str(feature.name),
        "target": str(target.name),
        "preparation": steps_of(target),
        "range": [raw_x.min(), raw_x.max()],
        "standardising": mean_and_sd(raw_y),
        "fitted": points[is_fitted].tolist(),
        "heldOut": points[~is_fitted].tolist(),
        "grid": (raw_x.min() + np.ptp(raw_x) * (grid + 1) / 2).tolist(),
        "variances": PRIOR_VARIANCES,
        "first": PRIOR_VARIANCES.index(FIRST_PRIOR_VARIANCE),
        "leastSquares": [curve_and_errors(model, model.least_squares()) for model in models[0]],
        "posteriors": [list(map(posterior, of_one_prior)) for of_one_prior in models],
    }
    return assemble("polynomial", data)


def _fitted_rows(x: np.ndarray) -> np.ndarray:
    """Rows evenly spaced in the order of x, with both ends, so that none held out lies beyond."""
    chosen = spaced(np.argsort(x, kind="stable"), min(_MOST_FITTED, 3 * len(x) // 4))
    return np.isin(np.arange(len(x)), chosen)


def _degrees_with_noise(x: np.ndarray, y: np.ndarray) -> list[int]:
    """A polynomial through every point would leave no noise to estimate."""
    degrees = range(min(_HIGHEST_DEGREE + 1, len(np.unique(x))))
    models = (PolynomialRegression(x, y, each, noise_var=1, prior_var=1) for each in degrees)
    return [each.degree for each in models if each.loss(each.least_squares()) > _NO_NOISE**2]
