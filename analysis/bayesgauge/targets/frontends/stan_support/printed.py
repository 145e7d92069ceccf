"""What Stan prints: names such as m.2.1 by columns, and numbers of a few digits."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

import numpy as np

from bayesgauge_models.core.layout import Layout, Variable

_NAME = re.compile(r"(.+?)((?:\.\d+)*)")
_OFF_BY_ROUNDING = 1e-2  # the most by which a sum of printed numbers is taken to miss its value
_NUDGES = 8
# Log densities that differ by less than this, over a posterior, move it by about 0.01 sd.
_NEGLIGIBLE = 0.01
_SINGLE_PRECISION = 7  # digits; draws may have been stored so


def read_names(names: list[str]) -> tuple[Layout, np.ndarray]:
    """Return the variables, and for each of their elements in turn its place among ``names``."""
    elements: dict[str, dict[tuple[int, ...], int]] = {}
    for place, match in enumerate(filter(None, map(_NAME.fullmatch, names))):
        index = tuple(map(int, match[2].split(".")[1:]))
        elements.setdefault(match[1], {})[index] = place
    variables = tuple(numbered(name, max(places)) for name, places in elements.items())
    order = [places[index] for places in elements.values() for index in sorted(places)]
    return Layout(variables), np.array(order, dtype=int)


def numbered(name: str, shape: tuple[int, ...]) -> Variable:
    labels = tuple(tuple(range(1, length + 1)) for length in shape)
    return Variable(name, Variable.unlabelled(name, shape).dims, labels, separator=",")


def with_sums_restored(theta: np.ndarray, layout: Layout, valid: np.ndarray) -> np.ndarray:
    """Stan refuses its own printed simplex, since that sums to 1 only within a few digits.

    The same goes for vectors that sum to 0 or have length 1. They are known by ``valid``, which
    holds some random points that meet every constraint.
    """
    theta = theta.copy()
    for variable in layout.variables:
        at, shape = layout.columns[variable.name], (-1, *variable.shape)
        values, known = theta[:, at].reshape(shape), valid[:, at].reshape(shape)
        for axis in range(1, values.ndim):
            total = values.sum(axis, keepdims=True)
            if np.allclose(known.sum(axis), 1, rtol=1e-12):
                values = values / np.where(abs(total - 1) < _OFF_BY_ROUNDING, total, 1)
            elif np.allclose(known.sum(axis), 0, atol=1e-12):
                is_near = abs(total) < _OFF_BY_ROUNDING * abs(values).max(axis, keepdims=True)
                values = values - is_near * total / values.shape[axis]
            elif np.allclose(np.linalg.norm(known, axis=axis), 1, rtol=1e-12):
                length = np.linalg.norm(values, axis=axis, keepdims=True)
                values = values / np.where(abs(length - 1) < _OFF_BY_ROUNDING, length, 1)
        theta[:, at] = values.reshape(len(theta), math.prod(variable.shape))
    return theta


def unexplained_gaps(
    log_density: Callable[[np.ndarray], np.ndarray], theta: np.ndarray, printed: np.ndarray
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
