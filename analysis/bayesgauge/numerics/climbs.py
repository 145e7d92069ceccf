"""Many rough climbs at once, by BFGS. They are far cheaper than Newton's, far from a peak.

SciPy's BFGS takes one start at a time, and spends ten times a small model's cost on each step.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesgauge_models.components.frame import EPSILON

type Slopes = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_MOST_TRIALS = 500
# Wolfe's conditions: the shares of the promised rise, and of the slope, that a step must use up.
_ENOUGH_RISE, _ENOUGH_BEND = 1e-4, 0.1
_LONGER = 4.0  # the next step, while the slope holds up


def climb_roughly(
    slopes: Slopes, starts: np.ndarray, is_done: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return where the climb from each of (starts, size) ends. Units should be about one sd.

    ``slopes`` gives the heights and gradients of points, and ``is_done`` may stop some early.
    """
    z, (heights, gradients) = starts.copy(), slopes(starts)
    inverses = np.tile(np.eye(z.shape[1]), (len(z), 1, 1))  # of minus the Hessian
    steps = gradients / np.linalg.norm(gradients, axis=1, keepdims=True)
    for _ in range(_MOST_TRIALS):
        promised = np.vecdot(steps, gradients)
        going = np.flatnonzero((promised > EPSILON * (1 + np.abs(heights))) & ~is_done(z))
        if not len(going):
            break
        new_heights, new_gradients = slopes(z[going] + steps[going])
        rises, promised = new_heights - heights[going], promised[going]
        bends = gradients[going] - new_gradients
        has_risen = (rises > _ENOUGH_RISE * promised) & np.isfinite(rises + bends.sum(axis=1))
        has_bent = has_risen & (np.vecdot(steps[going], bends) > _ENOUGH_BEND * promised)

        moved = going[has_risen]
        z[moved] += steps[moved]
        heights[moved], gradients[moved] = new_heights[has_risen], new_gradients[has_risen]

        # A step that fell is cut back to the top of a parabola.
        to_top = np.fmin(np.fmax(promised / (promised - rises) / 2, 0.1), 0.5)
        turned, taken = going[has_bent], steps[going[has_bent]]
        steps[going] *= np.where(has_risen, _LONGER, to_top)[:, None]
        inverses[turned] = _updated(inverses[turned], taken, bends[has_bent])
        newton = (inverses[turned] @ gradients[turned, :, None])[..., 0]
        # It is first tried only so far as would repeat the last rise.
        share = np.minimum(2 * rises[has_bent] / np.vecdot(newton, gradients[turned]), 1)
        steps[turned] = share[:, None] * newton
    return z


def _updated(inverses: np.ndarray, steps: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """The BFGS update, after which each inverse maps its change of gradient to its step."""
    scaled = (steps / np.vecdot(steps, bends)[:, None])[..., None]
    left = np.eye(steps.shape[1]) - scaled * bends[:, None]
    return left @ inverses @ left.mT + scaled * steps[:, None]
