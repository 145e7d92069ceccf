"""The logistic log likelihood and its gradient, as loops that a CPU can vectorise.

With z the margin of a row, and e = exp(-|z|), which is between 0 and 1,

    log sigmoid(z) = min(z, 0) - log(1 + e),

and its derivative is e / (1 + e) for positive z, or else 1 / (1 + e). Three things make it fast:

- The rows are stored by feature and taken in blocks, which stay in cache for the gradient.
- exp is a ratio of polynomials, since the C library would take one row at a time.
- A block's factors 1 + e are multiplied together, so that one logarithm serves them all.

``columns`` is (weights + 1, rows): the margins are ``v @ columns[:-1] + columns[-1]``.
``counts`` says how many observations share each row, and is empty if every row has one.
"""

import math

import numba
import numpy as np

from bayesgauge_models.core.caches import cached_if_possible

_ROWS_IN_A_BLOCK = 512  # a product of so many factors under 3 cannot overflow
_POINTS_IN_A_BLOCK = 64
_LARGEST_EXPONENT = 600.0  # exp(-600) adds nothing to a sum, and smaller numbers slow a CPU down
_LOG_2 = math.log(2)

# Sums may be reordered, which vectorising needs. NaN and infinity keep their meaning.
_compiled = cached_if_possible(
    numba.njit, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
)


@_compiled
def exp_of_minus(a: float) -> tuple[float, float]:
    """Return exp(-a), for a >= 0, as a numerator and a denominator that is near 1.

    It is 2⁻ᵏ exp(r), where k is whole and |r| <= log(2) / 2. For such r, Padé's approximant of
    order 5 is within 1e-15 of exp(r).
    """
    a = a if a < _LARGEST_EXPONENT else _LARGEST_EXPONENT
    k = np.int32(a * (1 / _LOG_2) + 0.5)
    r = k * _LOG_2 - a
    square = r * r
    even = 1 + square * (1 / 9 + square * (1 / 1008))
    odd = r * (1 / 2 + square * (1 / 72 + square * (1 / 30240)))
    # A float64 holds its exponent plus 1023, above 52 bits of fraction.
    return (even + odd) * np.int64((1023 - k) << 52).view(np.float64), even - odd


@_compiled
def _sum_of_block(z: np.ndarray, counts: np.ndarray) -> float:
    total, numerators, denominators = 0.0, 1.0, 1.0
    if len(counts):
        for row in range(len(z)):
            above, below = exp_of_minus(abs(z[row]))
            total += counts[row] * ((z[row] - abs(z[row])) / 2 - np.log1p(above / below))
        return total
    for row in range(len(z)):
        above, below = exp_of_minus(abs(z[row]))
        total += z[row] - abs(z[row])  # twice min(z, 0)
        numerators *= above + below
        denominators *= below
    return total / 2 - np.log(numerators / denominators)


@_compiled
def _sum_and_slopes_of_block(z: np.ndarray, counts: np.ndarray, slopes: np.ndarray) -> float:
    total, numerators, denominators = 0.0, 1.0, 1.0
    for row in range(len(z)):
        above, below = exp_of_minus(abs(z[row]))
        total += z[row] - abs(z[row])
        numerators *= above + below
        denominators *= below
        slopes[row] = (above if z[row] > 0 else below) / (above + below)
    if len(counts):
        for row in range(len(z)):
            slopes[row] *= counts[row]
        return _sum_of_block(z, counts)
    return total / 2 - np.log(numerators / denominators)


@_compiled
def _add_margins(z: np.ndarray, v: np.ndarray, columns: np.ndarray, first: int) -> None:
    """Four features at a time, so that z is read and written a quarter as often."""
    rows, whole = slice(first, first + len(z)), len(v) - len(v) % 4
    for j in range(0, whole, 4):
        a, b = columns[j, rows], columns[j + 1, rows]
        c, d = columns[j + 2, rows], columns[j + 3, rows]
        p, q, r, s = v[j], v[j + 1], v[j + 2], v[j + 3]
        for row in range(len(z)):
            z[row] += p * a[row] + q * b[row] + r * c[row] + s * d[row]
    for j in range(whole, len(v)):
        a, p = columns[j, rows], v[j]
        for row in range(len(z)):
            z[row] += p * a[row]


@_compiled
def log_likelihood(
    v: np.ndarray, columns: np.ndarray, counts: np.ndarray, gradient: np.ndarray
) -> float:
    """Return it at one point, and add its gradient to ``gradient``, unless that is empty."""
    total, slopes = 0.0, np.empty(_ROWS_IN_A_BLOCK)
    for first in range(0, columns.shape[1], _ROWS_IN_A_BLOCK):
        rows = slice(first, first + _ROWS_IN_A_BLOCK)
        z = columns[-1, rows].copy()
        _add_margins(z, v, columns, first)
        if not len(gradient):
            total += _sum_of_block(z, counts[rows])
            continue
        total += _sum_and_slopes_of_block(z, counts[rows], slopes)
        for feature in range(len(v)):
            column, slope = columns[feature, rows], 0.0
            for row in range(len(z)):
                slope += slopes[row] * column[row]
            gradient[feature] += slope
    return total


@_compiled
def log_likelihoods(points: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return it at (points, weights + 1), each ending in 1. A block is read once for them all."""
    totals = np.zeros(len(points))
    for first in range(0, columns.shape[1], _ROWS_IN_A_BLOCK):
        rows = slice(first, first + _ROWS_IN_A_BLOCK)
        block = columns[:, rows].copy()
        for start in range(0, len(points), _POINTS_IN_A_BLOCK):
            z = np.dot(points[start : start + _POINTS_IN_A_BLOCK], block)
            for point in range(len(z)):
                totals[start + point] += _sum_of_block(z[point], counts[rows])
    return totals
