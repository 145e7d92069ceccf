"""Where a density ends for want of digits, and whether mass is lost there.

A wall, a formula that overflows and a value that rounds onto its bound all give a density of
zero, so every rule agrees on the integral of what is left. Only the wall is meant.
"""

from __future__ import annotations

import numpy as np

from bayesgauge.numerics.differences import rounding_noise
from bayesgauge.references.reasons import Final
from bayesgauge.targets.density import Density
from bayesgauge_models.core.capabilities import HasData

_NOISY = 0.1  # nats of rounding, past which a value says nothing
_HUGE = 1e10  # a parameter beside which counts begin to lose their digits
_LINES, _BISECTIONS, _EDGES_EXAMINED = 256, 48, 32
_STAIRS = np.geomspace(1e-6, 1, 700)[:, None]  # shares of the way back from an edge
_NO_MASS = 40.0  # nats under the peak
_BACK_FROM_AN_EDGE = np.array([0.0, 0.01, 0.02, 0.04])  # shares of the distance to it
_BAND = 0.8  # each band starts at this share of the distance at which the one beyond it starts
_MUCH_LOST = 0.005  # of the mass: with its influence and a margin, no useful bound is left


def is_rounding(
    density: Density, positions: np.ndarray, excused: np.ndarray | float = 0.0
) -> np.ndarray:
    """Whether the density at each point is an artefact, by more than the nats ``excused``.

    It is if it jumps with the last digits. A difference of log-gammas can also cancel to a smooth
    and wrong zero, which shows as a probability over one.
    """
    noise = rounding_noise(density.values, positions)
    found = np.isfinite(noise) & (noise > np.maximum(_NOISY, excused))
    theta, model = density.to_parameters(positions), density.model
    is_huge = (np.abs(theta) > _HUGE).any(axis=1) & np.isfinite(noise) & ~found
    if not (is_huge.any() and isinstance(model, HasData)):
        return found
    if model.observed() and all(each.is_discrete for each in model.observed()):
        for logs in model.pointwise_log_likelihood(theta[is_huge, : model.layout.size]):
            found[is_huge] |= (logs > _NOISY).any(axis=1)
    return found


def require_no_fault_beside_mass(density: Density, origin: np.ndarray, ends: np.ndarray) -> None:
    """Go from ``origin`` to those ``ends`` that have no density, and look at where it stops."""
    ends = ends[np.isinf(density.values(ends))]
    if not len(ends := ends[:: 1 + len(ends) // _LINES]):
        return
    lines, inside, outside = ends - origin, np.zeros((len(ends), 1)), np.ones((len(ends), 1))
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        is_inside = np.isfinite(density.values(origin + middle * lines))[:, None]
        inside, outside = np.where(is_inside, [middle, outside], [inside, middle])
    near = [density.values(origin + (1 - back) * inside * lines) for back in _BACK_FROM_AN_EDGE]
    highest = _highest_beyond(*near)
    has_mass = np.flatnonzero(highest > density.value(origin) - _NO_MASS)
    for line in has_mass[np.argsort(-highest[has_mass])][:_EDGES_EXAMINED]:
        last = origin + inside[line] * lines[line]
        has_stairs = _has_stairs(density.values(last + _STAIRS * (origin - last)))
        # Machine code and NumPy need not fail at the very same float.
        before, after = last + _STAIRS[0] * [[1], [-1]] * (origin - last)
        if (fault := density.fault_at(after, has_stairs)) and not density.fault_at(
            before, has_stairs
        ):
            raise Final(
                f"{fault} The posterior has mass there, which would be left out. Work in logs, "
                "as logaddexp does, and write a true zero as a log density of -inf."
            )


def require_defined(density: Density, theta: np.ndarray) -> None:
    """``theta`` are points with mass. Leaving out those with a NaN would change the posterior."""
    if len(undefined := np.flatnonzero(np.isnan(theta).any(axis=0))):
        raise Final(
            f"{density.layout.names[undefined[0]]} has no value on part of the posterior. Leave it "
            "out of var_names, or write it so that it has one everywhere."
        )


def _has_stairs(values: np.ndarray) -> bool:
    """Just before it underflows, a number halves in one step. A wall has no such warning."""
    steps = np.abs(np.diff(values))
    return bool((steps[1:-1] > 0.1 + 5 * (steps[:-2] + steps[2:])).any())


def _highest_beyond(edge: np.ndarray, *back: np.ndarray) -> np.ndarray:
    """The height at an edge or, on the flank of a peak that lies beyond it, that of the peak.

    The points are 1, 2 and 4 steps back. Two parabolas through them must agree on the peak.
    """
    tops = []
    for first, second in (back[:2], back[1:]):
        slope, bend = (3 * edge - 4 * first + second) / 2, edge - 2 * first + second
        tops.append(np.where((slope > 0) & (bend < 0), edge - slope**2 / (2 * bend), edge))
    return np.where(np.abs(tops[0] - tops[1]) < _NO_MASS, np.minimum(*tops), edge)


def lost_to_rounding(density: Density, positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return weights on the points that stand for the mass which rounds onto a bound.

    Near a bound a density goes as a power, which on the unconstrained scale is an exponential.
    So the mass in the last two bands before the edge gives the sum of all the bands beyond.
    """
    bands, ending = np.zeros((2, len(weights)), dtype=bool), np.zeros(density.size)
    rows = np.flatnonzero(weights > 0)
    for band in (1, 0):
        further = positions[rows] / _BAND ** (band + 1)
        is_rounded = ~np.isfinite(density.to_positions(density.to_parameters(further)))
        further = np.where(is_rounded, further, positions[rows])[is_rounded.any(axis=1)]
        rows, is_rounded = rows[is_rounded.any(axis=1)], is_rounded[is_rounded.any(axis=1)]
        if not len(rows):
            break
        is_lost = np.isinf(density.values(further))
        is_lost |= ~np.isfinite(density.to_parameters(further)).all(axis=1)
        rows, ending = rows[is_lost], weights[rows[is_lost]] @ is_rounded[is_lost]
        bands[band, rows] = True
        if not len(rows):
            break
    last, both = bands @ weights
    # Rounding distorts the last band too, so it counts as lost itself.
    lost = weights * bands[0] / max(1 - last / (both - last), 0.1) if last else 0 * weights
    if lost.sum() > _MUCH_LOST:
        raise Final(
            f"{last:.1%} or more of the posterior of {density.name_of(int(np.argmax(ending)))} is "
            "so near a bound, or so large, that float64 cannot tell it apart. Take the log of "
            "its distance from the bound as the parameter."
        )
    return lost
