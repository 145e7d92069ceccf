"""Deterministic rules, and the refinement that puts a bound on their error."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import special

from bayesgauge.numerics.differences import Values
from bayesgauge.numerics.integrand import Integrand
from bayesgauge.numerics.moments import Errors, Estimate, Summary
from bayesgauge_models.components.frame import EPSILON

type Rule = tuple[np.ndarray, np.ndarray]  # nodes (points, size) and their log weights

MAX_HERMITE_SIZE = 6
_MAX_HERMITE_ORDER = 150
_COSTLY_POINT = 3_500  # nominal nanoseconds: about 1,000 rows
_CHEAP_RULE = 0.5  # nominal seconds
_MAX_NODES = 6_000_000
_OBLIQUE_LINES = 8
_SAFETY_ON_LINES = 2.0  # a line may meet a tail's term at a slant


def refine(
    integrand: Integrand,
    rules: Iterator[Rule],
    method: str,
    accuracy: float,
    seconds: float,
    floors: Iterable[float] = (),
    enough: float = 0.0,
) -> Estimate | None:
    """Apply ever finer rules until they agree to ``accuracy``, or they would take over ``seconds``.

    Two rules can agree by chance while both are wrong, so the last change is believed only as
    far as the trend of the changes before it bears it out. ``floors`` has for each rule an error
    that it is known to have. Once the error is under ``enough``, only cheap rules are applied.
    """
    results: list[Summary] = []
    changes: list[float] = []
    estimate, error, matrix = None, np.inf, integrand.to_parameters.matrix
    for (nodes, log_weights), floor in zip(
        rules, itertools.chain(floors, itertools.repeat(0.0)), strict=False
    ):
        cost = len(nodes) * integrand.point_seconds
        seconds -= cost
        if seconds < 0 or len(nodes) > _MAX_NODES or (error < enough and cost > _CHEAP_RULE):
            break
        moments = integrand.integrate(nodes, log_weights)
        results.append(moments.summary(matrix))
        if len(results) > 1:
            changes.append(Errors.between(*results[-2:]).worst)
        if len(changes) < 3:
            continue
        rounding = 1e-12 + 50 * EPSILON * abs(moments.log_total)
        error = max(remaining_error(*np.maximum(changes[-3:], rounding)), floor)
        estimate = Estimate(moments, results[-1], Errors.all_of(error, len(matrix)), method)
        if error <= accuracy or (changes[-2] < rounding and floor < error):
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


def hermite_orders(integrand: Integrand) -> Iterator[int]:
    # Costly points mean many rows and a nearly Gaussian posterior, for which low orders do.
    size, is_costly = integrand.size, integrand.size > 2 and integrand.cost > _COSTLY_POINT
    order = 2 if is_costly else 4 if size > 4 else 6
    while order <= _MAX_HERMITE_ORDER and order**size < 40 * _MAX_NODES:
        yield order
        order += 2 if size == 6 else max(2, round(0.3 * order))


def hermite_rules(integrand: Integrand, tail_weight: float = 0.0) -> Iterator[Rule]:
    """Gauss-Hermite product rules of rising order, for as long as they fit in memory."""
    for order in hermite_orders(integrand):
        try:
            yield gaussian_rule(integrand.size, order, tail_weight)
        except MemoryError:
            return


def gaussian_rule(size: int, order: int, tail_weight: float = 0.0) -> Rule:
    """The Gauss-Hermite product rule for ∫ f(x) dx, where f is about a standard normal.

    With a ``tail_weight`` t, nodes are moved outward by x = sinh(t z) / t, for heavier tails.
    """
    z, weights = special.roots_hermitenorm(order)
    x = np.sinh(tail_weight * z) / tail_weight if tail_weight else z
    log_weights = np.log(weights) + z**2 / 2 + np.log(np.cosh(tail_weight * z))
    # The ball grows with the order, so that what it leaves out shows as a change too.
    return _product(x, log_weights, z**2, size, squared_radius=26 + 2.2 * order)


def sinh_rule(size: int, step: float, reach: float) -> Rule:
    """The trapezoid rule in u, where z = 2 sinh(u / 2), out to |z| = ``reach``.

    It suits a skewed or heavy-tailed f, since its nodes thin out only as fast as z grows.
    """
    radius = 2 * np.arcsinh(reach / 2)
    u = step * np.arange(-(radius // step), radius // step + 1)
    return _product(2 * np.sinh(u / 2), np.log(step * np.cosh(u / 2)), u**2, size, radius**2)


class Lines:
    """What a Gauss-Hermite rule misses along lines through the centre of a density.

    Rules of low order all stop short of a term that acts only in a tail, and so agree. On one
    line a far finer rule is cheap, and shows it.
    """

    def __init__(self, log_g: Values, size: int, step: float = 0.02, reach: float = 1e3) -> None:
        oblique = np.random.default_rng(0).standard_normal((_OBLIQUE_LINES * (size > 1), size))
        oblique /= np.linalg.norm(oblique, axis=1, keepdims=True)
        self._log_g, self._directions = log_g, np.vstack([np.eye(size), oblique])
        self._exact = self._summary(sinh_rule(1, step, reach))

    def error(self, order: int, tail_weight: float = 0.0) -> float:
        """The largest error on any line in log Z, or in the mean or sd, in sds.

        At a corner the error swings from order to order, so the next two are tried as well.
        """
        found = [self._summary(gaussian_rule(1, order + more, tail_weight)) for more in range(3)]
        gaps = np.abs(found - self._exact)
        gaps[:, 1:] /= self._exact[2]
        return _SAFETY_ON_LINES * float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max())

    def _summary(self, rule: Rule) -> np.ndarray:
        (z, log_weights), directions = rule, self._directions
        points = (z * directions[:, None]).reshape(-1, directions.shape[1])
        log_mass = self._log_g(points).reshape(len(directions), -1) + log_weights
        mean, square = (special.softmax(log_mass, axis=1) @ z ** [1, 2]).T
        return np.array([special.logsumexp(log_mass, axis=1), mean, np.sqrt(square - mean**2)])


def _product(
    z: np.ndarray, log_weights: np.ndarray, squares: np.ndarray, size: int, squared_radius: float
) -> Rule:
    """The product of a rule with itself, without the corners that carry no weight."""
    chosen, lengths = np.empty((1, 0), dtype=np.uint16), np.zeros(1)
    for _ in range(size):
        inside = lengths[:, None] < squared_radius - squares
        if inside.sum() > _MAX_NODES:
            raise MemoryError(f"A rule may have {_MAX_NODES:,} nodes.")
        old, new = np.nonzero(inside)
        chosen = np.column_stack([chosen[old], new.astype(np.uint16)])
        lengths = lengths[old] + squares[new]
    return z[chosen], log_weights[chosen].sum(axis=1)
