"""Errors measured from independent replicates: scrambled Sobol sequences, or Markov chains."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

# The chance allowed, were replicates normal, that any quantity is outside its bound.
MISS_RATE = 5e-4


def errors_in_a_bound(replicates: int, quantities: int) -> float:
    """How many standard errors make a bound for all the quantities together (Bonferroni)."""
    return float(-special.stdtrit(replicates - 1, MISS_RATE / (2 * quantities)))


@dataclass(frozen=True, eq=False)
class Replicates:
    """How far each replicate's estimate is from the pooled one, as (replicates, ...)."""

    deviations: np.ndarray

    @classmethod
    def of(cls, estimates: np.ndarray) -> Replicates:
        """For when the pooled estimate is their mean."""
        return cls(estimates - estimates.mean(axis=0))

    @cached_property
    def standard_errors(self) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.sqrt(np.square(self.deviations).mean(axis=0) / (len(self.deviations) - 1))
        return np.where(np.isnan(errors), np.inf, errors)

    @property
    def multiple(self) -> float:
        return errors_in_a_bound(len(self.deviations), self.deviations[0].size)

    @property
    def bounds(self) -> np.ndarray:
        return self.multiple * self.standard_errors
