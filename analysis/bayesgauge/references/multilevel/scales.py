"""The outermost stage: the modes of the scales' marginal posterior.

There may be several. Data far from the prior of a mean are explained either by that mean or by a
large sd, and the valley between the two can be hundreds of nats deep. So each scale is followed
far to either side of every mode, however low the density gets on the way. As in lme4, that is its
*profile*: the other scales are at their best. The locations and blocks are integrated out.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesgauge.numerics.differences import rounding_noise
from bayesgauge.numerics.gaussians import Gaussians, Peaks, by_differences, fit_peaks
from bayesgauge.numerics.normal import symmetric_root
from bayesgauge.references.advice import doubt_of_prior
from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.locations import STRICT, Fits, fit_locations
from bayesgauge.references.reasons import Final, Reason
from bayesgauge.targets.density import Density

NEGLIGIBLE_DEPTH = 18.0  # nats; a share of 1e-8 in the mass or in any variance
SAME_PEAK = 3.0  # sds between the ends of two climbs
_MAX_MODES = 6  # with more, some have surely been missed
# So many further climbs start within a factor of 20, if one takes under so many nominal seconds.
_RANDOM_STARTS, _SCATTER, _CHEAP_CLIMB = 4, 3.0, 0.15
# A climb's first guess of a log sd's width; its tolerance in sds; and its longest step, which
# lets each fit start near the last.
_FIRST_WIDTH, _TOLERANCE, _LONGEST_STEP = 0.3, 0.3, 1.5
# A profile reaches a factor of 1e13 in an sd. Its steps grow with the distance, as basins do.
_REACH, _SHORTEST_STEP_OUT, _STEP_FOR_DISTANCE, _LONGEST_STEP_OUT = 30.0, 0.25, 0.35, 3.0
# One that still has mass there goes on, as far as a log sd whose square would soon overflow.
FARTHEST, _STEP_FOR_LONG_DISTANCE = 200.0, 0.1
_NOISY = 1e-3  # nats of rounding, past which a fit by differences says nothing
_LEAST_RISE = 0.05  # nats; a profile's own error is smaller
_WEAK_PRIOR = 1e-6  # the power of the locations' priors, which makes them 1,000 times wider
_MOST_FIXED_EFFECTS = 30  # more locations than this are random effects, which need their priors


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak of the scales' marginal, and the Gaussian that fits there."""

    fit: Fits
    root: np.ndarray  # (scales, scales)
    log_mass: float  # by Laplace's method

    @property
    def center(self) -> np.ndarray:
        return self.fit.scales[0]

    def whiten(self, scales: np.ndarray) -> np.ndarray:
        return (scales - self.center) @ np.linalg.inv(self.root).T


@dataclass(frozen=True, eq=False)
class Modes:
    """The modes that matter, heaviest first, and what else the search saw."""

    each: list[Mode]
    # For each mode, each scale and each of down and up: the fits along the way, from the mode on.
    profiles: list[Fits]
    ends: Fits  # where every climb ended

    @property
    def heaviest(self) -> Mode:
        return self.each[0]

    @property
    def fits(self) -> Fits:
        return Fits.joined([mode.fit for mode in self.each])

    @property
    def log_evidence(self) -> float:
        return float(special.logsumexp([mode.log_mass for mode in self.each]))


def find_modes(blocks: Blocks, density: Density) -> Modes:
    first = Fits.guessed(blocks, density.start[None])
    first = fit_locations(blocks, first.scales, first, STRICT, max_steps=100)
    size, started = len(blocks.structure.scales), blocks.work.seconds

    # 1. Climb from the start; from about where that ends; and from where the data alone point.
    found, ends = _climb_to_modes(blocks, first.scales, first)
    climbs = []
    if size and (not found or blocks.work.seconds - started < _CHEAP_CLIMB):
        shifts = np.random.default_rng(0).uniform(-_SCATTER, _SCATTER, (_RANDOM_STARTS, size))
        shifts[0] *= bool(found)  # a climb that has not settled goes on
        climbs.append(_climb_to_modes(blocks, ends.scales + shifts, ends[[0] * len(shifts)]))
    if found and (start := _where_data_point(blocks, found[0].fit)):
        climbs.append(_climb_to_modes(blocks, start.scales, start))

    # 2. Follow the profiles of each mode that matters, and climb from wherever they rise again.
    profiles: dict[Mode, list[Fits]] = {}
    while True:
        found += [mode for modes, _ in climbs for mode in modes]
        ends = Fits.joined([ends, *(each for _, each in climbs)])
        modes = _mattering(found, seen=list(profiles))
        _require_peak(modes, ends, blocks, density)
        if not (mode := next((mode for mode in modes if mode not in profiles), None)):
            return Modes(modes, [each for mode in modes for each in profiles[mode]], ends)
        profiles[mode] = _profiles(blocks, mode)
        rises = [start for each in profiles[mode] if len(start := _later_peaks(each))]
        climbs = [_climb_to_modes(blocks, at.scales, at, is_sure=True) for at in rises]


