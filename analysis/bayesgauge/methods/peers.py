"""Other libraries' samplers, called on the plain model as their users would call them.

Each is an ordinary method: (target, *, draws, chains, random_seed) -> draws.
"""

from __future__ import annotations

import functools
import multiprocessing
import time

import numpy as np
import xarray as xr

from bayesgauge.draws.draws import log_evidence_estimates
from bayesgauge.methods.nuts import sample_with_nutpie, split_cost
from bayesgauge.methods.runs import Run, shared_cost
from bayesgauge.support.extras import require_extra
from bayesgauge.support.threads import available_cores
from bayesgauge.targets.target import Target

_EMCEE_BURN_IN = 1000


def _cores(chains: int) -> int:
    # A daemon, such as a Dask worker, may not start processes.
    return 1 if multiprocessing.current_process().daemon else min(chains, available_cores())


def _pm_sample(
    target: Target, run: dict[str, int], calls_per_step: int | None = None, **options: object
) -> xr.DataTree:
    """``calls_per_step`` counts density calls. Gradient samplers count their own."""
    import pymc as pm

    tree = pm.sample(
        model=target.model,
        cores=_cores(run["chains"]),
        blas_cores=None,  # as the caller has set them
        quiet=True,
        compute_convergence_checks=False,
        discard_tuned_samples=False,
        **run,
        **options,
    )
    posterior = tree["posterior"]
    seconds = posterior.attrs["sampling_time"]
    if calls_per_step is not None:
        each = calls_per_step * run["chains"]
        calls = each * posterior.attrs["tuning_steps"], each * run["draws"]
        posterior.attrs.update(shared_cost(seconds, *calls, are_gradients=False))
    elif "warmup_sample_stats" in tree.children:
        posterior.attrs.update(split_cost(tree, seconds))
    return _essentials(tree)


def _essentials(tree: xr.DataTree) -> xr.DataTree:
    groups = {"posterior": tree["posterior"].to_dataset()}
    if "sample_stats" in tree.children and "diverging" in tree["sample_stats"]:
        groups["sample_stats"] = tree["sample_stats"].to_dataset()[["diverging"]]
    return xr.DataTree.from_dict(groups)


def pymc_sample(target: Target, **run: int) -> xr.DataTree:
    """``pm.sample`` with its defaults, which compiles nutpie's model on every call."""
    return _pm_sample(target, run)


def pymc_nuts(target: Target, **run: int) -> xr.DataTree:
    return _pm_sample(target, run, nuts_sampler="pymc")


def pymc_metropolis(target: Target, **run: int) -> xr.DataTree:
    import pymc as pm

    # It moves one element at a time, and evaluates the density at both points for each.
    return _pm_sample(target, run, 2 * target.ndim, step=pm.Metropolis(model=target.model))


def pymc_demetropolisz(target: Target, **run: int) -> xr.DataTree:
    import pymc as pm

    return _pm_sample(target, run, 2, step=pm.DEMetropolisZ(model=target.model))


def pymc_smc(target: Target, **run: int) -> xr.DataTree:
    import pymc as pm

    tree = pm.sample_smc(
        model=target.model,
        cores=_cores(run["chains"]),
        blas_cores=None,
        progressbar=False,
        compute_convergence_checks=False,
        **run,
    )
    result = _essentials(tree)
    result["fit"] = xr.Dataset({"log_evidence": ("chain", log_evidence_estimates(tree))})
    return result


def pymc_advi(target: Target, *, draws: int, chains: int, random_seed: int) -> xr.DataTree:
    import pymc as pm

    started = time.perf_counter()
    fit = pm.fit(model=target.model, random_seed=random_seed, progressbar=False)
    fitted = time.perf_counter()
    drawn = fit.sample(chains * draws, random_seed=random_seed + 1)
    tree = _as_chains(target, drawn, chains, "Mean-field ADVI")
    tree["posterior"].attrs.update(
        warmup_seconds=fitted - started,
        sampling_seconds=time.perf_counter() - fitted,
        density_calls=0,
        gradient_calls=len(fit.hist),
        warmup_calls=len(fit.hist),
    )
    return tree


