"""The middle stage: a Laplace fit of the locations given the scales, with blocks integrated out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesgauge.numerics.gaussians import Gaussians, fit_peaks
from bayesgauge.numerics.quadrature import gaussian_rule
from bayesgauge.numerics.rows import Rows
from bayesgauge.references.multilevel.blocks import FIRST_WIDTH, Blocks
from bayesgauge.references.multilevel.structure import Structure
from bayesgauge.references.multilevel.work import slices
from bayesgauge.support.threads import available_cores, map_on_threads

STRICT = 0.05  # a tolerance in sds, for fits that must vary smoothly with the scales
_DIFFERENCE = 0.1  # sds, between the gradients that give a Hessian
_COST_OF_A_HESSIAN = (100, 0.7)  # nanoseconds, times the square and the cube of its size
_BATCHES_IN_A_JOB = 4
_MANY_LOCATIONS = 10  # past this, a Hessian is most of the cost, and small skews add up


@dataclass(frozen=True, eq=False)
class Fits(Rows):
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

    @property
    def size(self) -> int:
        """The number of locations."""
        return self.locations.center.shape[-1]

    def positions(self, structure: Structure) -> np.ndarray:
        """Return the centre of each fit as a whole position."""
        outer = structure.outer_position(self.scales, self.locations.center[:, 0])
        return structure.with_effects(outer, self.blocks.center[:, None])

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

    def job(rows: slice) -> Fits:
        return _fit(blocks, scales[rows], start[rows], tolerance, max_steps)

    return Fits.joined(map_on_threads(job, slices(len(scales), at_once)))


def toward_mean(blocks: Blocks, fits: Fits) -> Fits:
    """Move each centre from the peak to about the mean, where there are many locations.

    To third order, that shift is the mean gradient under the fit, which the gradients at one sd
    along each axis add up to. In many dimensions small skews would otherwise spoil a proposal.
    """
    if fits.size <= _MANY_LOCATIONS:
        return fits
    rough, axes = _with_short_rule(blocks), np.eye(fits.size)
    nodes = np.vstack([np.zeros(fits.size), axes, -axes])

    def shift(row: int) -> np.ndarray:
        rows, root = np.full(len(nodes), row), fits.locations.root[row, 0]
        outer = blocks.structure.outer_position(fits.scales[rows], fits.place(rows, nodes))
        gradients = rough.gradients(rough.integrate(outer, fits.blocks[rows]))
        in_sds = (gradients[1:] - gradients[0]).sum(axis=0) / 2 @ root
        return root @ np.clip(np.nan_to_num(in_sds), -1, 1)

    center = fits.locations.center + np.array(map_on_threads(shift, range(len(fits))))[:, None]
    return replace(fits, locations=replace(fits.locations, center=center))


def _with_short_rule(blocks: Blocks) -> Blocks:
    """For work that takes a gradient for each location, if there are many."""
    short = gaussian_rule(blocks.structure.block_size, 3)
    if len(blocks.structure.locations) <= _MANY_LOCATIONS or len(blocks.rule[0]) <= len(short[0]):
        return blocks
    return replace(blocks, rule=short)


def _fit(blocks: Blocks, scales: np.ndarray, start: Fits, tolerance: float, max_steps: int) -> Fits:
    """Newton's method, with a Hessian from differences of the gradient."""
    size, structure, rough = start.size, blocks.structure, _with_short_rule(blocks)
    nodes = _DIFFERENCE * np.eye(size + 1, size, k=-1)  # the centre, then a step along each axis
    # The blocks' fits at the highest point so far, from which their next climbs start.
    effects, highest = start.blocks[np.arange(len(scales))], np.full(len(scales), -np.inf)

    def derivatives(rows: np.ndarray, fits: Gaussians) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points, root = fits(nodes)[:, :, 0], fits.root[:, 0]
        found = blocks.integrate(
            structure.outer_position(scales[rows], points[:, 0]), effects[rows]
        )
        is_higher = found.log_mass > highest[rows]
        effects[rows[is_higher]] = found.fits[is_higher]
        highest[rows[is_higher]] = found.log_mass[is_higher]

        gradient = blocks.gradients(found) if size else np.empty((len(rows), 0))
        at_nodes = np.repeat(gradient[:, None], size + 1, axis=1)
        # A difference must be of one rule, so a shorter one is applied at the centre too.
        is_wanted = np.tile((np.arange(size + 1) > 0) | (rough is not blocks), (len(rows), 1))
        wanted = np.argwhere(is_wanted)
        for at in slices(len(wanted), blocks.points_at_once):
            row, node = wanted[at].T
            outer = structure.outer_position(scales[rows[row]], points[row, node])
            at_nodes[row, node] = rough.gradients(rough.integrate(outer, found.fits[row]))
        hessian = (at_nodes[:, 1:] - at_nodes[:, :1]) @ root / _DIFFERENCE
        blocks.work.spend(len(rows), np.dot(_COST_OF_A_HESSIAN, (size**2, size**3)))
        return (
            found.log_mass[:, None],
            gradient[:, None] @ root,
            (hessian + hessian.mT)[:, None] / 2,
        )

    peaks = fit_peaks(derivatives, start.locations, tolerance, max_steps)
    return Fits(scales, peaks.gaussians, effects, peaks.log_mass[:, 0], peaks.is_found[:, 0])
