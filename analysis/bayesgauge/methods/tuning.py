"""What Metropolis-Hastings learns in warm-up. After warm-up, nothing here changes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import finite_array, one_of

_SHARES = {"auto": 0.8, "independence": 1.0, "random_walk": 0.0}
# Short windows correct a poor start quickly, and long ones then give a precise fit.
_WINDOW_ENDS = np.cumsum([1, 1, 2, 3, 5, 8]) / 20
_AUTOCORRELATION_TIME_KEPT = 3.0
_MAX_THIN = 200
# The share of independence proposals, interpolated from their acceptance rate. A few are always
# tried, so that a better fit later on is noticed.
_SHARE_BY_ACCEPTANCE = ([0.02, 0.1, 0.6], [0.1, 0.5, 0.95])
_LEAST_STEPS_TO_RESCALE = 20


def window_lengths(tune: int) -> list[int]:
    lengths = np.diff(np.round(tune * _WINDOW_ENDS), prepend=0)
    return [int(length) for length in lengths if length]


@dataclass(frozen=True, eq=False)
class Window:
    """A stretch of chains: kept points x (chain, draw, size) and counts over every step."""

    x: np.ndarray
    log_g: np.ndarray
    proposed: np.ndarray  # (random walk, independence)
    accepted: np.ndarray


@dataclass(frozen=True, eq=False)
class Tuning:
    """The kernel runs on x, and the model's position is ``whitening(x)``."""

    whitening: Affine
    step_size: float
    independence: float
    proposal: str
    thin: int = 1
    is_fixed: bool = False
    max_thin: int = _MAX_THIN

    @classmethod
    def starting_at(cls, gaussian: Affine, proposal: str) -> Tuning:
        share = _SHARES[one_of("proposal", proposal, _SHARES)]
        return cls(gaussian, _best_step(len(gaussian.offset)), share, proposal)

    @classmethod
    def textbook(
        cls, scale: ArrayLike, proposal: str, center: np.ndarray, to_user: np.ndarray
    ) -> Tuning:
        """A random walk that adds N(0, scale²) to each of ``to_user @ position``, for ever."""
        if one_of("proposal", proposal, _SHARES) == "independence":
            raise ValueError(
                "scale sets a fixed random walk, so proposal cannot be 'independence'."
            )
        sds = finite_array("scale", scale)
        if sds.shape not in ((), center.shape) or np.any(sds <= 0):
            raise ValueError(f"scale must be 1 or {len(center)} positive numbers; got {scale!r}.")
        root = np.linalg.solve(to_user, np.eye(len(center)) * sds)
        return cls(Affine(center, root), 1.0, 0.0, "random_walk", is_fixed=True)

    def whiten(self, positions: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.whitening.matrix, (positions - self.whitening.offset).T).T

    def after(self, window: Window) -> Tuning:
        """Return the tuning that suits what ``window`` showed."""
        if self.is_fixed:
            return self
        chains, draws, size = window.x.shape
        walk_rate, independence_rate = (window.accepted + 0.5) / (window.proposed + 1)
        time = _autocorrelation_time(window)

        step_size, whitening = self.step_size, self.whitening
        if window.proposed[0] >= _LEAST_STEPS_TO_RESCALE:
            # For a Gaussian, the acceptance rate is about 2Φ(-c step_size) for some c.
            wanted = 0.234 + 0.2 / size  # the optimum: 0.44 in one dimension, 0.234 in many
            step_size *= np.clip(special.ndtri(wanted / 2) / special.ndtri(walk_rate / 2), 0.1, 5)
            step_size *= 0.1 if window.accepted[0] == 0 else 1.0
        if window.accepted.sum() > 2 * size + 10 and chains * draws > 2 * size:
            shift, stretch = _refit(window.x.reshape(-1, size), chains * draws / time)
            whitening = Affine(whitening(shift), whitening.matrix @ stretch)
            step_size /= np.exp(np.linalg.slogdet(stretch)[1] / size)
            step_size = min(step_size, 1.5 * _best_step(size))

        independence = self.independence
        if self.proposal == "auto":
            independence = float(np.interp(independence_rate, *_SHARE_BY_ACCEPTANCE))
        thin = int(np.clip(round(self.thin * time / _AUTOCORRELATION_TIME_KEPT), 1, self.max_thin))
        return replace(
            self,
            whitening=whitening,
            step_size=float(step_size),
            independence=independence,
            thin=thin,
        )


def _best_step(size: int) -> float:
    """Optimal for a standard normal target (Roberts, Gelman and Gilks 1997)."""
    return 2.38 / np.sqrt(size)


def _autocorrelation_time(window: Window) -> float:
    """A quick estimate for the slowest coordinate, as if its autocorrelation were geometric."""
    series = np.concatenate([window.x, window.log_g[..., None]], axis=-1)
    variance = series.var(axis=(0, 1)) + 1e-300
    times = [1.0]
    for lag in (1, 4):
        if series.shape[1] > 2 * lag:
            jumps = np.square(series[:, lag:] - series[:, :-lag]).mean(axis=(0, 1))
            correlation = (1 - jumps / (2 * variance)).max()
            if lag == 1 or correlation > 0.3:
                ratio = np.clip(correlation, 0, 0.99) ** (1 / lag)
                times.append((1 + ratio) / (1 - ratio))
    return max(times)


def _refit(x: np.ndarray, effective_size: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance root of x, shrunk towards the current fit.

    The current fit is mean 0 and identity covariance. Each departure from it is shrunk by the
    share that sampling noise would explain, as in the James-Stein estimator.
    """
    size = x.shape[1]

    def shrunk(departure: np.ndarray, noise: float) -> np.ndarray:
        observed = np.square(departure).sum()
        return departure * max(0.0, 1 - noise / effective_size / max(observed, 1e-300))

    covariance = np.atleast_2d(np.cov(x, rowvar=False))
    variances, axes = np.linalg.eigh(covariance + 1e-6 * np.diag(np.diag(covariance)))
    logs = np.log(np.maximum(variances, 1e-300))
    of_shape = shrunk(logs - logs.mean(), size * (size + 1) - 2)
    logs = shrunk(logs.mean(keepdims=True), 2 / size) + of_shape
    return shrunk(x.mean(axis=0), variances.sum()), (axes * np.exp(logs / 2)) @ axes.T
