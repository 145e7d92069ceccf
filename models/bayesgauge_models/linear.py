"""Regression with Gaussian noise."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from bayesgauge_models.base import Transform
from bayesgauge_models.components.frame import Frame
from bayesgauge_models.components.noise import (
    ExponentialSd,
    InverseGamma,
    NoisePrior,
    declare_variance,
    shape_and_scale,
)
from bayesgauge_models.components.prior import LOG_2PI, resolve_prior, response_sd
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import Table, finite_array, non_negative, positive
from bayesgauge_models.core.batches import batches
from bayesgauge_models.core.capabilities import Declaration
from bayesgauge_models.core.distributions import Frozen
from bayesgauge_models.core.snapshot import Record
from bayesgauge_models.gaussian.declaration import declaration_of
from bayesgauge_models.gaussian.least_squares import solve_least_squares
from bayesgauge_models.gaussian.posterior import GaussianPosterior
from bayesgauge_models.gaussian.reduced import Reduced, reduce
from bayesgauge_models.records import regression_record, restore_regression
from bayesgauge_models.regression import Regression

if TYPE_CHECKING:
    import pymc as pm


class LinearRegression(Regression):
    """w ~ N(prior_mean, prior_var); y ~ N(Φw, noise_var).

    Parameters
    ----------
    X : array, DataFrame or DataArray of shape (rows, features)
    y : shape (rows,)
    noise_var : number or InverseGamma
        A known variance or a prior on it. Left out, the noise sd is exponential with mean sd(y).
    prior_var : number, (weights,) or (weights, weights)
        The prior covariance of the raw weights, exactly as written, intercept first.
    relative_prior_var : like ``prior_var``
        V of the conjugate prior w ~ N(prior_mean, noise_var V). It needs an InverseGamma noise.
    prior_mean : number or (weights,)
    prior_scale : float
        With neither variance, each standardised feature's weight has sd ``prior_scale`` x sd(y).
        The default is 2.5.
    intercept : bool

    Examples
    --------
    >>> model = bg.LinearRegression([0, 1, 2], [1, 3, 5], noise_var=1, prior_var=100)
    >>> bg.reference(model).mean.round(2)
    array([1., 2.])
    """

    title = "Linear regression"
    is_discrete = False
    transforms: ClassVar = {"noise_var": Transform("_log__", np.exp, np.log, np.asarray)}

    def __init__(
        self,
        X: Table,
        y: ArrayLike,
        *,
        noise_var: float | InverseGamma | None = None,
        prior_var: ArrayLike | None = None,
        relative_prior_var: ArrayLike | None = None,
        prior_mean: ArrayLike | None = None,
        prior_scale: float | None = None,
        intercept: bool = True,
    ) -> None:
        response = self._read_outcomes(self._take_data(X, y, intercept))
        noise: float | NoisePrior
        if noise_var is None:
            noise = ExponentialSd(response_sd(response))
        elif isinstance(noise_var, InverseGamma):
            noise = noise_var
        else:
            noise = positive("noise_var", noise_var)
        prior = resolve_prior(
            *self._choose_basis(),
            prior_var=prior_var,
            relative_prior_var=relative_prior_var,
            prior_mean=prior_mean,
            prior_scale=prior_scale,
            noise=noise,
            response=response,
            intercept=self.coding.intercept,
        )
        self.assign(y=response, prior=prior)

    def least_squares(self, penalty: float = 0.0) -> np.ndarray:
        """Return the w, shape (weights,), that minimises ‖y - Φw‖² + penalty ‖w‖².

        The penalty covers the intercept too. With penalty = noise_var / prior_var, this is the
        MAP estimate.

        >>> bg.LinearRegression([0, 1, 2], [1, 3, 5]).least_squares().round(12)
        array([1., 2.])
        """
        penalty = non_negative("penalty", penalty)
        if penalty == 0 and self.notes:
            raise ValueError(
                "Least squares has no single answer, because the features are collinear or "
                "outnumber the rows. Give a penalty above zero."
            )
        return solve_least_squares(
            self.prior.basis, self._features, self.y, self._triangle, penalty
        )

    def loss(self, w: ArrayLike) -> Any:
        """Return the L2 loss ‖y - Φw‖² of weights (weights,) or a batch (..., weights).

        >>> bg.LinearRegression([0, 1, 2], [1, 3, 5]).loss([0, 2])
        3.0
        """
        weights, size = finite_array("w", w), self.prior.basis.size
        if weights.shape[-1:] != (size,):
            raise ValueError(f"w has shape {weights.shape}, but the model has {size} weights.")
        design, flat = self.design(), weights.reshape(-1, size)
        losses = np.empty(len(flat))
        for at in batches(len(flat), cells_each=len(design)):
            losses[at] = np.square(flat[at] @ design.T - self.y).sum(axis=1)
        return float(losses[0]) if weights.ndim == 1 else losses.reshape(weights.shape[:-1])

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        noise = self.prior.on_noise
        with pm.Model(coords={"coef": self.prior.labels}) as model:
            X = pm.Data("X", self.design())
            if self.prior.form != "relative":
                w = self.prior.declare()
            if noise is None:
                # PyMC 6.3 may store a plain number in single precision, but never an array.
                variance = pm.math.as_tensor(np.array(self.prior.noise))
            else:
                variance = declare_variance(type(noise), *shape_and_scale(noise))
            sd = variance**0.5
            if self.prior.form == "relative":
                w = self.prior.declare(sd_factor=sd)
            pm.Normal("y", mu=X @ w, sigma=sd, observed=self.y, shape=X.shape[0])
        return model

    def declaration(self) -> Declaration:
        return declaration_of(self._reduced)

    @cached_property
    def frame(self) -> Frame:
        return self._reduced.frame

    def conditioning(self) -> Affine:
        weights = self.frame.weights
        if self.prior.on_noise is None:
            return weights
        offset = np.append(weights.offset, np.log(self._reduced.unit))
        return Affine(offset, linalg.block_diag(weights.matrix, 1.0))

    def inverse_link(self, z: np.ndarray) -> np.ndarray:
        return z

    def outcome(self, mean: np.ndarray, theta: np.ndarray) -> Frozen:
        from scipy import stats

        return stats.norm(mean, np.sqrt(self._split(theta)[1])[:, None])

    def row_log_likelihood(self, z: np.ndarray, theta: np.ndarray, rows: slice) -> np.ndarray:
        variance = self._split(theta)[1][:, None]
        density = -0.5 * ((self.y[rows] - z) ** 2 / variance + LOG_2PI + np.log(variance))
        return np.where(np.isnan(variance), -np.inf, density)

    def prior_log_density(self, theta: np.ndarray) -> np.ndarray:
        w, variance = self._split(theta)
        if self.prior.on_noise is None:
            return self.prior.logpdf(w)
        density = self.prior.logpdf(w, variance if self.prior.form == "relative" else 1.0)
        return np.where(theta[:, -1] <= 0, -np.inf, density + self.prior.on_noise.logpdf(variance))

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        w = super().draw_prior(count, rng)
        if self.prior.on_noise is None:
            return w
        variance = self.prior.on_noise.ppf(rng.random((count, 1)))
        if self.prior.form == "relative":
            w = self.prior.mean + (w - self.prior.mean) * np.sqrt(variance)
        return np.hstack([w, variance])

    def prior_center(self) -> np.ndarray:
        if self.prior.on_noise is None:
            return self.prior.mean
        return np.append(self.prior.mean, np.log(shape_and_scale(self.prior.on_noise)[1]))

    def closed_form(self) -> GaussianPosterior:
        return self._posterior

    def peak(self) -> np.ndarray | None:
        return self._posterior.mean if self.prior.on_noise is None else None

    def laplace_log_evidence(self) -> float:
        return self._posterior.laplace_log_evidence()

    def exact_leave_one_out(self) -> np.ndarray:
        fitted, posterior = self.predictor().linear, self._posterior
        parts = batches(len(self.y), cells_each=posterior.components + self.prior.basis.size)
        return np.hstack([posterior.leave_one_out(fitted.rows(r), self.y[r]) for r in parts])

    def record(self) -> Record:
        return regression_record(self, "linear")

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Undo ``record``."""
        return restore_regression(partial(cls, noise_var=1.0), record)

    @cached_property
    def _posterior(self) -> GaussianPosterior:
        return GaussianPosterior(self._reduced)

    @cached_property
    def _reduced(self) -> Reduced:
        return reduce(self.prior, self._triangle, len(self.y))

    def _split(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights and noise variance. A variance of zero or less becomes NaN."""
        if self.prior.on_noise is None:
            return theta, np.full(theta.shape[:-1], self.prior.noise)
        return theta[..., :-1], np.where(theta[..., -1] > 0, theta[..., -1], np.nan)

    def _with_default_prior(self) -> Self:
        if np.ptp(self.y) == 0:
            return self
        prior = resolve_prior(
            self.prior.labels,
            self.prior.basis,
            noise=self.prior.noise,
            response=self.y,
            intercept=self.coding.intercept,
        )
        return self.with_prior(prior)

    def _fitted_log_likelihood(self) -> float:
        return self._posterior.fitted_log_likelihood()
