"""The kinds of distribution that models and references hand each other, and their quantiles."""

from collections.abc import Callable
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
