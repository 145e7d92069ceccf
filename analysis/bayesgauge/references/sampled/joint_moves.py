"""Finding the scales on which a vector of effects hangs, from gradients alone.

Given n effects, their sd is known to within a share 1/√(2n) of itself, however little the data
say of it. So a sampler that moves them in turn crawls. Such a *scale* shows itself by changing
the curvature of many effects at once. It may be an sd, a precision or an autocorrelation, in a
model that is centred or not.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from bayesgauge.references.sampled.chains import Runner
from bayesgauge.references.sampled.kernel import JointMoves
from bayesgauge.targets.density import Density

_MOST_VECTORS = 16  # the longest
_MOST_BANDWIDTH, _MOST_NESTED = 4, 12  # within a variable, and groups within a group
_MOST_CANDIDATES, _MOST_SCALES, _MOST_LOCATIONS = 64, 4, 3
_MOST_HUBS = 16  # elements of a vector that are tied to too many others to be among its effects
_FIRST_REPEATS = 6  # at most
_NUDGE = 0.01  # of an sd
# The Fisher information that the effects hold on a scale, in units of its posterior precision.
_WORTH_MOVING = 2.0


class Effects(NamedTuple):
    """Elements of a variable or two, in an order that puts their Hessian in a narrow band."""

    indices: np.ndarray
    bandwidth: int
    is_nested: bool = False


def no_moves(size: int) -> JointMoves:
    return _packed([], np.zeros(size), np.zeros(size))


def without_scales(vectors: list[Effects], moves: JointMoves) -> JointMoves:
    """Return a row for each vector, about the same anchor, by which it can be integrated out."""
    rows = [(each, np.empty(0, dtype=int), np.empty((0, 0))) for each in vectors]
    return _packed(rows, moves.anchor, moves.nudges)


def variables_of(density: Density, joins_numbered: bool = True) -> list[np.ndarray]:
    """The coordinates of each variable. Numbered names, as x1 and x2, may count as one."""
    variables, suffix = defaultdict(list), r"(\[.*|\d+)$" if joins_numbered else r"\[.*"
    for index, name in enumerate(density.model.unconstrained_names):
        variables[re.sub(suffix, "", name)].append(index)
    return [np.array(each) for each in variables.values()]


def bounded_coordinates(density: Density) -> list[int]:
    """Those that have been transformed, and so renamed."""
    names = density.model.unconstrained_names
    return [index for index, name in enumerate(names) if density.name_of(index) != name]


def find_effects(runner: Runner, position: np.ndarray, sds: np.ndarray) -> list[Effects]:
    """Return each variable's elements, in the order that the gradient at ``position`` shows."""
    if not runner.density.has_gradient:
        return []
    longest = sorted(variables_of(runner.density), key=len, reverse=True)[:_MOST_VECTORS]
    vectors = [_banded(runner, each, position, sds, _MOST_BANDWIDTH) for each in longest]
    # Of nested effects the data fix only the sums, so neither kind can shrink without the other.
    if len(longest) > 1 and len(longest[0]) > len(longest[1]) > _MOST_HUBS:
        both = _banded(runner, np.concatenate(longest[:2]), position, sds, _MOST_NESTED)
        if both.bandwidth > max(each.bandwidth for each in vectors[:2]):
            return [both._replace(is_nested=True), *vectors]
    return vectors


