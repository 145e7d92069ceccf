"""Least squares and ridge regression, to the last digits that the data determine."""

import numpy as np

from bayesgauge_models.components.basis import Basis
from bayesgauge_models.components.frame import build_frame
from bayesgauge_models.components.prior import Prior
from bayesgauge_models.core.extended import (
    MAX_EXTENDED_WEIGHTS,
    extend,
    extended_precision,
    rounded,
)

_MAX_REFINED_CELLS = 200_000


def solve_least_squares(
    basis: Basis, features: np.ndarray, y: np.ndarray, triangle: np.ndarray, penalty: float
) -> np.ndarray:
    """``triangle`` is R of the QR of the standardised design with y beside it.

    QR alone loses digits when the residuals are large. Newton steps whose gradient is taken in
    extended precision win them back; that is skipped where it would take seconds.
    """
    size = basis.size
    # The penalty is a Gaussian prior; without one, a prior too wide to show stands in.
    sd = penalty**-0.5 if penalty else 1e100
    ridge = Prior(
        (), basis, "stated" if penalty else "default", np.zeros(size), sd * np.eye(size), None
    )
    frame = build_frame(ridge, triangle[:-1, :-1], triangle[:-1, -1])
    gradient = frame.data.offset @ frame.data.matrix + frame.prior.offset @ frame.prior.matrix
    if (
        size > MAX_EXTENDED_WEIGHTS
        or len(y) * size > _MAX_REFINED_CELLS
        or frame.draw_rounding > 1e3
    ):
        return frame.weights(-gradient)

    with extended_precision():
        design, outcomes = basis.raw(extend(features)), extend(y)
        w, change = extend(frame.weights(-gradient)), extend(frame.weights.matrix)
        for _ in range(4):
            descent = (outcomes - design @ w) @ design - extend(np.array([penalty])) * w
            w = w + change @ (descent @ change)
        return rounded(w)
