"""Posteriors by quadrature over one or two coordinates.

Each coordinate is stretched over the real line, where the integrand is smooth and dies away, so
that the trapezoid rule converges geometrically. Quantiles are tabulated against normal scores,
in which they are nearly straight.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import interpolate, special

from .case import Answer

COARSE, FINE = 401, 4001
# Scores are clipped to this range, which moves a mass of 3e-12.
SCORES = np.linspace(-7, 7, 561)
NEGLIGIBLE = 1e-11


@dataclass(frozen=True)
class Axis:
    """A coordinate ``value(t)``, integrated over t from ``start`` to ``stop``."""

    start: float
    stop: float
    value: Callable
    log_slope: Callable

    def nodes(self, count: int) -> np.ndarray:
        return np.linspace(self.start, self.stop, count)


def real(low: float, high: float) -> Axis:
    return Axis(low, high, lambda t: t, np.zeros_like)


def positive(low: float, high: float) -> Axis:
    return Axis(np.log(low), np.log(high), np.exp, lambda t: t)


def between(low: float, high: float, logits: float = 32) -> Axis:
    return Axis(
        -logits,
        logits,
        lambda t: low + (high - low) * special.expit(t),
        lambda t: np.log(high - low) + special.log_expit(t) + special.log_expit(-t),
    )


def quantiles(t: np.ndarray, log_density: np.ndarray) -> Callable:
    """The map from a normal score to t, given a density at an odd number of even steps."""
    p = np.exp(log_density - log_density.max())
    cells = (p[:-2:2] + 4 * p[1::2] + p[2::2]) * (t[1] - t[0]) / 3
    total = cells.sum()
    # Summing from each end keeps both tails accurate.
    below, above = cells.cumsum()[:-1] / total, cells[::-1].cumsum()[-2::-1] / total
    z = special.ndtri(np.minimum(below, above)) * np.where(below < above, 1, -1)
    keep = np.abs(z) < 12
    z, t, p = z[keep], t[2:-2:2][keep], p[2:-2:2][keep] / total
    spline = interpolate.CubicHermiteSpline(z, t, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / p)
    return lambda score: spline(np.clip(score, z[0], z[-1]))


def rosenblatt(log_density: Callable, axes: list[Axis]) -> Callable:
    """The map from normal scores to t: the first marginal, then the second given the first."""
    t = axes[0].nodes(FINE)
    if len(axes) == 1:
        only = quantiles(t, log_density(t))
        return lambda z: [only(z[:, 0])]

    first = quantiles(t, special.logsumexp(log_density(t[:, None], axes[1].nodes(COARSE)), axis=1))
    rows, s = np.linspace(*first(SCORES[[0, -1]]), COARSE), axes[1].nodes(FINE)
    table = [quantiles(s, row)(SCORES) for row in log_density(rows[:, None], s)]
    second = interpolate.RectBivariateSpline(rows, SCORES, table)

    def transport(z):
        leading = first(z[:, 0])
        return [leading, second.ev(leading, z[:, 1])]

    return transport


def integrate(log_joint: Callable, axes: dict[str, Axis], variables=None, normals=0) -> Answer:
    """The posterior whose unnormalised log density in the coordinates is ``log_joint``.

    The coordinates are the model's variables, unless ``variables`` maps them to a dict of those.
    Variables that are Gaussian given the coordinates are left out of ``log_joint``. Then
    ``variables`` also takes an array (n, normals) of standard normals, and is affine in it.
    """
    names, lines = list(axes), list(axes.values())

    def values(ts):
        return [axis.value(t) for axis, t in zip(lines, ts, strict=True)]

    def log_density(*ts):
        slopes = sum(axis.log_slope(t) for axis, t in zip(lines, ts, strict=True))
        return log_joint(*values(ts)) + slopes

    def named(ts, z):
        if variables is None:
            return dict(zip(names, values(ts), strict=True))
        return variables(*values(ts), z) if normals else variables(*values(ts))

    count = FINE if len(lines) == 1 else COARSE
    mesh = np.meshgrid(*(axis.nodes(count) for axis in lines), indexing="ij", sparse=True)
    log_weight = log_density(*mesh).ravel()
    weight = special.softmax(log_weight)
    volume = np.prod([(axis.stop - axis.start) / (count - 1) for axis in lines])
    ts = [t.ravel() for t in np.broadcast_arrays(*mesh)]
    rim = np.any([(t == t.min()) | (t == t.max()) for t in ts], axis=0)

    zero = np.zeros((len(weight), normals))
    moved = [named(ts, zero + step) for step in np.eye(normals)]
    mean, sd = {}, {}
    for name, x in named(ts, zero).items():
        # Centring first leaves a constant element with an sd of exactly zero.
        mode = x[weight.argmax()]
        mean[name] = mode + np.tensordot(weight, x - mode, 1)
        square = (x - mean[name]) ** 2 + sum((other[name] - x) ** 2 for other in moved)
        sd[name] = np.sqrt(np.tensordot(weight, square, 1))
        outside = np.tensordot(weight[rim], square[rim] + sd[name] ** 2, 1)
        if np.any(outside > NEGLIGIBLE * sd[name] ** 2):
            raise ValueError(f"The axes are too short to hold the variance of {name}.")

    transport = rosenblatt(log_density, lines)

    def from_uniform(cube):
        z = special.ndtri(cube)
        return named(transport(z.clip(SCORES[0], SCORES[-1])), z[:, len(lines) :])

    log_evidence = special.logsumexp(log_weight) + np.log(volume)
    return Answer(mean, sd, log_evidence, len(lines) + normals, from_uniform)
