"""Priors on an unknown noise variance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge_models.core.arguments import positive

if TYPE_CHECKING:
    from pytensor.tensor import TensorLike, TensorVariable


@dataclass(frozen=True)
class InverseGamma:
    """The prior on a variance s with density proportional to s^(-shape-1) exp(-scale/s).

    >>> bg.InverseGamma(shape=3, scale=2).mean
    1.0
    """

    shape: float
    scale: float

    def __post_init__(self) -> None:
        for field in ("shape", "scale"):
            value = positive(f"The {field} of InverseGamma", getattr(self, field))
            object.__setattr__(self, field, value)

    def __str__(self) -> str:
        return f"noise_var ~ InverseGamma(shape {self.shape:.4g}, scale {self.scale:.4g})"

    @property
    def mean(self) -> float:
        """The mean, infinite for a shape of 1 or less."""
        return self.scale / (self.shape - 1) if self.shape > 1 else np.inf

    def logpdf(self, variance: np.ndarray | float) -> np.ndarray:
        """The log density at positive ``variance``, of any shape."""
        ratio = self.scale / variance
        return self.shape * np.log(ratio) - ratio - np.log(variance) - special.gammaln(self.shape)

    def pdf(self, variance: ArrayLike) -> np.ndarray:
        """The density at ``variance``, of any shape."""
        inside = np.greater(variance, 0)
        return np.where(inside, np.exp(self.logpdf(np.where(inside, variance, 1.0))), 0.0)[()]

    def cdf(self, variance: ArrayLike) -> np.ndarray:
        """The probability of a value under ``variance``, of any shape."""
        with np.errstate(divide="ignore"):
            return special.gammaincc(self.shape, self.scale / np.maximum(variance, 0.0))

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """The quantiles at probabilities ``q``, of any shape."""
        with np.errstate(divide="ignore", over="ignore"):
            return self.scale / special.gammainccinv(self.shape, q)


@dataclass(frozen=True)
class ExponentialSd:
    """The noise sd is exponential, which makes its square Weibull with shape 1/2."""

    mean_sd: float

    def __str__(self) -> str:
        return f"noise sd ~ Exponential(mean {self.mean_sd:.4g})"

    def logpdf(self, variance: np.ndarray | float) -> np.ndarray:
        sd = np.sqrt(variance)
        return -sd / self.mean_sd - np.log(2 * sd * self.mean_sd)

    def ppf(self, q: ArrayLike) -> np.ndarray:
        return (self.mean_sd * np.log1p(-np.asarray(q))) ** 2


type NoisePrior = InverseGamma | ExponentialSd


def shape_and_scale(prior: NoisePrior) -> tuple[float, float]:
    """The two numbers that ``declare_variance`` takes. The scale has the units of a variance."""
    if isinstance(prior, InverseGamma):
        return prior.shape, prior.scale
    return 0.5, prior.mean_sd**2


def declare_variance(
    kind: type[NoisePrior], shape: TensorLike, scale: TensorLike, initval: float | None = None
) -> TensorVariable:
    """Add ``noise_var`` to the PyMC model in context."""
    import pymc as pm

    distribution = pm.InverseGamma if kind is InverseGamma else pm.Weibull
    return distribution("noise_var", alpha=shape, beta=scale, initval=initval)
