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

    def quantiles(of: np.ndarray, *levels: float) -> np.ndarray:
        return np.quantile(of, levels, axis=0, weights=weights, method="inverted_cdf")

    # A tail that falls as x^-a reaches 10^(1/a) times as far out for a tenth of the probability.
    centred = values - quantiles(values, 0.5)
    share = min(_POINTS_IN_A_TAIL / sample.effective_size, _WIDEST_TAIL)
    typical, far, further = quantiles(np.abs(centred), 0.5, 1 - share, 1 - share / 10)
    is_whole = (values == values.round()).all(axis=0)
    has_tail = (far > 0) & ~is_whole
    index = np.where(has_tail, 1 / np.log10(further / far), np.inf)
    squares = weights[:, None] * np.square(centred)
    is_dominated = ~(squares.max(axis=0) <= _MOST_VARIANCE_IN_A_POINT * squares.sum(axis=0))
    is_heavy = has_tail & ((index < _INDEX_WITHOUT_VARIANCE) | is_dominated)

    # The arcsinh has moments, whose errors say how far the quantiles can be trusted.
    tamed = np.where(is_heavy, np.arcsinh(centred / np.where(typical > 0, typical, far)), centred)
    sd = sample.sd(tamed)
    scores = np.where(sd > 0, (tamed - weights @ tamed) / sd, 0.0)
    _, errors = sample.mean_and_error(np.hstack([scores, scores**2 / 2]))
    errors = errors.reshape(2, -1) * np.where(is_whole, np.minimum(sd / LEAST_UNIT, 1), 1)
    mean = np.where(sd > 0, weights @ values, values[0])
    moments = np.where(is_heavy, np.nan, [mean, sd])
    index = np.where(is_heavy, np.minimum(index, 2), np.where(index > 4, np.inf, index))
    return np.vstack([moments, errors, index])