def _climb_to_modes(
    blocks: Blocks, scales: np.ndarray, start: Fits, is_sure: bool = False
) -> tuple[list[Mode], Fits]:
    """Return the modes, and where the climbs ended.

    If a climb ``is_sure`` to be on a hill, its end counts even if it did not settle.
    """
    peaks, ends = climb_scales(blocks, scales, start, np.eye(scales.shape[1]))
    is_sound = _is_sound(blocks, ends)
    log_mass = peaks.log_mass[:, 0]
    is_mode = (peaks.is_found[:, 0] | is_sure) & ends.is_found & is_sound & np.isfinite(log_mass)
    modes = [
        Mode(ends[[row]], symmetric_root(root @ root.T), log_mass[row])
        for row, root in enumerate(peaks.gaussians.root[:, 0])
        if is_mode[row]
    ]
    return modes, replace(ends, log_mass=np.where(is_sound, ends.log_mass, -np.inf))


def _where_data_point(blocks: Blocks, mode: Fits) -> Fits | None:
    """Return the peak under far wider priors for the locations, if that is somewhere else.

    Under a heavy-tailed likelihood, a mode near the prior takes all the data for outliers, and
    no change of the scales alone leads away from it.
    """
    if not 0 < len(blocks.structure.locations) <= _MOST_FIXED_EFFECTS:
        return None
    weak = replace(blocks, power_of_priors=_WEAK_PRIOR)
    moved = fit_locations(weak, mode.scales, mode)
    if not moved.is_found[0] or moved.distances_from(mode)[0] < SAME_PEAK:
        return None
    return climb_scales(weak, moved.scales, moved, np.eye(mode.scales.shape[1]), max_steps=20)[1]


def _mattering(found: list[Mode], seen: list[Mode]) -> list[Mode]:
    """Return the distinct modes that could move a variance. Of equals, one ``seen`` is kept."""
    distinct: list[Mode] = []
    for mode in sorted(found, key=lambda mode: -mode.log_mass - (mode in seen)):
        if all(np.linalg.norm(other.whiten(mode.center)) > SAME_PEAK for other in distinct):
            distinct.append(mode)
    distinct.sort(key=lambda mode: -mode.log_mass)

    def matters(mode: Mode) -> bool:
        """A light mode adds its share times its squared distance, in sds, to a variance."""
        best = distinct[0]
        in_scales = np.expm1(np.abs(mode.center - best.center)) / np.linalg.norm(best.root, axis=1)
        distance = min(max(1, *in_scales, *mode.fit.distances_from(best.fit)), 1e100)
        return bool(mode.log_mass + 2 * np.log(distance) > best.log_mass - NEGLIGIBLE_DEPTH)

    return list(filter(matters, distinct))


def _require_peak(modes: list[Mode], ends: Fits, blocks: Blocks, density: Density) -> None:
    names = "".join(f"{density.name_of(index)}, " for index in blocks.structure.scales)
    if not modes or ends.log_mass.max() > max(mode.fit.log_mass[0] for mode in modes) + 1:
        raise Reason(
            f"No peak was found for {names}with the other parameters integrated out: the density "
            f"levels off, keeps rising or is too rough. {doubt_of_prior(density.model)}".strip()
        )
    if len(modes) > _MAX_MODES:
        raise Final(
            f"The posterior of {names}with the other parameters integrated out, has "
            f"{len(modes)} peaks or more: too many to be sure of finding all."
        )


