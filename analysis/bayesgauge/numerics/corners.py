"""Telling a smooth peak from a corner, where derivatives taken at the point itself mislead.

Automatic differentiation gives |x| no slope and no curvature at zero, which is just where a
symmetric model starts and stops. A Laplace prior then drops out of the Hessian, and so does a
smooth term that is only written with |x|. Beside the point, both show.
"""

from collections.abc import Callable

import numpy as np

type DerivativesAt = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]

# Distances are in each coordinate's own sds, and are tried in turn. The longer ones serve where
# rounding hides the first, and the last where the curvature changes fast.
_DISTANCES = (1e-6, 1e-4, 1e-2, 1e-9)
_DISTANCE_TO_A_RISE, _OBLIQUE_DIRECTIONS = 1e-3, 32
_AGREEMENT = 0.01


def smooth_hessian(
    derivatives: DerivativesAt, point: np.ndarray, hessian: np.ndarray
) -> np.ndarray | None:
    """Return the Hessian that both sides of the point agree on, or None at a corner.

    ``hessian``, taken at the point itself, only sets the scale.
    """
    # Unequal steps cross a corner along a diagonal too, such as that of |a - b|.
    direction = np.random.default_rng(0).uniform(0.3, 0.7, len(point)) / coordinate_scales(hessian)
    for distance in _DISTANCES:
        step = distance * direction
        _, gradient_ahead, ahead = derivatives(point + step)
        _, gradient_behind, behind = derivatives(point - step)
        with np.errstate(all="ignore"):
            mean = (ahead + behind) / 2
            scale = coordinate_scales(mean)
            jump_in_curvature = (ahead - behind) / np.outer(scale, scale)
            jump_in_slope = (gradient_ahead - gradient_behind - 2 * mean @ step) / scale
            jumps = np.append(jump_in_curvature, jump_in_slope / np.abs(step * scale).max())
        if (np.abs(jumps) < _AGREEMENT).all():
            return mean
    return None


def rises_beside(
    derivatives: DerivativesAt, point: np.ndarray, height: float, hessian: np.ndarray
) -> bool:
    """Whether a small step leads uphill: along an axis, as from a notch, or between the axes."""
    size = len(point)
    oblique = np.random.default_rng(0).standard_normal((_OBLIQUE_DIRECTIONS, size))
    directions = np.vstack([np.eye(size), np.ones(size), oblique])
    steps = _DISTANCE_TO_A_RISE * directions / coordinate_scales(hessian)
    return any(derivatives(point + step)[0] > height for step in np.vstack([steps, -steps]))


def coordinate_scales(hessian: np.ndarray) -> np.ndarray:
    """One over each coordinate's sd with the others fixed, or 1 where there is no curvature."""
    scale = np.sqrt(np.abs(np.diag(hessian)))
    return np.where(scale > 1e-150, scale, 1.0)
