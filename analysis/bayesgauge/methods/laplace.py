"""The Laplace approximation: the Gaussian with the posterior's peak and curvature."""

from __future__ import annotations

import time
import warnings
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.gradient import DisconnectedInputError

from bayesgauge.errors import ConvergenceError
from bayesgauge.methods.runs import Run
from bayesgauge.numerics.peak import Peak, climb, find_peak
from bayesgauge.targets.density import Density
from bayesgauge.targets.graph import COMPILING, NUMPY_MODE
from bayesgauge.threads import single_threaded_blas
from bayesgauge_models.arguments import Seed
from bayesgauge_models.layout import INDEPENDENT_CHAINS


def laplace(
    model: Any, *, draws: int = 10_000, random_seed: Seed = None, progressbar: bool = False
) -> xr.DataTree:
    """Fit N(mode, (-H)⁻¹) and return four chains of ``draws`` independent draws each.

    Bounded variables are fitted on their unconstrained scales, Jacobian included. The group
    ``fit`` holds ``mode`` (parameter), ``covariance`` (parameter, parameter_bis) and
    ``log_evidence`` on those scales; the draws are on the variables' own.

    Raises ``ConvergenceError`` if there is no proper peak.

    >>> fit = bg.laplace(bg.BetaBinomial(6, 9), random_seed=1)["fit"]
    >>> fit["mode"].values.round(4), np.sqrt(fit["covariance"].values).round(4)
    (array([0.5596]), array([[0.6268]]))
    """
    density = Density.of(model)
    run = Run.of(density, draws, INDEPENDENT_CHAINS, random_seed, progressbar=progressbar)
    return run_laplace(density, run)


def run_laplace(density: Density, run: Run, use_find_map: bool = True) -> xr.DataTree:
    started = time.perf_counter()
    with run.progress("Laplace", run.chains * run.draws) as progress, single_threaded_blas():
        peak = _peak(density, _find_map(density) if use_find_map else density.start)
        fitted = time.perf_counter()
        shape = (run.chains, run.draws, density.size)
        positions = peak.gaussian(np.random.default_rng(run.seed).standard_normal(shape))
        progress.update(run.chains * run.draws)
    tree = run.tree(
        density,
        positions,
        warmup_seconds=fitted - started,
        sampling_seconds=time.perf_counter() - fitted,
    )
    to_textbook, names = density.to_textbook, density.textbook_names
    root = to_textbook.matrix @ peak.gaussian.matrix
    tree["fit"] = xr.Dataset(
        {
            "mode": ("parameter", to_textbook(peak.gaussian.offset)),
            "covariance": (("parameter", "parameter_bis"), root @ root.T),
            "log_evidence": peak.log_evidence if has_proper_prior(density) else np.nan,
        },
        coords={"parameter": names, "parameter_bis": names},
    )
    return tree


def map_estimate(model: Any) -> xr.Dataset:
    """Return the peak of g on the variables' own scales, one entry for each variable.

    No Jacobian enters, so for a bounded variable this differs from the mode of ``laplace``.

    >>> round(float(bg.map_estimate(bg.BetaBinomial(6, 9))["p"]), 6)
    0.666667
    """
    density = Density.of(model)
    derivatives = density.program.graph.derivatives_without_jacobian
    mode, _, hessian = climb(lambda at: derivatives(at, *density.data), _find_map(density))
    scale = np.sqrt(np.abs(np.diag(hessian)))
    if not scale.all() or np.linalg.eigvalsh(hessian / np.outer(scale, scale))[-1] > -1e-14:
        raise ConvergenceError(
            "The Hessian where the optimiser stopped is not negative definite, so the density "
            "has no single peak there. Check that every parameter is identified."
        )
    return density.layout.to_dataset(density.to_parameters(mode))


def has_proper_prior(density: Density) -> bool:
    if density.declaration is not None:
        return True
    flat = (pm.Flat.rv_op, pm.HalfFlat.rv_op)
    return not any(isinstance(rv.owner.op, tuple(map(type, flat))) for rv in density.model.free_RVs)


def _peak(density: Density, start: np.ndarray) -> Peak:
    try:
        return find_peak(density.derivatives, density.value, start)
    except ConvergenceError:
        # Without the Jacobian, find_MAP can run to a boundary that this density keeps away from.
        return find_peak(density.derivatives, density.value, density.start)


def _find_map(density: Density) -> np.ndarray:
    """A point to start Newton's method from.

    ``pm.find_MAP`` leaves the Jacobian out and can stop sds short while reporting success, so
    neither its point nor its verdict is taken as final.
    """
    with COMPILING, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            found = pm.find_MAP(
                model=density.declare(),
                jitter=False,
                random_seed=0,
                progressbar=False,
                return_inferencedata=True,
                compile_kwargs={"mode": NUMPY_MODE},
            )
        except (pm.exceptions.SamplingError, DisconnectedInputError):
            return density.start
    return found["fit"]["mean_vector"].values