def _banded(
    runner: Runner, indices: np.ndarray, position: np.ndarray, sds: np.ndarray, widest: int
) -> Effects:
    def nudged() -> Iterator[np.ndarray]:
        for some in np.array_split(indices, 1 + len(indices) // _MOST_HUBS):
            points = np.tile(position, (len(some), 1))
            points[np.arange(len(some)), some] += sds[some]
            yield from runner.gradients(points)

    [base] = runner.gradients(position[None])
    ties, hubs = sparse.lil_array((len(indices),) * 2, dtype=bool), list[int]()
    for row, gradient in enumerate(nudged()):
        change = np.abs((gradient - base) * sds)[indices]
        if len(tied := np.flatnonzero(change > 1e-8 * change.max())) <= 2 * widest + 1:
            ties[row, tied] = True
        elif len(hubs := [*hubs, row]) > min(_MOST_HUBS, len(indices) // 2):
            return Effects(indices, 0)  # the diagonal alone may still do some good
    kept = np.setdiff1d(np.arange(len(indices)), hubs)
    graph = ties.tocsr()[kept][:, kept]
    order = reverse_cuthill_mckee(graph)
    rows, columns = graph[order][:, order].nonzero()
    bandwidth = int(np.abs(rows - columns).max(initial=0))
    return Effects(indices[kept[order]], bandwidth if bandwidth <= widest else 0)


def find_moves(
    runner: Runner, vectors: list[Effects], positions: np.ndarray, widths: np.ndarray, steps: float
) -> JointMoves:
    """Return a move for each vector that has scales.

    ``positions`` are (draws, size), ``widths`` are the metric's scales, and the moves together
    cost about as many gradients as the ``steps`` of a trajectory.
    """
    anchor = np.median(positions, axis=0)
    # With random signs, what lies outside the band tends to cancel.
    nudges = _NUDGE * widths * np.random.default_rng(0).choice([-1, 1], len(anchor))
    sds = np.maximum(positions.std(axis=0), widths)
    long = [each.indices for each in vectors if len(each.indices) > _MOST_HUBS]
    found = []
    for effects in vectors:
        others = np.setdiff1d(np.arange(len(anchor)), np.concatenate([effects.indices, *long]))
        others = others[np.argsort(-(sds / widths)[others], kind="stable")[:_MOST_CANDIDATES]]
        if effects.is_nested:  # the data hide from their curvature what they hold on a scale
            others = others[np.isin(others, bounded_coordinates(runner.density))]
            scales = others = others[:_MOST_SCALES]
        else:
            information = _information(runner, effects.indices, others, anchor, nudges, sds)
            best = np.argsort(-information)[:_MOST_SCALES]
            scales = others[best[information[best] > _WORTH_MOVING]]
        if not len(scales):
            continue
        # At a small scale, the effects also pin down their mean, which must then move with them.
        moved = np.sort(
            [*scales, *others[~np.isin(others, scales)]][: len(scales) + _MOST_LOCATIONS]
        )
        covariance = np.cov(positions[:, moved], rowvar=False) + np.diag(widths[moved] ** 2)
        found.append((effects, moved, np.linalg.cholesky(covariance / len(moved))))
    moves = _packed(found, anchor, nudges)
    repeats = steps / max(len(found), 1) / (2 * moves.bandwidths + 3) / moves.newton_steps
    return moves._replace(repeats=np.clip(np.round(repeats), 1, _FIRST_REPEATS).astype(np.int64))


def _information(
    runner: Runner,
    effects: np.ndarray,
    candidates: np.ndarray,
    anchor: np.ndarray,
    nudges: np.ndarray,
    sds: np.ndarray,
) -> np.ndarray:
    """A change of d in the log precision of a normal variable is d² / 2 of information."""
    nudge = np.zeros(len(anchor))
    nudge[effects] = nudges[effects]

    def curvatures(point: np.ndarray) -> np.ndarray:
        before, after = runner.gradients(np.array([point, point + nudge]))
        return np.abs(after - before)[effects]

    base, information = curvatures(anchor), []
    for candidate in candidates:
        point = anchor.copy()
        point[candidate] += sds[candidate]
        # The median, since a curvature that passes through zero has a wild logarithm.
        change = np.median(np.abs(np.log(curvatures(point) / base)))
        information.append(len(effects) * change**2 / 2)
    return np.nan_to_num(information, posinf=0)


def _packed(
    found: list[tuple[Effects, np.ndarray, np.ndarray]], anchor: np.ndarray, nudges: np.ndarray
) -> JointMoves:
    count, longest = len(found), max((len(each.indices) for each, *_ in found), default=0)
    most = _MOST_SCALES + _MOST_LOCATIONS
    scales, effects = np.full((count, most), -1), np.full((count, longest), -1)
    roots = np.zeros((count, most, most))
    for row, (vector, own_scales, root) in enumerate(found):
        scales[row, : len(own_scales)] = own_scales
        effects[row, : len(vector.indices)] = vector.indices
        roots[row, : len(root), : len(root)] = root
    bandwidths = np.array([each.bandwidth for each, *_ in found], dtype=np.int64)
    repeats, reaches = np.ones_like(bandwidths), np.full(len(anchor), np.inf)
    # Nested moves are long, and one step would leave a count's effects far from their peak.
    steps = np.array([2 if each.is_nested else 1 for each, *_ in found], dtype=np.int64)
    return JointMoves(scales, effects, bandwidths, steps, roots, repeats, anchor, nudges, reaches)
