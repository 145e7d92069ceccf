"""Comparing draws with the true posterior."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesgauge.checks.gauge import Gauge
from bayesgauge.checks.matching import reference_for
from bayesgauge.checks.result import ESTIMATE_TOLERANCE, Check
from bayesgauge.draws import DrawsLike
from bayesgauge.draws.weights import with_log_weights
from bayesgauge.references.compute import as_reference
from bayesgauge.references.quantities import Quantities
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import Table, positive


def check(
    draws: DrawsLike,
    model_or_reference: AnyModel | Reference,
    *,
    reference: Reference | None = None,
    var_names: VarNames = None,
    quantities: Quantities = None,
    log_weights: ArrayLike | None = None,
    tolerance: float = 0.1,
    estimate_tolerance: float = ESTIMATE_TOLERANCE,
    at: Table | None = None,
    probability_tolerance: float | None = None,
) -> Check:
    """Judge draws against the true posterior: are their estimates right, and is the sampler?

    Parameters
    ----------
    draws
        A DataTree, Dataset or DataArray with named axes, a DataFrame, a dict of arrays (chain,
        draw, ...), or one array (chain, draw, parameter), all on the variables' own scales. An
        axis named ``walker`` declares an ensemble. Also the path of a netCDF or CSV file, a list
        of CSV files, or a run of CmdStanPy, NumPyro, emcee or dynesty.
    log_weights : (chain, draw), or one for each row of a DataFrame
        Importance weights, unnormalised. Weights that the draws hold under a name such as
        ``log_weight`` or ``weights`` are used without this, unless they are the model's own.
    reference : Reference
        The model's truth, if you have it already. It is refused if it is of another model.
    var_names : list of str
        Judge these variables, elements or Deterministics. By default, the free variables.
    quantities : dict
        Judge these functions of the variables too, as in ``bg.reference``.
    tolerance : float
        The error to allow in each test function, in its true sds.
    estimate_tolerance : float
        The error to allow in each mean and sd as it stands, in true sds.
    at : (rows, features)
        Also judge the predictions at these rows, and the ends of their 95% intervals.
    probability_tolerance : float
        Judge those as differences of probabilities, not in sds.

    Examples
    --------
    >>> coin = bg.BetaBinomial(6, 9)
    >>> bg.check(np.random.default_rng(1).beta(7, 4, size=(4, 5000, 1)), coin).verdict
    'pass'
    """
    positive("tolerance", tolerance)
    positive("estimate_tolerance", estimate_tolerance)
    if reference is None:
        truth = as_reference(model_or_reference, var_names, quantities=quantities)
    elif isinstance(model_or_reference, Reference):
        raise ValueError("reference= goes with a model. Two references were given.")
    else:
        model = snapshot(model_or_reference)
        truth = reference_for(model, reference, var_names, quantities=quantities)
    gauge = Gauge(truth, tolerance, at, probability_tolerance, estimate_tolerance)
    if isinstance(draws, pd.DataFrame) and log_weights is not None and np.ndim(log_weights) == 1:
        # As a column, they follow their rows when those are sorted into chains.
        draws = draws.assign(log_weights=log_weights)
    elif log_weights is not None:
        draws = with_log_weights(gauge.read(draws).tree, log_weights)
    return gauge.check(draws)
