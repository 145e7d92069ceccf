"""Which moments exist: the tail index of each quantity.

If P(|q| > t) falls as 1 / tᵃ, then q has moments of order under a, its index. So walk outwards,
along each scale, location and block in turn. Between two far points, a is the fall in the log of
the mass over the growth in the log of |q|. The least of these over all the walks is the index.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesgauge.references.advice import doubt_of_prior
from bayesgauge.references.multilevel.blocks import block_rules
from bayesgauge.references.multilevel.locations import Fits
from bayesgauge.references.multilevel.moments import Points, Summand
from bayesgauge.references.multilevel.scales import Modes, typical_squares
from bayesgauge.references.rays import TAIL_INDEX_MARGIN
from bayesgauge.references.reasons import Final
from bayesgauge.targets.density import Density

_DEPTH = 25.0  # nats below the peak, at which a tail of the scales has been followed far enough
_WITHHELD = 2.2  # an index at which moments are neither computed nor called infinite
_LEAST_GROWTH = 0.1  # of log |q| in a step; with less, this walk is not along a tail of q
_LEAST_FALL = 0.05  # of the log mass in a step; with less, its integral may be infinite
_OVERFLOWING = 100.0  # log |q|
_FAR_OUT = (30.0, 300.0)  # sds of the locations
_DISTANCES = 2.0 ** np.arange(3, 13)  # sds of a block


def tail_indices(summand: Summand, modes: Modes, density: Density) -> np.ndarray:
    walks = [
        _along_scales(summand, modes, density),
        _along_locations(summand, modes),
        _along_blocks(summand, modes),
    ]
    return np.min(walks, axis=0) - TAIL_INDEX_MARGIN


def _index(fall: np.ndarray, growth: np.ndarray) -> np.ndarray:
    return np.where(growth > _LEAST_GROWTH, fall / growth, np.inf)


def _along_blocks(summand: Summand, modes: Modes) -> np.ndarray:
    """A group with little data keeps the tails of its prior."""
    blocks, structure = summand.blocks, summand.blocks.structure
    indices, size = np.full(len(summand.center), np.inf), structure.blocks.shape[1]
    peak = Points.at(modes.fits, np.zeros(1, dtype=int), np.zeros((1, len(structure.locations))))
    shared, found = peak.integrate(blocks)
    for axis in np.vstack([np.eye(size), -np.eye(size)]) if structure.count else ():
        [log_terms], [values] = blocks.evaluate(shared, found.fits(np.outer(_DISTANCES, axis)))
        log_mass = log_terms[:, structure.owner_of_quantity] + np.log(_DISTANCES)[:, None]
        log_size = np.log(np.abs(values - summand.center))
        fall, growth = -np.diff(log_mass, axis=0), np.diff(log_size, axis=0)
        # The last step before exp overflows or underflows speaks for the tail.
        is_usable = np.logical_and.accumulate(
            np.isfinite(fall + growth) & (log_size[1:] < _OVERFLOWING)
        )
        last = np.maximum(is_usable.sum(axis=0) - 1, 0), np.arange(len(indices))
        slopes = np.where(is_usable, _index(fall, growth), np.inf)
        indices = np.minimum(indices, slopes[last])
    return indices


def _along_locations(summand: Summand, modes: Modes) -> np.ndarray:
    """Compare the two far points of each ray, with the scales at their mode."""
    found = summand(_far_out(modes)[0])
    near_mass, far_mass = np.split(found.log_mass[1:, None], 2)
    near_size, far_size = np.split(np.log(np.maximum(found.square[1:], 1)) / 2, 2)
    # The mass in a doubling of the distance is the density times that distance.
    fall, growth = near_mass - far_mass - np.log(_FAR_OUT[1] / _FAR_OUT[0]), far_size - near_size
    slopes = np.where(np.isfinite(fall + growth), _index(fall, growth), np.inf)
    return slopes.min(axis=0, initial=np.inf)


def mass_far_out(summand: Summand, modes: Modes) -> float:
    """Return about the share of a location's variance that lies beyond the reach of any rule."""
    points, distance = _far_out(modes)
    log_mass = summand(points).log_mass
    return float(np.max(np.exp(log_mass - log_mass[0]) * distance**3))


def _far_out(modes: Modes) -> tuple[Points, np.ndarray]:
    """The peak, then points at each of ``_FAR_OUT`` along rays of the locations, and how far."""
    root = modes.fits.locations.root[0, 0]
    axes = np.vstack([np.eye(len(root)), root / np.linalg.norm(root, axis=1, keepdims=True)])
    z = np.vstack([np.zeros(len(root)), *(s * far * axes for far in _FAR_OUT for s in (-1, 1))])
    return Points.at(modes.fits, np.zeros(len(z), dtype=int), z), np.linalg.norm(z, axis=1)


def _along_scales(summand: Summand, modes: Modes, density: Density) -> np.ndarray:
    """Read the index from each scale's profile, where that sinks out of reach of any rule.

    A profile steps one scale away from a mode, with the others at their best and the rest
    integrated out. If one never falls, there is no posterior that can be computed.
    """
    scales, last_steps = summand.blocks.structure.scales, []
    for number, profile in enumerate(modes.profiles):
        height = profile.log_mass
        # The heaviest mode sets the depth, unless this one lies deeper still.
        is_high = height > min(modes.fits.log_mass[0] - _DEPTH, height[0] - 1)
        if not (last := min(np.flatnonzero(is_high)[-1] + 1, len(height) - 1)):
            continue
        if height[last - 1] - height[last] < _LEAST_FALL:
            name = density.name_of(scales[number // 2 % len(scales)])
            raise Final(
                f"The density does not fall off along {name}, as far out as it can be computed. "
                f"{doubt_of_prior(density.model)}".strip()
            )
        last_steps.append(profile[[last - 1, last, min(last + 1, len(height) - 1)]])
    if not last_steps:
        return np.full(len(summand.center), np.inf)
    fits = Fits.joined(last_steps)
    fall = -np.diff(fits.log_mass.reshape(-1, 3, 1), axis=1)
    growth = np.diff(_log_size(summand, fits).reshape(len(fall), 3, -1), axis=1)
    slopes = _index(fall, growth)
    # A quantity may leap once, as a mixture's mean does when its component empties. A tail goes on.
    goes_on = np.where(fall[:, 1] > 0, slopes[:, 1], 0.0)
    return np.maximum(slopes[:, 0], np.minimum(goes_on, _WITHHELD)).min(axis=0)


def _log_size(summand: Summand, fits: Fits) -> np.ndarray:
    """The log of each quantity's root mean square, in its spreads. Sizes under one count as one."""
    # Under a large sd, the exponential of an effect has its mean square far out in the block.
    finest = replace(summand.blocks, rule=block_rules(summand.blocks.structure)[-1])
    summand = replace(summand, blocks=finest) if finest.structure.count else summand
    return np.log(np.maximum(typical_squares(summand, fits), 1)) / 2
