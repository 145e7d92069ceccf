"""How heavy each quantity's tails are, along the scales, the locations and the blocks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesgauge.errors import UnreliableReferenceError
from bayesgauge.references.multilevel.blocks import block_rules
from bayesgauge.references.multilevel.locations import Fits
from bayesgauge.references.multilevel.moments import Points, Summand
from bayesgauge.references.multilevel.scales import Summit, climb, typical_squares

_DEPTH = 25.0  # nats below the peak, at which a tail of the scales has been followed far enough
_MAX_STEPS_OUT, _LONGEST_STEP_OUT = 16, 3.0
_FAR_OUT = (30.0, 300.0)  # sds of the locations
_DISTANCES = 2.0 ** np.arange(3, 13)  # sds of a block


def tail_indices(summand: Summand, summit: Summit, names: list[str]) -> np.ndarray:
    """Return the power at which each quantity's tail falls. ``names`` are those of the scales."""
    along_scales = _along_scales(summand, summit, names)
    return np.min(
        [along_scales, _along_locations(summand, summit), _along_blocks(summand, summit)], 0
    )


def _along_blocks(summand: Summand, summit: Summit) -> np.ndarray:
    """A group with little data keeps the tails of its prior."""
    blocks, structure = summand.blocks, summand.blocks.structure
    indices, size = np.full(len(summand.center), np.inf), structure.blocks.shape[1]
    peak = Points.at(summit.fits, np.zeros(1, dtype=int), np.zeros((1, len(structure.locations))))
    shared, found = peak.integrate(blocks)
    for axis in np.vstack([np.eye(size), -np.eye(size)]) if structure.count else ():
        [log_terms], [values] = blocks.evaluate(shared, found.fits(np.outer(_DISTANCES, axis)))
        log_mass = log_terms[:, structure.owner_of_quantity] + np.log(_DISTANCES)[:, None]
        log_size = np.log(np.abs(values - summand.center))
        fall, growth = -np.diff(log_mass, axis=0), np.diff(log_size, axis=0)
        # The last step before exp overflows or underflows speaks for the tail.
        is_usable = np.logical_and.accumulate(np.isfinite(fall + growth) & (log_size[1:] < 100))
        last = np.maximum(is_usable.sum(axis=0) - 1, 0), np.arange(len(indices))
        slopes = np.where(is_usable & (growth > 0.1), fall / growth, np.inf)
        indices = np.minimum(indices, slopes[last])
    return indices


def _along_locations(summand: Summand, summit: Summit) -> np.ndarray:
    points, _ = _far_out(summit)
    found = summand(points)
    near, far = np.split(found.log_mass[1:, None], 2)
    growth = np.subtract(*np.split(np.log(np.maximum(found.square[1:], 1)) / 2, 2)[::-1])
    fall = near - far - np.log(_FAR_OUT[1] / _FAR_OUT[0])
    slopes = np.where((growth > 0.1) & np.isfinite(fall + growth), fall / growth, np.inf)
    return slopes.min(axis=0, initial=np.inf)


def mass_far_out(summand: Summand, summit: Summit) -> float:
    """Return about the share of a location's variance that lies beyond the reach of any rule."""
    points, distance = _far_out(summit)
    log_mass = summand(points).log_mass
    return float(np.max(np.exp(log_mass - log_mass[0]) * distance**3))


def _far_out(summit: Summit) -> tuple[Points, np.ndarray]:
    """The peak, then points at each of ``_FAR_OUT`` along rays of the locations, and how far."""
    root = summit.fits.locations.root[0, 0]
    axes = np.vstack([np.eye(len(root)), root / np.linalg.norm(root, axis=1, keepdims=True)])
    z = np.vstack([np.zeros(len(root)), *(s * far * axes for far in _FAR_OUT for s in (-1, 1))])
    return Points.at(summit.fits, np.zeros(len(z), dtype=int), z), np.linalg.norm(z, axis=1)


def _along_scales(summand: Summand, summit: Summit, names: list[str]) -> np.ndarray:
    """Run each scale to its ends, with the others on the ridge. Raise if the mass never falls."""
    blocks, size = summand.blocks, len(summit.center)
    indices, cov = np.full(len(summand.center), np.inf), summit.root @ summit.root.T
    axis, sign = np.repeat(np.arange(size), 2), np.tile([-1, 1], size)
    steps = 2 * (sign / np.sqrt(np.diag(cov))[axis])[:, None] * cov[axis]
    others = np.array([np.delete(np.eye(size), each, axis=1) for each in axis])
    fits = summit.fits[np.zeros(2 * size, dtype=int)]
    log_size, fall = _log_size(summand, fits) if size else np.empty(0), np.full(2 * size, np.inf)
    slopes = np.full((2 * size, len(indices)), np.inf)
    rays = np.arange(2 * size)
    for _ in range(_MAX_STEPS_OUT):
        if not len(rays):
            break
        steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True) / _LONGEST_STEP_OUT, 1)
        _, ahead = climb(blocks, fits.scales + steps, fits, others[rays], max_steps=2)
        # Far out, rounding spoils a fit, and the last good step has to speak for the tail.
        is_good = ahead.is_found & (ahead.scales != fits.scales).any(axis=1)
        if not is_good.any():
            break
        rays, fits, ahead = rays[is_good], fits[is_good], ahead[is_good]
        before, log_size = log_size[is_good], _log_size(summand, ahead)
        fall[rays], growth = fits.log_mass - ahead.log_mass, log_size - before
        slopes[rays] = np.where(growth > 0.1, fall[rays, None] / growth, np.inf)
        goes_on = ahead.log_mass > summit.fits.log_mass[0] - _DEPTH
        steps = 1.7 * (ahead.scales - fits.scales)[goes_on]
        rays, fits, log_size = rays[goes_on], ahead[goes_on], log_size[goes_on]
    if (fall < 0.05).any():
        raise UnreliableReferenceError(
            f"The density does not fall off along {names[axis[np.argmin(fall)]]}, as far out as "
            "it can be computed."
        )
    return np.minimum(indices, slopes.min(axis=0, initial=np.inf))


def _log_size(summand: Summand, fits: Fits) -> np.ndarray:
    """The log of each quantity's root mean square, in its spreads. Sizes under one count as one."""
    # Under a large sd, the exponential of an effect has its mean square far out in the block.
    finest = replace(summand.blocks, rule=block_rules(summand.blocks.structure)[-1])
    summand = replace(summand, blocks=finest) if finest.structure.count else summand
    return np.log(np.maximum(typical_squares(summand, fits), 1)) / 2
