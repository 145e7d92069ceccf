"""Links from the linear predictor z to P(class 1) = F(z). Both have F(-z) = 1 - F(z)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesgauge_models.prior import LOG_2PI

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


class Link(ABC):
    nanoseconds: float  # about what log F costs, by which a reference plans its effort

    @abstractmethod
    def probability(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_probability(self, z: np.ndarray) -> np.ndarray: ...

    def log_product(self, z: np.ndarray) -> np.ndarray:
        """The sum of log F down each column, for up to 1,000 rows. It may overwrite z."""
        return self.log_probability(z).sum(axis=0)

    @abstractmethod
    def slope_and_curvature(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first derivative of log F, and minus its second."""

    @abstractmethod
    def symbolic_log_probability(self, z: TensorVariable) -> TensorVariable: ...

    @abstractmethod
    def symbolic_log_odds(self, z: TensorVariable) -> TensorVariable: ...

    @abstractmethod
    def normal_mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights and sds of centred normal distributions whose mixture is close to F."""


class Logit(Link):
    nanoseconds = 3.0

    def probability(self, z: np.ndarray) -> np.ndarray:
        return special.expit(z)

    def log_probability(self, z: np.ndarray) -> np.ndarray:
        return special.log_expit(z)

    def log_product(self, z: np.ndarray) -> np.ndarray:
        # log F is min(z, 0) - log(1 + exp(-|z|)). Each factor 1 + exp(-|z|) is between 1 and 2,
        # so they can be multiplied without overflow, and one logarithm serves a whole column.
        factors = np.abs(z)
        z -= factors  # twice min(z, 0)
        np.exp(np.negative(factors, out=factors), out=factors)
        factors += 1.0
        return z.sum(axis=0) / 2 - np.log(factors.prod(axis=0))

    def slope_and_curvature(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope = special.expit(-z)
        return slope, slope * special.expit(z)

    def symbolic_log_probability(self, z: TensorVariable) -> TensorVariable:
        import pytensor.tensor as pt

        return -pt.softplus(-z)

    def symbolic_log_odds(self, z: TensorVariable) -> TensorVariable:
        return z

    def normal_mixture(self) -> tuple[np.ndarray, np.ndarray]:
        # A logistic variable is normal with an sd of twice a Kolmogorov variable.
        edges = np.geomspace(0.5, 9.0, 17)
        weights = -np.diff(special.kolmogorov(edges / 2))
        return weights / weights.sum(), np.sqrt(edges[1:] * edges[:-1])


class Probit(Link):
    nanoseconds = 20.0

    def probability(self, z: np.ndarray) -> np.ndarray:
        return special.ndtr(z)

    def log_probability(self, z: np.ndarray) -> np.ndarray:
        return special.log_ndtr(z)

    def slope_and_curvature(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope = np.exp(-0.5 * (z**2 + LOG_2PI) - special.log_ndtr(z))
        return slope, np.clip(slope * (slope + z), 0.0, 1.0)

    def symbolic_log_probability(self, z: TensorVariable) -> TensorVariable:
        import pymc as pm

        return pm.logcdf(pm.Normal.dist(), z)

    def symbolic_log_odds(self, z: TensorVariable) -> TensorVariable:
        return self.symbolic_log_probability(z) - self.symbolic_log_probability(-z)

    def normal_mixture(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(1), np.ones(1)


LINKS: dict[str, Link] = {"logit": Logit(), "probit": Probit()}
