"""The Gaussian prior on a regression's weights, resolved once from the user's arguments."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import linalg

from bayesgauge_models.components.basis import Basis
from bayesgauge_models.components.noise import InverseGamma, NoisePrior
from bayesgauge_models.core.arguments import finite_array, listed, positive, read_only
from bayesgauge_models.core.extended import extend, extended_precision, rounded

DEFAULT_PRIOR_SCALE = 2.5
LOG_2PI = float(np.log(2 * np.pi))


@dataclass(frozen=True, eq=False)
class Prior:
    """N(location, root rootᵀ) with ``root`` lower triangular, and the noise that goes with it.

    ``form`` says what is Gaussian: the weights ("stated"), the weights given a noise variance
    of 1 ("relative"), or the weights of the standardised features ("default").
    """

    labels: tuple[str, ...]
    basis: Basis
    form: Literal["stated", "relative", "default"]
    location: np.ndarray
    root: np.ndarray
    noise: float | NoisePrior | None

    @cached_property
    def mean(self) -> np.ndarray:
        """The prior mean of the weights in the user's units, shape (weights,)."""
        return read_only(self._in_user_units(self.location))

    @cached_property
    def cov(self) -> np.ndarray:
        """Their covariance; for a relative prior, per unit of noise variance."""
        return read_only(self.user_root @ self.user_root.T)

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(np.diag(self.cov))

    @property
    def table(self) -> pd.DataFrame:
        spread = "sd / noise sd" if self.form == "relative" else "sd"
        index = [f"w[{label}]" for label in self.labels]
        return pd.DataFrame({"mean": self.mean, spread: self.sd}, index=index)

    @cached_property
    def user_root(self) -> np.ndarray:
        return self._in_user_units(self.root)

    @property
    def on_noise(self) -> NoisePrior | None:
        """The prior on the noise variance, if that is a parameter."""
        return None if isinstance(self.noise, float) else self.noise

    @property
    def is_independent(self) -> bool:
        return bool(np.count_nonzero(self.user_root) == len(self.labels))

    @cached_property
    def whitener(self) -> np.ndarray:
        return linalg.solve_triangular(self.root, np.eye(len(self.root)), lower=True)

    def logpdf(self, w: np.ndarray, variance_factor: Any = 1.0) -> np.ndarray:
        """The log density of weights (points, weights), with the covariance times a factor."""
        log_determinant = np.log(np.diag(self.root)).sum()
        if self.form == "default":
            w = w @ rounded(self.basis.from_raw).T
            log_determinant += np.log(np.diag(rounded(self.basis.to_raw))).sum()
        squares = np.square((w - self.location) @ self.whitener.T).sum(axis=-1)
        normaliser = len(self.labels) * (LOG_2PI + np.log(variance_factor))
        return -0.5 * (squares / variance_factor + normaliser) - log_determinant

    def widened(self, factor: float) -> Prior:
        """The same prior with every weight's sd multiplied by ``factor``."""
        return replace(self, root=self.root * factor)

    def declare(self, sd_factor: Any = 1.0) -> Any:
        """Add ``w`` to the PyMC model in context."""
        import pymc as pm

        if self.is_independent:
            return pm.Normal("w", mu=self.mean, sigma=self.sd * sd_factor, dims="coef")
        # QR gives the Cholesky factor without forming a covariance that rounds to singular.
        lower = np.linalg.qr(self.user_root.T, mode="r").T
        chol = lower * np.sign(np.diag(lower)) * sd_factor
        return pm.MvNormal("w", mu=self.mean, chol=chol, dims="coef")

    def __str__(self) -> str:
        unit = " x noise sd" if self.form == "relative" else ""
        parts = [
            f"w[{label}] ~ N({mean:.4g}, sd {sd:.4g}{unit})"
            for label, mean, sd in zip(self.labels, self.mean, self.sd, strict=True)
        ]
        if len(parts) > 1 and np.ptp(self.mean) == np.ptp(self.sd) == 0:
            parts = [f"every weight ~ N({self.mean[0]:.4g}, sd {self.sd[0]:.4g}{unit})"]
        elif len(parts) > 8:
            parts[6:] = [f"and {len(parts) - 6} more"]
        is_independent = np.allclose(self.cov / np.outer(self.sd, self.sd), np.eye(len(self.sd)))
        weights = ", ".join(parts) + ("" if is_independent else ", correlated")
        if self.form == "default":
            weights += " (scaled to the data)"
        if isinstance(self.noise, float):
            return f"{weights}; noise_var = {self.noise:.4g}"
        return weights if self.noise is None else f"{weights}; {self.noise}"

    __repr__ = __str__

    def _in_user_units(self, values: np.ndarray) -> np.ndarray:
        if self.form != "default":
            return values
        with extended_precision():
            return rounded(self.basis.to_raw @ extend(values, self.basis.size))


