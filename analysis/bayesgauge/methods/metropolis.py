"""The fast driver of our Metropolis-Hastings kernel: compiled, threaded and batched."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numba
import numpy as np
import xarray as xr
from numba import types
from numpy.typing import ArrayLike
from tqdm import tqdm

from bayesgauge.methods.kernel import Moves, draw_moves, walk
from bayesgauge.methods.runs import Run
from bayesgauge.methods.start import chosen_position, starting_gaussian
from bayesgauge.methods.tuning import Tuning, Window, window_lengths
from bayesgauge.support.threads import ONE_BLAS_THREAD, map_on_threads
from bayesgauge.targets.adapters import AnyModel, density_for_methods
from bayesgauge.targets.density import Density
from bayesgauge.targets.stepwise import StepwiseCode
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import Seed, whole_number
from bayesgauge_models.core.batches import batch_size, batches, map_points
from bayesgauge_models.core.caches import cached_if_possible

# Work is handed to threads in stretches short enough that an interrupt is noticed promptly.
# A step counts as this many cells of a batch, plus one for every so many numbers in the data.
_CELLS_A_STEP, _DATA_A_CELL = 50, 2000
_CELLS_A_PYTHON_CALL = 500
_STEPS_TIMES_EFFECTS = 2000  # the most for one kept draw


def metropolis(
    model: AnyModel,
    *,
    draws: int = 10_000,
    tune: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    proposal: str = "auto",
    scale: ArrayLike | None = None,
    thin: int | None = None,
    start: ArrayLike | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Sample any continuous model with Metropolis-Hastings.

    Parameters
    ----------
    draws, tune : int
        The draws kept in each chain, and those of warm-up before them.
    chains, cores, random_seed, progressbar
        As in ``bg.nuts``.
    proposal : "auto", "random_walk" or "independence"
        "auto" mixes the two, and leans on the random walk when few others are accepted.
    scale : number or (parameters,)
        Run the textbook random walk instead: add N(0, scale²) to each unconstrained parameter,
        and learn nothing.
    thin : int
        Steps for each kept draw. By default warm-up chooses it, and it is 1 unless the chain
        is slow or ``scale`` is given.
    start : (parameters,)
        Start every chain here, on the variables' own scales, and record what
        ``bg.plots.path`` draws. With ``tune=0`` the whole way from it is kept.

    Returns
    -------
    DataTree
        ``sample_stats`` records ``accepted`` for the step that ended in each draw. With
        ``start``, the group ``proposals`` has what that step proposed, and the group ``start`` has
        where each chain was before its first draw.

    Examples
    --------
    >>> tree = bg.metropolis(bg.BetaBinomial(6, 9), random_seed=1, progressbar=False)
    >>> round(float(tree.posterior["p"].mean()), 1)
    0.6
    """
    density = density_for_methods(model)
    run = Run.of(density, draws, chains, random_seed, cores, progressbar)
    return run_metropolis(density, run, tune, proposal, scale, thin, start)


def run_metropolis(
    density: Density,
    run: Run,
    tune: int = 1000,
    proposal: str = "auto",
    scale: ArrayLike | None = None,
    thin: int | None = None,
    start: ArrayLike | None = None,
) -> xr.DataTree:
    tune = run.warm_up_length(tune, density.size)
    thin = None if thin is None else whole_number("thin", thin)
    chosen = None if start is None else chosen_position(density, start)
    with ONE_BLAS_THREAD, run.progress("Metropolis", run.chains * (tune + run.draws)) as bar:
        gaussian, _ = starting_gaussian(density)
        if scale is None:
            tuning = Tuning.starting_at(gaussian, proposal)
        else:
            tuning = Tuning.textbook(scale, proposal, gaussian.offset, density.to_textbook.matrix)
        if density.has_many_effects:  # with hundreds, no thinning would be enough
            max_thin = min(tuning.max_thin, 1 + _STEPS_TIMES_EFFECTS // density.size)
            tuning = replace(tuning, max_thin=max_thin)
        rngs = np.random.default_rng(run.seed).spawn(run.chains)
        starts = [_start(density, gaussian, rng) if chosen is None else chosen for rng in rngs]
        chains = Chains(density, starts, rngs, run.cores)

        # Warm-up pools the chains, which gives each a better fit than it could make alone.
        started = time.perf_counter()
        for length in window_lengths(tune):
            tuning = tuning.after(
                chains.advance(replace(tuning, thin=thin or tuning.thin), length, bar).window
            )
        tuning = replace(tuning, thin=thin or tuning.thin)
        tuned, warm_up_steps = time.perf_counter(), chains.steps
        first = chains.positions[:, None]
        kept = chains.advance(tuning, run.draws, bar, keeps_candidates=start is not None)

    window = kept.window
    tree = run.tree(
        density,
        map_points(tuning.whitening, window.x),
        {"accepted": kept.accepted, "independence": kept.independent},
        tuning_steps=tune,
        thin=tuning.thin,
        acceptance_rate=window.accepted.sum() / window.proposed.sum(),
        independence_share=tuning.independence,
        warmup_seconds=tuned - started,
        sampling_seconds=time.perf_counter() - tuned,
        density_calls=chains.steps,
        gradient_calls=0,
        warmup_calls=warm_up_steps,
    )
    if kept.candidates is not None:
        proposed = map_points(tuning.whitening, kept.candidates)
        for group, positions in (("start", first), ("proposals", proposed)):
            tree[group] = density.model.layout.to_dataset(density.to_parameters(positions))
    return tree


def _start(density: Density, gaussian: Affine, rng: np.random.Generator) -> np.ndarray:
    """A draw from the Laplace fit, pulled towards its centre until it is in the support."""
    for width in 0.7 ** np.arange(50):
        position = gaussian(width * rng.standard_normal(density.size))
        if np.isfinite(density.value(position)):
            return position
    raise ValueError(
        "The log density is not finite near the starting point. Give the model's variables an "
        "initval where it is."
    )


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
