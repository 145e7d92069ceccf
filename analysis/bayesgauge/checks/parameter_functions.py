"""The test functions of the parameters.

They are fixed by the reference alone, before any draws are seen.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from bayesgauge.checks.functions import Evaluate, Functions, Points
from bayesgauge.checks.products import Products
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.expectations import LEAST_UNIT
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.batches import batches

TAIL_LEVELS = (0.05, 0.5, 0.95)
QUANTILE_LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
_LEVELS_WITHOUT_MOMENTS = (0.25, 0.75)  # added for a parameter whose spread is not tested
_TIED = 0.002  # a share of the posterior
_POINTS_FOR_SDS = 2**16
_NEARLY_ONE = 0.99
_SCORES = np.linspace(-4, 4, 81)
# Even a short run reaches all but the outer 2.5% on each side.
_LEVELS_REACHED = np.linspace(0, 1, 401)[1:-1].clip(0.025, 0.975)


@dataclass(frozen=True, eq=False)
class ParameterTests:
    functions: list[Functions]
    products: Products
    tails: dict[float, Functions]  # some of ``functions``, by level
    is_integer: np.ndarray  # for each parameter
    is_event: np.ndarray  # the same: whether it has two values, or nearly always one
    usual: np.ndarray  # the same: the value that it has half the time or more, or NaN
    quantiles: np.ndarray  # (QUANTILE_LEVELS, parameters), or NaN if the reference has none


_by_reference: WeakKeyDictionary[Parts, ParameterTests] = WeakKeyDictionary()


def parameter_tests(truth: Parts) -> ParameterTests:
    if truth not in _by_reference:
        _by_reference[truth] = _Builder(truth).tests()
    return _by_reference[truth]


def positive_scales(truth: Parts) -> np.ndarray:
    """Return where a multilevel model's sds, precisions and the like are among the parameters."""
    if truth.is_scale is None or truth.sample is None:
        return np.empty(0, dtype=int)
    index = np.flatnonzero(truth.is_scale)
    return index[(truth.sample().theta[:, index] > 0).all(axis=0)]


def _are_whole(theta: np.ndarray) -> np.ndarray:
    """For each column. The first point rules out nearly all that are not."""
    found = (theta[0] == theta[0].round()) & (np.abs(theta[0]) < 2**31)
    found[found] = (theta[:, found] == theta[:, found].round()).all(axis=0)
    return found


