"""A regression with Gaussian noise, reduced so that its cost no longer depends on the rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesgauge_models.components.frame import Frame
from bayesgauge_models.components.noise import NoisePrior
from bayesgauge_models.components.prior import LOG_2PI


@dataclass(frozen=True, eq=False)
class Reduced:
    """The parameters are the frame's v and ``ratio``, the noise variance divided by ``unit``."""

    frame: Frame
    unexplained: float  # the squared residuals that no weights can remove, over ``unit``
    rows: int
    unit: float
    noise: NoisePrior | None  # None when the variance is known, and so equal to ``unit``
    relative: bool  # whether the prior covariance is multiplied by ``ratio``

    @property
    def size(self) -> int:
        return len(self.frame.prior.offset)

    @property
    def constant(self) -> float:
        """The terms of log g that depend on neither v nor the ratio."""
        return self.frame.log_prior_constant - self.rows * (LOG_2PI + np.log(self.unit)) / 2

    def squared_residuals(self, v: np.ndarray) -> np.ndarray:
        return np.square(self.frame.data(v)).sum(axis=-1) + self.unexplained

    def log_noise_prior(self, ratio: np.ndarray) -> np.ndarray | float:
        if self.noise is None:
            return 0.0
        return self.noise.logpdf(ratio * self.unit) + np.log(self.unit)

    def log_g(self, v: np.ndarray, ratio: np.ndarray) -> np.ndarray:
        """The joint log density of v, the ratio and the data."""
        spread = ratio if self.relative else 1.0
        prior = np.square(self.frame.prior(v)).sum(axis=-1) / spread + self.size * np.log(spread)
        likelihood = self.squared_residuals(v) / ratio + self.rows * np.log(ratio)
        return self.constant - 0.5 * (prior + likelihood) + self.log_noise_prior(ratio)
