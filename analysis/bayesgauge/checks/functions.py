"""The test functions f whose means over the draws are compared with the truth.

They are fixed by the reference alone, before any draws are seen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from bayesgauge.references.reference import STANDARD_ERRORS_IN_A_BOUND, Reference
from bayesgauge_models.arguments import listed

TAIL_LEVELS = (0.05, 0.5, 0.95)
MAX_PRODUCTS = 2016  # every pair, up to 64 parameters
_FUNCTIONS_AT_ONCE = 32
_POINTS_FOR_SDS = 2**16


class Points:
    """Parameter vectors (points, parameters), with the views of them that functions share."""

    def __init__(self, theta: np.ndarray, reference: Reference) -> None:
        self.theta, self.reference = theta, reference

    @cached_property
    def whitened(self) -> np.ndarray:
        return np.asfortranarray(self.reference._whiten(self.theta))

    @cached_property
    def log_density(self) -> np.ndarray | None:
        with np.errstate(all="ignore"):
            return self.reference._log_density(self.theta)


@dataclass(frozen=True, eq=False)
class Functions:
    """Some test functions of one kind, with their true means and sds."""

    kind: str
    labels: list[str]
    evaluate: Callable[[Points], np.ndarray]  # gives (points, functions)
    mean: np.ndarray
    sd: np.ndarray
    mean_error: np.ndarray  # the reference's standard error of each mean, in units of ``sd``
    # An indicator that seldom fires says little of how well the chain mixes, so each is
    # paired with the quantity it is an indicator of.
    underlying: Callable[[Points], np.ndarray] | None = None


_by_reference: WeakKeyDictionary[Reference, list[Functions]] = WeakKeyDictionary()


def parameter_functions(reference: Reference) -> list[Functions]:
    if reference not in _by_reference:
        _by_reference[reference] = list(_Builder(reference).all())
    return _by_reference[reference]


def omissions(reference: Reference) -> list[str]:
    """Name what is left out because it has no finite variance, or to save time."""
    notes = []
    for order, what in ((2, "mean"), (4, "spread")):
        heavy = np.array(reference.names)[reference._tail_index <= order].tolist()
        if heavy:
            notes.append(f"The {what} of {listed(heavy)} is not checked: its tails are too heavy.")
    size = len(reference.names)
    if size * (size - 1) // 2 > MAX_PRODUCTS:
        notes.append(f"A fixed sample of {MAX_PRODUCTS:,} cross-products is checked, not all.")
    return notes


class _Builder:
    def __init__(self, reference: Reference) -> None:
        self._reference, self._sample = reference, reference._sample
        self._moment_error = reference.error / STANDARD_ERRORS_IN_A_BOUND
        self._varies = reference.sd > 0
        if self._sample is not None:
            chosen = self._sample.first(_POINTS_FOR_SDS)
            self._points = Points(self._sample.theta[chosen], reference)
            self._weights = self._sample.weights[chosen] / self._sample.weights[chosen].sum()

    def all(self) -> Iterator[Functions]:
        reference = self._reference
        for index in _blocks(np.flatnonzero(self._varies & (reference._tail_index > 2))):
            yield self._means(index)
        for index in _blocks(np.flatnonzero(self._varies & (reference._tail_index > 4))):
            yield self._variances(index)
        if reference._has_marginals:
            for level, thresholds in zip(TAIL_LEVELS, reference.quantile(TAIL_LEVELS), strict=True):
                for index in _blocks(np.flatnonzero(self._varies)):
                    yield self._tails(index, level, thresholds[index])
        size = reference._whiten(np.zeros((1, len(reference.mean)))).shape[1]
        if size > 1 and reference._has_correlations:
            for index in _blocks(np.arange(size)):
                yield self._whitened(index)
            first, second = np.triu_indices(size, k=1)
            pairs = np.sort(np.random.default_rng(0).permutation(len(first))[:MAX_PRODUCTS])
            first, second = (np.append(np.arange(size), side[pairs]) for side in (first, second))
            for index in _blocks(np.arange(len(first))):
                yield self._products(first[index], second[index])
        if self._sample is not None and self._sample.log_density is not None:
            yield from self._log_density(self._sample.log_density[:, None])

    def _names(self, index: np.ndarray) -> list[str]:
        return [self._reference._layout.names[i] for i in index]

    def _means(self, index: np.ndarray) -> Functions:
        return Functions(
            "mean",
            [f"mean of {name}" for name in self._names(index)],
            lambda points: points.theta[:, index],
            self._reference.mean[index],
            self._reference.sd[index],
            np.full(len(index), self._moment_error),
        )

    def _variances(self, index: np.ndarray) -> Functions:
        mean, sd = self._reference.mean[index], self._reference.sd[index]
        return self._second_moments(
            "spread",
            [f"spread of {name}" for name in self._names(index)],
            lambda points: np.square((points.theta[:, index] - mean) / sd),
            np.ones(len(index)),
        )

    def _tails(self, index: np.ndarray, level: float, thresholds: np.ndarray) -> Functions:
        def beyond(theta: np.ndarray) -> np.ndarray:
            return ((theta[:, index] > thresholds) == (level > 0.5)).astype(float)

        share, error = np.full(len(index), min(level, 1 - level)), np.zeros(len(index))
        if self._sample is not None and not self._reference._has_exact_marginals:
            share, error = self._sample.mean_and_error(beyond(self._sample.theta))
        sd = np.sqrt(share * (1 - share))
        side = "above" if level > 0.5 else "below"
        return Functions(
            "tail",
            [f"share of {name} {side} its {level:.0%} point" for name in self._names(index)],
            lambda points: beyond(points.theta),
            share,
            sd,
            error / sd,
            underlying=lambda points: points.theta[:, index],
        )

    def _whitened(self, index: np.ndarray) -> Functions:
        return Functions(
            "whitened",
            [f"mean of whitened coordinate {i + 1}" for i in index],
            lambda points: points.whitened[:, index],
            np.zeros(len(index)),
            np.ones(len(index)),
            np.full(len(index), self._moment_error),
        )

    def _products(self, first: np.ndarray, second: np.ndarray) -> Functions:
        labels = [
            f"square of whitened coordinate {i + 1}"
            if i == j
            else f"product of whitened coordinates {i + 1} and {j + 1}"
            for i, j in zip(first, second, strict=True)
        ]
        return self._second_moments(
            "product",
            labels,
            lambda points: points.whitened[:, first] * points.whitened[:, second],
            (first == second).astype(float),
        )

    def _second_moments(
        self,
        kind: str,
        labels: list[str],
        evaluate: Callable[[Points], np.ndarray],
        mean: np.ndarray,
    ) -> Functions:
        # Moments alone do not give the sd of a square, so a Gaussian's stands in for it.
        sd = np.sqrt(1 + mean)
        if self._sample is not None:
            sd = np.sqrt(self._weights @ np.square(evaluate(self._points) - mean))
        # A relative error in an sd is twice as large in the variance.
        return Functions(kind, labels, evaluate, mean, sd, (1 + mean) * self._moment_error / sd)

    def _log_density(self, values: np.ndarray) -> Iterator[Functions]:
        assert self._sample is not None
        mean, error = self._sample.mean_and_error(values)
        sd = self._sample.sd(values)
        # A uniform posterior has a constant log density, which tests nothing.
        if sd[0] > 1e-9 * (1 + abs(mean[0])):
            labels = ["mean log density"]
            yield Functions("log density", labels, _log_density_of, mean, sd, error / sd)


def _log_density_of(points: Points) -> np.ndarray:
    return np.asarray(points.log_density)[:, None]


def _blocks(index: np.ndarray) -> list[np.ndarray]:
    return [index[at : at + _FUNCTIONS_AT_ONCE] for at in range(0, len(index), _FUNCTIONS_AT_ONCE)]
