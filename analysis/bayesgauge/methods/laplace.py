"""The Laplace approximation: the Gaussian with the posterior's peak and curvature."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import partial

import numpy as np
import xarray as xr

from bayesgauge.methods.runs import Run
from bayesgauge.numerics.corners import coordinate_scales, rises_beside, smooth_hessian
from bayesgauge.numerics.peak import Peak, climb, find_smooth_peak
from bayesgauge.support.errors import ConvergenceError
from bayesgauge.support.threads import ONE_BLAS_THREAD
from bayesgauge.targets.adapters import AnyModel, density_for_methods
from bayesgauge.targets.density import Density
from bayesgauge_models.core.arguments import Seed, listed
from bayesgauge_models.core.batches import map_points
from bayesgauge_models.core.capabilities import HasPrior, centred_variables, is_multilevel
from bayesgauge_models.core.layout import INDEPENDENT_CHAINS

_TRIALS_WITH_MANY_EFFECTS = 40  # each Hessian is costly, and a climb down a funnel never ends


def laplace(
    model: AnyModel, *, draws: int = 10_000, random_seed: Seed = None, progressbar: bool = False
) -> xr.DataTree:
    """Fit N(mode, (-H)⁻¹) and return four chains of ``draws`` independent draws each.

    Bounded variables are fitted on their unconstrained scales, Jacobian included. The group
    ``fit`` holds ``mode`` (parameter), ``covariance`` (parameter, parameter_bis) and
    ``log_evidence`` on those scales; the draws are on the variables' own. The evidence is NaN
    if the prior is improper, or needs normalising and its mass has no closed form.

    Raises ``ConvergenceError`` if there is no proper, smooth peak.

    >>> fit = bg.laplace(bg.BetaBinomial(6, 9), random_seed=1)["fit"]
    >>> fit["mode"].values.round(4), np.sqrt(fit["covariance"].values).round(4)
    (array([0.5596]), array([[0.6268]]))
    """
    density = density_for_methods(model)
    run = Run.of(density, draws, INDEPENDENT_CHAINS, random_seed, progressbar=progressbar)
    return run_laplace(density, run)


def run_laplace(density: Density, run: Run, use_find_map: bool = True) -> xr.DataTree:
    started = time.perf_counter()
    with run.progress("Laplace", run.chains * run.draws) as progress, ONE_BLAS_THREAD:
        peak = _peak(density, _find_map(density) if use_find_map else density.start)
        fitted = time.perf_counter()
        rng, shape = np.random.default_rng(run.seed), (run.chains, run.draws, density.size)
        positions = map_points(peak.gaussian, rng.standard_normal(shape))
        progress.update(run.chains * run.draws)
    tree = run.tree(
        density,
        positions,
        warmup_seconds=fitted - started,
        sampling_seconds=time.perf_counter() - fitted,
    )
    to_textbook, names = density.to_textbook, density.model.unconstrained_names
    log_mass = density.model.log_prior_mass if isinstance(density.model, HasPrior) else 0.0
    root = to_textbook.matrix @ peak.gaussian.matrix
    tree["fit"] = xr.Dataset(
        {
            "mode": ("parameter", to_textbook(peak.gaussian.offset)),
            "covariance": (("parameter", "parameter_bis"), root @ root.T),
            "log_evidence": peak.log_evidence - log_mass,
        },
        coords={"parameter": names, "parameter_bis": names},
    )
    return tree


def map_estimate(model: AnyModel) -> xr.Dataset:
    """Return the peak of g on the variables' own scales, one entry for each variable.

    No Jacobian enters, so for a bounded variable this differs from the mode of ``laplace``.

    >>> round(float(bg.map_estimate(bg.BetaBinomial(6, 9))["p"]), 6)
    0.666667
    """
    density = density_for_methods(model)
    derivatives = partial(density.derivatives, jacobian=False)
    mode, height, hessian = climb(derivatives, _find_map(density))
    if (smooth := smooth_hessian(derivatives, mode, hessian)) is not None:
        hessian = smooth
    elif rises_beside(derivatives, mode, height, hessian):
        raise ConvergenceError(
            "The optimiser stopped at a corner that is no peak: the density rises beside it. "
            "Give the model's variables an initval away from that point."
        )
    scale = coordinate_scales(hessian)
    if np.linalg.eigvalsh(hessian / np.outer(scale, scale))[-1] > -1e-14:
        raise ConvergenceError(
            "The Hessian where the optimiser stopped is not negative definite, so the density "
            "has no single peak there. Check that every parameter is identified."
        )
    return density.model.layout.to_dataset(density.to_parameters(mode))


def _peak(density: Density, start: np.ndarray) -> Peak:
    max_trials = _TRIALS_WITH_MANY_EFFECTS if density.has_many_effects else np.inf
    with suppress(ConvergenceError):
        return find_smooth_peak(density.derivatives, density.value, start, max_trials)
    try:
        # Without the Jacobian, find_MAP can run to a boundary that this density keeps away from.
        return find_smooth_peak(density.derivatives, density.value, density.start, max_trials)
    except ConvergenceError as error:
        if not (is_multilevel(density.model) and (names := centred_variables(density.model))):
            raise
        raise ConvergenceError(
            "No peak was found, so there is no Laplace approximation. That is usual in a centred "
            f"multilevel model: the density grows without limit as the spread of {listed(names)} "
            "shrinks. Sample it with bg.nuts instead."
        ) from error


def _find_map(density: Density) -> np.ndarray:
    """A point to start Newton's method from.

    ``pm.find_MAP`` leaves the Jacobian out and can stop sds short while reporting success, so
    neither its point nor its verdict is taken as final.
    """
    if (model := density.in_pymc()) is None:
        return density.start
    from bayesgauge.targets.frontends.pymc_support.optimiser import find_map

    return density.start if (found := find_map(model)) is None else found
