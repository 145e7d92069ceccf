"""Newton's method on many small log densities at once, and the Gaussians that fit their peaks.

Derivatives are taken along the axes of the current fit, in its sds. So the steps suit a peak of
any width, from the neck of a funnel to its mouth. The fits only place nodes, so a fraction of an
sd is close enough. ``peak`` instead seeks one mode to the last digit, and says why if it cannot.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesgauge.numerics.rows import Rows
from bayesgauge_models.components.prior import LOG_2PI

# Of some rows, and their current fits: each density's height, gradient and Hessian.
type DerivativesAtFits = Callable[
    [np.ndarray, Gaussians], tuple[np.ndarray, np.ndarray, np.ndarray]
]

_DIFFERENCE = 0.5  # sds; so wide a step also rides over corners and rounding
_CURVATURES = (0.01, 1e8)  # one step may widen a fit 10 times, or narrow it 10,000 times
_FALL_ALLOWED = 1.0  # in log density, since wide differences do not aim exactly at the peak
_UNDAMPED_STEPS = 12  # a smooth peak is found in fewer


@dataclass(frozen=True, eq=False)
class Gaussians(Rows):
    """center + root z, for (rows, count) Gaussians of one size. A row is evaluated as a whole."""

    center: np.ndarray  # (rows, count, size)
    root: np.ndarray  # (rows, count, size, size)
    log_determinant: np.ndarray  # (rows, count)

    @classmethod
    def about(cls, center: np.ndarray, sd: float | np.ndarray) -> Gaussians:
        sds = np.broadcast_to(sd, center.shape)
        return cls(center.copy(), sds[..., None] * np.eye(center.shape[-1]), np.log(sds).sum(-1))

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """Put the same nodes (nodes, size) into each. Return (rows, nodes, count, size)."""
        rows, count, size = self.center.shape
        axes = self.root.reshape(rows, count * size, size).swapaxes(1, 2)
        offsets = z * axes if size == 1 else z @ axes
        return self.center[:, None] + offsets.reshape(rows, len(z), count, size)

    def each_at(self, z: np.ndarray) -> np.ndarray:
        """Put a point of its own into each. Both are (rows, count, size)."""
        return self.center + _times(self.root, z[..., None])[..., 0]


@dataclass(frozen=True, eq=False)
class Peaks:
    gaussians: Gaussians
    height: np.ndarray  # (rows, count), like ``is_found``
    is_found: np.ndarray

    @property
    def log_mass(self) -> np.ndarray:
        """By Laplace's method."""
        size = self.gaussians.center.shape[-1]
        return self.height + self.gaussians.log_determinant + size * LOG_2PI / 2


