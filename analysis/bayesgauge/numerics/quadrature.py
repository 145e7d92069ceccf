"""Deterministic rules, and the refinement that puts a bound on their error."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayesgauge.numerics.integrand import Estimate, Integrand, Moments
from bayesgauge_models.frame import EPSILON

type Rule = tuple[np.ndarray, np.ndarray]  # nodes (points, size) and their log weights

MAX_HERMITE_SIZE = 6
_MAX_HERMITE_ORDER = 150
_COSTLY_POINT = 3_500  # nominal nanoseconds: about 1,000 rows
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
    estimate, parameters = None, len(integrand.to_parameters.offset)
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
        error = remaining_error(*np.maximum(changes[-3:], rounding))
        estimate = Estimate(results[-1], np.full(parameters, error), error, method)
        if error <= accuracy or changes[-2] < rounding:
            break
    return estimate


def remaining_error(third_last: float, second_last: float, last: float) -> float:
    """Bound the error of the finest of four rules, given the changes from each to the next."""
    if not np.isfinite([third_last, second_last, last]).all():
        return np.inf
    rate = max(second_last / third_last, last / second_last)
    if rate > 0.5:
        recent = max(second_last, last)
        return 10 * (recent if third_last > 4 * recent else max(third_last, recent))
    # What is left of a geometric series is at most its last term; twice that is the margin.
    return 2 * max(last, rate * second_last)


def hermite_rules(integrand: Integrand, tail_weight: float = 0.0) -> Iterator[Rule]:
    """Gauss-Hermite product rules of rising order, without the corners that carry no weight.

    With a ``tail_weight`` t, nodes are moved outward by x = sinh(t z) / t, for heavier tails.
    """
    # Costly points mean many rows and a nearly Gaussian posterior, for which low orders do.
    size, is_costly = integrand.size, integrand.size > 2 and integrand.cost > _COSTLY_POINT
    order = 2 if is_costly else 4 if size > 4 else 6
    while order <= _MAX_HERMITE_ORDER and order**size < 40 * _MAX_NODES:
        z, weights = special.roots_hermitenorm(order)
        log_weights = np.log(weights) + z**2 / 2
        x = np.sinh(tail_weight * z) / tail_weight if tail_weight else z
        log_weights += np.log(np.cosh(tail_weight * z))
        # The ball grows with the order, so that what it leaves out shows as a change too.
        chosen = _indices_in_ball(z**2, size, squared_radius=26 + 2.2 * order)
        if chosen is None:
            return
        yield x[chosen], log_weights[chosen].sum(axis=1)
        order += 2 if size == 6 else max(2, round(0.3 * order))


def gaussian_rule(size: int, order: int) -> Rule:
    """The Gauss-Hermite product rule for ∫ f(z) dz, where f is about a standard normal."""
    z, weights = special.roots_hermitenorm(order)
    return _product(z, np.log(weights) + z**2 / 2, z**2, size, squared_radius=26 + 2.2 * order)


def sinh_rule(size: int, step: float, reach: float) -> Rule:
    """The trapezoid rule in u, where z = 2 sinh(u / 2), out to |z| = ``reach``.

    It suits a skewed or heavy-tailed f, since its nodes thin out only as fast as z grows.
    """
    radius = 2 * np.arcsinh(reach / 2)
    u = step * np.arange(-(radius // step), radius // step + 1)
    return _product(2 * np.sinh(u / 2), np.log(step * np.cosh(u / 2)), u**2, size, radius**2)


def _product(
    z: np.ndarray, log_weights: np.ndarray, squares: np.ndarray, size: int, squared_radius: float
) -> Rule:
    chosen = _indices_in_ball(squares, size, squared_radius)
    assert chosen is not None, "callers ask only for small rules"
    return z[chosen], log_weights[chosen].sum(axis=1)


def _indices_in_ball(squares: np.ndarray, size: int, squared_radius: float) -> np.ndarray | None:
    indices, lengths = np.empty((1, 0), dtype=np.uint16), np.zeros(1)
    for _ in range(size):
        inside = lengths[:, None] < squared_radius - squares
        if inside.sum() > _MAX_NODES:
            return None
        old, new = np.nonzero(inside)
        indices = np.column_stack([indices[old], new.astype(np.uint16)])
        lengths = lengths[old] + squares[new]
    return indices
