"""The PyMC form of a binary regression that methods run on."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayesgauge_models.binary.links import Link, Logit
from bayesgauge_models.binary.margins import MarginForm
from bayesgauge_models.core.capabilities import Declaration

if TYPE_CHECKING:
    import pymc as pm


def declaration_of(form: MarginForm) -> Declaration:
    likelihood, frame = form.likelihood, form.frame
    margins, counts, link = likelihood.margins, likelihood.counts, likelihood.link
    is_logit = isinstance(link, Logit)
    data = {
        "columns": np.ascontiguousarray(np.vstack([margins.matrix.T, margins.offset])),
        "counts": np.empty(0) if is_logit and np.all(counts == 1) else counts,
        "prior_matrix": frame.prior.matrix,
        "prior_offset": frame.prior.offset,
        "constant": np.array(likelihood.constant + frame.log_prior_constant),
    }
    family = (type(link), len(frame.prior.offset))
    return Declaration(family, partial(_declare, link), data, faster_in_batches=is_logit)


def _declare(link: Link, data: Mapping[str, np.ndarray]) -> pm.Model:
    """The textbook model in the frame's coordinates, with the labels folded into the rows."""
    import pymc as pm

    with pm.Model() as model:
        given = {name: pm.Data(name, values) for name, values in data.items()}
        v = pm.Flat("v", shape=len(data["prior_offset"]))
        whitened = given["prior_matrix"] @ v + given["prior_offset"]
        pm.Potential("prior", given["constant"] - 0.5 * (whitened**2).sum())
        pm.Potential(
            "likelihood", link.symbolic_log_likelihood(v, given["columns"], given["counts"])
        )
    return model
