"""Removing an order that only looks like dependence, and finding dependence that has no order."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesgauge.draws import Draws
from bayesgauge.draws.copies import clump_size, ties_in_one_parameter
from bayesgauge.draws.diagnostics import clump_size_between_chains
from bayesgauge.draws.ordering import unsorted
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.capabilities import HasData


def with_true_dependence(draws: Draws, truth: Parts) -> Draws:
    # Nested sampling, or a user, may have sorted the draws by either of these.
    keys = [truth.log_density] if truth.log_density else []
    if isinstance(truth.model, HasData) and truth.is_of_whole_model:
        keys.append(partial(_log_likelihood, truth.model))
    draws = unsorted(draws, keys)
    true_cdf = truth.sample and partial(_cdf, truth.sample())
    within = clump_size(draws.thinned(), draws.chains == draws.walkers == 1, true_cdf)
    ties = ties_in_one_parameter(draws.paths, draws.copies)
    return replace(draws, clump_size=max(within, ties, clump_size_between_chains(draws)))


def _log_likelihood(model: HasData, theta: np.ndarray) -> np.ndarray:
    each = (terms.sum(axis=1) for terms in model.pointwise_log_likelihood(theta))
    return sum(each, np.zeros(len(theta)))


def _cdf(sample: WeightedSample, index: int, values: np.ndarray) -> np.ndarray:
    """From the reference's points, since a smooth marginal blurs the gaps between modes."""
    order = np.argsort(sample.theta[:, index])
    return np.interp(values, sample.theta[order, index], sample.weights[order].cumsum())
