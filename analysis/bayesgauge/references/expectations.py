"""The moments of any function of the parameters, from a reference's weighted points.

The spread between the points' independent replicates gives each a standard error. That means
nothing for a moment that does not exist, so the tails are measured first.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge_models.core.batches import batches

# The errors of a whole number with a smaller sd, such as a rare event, are in units of this.
LEAST_UNIT = 0.1
_POINTS_IN_A_TAIL, _WIDEST_TAIL = 200, 0.02
# The index of a tail is known to about a tenth, so one of 2 is seldom taken for more than this.
_INDEX_WITHOUT_VARIANCE = 2.6
_MOST_VARIANCE_IN_A_POINT = 0.05
# Of a probability, whose tail may look heavy until it meets its bound: the variance must be that of
# this many points at the bound, so that one more would matter little.
_POINTS_AT_A_BOUND, _LEAST_INDEX_IF_BOUNDED = 5, 3.0


@dataclass(frozen=True, eq=False)
class Expectations:
    """The mean and sd are NaN where the tails are too heavy for them."""

    mean: np.ndarray
    sd: np.ndarray
    standard_errors: np.ndarray  # (2, columns), in sds: of each mean and sd
    tail_index: np.ndarray
    bounds: np.ndarray  # on both


def expectations(sample: WeightedSample, values: np.ndarray) -> Expectations:
    """Summarise each column of ``values`` (points, columns)."""
    parts = batches(values.shape[1], len(values), least=8)
    found = np.hstack([_summarised(sample, values[:, at]) for at in parts])
    mean, sd, errors, tail_index = found[0], found[1], found[2:4], found[4]
    return Expectations(mean, sd, errors, tail_index, sample.bounds(errors).max(axis=0))


@np.errstate(all="ignore")
def _summarised(sample: WeightedSample, values: np.ndarray) -> np.ndarray:
    weights = sample.weights
    centred = values - np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")
    is_whole = (values == values.round()).all(axis=0)
    typical, index, is_dominated = np.array([_tail(each, weights) for each in centred.T]).T
    is_bounded = (np.abs(values).max(axis=0) <= 1) & (
        sample.sd(values) ** 2 * sample.effective_size > _POINTS_AT_A_BOUND
    )
    index = np.where(is_bounded, np.maximum(index, _LEAST_INDEX_IF_BOUNDED), index)
    index[is_whole] = np.inf
    is_heavy = ~is_whole & ~is_bounded & ((index < _INDEX_WITHOUT_VARIANCE) | (is_dominated > 0))

    # The arcsinh has moments, whose errors say how far the quantiles can be trusted.
    tamed = np.where(is_heavy, np.arcsinh(centred / typical), centred)
    sd = sample.sd(tamed)
    scores = np.where(sd > 0, (tamed - weights @ tamed) / sd, 0.0)
    _, errors = sample.mean_and_error(np.hstack([scores, scores**2 / 2]))
    errors = errors.reshape(2, -1) * np.where(is_whole, np.minimum(sd / LEAST_UNIT, 1), 1)
    mean = np.where(sd > 0, weights @ values, values[0])
    moments = np.where(is_heavy, np.nan, [mean, sd])
    index = np.where(is_heavy, np.minimum(index, 2), np.where(index > 4, np.inf, index))
    return np.vstack([moments, errors, index])


def _tail(centred: np.ndarray, weights: np.ndarray) -> tuple[float, float, bool]:
    """Return the typical size, the tail's index, and whether one point holds too much variance.

    Points that tie at the median, as most of max(x, 0) may, say nothing of the tail.
    """
    is_off = (centred != 0) & (weights > 0)
    if not is_off.any():
        return 1.0, np.inf, False
    sizes, weights = np.abs(centred[is_off]), weights[is_off] / weights[is_off].sum()
    count = 1 / np.square(weights).sum()
    # A tail that falls as x^-a reaches 10^(1/a) times as far out for a tenth of the probability.
    share = min(_POINTS_IN_A_TAIL / count, _WIDEST_TAIL)
    levels = 0.5, 1 - share, 1 - share / 10
    typical, far, further = np.quantile(sizes, levels, weights=weights, method="inverted_cdf")
    # The greatest of n exponential values holds about log²(n) / 2n of their squares.
    most = max(_MOST_VARIANCE_IN_A_POINT, 2 * np.log(count + np.e) ** 2 / count)
    squares = weights * np.square(sizes)
    return typical, 1 / np.log10(further / far), not squares.max() <= most * squares.sum()
