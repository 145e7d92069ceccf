"""Indicators of lying past a true quantile."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from bayesgauge.checks.functions import Functions, error_bounds
from bayesgauge.checks.traits import Traits
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.batches import batches

_TIED = 0.002  # a share of the posterior
_SCORES = np.linspace(-4, 4, 81)


def tail_functions(truth: Parts, traits: Traits, is_wanted: np.ndarray, level: float) -> Functions:
    """The share past the quantile at ``level``, of each wanted parameter that has one."""
    assert truth.sample is not None
    sample, ends, is_upper = truth.sample(), traits.quantiles[level], level > 0.5
    columns = batches(len(ends), len(sample.theta), least=8)
    seen, noise = np.hstack(
        [sample.mean_and_error(1.0 * (sample.theta[:, at] <= ends[at])) for at in columns]
    )
    # No share can be cut off where many values tie, as they do once they round to a bound.
    # Whole numbers tie by nature, and so are tested on whatever share lies past the end.
    room = _TIED + 5 * np.sqrt(level * (1 - level) / sample.effective_size)
    is_usable = np.where(traits.is_integer, abs(seen - 0.5) < 0.5 - _TIED, abs(seen - level) < room)
    index = np.flatnonzero(is_wanted & is_usable)

    below = np.where(traits.is_integer, seen, level)[index]
    sd, side = np.sqrt(below * (1 - below)), "above" if is_upper else "below"
    is_exact = truth.has_exact_marginals and not traits.is_integer.any()
    below = below if is_exact else seen[index]
    functions = Functions(
        "tail",
        [f"share of {truth.layout.names[i]} {side} its {level:.0%} point" for i in index],
        lambda points, at: 1.0 * ((points.theta[:, index[at]] > ends[index[at]]) == is_upper),
        mean=1 - below if is_upper else below,
        sd=sd,
        bound=error_bounds(truth)[index] * sd,
        standard_error=0.0 if is_exact else noise[index],
        is_rough=not is_exact and truth.standard_errors is not None,
        parameters=index,
        ess_of_quantity=lambda points, draws: draws.effective_sizes_of_parameters[:, index],
    )
    if not truth.allowed_bias:
        return functions
    moved = [
        0 if traits.is_integer[i] else _moved_by_bias(truth, i, ends[i], level)
        for i in index.tolist()
    ]
    return replace(functions, bound=np.maximum(functions.bound, moved))


def _moved_by_bias(truth: Parts, index: int, end: float, level: float) -> float:
    """Where the density is high, a small shift moves a large share past the end."""
    assert truth.marginal is not None
    if not np.isfinite(truth.sd[index]):
        return 0.0
    shifted = end + truth.allowed_bias * truth.sd[index] * np.array([-1, 1])
    scores = np.interp(shifted, truth.marginal(index).ppf(special.ndtr(_SCORES)), _SCORES)
    return float(np.abs(special.ndtr(scores) - level).max())
