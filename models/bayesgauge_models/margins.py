"""The log density of a binary regression, written in margins.

A row's margin is its z, with the sign turned so that positive means "on the side of its own
label". The likelihood is then the product of F(margin) over the rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesgauge_models.affine import Affine
from bayesgauge_models.frame import Frame
from bayesgauge_models.links import Link

# Blocks any smaller leave threads waiting on the interpreter lock.
_CELLS_AT_ONCE = 2**18
_ROWS_AT_ONCE = 512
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
        at_once = _CELLS_AT_ONCE // min(len(self.counts), _ROWS_AT_ONCE)
        # The offset rides along as one more column, which saves a pass over each block.
        padded = np.column_stack([points, np.ones(len(points))])
        for first_row in range(0, len(self.counts), _ROWS_AT_ONCE):
            rows = slice(first_row, first_row + _ROWS_AT_ONCE)
            matrix = np.column_stack([self.margins.matrix[rows], self.margins.offset[rows]])
            has_counts = np.any(self.counts[rows] != 1)
            for start in range(0, len(points), at_once):
                block = slice(start, start + at_once)
                z = matrix @ padded[block].T
                if has_counts:
                    total[block] += self.counts[rows] @ self.link.log_probability(z)
                else:
                    total[block] += self.link.log_product(z)
        return total


def find_mode(likelihood: MarginLikelihood, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Return the peak of log g in the frame, and minus the Hessian there.

    log g is concave, so Newton's method with step halving reaches it from anywhere.
    """
    rows, prior = likelihood.margins.matrix, frame.prior

    def log_g(v: np.ndarray) -> float:
        return float(likelihood(v[None])[0] + frame.log_prior(v))

    v = np.zeros(rows.shape[1])
    for _ in range(200):
        slope, bend = likelihood.link.slope_and_bend(likelihood.margins(v))
        gradient = (likelihood.counts * slope) @ rows - prior(v) @ prior.matrix
        precision = (rows.T * (likelihood.counts * bend)) @ rows + prior.matrix.T @ prior.matrix
        step = linalg.cho_solve(linalg.cho_factor(precision), gradient)
        if gradient @ step < 1e-14:
            return v + step, precision
        height = log_g(v)
        while log_g(v + step) < height - 1e-12 * (1 + abs(height)):
            step = step / 2
        v = v + step
    raise ValueError("The peak of the posterior was not found. Try a narrower prior.")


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
