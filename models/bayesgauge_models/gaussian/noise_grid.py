"""The posterior of a positive variable, by the trapezoid rule in its logarithm.

For a smooth density that vanishes at both ends, the rule's error falls exponentially with the
number of nodes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_NEGLIGIBLE = 40.0  # in log density, below the peak
_SEARCH = (-120.0, 300.0)
_MAX_NODES = 2**14


class NoiseGrid:
    """``log_density`` takes logs of the variable and includes the Jacobian.

    The grid reaches far enough out for moments up to ``order``. As a distribution, it is that
    of the variable times ``unit``.
    """

    def __init__(
        self, log_density: Callable[[np.ndarray], np.ndarray], order: int, unit: float
    ) -> None:
        self._log_density, self._order, self._unit = log_density, order, unit
        self._span = self._find_span()
        count, previous = 32, np.full(order + 1, np.inf)
        while True:
            logs, spacing = np.linspace(*self._span, count + 1, retstep=True)
            terms = self._moment_terms(logs)
            moments = special.logsumexp(terms, axis=1) + np.log(spacing)
            relative = moments - moments[0] * (np.arange(order + 1) > 0)
            change = np.abs(relative - previous).max()
            if change < 1e-11 + 1e-14 * abs(moments[0]) or count >= _MAX_NODES:
                break
            count, previous = 2 * count, relative
        # What the ends still carry bounds what lies beyond them, for tails as slow as x^-0.01.
        beyond = 100 * np.exp(terms[:, [0, -1]] - moments[:, None]).max()
        self.nodes, self.weights = np.exp(logs), special.softmax(terms[0])
        self.log_integral, self.error = float(moments[0]), float(change + beyond)

    def pdf(self, x: ArrayLike) -> np.ndarray:
        x = np.asarray(x, dtype=float)
        logs = self._logs(x)
        density = np.exp(self._log_density(logs.ravel()) - self.log_integral).reshape(x.shape)
        return np.where(x > 0, density / (self._unit * np.exp(logs)), 0.0)[()]

    def cdf(self, x: ArrayLike) -> np.ndarray:
        logs, cumulative = self._cumulative
        return np.interp(self._logs(x), logs, cumulative)

    def ppf(self, q: ArrayLike) -> np.ndarray:
        logs, cumulative = self._cumulative
        return self._unit * np.exp(np.interp(np.asarray(q, float), cumulative, logs))

    def _logs(self, x: ArrayLike) -> np.ndarray:
        return np.log(np.clip(np.asarray(x, dtype=float) / self._unit, *np.exp(_SEARCH)))

    @cached_property
    def _cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        from scipy.interpolate import CubicSpline

        knots = np.linspace(*self._span, 8 * len(self.nodes))
        spline = CubicSpline(knots, np.exp(self._log_density(knots) - self.log_integral))
        logs = np.linspace(*self._span, 2**17)
        cumulative = np.maximum.accumulate(spline.antiderivative()(logs))
        return logs, cumulative / cumulative[-1]

    def _moment_terms(self, logs: np.ndarray) -> np.ndarray:
        return self._log_density(logs) + np.arange(self._order + 1)[:, None] * logs

    def _find_span(self) -> tuple[float, float]:
        """Zoom in until the part of the line that matters fills the view."""
        low, high = _SEARCH
        while True:
            logs = np.linspace(low, high, 841)
            terms = self._moment_terms(logs)
            matters = (terms > terms.max(axis=1, keepdims=True) - _NEGLIGIBLE).any(axis=0)
            first, last = np.flatnonzero(matters)[[0, -1]]
            low, high = logs[max(first - 1, 0)], logs[min(last + 1, len(logs) - 1)]
            if last - first > 100 or high - low < 1e-9:
                return low, high