def fit_peaks(
    derivatives: DerivativesAtFits,
    start: Gaussians,
    tolerance: float,
    max_steps: int = 50,
    longest_step: float = np.inf,
) -> Peaks:
    """Climb until a step is under ``tolerance`` sds, and the curvature has nearly settled.

    That last step is taken too, so a Gaussian density is fitted exactly.
    """
    fits, shape = start[np.arange(len(start))], start.log_determinant.shape
    last_good, last_height = fits.center.copy(), np.full(shape, -np.inf)
    height, is_found = last_height.copy(), np.zeros(shape, dtype=bool)
    for number in range(max_steps):
        if not len(rows := np.flatnonzero(~is_found.all(axis=1))):
            break
        now, before = fits[rows], last_height[rows]
        value, gradient, hessian = derivatives(rows, now)
        is_open = ~is_found[rows]
        is_uphill = np.isfinite(value) & (value > before - _FALL_ALLOWED - 1e-10 * abs(value))
        is_usable = is_uphill & np.isfinite(gradient.sum(-1) + hessian.sum((-1, -2)))
        # Where the derivatives overflow, this leaves the centre alone and narrows the fit.
        gradient = np.where((is_open & is_usable)[..., None], gradient, 0.0)
        fallback = np.where(is_open & is_uphill, -100.0, -1.0)[..., None, None]
        identity = np.eye(gradient.shape[-1])
        hessian = np.where((is_open & is_usable)[..., None, None], hessian, fallback * identity)

        step, stretch, log_stretch, change = _newton(gradient, hessian, number >= _UNDAMPED_STEPS)
        move = _times(now.root, step[..., None])[..., 0]
        if np.isfinite(longest_step):
            move /= np.maximum(np.abs(move).max(-1, keepdims=True, initial=0) / longest_step, 1)
        retreat = (is_open & ~is_uphill)[..., None] * 0.75 * (last_good[rows] - now.center)
        fits[rows] = Gaussians(
            now.center + move + retreat,
            _times(now.root, stretch),
            now.log_determinant + log_stretch,
        )
        kept = is_open & is_uphill
        last_good[rows] = np.where(kept[..., None], now.center, last_good[rows])
        last_height[rows] = np.where(kept, value, before)
        rise = (gradient * step).sum(-1) / 2
        # Noise in the derivatives can keep a tight tolerance out of reach for ever.
        allowed = max(tolerance, min(number / _UNDAMPED_STEPS, 1) ** 2 / 2)
        is_close = is_open & is_usable & (2 * rise < allowed**2) & (change < 0.2 + allowed)
        height[rows] = np.where(kept, value + np.where(is_close, rise, 0.0), height[rows])
        is_found[rows] |= is_close | (~is_uphill & np.isinf(before))  # or there is no way back
    fits.center[~is_found] = last_good[~is_found]
    return Peaks(fits, height, is_found & np.isfinite(height))


def _newton(
    gradient: np.ndarray, hessian: np.ndarray, is_damped: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the step, the factor on the root, its log determinant, and its size in logs.

    Curvature is taken in absolute value, so that the step always leads uphill.
    """
    if gradient.shape[-1] == 1:
        signed, axes = -hessian[..., 0], np.ones_like(hessian)
    else:
        signed, axes = np.linalg.eigh(-hessian)
    curvature = np.maximum(np.abs(signed), _CURVATURES[0])
    along = _times(gradient[..., None, :], axes)[..., 0, :] / curvature
    step = _times(axes, along[..., None])[..., 0]
    # Beside a steep wall, a fit can swing between too wide and too narrow unless it is damped.
    log_widths = np.log(np.minimum(curvature, _CURVATURES[1])) / (-4 if is_damped else -2)
    stretch = _times(axes * np.exp(log_widths)[..., None, :], axes.swapaxes(-1, -2))
    change = np.where(signed > 0, np.abs(np.log(curvature)), np.inf).max(-1, initial=0)
    return step, stretch, log_widths.sum(-1), change


def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A matrix product, which for 1 x 1 matrices NumPy does far faster as a plain one."""
    return left * right if left.shape[-1] == 1 else left @ right


def by_differences(values: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> DerivativesAtFits:
    """``values`` maps rows and points (rows, nodes, count, size) to (rows, nodes, count)."""

    def derivatives(rows: np.ndarray, fits: Gaussians) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size = fits.center.shape[-1]
        axes, pairs = np.eye(size), list(itertools.combinations(range(size), 2))
        nodes = np.vstack([np.zeros(size), axes, -axes, *(axes[i] + axes[j] for i, j in pairs)])
        found = np.moveaxis(values(rows, fits(_DIFFERENCE * nodes)), 1, -1)
        rise = found[..., 1:] - found[..., :1]
        ahead, behind, across = np.split(rise, [size, 2 * size], axis=-1)
        hessian = (ahead + behind)[..., None] * axes
        for number, (i, j) in enumerate(pairs):
            hessian[..., i, j] = across[..., number] - ahead[..., i] - ahead[..., j]
            hessian[..., j, i] = hessian[..., i, j]
        return found[..., 0], (ahead - behind) / (2 * _DIFFERENCE), hessian / _DIFFERENCE**2

    return derivatives
