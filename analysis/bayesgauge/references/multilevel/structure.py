"""Which parameters are scales, locations and blocks, found by seeing which terms each one moves.

log g is a sum of *terms*, one for each observation and each element of a prior. Two parameters are
*linked* if they move the same term. Blocks are what falls apart once the best-linked are taken out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesgauge.numerics.differences import units_at
from bayesgauge.references.multilevel.factors import FactorRows
from bayesgauge.references.reasons import Reason
from bayesgauge.targets.density import Density
from bayesgauge_models.core.capabilities import HasScales

if TYPE_CHECKING:
    from bayesgauge.targets.terms import Terms

_LARGEST_BLOCK = 3  # effects; a product rule in more has too many nodes
_MOST_SHARED_SCALES = 7  # of more, some belong to single groups, as when each has its own noise
_NODES_A_DIMENSION = 4  # about how much costlier each further dimension makes a rule


class Probe(NamedTuple):
    """A position, and how far to move each parameter from it in turn."""

    position: np.ndarray
    shifts: np.ndarray


@dataclass(frozen=True, eq=False)
class Structure:
    """Indices into a position. A term or quantity that no block moves has the owner ``count``."""

    units: np.ndarray  # of each parameter, at the start
    scales: np.ndarray
    locations: np.ndarray
    blocks: np.ndarray  # (count, block_size); -1 pads a block that is smaller than others
    owner_of_term: np.ndarray
    is_prior_of_location: np.ndarray  # for each term, whether one location alone moves it
    owner_of_quantity: np.ndarray
    is_of_scales: np.ndarray  # for each quantity, whether the scales alone decide it
    factor_rows: FactorRows  # which of the scales are integrated in other coordinates

    @property
    def size(self) -> int:
        return len(self.units)

    @property
    def count(self) -> int:
        return len(self.blocks)

    @property
    def block_size(self) -> int:
        return self.blocks.shape[1]

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of quantities that one block moves, in an upper triangle."""
        owner = self.owner_of_quantity
        return np.nonzero(np.triu(owner == owner[:, None]) & (owner < self.count))

    def outer_position(self, scales: np.ndarray, locations: np.ndarray) -> np.ndarray:
        """Return positions (points, size) whose blocks are still to be filled in."""
        positions = np.zeros((len(scales), self.size))
        positions[:, self.scales], positions[:, self.locations] = scales, locations
        return self.factor_rows.to_positions(positions) if self.factor_rows.rows else positions

    def with_effects(self, outer: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Fill in effects (points, nodes, count, block_size). Return (points x nodes, size)."""
        points, nodes = effects.shape[:2]
        positions, index = np.repeat(outer, nodes, axis=0), self.blocks.ravel()
        flat = effects.reshape(points * nodes, len(index))
        positions[:, index[index >= 0]] = flat if (index >= 0).all() else flat[:, index >= 0]
        return positions


def find_structure(density: Density, terms: Terms, probes: Sequence[Probe] = ()) -> Structure:
    """``probes`` add to those near the start, where a term may be flat."""
    rng, start = np.random.default_rng(0), density.start
    units = units_at(terms.values, start)
    # At one point alone, a product with zero could hide a link; in one unit alone, rounding could.
    near = [_probe_near(terms, start, each, rng) for each in (1, 1, units)]
    moves = _moves(terms, [*near, *probes])
    links = (moves.T @ moves).toarray() > 0
    model = density.model
    assert isinstance(model, HasScales)  # as any model with terms is
    is_scale = model.may_be_scale

    def cost(blocks: list[np.ndarray]) -> float:
        """Each scale and each effect of a block adds a dimension, and each location a node."""
        is_outer_scale = np.delete(is_scale, np.concatenate(blocks))
        dimensions = max(map(len, blocks)) + int(is_outer_scale.sum())
        locations = np.count_nonzero(~is_outer_scale)
        return (locations + 1) * float(_NODES_A_DIMENSION) ** min(dimensions, 100)

    # In one lone block there is nothing to gain.
    choices = [blocks for blocks in _partitions(links, is_scale) if len(blocks) > 1]
    chosen = min(choices, key=cost, default=[])
    blocks = np.full((len(chosen), max(map(len, chosen), default=1)), -1)
    block_of = np.full(density.size, len(chosen))
    for number, members in enumerate(chosen):
        blocks[number, : len(members)], block_of[members] = members, number

    rows, columns = moves.nonzero()
    owners = np.full(moves.shape[0], len(chosen))
    np.minimum.at(owners, rows, block_of[columns])
    is_outer = block_of == len(chosen)
    is_location, is_scale = is_outer & ~is_scale, is_outer & is_scale
    is_prior_of_location = (moves.sum(axis=1) == 1) & (moves @ is_location == 1)
    return Structure(
        units=units,
        scales=np.flatnonzero(is_scale),
        locations=np.flatnonzero(is_location),
        blocks=blocks,
        owner_of_term=owners[: terms.count],
        is_prior_of_location=is_prior_of_location[: terms.count],
        owner_of_quantity=owners[terms.count :],
        is_of_scales=(moves @ ~is_scale == 0)[terms.count :],
        factor_rows=FactorRows.among(np.flatnonzero(is_scale), model.covariance_factors),
    )


def _moves(terms: Terms, probes: list[Probe]) -> sparse.csr_array:
    """Return which terms and quantities (rows) change with each parameter (columns)."""
    moved: list[set[int]] = [set() for _ in probes[0].position]
    for base, shifts in probes:
        before = terms(base)
        for index in np.flatnonzero(shifts):
            position = base.copy()
            position[index] += shifts[index]
            moved[index].update(np.flatnonzero((terms(position) != before) & ~np.isnan(before)))
    rows = np.concatenate([np.fromiter(each, dtype=int) for each in moved])
    columns = np.repeat(np.arange(len(moved)), list(map(len, moved)))
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(before), len(moved)))


def _probe_near(
    terms: Terms, start: np.ndarray, units: np.ndarray | float, rng: np.random.Generator
) -> Probe:
    """A point near the start, and steps from it, small enough that nothing saturates."""
    for share in 0.1 ** np.arange(3, 15):
        offsets, shifts = share * units * rng.uniform(0.5, 1, (2, len(start)))
        base = start + offsets * rng.choice([-1, 1], len(start))
        if np.isfinite(terms(base)).all() and np.isfinite(terms(base + shifts)).all():
            return Probe(base, shifts)
    raise Reason(
        "The log density, or a variable that was asked for, is not finite near the starting "
        "point. Give the model's variables an initval where it is."
    )


def _partitions(links: np.ndarray, is_scale: np.ndarray) -> list[list[np.ndarray]]:
    """Take out the best-linked parameters until the rest fall apart into small blocks.

    Return the blocks at each size, from the largest down to one.
    """
    links, found = links & ~np.eye(len(links), dtype=bool), []
    degree, is_left = links.sum(axis=1), np.ones(len(links), dtype=bool)

    def take_out(candidates: np.ndarray) -> None:
        index = candidates[np.argmax(degree[candidates] + 0.5 * is_scale[candidates])]
        is_left[index] = False
        degree[:] -= links[index]

    for index in np.flatnonzero(is_scale) if is_scale.sum() <= _MOST_SHARED_SCALES else ():
        take_out(np.array([index]))
    for largest in range(_LARGEST_BLOCK, 0, -1):
        while len(crowded := np.flatnonzero(is_left & (degree >= largest))):
            take_out(crowded)
        while oversized := [each for each in _components(links, is_left) if len(each) > largest]:
            for members in oversized:
                take_out(members)
        found.append(_components(links, is_left))
    return found


def _components(links: np.ndarray, is_left: np.ndarray) -> list[np.ndarray]:
    left = np.flatnonzero(is_left)
    count, labels = connected_components(sparse.csr_array(links[np.ix_(left, left)]))
    return [left[labels == label] for label in range(count)]