def pathfinder(target: Target, *, draws: int, chains: int, random_seed: int) -> xr.DataTree:
    """Multi-path Pathfinder, which resamples its paths' draws by their importance weights."""
    extras = require_extra("pymc_extras", "pymc-extras")
    tree = extras.fit_pathfinder(
        model=target.model,
        num_draws=chains * draws,
        num_draws_per_path=chains * draws,
        random_seed=random_seed,
        progressbar=False,
    )
    return _as_chains(target, tree, chains, "Pathfinder")


def extras_laplace(target: Target, *, draws: int, chains: int, random_seed: int) -> xr.DataTree:
    """It leaves the Jacobian out, and takes the optimiser's estimate of the covariance."""
    extras = require_extra("pymc_extras", "pymc-extras")
    tree = extras.fit_laplace(
        model=target.model, draws=chains * draws, random_seed=random_seed, progressbar=False
    )
    return _as_chains(target, tree, chains, "pymc-extras' Laplace fit")


def _as_chains(
    target: Target, independent: xr.DataTree, chains: int, approximation: str
) -> xr.DataTree:
    layout = target.density.model.layout
    theta = layout.flatten(independent["posterior"].to_dataset())
    tree = layout.to_tree(theta.reshape(chains, -1, layout.size))
    tree["posterior"].attrs["approximation"] = approximation
    return tree


@functools.lru_cache(maxsize=4)
def _compiled_by_nutpie(target: Target) -> object:
    import nutpie

    return nutpie.compile_pymc_model(target.model)


def _nutpie(target: Target, adaptation: str, draws: int, chains: int, seed: int) -> xr.DataTree:
    compiled = _compiled_by_nutpie(target)
    run = Run(draws, chains, seed, min(chains, available_cores()), progressbar=False)
    started = time.perf_counter()
    tree = sample_with_nutpie(compiled, run, adaptation=adaptation)
    tree["posterior"].attrs.update(split_cost(tree, time.perf_counter() - started))
    return _essentials(tree)


def nutpie_diagonal(target: Target, *, draws: int, chains: int, random_seed: int) -> xr.DataTree:
    return _nutpie(target, "diag", draws, chains, random_seed)


def nutpie_low_rank(target: Target, *, draws: int, chains: int, random_seed: int) -> xr.DataTree:
    return _nutpie(target, "low_rank", draws, chains, random_seed)


def numpyro_nuts(target: Target, **run: int) -> xr.DataTree:
    require_extra("numpyro", "numpyro")
    return _pm_sample(target, run, nuts_sampler="numpyro")


def emcee_ensemble(target: Target, *, draws: int, chains: int, random_seed: int) -> xr.DataTree:
    """One ensemble of ``draws`` steps. Its walkers take the place of chains."""
    emcee = require_extra("emcee", "emcee")
    walkers = max(32, 2 * target.ndim + 2)
    sampler = emcee.EnsembleSampler(walkers, target.ndim, target.log_density, vectorize=True)
    start = emcee.State(
        target.starting_points(walkers, random_seed),
        random_state=np.random.RandomState(np.random.MT19937(random_seed)).get_state(),
    )
    started = time.perf_counter()
    sampler.run_mcmc(start, _EMCEE_BURN_IN + draws)
    seconds, calls = time.perf_counter() - started, (walkers * _EMCEE_BURN_IN, walkers * draws)
    chain = sampler.get_chain(discard=_EMCEE_BURN_IN)
    tree = target.to_draws(xr.DataArray(chain, dims=("draw", "walker", "parameter")))
    tree["posterior"].attrs.update(shared_cost(seconds, *calls, are_gradients=False))
    return tree
