"""The mixture of several models' predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgauge.predictions import Predictive
from bayesgauge_models.distributions import mixture_quantile


@dataclass(frozen=True, eq=False)
class Average:
    shares: np.ndarray
    parts: Sequence[Predictive]

    @property
    def mean(self) -> np.ndarray:
        return self._average([part.mean for part in self.parts])

    @property
    def sd(self) -> np.ndarray:
        mean = self.mean
        return np.sqrt(self._average([part.sd**2 + (part.mean - mean) ** 2 for part in self.parts]))

    def cdf(self, x: Any) -> np.ndarray:
        return self._average([part.cdf(x) for part in self.parts])

    def ppf(self, q: float) -> np.ndarray:
        quantiles = [part.ppf(q) for part in self.parts]
        return mixture_quantile(self.cdf, q, np.min(quantiles, 0), np.max(quantiles, 0))

    def _average(self, values: list[np.ndarray]) -> np.ndarray:
        return np.average(values, axis=0, weights=self.shares)
