"""Mixtures of normal or Student-t distributions: every marginal of a Gaussian regression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge_models.core.distributions import mixture_quantile


@dataclass(frozen=True, eq=False)
class Mixture:
    """``location`` and ``scale`` are (..., components). Infinite ``df`` means normal."""

    weights: np.ndarray
    location: np.ndarray
    scale: np.ndarray
    df: float

    @property
    def mean(self) -> np.ndarray:
        return self.location @ self.weights if self.df > 1 else self.location[..., 0] * np.nan

    @property
    def sd(self) -> np.ndarray:
        center = (self.location @ self.weights)[..., None]
        within = self.scale**2 * t_variance(self.df)
        return np.sqrt((within + (self.location - center) ** 2) @ self.weights)

    def pdf(self, x: ArrayLike) -> np.ndarray:
        return (np.exp(t_logpdf(self._standardise(x), self.df)) / self.scale) @ self.weights

    def cdf(self, x: ArrayLike) -> np.ndarray:
        z = self._standardise(x)
        return (special.ndtr(z) if np.isinf(self.df) else special.stdtr(self.df, z)) @ self.weights

    def ppf(self, q: ArrayLike) -> np.ndarray:
        q = np.asarray(q, dtype=float)
        z = special.ndtri(q) if np.isinf(self.df) else special.stdtrit(self.df, q)
        z = np.where(q == 0, -np.inf, z)
        of_components = self.location + self.scale * z[..., None]
        return mixture_quantile(self.cdf, q, of_components.min(-1), of_components.max(-1))

    def _standardise(self, x: ArrayLike) -> np.ndarray:
        return (np.asarray(x, dtype=float)[..., None] - self.location) / self.scale


def t_variance(df: float) -> float:
    return 1 / (1 - 2 / df) if df > 2 else np.inf


def t_logpdf(z: np.ndarray, df: float) -> np.ndarray:
    if np.isinf(df):
        return -0.5 * (z**2 + np.log(2 * np.pi))
    return -(df + 1) / 2 * np.log1p(z**2 / df) - 0.5 * np.log(df) - special.betaln(df / 2, 0.5)
