"""Test functions f, whose means over the draws are compared with the truth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.batches import batches

_LEAST_FUNCTIONS_IN_A_BATCH, _LEAST_POINTS_IN_A_BATCH = 8, 2048

# Gives (points, functions), for a slice of the functions.
type Evaluate = Callable[[Points, slice], np.ndarray]


class Points:
    """Parameter vectors (points, parameters), with the views of them that functions share."""

    def __init__(self, theta: np.ndarray, truth: Parts) -> None:
        self.theta, self._truth = theta, truth

    @cached_property
    def owners(self) -> list[str]:
        """For each parameter, the name of its variable."""
        return self._truth.layout.owners

    @cached_property
    def whitened(self) -> np.ndarray:
        whitening = self._truth.whitening
        whitened = np.empty((len(self.theta), whitening.size), order="F")
        for at in batches(len(self.theta), self.theta.shape[1], least=_LEAST_POINTS_IN_A_BATCH):
            whitened[at] = whitening(self.theta[at])
        return whitened

    @cached_property
    def log_density(self) -> np.ndarray:
        """Zero, if the reference has none."""
        with np.errstate(all="ignore"):
            known = self._truth.log_density
            return known(self.theta) if known else np.zeros(len(self.theta))


@dataclass(frozen=True, eq=False)
class Functions:
    """The test functions of one kind. Each array has an entry for each function."""

    kind: str
    labels: list[str]
    evaluate: Evaluate
    mean: np.ndarray
    sd: np.ndarray
    # The reference's error in ``mean`` has a part with a bound, and a part that is random.
    bound: np.ndarray
    standard_error: np.ndarray
    unit: np.ndarray | None = None  # of the errors, if that is not ``sd``
    is_variance: bool = False  # whether these are squares with a true mean of 1
    has_true_sd: bool = True  # moments alone do not give the sd of a square
    # (functions, 2): how far right draws may yet lie above, and below, ``mean``.
    unseen: np.ndarray | None = None
    factors: Callable[[Points, slice], tuple[np.ndarray, np.ndarray]] | None = None  # of a product
    # An indicator that seldom fires says little of how well the chain mixes, so each is
    # paired with the quantity it is an indicator of.
    underlying: Evaluate | None = None
    parameters: np.ndarray | None = None  # the one that each is a function of, if there is one
    is_rough: bool = False  # whether the truth is from only a few of a sampled reference's draws

    def batches(self, points: int) -> list[slice]:
        return batches(len(self.labels), points, least=_LEAST_FUNCTIONS_IN_A_BATCH)

    def on_sample(self, sample: WeightedSample, points: Points) -> Functions:
        """Return these with ``mean`` and ``standard_error`` taken from the reference's points."""
        parts = self.batches(len(points.theta))
        found = [sample.mean_and_error(self.evaluate(points, each)) for each in parts]
        mean, standard_error = np.hstack(found)
        return replace(self, mean=mean, standard_error=standard_error)
