"""Quadrature in polar coordinates about w = 0, for up to three weights.

With separable data and a wide prior, the posterior is a wedge. Its apex is w = 0 and its walls
are the planes xᵢᵀw = 0. Along a ray from the apex g is smooth. Across rays it drops at a wall,
so panels end at the walls, and the tanh-sinh rule crowds its nodes at the ends of panels.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import linalg, special

from bayesgauge.numerics.quadrature import Rule

MAX_POLAR_SIZE = 3
_NEAREST_WALLS = 200
_MAX_CORNERS = 16
_FURTHEST = 45.0  # beyond the posterior's centre, in its sds


def polar_rules(apex: np.ndarray, normals: np.ndarray) -> Iterator[Rule]:
    """Ever finer rules. The posterior is centred on the origin, and ``normals`` are the walls'."""
    size, distance = len(apex), float(np.linalg.norm(apex))
    axis = -apex / distance if distance > 0 else np.eye(size)[0]
    lengths = np.linalg.norm(normals, axis=1)
    normals = normals[lengths > 0] / lengths[lengths > 0, None]
    normals = normals[np.argsort(np.abs(normals @ axis))[:_NEAREST_WALLS]]
    for level in range(9):
        spacing = 0.4 / 1.3**level if size == 3 else 0.2 / 1.45**level
        # r = exp(t - exp(-t) / 4) is geometric far out, and runs quickly into the apex.
        step = spacing / max(1.0, distance / 3) * (1.8 if size == 3 else 1.0)
        t = np.arange(-np.log(110 / size), np.log(distance + _FURTHEST) + step, step)
        log_radii = t - np.exp(-t) / 4
        radial = size * log_radii + np.log(step * (1 + np.exp(-t) / 4))
        directions, angular = _directions(axis, normals, spacing)
        nodes = apex + np.exp(log_radii)[:, None, None] * directions
        yield nodes.reshape(-1, size), (radial[:, None] + angular).ravel()


def _directions(axis: np.ndarray, normals: np.ndarray, spacing: float) -> Rule:
    """A rule on the unit sphere: pick a way to leave the axis, then an angle to leave it by."""
    if len(axis) == 1:
        return np.array([axis, -axis]), np.zeros(2)
    across = linalg.null_space(axis[None]).T
    if len(axis) == 2:
        ways, way_weights = np.array([across[0], -across[0]]), np.zeros(2)
    else:
        turns, way_weights = _tanh_sinh(_corners(axis, across, normals), 0.8 * spacing)
        ways = np.column_stack([np.cos(turns), np.sin(turns)]) @ across
    wall = _angles_to_walls(axis, ways, normals).min(axis=1, initial=np.pi)
    edges = np.column_stack([np.zeros(len(ways)), wall, np.full(len(ways), np.pi)])
    angles, weights = _tanh_sinh(edges, spacing / (len(axis) - 1))
    weights += way_weights[:, None] + special.xlogy(len(axis) - 2, np.abs(np.sin(angles)))
    directions = np.cos(angles)[..., None] * axis + np.sin(angles)[..., None] * ways[:, None]
    return directions.reshape(-1, len(axis)), weights.ravel()


def _angles_to_walls(axis: np.ndarray, ways: np.ndarray, normals: np.ndarray) -> np.ndarray:
    return np.arctan2(normals @ axis, -ways @ normals.T) % np.pi


def _corners(axis: np.ndarray, across: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The turns about the axis at which the nearest wall changes, once round."""
    turns = np.linspace(0, 2 * np.pi, 2048, endpoint=False)
    ways = np.column_stack([np.cos(turns), np.sin(turns)]) @ across
    nearest = _angles_to_walls(axis, ways, normals).argmin(axis=1)
    [changes] = np.nonzero(nearest != np.roll(nearest, 1))
    if not 0 < len(changes) <= _MAX_CORNERS:
        return np.linspace(0, 2 * np.pi, 5)
    meetings = np.cross(normals[nearest[changes]], normals[nearest[changes - 1]]) @ across.T
    exact = np.arctan2(meetings[:, 1], meetings[:, 0])
    # Two walls meet in a line, which points both ways. Take the way that the scan saw.
    corners = turns[changes] + (exact - turns[changes] + np.pi / 2) % np.pi - np.pi / 2
    corners = np.sort(corners % (2 * np.pi))
    return np.append(corners, corners[0] + 2 * np.pi)


def _tanh_sinh(edges: np.ndarray, spacing: float) -> Rule:
    """Nodes and log weights for the panels between ``edges``, along the last axis."""
    count = np.ceil((2.6 if spacing > 0.2 else 3.0) / spacing)
    t = spacing * np.arange(-count, count + 1)
    u = np.pi * np.sinh(t)
    log_slope = np.log(np.pi * spacing * np.cosh(t)) + special.log_expit(u) + special.log_expit(-u)
    widths = np.diff(edges)[..., None]
    nodes = edges[..., :-1, None] + widths * special.expit(u)
    with np.errstate(divide="ignore"):
        log_weights = np.log(widths) + log_slope
    return nodes.reshape(*edges.shape[:-1], -1), log_weights.reshape(*edges.shape[:-1], -1)
