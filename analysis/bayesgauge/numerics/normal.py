"""Normal distributions, each held as the affine map that makes it from a standard one."""

import numpy as np

from bayesgauge_models.components.prior import LOG_2PI
from bayesgauge_models.core.affine import Affine


def log_standard_normal(z: np.ndarray) -> np.ndarray:
    """The log density, over the last axis."""
    return -(np.einsum("...i,...i->...", z, z) + z.shape[-1] * LOG_2PI) / 2


def log_normal(normal: Affine, points: np.ndarray) -> np.ndarray:
    return log_standard_normal(normal.inverse(points)) - normal.log_determinant


def fit_normal(points: np.ndarray, weights: np.ndarray | None = None) -> Affine:
    """The normal with the mean and covariance of the points. ``weights`` sum to one."""
    weights = np.full(len(points), 1 / len(points)) if weights is None else weights
    mean = weights @ points
    return Affine.triangular(mean, (points - mean).T * np.sqrt(weights))


def symmetric_root(cov: np.ndarray) -> np.ndarray:
    """A root whose axes stay each near its own parameter, whose long tail it should follow."""
    sd = np.sqrt(np.diag(cov))
    variances, axes = np.linalg.eigh(cov / np.outer(sd, sd))
    return sd[:, None] * (axes * np.sqrt(variances)) @ axes.T