def _profiles(blocks: Blocks, mode: Mode) -> list[Fits]:
    """Follow all the profiles at once. After each step, the other scales climb."""
    size, cov = len(mode.center), mode.root @ mode.root.T
    axis, sign = np.repeat(np.arange(size), 2), np.tile([-1, 1], size)
    others = np.array([np.delete(np.eye(size), each, axis=1) for each in axis])
    first_steps = np.clip(2 * np.sqrt(np.diag(cov))[axis], _SHORTEST_STEP_OUT, 1)
    floor = mode.fit.log_mass[0] - NEGLIGIBLE_DEPTH
    found, distance = [[mode.fit] for _ in axis], np.zeros(2 * size)
    # The profiles that still go on, the last fit of each, and the direction of its last step.
    active, last, heading = np.arange(2 * size), mode.fit[[0] * 2 * size], sign[:, None] * cov[axis]
    while len(active):
        longest = np.maximum(_LONGEST_STEP_OUT, _STEP_FOR_LONG_DISTANCE * distance[active])
        length = np.clip(_STEP_FOR_DISTANCE * distance[active], first_steps[active], longest)
        steps = heading * (length / np.abs(heading[np.arange(len(active)), axis[active]]))[:, None]
        steps = np.clip(steps, -longest[:, None], longest[:, None])
        _, ahead = climb_scales(blocks, last.scales + steps, last, others[active], 2, floor)
        distance[active] += length
        # Far out, rounding spoils a fit, and the profile ends at the last good one.
        # Nearer in, one that a corner keeps from settling is still better than none.
        is_near = last.log_mass > floor
        is_good = ahead.is_found | (is_near & (ahead.log_mass < last.log_mass))
        is_good &= (ahead.scales != last.scales).any(axis=1) & _is_sound(blocks, ahead)
        for row in np.flatnonzero(is_good):
            found[active[row]].append(ahead[row : row + 1])
        # A term regains at most about a nat for each unit of a log sd.
        to_go, depth = _REACH - distance[active], mode.fit.log_mass - ahead.log_mass
        could_rise = depth < blocks.terms.count * to_go + 2 * NEGLIGIBLE_DEPTH
        has_mass = (depth < NEGLIGIBLE_DEPTH) & (distance[active] + longest < FARTHEST)
        goes_on = is_good & ((could_rise & (to_go > 0)) | has_mass)
        active, heading = active[goes_on], (ahead.scales - last.scales)[goes_on]
        last = ahead[goes_on]
    return [Fits.joined(each) for each in found]


def _later_peaks(profile: Fits) -> Fits:
    """The points that are higher than their neighbours, and than some point before them."""
    height = profile.log_mass
    is_top = (height >= np.append(height[1:], -np.inf)) & (height > np.append(np.inf, height[:-1]))
    return profile[is_top & (height > np.minimum.accumulate(height) + _LEAST_RISE)]


def _is_sound(blocks: Blocks, fits: Fits) -> np.ndarray:
    """Whether rounding leaves the density alone. Far under the peak, more of it can be borne."""
    noise = rounding_noise(blocks.terms.values, fits.positions(blocks.structure))
    return noise < np.maximum(_NOISY, 1e-9 * np.abs(fits.log_mass))


def climb_scales(
    blocks: Blocks,
    scales: np.ndarray,
    start: Fits,
    axes: np.ndarray,
    max_steps: int = 40,
    floor: float = -np.inf,
) -> tuple[Peaks, Fits]:
    """From each row of ``scales``, climb along the columns of ``axes``, which may vary by row.

    Return the peaks as offsets along those axes, and the fits where the climbs ended. A fit that
    fails is very costly. So a climb ends where one fails under a log mass of ``floor``.
    """
    axes = np.broadcast_to(axes, (len(scales), *axes.shape[-2:]))
    latest, best = start[np.arange(len(scales))], np.full(len(scales), -np.inf)

    def values(rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        points = scales[rows, None] + offsets[:, :, 0] @ axes[rows].mT
        middle = fit_locations(blocks, points[:, 0], latest[rows], STRICT)
        is_kept = middle.log_mass > best[rows] - 1  # as ``fit_peaks`` would not step back from it
        latest[rows[is_kept]], best[rows[is_kept]] = middle[is_kept], middle.log_mass[is_kept]
        log_mass = np.repeat(middle.log_mass[:, None], points.shape[1], axis=1)
        moving = np.flatnonzero(middle.is_found | (middle.log_mass >= floor))
        if (others := points.shape[1] - 1) and len(moving):
            near = middle[np.repeat(moving, others)]
            around = fit_locations(blocks, np.concatenate(points[moving, 1:]), near, 5 * STRICT)
            log_mass[moving, 1:] = around.log_mass.reshape(len(moving), others)
        return log_mass[..., None]

    origin = Gaussians.about(np.zeros((len(scales), 1, axes.shape[-1])), _FIRST_WIDTH)
    return fit_peaks(by_differences(values), origin, _TOLERANCE, max_steps, _LONGEST_STEP), latest
