"""Mixtures of normal or Student-t distributions: every marginal of a Gaussian regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special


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

    def pdf(self, x: Any) -> np.ndarray:
        return (np.exp(t_logpdf(self._standardise(x), self.df)) / self.scale) @ self.weights

    def cdf(self, x: Any) -> np.ndarray:
        z = self._standardise(x)
        return (special.ndtr(z) if np.isinf(self.df) else special.stdtr(self.df, z)) @ self.weights

    def ppf(self, q: Any) -> np.ndarray:
        q = np.asarray(q, dtype=float)
        z = special.ndtri(q) if np.isinf(self.df) else special.stdtrit(self.df, q)
        z = np.where(q == 0, -np.inf, z)
        of_components = self.location + self.scale * z[..., None]
        low, high = of_components.min(axis=-1), of_components.max(axis=-1)
        x = of_components[..., np.argmax(self.weights)]
        # Newton's method, held inside the bracket that the components' own quantiles give.
        with np.errstate(all="ignore"):
            for _ in range(200):
                excess = self.cdf(x) - q
                low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
                unsettled = (np.abs(excess) > 1e-12 * np.minimum(q, 1 - q) + 1e-15 * q) & (
                    high - low > 4 * np.spacing(np.abs(x))
                )
                if not unsettled.any():
                    break
                newton = x - excess / self.pdf(x)
                better = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
                x = np.where(unsettled, better, x)
        return x[()]

    def _standardise(self, x: Any) -> np.ndarray:
        return (np.asarray(x, dtype=float)[..., None] - self.location) / self.scale


def t_variance(df: float) -> float:
    return 1 / (1 - 2 / df) if df > 2 else np.inf


def t_logpdf(z: np.ndarray, df: float) -> np.ndarray:
    if np.isinf(df):
        return -0.5 * (z**2 + np.log(2 * np.pi))
    return -(df + 1) / 2 * np.log1p(z**2 / df) - 0.5 * np.log(df) - special.betaln(df / 2, 0.5)
