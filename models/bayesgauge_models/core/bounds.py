"""Bounds on each element of a vector, and the transforms by which PyMC and Stan remove them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Bounds:
    """An element with one bound is freed by a logarithm, and one with two by a logit.

    ``xp`` is NumPy, or a module like it such as ``jax.numpy``.
    """

    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(cls, lower: ArrayLike | None, upper: ArrayLike | None, size: int) -> Bounds:
        bounds = cls(_side("lower", lower, -np.inf, size), _side("upper", upper, np.inf, size))
        if not (bounds.lower < bounds.upper).all():
            raise ValueError(f"lower must be under upper; got {lower!r} and {upper!r}.")
        return bounds

    @property
    def suffixes(self) -> list[str]:
        return [("", "_log__", "_interval__")[count] for count in self._counts]

    def contain(self, theta: np.ndarray) -> np.ndarray:
        """Whether each point (..., size) is finite, and strictly inside."""
        return ((self.lower < theta) & (theta < self.upper)).all(axis=-1)

    def constrain(self, free: np.ndarray, xp: ModuleType = np) -> np.ndarray:
        (origin, span), counts = self._origin_and_span, self._counts
        bounded = xp.where(counts > 0, free, 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            logs = xp.where(counts == 2, -xp.logaddexp(0.0, -bounded), bounded)
            return xp.where(counts > 0, origin + span * xp.exp(logs), free)

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        (origin, span), counts = self._origin_and_span, self._counts
        with np.errstate(all="ignore"):
            share = (theta - origin) / span
            return np.choose(counts, [theta, np.log(share), np.log(share) - np.log1p(-share)])

    def log_slopes(self, free: np.ndarray, xp: ModuleType = np) -> np.ndarray:
        """Return log |d theta / d free| for each element."""
        of_logit = -xp.logaddexp(0.0, free) - xp.logaddexp(0.0, -free)
        own = xp.where(self._counts == 2, of_logit, xp.where(self._counts == 1, free, 0.0))
        return own + np.log(np.abs(self._origin_and_span[1]))

    def free_gradient(self, free: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Turn the gradient of log g in theta into that in ``free``, Jacobian included."""
        slopes = np.sign(self._origin_and_span[1]) * np.exp(self.log_slopes(free))
        return gradient * slopes + np.choose(self._counts, [0.0, 1.0, -np.tanh(free / 2)])

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.isfinite([self.lower, self.upper]).sum(axis=0)

    @cached_property
    def _origin_and_span(self) -> tuple[np.ndarray, np.ndarray]:
        has_lower, has_upper = np.isfinite([self.lower, self.upper])
        origin = np.where(has_lower, self.lower, np.where(has_upper, self.upper, 0.0))
        one_sided = np.where(has_upper, -1.0, 1.0)
        return origin, np.where(has_lower & has_upper, self.upper - self.lower, one_sided)


def _side(name: str, given: ArrayLike | None, default: float, size: int) -> np.ndarray:
    try:
        each = np.broadcast_to(np.array(given, dtype=object), size)
        return np.array([default if bound is None else float(bound) for bound in each])
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must be a number, or {size} of them with None for no bound; got {given!r}."
        ) from None
