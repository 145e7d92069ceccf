"""Deterministic rules, and the refinement that puts a bound on their error."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayesgauge.references.integrand import Estimate, Integrand, Moments
from bayesgauge_models.frame import EPSILON

type Rule = tuple[np.ndarray, np.ndarray]  # nodes (points, size) and their log weights

MAX_HERMITE_SIZE = 6
_MAX_HERMITE_ORDER = 150
_MAX_NODES = 6_000_000


def refine(
    integrand: Integrand, rules: Iterator[Rule], method: str, accuracy: float, budget: float
) -> Estimate | None:
    """Apply ever finer rules until they agree to ``accuracy``, or the budget would be overrun.

    Two rules can agree by chance while both are wrong, so the last change is believed only as
    far as the trend of the changes before it bears it out.
    """
    results: list[Moments] = []
    changes: list[float] = []
    estimate = None
    for nodes, log_weights in rules:
        budget -= len(nodes) * integrand.cost
        if budget < 0 or len(nodes) > _MAX_NODES:
            break
        results.append(integrand.integrate(nodes, log_weights))
        if len(results) > 1:
            change = np.abs(results[-2].deviation(results[-1], integrand.to_parameters)).max()
            changes.append(float(np.nan_to_num(change, nan=np.inf)))
        if len(changes) < 3:
            continue
        rounding = 1e-12 + 50 * EPSILON * abs(results[-1].log_total)
        error = _remaining_error(*np.maximum(changes[-3:], rounding))
        estimate = Estimate(results[-1], error, error, method)
        if error <= accuracy or changes[-2] < rounding:
            break
    return estimate


def _remaining_error(third_last: float, second_last: float, last: float) -> float:
    if not np.isfinite([third_last, second_last, last]).all():
        return np.inf
    rate = max(second_last / third_last, last / second_last)
    if rate > 0.5:
        return 10 * max(third_last, second_last, last)
    # What is left of a geometric series is at most its last term; twice that is the margin.
    return 2 * max(last, rate * second_last)


def hermite_rules(size: int, flare: float = 0.0) -> Iterator[Rule]:
    """Gauss-Hermite product rules of rising order, without the corners that carry no weight.

    With ``flare``, nodes are moved outward by x = sinh(flare z) / flare, for heavier tails.
    """
    order = 4 if size > 4 else 6
    while order <= _MAX_HERMITE_ORDER and order**size < 40 * _MAX_NODES:
        z, weights = special.roots_hermitenorm(order)
        log_weights = np.log(weights) + z**2 / 2
        x = np.sinh(flare * z) / flare if flare else z
        log_weights += np.log(np.cosh(flare * z))
        # The ball grows with the order, so that what it leaves out shows as a change too.
        chosen = _indices_in_ball(z**2, size, squared_radius=26 + 2.2 * order)
        if chosen is None:
            return
        yield x[chosen], log_weights[chosen].sum(axis=1)
        order = max(order + 2, round(order * 1.3)) if size < 6 else order + 2


def _indices_in_ball(squares: np.ndarray, size: int, squared_radius: float) -> np.ndarray | None:
    indices, lengths = np.empty((1, 0), dtype=np.uint8), np.zeros(1)
    for _ in range(size):
        inside = lengths[:, None] < squared_radius - squares
        if inside.sum() > _MAX_NODES:
            return None
        old, new = np.nonzero(inside)
        indices = np.column_stack([indices[old], new.astype(np.uint8)])
        lengths = lengths[old] + squares[new]
    return indices


def polar_rules(apex: np.ndarray, normals: np.ndarray) -> Iterator[Rule]:
    """Rules in polar coordinates about ``apex``, in one or two dimensions.

    With separable data and a wide prior, the posterior is a wedge whose apex is w = 0 and whose
    walls are rays with one of ``normals``. Along a ray g is smooth. Across rays, panels end at
    the walls, and the tanh-sinh rule crowds its nodes there.
    """
    distance = float(np.linalg.norm(apex))
    for level in range(8):
        spacing = 0.6 / 1.45**level
        # r = softplus(t) spaces nodes evenly far out, and geometrically near the apex.
        t = np.arange(-28 / len(apex), distance + 45, 1.5 * spacing)
        radii = np.logaddexp(0, t)
        radial = np.log(1.5 * spacing) + special.log_expit(t) + (len(apex) - 1) * np.log(radii)
        if len(apex) == 1:
            directions, angular = np.array([[1.0], [-1.0]]), np.zeros(2)
        else:
            angles, angular = _tanh_sinh(_panel_edges(apex, normals), spacing / 3)
            directions = np.column_stack([np.cos(angles), np.sin(angles)])
        nodes = apex + radii[:, None, None] * directions
        yield nodes.reshape(-1, len(apex)), (radial[:, None] + angular).ravel()


def _panel_edges(apex: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The direction of the posterior's centre, and the two nearest walls on each side of it."""
    center = np.arctan2(-apex[1], -apex[0])
    walls = np.unique((np.arctan2(normals[:, 0], -normals[:, 1]) - center) % np.pi)
    ahead = np.concatenate([[0.0], walls[:2], walls[-2:] + np.pi, [2 * np.pi]])
    return center + np.unique(ahead)


def _tanh_sinh(edges: np.ndarray, spacing: float) -> Rule:
    t = spacing * np.arange(-np.ceil(3 / spacing), np.ceil(3 / spacing) + 1)
    u = np.pi * np.sinh(t)
    log_slope = np.log(np.pi * spacing * np.cosh(t)) + special.log_expit(u) + special.log_expit(-u)
    widths = np.diff(edges)[:, None]
    nodes = edges[:-1, None] + widths * special.expit(u)
    with np.errstate(divide="ignore"):
        return nodes.ravel(), (np.log(widths) + log_slope).ravel()
