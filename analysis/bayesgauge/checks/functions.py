"""The test functions f whose means over the draws are compared with the truth.

They are fixed by the reference alone, before any draws are seen.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.parts import Parts
from bayesgauge_models.arguments import listed
from bayesgauge_models.batches import batches

TAIL_LEVELS = (0.05, 0.5, 0.95)
_LEVELS_WITHOUT_MOMENTS = (0.25, 0.75)  # added for a parameter whose spread is not tested
JOINTLY = "(jointly)"  # in place of a variable, for a function of several
MAX_PRODUCTS = 2016  # every pair, up to 64 parameters
_TIED = 0.002  # a share of the posterior
_POINTS_FOR_SDS = 2**16
_LEAST_FUNCTIONS_IN_A_BATCH, _LEAST_POINTS_IN_A_BATCH = 8, 2048

# Gives (points, functions), for a slice of the functions.
type Evaluate = Callable[[Points, slice], np.ndarray]


class Points:
    """Parameter vectors (points, parameters), with the views of them that functions share."""

    def __init__(self, theta: np.ndarray, truth: Parts) -> None:
        self.theta, self._truth = theta, truth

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
    # An indicator that seldom fires says little of how well the chain mixes, so each is
    # paired with the quantity it is an indicator of.
    underlying: Evaluate | None = None
    parameters: np.ndarray | None = None  # the one that each is a function of, if there is one

    def batches(self, points: int) -> list[slice]:
        return batches(len(self.labels), points, least=_LEAST_FUNCTIONS_IN_A_BATCH)

    def on_sample(self, sample: WeightedSample, points: Points) -> Functions:
        """Return these with ``mean`` and ``standard_error`` taken from the reference's points."""
        parts = self.batches(len(points.theta))
        found = [sample.mean_and_error(self.evaluate(points, each)) for each in parts]
        mean, standard_error = np.hstack(found)
        return replace(self, mean=mean, standard_error=standard_error)


_by_reference: WeakKeyDictionary[Parts, list[Functions]] = WeakKeyDictionary()


def parameter_functions(truth: Parts) -> list[Functions]:
    if truth not in _by_reference:
        _by_reference[truth] = [each for each in _Builder(truth).all() if each.labels]
    return _by_reference[truth]


def variables_of(functions: list[Functions], truth: Parts) -> list[str]:
    """Name the variable that each function is of, in order."""
    names = truth.layout.owners
    return [
        JOINTLY if each.parameters is None else names[each.parameters[index]]
        for each in functions
        for index in range(len(each.labels))
    ]


def positive_scales(truth: Parts) -> np.ndarray:
    """Return where a multilevel model's sds, precisions and the like are among the parameters."""
    if truth.is_scale is None or truth.sample is None:
        return np.empty(0, dtype=int)
    index = np.flatnonzero(truth.is_scale)
    return index[(truth.sample().theta[:, index] > 0).all(axis=0)]


def omissions(truth: Parts) -> list[str]:
    """Name what is left out because it has no finite variance, or to save time."""
    notes, names = [], np.array(truth.layout.names)
    for order, what in ((2, "mean"), (4, "spread")):
        if heavy := names[truth.tail_index <= order].tolist():
            notes.append(
                f"The {what} of {listed(heavy)} is not checked: its tails are too heavy. It is "
                "judged by its quantiles."
            )
    if truth.marginal is None:
        unchecked = "tails are" if truth.has_correlations else "tails and correlations are"
        notes.append(
            f"The reference has only moments, so {unchecked} not checked. It is assumed that no "
            "part of a variance comes from values too rare for the draws to show."
        )
    if len(names) * (len(names) - 1) // 2 > MAX_PRODUCTS:
        notes.append(f"A fixed sample of {MAX_PRODUCTS:,} cross-products is checked, not all.")
    return notes


