"""The outermost stage: the peaks of the scales' marginal posterior."""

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
from bayesgauge_models.arguments import listed

_STARTS = 5
_CHEAP_CLIMB, _SECONDS_FOR_OTHER_PEAKS = 0.15, 2.0  # nominal seconds
_LONGEST_STEP = 1.5  # in a log sd, so that each fit starts near the last
_NEGLIGIBLE = 16.0  # nats below the best peak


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
    peaks, fits = climb(blocks, first.scales, first, axes)
    # Much data makes climbs from far off costly, and also makes a second peak unlikely.
    if len(axes) and blocks.work.seconds - started < _CHEAP_CLIMB:
        shifts = rng.uniform(-3, 3, (_STARTS, len(axes)))
        shifts[0] = 0.0
        peaks, fits = climb(blocks, fits.scales + shifts, fits[np.zeros(_STARTS, int)], axes)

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


def climb(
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
        if (distance > 1).any():
            raise UnreliableReferenceError(
                "Given its scales, this multilevel posterior has several separate peaks, and the "
                "method needs one. If it has symmetries, such as of sign or order, remove them."
            )
        if members := _with_other_mass(blocks, at, peak.blocks, found.blocks):
            names = listed(density.model.unconstrained_names[index] for index in members)
            raise UnreliableReferenceError(
                f"Given the shared parameters, {names} has separate peaks, and the method needs "
                "one. An outlying group under a heavy-tailed prior can have two."
            )
        if blocks.work.seconds > deadline:
            return


def _with_other_mass(
    blocks: Blocks, at: np.ndarray, usual: Gaussians, others: Gaussians
) -> list[int]:
    """Return the effects that end up far from their ``usual`` place, with another integral there.

    The finest rule is used, since a fit that merely stopped in a long tail is no second peak.
    """
    shift = np.linalg.solve(usual.root, (others.center - usual.center)[..., None])
    is_far = (np.abs(shift) > 3).any(axis=(2, 3))
    if not (rows := is_far.any(axis=1)).any():
        return []
    starts = Gaussians.joined([usual, others[rows]])
    finest = replace(blocks, rule=block_rules(blocks.structure)[-1])
    log_mass = finest.integrate(np.tile(at, (len(starts), 1)), starts).log_mass
    members = blocks.structure.blocks[
        is_far[rows][~(abs(log_mass[1:] - log_mass[0]) <= 0.01)].any(0)
    ]
    return members[members >= 0].tolist()


def typical_squares(summand: Summand, fits: Fits) -> np.ndarray:
    """Return about the mean square of each quantity given the scales, from one point a fit."""
    size = fits.locations.center.shape[-1]
    z = special.ndtri((np.arange(size) * 0.618 + 0.8) % 1)
    return summand(Points.at(fits, np.arange(len(fits)), np.tile(z, (len(fits), 1)))).square
