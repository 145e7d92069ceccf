"""The Metropolis-Hastings kernel: propose, work out the Hastings ratio, accept or stay.

From x, a candidate x' is drawn from a proposal q(x' | x), and accepted with probability

    min(1, g(x') / g(x) * q(x | x') / q(x' | x)).

The evidence Z cancels, so g is all that is needed. There are two proposals:

- random walk: x' = x + step_size * (a standard normal vector). It is symmetric, so the ratio of
  the q's is 1. It always works, in small steps.
- independence: x' is a Student-t vector whatever x is, so the ratio is t(x) / t(x'). It crosses
  the posterior in one step, if the t resembles the posterior.

Each leaves the posterior unchanged, and so does choosing between them at random. Coordinates
are whitened beforehand (see ``tuning``), which is why neither proposal has a covariance.

``walk`` is the whole kernel. The PyMC step runs it as written; ``bg.metropolis`` runs it
compiled by numba.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Moves(NamedTuple):
    """The random numbers for some steps, drawn in advance: one entry for each step."""

    independent: np.ndarray  # whether the step uses the independence proposal
    vectors: np.ndarray  # the candidate itself if so, or else the step to add to x
    known_log_g: np.ndarray  # log g of the candidate, or NaN if it has not been evaluated
    log_uniforms: np.ndarray
    df: float  # the Student-t's degrees of freedom


def draw_moves(
    count: int, size: int, step_size: float, independence: float, rng: np.random.Generator
) -> Moves:
    """``independence`` is the share of the steps that use the independence proposal."""
    # Tails heavier than the posterior's keep the chain from sticking. In many dimensions a
    # little heaviness already spreads the candidates a long way.
    df = 3.0 + 2.0 * size
    independent = rng.random(count) < independence
    lengths = np.where(independent, np.sqrt(df / rng.chisquare(df, count)), step_size)
    vectors = lengths[:, None] * rng.standard_normal((count, size))
    return Moves(independent, vectors, np.full(count, np.nan), -rng.exponential(size=count), df)


def walk[Context](
    log_g: Callable[[np.ndarray, Context], float],
    context: Context,
    x: np.ndarray,
    log_g_x: float,
    moves: Moves,
    path: np.ndarray,
    path_log_g: np.ndarray,
    accepted: np.ndarray,
) -> None:
    """Take one step from ``x`` for each move, and record them in the last three arguments."""
    df, size = moves.df, len(x)

    def log_t(point: np.ndarray) -> float:
        return -0.5 * (df + size) * np.log1p(np.dot(point, point) / df)

    for step in range(len(path)):
        # 1. Propose.
        if moves.independent[step]:
            candidate = moves.vectors[step]
            log_hastings = log_t(x) - log_t(candidate)
        else:
            candidate = x + moves.vectors[step]
            log_hastings = 0.0

        # 2. Compare. Independent candidates do not depend on x, so may be evaluated ahead.
        log_g_candidate = moves.known_log_g[step]
        if np.isnan(log_g_candidate):
            log_g_candidate = log_g(candidate, context)
        log_ratio = log_g_candidate - log_g_x + log_hastings

        # 3. Accept or stay. Staying counts: a rejection repeats x in the chain.
        accepted[step] = np.isfinite(log_g_candidate) and moves.log_uniforms[step] < log_ratio
        if accepted[step]:
            x, log_g_x = candidate, log_g_candidate
        for index in range(size):
            path[step, index] = x[index]
        path_log_g[step] = log_g_x