class _Builder:
    def __init__(self, truth: Parts) -> None:
        self._truth, self._sample = truth, truth.sample and truth.sample()
        # The error of trusted draws is random, and is measured for each function by itself.
        self._is_of_draws = truth.allowed_bias is not None
        self._bounds = np.where(self._is_of_draws, truth.allowed_bias or 0.0, truth.errors)
        if self._sample:
            self._points = Points(self._sample.theta, truth)
            self._thinned = self._sample.thinned(_POINTS_FOR_SDS)
            is_whole = self._thinned is self._sample
            self._thinned_points = self._points if is_whole else Points(self._thinned.theta, truth)

    def all(self) -> Iterator[Functions]:
        for functions in self._moments():
            if self._sample and self._is_of_draws and functions.labels:
                functions = functions.on_sample(self._sample, self._points)
            yield functions
        varies, heavy = self._truth.varies, self._truth.tail_index <= 4
        if self._sample:
            yield from (self._tails(np.flatnonzero(varies), level) for level in TAIL_LEVELS)
            for level in _LEVELS_WITHOUT_MOMENTS if heavy.any() else ():
                yield self._tails(np.flatnonzero(varies & heavy), level)
            yield from self._logs_of_scales(self._sample)
            yield from self._log_density(self._sample)
        elif heavy.any():
            raise ValueError(
                "This reference was loaded without its model, and has tails too heavy to judge by "
                "moments alone. Call bg.reference on the model again."
            )

    def _moments(self) -> Iterator[Functions]:
        truth = self._truth
        yield self._means(np.flatnonzero(truth.varies & (truth.tail_index > 2)))
        yield self._variances(np.flatnonzero(truth.varies & (truth.tail_index > 4)))
        if not truth.has_correlations or truth.whitening.size < 2:
            return
        size = truth.whitening.size
        # Errors in correlated parameters can add up in the narrow direction between them.
        bounds = self._bounds @ np.abs(truth.whitening.slopes)
        bounds = np.minimum(bounds, truth.error_in_any_direction)
        yield Functions(
            "whitened",
            [f"mean of whitened coordinate {i + 1}" for i in range(size)],
            lambda points, at: points.whitened[:, at],
            *(np.zeros(size), np.ones(size), bounds, np.zeros(size)),
        )
        first, second = np.triu_indices(size, k=1)
        pairs = np.sort(np.random.default_rng(0).permutation(len(first))[:MAX_PRODUCTS])
        yield self._products(np.arange(size), np.arange(size), bounds)
        yield self._products(first[pairs], second[pairs], bounds)

    def _names(self, index: np.ndarray) -> list[str]:
        return [self._truth.layout.names[i] for i in index]

    def _means(self, index: np.ndarray) -> Functions:
        sd = self._truth.sd[index]
        return Functions(
            "mean",
            [f"mean of {name}" for name in self._names(index)],
            lambda points, at: points.theta[:, index[at]],
            *(self._truth.mean[index], sd, self._bounds[index] * sd, np.zeros(len(index))),
            parameters=index,
        )

    def _variances(self, index: np.ndarray) -> Functions:
        mean, sd, bounds = self._truth.mean[index], self._truth.sd[index], self._bounds[index]
        functions = self._second_moments(
            "spread",
            [f"spread of {name}" for name in self._names(index)],
            lambda points, at: np.square((points.theta[:, index[at]] - mean[at]) / sd[at]),
            (bounds, bounds),
            is_variance=True,
        )
        return replace(functions, parameters=index)

    def _products(self, first: np.ndarray, second: np.ndarray, bounds: np.ndarray) -> Functions:
        labels = [
            f"square of whitened coordinate {i + 1}"
            if i == j
            else f"product of whitened coordinates {i + 1} and {j + 1}"
            for i, j in zip(first, second, strict=True)
        ]
        return self._second_moments(
            "product",
            labels,
            lambda points, at: points.whitened[:, first[at]] * points.whitened[:, second[at]],
            (bounds[first], bounds[second]),
            is_variance=np.array_equal(first, second),
        )

    def _second_moments(
        self,
        kind: str,
        labels: list[str],
        evaluate: Evaluate,
        bounds: tuple[np.ndarray, np.ndarray],
        is_variance: bool,
    ) -> Functions:
        """Products of two standardised factors, whose means and sds have errors of ``bounds``."""
        mean, bound = np.full(len(labels), float(is_variance)), sum(bounds) + 2 * np.prod(bounds, 0)
        sd = np.sqrt(1 + mean)  # a normal's, which stands in if there are no points
        functions = Functions(kind, labels, evaluate, mean, sd, bound, 0 * sd, None, is_variance)
        if not self._sample:
            return replace(functions, has_true_sd=False)
        for at in functions.batches(len(self._thinned.theta)):
            squares = np.square(evaluate(self._thinned_points, at) - mean[at])
            sd[at] = np.sqrt(self._thinned.weights @ squares)
        return functions

    def _tails(self, index: np.ndarray, level: float) -> Functions:
        truth = self._truth
        assert truth.marginal is not None
        assert self._sample is not None
        marginals = [truth.marginal(i) for i in index]
        ends = np.array([marginal.ppf(level) for marginal in marginals])
        # No share can be cut off where many values tie, as they do once they round to a bound.
        columns = (self._sample.theta[:, i] <= end for i, end in zip(index, ends, strict=True))
        below = np.array([self._sample.weights @ is_below for is_below in columns])
        is_untied = np.abs(below - level) < _TIED + 5 * np.sqrt(
            level * (1 - level) / self._sample.effective_size
        )
        index, ends = index[is_untied], ends[is_untied]
        marginals = list(itertools.compress(marginals, is_untied))
        side, share = (
            "above" if level > 0.5 else "below",
            np.full(len(index), min(level, 1 - level)),
        )
        sd = np.sqrt(share * (1 - share))
        functions = Functions(
            "tail",
            [f"share of {name} {side} its {level:.0%} point" for name in self._names(index)],
            lambda points, at: 1.0 * ((points.theta[:, index[at]] > ends[at]) == (level > 0.5)),
            *(share, sd, self._bounds[index] * sd, 0 * sd),
            underlying=lambda points, at: points.theta[:, index[at]],
            parameters=index,
        )
        if not len(index):
            return functions
        if not truth.has_exact_marginals:
            functions = functions.on_sample(self._sample, self._points)
        if truth.allowed_bias:
            # Where the density is high, a small shift moves a large share past the end.
            shifts = np.outer(truth.allowed_bias * truth.sd[index], [-1, 1]) + ends[:, None]
            moved = [abs(m.cdf(at) - level).max() for m, at in zip(marginals, shifts, strict=True)]
            functions = replace(functions, bound=np.maximum(functions.bound, moved))
        return functions

    def _logs_of_scales(self, sample: WeightedSample) -> Iterator[Functions]:
        """The neck of a funnel hardly moves the mean of an sd, and is all in its logarithm."""
        if not len(index := positive_scales(self._truth)):
            return
        # A draw that has been rounded to zero counts as the least that the reference has seen.
        least, names = sample.theta[:, index].min(axis=0), self._names(index)
        logs = np.log(sample.theta[:, index])
        mean, sd, bounds = sample.weights @ logs, sample.sd(logs), self._bounds[index]

        def standard(points: Points, at: slice) -> np.ndarray:
            return (np.log(np.maximum(points.theta[:, index[at]], least[at])) - mean[at]) / sd[at]

        labels = [f"mean of log {name}" for name in names]
        means = Functions(
            "mean",
            labels,
            lambda points, at: mean[at] + sd[at] * standard(points, at),
            *(mean, sd, bounds * sd, 0 * sd),
        )
        spreads = self._second_moments(
            "spread",
            [f"spread of log {name}" for name in names],
            lambda points, at: np.square(standard(points, at)),
            (bounds, bounds),
            is_variance=True,
        )
        for functions in (means, spreads):
            yield replace(functions.on_sample(sample, self._points), parameters=index)

    def _log_density(self, sample: WeightedSample) -> Iterator[Functions]:
        if sample.log_density is None:
            return
        values = sample.log_density[:, None]
        (mean, standard_error), sd = sample.mean_and_error(values), sample.sd(values)
        # A uniform posterior has a constant log density, which tests nothing.
        if sd[0] > 1e-9 * (1 + abs(mean[0])):
            yield Functions(
                "log density",
                ["mean log density"],
                lambda points, at: points.log_density[:, None],
                *(mean, sd, self._bounds.max() * sd, standard_error),
            )
