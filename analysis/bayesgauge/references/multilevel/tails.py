"""Which moments exist: the tail index of each quantity.

If P(|q| > t) falls as 1 / tᵃ, then q has moments of order under a, its index. So walk outwards,
along each scale, location and block in turn. Between two far points, a is the fall in the log of
the mass over the growth in the log of |q|. The least of these over all the walks is the index.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np

from bayesgauge.numerics.gaussians import Gaussians
from bayesgauge.references.advice import doubt_of_prior
from bayesgauge.references.multilevel.integrand import Conditional, OuterIntegrand, Points
from bayesgauge.references.multilevel.locations import Fits
from bayesgauge.references.multilevel.scales import Modes
from bayesgauge.references.multilevel.unreached import Stretches
from bayesgauge.references.rays import TAIL_INDEX_MARGIN, TILT, dimensions_of_tail
from bayesgauge.references.reasons import Final, Reason
from bayesgauge.targets.density import Density

_DEPTH = 25.0  # nats below the peak, at which a tail of the scales has been followed far enough
_LEAST_INDEX = 2.4  # a variance whose tail is barely lighter converges too slowly
_MOST_UNREACHED = 0.03  # sds. With a rule's own 0.02, the bound is then no worse than sampling's
_BEFORE_ROUNDING = 10.0  # in a log sd; a profile that ends nearer has met some other obstacle
_WITHHELD = 2.2  # over 2, so a variance is not called infinite; too low for one to be computed
_LEAST_GROWTH = 0.1  # of log |q| in a step; with less, this walk is not along a tail of q
_LEAST_FALL = 0.05  # of the log mass in a step; with less, its integral may be infinite
_OVERFLOWING = 100.0  # log |q|
_NEAR, _FAR = 30.0, 300.0  # sds of the locations, both beyond the reach of any rule
_DISTANCES = 2.0 ** np.arange(3, 13)  # sds of a block
# A density that falls as a higher power has four moments, unless its tail fills 16 dimensions.
_HIGHEST_POWER = 20


@dataclass(frozen=True, eq=False)
class Tails:
    indices: np.ndarray
    variance_far_out: float  # about the share of any location's that no rule reaches

    @property
    def is_heavy(self) -> np.ndarray:
        return self.indices <= _LEAST_INDEX


def measure_tails(integrand: OuterIntegrand, modes: Modes, density: Density) -> Tails:
    of_locations = _along_locations(integrand, modes)
    others = _along_scales(integrand, modes, density), _along_blocks(integrand, modes)
    indices = np.min([of_locations.indices, *others], axis=0) - TAIL_INDEX_MARGIN
    so_far = replace(of_locations, indices=indices)
    is_lost = _out_of_reach(replace(integrand, is_heavy=so_far.is_heavy), modes, density)
    return replace(so_far, indices=np.where(is_lost, np.minimum(indices, _WITHHELD), indices))


def _out_of_reach(integrand: OuterIntegrand, modes: Modes, density: Density) -> np.ndarray:
    """Whose moments, though they may exist, owe too much to scales at which no fit can be made."""
    ends = Stretches.along(integrand, modes).ends

    def worst_of(some: Stretches) -> str:
        return density.name_of(integrand.blocks.structure.scales[some.scale[some.shares.argmax()]])

    if (near := ends[ends.distance < _BEFORE_ROUNDING]).errors.worst > _MOST_UNREACHED:
        raise Reason(f"For some likely values of {worst_of(near)}, the rest has no smooth peak.")
    if ends.errors.log_evidence > _MOST_UNREACHED:
        raise Final(
            f"Roughly {ends.shares.sum() / (1 + ends.shares.sum()):.0%} of the posterior lies "
            f"further out along {worst_of(ends)} than the rest can be fitted in float64. If the "
            "model is centred, write it non-centred."
        )
    return ends.errors.parameters > _MOST_UNREACHED


def _index(fall: np.ndarray, growth: np.ndarray) -> np.ndarray:
    return np.where(growth > _LEAST_GROWTH, fall / growth, np.inf)


def _log_size(found: Conditional) -> np.ndarray:
    """The log of each quantity's root mean square, in its spreads. Sizes under one count as one."""
    return np.log(np.maximum(found.square, 1)) / 2


