"""The outcomes on the scale of z = Φw, from which a default prior takes its units."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesgauge_models.components.prior import response_sd

type InverseLink = Callable[[np.ndarray], np.ndarray]

_SIZES = np.geomspace(1e-150, 1e150, 1201)
_Z = np.concatenate([-_SIZES[::-1], [0.0], _SIZES])  # brackets for the link, in any units
_STEP = 1e-3  # in sds of y, for the link's slope


def working_response(
    inverse_link: InverseLink, y: np.ndarray, is_discrete: bool
) -> np.ndarray | None:
    """Return link(ȳ) + link′(ȳ) (y - ȳ), or None if y has no units, as a count or a share."""
    with np.errstate(all="ignore"):
        means = inverse_link(_Z)
        if np.array_equal(means, _Z):
            return y
        if is_discrete or np.nanmax(np.abs(means)) <= 1:
            return None
        step = _STEP * response_sd(y)
        low, middle, high = (_link(inverse_link, means, y.mean() + by) for by in (-step, 0, step))
    return middle + (high - low) / (2 * step) * (y - y.mean())


def _link(inverse_link: InverseLink, means: np.ndarray, mean: float) -> float:
    from scipy.optimize import brentq

    gaps = means - mean
    # A pole, as 1 / z has at zero, changes the sign too.
    is_bracket = (gaps[:-1] * gaps[1:] <= 0) & np.isfinite(gaps[:-1] + gaps[1:])
    if not is_bracket.any():
        raise ValueError(
            f"inverse_link never gives the mean of y ({mean:.4g}), so a default prior cannot "
            "take its scale from y. State prior_mean and prior_var."
        )
    ends = _Z[np.flatnonzero(is_bracket)[-1] :][:2]
    return brentq(lambda z: inverse_link(np.array([z]))[0] - mean, *ends, xtol=1e-300, maxiter=500)
