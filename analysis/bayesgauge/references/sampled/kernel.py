"""The transition: a Hamiltonian trajectory whose steps shrink, then joint moves of scales.

It is all in one file because numba renews its cache only when the caller's own file changes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from bayesgauge_models.core.caches import cached_if_possible

# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
_compiled = cached_if_possible(numba.njit, nogil=True, fastmath={"reassoc"}, error_model="numpy")

# The rows of a point in phase space. A velocity is Σ times a momentum, and Σ is the metric.
_POSITION, _GRADIENT, _ACCELERATION, _MOMENTUM, _VELOCITY = range(5)
_FAILED = -1  # in place of a number of halvings
_UNSTABLE = 100.0  # an energy error after which no leapfrog step comes back
_LEAST_HALVINGS_ALLOWED, _MOST_HALVINGS_ALLOWED = 3, 14
# Tuning suits the bulk. A few longer trajectories get in and out of long tails.
_LONG_SHARE, _LONGER = 1 / 8, 4
_SPREAD_OF_STEPS = 1.2  # the sd of the log length of a joint move
_TARGET_ACCEPTANCE = 0.75
_COST_OF_HARD_STEPS = 1.5  # in acceptance, if every step were halved or failed


class Callback(NamedTuple):
    """A ``GradientCode``, as numba takes it."""

    function: Callable[..., int]
    context: int
    value: np.ndarray  # room for one number
    calls: np.ndarray  # one integer


class Metric(NamedTuple):
    """Σ = D (I + Σₖ (varianceₖ - 1) uₖ uₖᵀ) D, with D = diag(scales) and orthonormal uₖ."""

    scales: np.ndarray
    directions: np.ndarray  # (rank, size)
    variances: np.ndarray


class Trajectories(NamedTuple):
    step_size: float
    duration: float  # on average. For a Gaussian with covariance Σ, a quarter turn takes π/2
    most_steps: int
    thin: int  # transitions to a draw
    tolerance: float  # the energy error at which a step is halved
    learning_rate: float  # of the log step size. It is zero for draws that count


class JointMoves(NamedTuple):
    """Each row is one move. Rows of indices are padded with -1."""

    scales: np.ndarray
    effects: np.ndarray  # in an order that makes their Hessian banded
    bandwidths: np.ndarray
    newton_steps: np.ndarray  # to the effects' peak
    roots: np.ndarray  # of the covariance of each move's random walk
    repeats: np.ndarray
    # For all coordinates: where the effects' Hessian is taken, and the steps of its differences.
    anchor: np.ndarray
    nudges: np.ndarray
    reaches: np.ndarray  # how far from the anchor a move may lead. No limit, for draws that count


@_compiled
def advance(
    density: Callback,
    metric: Metric,
    plan: Trajectories,
    moves: JointMoves,
    rng: np.random.Generator,
    position: np.ndarray,
    positions: np.ndarray,
    gradients: np.ndarray,
    values: np.ndarray,
    accepted: np.ndarray,
) -> float:
    """Move ``position`` on, and fill in a draw for each of ``values``. Return the step size.

    ``accepted`` counts each joint move's acceptances.
    """
    states, gradient = np.zeros((3, 5, len(position))), np.zeros(len(position))
    value, step_size = _evaluate(density, position, gradient), plan.step_size
    density.calls[0] -= 1  # so that the count does not depend on how a run is split
    for draw in range(len(values)):
        for _ in range(plan.thin):
            value, quality = _hamiltonian(
                density, metric, plan, step_size, rng, position, gradient, value, states
            )
            step_size *= np.exp(plan.learning_rate * (quality - _TARGET_ACCEPTANCE))
            for move in range(len(accepted)):
                value = _jointly(density, moves, move, rng, position, gradient, value, accepted)
        _copy(position, positions[draw])
        _copy(gradient, gradients[draw])
        values[draw] = value
    return step_size


@_compiled
def _evaluate(density: Callback, position: np.ndarray, gradient: np.ndarray) -> float:
    density.calls[0] += 1
    has_failed = density.function(
        len(position), position.ctypes, gradient.ctypes, density.value.ctypes, density.context
    )
    return -np.inf if has_failed else density.value[0]


@_compiled
def _copy(source: np.ndarray, into: np.ndarray) -> None:
    """Assigning a slice takes numba seconds to compile."""
    for i in range(len(source)):
        into[i] = source[i]


# Hamiltonian Monte Carlo


@_compiled
def _hamiltonian(
    density: Callback,
    metric: Metric,
    plan: Trajectories,
    step_size: float,
    rng: np.random.Generator,
    position: np.ndarray,
    gradient: np.ndarray,
    value: float,
    states: np.ndarray,
) -> tuple[float, float]:
    """Follow one trajectory and accept or reject its end. Return log g, and how well it went.

    A step is halved until its energy error is small. It is taken only if the way back would be
    halved as often, and otherwise, or at a wall, time is reversed. Either way it can be undone, so
    the usual Metropolis test holds (after WALNUTS: Bou-Rabee, Carpenter, Kleppe and Liu 2025).
    """
    here, there, back = states[0], states[1], states[2]
    _copy(position, here[_POSITION])
    _copy(gradient, here[_GRADIENT])
    first_energy = energy = _launch(metric, rng, here) - value
    duration = plan.duration * (0.5 + rng.random()) * (_LONGER if rng.random() < _LONG_SHARE else 1)
    steps = min(1 + int(duration / step_size), plan.most_steps)
    # Each halving doubles the cost, so deep ones are allowed only now and then.
    allowed = _LEAST_HALVINGS_ALLOWED + int(-2 * np.log2(1 - rng.random()))
    allowed = min(allowed, _MOST_HALVINGS_ALLOWED)
    last_value, hard_steps, error_of_easy_steps = value, 0, 0.0
    for _ in range(steps):
        halvings, new_value, new_energy = _shrinking_step(
            density, metric, here, there, energy, step_size, plan.tolerance, allowed
        )
        is_reversible = halvings == 0
        if halvings > 0:
            on_the_way_back, _, _ = _shrinking_step(
                density, metric, there, back, new_energy, -step_size, plan.tolerance, halvings
            )
            is_reversible = on_the_way_back == halvings
        if halvings == 0:
            error_of_easy_steps += new_energy - energy
        else:
            hard_steps += 1
        if is_reversible:
            here, there, last_value, energy = there, here, new_value, new_energy
        else:
            step_size = -step_size
    if np.log(rng.random()) < first_energy - energy:
        value = last_value
        _copy(here[_POSITION], position)
        _copy(here[_GRADIENT], gradient)
    # What is lost at a wall or a jump is left out, as no step size would save it.
    return value, min(np.exp(-error_of_easy_steps), 1.0) - _COST_OF_HARD_STEPS * hard_steps / steps


@_compiled
def _launch(metric: Metric, rng: np.random.Generator, state: np.ndarray) -> float:
    """Draw a momentum from N(0, Σ⁻¹), and return its kinetic energy."""
    z, momentum = state[_VELOCITY], state[_MOMENTUM]
    for i in range(len(z)):
        z[i] = momentum[i] = rng.standard_normal()
    kinetic = _dot(z, z) / 2
    for k, direction in enumerate(metric.directions):
        _add(direction, (metric.variances[k] ** -0.5 - 1) * _dot(direction, z), momentum)
    for i in range(len(z)):
        momentum[i] /= metric.scales[i]
    _times_metric(metric, momentum, state[_VELOCITY])
    _times_metric(metric, state[_GRADIENT], state[_ACCELERATION])
    return kinetic


@_compiled
def _shrinking_step(
    density: Callback,
    metric: Metric,
    start: np.ndarray,
    end: np.ndarray,
    energy: float,
    step_size: float,
    tolerance: float,
    allowed: int,
) -> tuple[int, float, float]:
    """Cover one step in 1, 2, 4... leapfrog steps. Return the halvings, log g and the energy."""
    coarser = np.inf
    for halvings in range(allowed + 1):
        _copy(start.ravel(), end.ravel())
        count, value, found = 1 << halvings, -np.inf, np.inf
        for taken in range(count):
            value, found = _leapfrog(density, metric, end, step_size / count)
            if value == -np.inf and taken > 1:  # a wall, which no shorter step would cross
                return _FAILED, value, found
            if not found - energy < _UNSTABLE * tolerance:
                found = np.inf
                break
        # An error that halving leaves as it was is a jump in the density.
        if abs(found - energy) < tolerance or abs(found - coarser) < tolerance / 4:
            return halvings, value, found
        coarser = found
    return _FAILED, -np.inf, np.inf


@_compiled
def _leapfrog(
    density: Callback, metric: Metric, state: np.ndarray, step_size: float
) -> tuple[float, float]:
    """Take one step in place. Return log g and the energy."""
    _kick(state, step_size / 2)
    _add(state[_VELOCITY], step_size, state[_POSITION])
    value = _evaluate(density, state[_POSITION], state[_GRADIENT])
    _times_metric(metric, state[_GRADIENT], state[_ACCELERATION])
    _kick(state, step_size / 2)
    return value, _dot(state[_MOMENTUM], state[_VELOCITY]) / 2 - value


@_compiled
def _kick(state: np.ndarray, time: float) -> None:
    _add(state[_GRADIENT], time, state[_MOMENTUM])
    _add(state[_ACCELERATION], time, state[_VELOCITY])


@_compiled
def _times_metric(metric: Metric, vector: np.ndarray, out: np.ndarray) -> None:
    scales = metric.scales
    for i in range(len(out)):
        out[i] = scales[i] * vector[i]
    # The directions are orthogonal, so stretching along one leaves the others' shares alone.
    for k, direction in enumerate(metric.directions):
        _add(direction, (metric.variances[k] - 1) * _dot(direction, out), out)
    for i in range(len(out)):
        out[i] *= scales[i]


@_compiled
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@_compiled
def _add(vector: np.ndarray, times: float, into: np.ndarray) -> None:
    for i in range(len(into)):
        into[i] += times * vector[i]


# Joint moves


@_compiled
def _jointly(
    density: Callback,
    moves: JointMoves,
    move: int,
    rng: np.random.Generator,
    position: np.ndarray,
    gradient: np.ndarray,
    value: float,
    accepted: np.ndarray,
) -> float:
    """Propose new scales, and carry the effects with them. Return log g.

    Given the other parameters, the effects are about N(m, (L Lᵀ)⁻¹). The move holds their
    standard scores Lᵀ(x - m) fixed, and its Jacobian is |L| / |L'|. If they are exactly normal,
    this is a random walk on the scales' marginal (after Knorr-Held and Rue 2002).
    """
    scales, effects = _unpadded(moves.scales[move]), _unpadded(moves.effects[move])
    size, width = len(effects), moves.bandwidths[move] + 1
    factor, shift, scores = np.zeros((size, width)), np.zeros(size), np.zeros(size)
    offer, slope = position.copy(), gradient.copy()
    log_determinant = _fit_effects(density, moves, move, offer, factor, shift)
    if np.isnan(log_determinant):
        return value
    for i in range(size):
        scores[i] = -shift[i]
        for j in range(i, min(i + width, size)):
            scores[i] += factor[j, j - i] * (position[effects[j]] - offer[effects[j]])

    for _ in range(moves.repeats[move]):
        _copy(position, offer)
        # Steps of many lengths, and of one scale alone, follow a ridge on which it goes to zero.
        length, alone = (
            np.exp(_SPREAD_OF_STEPS * rng.standard_normal()),
            int(2 * len(scales) * rng.random()),
        )
        for column in range(len(scales)):
            z = length * rng.standard_normal()
            for row in range(len(scales)):
                if row == alone or alone >= len(scales):
                    offer[scales[row]] += moves.roots[move, row, column] * z
        if _is_out_of_reach(moves, scales, position, offer):
            continue
        new_log_determinant = _fit_effects(density, moves, move, offer, factor, shift)
        if np.isnan(new_log_determinant):
            continue
        _place_effects(effects, factor, shift, scores, offer)
        new_value = _evaluate(density, offer, slope)
        if np.log(rng.random()) < new_value - value + log_determinant - new_log_determinant:
            value, log_determinant = new_value, new_log_determinant
            _copy(offer, position)
            _copy(slope, gradient)
            accepted[move] += 1
    return value


@_compiled
def _is_out_of_reach(
    moves: JointMoves, scales: np.ndarray, position: np.ndarray, offer: np.ndarray
) -> bool:
    for index in scales:
        so_far = abs(position[index] - moves.anchor[index])
        if abs(offer[index] - moves.anchor[index]) > max(moves.reaches[index], so_far):
            return True
    return False


@_compiled
def _place_effects(
    effects: np.ndarray,
    factor: np.ndarray,
    shift: np.ndarray,
    scores: np.ndarray,
    point: np.ndarray,
) -> None:
    """Move the effects of ``point`` by the d that solves Lᵀd = scores + shift. It uses up shift."""
    size, width = factor.shape
    for i in range(size - 1, -1, -1):
        shift[i] += scores[i]
        for j in range(i + 1, min(i + width, size)):
            shift[i] -= factor[j, j - i] * shift[j]
        shift[i] /= factor[i, 0]
        point[effects[i]] += shift[i]


@_compiled
def _unpadded(indices: np.ndarray) -> np.ndarray:
    count = len(indices)
    while indices[count - 1] < 0:
        count -= 1
    return indices[:count]


@_compiled
def _fit_effects(
    density: Callback,
    moves: JointMoves,
    move: int,
    point: np.ndarray,
    factor: np.ndarray,
    shift: np.ndarray,
) -> float:
    """Fit the effects' Gaussian by Newton's method from the anchor, given the rest of ``point``.

    Its effects x are left where the last step starts. ``factor[i, d]`` becomes L[i, i - d], and
    ``shift`` becomes Lᵀ(m - x). Return log |L|, or NaN if there is no fit.
    """
    effects = _unpadded(moves.effects[move])
    for index in effects:
        point[index] = moves.anchor[index]
    for _ in range(moves.newton_steps[move] - 1):
        if np.isnan(_newton_step(density, moves, effects, point, factor, shift)):
            return np.nan
        _place_effects(effects, factor, shift, np.zeros(len(effects)), point)
    return _newton_step(density, moves, effects, point, factor, shift)


@_compiled
def _newton_step(
    density: Callback,
    moves: JointMoves,
    effects: np.ndarray,
    point: np.ndarray,
    factor: np.ndarray,
    shift: np.ndarray,
) -> float:
    size, width = factor.shape
    start, nudged = point.copy(), np.zeros(len(point))
    at_start = np.zeros(len(point))
    if _evaluate(density, point, at_start) == -np.inf:
        return np.nan
    # Effects this far apart share no row of the Hessian, so they are nudged at once.
    apart = min(2 * width - 1, size)
    for first in range(apart):
        for j in range(first, size, apart):
            point[effects[j]] += moves.nudges[effects[j]]
        if _evaluate(density, point, nudged) == -np.inf:
            return np.nan
        for j in range(first, size, apart):
            point[effects[j]] = start[effects[j]]
            for i in range(j, min(j + width, size)):
                change = at_start[effects[i]] - nudged[effects[i]]
                factor[i, i - j] = change / moves.nudges[effects[j]]

    log_determinant = 0.0
    for i in range(size):  # a banded Cholesky factor, and forward substitution
        shift[i], pivot = at_start[effects[i]], factor[i, 0]
        for j in range(max(i - width + 1, 0), i):
            for k in range(max(i - width + 1, 0), j):
                factor[i, i - j] -= factor[i, i - k] * factor[j, j - k]
            factor[i, i - j] /= factor[j, 0]
            pivot -= factor[i, i - j] ** 2
            shift[i] -= factor[i, i - j] * shift[j]
        factor[i, 0] = np.sqrt(abs(pivot))  # any factor makes a valid move
        shift[i] /= factor[i, 0]
        log_determinant += np.log(factor[i, 0])
    return log_determinant if np.isfinite(log_determinant) else np.nan


@_compiled
def marginal_value(density: Callback, moves: JointMoves, move: int, point: np.ndarray) -> float:
    """Return log g, up to a constant, with a move's effects integrated out by Laplace's method."""
    effects = _unpadded(moves.effects[move])
    size, width = len(effects), moves.bandwidths[move] + 1
    factor, shift = np.zeros((size, width)), np.zeros(size)
    log_determinant = _fit_effects(density, moves, move, point, factor, shift)
    _place_effects(effects, factor, shift, np.zeros(size), point)
    return _evaluate(density, point, np.zeros(len(point))) - log_determinant