def _along_blocks(integrand: OuterIntegrand, modes: Modes) -> np.ndarray:
    """A group with little data keeps the tails of its prior."""
    blocks, structure = integrand.blocks, integrand.blocks.structure
    indices, axes = np.full(len(integrand.center), np.inf), np.eye(structure.block_size)
    peak = Points.at(modes.fits, np.zeros((1, modes.fits.size))).integrate(blocks)
    # Independent priors leave a tail along each effect alone, which the fit's axes may miss.
    alone = Gaussians.about(peak.fits.center, np.linalg.norm(peak.fits.root, axis=-1))
    frames = [peak.fits, alone] if structure.block_size > 1 else [peak.fits]

    def walk(frame: Gaussians, ray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each quantity, the power in each doubling of the distance, and its log sizes."""
        [log_terms], [values] = blocks.evaluate(peak.outer, frame(np.outer(_DISTANCES, ray)))
        power = -np.diff(log_terms[:, structure.owner_of_quantity], axis=0) / np.log(2)
        return power, np.log(np.abs(values - integrand.center))

    for frame, ray in itertools.product(
        frames if structure.count else [], np.vstack([axes, -axes])
    ):
        power, log_size = walk(frame, ray)
        if_tilted = np.array([walk(frame, tilted)[0] for tilted in ray + TILT * axes])
        fall = (power - dimensions_of_tail(power, if_tilted)) * np.log(2)
        growth = np.diff(log_size, axis=0)
        # The last step before exp overflows or underflows speaks for the tail.
        is_finite = np.isfinite(fall + growth) & (log_size[1:] < _OVERFLOWING)
        is_usable = np.logical_and.accumulate(is_finite)
        last = np.maximum(is_usable.sum(axis=0) - 1, 0), np.arange(len(indices))
        indices = np.minimum(indices, np.where(is_usable, _index(fall, growth), np.inf)[last])
    return indices


def _along_locations(integrand: OuterIntegrand, modes: Modes) -> Tails:
    """Compare two far points of each ray, with the scales at their mode."""
    fits, log_ratio = modes.fits, np.log(_FAR / _NEAR)
    if not fits.size:
        return Tails(np.full(len(integrand.center), np.inf), 0.0)

    def walk(rays: np.ndarray) -> tuple[np.ndarray, Conditional, Conditional]:
        near, far = (integrand(Points.at(fits, distance * rays)) for distance in (_NEAR, _FAR))
        return (near.log_mass - far.log_mass) / log_ratio, near, far

    # Along each axis of the fit, each location with the others following, and each alone.
    axes, root = np.eye(fits.size), fits.locations.root[0, 0]
    rays = np.vstack([axes, root, np.linalg.inv(root).T])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    rays = np.vstack([rays, -rays])
    power, near, far = walk(rays)
    dimensions = np.ones(len(rays))
    for number in np.flatnonzero(power < _HIGHEST_POWER):
        if_tilted, _, _ = walk(rays[number] + TILT * axes)
        dimensions[number] = dimensions_of_tail(power[number], if_tilted)
    fall, growth = log_ratio * (power - dimensions)[:, None], _log_size(far) - _log_size(near)
    indices = np.where(np.isfinite(fall + growth), _index(fall, growth), np.inf).min(axis=0)

    [peak] = integrand(Points.at(fits, np.zeros((1, fits.size)))).log_mass
    # In k dimensions, the mass at r is about g rᵏ, and each coordinate's square there is r² / k.
    log_variances = [
        found.log_mass - peak + (dimensions + 2) * np.log(distance) - np.log(dimensions)
        for found, distance in ((near, _NEAR), (far, _FAR))
    ]
    return Tails(indices, float(np.exp(np.max(log_variances))))


def _along_scales(integrand: OuterIntegrand, modes: Modes, density: Density) -> np.ndarray:
    """Read the index from each scale's profile, where that sinks out of reach of any rule.

    If a profile never falls, there is no posterior that can be computed.
    """
    scales, last_steps = integrand.blocks.structure.scales, []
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
        return np.full(len(integrand.center), np.inf)
    fits = Fits.joined(last_steps)
    # Under a large sd, the exponential of an effect has its mean square far out in the block.
    log_size = _log_size(replace(integrand, blocks=integrand.blocks.finest).typical(fits))
    fall = -np.diff(fits.log_mass.reshape(-1, 3, 1), axis=1)
    slopes = _index(fall, np.diff(log_size.reshape(len(fall), 3, -1), axis=1))
    # A quantity may leap once, as a mixture's mean does when its component empties. A tail goes on.
    goes_on = np.where(fall[:, 1] > 0, slopes[:, 1], 0.0)
    return np.maximum(slopes[:, 0], np.minimum(goes_on, _WITHHELD)).min(axis=0)
