"""How heavy each quantity's tails are, further out than any chain goes."""

from __future__ import annotations

import numpy as np

from bayesgauge.references.advice import doubt_of_prior
from bayesgauge.references.rays import TAIL_INDEX_MARGIN
from bayesgauge.references.reasons import Reason
from bayesgauge.references.sampled.run import Run
from bayesgauge.support.budget import current_budget
from bayesgauge.targets.density import Density
from bayesgauge_models.core.batches import batches

_DISTANCES = 16 * 2.0 ** np.arange(28)  # in sds of a coordinate
_DEEP = 60.0  # nats under the peak. A tail that starts deeper is not followed
_MATTERS = 8.0  # nats under one: the share of a variance that would be missed
_FAR = np.log(1e8)  # spreads; a tail that is followed so far is a power of the distance


def tail_indices(run: Run, density: Density) -> np.ndarray:
    """Move each coordinate alone, and return the power at which each quantity's tail falls.

    A ray is left once it could no longer add to a fourth moment, as most are at once.
    """
    center, sds = run.population.center, run.population.positions.std(axis=0)
    indices, height = (
        np.full(len(run.center), np.inf),
        max(density.value(center), run.population.values.max()),
    )
    for rays in batches(2 * density.size, density.layout.size):
        numbers = np.arange(2 * density.size)[rays]
        axes, signs = numbers // 2, numbers % 2 * 2 - 1
        last_mass, last_size = np.full(len(axes), np.nan), np.full((len(axes), 1), np.nan)
        for distance in _DISTANCES:
            points = np.tile(center, (len(axes), 1))
            points[np.arange(len(axes)), axes] += signs * distance * sds[axes]
            log_mass = density.values(points) - height + np.log(distance)
            current_budget().spend(len(axes))
            sizes = np.log1p(np.abs(density.to_parameters(points) - run.center) / run.spread)
            growth, largest = sizes - last_size, sizes.max(axis=1)
            goes_on = (log_mass + 4 * largest > -_DEEP) & np.isfinite(largest)
            is_rising = goes_on & (log_mass > last_mass)
            if len(far := np.flatnonzero(is_rising & (log_mass + 2 * largest > -_MATTERS))):
                raise Reason(
                    f"The density does not fall off along {density.name_of(axes[far[0]])}, far "
                    f"beyond where chains go. {doubt_of_prior(density.model)}".strip()
                )
            ends = goes_on & (largest > _FAR) & np.isfinite(last_mass)
            slopes = np.where(growth > 0.1, (last_mass - log_mass)[:, None] / growth, np.inf)
            slopes = np.where(sizes > _FAR / 2, slopes, np.inf)
            indices = np.minimum(indices, slopes[ends].min(axis=0, initial=np.inf))
            if not (goes_on := goes_on & ~ends).any():
                break
            axes, signs, last_mass, last_size = (x[goes_on] for x in (axes, signs, log_mass, sizes))
    return indices - TAIL_INDEX_MARGIN
