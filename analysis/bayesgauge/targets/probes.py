"""What a model's declaration does not say, and is found by trying it at some points."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesgauge_models.snapshot import Snapshot

_PRIOR_DRAWS = 256
_LEAST_JUMP = 1e-3  # in log likelihood, between neighbouring floats; rounding gives far less


def prior_sample(model: Snapshot) -> np.ndarray:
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
    log_likelihood: Callable[[list[np.ndarray]], list[np.ndarray]], observations: list[np.ndarray]
) -> list[np.ndarray | bool]:
    """Find the observations that have a probability, as censored ones and a hurdle's zeros do.

    Their log likelihood is unlike that of the next float on either side. ``log_likelihood`` gives
    the terms of each variable at a few points, as (points, *shape).
    """

    def jumps(towards: float) -> list[np.ndarray]:
        moved = [np.nextafter(y, towards) if y.dtype.kind == "f" else y for y in observations]
        pairs = zip(terms, log_likelihood(moved), strict=True)
        return [~np.isclose(*pair, atol=_LEAST_JUMP).all(axis=0) for pair in pairs]

    terms = log_likelihood(observations)
    return [
        y.dtype.kind != "f" or (below.shape == y.shape and below & above)
        for y, below, above in zip(observations, jumps(-np.inf), jumps(np.inf), strict=True)
    ]
