"""The objects in which other libraries keep a finished run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xarray as xr


def from_sampler[T](fit: T) -> T | xr.DataTree | list[str]:
    """Return a run as a tree, or as the files that hold it. Anything else comes back as it is."""
    library = type(fit).__module__.partition(".")[0]
    if library == "cmdstanpy" and hasattr(fit, "csv_files"):
        return list(fit.csv_files)
    if library == "cmdstanpy" and hasattr(fit, "csv_file"):
        return [fit.csv_file]
    if library == "emcee" and hasattr(fit, "get_chain"):
        if not getattr(fit, "iteration", 0):
            raise ValueError("The emcee sampler has taken no steps. Call its run_mcmc first.")
        return from_ensemble(fit.get_chain(), getattr(fit, "parameter_names", None))
    if library == "numpyro" and hasattr(fit, "last_state"):
        from arviz_base import from_numpyro

        if fit.last_state is None:
            raise ValueError("The NumPyro MCMC has taken no steps. Call its run first.")
        # ArviZ would take plates for dimensions, but a deterministic site need not span its plates.
        return from_numpyro(fit, dims={})
    if library == "dynesty" and hasattr(fit, "samples") and hasattr(fit, "logwt"):
        from arviz_base import from_dict

        weights = {"logwt": fit.logwt[None]}
        return from_dict({"posterior": _numbered(fit.samples[None]), "sample_stats": weights})
    return fit


def from_ensemble(
    steps: np.ndarray, names: Mapping[str, int | list[int]] | None = None
) -> xr.DataTree:
    """``steps`` is (draw, walker, parameter), and ``names`` indexes its last axis, as in emcee."""
    import xarray as xr

    named = {name: steps[..., at] for name, at in names.items()} if names else _numbered(steps)
    arrays = {
        name: (("draw", "walker", f"{name}_dim_0")[: values.ndim], values)
        for name, values in named.items()
    }
    return xr.DataTree.from_dict({"posterior": xr.Dataset(arrays).expand_dims("chain")})


def with_walkers(tree: xr.DataTree) -> xr.DataTree:
    """ArviZ calls emcee's walkers chains, though they are not independent."""
    posterior = tree["posterior"]
    if posterior.attrs.get("inference_library") != "emcee" or "walker" in posterior.dims:
        return tree
    return tree.map_over_datasets(
        lambda group: (
            group.rename(chain="walker").expand_dims("chain") if "chain" in group.dims else group
        )
    )


def _numbered(theta: np.ndarray) -> dict[str, np.ndarray]:
    """Each parameter under the name that ArviZ gives to one that has none."""
    return {f"var_{index}": theta[..., index] for index in range(theta.shape[-1])}
