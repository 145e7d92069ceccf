"""The No-U-Turn Sampler, by nutpie, in coordinates whitened by the Laplace fit."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import xarray as xr

from bayesgauge.methods.runs import Run, shared_cost
from bayesgauge.methods.start import starting_gaussian
from bayesgauge.support.threads import ONE_BLAS_THREAD
from bayesgauge.targets.adapters import AnyModel, density_for_methods
from bayesgauge.targets.density import Density
from bayesgauge_models.core.arguments import Seed, fraction
from bayesgauge_models.core.batches import map_points

# Once the posterior is whitened, little but the step size is left to learn.
_TUNE_WHITENED, _TUNE_UNWHITENED = 250, 1000
# nutpie's names, and the ones that PyMC and ArviZ use.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
}


def nuts(
    model: AnyModel,
    *,
    draws: int = 2500,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    target_accept: float = 0.8,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Sample any model that has a gradient with NUTS.

    Parameters
    ----------
    draws, tune : int
        The draws kept in each chain, and those of warm-up before them: by default 250, or 1,000
        if there is no peak to whiten by, and in a multilevel model.
    chains, cores : int
        The chains run on ``cores`` threads, by default all. The draws do not depend on that.
    target_accept : float
        The acceptance rate that the step size is tuned to. Raise it if there are divergences.
    random_seed : int or Generator

    Returns
    -------
    DataTree
        ``sample_stats`` records divergences.

    Examples
    --------
    >>> tree = bg.nuts(bg.BetaBinomial(6, 9), draws=500, random_seed=1, progressbar=False)
    >>> tree.posterior["p"].shape
    (4, 500)
    """
    density = density_for_methods(model)
    run = Run.of(density, draws, chains, random_seed, cores, progressbar)
    return run_nuts(density, run, tune, fraction("target_accept", target_accept))


def run_nuts(
    density: Density, run: Run, tune: int | None = None, target_accept: float = 0.8
) -> xr.DataTree:
    with ONE_BLAS_THREAD:
        whitening, has_peak = starting_gaussian(density)
        default = _TUNE_WHITENED if has_peak else _TUNE_UNWHITENED
        tune = run.warm_up_length(default if tune is None else tune, density.size)
        with density.stepwise(whitening).for_nutpie(
            start=lambda seed: np.random.default_rng(seed).uniform(-1, 1, density.size),
        ) as compiled:
            started = time.perf_counter()
            trace = sample_with_nutpie(
                compiled, run, tune=max(tune, 1), target_accept=target_accept
            )
    stats = {ours: np.asarray(trace["sample_stats"][theirs]) for theirs, ours in _STATS.items()}
    return run.tree(
        density,
        map_points(whitening, np.asarray(trace["posterior"]["x"])),
        stats,
        tuning_steps=tune,
        **split_cost(trace, time.perf_counter() - started),
    )


def sample_with_nutpie(compiled: object, run: Run, **settings: Any) -> xr.DataTree:
    """Unlike nutpie itself, let an interrupt through, so a cut-off run never looks whole."""
    import nutpie

    with run.progress("NUTS", run.chains * (run.draws + settings.get("tune", 0))) as progress:

        def advance(chains: list[Any]) -> None:
            progress.update(sum(chain.finished_draws for chain in chains) - progress.n)

        sampler = nutpie.sample(
            compiled,
            draws=run.draws,
            chains=run.chains,
            cores=run.cores,
            seed=run.seed % 2**64,
            save_warmup=True,
            blocking=False,
            progress_bar=False,
            progress_callback=None if progress.disable else advance,
            **settings,
        )
        try:
            return sampler.wait()
        except KeyboardInterrupt:
            sampler.cancel()
            raise


def split_cost(trace: xr.DataTree, seconds: float) -> dict[str, float]:
    """Return the attributes of cost of a run that has kept its warm-up."""
    warm_up, sampling = (
        int(trace[group]["n_steps"].sum()) for group in ("warmup_sample_stats", "sample_stats")
    )
    return shared_cost(seconds, warm_up, sampling, are_gradients=True)
