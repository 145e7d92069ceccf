"""The outermost stage: the peaks and the tails of the scales' marginal posterior."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesgauge.errors import UnreliableReferenceError
from bayesgauge.numerics.gaussians import Gaussians, Peaks, by_differences, fit_peaks
from bayesgauge.references.exploration import prior_positions
from bayesgauge.references.multilevel.blocks import Blocks, block_rules
from bayesgauge.references.multilevel.locations import STRICT, Fits, fit_locations
from bayesgauge.references.multilevel.moments import Points, Summand
from bayesgauge.targets.density import Density

_STARTS = 5
_CHEAP_CLIMB, _SECONDS_FOR_OTHER_PEAKS = 0.15, 2.0  # nominal seconds
_LONGEST_STEP = 1.5  # in a log sd, so that each fit starts near the last
_NEGLIGIBLE = 16.0  # nats below the best peak
_DEPTH = 25.0  # nats below the peak, at which a tail has been followed far enough
_MAX_STEPS_OUT, _LONGEST_STEP_OUT = 16, 3.0


@dataclass(frozen=True, eq=False)
class Summit:
    """The peaks of the scales' marginal that matter, highest first, and a Gaussian at the first."""

    fits: Fits
    root: np.ndarray  # (scales, scales)
    log_evidence: float  # by Laplace's method

    @property
    def center(self) -> np.ndarray:
        return self.fits.scales[0]

    def whiten(self, scales: np.ndarray) -> np.ndarray:
        return (scales - self.center) @ np.linalg.inv(self.root).T


def find_summit(blocks: Blocks, density: Density) -> Summit:
    rng, structure = np.random.default_rng(0), blocks.structure
    first = Fits.guessed(blocks, density.start[None])
    first = fit_locations(blocks, first.scales, first, STRICT, max_steps=100)
    axes, started = np.eye(len(structure.scales)), blocks.work.seconds
    peaks, fits = _climb(blocks, first.scales, first, axes)
    # Much data makes climbs from far off costly, and also makes a second peak unlikely.
    if len(axes) and blocks.work.seconds - started < _CHEAP_CLIMB:
        shifts = rng.uniform(-3, 3, (_STARTS, len(axes)))
        shifts[0] = 0.0
        peaks, fits = _climb(blocks, fits.scales + shifts, fits[np.zeros(_STARTS, int)], axes)

    log_mass = np.where(peaks.is_found, peaks.height + peaks.gaussians.log_volume, -np.inf)[:, 0]
    best = int(np.argmax(log_mass))
    if (
        not fits.is_found[best]
        or fits.log_mass.max() > fits.log_mass[best] + 1
        or np.isinf(log_mass[best])
    ):
        names = [density.model.unconstrained_names[index] for index in structure.scales]
        raise UnreliableReferenceError(
            f"With the group effects integrated out, no peak was found for {', '.join(names)} "
            "and the shared parameters: their density levels off, keeps rising or is too rough."
        )
    root = symmetric_root(peaks.gaussians.root[best, 0] @ peaks.gaussians.root[best, 0].T)
    order = np.argsort(-log_mass)
    return Summit(fits[order[log_mass[order] > log_mass[best] - _NEGLIGIBLE]], root, log_mass[best])


def symmetric_root(cov: np.ndarray) -> np.ndarray:
    """A root whose axes stay each near its own parameter, whose long tail it should follow."""
    sd = np.sqrt(np.diag(cov))
    variances, axes = np.linalg.eigh(cov / np.outer(sd, sd))
    return sd[:, None] * (axes * np.sqrt(variances)) @ axes.T


