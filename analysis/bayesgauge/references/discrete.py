"""Discrete variables, added to the posterior of the continuous ones from which they were summed.

Their moments are averages of those given each point, which is far more accurate than counting
draws: E z = E[E(z | θ)], and Var z = E[Var(z | θ) + (E(z | θ) - E z)²].
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.expectations import LEAST_UNIT, Expectations
from bayesgauge.references.parts import Parts
from bayesgauge.references.selection import appended, select
from bayesgauge_models.core.capabilities import HasDiscrete

_MOST_POINTS, _FEWEST_POINTS, _MOST_VALUES = 2**16, 2**12, 2**23
_POINTS_TO_TEST_THE_SUM = 1000


def with_discrete(base: Parts, model: HasDiscrete) -> Parts:
    """``base`` is the posterior of ``model.continuous``."""
    assert base.sample is not None, "only a supplied reference has no points"
    whole, rng, size = base.sample(), np.random.default_rng(0), model.discrete.size
    model.require_whole_sum(whole.resample(_POINTS_TO_TEST_THE_SUM, rng))
    at = whole.first(int(np.clip(_MOST_VALUES // size, _FEWEST_POINTS, _MOST_POINTS)))
    weights, theta = whole.weights[at] / whole.weights[at].sum(), whole.theta[at]
    # A point of no weight may have no density, and then no distribution given it.
    drawn, means, variances = model.given(
        np.where(weights[:, None] > 0, theta, theta[weights.argmax()]), rng
    )
    log_density = None if whole.log_density is None else whole.log_density[at]
    sample = WeightedSample(np.hstack([theta, drawn]), weights, whole.replicates, log_density)

    mean, error_of_mean = sample.mean_and_error(means)
    variance, error_of_variance = sample.mean_and_error(variances + np.square(means - mean))
    sd = np.sqrt(variance)
    noise = np.array([error_of_mean, np.sqrt(variance + error_of_variance) - sd])
    noise /= np.maximum(sd, LEAST_UNIT)
    found = Expectations(mean, sd, noise, np.full(size, np.inf), sample.bounds(noise).max(axis=0))
    parts = appended(base, model.discrete, found, sample, lambda at, rng: model.given(at, rng)[0])
    notes = [f"The error of a discrete value whose sd is under {LEAST_UNIT} is in units of that."]
    parts = replace(
        parts,
        method=f"{base.method}, with the discrete variables summed out",
        notes=(*base.notes, *notes * bool(sd.min() < LEAST_UNIT)),
        whiten=None,
    )
    return select(parts, list(model.layout.columns))
