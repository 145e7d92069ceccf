"""A Gaussian with about the mean and covariance of a binary regression's posterior.

The Laplace fit sits at the peak, which on skewed posteriors is far from the mass. Expectation
propagation (Minka 2001) replaces each row's factor by a Gaussian one in its margin, and adjusts
that until moments match. The fit only places nodes: its errors cost time, never accuracy.
"""

import numpy as np
from scipy import linalg, special

from bayesgauge_models.binary.margins import MarginLikelihood
from bayesgauge_models.core.affine import Affine

_DAMPING = 0.5
_MAX_SWEEPS = 150
_SETTLED = 0.003  # a change in the fit, in its own sds


def fit_gaussian(likelihood: MarginLikelihood, prior: Affine, mode: np.ndarray) -> Affine:
    """Return the map from standard normal coordinates to the fitted Gaussian."""
    rows, offset = likelihood.margins.matrix, likelihood.margins.offset
    counts = likelihood.counts
    # Each site is exp(shift z - precision z² / 2), in natural parameters.
    # They start as the Laplace fit's.
    z = likelihood.margins(mode)
    slope, precision = likelihood.link.slope_and_curvature(z)
    shift = slope + precision * z

    def gaussian() -> Affine:
        total = (rows.T * (counts * precision)) @ rows + prior.matrix.T @ prior.matrix
        lower = linalg.cholesky(total, lower=True)
        root = linalg.solve_triangular(lower, np.eye(len(total)), lower=True).T
        linear = (counts * (shift - precision * offset)) @ rows - prior.offset @ prior.matrix
        return Affine(root @ (linear @ root), root)

    fit = gaussian()
    for _ in range(_MAX_SWEEPS):
        mean = likelihood.margins(fit.offset)
        variance = np.maximum(np.square(rows @ fit.matrix).sum(axis=1), 1e-300)
        # The cavity is the fit without this row's site.
        cavity_variance = variance / np.maximum(1 - variance * precision, 1e-6)
        cavity_mean = mean + cavity_variance * (precision * mean - shift)
        slope, curvature = _tilt(cavity_mean, cavity_variance, *likelihood.link.normal_mixture())
        matched = curvature / np.maximum(1 - cavity_variance * curvature, 1e-9)
        matched_shift = slope + matched * (cavity_mean + cavity_variance * slope)
        precision = precision + _DAMPING * (matched - precision)
        shift = shift + _DAMPING * (matched_shift - shift)

        previous, fit = fit, gaussian()
        resized = np.log(np.diag(fit.matrix) / np.diag(previous.matrix))
        if max(np.abs(fit.inverse(previous.offset)).max(), np.abs(resized).max()) < _SETTLED:
            break
    return fit


def _tilt(
    mean: np.ndarray, variance: np.ndarray, weights: np.ndarray, sds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first derivative and minus the second of log E[F(z)] in the mean of a normal z.

    F is a mixture of normal distribution functions, so the expectation has a closed form
    however wide the normal is.
    """
    width = np.sqrt(variance[:, None] + sds**2)
    t = mean[:, None] / width
    log_mass = special.logsumexp(special.log_ndtr(t), b=weights, axis=1, keepdims=True)
    density = weights * np.exp(-0.5 * t**2 - log_mass) / (np.sqrt(2 * np.pi) * width)
    slope = density.sum(axis=1)
    return slope, np.maximum(slope**2 + (density * t / width).sum(axis=1), 0.0)
