"""Newton's method for the peak of a log density, and the Gaussian that fits there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesgauge.numerics.corners import DerivativesAt, coordinate_scales, smooth_hessian
from bayesgauge.support.errors import ConvergenceError
from bayesgauge_models.components.frame import EPSILON
from bayesgauge_models.components.prior import LOG_2PI
from bayesgauge_models.core.affine import Affine

type ValueAt = Callable[[np.ndarray], float]

MAX_STEPS = 200
# Step lengths are in posterior sds, so they mean the same for parameters of any size.
_CONVERGED = 1e-10
_AS_CLOSE_AS_ROUNDING_ALLOWS = 1e-5
_MAX_HALVINGS = 80
_LEAST_FALL = 1e-7  # in log density, one sd from a peak, where a Gaussian has fallen by 0.5


@dataclass(frozen=True, eq=False)
class Peak:
    gaussian: Affine  # mode + root z, where root rootᵀ inverts minus the Hessian
    height: float

    @property
    def log_evidence(self) -> float:
        """Laplace's estimate: log g(mode) + (D/2) log 2π - ½ log |-H|."""
        size = len(self.gaussian.offset)
        return self.height + size * LOG_2PI / 2 + self.gaussian.log_determinant


def find_peak(
    derivatives: DerivativesAt, value: ValueAt, start: np.ndarray, max_trials: float = np.inf
) -> Peak:
    """Return a proper peak, or raise ``ConvergenceError``. Each trial takes a Hessian."""
    return _fit_gaussian(value, *climb(derivatives, start, max_trials))


def find_smooth_peak(
    derivatives: DerivativesAt, value: ValueAt, start: np.ndarray, max_trials: float = np.inf
) -> Peak:
    """As ``find_peak``, for a Gaussian that is itself the answer, and not a first guess."""
    mode, height, hessian = climb(derivatives, start, max_trials)
    smooth = smooth_hessian(derivatives, mode, hessian)
    peak = _fit_gaussian(value, mode, height, hessian if smooth is None else smooth)
    if smooth is None:
        raise ConvergenceError(
            "The density has a corner where the optimiser stopped, as a Laplace prior or an "
            "absolute value makes: its slope or curvature differs from one side to the other, so "
            "no Gaussian fits there. Rounding looks the same if a plain function returns huge "
            f"values (here {height:.3g}): if so, subtract a constant. NUTS and "
            "Metropolis-Hastings need no smooth peak."
        )
    return peak


def _fit_gaussian(value: ValueAt, mode: np.ndarray, height: float, hessian: np.ndarray) -> Peak:
    try:
        lower = linalg.cholesky(-hessian, lower=True)
    except linalg.LinAlgError:
        raise ConvergenceError(
            "The Hessian where the optimiser stopped is not negative definite: the point is a "
            "saddle or a corner, or the density is flat in some direction. Check that every "
            "parameter is identified and has a proper prior, and that the features are on similar "
            "scales."
        ) from None
    root = linalg.solve_triangular(lower, np.eye(len(mode)), lower=True).T
    # On a density that only levels off, the gradient vanishes too. A true peak falls away.
    flattest = root @ np.linalg.svd(root / np.linalg.norm(root, axis=1)[:, None])[2][0]
    widest = root[:, np.argmax(np.linalg.norm(root, axis=0))]
    for step in (flattest, -flattest, widest, -widest):
        if abs(value(mode + step) - height) < _LEAST_FALL:
            raise ConvergenceError(
                "The density levels off where the optimiser stopped, so it has no peak and the "
                "posterior may be improper. Give every parameter a proper prior."
            )
    return Peak(Affine(mode, root), height)


def climb(
    derivatives: DerivativesAt, start: np.ndarray, max_trials: float = np.inf
) -> tuple[np.ndarray, float, np.ndarray]:
    """Go uphill until the gradient vanishes. Return the point, its height and its Hessian."""
    position, (height, gradient, hessian) = start, derivatives(start)
    if not _all_finite(height, gradient, hessian):
        raise ConvergenceError(
            "The log density or its derivatives are not finite at the starting point. "
            "Give the model's variables an initval where they are."
        )
    previous = length = np.inf
    stalls = trials = 0
    for _ in range(MAX_STEPS):
        step = _uphill_step(gradient, hessian)
        previous, length = length, np.sqrt(max(gradient @ step, 0.0))
        if length < _CONVERGED or 0.9 * previous < length < _AS_CLOSE_AS_ROUNDING_ALLOWS:
            return position, float(height), hessian
        for _ in range(_MAX_HALVINGS):
            trial, trials = derivatives(position + step), trials + 1
            if _all_finite(*trial) and trial[0] >= height - 1e3 * EPSILON * (1 + abs(height)):
                break
            step = step / 2
        else:
            break
        # At a corner, steps shrink to nothing while the gradient does not.
        stalls += length > 0.1 and trial[0] - height < 1e-9
        if stalls > 2 or trials > max_trials:
            break
        position, (height, gradient, hessian) = position + step, trial
    raise ConvergenceError(
        f"The optimiser stopped early, about {length:.2g} posterior sds short of a peak. The "
        "density may have no smooth peak at all. NUTS and Metropolis-Hastings need none."
    )


def _uphill_step(gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """Newton's step, with curvature taken in absolute value so that it always leads uphill."""
    scale = coordinate_scales(hessian)
    curvatures, axes = np.linalg.eigh(-hessian / np.outer(scale, scale))
    along = axes.T @ (gradient / scale)
    return axes @ (along / np.maximum(np.abs(curvatures), 1e-14)) / scale


def _all_finite(*arrays: float | np.ndarray) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def rough_gaussian(
    derivatives: DerivativesAt, value: ValueAt, start: np.ndarray
) -> tuple[Affine, bool]:
    """The Laplace fit and True or, where there is no peak, unit scales at the start and False."""
    try:
        return find_peak(derivatives, value, start).gaussian, True
    except (ConvergenceError, NotImplementedError):
        return Affine(start, np.eye(len(start))), False
