"""Metropolis-Hastings for any continuous model: start, warm up, and sample."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesgauge.methods.chains import Chains
from bayesgauge.methods.runs import Run
from bayesgauge.methods.start import chosen_position, starting_gaussian
from bayesgauge.methods.tuning import Tuning, window_lengths
from bayesgauge.support.threads import ONE_BLAS_THREAD
from bayesgauge.targets.adapters import AnyModel, density_for_methods
from bayesgauge.targets.density import Density
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import Seed, whole_number
from bayesgauge_models.core.batches import map_points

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
