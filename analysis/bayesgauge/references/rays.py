"""Following rays out from a peak: tails that fall too slowly, and mass that is spread wide."""

from __future__ import annotations

import numpy as np

from bayesgauge.references.advice import doubt_of_prior
from bayesgauge.references.edges import is_rounding, require_no_fault_beside_mass
from bayesgauge.references.peaks import MAX_PEAKS, NEGLIGIBLE
from bayesgauge.references.reasons import Final
from bayesgauge.targets.density import Density
from bayesgauge_models.core.affine import Affine

# A tail falls as a power of the distance, and moments of lower order than that *index* exist. It is
# measured, so one that is exactly on a boundary, as a Student-t's is, may come out a little above.
TAIL_INDEX_MARGIN = 0.05
TILT = 0.25  # radians, about; enough to leave a ridge by several sds
_DISTANCES = 2.0 ** np.arange(1, 40, 0.5)  # along a ray, in the peak's sds
# The growth in a step's change of log mass, where that goes as the distance's log or square.
_AS_A_LOG, _AS_A_SQUARE = 1.1, 2.2
_MOMENTS = 5  # no more than these are ever asked for
_COVERED = 6.0  # a point within this many sds of a Gaussian is reached from it
_DEEP = 100.0  # nats under the peak, where only a steady trend says anything of the tail


def tail_indices(density: Density, peak: Affine) -> np.ndarray:
    """Follow rays out from a peak, and return the power at which each parameter's tail falls.

    Raises if the mass along some ray does not fall at all.
    """
    center, sds = density.to_parameters(peak.offset), np.linalg.norm(peak.matrix, axis=1)
    indices, height = np.full(len(center), np.inf), density.value(peak.offset)
    ends = peak.offset + _DISTANCES[10::10, None, None] * _rays(peak)
    require_no_fault_beside_mass(density, peak.offset, ends.reshape(-1, density.size))
    for direction in _rays(peak):
        positions, values = _along(density, peak, direction)
        log_mass = _until_rounding(density, positions, values, height) + np.log(_DISTANCES)
        log_size = np.log(np.abs(density.to_parameters(positions) - center))
        # Far out, exp overflows or underflows, and what the density says there means nothing.
        usable = np.isfinite(log_mass) & (np.nan_to_num(log_size, nan=np.inf) < 100).all(axis=1)
        if not usable[:6].all():
            continue
        last = len(usable) - 1 if usable.all() else int(np.argmin(usable)) - 1
        end, fall = log_mass[last - 3 : last + 1], log_mass[last - 2] - log_mass[last]
        # No power of the distance rises so fast. It is a hill's side that happens to be straight.
        is_power = _is_steady(end, _AS_A_LOG) and fall > -_DEEP
        # A ray that merely crosses hills, on its way to a bound, neither falls nor rises steadily.
        is_tail = is_power or (fall > 0 and _is_steady(end, _AS_A_SQUARE))
        if log_mass[last] < height - _DEEP and not is_tail:
            continue
        if is_power and 0 < fall < (_MOMENTS + density.size) * np.log(2):
            fall -= (_dimensions(density, peak, positions[[last - 2, last]]) - 1) * np.log(2)
        if fall < 0.01:
            moving = density.name_of(int(np.argmax(np.abs(direction) / sds)))
            raise Final(
                f"The density does not fall off along {moving}, as far out as it can be computed. "
                f"{doubt_of_prior(density.model)}".strip()
            )
        growth = log_size[last] - log_size[last - 2]
        grows = (growth > 0.1) & np.isfinite(growth)
        indices[grows] = np.minimum(indices[grows], fall / growth[grows])
    return indices - TAIL_INDEX_MARGIN


def dimensions_of_tail(power: np.ndarray, if_tilted: np.ndarray) -> np.ndarray:
    """The k for which the mass at a distance r along a ray is the density times rᵏ.

    The density falls as a ``power`` of r. Independent tails are ridges, for which k is 1: on a ray
    that is tilted toward another axis, the power is higher by over 1. But a multivariate t falls
    no faster there, and each such axis adds a dimension.
    """
    return np.maximum((if_tilted < power + 0.5).sum(axis=0), 1)


def _dimensions(density: Density, peak: Affine, ends: np.ndarray) -> np.ndarray:
    """``ends`` are two points of a ray, the second twice as far out."""
    tilts = TILT * np.vstack([np.zeros(density.size), np.eye(density.size)])
    sds = np.linalg.norm(peak.matrix, axis=1)
    near, far = (
        density.values(end + np.linalg.norm((end - peak.offset) / sds) * tilts * sds)
        for end in ends
    )
    power, *if_tilted = (near - far) / np.log(2)
    return dimensions_of_tail(power, np.array(if_tilted))


def _is_steady(log_mass: np.ndarray, most_growth: float) -> bool:
    """Whether it is level, or each of its changes is at least about as large as the one before."""
    changes = np.diff(log_mass)
    growth = changes[1:] / changes[:-1]
    return bool((np.abs(changes) < 0.01).all() or ((growth > 0.9) & (growth < most_growth)).all())


def wider_components(density: Density, peaks: list[Affine]) -> list[Affine]:
    """Return Gaussians for mass that lies under a peak but is far wider, as a slab under a spike.

    It has no peak of its own for a climb to find, but along a ray its mass rises again.
    """
    found = list(peaks)
    for gaussian in found:  # each new component is searched in its turn
        height = density.value(gaussian(np.ones(density.size) / np.sqrt(density.size)))
        for direction in _rays(gaussian):
            positions, values = _along(density, gaussian, direction)
            log_mass = values + np.log(_DISTANCES)  # in each doubling of the distance
            is_top = (log_mass[1:-1] > log_mass[:-2]) & (log_mass[1:-1] > log_mass[2:])
            matters = log_mass + 2 * np.log(_DISTANCES) > height + np.log(NEGLIGIBLE)
            for top in 1 + np.flatnonzero(is_top & matters[1:-1]):
                if any(np.linalg.norm(each.inverse(positions[top])) <= _COVERED for each in found):
                    continue
                if np.isfinite(_until_rounding(density, positions, values, height)[top + 1]):
                    root = np.column_stack([gaussian.matrix, _DISTANCES[top] * direction])
                    found.append(Affine.triangular(gaussian.offset, root))
            if len(found) > MAX_PEAKS:
                raise Final(
                    "The posterior has mass on too many different scales to be sure of finding "
                    "all of it."
                )
    return found[len(peaks) :]


def _along(density: Density, gaussian: Affine, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of a ray, and log g at each."""
    positions = gaussian.offset + _DISTANCES[:, None] * step
    return positions, density.values(positions)


def _until_rounding(
    density: Density, positions: np.ndarray, values: np.ndarray, height: float
) -> np.ndarray:
    """A ray ends where rounding has taken over, which it has if it rivals the depth."""
    is_noise = is_rounding(density, positions, excused=0.01 * (height - values))
    return np.where(np.logical_or.accumulate(is_noise), -np.inf, values)


def _rays(gaussian: Affine) -> np.ndarray:
    """Steps of one sd: in each coordinate alone, with the others following, and along each axis."""
    covariance = gaussian.matrix @ gaussian.matrix.T
    sds = np.sqrt(np.diag(covariance))
    directions = np.vstack([np.diag(sds), (covariance / sds).T, gaussian.matrix.T])
    return np.vstack([directions, -directions])