def resolve_prior(
    labels: tuple[str, ...],
    basis: Basis,
    *,
    prior_var: Any = None,
    prior_mean: Any = None,
    prior_scale: float | None = None,
    relative_prior_var: Any = None,
    noise: float | NoisePrior | None = None,
    response: np.ndarray | None = None,
    intercept: bool = True,
) -> Prior:
    """Build the prior. ``response`` is y in regression, where it sets the default's units."""
    spreads = {
        "prior_var": prior_var,
        "relative_prior_var": relative_prior_var,
        "prior_scale": prior_scale,
    }
    given = [name for name, value in spreads.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"Give only one of {listed(given)}: each sets the prior's width.")
    mean = _per_weight("prior_mean", 0.0 if prior_mean is None else prior_mean, labels)
    if prior_var is not None:
        return Prior(labels, basis, "stated", mean, _root("prior_var", prior_var, labels), noise)
    if relative_prior_var is not None:
        if not isinstance(noise, InverseGamma):
            raise ValueError(
                "relative_prior_var needs noise_var=InverseGamma(shape, scale). "
                "With any other noise, give prior_var."
            )
        root = _root("relative_prior_var", relative_prior_var, labels)
        return Prior(labels, basis, "relative", mean, root, noise)

    sd = DEFAULT_PRIOR_SCALE if prior_scale is None else positive("prior_scale", prior_scale)
    with extended_precision():
        location = rounded(basis.from_raw @ extend(mean, basis.size))
    if response is not None:
        sd *= response_sd(response)
        if intercept and prior_mean is None:
            location[0] = response.mean()
    return Prior(labels, basis, "default", location, sd * np.eye(len(labels)), noise)


def response_sd(response: np.ndarray) -> float:
    if np.ptp(response) == 0:
        raise ValueError(
            f"y is constant ({response[0]:g}), so default priors cannot take their scale from it. "
            "State both prior_var and noise_var."
        )
    return float(response.std())


def _by_label(name: str, values: object, labels: tuple[str, ...]) -> np.ndarray:
    """Return an array in the order of the weights, which pandas or xarray may label x or w[x]."""
    values = values.to_pandas() if hasattr(values, "to_pandas") else values
    array = finite_array(name, values)
    axes = values.axes if isinstance(values, pd.Series | pd.DataFrame) else []
    place = {form.format(label): i for form in ("w[{}]", "{}") for i, label in enumerate(labels)}
    orders = []
    for axis in (axis for axis in axes if not axis.equals(pd.RangeIndex(len(axis)))):
        places = [place.get(str(label), -1) for label in axis]
        if sorted(places) != list(range(len(labels))):
            raise ValueError(
                f"{name} has the labels {listed(axis)}, but the weights are {listed(labels)}. "
                "Give each of those once, or use .to_numpy() to match by position."
            )
        orders.append(np.argsort(places))
    if not orders or set(array.shape) != {len(labels)}:
        return array
    # A matrix with labels on one axis has the same order on the other.
    return read_only(array[np.ix_(*(orders * array.ndim)[: array.ndim])])


def _per_weight(name: str, values: object, labels: tuple[str, ...]) -> np.ndarray:
    array = _by_label(name, values, labels)
    if array.shape not in ((), (len(labels),)):
        raise ValueError(
            f"{name} has shape {array.shape}, but the model has {len(labels)} weights: "
            f"{listed(labels)}."
        )
    return np.broadcast_to(array, len(labels))


def _root(name: str, variance: object, labels: tuple[str, ...]) -> np.ndarray:
    """Return the Cholesky factor of a covariance given as a number, a diagonal or a matrix."""
    matrix = _by_label(name, variance, labels)
    if matrix.ndim < 2:
        diagonal = _per_weight(name, matrix, labels)
        return np.diag(np.sqrt([positive(name, value) for value in diagonal.tolist()]))
    if matrix.shape != (len(labels),) * 2:
        raise ValueError(
            f"{name} has shape {matrix.shape}, but the model has {len(labels)} weights."
        )
    scales = np.sqrt(np.abs(np.diag(matrix)))
    rounding = 1e-9 * np.outer(scales, scales)
    if np.any(np.abs(matrix - matrix.T) > rounding):
        raise ValueError(f"{name} must be a symmetric matrix.")
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be a positive definite matrix.") from None
