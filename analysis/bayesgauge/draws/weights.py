"""Importance weights: finding them among draws, and measuring how far they can be trusted."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bayesgauge_models.core.layout import SAMPLE_DIMS

if TYPE_CHECKING:
    import xarray as xr

_NAME_OF_WEIGHTS = re.compile(
    r"\.?(log|ln)?_?((importance|imp|is|psis|particle|smc|sample|normali[sz]ed)_?)?(log_?)?"
    r"weights?_*|log_?i?wt?|lw|iw|wts?|log_?(importance_?)?ratios?",
    re.IGNORECASE,
)
# Models have variables by these names at least as often as samplers have weights.
_EVERYDAY_NAME = re.compile(r"weight|wts?|log_?ratios?", re.IGNORECASE)
_LANGUAGES = re.compile("pymc|nutpie|blackjax|pyro|stan|turing|mcmcchains|jags")
_ROUNDING = 1e-9
_PRINTED_ROUNDING = 1e-5  # of a sum of numbers that were written with six digits


def is_name_of_weights(name: str) -> bool:
    return bool(_NAME_OF_WEIGHTS.fullmatch(name))


def lookalikes(posterior: xr.Dataset, own: Collection[str]) -> list[str]:
    """Name what is called like a weight, has one number a draw, and is not in ``own``."""
    return [
        str(name)
        for name, values in posterior.data_vars.items()
        if is_name_of_weights(str(name))
        and name not in own
        and set(values.dims) <= {*SAMPLE_DIMS, "walker"}
    ]


def holds_weights(name: str, posterior: xr.Dataset, is_model_known: bool) -> bool:
    """Whether one of the ``lookalikes`` is weights, and not a variable of the sampled model."""
    language = language_of(posterior)
    if _EVERYDAY_NAME.fullmatch(name):
        return language is None and abs(float(posterior[name].sum()) - 1) < _PRINTED_ROUNDING
    # All that a modelling language writes among its draws is its model's. Only of a PyMC model
    # do we know every variable, and so can tell that this one was added afterwards.
    return language is None or (language in ("pymc", "nutpie") and is_model_known)


def language_of(posterior: xr.Dataset) -> str | None:
    """The modelling language whose sampler wrote these draws, if they say."""
    attrs = posterior.attrs
    library = "stan" if "stan_version" in attrs else attrs.get("inference_library")
    found = _LANGUAGES.search(str(attrs.get("written_by", library)).lower())
    return found[0] if found else None


def as_log_weights(name: str, values: np.ndarray) -> np.ndarray:
    """The name says whether ``values`` are logarithms already."""
    is_log = bool(re.search(r"^\.?l|log", name.lower()))
    with np.errstate(all="ignore"):
        logs = np.asarray(values, dtype=float) if is_log else np.log(values)
    if bad := np.count_nonzero(~(logs < np.inf)):
        kinds = "NaN or +inf" if is_log else "negative, NaN or infinite"
        raise ValueError(f"{bad:,} of the weights in {name!r} are {kinds}.")
    if logs.max() == -np.inf:
        raise ValueError(f"The weights in {name!r} are all zero.")
    return logs


def with_log_weights(tree: xr.DataTree, log_weights: ArrayLike) -> xr.DataTree:
    """Return a copy of ``tree`` that holds them, so that they go wherever the draws go."""
    import xarray as xr

    draws, tree = tree["posterior"].to_dataset(), tree.copy()
    axes = {dim: draws.sizes[dim] for dim in (*SAMPLE_DIMS, "walker") if dim in draws.dims}
    if isinstance(log_weights, xr.DataArray) and set(log_weights.dims) == set(axes):
        log_weights = log_weights.reindex_like(draws).transpose(*axes)
    values, shape = np.asarray(log_weights, dtype=float), tuple(axes.values())
    if values.shape != shape and (1, *values.shape) != shape:
        raise ValueError(f"log_weights has shape {values.shape}, but the draws have {axes}.")
    stats = tree["sample_stats"].to_dataset() if "sample_stats" in tree.children else xr.Dataset()
    tree["sample_stats"] = stats.assign(log_weights=(tuple(axes), values.reshape(shape)))
    return tree


def pareto_k(log_weights: np.ndarray) -> float:
    """The shape of the weights' upper tail. From 0.5 on, their variance is infinite."""
    from arviz_stats.base import array_stats

    logs = log_weights[log_weights > -np.inf]
    tail = np.sort(logs)[-int(min(len(logs) / 5, 3 * np.sqrt(len(logs)))) :]
    # Resampled or clipped weights tie at the top, and so have no tail to fit.
    if np.mean(tail > tail[-1] - _ROUNDING) > 0.25:
        return 0.0
    try:
        with np.errstate(all="ignore"):
            shape = array_stats.psislw(-logs)[1]  # ArviZ negates its argument
    except ValueError:  # too few for a fit
        return np.inf
    return float(np.nan_to_num(shape, nan=np.inf, posinf=np.inf))


def kish_size(weights: np.ndarray) -> float:
    """How many equal weights would be as even."""
    return float(weights.sum() ** 2 / np.square(weights).sum())
