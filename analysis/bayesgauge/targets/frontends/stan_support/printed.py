"""What Stan prints: names such as m.2.1 by columns, and numbers of a few digits."""

from __future__ import annotations

import math
import re

import numpy as np

from bayesgauge_models.core.layout import Layout, Variable

_NAME = re.compile(r"(.+?)((?:\.\d+)*)")
_OFF_BY_ROUNDING = 1e-2  # the most by which a sum of printed numbers is taken to miss its value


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