class _Builder:
    def __init__(self, truth: Parts) -> None:
        self._truth, self._sample = truth, truth.sample and truth.sample()
        # The error of trusted draws is random, and is measured for each function by itself.
        self._is_of_draws = truth.allowed_bias is not None
        # A sampled reference keeps only some of the draws that its moments come from.
        self._is_thinned = truth.standard_errors is not None
        self._bounds = np.where(self._is_of_draws, truth.allowed_bias or 0.0, truth.errors)
        self._coordinates: list[str] = []
        self._bounds_of_coordinates = np.empty(0)
        if truth.has_correlations and truth.whitening.size > 1:
            self._coordinates = truth.whitening.names(truth.layout.names)
            # Errors in correlated parameters can add up in the narrow direction between them.
            bounds = self._bounds @ np.abs(truth.whitening.slopes)
            self._bounds_of_coordinates = np.minimum(bounds, truth.error_in_any_direction)
        self._is_integer = self._is_event = np.zeros(truth.layout.size, dtype=bool)
        if self._sample:
            self._is_integer = _are_whole(self._sample.theta)
            self._is_event = self._is_integer & (truth.sd < LEAST_UNIT)
            self._is_event[self._is_integer] |= (
                np.ptp(self._sample.theta[:, self._is_integer], axis=0) <= 1
            )
            self._is_event &= truth.varies | truth.is_added
            self._points = Points(self._sample.theta, truth)
            self._thinned = self._sample.thinned(_POINTS_FOR_SDS)
            is_whole = self._thinned is self._sample
            self._thinned_points = self._points if is_whole else Points(self._thinned.theta, truth)

    def tests(self) -> ParameterTests:
        varying = np.flatnonzero(self._truth.varies & ~self._is_event)
        tails = {level: self._tails(varying, level) for level in TAIL_LEVELS if self._sample}
        functions = [each for each in self._all(tails.values()) if each.labels]
        quantiles = np.array([self._quantiles[level] for level in QUANTILE_LEVELS])
        kinds = self._is_integer, self._is_event
        return ParameterTests(functions, self._products(), tails, *kinds, self._usual(), quantiles)

    def _usual(self) -> np.ndarray:
        """Only events, and quantities such as max(x, 0), are searched for one."""
        found = np.full(self._truth.layout.size, np.nan)
        if sample := self._sample:
            for index in np.flatnonzero(self._is_event | self._truth.is_added):
                values, weights = sample.theta[:, index], sample.weights
                median = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
                if weights @ (values == median) >= 0.5:
                    found[index] = median
        return found

    @cached_property
    def _quantiles(self) -> dict[float, np.ndarray]:
        truth, levels = self._truth, sorted({*TAIL_LEVELS, *QUANTILE_LEVELS})
        found = np.full((len(levels), truth.layout.size), np.nan)
        if truth.marginal:
            found = truth.quantiles(np.array(levels))
        return dict(zip(levels, np.where(self._is_integer, found.round(), found), strict=True))

    def _all(self, tails: Iterable[Functions]) -> Iterator[Functions]:
        yield from (self._with_noise(each) for each in self._moments() if each.labels)
        varies, heavy = self._truth.varies, self._truth.tail_index <= 4
        if self._sample:
            yield from tails
            for level in _LEVELS_WITHOUT_MOMENTS if heavy.any() else ():
                yield self._tails(np.flatnonzero(varies & heavy), level)
            yield from self._logs_of_scales(self._sample)
            yield from self._log_density(self._sample)
        elif heavy.any():
            raise ValueError(
                "This reference was loaded without its model, and has tails too heavy to judge by "
                "moments alone. Call bg.reference on the model again."
            )

    def _with_noise(self, moments: Functions) -> Functions:
        """Add the random error of a reference of draws."""
        if not (self._sample and self._is_of_draws):
            return moments
        if (errors := self._truth.standard_errors) is None:
            return moments.on_sample(self._sample, self._points)
        if moments.parameters is None:
            return replace(self._on_sample(moments), mean=moments.mean)
        of_means, of_sds = errors[:, moments.parameters]
        noise = 2 * of_sds if moments.is_variance else of_means * moments.unit
        return replace(moments, standard_error=noise)

    def _on_sample(self, functions: Functions) -> Functions:
        assert self._sample is not None
        return replace(functions.on_sample(self._sample, self._points), is_rough=self._is_thinned)

    def _products(self) -> Products:
        products = Products.of(self._coordinates, self._bounds_of_coordinates)
        if not (self._sample and products):
            return products
        products = products.with_sds(self._thinned, self._thinned_points)
        if not self._is_of_draws:
            return products
        errors = products.standard_errors(self._sample, self._points)
        errors *= self._variances_of_fresh_draws[1]
        return replace(products, standard_error=errors, is_rough=self._is_thinned)

    def _moments(self) -> Iterator[Functions]:
        truth = self._truth
        yield self._means(np.flatnonzero(truth.varies & (truth.tail_index > 2)))
        yield self._variances(
            np.flatnonzero(truth.varies & (truth.tail_index > 4) & ~self._is_event)
        )
        if not (size := len(self._coordinates)):
            return
        yield Functions(
            "whitened",
            [f"mean of whitened {name}" for name in self._coordinates],
            lambda points, at: points.whitened[:, at],
            *(np.zeros(size), np.ones(size), self._bounds_of_coordinates, np.zeros(size)),
        )
        squares = self._squares(
            "product",
            [f"square of whitened {name}" for name in self._coordinates],
            lambda points, at: np.square(points.whitened[:, at]),
            self._bounds_of_coordinates,
        )
        if self._is_of_draws:
            least, most = self._variances_of_fresh_draws
            squares = replace(squares, unseen=np.tile([most - 1, 1 - least], (size, 1)))
        yield squares

    @cached_property
    def _variances_of_fresh_draws(self) -> tuple[float, float]:
        """The range of a coordinate's true variance, when trusted draws did the whitening.

        The axes are fitted to those draws' noise too. With d coordinates and an ESS of n, the
        Marchenko-Pastur law gives 1 / (1 ± √(d / n))².
        """
        assert self._sample is not None
        _, errors = self._sample.mean_and_error(self._points.whitened)
        root = min(float(np.linalg.norm(errors)), _NEARLY_ONE)
        return (1 + root) ** -2, (1 - root) ** -2

    def _names(self, index: np.ndarray) -> list[str]:
        return [self._truth.layout.names[i] for i in index]

    def _means(self, index: np.ndarray) -> Functions:
        sd = self._truth.sd[index]
        unit = np.where(self._is_event[index], np.maximum(sd, LEAST_UNIT), sd)
        return Functions(
            "mean",
            [f"mean of {name}" for name in self._names(index)],
            lambda points, at: points.theta[:, index[at]],
            *(self._truth.mean[index], sd, self._bounds[index] * unit, np.zeros(len(index))),
            unit=unit,
            parameters=index,
        )

    def _variances(self, index: np.ndarray) -> Functions:
        mean, sd, bounds = self._truth.mean[index], self._truth.sd[index], self._bounds[index]
        functions = self._squares(
            "spread",
            [f"spread of {name}" for name in self._names(index)],
            lambda points, at: np.square((points.theta[:, index[at]] - mean[at]) / sd[at]),
            bounds,
        )
        if not self._sample and (marginal := self._truth.marginal):  # as a file has stored it
            reached = np.array([marginal(i).ppf(_LEVELS_REACHED) for i in index]).T
            rare_share = 1 - np.square((reached - mean) / sd).mean(axis=0)
            functions = replace(functions, unseen=np.outer(rare_share.clip(0), [0, 1]))
        return replace(functions, parameters=index)

    def _squares(
        self, kind: str, labels: list[str], evaluate: Evaluate, bounds: np.ndarray
    ) -> Functions:
        """Squares of standard scores, whose means and sds have errors of ``bounds``."""
        mean, bound = np.ones(len(labels)), 2 * bounds + 2 * bounds**2
        sd = np.sqrt(2 * mean)  # a normal's, which stands in if there are no points
        functions = Functions(kind, labels, evaluate, mean, sd, bound, 0 * sd, is_variance=True)
        if not self._sample:
            # Values too rare to be drawn may hold any variance that the draws lack.
            unseen = np.tile([0, np.inf], (len(labels), 1))
            return replace(functions, has_true_sd=False, unseen=unseen)
        for at in functions.batches(len(self._thinned.theta)):
            squares = np.square(evaluate(self._thinned_points, at) - mean[at])
            sd[at] = np.sqrt(self._thinned.weights @ squares)
        # The square of a fair coin's score is a constant, in whose sds no error could be measured.
        return replace(functions, sd=np.maximum(sd, 1.0)) if self._is_integer.any() else functions

    def _tails(self, index: np.ndarray, level: float) -> Functions:
        truth, sample, ends = self._truth, self._sample, self._quantiles[level]
        assert sample is not None
        is_upper, each = level > 0.5, batches(len(ends), len(sample.theta), least=64)
        below = np.hstack([sample.weights @ (sample.theta[:, at] <= ends[at]) for at in each])
        # No share can be cut off where many values tie, as they do once they round to a bound.
        # Whole numbers tie by nature, and so are tested on whatever share lies past the end.
        room = _TIED + 5 * np.sqrt(level * (1 - level) / sample.effective_size)
        is_usable = np.where(
            self._is_integer, abs(below - 0.5) < 0.5 - _TIED, abs(below - level) < room
        )
        index = index[is_usable[index]]
        ends, below = ends[index], np.where(self._is_integer, below, level)[index]
        share, sd = 1 - below if is_upper else below, np.sqrt(below * (1 - below))
        side = "above" if is_upper else "below"
        functions = Functions(
            "tail",
            [f"share of {name} {side} its {level:.0%} point" for name in self._names(index)],
            lambda points, at: 1.0 * ((points.theta[:, index[at]] > ends[at]) == is_upper),
            *(share, sd, self._bounds[index] * sd, 0 * sd),
            underlying=lambda points, at: points.theta[:, index[at]],
            parameters=index,
        )
        if not len(index):
            return functions
        if not truth.has_exact_marginals or self._is_integer.any():
            functions = self._on_sample(functions)
        if truth.allowed_bias:
            moved = [self._moved_by_bias(i, end, level) for i, end in zip(index, ends, strict=True)]
            functions = replace(functions, bound=np.maximum(functions.bound, moved))
        return functions

    def _moved_by_bias(self, index: int, end: float, level: float) -> float:
        """Where the density is high, a small shift moves a large share past the end."""
        truth = self._truth
        assert truth.marginal is not None
        if self._is_integer[index] or not np.isfinite(truth.sd[index]):
            return 0.0
        shifted = end + self._bounds[index] * truth.sd[index] * np.array([-1, 1])
        scores = np.interp(shifted, truth.marginal(index).ppf(special.ndtr(_SCORES)), _SCORES)
        return float(np.abs(special.ndtr(scores) - level).max())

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
        spreads = self._squares(
            "spread",
            [f"spread of log {name}" for name in names],
            lambda points, at: np.square(standard(points, at)),
            bounds,
        )
        for functions in (means, spreads):
            yield replace(self._on_sample(functions), parameters=index)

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
                *(mean, sd, self._bounds[~self._truth.is_added].max() * sd, standard_error),
                is_rough=self._is_thinned,
            )
