"""The log density of a binary regression, written in margins.

A row's margin is its z, with the sign turned so that positive means "on the side of its own
label". The likelihood is then the product of F(margin) over the rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import linalg

from bayesgauge_models.binary.links import Link
from bayesgauge_models.components.frame import Frame
from bayesgauge_models.components.prior import LOG_2PI
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.batches import batches

_FACTORS_IN_A_PRODUCT = 512  # see ``Link.log_product``
_MAX_NEWTON_STEPS = 200
_CONVERGED = 1e-7  # the length of a Newton step, in posterior sds
_ROWS_TO_TRY_FIRST = 2_000


@dataclass(frozen=True, eq=False)
class MarginLikelihood:
    margins: Affine
    counts: np.ndarray  # how many observations share each margin
    constant: float  # the log binomial coefficients
    link: Link

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The log likelihood of (points, weights), in blocks, so that memory stays bounded."""
        total = np.full(len(points), self.constant)
        # The offset is one more column, which saves a pass over each block.
        padded = np.column_stack([points, np.ones(len(points))])
        for first_row in range(0, len(self.counts), _FACTORS_IN_A_PRODUCT):
            rows = slice(first_row, first_row + _FACTORS_IN_A_PRODUCT)
            matrix = np.column_stack([self.margins.matrix[rows], self.margins.offset[rows]])
            has_counts = np.any(self.counts[rows] != 1)
            for block in batches(len(points), cells_each=len(matrix)):
                if has_counts:
                    z = matrix @ padded[block].T
                    total[block] += self.counts[rows] @ self.link.log_probability(z)
                else:
                    total[block] += self.link.log_product(matrix, padded[block].T)
        return total


@dataclass(frozen=True, eq=False)
class MarginForm:
    """log g of a binary regression, in the coordinates v of its frame."""

    likelihood: MarginLikelihood
    frame: Frame

    def log_g(self, v: np.ndarray) -> float:
        return float(self.likelihood(v[None])[0] + self.frame.log_prior(v))

    @cached_property
    def mode(self) -> np.ndarray:
        """log g is concave, so Newton's method with step halving reaches it from anywhere."""
        v = np.zeros(len(self.frame.prior.offset))
        for _ in range(_MAX_NEWTON_STEPS):
            gradient, precision = self._gradient_and_precision(v)
            step = linalg.cho_solve(linalg.cho_factor(precision), gradient)
            if gradient @ step < _CONVERGED**2:
                return v + step
            height = self.log_g(v)
            while self.log_g(v + step) < height - 1e-12 * (1 + abs(height)):
                step = step / 2
            v = v + step
        raise ValueError("The peak of the posterior was not found. Try a narrower prior.")

    def laplace_log_evidence(self) -> float:
        log_determinant = np.linalg.slogdet(self._gradient_and_precision(self.mode)[1])[1]
        return self.log_g(self.mode) + float(len(self.mode) * LOG_2PI - log_determinant) / 2

    def gradient(self, v: np.ndarray) -> np.ndarray:
        likelihood, prior = self.likelihood, self.frame.prior
        slope, _ = likelihood.link.slope_and_curvature(likelihood.margins(v))
        return (likelihood.counts * slope) @ likelihood.margins.matrix - prior(v) @ prior.matrix

    def _gradient_and_precision(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        likelihood, prior = self.likelihood, self.frame.prior
        rows, counts = likelihood.margins.matrix, likelihood.counts
        _, curvature = likelihood.link.slope_and_curvature(likelihood.margins(v))
        of_rows = (rows.T * (counts * curvature)) @ rows
        return self.gradient(v), of_rows + prior.matrix.T @ prior.matrix


def is_separable(signed_rows: np.ndarray) -> bool:
    """Tell whether some weights put every row on its own side or on the boundary."""
    # Rows that cannot be separated stay so when more are added, so a sample usually settles it.
    sample = signed_rows[:: max(1, len(signed_rows) // _ROWS_TO_TRY_FIRST)]
    if len(sample) < len(signed_rows) and not _separates(sample, signed_rows.sum(axis=0)):
        return False
    return _separates(signed_rows, signed_rows.sum(axis=0))


def _separates(rows: np.ndarray, total_margin: np.ndarray) -> bool:
    from scipy.optimize import linprog

    best = linprog(-total_margin, A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1))
    return bool(best.success and -best.fun > 1e-6)


@runtime_checkable
class HasMargins(Protocol):
    """A binary regression, which has rules of integration that suit it."""

    def margin_form(self) -> MarginForm: ...
