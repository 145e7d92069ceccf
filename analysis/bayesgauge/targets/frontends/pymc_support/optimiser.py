"""PyMC's own search for the MAP, with nothing compiled to machine code."""

import inspect

import numpy as np
import pymc as pm
import pytensor
from pytensor.gradient import DisconnectedInputError

from bayesgauge.support.threads import MUTED
from bayesgauge.targets.frontends.pymc_support.compiling import NUMPY_MODE, using_pytensor
from bayesgauge.targets.frontends.pymc_support.graph import flatten


def find_map(model: pm.Model) -> np.ndarray | None:
    """Return the unconstrained parameters at which it stops, or None if it cannot start."""
    with using_pytensor(), MUTED, np.errstate(all="ignore"):
        try:
            return _call_find_map(model)
        except (pm.exceptions.SamplingError, DisconnectedInputError):
            return None


def _call_find_map(model: pm.Model) -> np.ndarray:
    if "return_inferencedata" not in inspect.signature(pm.find_MAP).parameters:  # PyMC 6.3
        with pytensor.config.change_flags(mode=NUMPY_MODE):
            point = pm.find_MAP(model=model, seed=0, progressbar=False)
        return flatten([np.asarray(point[value.name]) for value in model.value_vars])
    found = pm.find_MAP(
        model=model,
        jitter=False,
        random_seed=0,
        progressbar=False,
        return_inferencedata=True,
        compile_kwargs={"mode": NUMPY_MODE},
    )
    return found["fit"]["mean_vector"].values
