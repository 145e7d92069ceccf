"""The kinds of distribution that models and references hand each other, and their quantiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike


class Marginal(Protocol):
    """A distribution on the line."""

    def pdf(self, x: ArrayLike, /) -> np.ndarray: ...
    def cdf(self, x: ArrayLike, /) -> np.ndarray: ...
    def ppf(self, q: ArrayLike, /) -> np.ndarray: ...


class Predictive(Protocol):
    """One distribution for each row. Everything has shape (rows,)."""

    @property
    def mean(self) -> np.ndarray: ...
    @property
    def sd(self) -> np.ndarray: ...
    def cdf(self, x: np.ndarray, /) -> np.ndarray: ...
    def ppf(self, q: float, /) -> np.ndarray: ...


class Frozen(Protocol):
    """What is used of a frozen SciPy distribution, such as ``stats.poisson(rates)``."""

    def mean(self) -> np.ndarray: ...
    def var(self) -> np.ndarray: ...
    def cdf(self, x: np.ndarray, /) -> np.ndarray: ...
    def ppf(self, q: float, /) -> np.ndarray: ...
    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Average:
    """For each row, a mixture with these ``shares``. The other fields are (components, rows)."""

    shares: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    cdfs: Callable[[np.ndarray], np.ndarray]
    ppfs: Callable[[float], np.ndarray]

    @classmethod
    def of_frozen(cls, shares: np.ndarray, components: Frozen) -> Average:
        return cls(shares, components.mean(), components.var(), components.cdf, components.ppf)

    @classmethod
    def of_parts(cls, shares: np.ndarray, parts: Sequence[Predictive]) -> Average:
        return cls(
            shares / shares.sum(),
            np.array([part.mean for part in parts]),
            np.square([part.sd for part in parts]),
            lambda x: np.array([part.cdf(x) for part in parts]),
            lambda q: np.array([part.ppf(q) for part in parts]),
        )

    @property
    def mean(self) -> np.ndarray:
        return self.shares @ self.means

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(self.shares @ (self.variances + (self.means - self.mean) ** 2))

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return self.shares @ self.cdfs(x)

    def ppf(self, q: float) -> np.ndarray:
        quantiles = self.ppfs(q)
        low, high = quantiles.min(axis=0), quantiles.max(axis=0)
        if (
            np.any(quantiles % 1) or not np.abs(quantiles).max() < 2**52
        ):  # then all floats are whole
            return mixture_quantile(self.cdf, q, low, high)
        # For counts, halving takes a few steps where a root finder would take fifty.
        while np.any(is_open := low < (middle := (low + high + 1) // 2)):
            is_reached = self.cdf(middle - 1) >= q
            high = np.where(is_open & is_reached, middle - 1, high)
            low = np.where(is_open & ~is_reached, middle, low)
        return low


def mixture_quantile(
    cdf: Callable[[np.ndarray], np.ndarray], q: ArrayLike, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return the least x at which a mixture's elementwise ``cdf`` reaches ``q``.

    ``low`` and ``high`` are the least and greatest of the components' own quantiles, which
    bracket the mixture's.
    """
    quantile = np.array(low, dtype=float)
    unsolved = np.flatnonzero((low < high) & (cdf(quantile) < q))
    if len(unsolved):
        from scipy.optimize.elementwise import find_root

        def excess(x: np.ndarray, index: np.ndarray) -> np.ndarray:
            quantile.flat[index] = x
            return np.ravel(cdf(quantile) - q)[index]

        bracket = np.ravel(low)[unsolved], np.ravel(high)[unsolved]
        found = find_root(excess, bracket, args=(unsolved,))
        # Rounding can leave the cdf just short of q at the top of the bracket.
        quantile.flat[unsolved] = np.where(found.success, found.x, bracket[1])
    return quantile[()]
