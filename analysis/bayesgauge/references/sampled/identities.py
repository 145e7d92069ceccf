"""Identities that hold under the true posterior, and need not for chains that merely agree."""

from __future__ import annotations

import numpy as np

from bayesgauge.numerics.replicates import Replicates
from bayesgauge.references.sampled.run import Run
from bayesgauge.targets.density import Density

_SUSPECTS = 4
_DRAWS_OF_A_CHAIN = 128


def has_drift(run: Run) -> bool:
    """Whether the chains' first quarters differ from the rest, as if warm-up had been too short."""
    quarter = run.kept.shape[1] // 4
    changes = [
        series[:, :quarter].mean(axis=1) - series[:, quarter:].mean(axis=1)
        for series in (run.kept, run.kept_values[..., None].round(6))
    ]
    return bool(np.any(_excess(np.hstack(changes)) > 1))


def broken_identity(run: Run, density: Density) -> str | None:
    """Return the name of a parameter along which the draws do not follow the density, if any.

    Integrating by parts gives Stein's identities, E[∂ log g] = 0 and E[(x - c) ∂ log g] = -1. They
    cost nothing, but do not hold where g has a wall or a jump. So the worst are tested again in a
    form that always holds: a Metropolis move, a shift or a stretch, is accepted as often as the
    move that undoes it.
    """
    excess = _excess(run.stein.transpose(1, 0, 2))
    positions, values = (
        each[:, :: max(each.shape[1] // _DRAWS_OF_A_CHAIN, 1)]
        for each in (run.kept, run.kept_values)
    )
    for suspect in np.argsort(-excess, axis=None)[:_SUSPECTS]:
        is_stretch, index = np.unravel_index(suspect, excess.shape)
        if not excess[is_stretch, index] > 1:
            break
        center, width = run.population.center[index], run.population.kernel.metric.scales[index]
        x, acceptances = positions[..., index], []
        for step in (0.3, -0.3):
            moved = positions.copy()
            moved[..., index] = (
                center + (x - center) * np.exp(step) if is_stretch else x + step * width
            )
            change = density.values(moved.reshape(-1, density.size)).reshape(x.shape) - values
            acceptances.append(np.exp(np.minimum(change + step * is_stretch, 0)).mean(axis=1))
        if _excess(np.subtract(*acceptances)[:, None]).item() > 1:
            return density.name_of(int(index))
    return None


def _excess(estimates: np.ndarray) -> np.ndarray:
    """How many times its bound each quantity is from zero, given each chain's estimate of it."""
    return np.nan_to_num(np.abs(estimates.mean(axis=0)) / Replicates.of(estimates).bounds)