def _climb(
    blocks: Blocks, scales: np.ndarray, start: Fits, axes: np.ndarray, max_steps: int = 40
) -> tuple[Peaks, Fits]:
    """From each row of ``scales``, climb along the columns of ``axes``, or of its own of them."""
    axes = np.broadcast_to(axes, (len(scales), *axes.shape[-2:]))
    latest = [start[[row]] for row in range(len(scales))]
    best = np.full(len(scales), -np.inf)

    def values(rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        points = scales[rows, None] + offsets[:, :, 0] @ axes[rows].mT
        middle = fit_locations(blocks, points[:, 0], Fits.joined([latest[r] for r in rows]), STRICT)
        for number, row in enumerate(rows):
            if middle.log_mass[number] > best[row] - 1:
                latest[row], best[row] = middle[[number]], middle.log_mass[number]
        log_mass = np.repeat(middle.log_mass[:, None], points.shape[1], axis=1)
        if others := points.shape[1] - 1:
            near = middle[np.repeat(np.arange(len(rows)), others)]
            around = fit_locations(blocks, np.concatenate(points[:, 1:]), near, 5 * STRICT)
            log_mass[:, 1:] = around.log_mass.reshape(len(rows), others)
        return log_mass[..., None]

    origin = Gaussians.about(np.zeros((len(scales), 1, axes.shape[-1])), sd=0.3)
    peaks = fit_peaks(by_differences(values), origin, 0.3, max_steps, _LONGEST_STEP)
    return peaks, Fits.joined(latest)


def require_one_peak(blocks: Blocks, summit: Summit, density: Density) -> None:
    """Given the scales, climb from far apart, and refuse if other peaks hold any mass."""
    rng, peak, structure = np.random.default_rng(0), summit.fits[:1], blocks.structure
    [at] = structure.shared_position(peak.scales, peak.locations.center[:, 0])
    at[structure.blocks[structure.blocks >= 0]] = peak.blocks.center[0, structure.blocks >= 0]
    peak = fit_locations(blocks, peak.scales, peak, STRICT)  # again, with the final rule
    scattered = at + np.geomspace(0.3, 5, 8)[:, None] * rng.standard_normal((8, density.size))
    others = rng.permutation(np.vstack([scattered, prior_positions(density, 8)]))
    deadline = blocks.work.seconds + _SECONDS_FOR_OTHER_PEAKS
    for positions in np.array_split(np.vstack([-at, others]), 8):
        scales = np.repeat(peak.scales, len(positions), axis=0)
        found = fit_locations(blocks, scales, Fits.guessed(blocks, positions), max_steps=20)
        found = found[found.is_found & (found.log_mass > peak.log_mass - _NEGLIGIBLE)]
        offsets = found.locations.center[:, 0] - peak.locations.center[0, 0]
        distance = np.abs(np.linalg.solve(peak.locations.root[0, 0], offsets.T))
        if (distance > 1).any() or _have_other_mass(blocks, at, peak.blocks, found.blocks):
            raise UnreliableReferenceError(
                "Given its scales, this multilevel posterior has several separate peaks, and the "
                "method needs one. If it has symmetries, such as of sign or order, remove them."
            )
        if blocks.work.seconds > deadline:
            return


def _have_other_mass(blocks: Blocks, at: np.ndarray, usual: Gaussians, others: Gaussians) -> bool:
    """Whether blocks that end up far from their ``usual`` place have another integral there.

    The finest rule is used, since a fit that merely stopped in a long tail is no second peak.
    """
    shift = np.linalg.solve(usual.root, (others.center - usual.center)[..., None])
    starts = Gaussians.joined([usual, others[(np.abs(shift) > 3).any(axis=(1, 2, 3))]])
    if len(starts) == 1:
        return False
    finest = replace(blocks, rule=block_rules(blocks.structure)[-1])
    return bool(np.ptp(finest.integrate(np.tile(at, (len(starts), 1)), starts).log_mass) > 0.01)


def tail_indices(summand: Summand, summit: Summit, names: list[str]) -> np.ndarray:
    """Return the power at which each quantity's tail falls, as each scale runs to its ends.

    The other scales follow the ridge. Raises if the mass does not fall at all.
    """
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
        _, ahead = _climb(blocks, fits.scales + steps, fits, others[rays], max_steps=2)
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
    return np.log(np.maximum(typical_squares(summand, fits), 1)) / 2


def typical_squares(summand: Summand, fits: Fits) -> np.ndarray:
    """Return about the mean square of each quantity given the scales, from one point a fit."""
    size = fits.locations.center.shape[-1]
    z = special.ndtri((np.arange(size) * 0.618 + 0.8) % 1)
    return summand(Points.at(fits, np.arange(len(fits)), np.tile(z, (len(fits), 1)))).square
