"""Well-scaled coordinates v for a regression's weights.

A regression is a stack of squared terms, from the data and from the prior. The frame is the
affine change of variables that makes the stacked matrix orthonormal, so that float64 is enough
for everything after it. Any invertible change would be correct. Its products with the data and
the prior are what must be accurate, and those are taken in extended precision.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesgauge_models.components.prior import LOG_2PI, Prior
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.extended import (
    MAX_EXTENDED_WEIGHTS,
    extend,
    extended_precision,
    rounded,
)

EPSILON = float(np.finfo(float).eps)
MAX_DRAW_ROUNDING = 0.01
_MAX_PASSES = 12


@dataclass(frozen=True, eq=False)
class Frame:
    weights: Affine  # v -> w, in the user's units
    standardised: Affine  # v -> u, the weights of the standardised design
    data: Affine  # v -> the residuals of the reduced rows
    prior: Affine  # v -> a vector that is standard normal under the prior
    log_prior_constant: float
    rounding: float  # a bound on what rounding did to the above, relative to a unit of v

    def log_prior(self, v: np.ndarray) -> np.ndarray:
        return self.log_prior_constant - 0.5 * np.square(self.prior(v)).sum(axis=-1)

    @cached_property
    def draw_rounding(self) -> float:
        """About how far storing w in float64 moves v."""
        matrix = self.weights.matrix
        with np.errstate(all="ignore"):
            inverse = linalg.solve_triangular(matrix, np.eye(len(matrix)), check_finite=False)
            size = np.abs(self.weights.offset) + np.linalg.norm(matrix, axis=1)
            return float(np.linalg.norm(np.abs(inverse) @ size)) * EPSILON / 2

    def require_drawable(self) -> None:
        if not self.draw_rounding <= MAX_DRAW_ROUNDING:
            raise ValueError(
                "These weights cancel so closely that float64 draws cannot represent their "
                f"posterior (rounding moves them {self.draw_rounding:.2g} sd or more). Centre x: "
                "subtract a value near its mean. The evidence and predictions of the reference "
                "are not affected."
            )


def build_frame(prior: Prior, rows: np.ndarray, targets: np.ndarray) -> Frame:
    """Condition the problem whose data term is ‖rows u - targets‖², u being standardised."""
    size = prior.basis.size
    to_raw = prior.basis.to_raw
    with extended_precision():
        whitener = extend(prior.whitener, size)
        prior_rows = whitener if prior.form == "default" else whitener @ to_raw
        stacked = np.vstack([extend(rows, size), prior_rows])
        goal = np.concatenate([extend(targets, size), whitener @ extend(prior.location, size)])

        change, orthonormal = _orthonormalise(stacked)
        origin = extend(np.zeros(size), size)
        for _ in range(_MAX_PASSES):
            step = rounded((goal - stacked @ origin) @ orthonormal)
            origin = origin + change @ extend(step, size)
            if np.abs(step).max() < 1e-3:
                break
        residual = rounded(stacked @ origin - goal)
        weights = Affine(rounded(to_raw @ origin), rounded(to_raw @ change))

    standardised = Affine(rounded(origin), rounded(change))
    gaussian = standardised if prior.form == "default" else weights
    log_determinant = np.log(np.diag(prior.whitener)).sum() + gaussian.log_determinant
    # Only the data rows arrived rounded, unless the products above were in float64 too.
    inexact = np.abs(rounded(stacked) if size > MAX_EXTENDED_WEIGHTS else rows)
    lengths = np.linalg.norm(inexact, axis=0)
    moved = lengths @ np.abs(standardised.offset) + np.linalg.norm(targets)
    turned = np.linalg.norm(lengths @ np.abs(standardised.matrix))
    matrix, split = rounded(orthonormal), len(rows)
    return Frame(
        weights=weights,
        standardised=standardised,
        data=Affine(residual[:split], matrix[:split]),
        prior=Affine(residual[split:], matrix[split:]),
        log_prior_constant=float(log_determinant - size * LOG_2PI / 2),
        rounding=EPSILON * float(size + moved + turned * (1 + np.linalg.norm(residual))),
    )


def _orthonormalise(stacked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an upper triangular U and ``stacked @ U``, whose columns are orthonormal.

    Each pass of float64 QR takes up to 16 digits off the condition number.
    """
    size = stacked.shape[1]
    change, current = extend(np.eye(size), size), stacked
    for _ in range(_MAX_PASSES):
        approximate = rounded(current)
        if not np.isfinite(approximate).all():
            break
        triangle = np.linalg.qr(approximate, mode="r")
        triangle *= np.where(np.diag(triangle) < 0, -1.0, 1.0)[:, None]
        if np.abs(triangle - np.eye(size)).max() < 1e-6:
            return change, current
        floor = EPSILON * np.abs(approximate).max(axis=0)
        np.fill_diagonal(triangle, np.maximum(np.diag(triangle), floor))
        change = change @ extend(linalg.solve_triangular(triangle, np.eye(size)), size)
        current = stacked @ change
    raise ValueError(
        "The features and the prior differ too much in scale to compute with. "
        "Centre and scale the features, or use the default prior."
    )
