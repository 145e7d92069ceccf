"""The covariance by which trajectories move, fitted to draws and to their gradients.

For a Gaussian, the draws have covariance Σ and the gradients Σ⁻¹. The geometric mean of the first
and the inverse of the second is Σ even if the chains have explored very little, and it minimises
the Fisher divergence for any posterior (as in nutpie's low-rank adaptation).
"""

from __future__ import annotations

import numpy as np

from bayesgauge.references.sampled.kernel import Metric

_FULL_RANK = 300  # parameters; with more, only the main axes of draws and gradients are tried
_RANK_TRIED = 32  # of each
# Factors in variance. A direction costs time at every step, and the more so the longer it is.
_WORTH_A_DIRECTION, _WORTH_A_LONG_DIRECTION = 2.0, 4.0
_RIDGE = 1e-10  # of the mean variance
_LEAST_CHANGE = 1e-12  # relative, that rounding could not make
_IN_RANGE = 1e50  # a number whose products neither overflow nor underflow
_MOST_BEYOND_THE_DRAWS = 30  # times their sd
_TYPICAL = 0.8  # the share of gradients that are left at their own length


def diagonal(scales: np.ndarray) -> Metric:
    return Metric(scales, np.empty((0, len(scales))), np.empty(0))


def fit_metric(positions: np.ndarray, gradients: np.ndarray, previous: Metric) -> Metric:
    """Both are (draws, size). A coordinate that tells nothing keeps its ``previous`` scale."""
    x, g = positions - positions.mean(axis=0), gradients - np.median(gradients, axis=0)
    # In the neck of a funnel a few gradients are enormous, and would set the metric for all.
    lengths = np.linalg.norm(g * previous.scales, axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        g = g * np.fmin(np.quantile(lengths, _TYPICAL) * 2 / lengths, 1)
        # Between walls the density may be flat or a plain slope, and then only the draws tell.
        sds = x.std(axis=0)
        g = np.where(np.ptp(g, axis=0) > _LEAST_CHANGE * np.abs(gradients[0]), g, -x / sds**2)
        scales = np.fmin(np.sqrt(sds / g.std(axis=0)), _MOST_BEYOND_THE_DRAWS * sds)
    scales = np.where((sds > 0) & (scales > 0), scales, previous.scales)
    # A coordinate whose steps all round to nothing would never show that they are too short.
    scales = np.maximum(scales, _LEAST_CHANGE * np.abs(positions[0]))
    if len(x) < 2 * min(x.shape[1], _RANK_TRIED) + 4:
        return diagonal(scales)
    x, g = x / scales, np.nan_to_num(g - g.mean(axis=0)) * scales
    if not all(1 / _IN_RANGE < np.abs(each).max() < _IN_RANGE for each in (x, g)):
        return diagonal(scales)
    if x.shape[1] <= min(_FULL_RANK, len(x) // 2):
        basis = np.eye(x.shape[1])
    else:
        basis = np.linalg.qr(np.hstack([_main_axes(x), _main_axes(g)]))[0]
    variances, axes = _geometric_mean(x @ basis, g @ basis)
    least = _WORTH_A_DIRECTION if x.shape[1] <= _FULL_RANK else _WORTH_A_LONG_DIRECTION
    is_kept = np.abs(np.log(variances)) > np.log(least)
    return Metric(scales, np.ascontiguousarray((basis @ axes[:, is_kept]).T), variances[is_kept])


def stretched(metric: Metric, z: np.ndarray, power: float) -> np.ndarray:
    """Apply a power of the metric's low-rank part to (points, size)."""
    return z + (z @ metric.directions.T * (metric.variances**power - 1)) @ metric.directions


def whitened(metric: Metric, differences: np.ndarray) -> np.ndarray:
    return stretched(metric, differences / metric.scales, -0.5)


def coloured(metric: Metric, z: np.ndarray) -> np.ndarray:
    """Undo ``whitened``."""
    return stretched(metric, z, 0.5) * metric.scales


def _main_axes(points: np.ndarray) -> np.ndarray:
    """A few rounds of subspace iteration, which needs no (size, size) matrix."""
    axes = points[:: max(len(points) // _RANK_TRIED, 1)][:_RANK_TRIED].T
    for _ in range(4):
        axes = np.linalg.qr(points.T @ (points @ axes))[0]
    return axes


def _geometric_mean(x: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and eigenvectors of the Σ that solves Σ cov(g) Σ = cov(x)."""
    root_x, root_g = (_root(each) for each in (x, g))
    _, singular_values, right = np.linalg.svd(root_g.T @ root_x)
    axes, sds, _ = np.linalg.svd(root_x @ right.T / np.sqrt(singular_values))
    return sds**2, axes


def _root(points: np.ndarray) -> np.ndarray:
    covariance = points.T @ points / len(points)
    return np.linalg.cholesky(covariance + _RIDGE * np.trace(covariance) * np.eye(len(covariance)))
