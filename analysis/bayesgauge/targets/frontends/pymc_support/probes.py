"""What a model's declaration does not say, and is found by trying it at some points."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesgauge_models.core.capabilities import CanSimulate
from bayesgauge_models.core.snapshot import Snapshot

_PRIOR_DRAWS = 256
_OFF_ONE = 0.02  # by which a row's integral must miss 1 to be no density; the rule errs far less
_LEAST_JUMP = 1e-3  # in log likelihood, between neighbouring floats; rounding gives far less


def prior_sample(model: CanSimulate) -> np.ndarray:
    """Return some draws, or none if the prior cannot give any."""
    try:
        return model.draw_prior(_PRIOR_DRAWS, np.random.default_rng(0))
    except NotImplementedError:
        return np.empty((0, model.layout.size))


def out_of_reach(model: Snapshot, theta: np.ndarray) -> list[str]:
    """Name the variables whose transforms cannot reach all of these draws."""
    if not len(theta):
        return []
    free = model.unconstrain(theta)
    restored = model.constrain(free)
    # A draw that rounds onto a bound, or overflows, says nothing of the transform.
    telling = ~np.isinf(np.hstack([theta, free])).any(axis=1)
    telling &= theta[:, theta.any(axis=0)].all(axis=1)
    lost = ~np.isclose(theta, restored, rtol=1e-3, atol=1e-3 * np.median(abs(theta), axis=0))
    return [name for name, at in model.layout.columns.items() if lost[telling, at].any()]


def repeated(model: Snapshot, theta: np.ndarray) -> list[str]:
    """Name the variables that have the very same value in two of these draws."""
    ordered = np.sort(theta, axis=0)
    repeats = (ordered[1:] == ordered[:-1]) & np.isfinite(ordered[1:])
    return [name for name, at in model.layout.columns.items() if repeats[:, at].any()]


def point_masses(
    log_likelihood: Callable[[list[np.ndarray]], list[np.ndarray]],
    observations: list[np.ndarray],
    are_by_hand: list[bool],
) -> list[np.ndarray | bool]:
    """Find the observations that have a probability, as censored ones and a hurdle's zeros do.

    Their log likelihood is unlike that of the next float on either side. ``log_likelihood`` gives
    the terms of each variable at a few points, as (points, *shape).
    """

    def jumps(towards: float) -> list[np.ndarray]:
        moved = [np.nextafter(y, towards) if y.dtype.kind == "f" else y for y in observations]
        pairs = zip(terms, log_likelihood(moved), strict=True)
        return [~np.isclose(*pair, atol=_LEAST_JUMP).all(axis=0) for pair in pairs]

    def terms_of_one(number: int, y: np.ndarray) -> np.ndarray:
        return log_likelihood([*observations[:number], y, *observations[number + 1 :]])[number]

    terms = log_likelihood(observations)
    masses = [
        y.dtype.kind != "f" or (below.shape == y.shape and below & above)
        for y, below, above in zip(observations, jumps(-np.inf), jumps(np.inf), strict=True)
    ]
    for number, y in enumerate(observations):
        if are_by_hand[number] and not np.any(masses[number]):
            masses[number] = _rows_that_are_no_density(partial(terms_of_one, number), y)
    return masses


def _rows_that_are_no_density(
    log_likelihood: Callable[[np.ndarray], np.ndarray], y: np.ndarray
) -> np.ndarray | bool:
    """Find the rows of a hand-written likelihood that an indicator makes a probability.

    Such a row does not integrate to 1 over its own value, though others do. If none does, the
    support or the constants are unknown, and nothing can be said. ``log_likelihood`` maps values
    like ``y`` to (points, *shape).
    """
    u, step = np.linspace(-14, 14, 281, retstep=True)
    u, width = u.reshape(-1, *[1] * y.ndim), 1e-3 * (y.std() or 1.0)
    on_a_line = y + width * np.sinh(u), width * np.cosh(u) * step
    positive = np.abs(y) * np.exp(0.02 * np.sinh(u / 2))
    found = np.ones(y.shape, dtype=bool)
    for nodes, weights in on_a_line, (positive, positive * 0.01 * np.cosh(u / 2) * step):
        if (logs := np.array([log_likelihood(node) for node in nodes])).shape[2:] != y.shape:
            return False
        with np.errstate(all="ignore"):
            totals = np.nansum(np.exp(logs) * weights[:, None], axis=0)
        found &= ~(np.abs(totals - 1) < _OFF_ONE).all(axis=0)
    return found & (y != 0) & ~found.all()
