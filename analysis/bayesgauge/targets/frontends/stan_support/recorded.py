"""Holding our log density against ``lp__``, the one that Stan recorded with each draw."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import xarray as xr

from bayesgauge.draws import read_draws
from bayesgauge.draws.weights import language_of
from bayesgauge_models.core.layout import Layout

_DRAWS_COMPARED, _NUDGES = 64, 8
_MOST_MISMATCHED = 0.2  # of the draws compared, since a few may have been rounded onto a bound
# Log densities that differ by less than this, over a posterior, move it by about 0.01 sd.
_NEGLIGIBLE = 0.01
_SINGLE_PRECISION = 7  # digits; draws may have been stored so

type LogDensity = Callable[[np.ndarray], np.ndarray]  # of (points, parameters)


def mismatch(tree: xr.DataTree, layout: Layout, log_density: LogDensity) -> float:
    """Return the largest gap beyond a constant, or 0 if the draws agree or have no ``lp__``."""
    stats, posterior = tree.children.get("sample_stats"), tree.children.get("posterior", tree)
    if "lp__" in posterior:
        theirs = posterior["lp__"]
    elif stats and "lp" in stats and language_of(posterior.to_dataset()) == "stan":
        theirs = stats["lp"]
    else:
        return 0.0
    if not all(name in posterior for name in layout.columns):
        return 0.0  # they may be of another form of the model, and share only some variables
    theta = read_draws(posterior.to_dataset()[list(layout.columns)], layout).flat
    lp = theirs.transpose(..., "draw").values.astype(float).ravel()
    # Variational inference writes zeros.
    usable = np.flatnonzero(np.isfinite(lp + theta.sum(axis=1)) & (lp != 0))
    if not len(some := usable[:: 1 + len(usable) // _DRAWS_COMPARED]):
        return 0.0
    gaps = _unexplained_gaps(log_density, theta[some], lp[some])
    return gaps.max() if np.mean(gaps > 0) > _MOST_MISMATCHED else 0.0


def _unexplained_gaps(
    log_density: LogDensity, theta: np.ndarray, printed: np.ndarray
) -> np.ndarray:
    """Return by how much each ``printed`` log density is off, or 0 if rounding explains it.

    A constant difference does not count. What rounding does is found by rounding some more.
    """
    rounding = 0.5 * 10.0 ** (1 - _digits(np.append(theta, printed)))
    ours = log_density(theta)
    nudges = np.random.default_rng(0).uniform(-rounding, rounding, (_NUDGES, *theta.shape))
    # The zeros and ones that a constraint fixes, and the halves of a symmetric matrix, stay equal.
    _, first, alike = np.unique(theta, axis=1, return_index=True, return_inverse=True)
    nudges = nudges[..., first[alike.ravel()]] * (theta != 1)
    moved = np.array([log_density(theta * (1 + nudge)) for nudge in nudges]) - ours
    room = 2 * np.fmax.reduce(abs(moved), initial=0) + rounding * abs(printed)
    if not (is_possible := np.isfinite(ours)).any():
        return np.full(len(ours), np.inf)
    gaps = abs(ours - printed - np.median((ours - printed)[is_possible]))
    is_explained = is_possible & (gaps <= _NEGLIGIBLE + room + np.median(room))
    return np.where(is_explained, 0.0, np.where(is_possible, gaps, np.inf))


def _digits(values: np.ndarray) -> int:
    """How many significant digits they were printed with."""
    for digits in range(1, _SINGLE_PRECISION):
        if all(math.isclose(float(f"{x:.{digits}g}"), x, rel_tol=1e-12) for x in values):
            return digits
    return _SINGLE_PRECISION
