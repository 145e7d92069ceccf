"""The PyMC form of a Gaussian regression that methods run on."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayesgauge_models.components.noise import NoisePrior, declare_variance, shape_and_scale
from bayesgauge_models.core.capabilities import Declaration
from bayesgauge_models.gaussian.reduced import Reduced

if TYPE_CHECKING:
    import pymc as pm


def declaration_of(reduced: Reduced) -> Declaration:
    noise, frame = reduced.noise, reduced.frame
    data = {
        "data_matrix": frame.data.matrix,
        "data_offset": frame.data.offset,
        "prior_matrix": frame.prior.matrix,
        "prior_offset": frame.prior.offset,
        "rows": np.array(float(reduced.rows)),
        "constant": np.array(reduced.constant),
        "unexplained": np.array(reduced.unexplained),
    }
    if noise is not None:
        shape, scale = shape_and_scale(noise)
        data |= {"shape": np.array(shape), "scale": np.array(scale / reduced.unit)}
    kind = None if noise is None else type(noise)
    family = (Reduced, str(kind), reduced.relative, reduced.size)
    return Declaration(family, partial(_declare, kind, reduced.relative), data)


def _declare(
    noise: type[NoisePrior] | None, relative: bool, data: Mapping[str, np.ndarray]
) -> pm.Model:
    """The textbook model in the frame's coordinates, with its rows reduced by QR."""
    import pymc as pm

    size = len(data["prior_offset"])
    with pm.Model() as model:
        given = {name: pm.Data(name, values) for name, values in data.items()}
        v = pm.Flat("v", shape=size)
        ratio = pm.math.as_tensor(1.0)
        if noise is not None:
            ratio = declare_variance(noise, given["shape"], given["scale"], initval=1.0)
        whitened = ((given["prior_matrix"] @ v + given["prior_offset"]) ** 2).sum()
        if relative:
            whitened = whitened / ratio + size * pm.math.log(ratio)
        residuals = given["data_matrix"] @ v + given["data_offset"]
        squares = (residuals**2).sum() + given["unexplained"]
        pm.Potential("prior", given["constant"] - 0.5 * whitened)
        pm.Potential("likelihood", -0.5 * (squares / ratio + given["rows"] * pm.math.log(ratio)))
    return model
