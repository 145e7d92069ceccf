"""Links from the linear predictor z to P(class 1) = F(z). Both have F(-z) = 1 - F(z)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesgauge_models.components.prior import LOG_2PI

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


class Link(ABC):
    nanoseconds: float  # about what log F costs, by which a reference plans its effort

    @abstractmethod
    def probability(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_probability(self, z: np.ndarray) -> np.ndarray: ...

    def log_product(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The sum of log F down each column of ``rows @ points``, for some hundreds of rows."""
        return self.log_probability(rows @ points).sum(axis=0)

    @abstractmethod
    def slope_and_curvature(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first derivative of log F, and minus its second."""

    @abstractmethod
    def symbolic_log_likelihood(
        self, v: TensorVariable, columns: TensorVariable, counts: TensorVariable
    ) -> TensorVariable:
        """Σ count x log F(margin), where the margins are ``v @ columns[:-1] + columns[-1]``."""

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

    def log_product(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        # 1 / F is 1 + exp(-z), so one logarithm serves a whole column, unless that overflows.
        factors = rows @ -points
        with np.errstate(over="ignore"):
            np.exp(factors, out=factors)
            factors += 1.0
            logs = -np.log(factors.prod(axis=0))
        if (overflowed := np.isinf(logs)).any():
            z = rows @ points[:, overflowed]
            size = np.abs(z)
            logs[overflowed] = (z - size).sum(axis=0) / 2 - np.log((1 + np.exp(-size)).prod(axis=0))
        return logs

    def slope_and_curvature(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope = special.expit(-z)
        return slope, slope * special.expit(z)

    def symbolic_log_likelihood(
        self, v: TensorVariable, columns: TensorVariable, counts: TensorVariable
    ) -> TensorVariable:
        from bayesgauge_models.binary.logit_op import logit_log_likelihood

        return logit_log_likelihood(v, columns, counts)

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

    def symbolic_log_likelihood(
        self, v: TensorVariable, columns: TensorVariable, counts: TensorVariable
    ) -> TensorVariable:
        return (counts * _log_normal_cdf(v @ columns[:-1] + columns[-1])).sum()

    def symbolic_log_odds(self, z: TensorVariable) -> TensorVariable:
        return _log_normal_cdf(z) - _log_normal_cdf(-z)

    def normal_mixture(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(1), np.ones(1)


def _log_normal_cdf(z: TensorVariable) -> TensorVariable:
    import pymc as pm

    return pm.logcdf(pm.Normal.dist(), z)


LINKS: dict[str, Link] = {"logit": Logit(), "probit": Probit()}
