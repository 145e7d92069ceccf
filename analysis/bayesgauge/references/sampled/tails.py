"""How heavy each quantity's tails are, further out than any chain goes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bayesgauge.references.advice import doubt_of_prior
from bayesgauge.references.rays import TAIL_INDEX_MARGIN
from bayesgauge.references.reasons import Reason
from bayesgauge.references.sampled.joint_moves import variables_of
from bayesgauge.references.sampled.run import LEAST_SPREAD, Run
from bayesgauge.support.budget import current_budget
from bayesgauge.targets.density import Density
from bayesgauge_models.core.batches import batches

_DISTANCES = 16 * 2.0 ** np.arange(28)  # in sds of a coordinate
DEEP = 60.0  # nats under the peak. A tail that starts deeper is not followed
_MATTERS = 8.0  # nats under one: the share of a variance that would be missed
_NEAR = (3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 8.0, 11.0)  # sds
_RARE, _MOST_UNSEEN = 1e-4, 0.05  # a probability, and the share of a variance that may lie there
_FAR = np.log(1e8)  # spreads; a tail that is followed so far is a power of the distance


def tail_indices(run: Run, density: Density) -> np.ndarray:
    """Follow rays outward, and return the power at which each quantity's tail falls.

    A ray that moves k coordinates stands for mass in k dimensions. It is left once it could no
    longer add to a fourth moment, as most are at once.
    """
    center = run.population.center
    # From a typical draw: at their centre, effects are closer together than their scale expects.
    typical = np.argsort(run.population.values)[len(run.population.values) // 2]
    origin, height = run.population.positions[typical], run.population.values[typical]
    indices = np.full(len(run.center), np.inf)
    for rays in _rays(density, run.population.positions.std(axis=0), origin - center):
        last_mass, last_size = np.full(len(rays), np.nan), np.full((len(rays), 1), np.nan)
        for distance in _DISTANCES:
            points = np.where(rays == 0, origin, center + distance * rays)
            dimensions = np.count_nonzero(rays, axis=1)
            log_mass = density.values(points) - height + dimensions * np.log(distance)
            current_budget().spend(len(rays))
            sizes = np.log1p(np.abs(density.to_parameters(points) - run.center) / run.spread)
            growth, largest = sizes - last_size, sizes.max(axis=1)
            goes_on = (log_mass + 4 * largest > -DEEP) & np.isfinite(largest)
            # Nearer in, a vector's stretch may only be on its way along a funnel.
            is_rising = goes_on & (log_mass > last_mass) & ((dimensions == 1) | (largest > _FAR))
            if len(far := np.flatnonzero(is_rising & (log_mass + 2 * largest > -_MATTERS))):
                name = density.name_of(int(np.argmax(rays[far[0]] != 0)))
                raise Reason(
                    f"The posterior has mass along {name}, far beyond where chains go. "
                    f"{doubt_of_prior(density.model)}".strip()
                )
            ends = goes_on & (largest > _FAR) & np.isfinite(last_mass)
            slopes = np.where(growth > 0.1, (last_mass - log_mass)[:, None] / growth, np.inf)
            slopes = np.where(sizes > _FAR / 2, slopes, np.inf)
            indices = np.minimum(indices, slopes[ends].min(axis=0, initial=np.inf))
            if not (goes_on := goes_on & ~ends).any():
                break
            rays, last_mass, last_size = rays[goes_on], log_mass[goes_on], sizes[goes_on]
    return indices - TAIL_INDEX_MARGIN


def _rays(density: Density, sds: np.ndarray, typical: np.ndarray) -> Iterator[np.ndarray]:
    """In batches: one sd along each axis, then each vector as a whole, as for a multivariate t."""
    axes = np.arange(density.size)
    for at in batches(density.size, density.layout.size):
        steps = (axes[at, None] == axes) * sds
        yield from (steps, -steps)
    for vector in variables_of(density):
        if len(vector) > 1:
            yield np.isin(axes, vector)[None] * typical


def has_rare_large_values(run: Run, density: Density) -> np.ndarray:
    """For each quantity, whether values too rare to be drawn hold much of its variance.

    A derived one can leap, a few sds out along a parameter.
    """
    is_found, positions = np.zeros(len(run.center), dtype=bool), run.population.positions
    if not density.derived:
        return is_found
    center, sds, height = run.population.center, positions.std(axis=0), _height(run, density)
    variances = density.to_parameters(positions).var(axis=0)
    for at in batches(density.size, density.layout.size):
        axes = np.arange(density.size)[at]
        for distance in np.append(_NEAR, np.negative(_NEAR)):
            points = _moved(center, axes, center[axes] + distance * sds[axes])
            beyond = np.exp(density.values(points) - height) / abs(distance) / np.sqrt(2 * np.pi)
            squares = np.square(density.to_parameters(points) - run.center) / variances
            is_found |= (beyond[:, None] * squares > _MOST_UNSEEN)[beyond < _RARE].any(axis=0)
            current_budget().spend(len(axes))
    return is_found & (variances > np.square(LEAST_SPREAD * run.center))


def values_along_axes(
    density: Density, center: np.ndarray, axes: np.ndarray, to: np.ndarray
) -> np.ndarray:
    """Return log g at ``center``, with each of ``axes`` in turn set to its entry of ``to``."""
    current_budget().spend(len(axes))
    each = batches(len(axes), density.size)
    return np.hstack([density.values(_moved(center, axes[at], to[at])) for at in each])


def _moved(center: np.ndarray, axes: np.ndarray, to: np.ndarray) -> np.ndarray:
    points = np.tile(center, (len(axes), 1))
    points[np.arange(len(axes)), axes] = to
    return points


def _height(run: Run, density: Density) -> float:
    return max(density.value(run.population.center), run.population.values.max())
