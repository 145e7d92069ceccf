"""Randomised quasi-Monte Carlo points."""

from collections.abc import Callable

import numpy as np

REPLICATES = 16  # enough to measure an error, and few enough that each is long
_BITS = 30


def sobol_streams(size: int, replicates: int, seed: int) -> list[Callable[[int], np.ndarray]]:
    """Return independently scrambled Sobol sequences. Each call gives the next (count, size)."""
    from scipy.stats import qmc

    def stream(rng: np.random.Generator) -> Callable[[int], np.ndarray]:
        engine = qmc.Sobol(size, bits=_BITS, rng=rng)
        # The centre of each cell, so that no point is exactly 0.
        return lambda count: engine.random(count) + 2.0 ** -(_BITS + 1)

    return [stream(rng) for rng in np.random.default_rng(seed).spawn(replicates)]


def sobol_points(size: int, count: int) -> np.ndarray:
    """Return (count, size): ``REPLICATES`` independent sequences, one after another."""
    return np.vstack([stream(count // REPLICATES) for stream in sobol_streams(size, REPLICATES, 0)])
