"""The middle stage: a Gaussian for the locations given the scales, with blocks integrated out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesgauge.numerics.gaussians import Gaussians, fit_peaks
from bayesgauge.numerics.quadrature import gaussian_rule
from bayesgauge.references.multilevel.blocks import FIRST_WIDTH, Blocks
from bayesgauge.references.multilevel.structure import Structure
from bayesgauge.references.multilevel.work import on_threads
from bayesgauge.support.threads import available_cores

STRICT = 0.05  # a tolerance in sds, for fits that must vary smoothly with the scales
_DIFFERENCE = 0.1  # sds, between the gradients that give a Hessian
_COST_OF_A_HESSIAN = (100, 0.7)  # nanoseconds, times the square and the cube of its size
_BATCHES_IN_A_JOB = 4
_MANY_LOCATIONS = 10


@dataclass(frozen=True, eq=False)
class Fits:
    """What has been fitted at each of some values of the scales."""

    scales: np.ndarray  # (rows, scales)
    locations: Gaussians
    blocks: Gaussians  # at the centre of the locations
    log_mass: np.ndarray  # Laplace's estimate of the scales' log marginal
    is_found: np.ndarray

    @classmethod
    def guessed(cls, blocks: Blocks, positions: np.ndarray) -> Fits:
        structure, rows = blocks.structure, len(positions)
        widths = FIRST_WIDTH * structure.units[structure.locations]
        return cls(
            structure.factor_rows.to_smooth(positions)[:, structure.scales],
            Gaussians.about(positions[:, None, structure.locations], widths),
            blocks.guessed(positions),
            np.full(rows, -np.inf),
            np.zeros(rows, dtype=bool),
        )

    @classmethod
    def joined(cls, parts: list[Fits]) -> Fits:
        return cls(
            np.concatenate([part.scales for part in parts]),
            Gaussians.joined([part.locations for part in parts]),
            Gaussians.joined([part.blocks for part in parts]),
            np.concatenate([part.log_mass for part in parts]),
            np.concatenate([part.is_found for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.scales)

    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> Fits:
        return Fits(*(each[rows] for each in vars(self).values()))

    def positions(self, structure: Structure) -> np.ndarray:
        """Return the centre of each fit as a whole position."""
        shared = structure.shared_position(self.scales, self.locations.center[:, 0])
        return structure.with_effects(shared, self.blocks.center[:, None])

    def distances_from(self, other: Fits) -> np.ndarray:
        """How far each row's locations are from those of one other, along its furthest axis."""
        offsets = self.locations.center[:, 0] - other.locations.center[0, 0]
        return np.abs(np.linalg.solve(other.locations.root[0, 0], offsets.T)).max(0, initial=0)

    def place(self, rows: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Return the locations at ``z`` (points, locations), each by the fit of its own row."""
        center, root = self.locations.center[:, 0], self.locations.root[:, 0]
        if z.shape[1] < 20:
            return center[rows] + np.einsum("pab,pb->pa", root[rows], z)
        # Copying so large a root for each point would cost more than the product.
        return center[rows] + np.array([root[row] @ own for row, own in zip(rows, z, strict=True)])


def fit_locations(
    blocks: Blocks, scales: np.ndarray, start: Fits, tolerance: float = 0.5, max_steps: int = 25
) -> Fits:
    """Fit at each row of ``scales``, from the same row of ``start``."""
    at_once = _BATCHES_IN_A_JOB * blocks.points_at_once // (len(blocks.structure.locations) + 1)
    at_once = max(1, min(at_once, -(-len(scales) // available_cores())))

    def job(first: int) -> Fits:
        rows = slice(first, first + at_once)
        return _fit(blocks, scales[rows], start[rows], tolerance, max_steps)

    return Fits.joined(list(on_threads(job, list(range(0, len(scales), at_once)))))


def toward_mean(blocks: Blocks, fits: Fits) -> Fits:
    """Move each centre from the peak to about the mean, where there are many locations.

    To third order, that shift is the mean gradient under the fit, which the gradients at one sd
    along each axis add up to. In many dimensions small skews would otherwise spoil a proposal.
    """
    size = len(blocks.structure.locations)
    if size <= _MANY_LOCATIONS:
        return fits
    rough, nodes = _with_short_rule(blocks), np.vstack([np.eye(size), -np.eye(size)])

    def shift(row: int) -> np.ndarray:
        own, each = fits[[row]], np.zeros(len(nodes) + 1, dtype=int)
        points = own.place(each, np.vstack([np.zeros(size), nodes]))
        shared = blocks.structure.shared_position(own.scales[each], points)
        gradients, root = (
            rough.gradients(shared, rough.integrate(shared, own.blocks[each])),
            own.locations.root[0, 0],
        )
        in_sds = (gradients[1:] - gradients[0]).sum(axis=0) / 2 @ root
        return root @ np.clip(np.nan_to_num(in_sds), -1, 1)

    center = fits.locations.center + np.array([*on_threads(shift, list(range(len(fits))))])[:, None]
    return replace(fits, locations=replace(fits.locations, center=center))


def _with_short_rule(blocks: Blocks) -> Blocks:
    """For work that takes a gradient for each location, if there are many."""
    short = gaussian_rule(blocks.structure.blocks.shape[1], 3)
    is_costly = len(blocks.structure.locations) > _MANY_LOCATIONS
    return (
        replace(blocks, rule=short) if is_costly and len(blocks.rule[0]) > len(short[0]) else blocks
    )


def _fit(blocks: Blocks, scales: np.ndarray, start: Fits, tolerance: float, max_steps: int) -> Fits:
    size = len(blocks.structure.locations)
    nodes = _DIFFERENCE * np.eye(size + 1, size, k=-1)  # the centre, then a step along each axis
    effects, best = start.blocks[np.arange(len(scales))], np.full(len(scales), -np.inf)

    rough = _with_short_rule(blocks)

    def derivatives(rows: np.ndarray, fits: Gaussians) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points = fits(nodes)[:, :, 0]
        shared = blocks.structure.shared_position(scales[rows], points[:, 0])
        found = blocks.integrate(shared, effects[rows])
        is_better = found.log_mass > best[rows]
        effects[rows[is_better]] = found.fits[is_better]
        best[rows[is_better]] = found.log_mass[is_better]

        gradients = np.empty(points.shape)
        gradient = blocks.gradients(shared, found) if size else gradients[:, 0]
        gradients[:, 0] = gradient
        wanted = np.indices((len(rows), size + 1))[..., 1 if rough is blocks else 0 :]
        each_row, each_axis = wanted.reshape(2, -1)
        for first in range(0, len(each_row), blocks.points_at_once):
            row, axis = (each[first:][: blocks.points_at_once] for each in (each_row, each_axis))
            near = blocks.structure.shared_position(scales[rows[row]], points[row, axis])
            gradients[row, axis] = rough.gradients(near, rough.integrate(near, found.fits[row]))
        gradient, gradients = gradient[:, None] @ fits.root[:, 0], gradients @ fits.root[:, 0]
        hessian = (gradients[:, 1:] - gradients[:, :1]) / _DIFFERENCE
        blocks.work.spend(len(rows), np.dot(_COST_OF_A_HESSIAN, (size**2, size**3)))
        return found.log_mass[:, None], gradient, (hessian + hessian.mT)[:, None] / 2

    peaks = fit_peaks(derivatives, start.locations, tolerance, max_steps)
    log_mass = (peaks.height + peaks.gaussians.log_volume)[:, 0]
    return Fits(scales, peaks.gaussians, effects, log_mass, peaks.is_found[:, 0])
