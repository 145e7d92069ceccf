"""Test functions f, whose means over the draws are compared with the truth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayesgauge.draws import Draws
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.batches import batches

_LEAST_FUNCTIONS_IN_A_BATCH, _LEAST_POINTS_IN_A_BATCH = 8, 2048

type ForEach = np.ndarray | float  # a number for each function, or one for all
# Gives (points, functions), for a slice of the functions.
type Evaluate = Callable[[Points, slice], np.ndarray]


@dataclass(frozen=True, eq=False)
class Points:
    """Parameter vectors (points, parameters), with the views of them that functions share."""

    theta: np.ndarray
    truth: Parts

    @cached_property
    def whitened(self) -> np.ndarray:
        whitening = self.truth.whitening
        whitened = np.empty((len(self.theta), whitening.size), order="F")
        for at in batches(len(self.theta), self.theta.shape[1], least=_LEAST_POINTS_IN_A_BATCH):
            whitened[at] = whitening(self.theta[at])
        return whitened

    @cached_property
    def log_density(self) -> np.ndarray:
        """Zero, if the reference has none."""
        with np.errstate(all="ignore"):
            known = self.truth.log_density
            return known(self.theta) if known else np.zeros(len(self.theta))


@dataclass(frozen=True, eq=False)
class Functions:
    """The test functions of one kind, and what the reference knows of them."""

    kind: str
    labels: list[str]
    evaluate: Evaluate
    mean: ForEach
    sd: ForEach
    # The reference's error in ``mean`` has a part with a bound, and a part that is random.
    bound: ForEach = 0.0
    standard_error: ForEach = 0.0
    other_unit: ForEach | None = None  # of the errors, if that is not ``sd``
    # How far right draws may yet lie above, and below, ``mean``. It stops only proofs.
    unseen: tuple[ForEach, ForEach] = (0.0, 0.0)
    is_variance: bool = False  # whether these are squares with a true mean of 1
    has_true_sd: bool = True  # moments alone do not give the sd of a square
    is_rough: bool = False  # whether the truth is from only a few of a sampled reference's draws
    parameters: np.ndarray | None = None  # the one that each is a function of, if there is one
    factors: tuple[np.ndarray, np.ndarray] | None = None  # the whitened coordinates in a product
    # An indicator that seldom fires says little of how well the chain mixes, so this gives the
    # effective sizes of the quantity that it is an indicator of.
    ess_of_quantity: Callable[[Points, Draws], np.ndarray] | None = None

    @property
    def unit(self) -> ForEach:
        return self.sd if self.other_unit is None else self.other_unit

    def batches(self, points: Points) -> list[slice]:
        return batches(len(self.labels), len(points.theta), least=_LEAST_FUNCTIONS_IN_A_BATCH)

    def summarised(
        self, points: Points, statistic: Callable[[np.ndarray], ArrayLike]
    ) -> np.ndarray:
        """Return ``statistic`` of their values, with the functions on the last axis."""
        return np.hstack([statistic(self.evaluate(points, at)) for at in self.batches(points)])

    def on_sample(self, sample: WeightedSample, points: Points) -> Functions:
        """Return these with ``mean`` and ``standard_error`` taken from the reference's points."""
        mean, standard_error = self.summarised(points, sample.mean_and_error)
        return replace(self, mean=mean, standard_error=standard_error)


def error_bounds(truth: Parts) -> np.ndarray:
    """For each parameter, in sds. The error of trusted draws is random, and is left out of it."""
    if truth.allowed_bias is None:
        return truth.errors
    return np.full(truth.layout.size, truth.allowed_bias)
