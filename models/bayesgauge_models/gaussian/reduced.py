"""A regression with Gaussian noise, reduced so that its cost no longer depends on the rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesgauge_models.components.frame import EPSILON, Frame, build_frame
from bayesgauge_models.components.noise import InverseGamma, NoisePrior
from bayesgauge_models.components.prior import LOG_2PI, Prior

# How many times the least-squares noise variance a prior may leave before units are chosen again.
_MOST_MISFIT = 4.0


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


def reduce(prior: Prior, triangle: np.ndarray, rows: int) -> Reduced:
    """``triangle`` is R of the QR of the standardised design with y beside it."""
    relative = prior.form == "relative"

    def in_units_of(unit: float) -> Reduced:
        scaled, widened = (
            triangle / np.sqrt(unit),
            prior.widened(np.sqrt(unit)) if relative else prior,
        )
        frame = build_frame(widened, scaled[:-1, :-1], scaled[:-1, -1])
        return Reduced(frame, scaled[-1, -1] ** 2, rows, unit, prior.on_noise, relative)

    if isinstance(prior.noise, float):
        return in_units_of(prior.noise)
    assert prior.noise is not None
    rough = in_units_of(_least_squares_variance(prior.noise, triangle, rows))
    # A prior that holds the curve away from the data leaves more noise than least squares.
    misfit = float(rough.squared_residuals(np.zeros(rough.size))) / rows
    return in_units_of(rough.unit * misfit) if misfit > _MOST_MISFIT else rough


def _least_squares_variance(noise: NoisePrior, triangle: np.ndarray, rows: int) -> float:
    """A rough noise variance, good enough to choose units by."""
    design, targets = triangle[:, :-1], triangle[:, -1]
    lengths = np.linalg.norm(design, axis=0)
    design = design / np.where(lengths > 0, lengths, 1.0)
    fit, _, rank, _ = np.linalg.lstsq(design, targets, rcond=1e-13)
    squares, spare_rows = np.square(design @ fit - targets).sum(), rows - rank
    if isinstance(noise, InverseGamma):
        return float((2 * noise.scale + squares) / (2 * noise.shape + spare_rows))
    if spare_rows == 0:
        return noise.mean_sd**2
    if np.sqrt(squares) < 1e3 * EPSILON * np.linalg.norm(targets):
        raise ValueError(
            "The data lie exactly on the fitted curve, so the noise variance has no proper "
            "posterior. State noise_var, as a number or an InverseGamma."
        )
    return float(squares / spare_rows)
