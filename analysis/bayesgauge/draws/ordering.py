"""Weighted draws that have been sorted, as nested sampling lists them by likelihood.

Their order is no chain's, so a trend along it is no sign of slow mixing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgauge.draws.draws import Draws

# A measure of each of (points, parameters), by which they may have been sorted.
type Key = Callable[[np.ndarray], np.ndarray]

_POINTS_TRIED = 64  # so many are never in order by chance
# A squared step in rank, over the number of values, is about 1 or more for a random walk, and
# under 0.01 for the weights of nested sampling.
_SMOOTH = 0.1
_LAG = 16
_STANDARD_ERRORS = 5.0


def unsorted(draws: Draws, keys: Iterable[Key] = ()) -> Draws:
    """Return the draws shuffled if they are sorted by weight or by a key, or else as they are."""
    if draws.log_weights is None or draws.walkers > 1:
        return draws
    keys = list(keys)
    for theta, logs in zip(draws.theta, draws.log_weights, strict=True):
        if not _is_sorted(theta[logs > -np.inf], logs[logs > -np.inf], keys):
            return draws
    order = np.random.default_rng(0).permutation(draws.theta.shape[1])
    return replace(draws, theta=draws.theta[:, order], log_weights=draws.log_weights[:, order])


def _is_sorted(theta: np.ndarray, log_weights: np.ndarray, keys: list[Key]) -> bool:
    if len(theta) < _POINTS_TRIED:
        return False
    tried = theta[np.linspace(0, len(theta) - 1, _POINTS_TRIED).astype(int)]
    has_order = _is_smooth(log_weights)
    has_order = has_order or any(abs(np.sign(np.diff(key(tried))).mean()) == 1 for key in keys)
    # A chain's weights may be smooth too, if they are its step sizes.
    return bool(has_order) and not any(map(_wanders, theta.T))


def _is_smooth(values: np.ndarray) -> bool:
    """A median overlooks the jumps that dynamic nested sampling makes where it adds points."""
    steps = _squared_steps(values, 1)
    return bool(steps.any() and np.median(steps[steps > 0]) < _SMOOTH)


def _wanders(values: np.ndarray) -> bool:
    """Whether a value is nearer the next than one further on, without being sorted itself."""
    near, far = _squared_steps(values, 1).mean(), _squared_steps(values, _LAG).mean()
    return bool(_SMOOTH <= near < far * (1 - _STANDARD_ERRORS / np.sqrt(len(values))))


def _squared_steps(values: np.ndarray, lag: int) -> np.ndarray:
    """The squared changes of rank, over the number of values."""
    ranks = pd.Series(values).rank().to_numpy()
    return np.square(ranks[lag:] - ranks[:-lag]) / len(ranks)
