"""Chains of our Metropolis-Hastings kernel in progress: compiled, threaded and batched."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numba
import numpy as np
from numba import types
from tqdm import tqdm

from bayesgauge.methods.kernel import Moves, draw_moves, walk
from bayesgauge.methods.tuning import Tuning, Window
from bayesgauge.support.threads import map_on_threads
from bayesgauge.targets.density import Density
from bayesgauge.targets.stepwise import StepwiseCode
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.batches import batch_size, batches
from bayesgauge_models.core.caches import cached_if_possible

# Work is handed to threads in stretches short enough that an interrupt is noticed promptly.
# A step counts as this many cells of a batch, plus one for every so many numbers in the data.
_CELLS_A_STEP, _DATA_A_CELL = 50, 2000
_CELLS_A_PYTHON_CALL = 500


@dataclass(frozen=True, eq=False)
class Stretch:
    window: Window
    accepted: np.ndarray  # (chain, draw), like ``independent``
    independent: np.ndarray
    candidates: np.ndarray | None  # (chain, draw, size), if they are kept


class Chains:
    """Chains in progress. Each has its own generator, so threads do not affect the draws."""

    def __init__(
        self,
        density: Density,
        starts: list[np.ndarray],
        rngs: list[np.random.Generator],
        cores: int,
    ) -> None:
        # Compiling happens here, so that it is not booked as warm-up.
        is_compiled = density.stepwise(Affine.identity(density.size)).address is not None
        self._density, self._rngs, self._cores = density, rngs, cores
        self._walk: Callable[..., None] = _compiled_walk() if is_compiled else walk
        self.positions = np.array(starts)
        self._log_g = density.values(self.positions)
        self._cells_a_step = _CELLS_A_STEP + density.data_size / _DATA_A_CELL
        if not is_compiled:
            self._cells_a_step = _CELLS_A_PYTHON_CALL
        self.steps = 0

    def advance(
        self,
        tuning: Tuning,
        draws: int,
        progress: tqdm | None = None,
        keeps_candidates: bool = False,
    ) -> Stretch:
        chains, size = self.positions.shape
        accepted, independent = np.empty((2, chains, draws), dtype=bool)
        kept = Stretch(
            Window(np.empty((chains, draws, size)), np.empty((chains, draws)), *np.zeros((2, 2))),
            accepted,
            independent,
            np.empty((chains, draws, size)) if keeps_candidates else None,
        )
        x = np.array(tuning.whiten(self.positions), order="C")
        walk_one = partial(self._walk_one, self._density.stepwise(tuning.whitening), x, kept)

        def advance_group(span: slice, group: range) -> list[np.ndarray]:
            moves = self._moves(tuning, (span.stop - span.start) * tuning.thin, group)
            return [walk_one(span, *each) for each in zip(group, moves, strict=True)]

        for span in batches(draws, cells_each=self._cells_a_step * tuning.thin):
            groups = self._groups((span.stop - span.start) * tuning.thin)
            counts = map_on_threads(partial(advance_group, span), groups, self._cores)
            proposed, accepted = np.sum(counts, axis=(0, 1))
            kept.window.proposed[:] += proposed
            kept.window.accepted[:] += accepted
            if progress is not None:
                progress.update(chains * (span.stop - span.start))
        self.positions = tuning.whitening(x)
        self.steps += chains * draws * tuning.thin
        return kept

    def _groups(self, steps: int) -> list[range]:
        """Each group takes a thread. A brief stretch is mostly overhead, which chains can share."""
        chains = len(self._rngs)
        if self._density.is_faster_in_batches and chains * steps <= batch_size(self._cells_a_step):
            return [range(chains)]
        return [range(chain, chain + 1) for chain in range(chains)]

    def _moves(self, tuning: Tuning, steps: int, group: range) -> list[Moves]:
        """Those of each chain, with independent candidates evaluated ahead if that is quicker."""
        draw = partial(draw_moves, steps, self._density.size, tuning.step_size, tuning.independence)
        moves = [draw(self._rngs[chain]) for chain in group]
        if self._density.is_faster_in_batches:
            candidates = [own.vectors[own.independent] for own in moves]
            log_g = self._density.values(tuning.whitening(np.concatenate(candidates)))
            ends = np.cumsum([len(own) for own in candidates])
            for own, known in zip(moves, np.split(log_g, ends[:-1]), strict=True):
                own.known_log_g[own.independent] = known
        return moves

    def _walk_one(
        self,
        code: StepwiseCode,
        x: np.ndarray,
        kept: Stretch,
        span: slice,
        chain: int,
        moves: Moves,
    ) -> np.ndarray:
        """Return how many moves of each kind were proposed, and how many were accepted."""
        steps, size = moves.vectors.shape
        path, log_g, accepted = np.empty((steps, size)), np.empty(steps), np.empty(steps, bool)
        self._walk(
            code.address or code.log_density,
            code.context,
            x[chain],
            self._log_g[chain],
            moves,
            path,
            log_g,
            accepted,
        )

        thin = steps // (span.stop - span.start)
        last = slice(thin - 1, None, thin)
        kept.window.x[chain, span], kept.window.log_g[chain, span] = path[last], log_g[last]
        kept.accepted[chain, span] = accepted[last]
        kept.independent[chain, span] = moves.independent[last]
        if kept.candidates is not None:
            origins = np.vstack([x[chain], path[:-1]]) * ~moves.independent[:, None]
            kept.candidates[chain, span] = (origins + moves.vectors)[last]
        x[chain], self._log_g[chain] = path[-1], log_g[-1]
        kinds = moves.independent.astype(int)
        return np.array([np.bincount(kinds, weights, minlength=2) for weights in (None, accepted)])


@cache
def _compiled_walk() -> Callable[..., None]:
    vector, matrix, flags = types.float64[::1], types.float64[:, ::1], types.boolean[::1]
    moves = types.NamedTuple((flags, matrix, vector, vector, types.float64), Moves)
    log_density = types.FunctionType(types.float64(vector, vector))
    signature = types.void(log_density, vector, vector, types.float64, moves, matrix, vector, flags)
    return cached_if_possible(numba.njit, signature, nogil=True)(walk)
