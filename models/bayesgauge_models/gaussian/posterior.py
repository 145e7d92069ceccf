"""The exact posterior of a regression with Gaussian noise.

One rotation of the frame makes the data's precision and the prior's diagonal together. Given
the noise variance, the rotated coordinates a are then independent normals, and each form of
noise is a mixture of those:

- known: one normal;
- conjugate: one Student-t, which is the normal integrated over an inverse gamma;
- independent of the weights: a normal for each node of a grid over the variance.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, special

from bayesgauge_models.components.frame import EPSILON
from bayesgauge_models.components.noise import InverseGamma, shape_and_scale
from bayesgauge_models.components.prior import LOG_2PI
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.distributions import Marginal
from bayesgauge_models.core.predictor import Predictor
from bayesgauge_models.gaussian.mixture import Mixture, t_logpdf, t_variance
from bayesgauge_models.gaussian.noise_grid import NoiseGrid
from bayesgauge_models.gaussian.reduced import Reduced

# Rounding bounds are first-order estimates. The tests hold this multiple against exact answers.
_SAFETY = 10.0


class GaussianPosterior:
    def __init__(self, reduced: Reduced) -> None:
        self._reduced = reduced
        data, prior = reduced.frame.data, reduced.frame.prior
        left, singular, right = np.linalg.svd(data.matrix)
        self._rotation = right.T
        # In a, the squared residuals are ‖singular a - projection‖², plus what is unexplained.
        self._singular, self._projection = singular, -data.offset @ left
        self._prior_precision = np.square(prior.matrix @ self._rotation).sum(axis=0)
        # A Gaussian's natural mean is its precision times its mean.
        self._prior_natural_mean = -prior.offset @ prior.matrix @ self._rotation

        self._weights, self._ratios, self._df = np.ones(1), np.ones(1), np.inf
        self._noise: InverseGamma | NoiseGrid | None = None
        self._noise_index = np.inf
        if isinstance(reduced.noise, InverseGamma):
            self._noise_index = reduced.noise.shape + reduced.rows / 2
        grid_error = 0.0
        if reduced.noise is None:
            self.method = "closed form (normal)"
            self.log_evidence = float(self._log_evidence_given(self._ratios)[0])
        elif reduced.relative:
            self.method = "closed form (normal-inverse-gamma)"
            self._integrate_conjugate_noise()
        else:
            self.method = "closed form (normal), integrated over the noise variance"
            grid_error = self._integrate_independent_noise()
        self._location, self._variance = self._conditional_moments(self._ratios)
        self._summarise()
        self._bound_errors(grid_error)

    def marginal(self, index: int) -> Marginal:
        if index == self._reduced.size and self._noise is not None:
            return self._noise
        return self.projection(self._reduced.frame.weights.rows(index))

    @property
    def components(self) -> int:
        return len(self._weights)

    def predictive(self, predictor: Predictor, noise: bool) -> Mixture:
        return self.projection(predictor.linear, noise)

    def projection(self, linear: Affine, noise: bool = False) -> Mixture:
        """The distribution of each entry of ``linear(v)``, with observation noise if asked."""
        rows = linear.matrix @ self._rotation
        location = np.asarray(linear.offset)[..., None] + rows @ self._location.T
        variance = rows**2 @ self._variance.T + noise * self._reduced.unit * self._ratios
        scale = np.sqrt(np.maximum(variance, np.finfo(float).tiny))
        return Mixture(self._weights, location, scale, self._df)

    def from_uniform(self, cube: np.ndarray) -> np.ndarray:
        reduced = self._reduced
        variance = None if self._noise is None else self._noise.ppf(cube[:, 0])
        location, spread = self._conditional_moments(
            np.ones(1) if variance is None else variance / reduced.unit
        )
        a = location + np.sqrt(spread) * special.ndtri(cube[:, -reduced.size :])
        w = reduced.frame.weights(a @ self._rotation.T)
        return w if variance is None else np.column_stack([w, variance])

    def whiten(self, theta: np.ndarray) -> np.ndarray:
        v, ratio = self._to_frame(theta)
        scaled = np.column_stack([v @ self._rotation, ratio])[:, : len(self.mean)]
        light = self.tail_index > 4
        root = np.linalg.cholesky(self._scaled_cov[np.ix_(light, light)])
        centred = (scaled - self._scaled_mean)[:, light]
        return linalg.solve_triangular(root, centred.T, lower=True, check_finite=False).T

    def log_density(self, theta: np.ndarray) -> np.ndarray:
        return self._reduced.log_g(*self._to_frame(theta))

    def fitted_log_likelihood(self) -> float:
        """The log likelihood at the likeliest noise variance, and the mean weights given it."""
        best = np.argmax(self._weights)
        squares = self._reduced.squared_residuals(self._rotation @ self._location[best])
        ratio = self._ratios[best]
        normaliser = self._reduced.rows * (LOG_2PI + np.log(ratio * self._reduced.unit))
        return float(-0.5 * (squares / ratio + normaliser))

    def penalised_squares(self) -> float:
        """The least sum of the data's and the prior's squares, at a noise variance of ``unit``."""
        return float(sum(self._squares(self._conditional_moments(np.ones(1))[0][0])))

    def laplace_log_evidence(self) -> float:
        """Laplace's estimate, over the weights and the log of the noise variance."""
        reduced = self._reduced
        if reduced.noise is None:
            return self.log_evidence
        shape, scale = shape_and_scale(reduced.noise)
        log_ratio = np.log(self._ratios[[np.argmax(self._weights)]])
        # Newton's method on the profile: at each noise variance, the weights are at their mode.
        for _ in range(100):
            ratio = np.exp(log_ratio)
            [a], [variance] = self._conditional_moments(ratio)
            data, prior = self._squares(a)
            squares = (data + reduced.relative * prior) / (2 * ratio)
            if isinstance(reduced.noise, InverseGamma):
                exponent = scale / (reduced.unit * ratio)
                prior_slope, prior_curvature = exponent - shape, exponent
            else:
                exponent = np.sqrt(reduced.unit * ratio / scale)
                prior_slope, prior_curvature = (1 - exponent) / 2, exponent / 4
            slope = squares - (reduced.rows + reduced.relative * reduced.size) / 2 + prior_slope
            coupling = self._singular * (self._singular * a - self._projection) / ratio
            curvature = (
                squares + prior_curvature - (not reduced.relative) * (variance @ coupling**2)
            )
            if abs(slope) < 1e-9 * np.sqrt(abs(curvature)):
                break
            log_ratio = log_ratio + np.clip(slope / abs(curvature), -1, 1)
        height = reduced.log_g(self._rotation @ a, ratio) + log_ratio
        volume = (reduced.size + 1) * LOG_2PI + np.log(variance).sum() - np.log(curvature)
        return float((height + volume / 2)[0])

    def leave_one_out(self, fitted: Affine, y: np.ndarray) -> np.ndarray:
        """Return log p(y_i | the other rows) for the rows of ``fitted``, with no refitting."""
        curve = self.projection(fitted)
        noise = self._reduced.unit * self._ratios
        # One minus the leverage: leaving a row out divides its residual by this.
        freedom = np.maximum(1 - curve.scale**2 / noise, EPSILON)
        z = (y[:, None] - curve.location) / np.sqrt(noise * freedom)
        # The conjugate noise estimate loses that row's share of the squares too.
        shrink = np.maximum(1 - z**2 / self._df, EPSILON) / (1 - 1 / self._df)
        log_scale = 0.5 * np.log(noise * shrink / freedom)
        given_noise = t_logpdf(z / np.sqrt(shrink), self._df - 1) - log_scale
        return -special.logsumexp(-given_noise, b=self._weights, axis=1)

    def _to_frame(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        reduced = self._reduced
        ratio = np.ones(len(theta)) if self._noise is None else theta[:, -1] / reduced.unit
        return reduced.frame.weights.inverse(theta[:, : reduced.size]), ratio

    def _conditional_moments(self, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of a, each (ratios, weights), given the noise variance."""
        ratio = ratios[:, None]
        spread = ratio if self._reduced.relative else 1.0
        variance = 1 / (self._singular**2 / ratio + self._prior_precision / spread)
        natural_mean = self._singular * self._projection / ratio + self._prior_natural_mean / spread
        return variance * natural_mean, variance

    def _squares(self, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The data's and the prior's sums of squares."""
        data = np.square(self._singular * a - self._projection).sum(axis=-1)
        prior = np.square(self._reduced.frame.prior(a @ self._rotation.T)).sum(axis=-1)
        return data + self._reduced.unexplained, prior

    def _log_evidence_given(self, ratios: np.ndarray) -> np.ndarray:
        """A Gaussian's integral is its peak times its volume."""
        reduced = self._reduced
        location, variance = self._conditional_moments(ratios)
        data, prior = self._squares(location)
        peak = reduced.constant - 0.5 * (data / ratios + reduced.rows * np.log(ratios) + prior)
        return peak + 0.5 * (LOG_2PI + np.log(variance)).sum(axis=1)

    def _integrate_conjugate_noise(self) -> None:
        reduced, prior = self._reduced, self._reduced.noise
        assert isinstance(prior, InverseGamma)
        squares = self.penalised_squares()
        shape, scale = self._noise_index, prior.scale / reduced.unit + squares / 2
        self._noise = InverseGamma(shape, scale * reduced.unit)
        self._ratios, self._df = np.array([scale / shape]), 2 * shape
        self.log_evidence = float(
            self._log_evidence_given(np.ones(1))[0]
            + squares / 2
            + prior.shape * np.log(prior.scale / reduced.unit)
            - shape * np.log(scale)
            + special.gammaln(shape)
            - special.gammaln(prior.shape)
        )

    def _integrate_independent_noise(self) -> float:
        def log_density(logs: np.ndarray) -> np.ndarray:
            ratios = np.exp(logs)
            return self._log_evidence_given(ratios) + self._reduced.log_noise_prior(ratios) + logs

        order = (self._noise_index > 1) + (self._noise_index > 2)
        self._noise = grid = NoiseGrid(log_density, int(order), self._reduced.unit)
        self._weights, self._ratios, self.log_evidence = grid.weights, grid.nodes, grid.log_integral
        return grid.error

    def _summarise(self) -> None:
        """Take the moments of (a, ratio), then map them to the user's units."""
        reduced, size = self._reduced, self._reduced.size
        count = size + (self._noise is not None)
        self.tail_index = np.append(np.full(size, self._df), self._noise_index)[:count]

        nodes = np.column_stack([self._location, self._ratios])
        within = np.append(self._weights @ self._variance * t_variance(self._df), 0.0)
        mean = self._weights @ nodes
        between = (nodes - mean) * np.sqrt(self._weights)[:, None]
        if isinstance(self._noise, InverseGamma):
            mean[-1] = self._noise.mean / reduced.unit
            within[-1] = mean[-1] ** 2 / max(self._noise_index - 2, EPSILON)
        finite = self.tail_index > 2
        within = np.where(finite, within[:count], 0.0)
        between = np.where(finite, between[:, :count], 0.0)
        self._scaled_mean, self._scaled_cov = mean[:count], np.diag(within) + between.T @ between

        to_user = linalg.block_diag(reduced.frame.weights.matrix @ self._rotation, reduced.unit)
        to_user = to_user[:count, :count]
        self.mean = np.append(
            reduced.frame.weights(self._rotation @ mean[:size]),
            reduced.unit * mean[size] if self._noise_index > 1 else np.inf,
        )[:count]
        self.cov = to_user @ self._scaled_cov @ to_user.T
        self.cov[~finite, :] = self.cov[:, ~finite] = np.nan
        self.cov[~finite, ~finite] = np.inf

    def _bound_errors(self, grid_error: float) -> None:
        reduced = self._reduced
        ratio = self._ratios[np.argmax(self._weights)]
        misfit = 1 + np.sqrt(sum(self._squares(self._scaled_mean[: reduced.size])) / min(ratio, 1))
        rounding = _SAFETY * (
            reduced.frame.rounding * (1 + np.sqrt(reduced.unexplained)) / np.sqrt(min(ratio, 1))
            + EPSILON * ratio * misfit
        )
        finite = self.tail_index > 2
        in_sds = np.abs(self.mean[finite]) / np.sqrt(np.diag(self.cov)[finite])
        largest = in_sds.max(initial=0.0)
        # An error in the grid's raw moments of the ratio is larger relative to its variance.
        self.error = float(rounding + EPSILON * largest + grid_error * (1 + in_sds[-1:].sum() ** 2))
        terms = abs(reduced.constant) + abs(self.log_evidence) + reduced.rows
        if isinstance(reduced.noise, InverseGamma):
            terms += abs(special.gammaln(self._noise_index))
        self.log_evidence_error = float(rounding * misfit + _SAFETY * EPSILON * terms + grid_error)
