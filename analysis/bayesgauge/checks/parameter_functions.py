"""The test functions of the parameters.

They are fixed by the reference alone, before any draws are seen.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from bayesgauge.checks.functions import Evaluate, Functions, Points, error_bounds
from bayesgauge.checks.measurement import Measurement, measure
from bayesgauge.checks.products import Products
from bayesgauge.checks.tail_functions import tail_functions
from bayesgauge.checks.traits import Traits, positive_scales
from bayesgauge.draws import Draws
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.expectations import LEAST_UNIT
from bayesgauge.references.parts import Parts

TAIL_LEVELS = (0.05, 0.5, 0.95)
_LEVELS_WITHOUT_MOMENTS = (0.25, 0.75)  # added for a parameter whose spread is not tested
_POINTS_FOR_SDS = 2**16
_NEARLY_ONE = 0.99
# Even a short run reaches all but the outer 2.5% on each side.
_LEVELS_REACHED = np.linspace(0, 1, 401)[1:-1].clip(0.025, 0.975)


@dataclass(frozen=True, eq=False)
class ParameterTests:
    functions: list[Functions]
    products: Products
    tails: dict[float, Functions]  # some of ``functions``, by level
    traits: Traits

    def measure(self, points: Points, draws: Draws, slowest_ess: float) -> list[Measurement]:
        are_possible = np.isfinite(points.log_density).all()
        usable = (each for each in self.functions if are_possible or each.kind != "log density")
        found = [measure(each, points, draws) for each in usable]
        return found + (self.products.measure(points, draws, slowest_ess) if self.products else [])


_by_reference: WeakKeyDictionary[Parts, ParameterTests] = WeakKeyDictionary()


def parameter_tests(truth: Parts) -> ParameterTests:
    if truth not in _by_reference:
        _by_reference[truth] = _Builder(truth).tests()
    return _by_reference[truth]


class _Builder:
    def __init__(self, truth: Parts) -> None:
        self._truth, self._traits, self._bounds = truth, Traits.of(truth), error_bounds(truth)
        self._sample = truth.sample and truth.sample()
        # The error of trusted draws is random, and is measured for each function by itself.
        self._is_of_draws = truth.allowed_bias is not None
        # A sampled reference keeps only some of the draws that its moments come from.
        self._is_rough = truth.standard_errors is not None
        self._coordinates: list[str] = []
        self._bounds_of_coordinates = np.empty(0)
        if truth.has_correlations and truth.whitening.size > 1:
            self._coordinates = truth.whitening.names(truth.layout.names)
            # Errors in correlated parameters can add up in the narrow direction between them.
            bounds = self._bounds @ np.abs(truth.whitening.slopes)
            self._bounds_of_coordinates = np.minimum(bounds, truth.error_in_any_direction)
        if self._sample:
            self._points = Points(self._sample.theta, truth)
            self._thinned = self._sample.thinned(_POINTS_FOR_SDS)
            is_whole = self._thinned is self._sample
            self._thinned_points = self._points if is_whole else Points(self._thinned.theta, truth)

    def tests(self) -> ParameterTests:
        truth, traits, tails = self._truth, self._traits, {}
        functions = [self._with_noise(each) for each in self._moments() if each.labels]
        is_heavy = truth.tail_index <= 4
        if self._sample:
            for level in TAIL_LEVELS:
                tails[level] = tail_functions(truth, traits, truth.varies & ~traits.is_event, level)
            functions += tails.values()
            for level in _LEVELS_WITHOUT_MOMENTS if is_heavy.any() else ():
                functions.append(tail_functions(truth, traits, truth.varies & is_heavy, level))
            functions += [*self._logs_of_scales(self._sample), *self._log_density(self._sample)]
        elif is_heavy.any():
            raise ValueError(
                "This reference was loaded without its model, and has tails too heavy to judge by "
                "moments alone. Call bg.reference on the model again."
            )
        functions = [each for each in functions if each.labels]
        return ParameterTests(functions, self._products(), tails, traits)

    def _moments(self) -> Iterator[Functions]:
        truth, is_event = self._truth, self._traits.is_event
        yield self._means(np.flatnonzero(truth.varies & (truth.tail_index > 2)))
        yield self._variances(np.flatnonzero(truth.varies & (truth.tail_index > 4) & ~is_event))
        if not self._coordinates:
            return
        yield Functions(
            "whitened",
            [f"mean of whitened {name}" for name in self._coordinates],
            lambda points, at: points.whitened[:, at],
            mean=0.0,
            sd=1.0,
            bound=self._bounds_of_coordinates,
        )
        squares = self._squares(
            "product",
            [f"square of whitened {name}" for name in self._coordinates],
            lambda points, at: np.square(points.whitened[:, at]),
            self._bounds_of_coordinates,
        )
        if self._is_of_draws:
            least, most = self._variances_of_fresh_draws
            squares = replace(squares, unseen=(most - 1, 1 - least))
        yield squares

    def _means(self, index: np.ndarray) -> Functions:
        sd = self._truth.sd[index]
        unit = np.where(self._traits.is_event[index], np.maximum(sd, LEAST_UNIT), sd)
        return Functions(
            "mean",
            self._labels("mean of", index),
            lambda points, at: points.theta[:, index[at]],
            mean=self._truth.mean[index],
            sd=sd,
            bound=self._bounds[index] * unit,
            other_unit=unit,
            parameters=index,
        )

    def _variances(self, index: np.ndarray) -> Functions:
        mean, sd = self._truth.mean[index], self._truth.sd[index]
        functions = self._squares(
            "spread",
            self._labels("spread of", index),
            lambda points, at: np.square((points.theta[:, index[at]] - mean[at]) / sd[at]),
            self._bounds[index],
        )
        if not self._sample and (marginal := self._truth.marginal):  # as a file has stored it
            reached = np.array([marginal(i).ppf(_LEVELS_REACHED) for i in index]).T
            rare_share = 1 - np.square((reached - mean) / sd).mean(axis=0)
            functions = replace(functions, unseen=(0.0, rare_share.clip(0)))
        return replace(functions, parameters=index)

    def _squares(
        self, kind: str, labels: list[str], evaluate: Evaluate, bounds: np.ndarray
    ) -> Functions:
        """Squares of standard scores, whose means and sds have errors of ``bounds``."""
        bound = 2 * bounds + 2 * bounds**2
        functions = Functions(kind, labels, evaluate, 1.0, np.sqrt(2), bound, is_variance=True)
        if not (self._sample and labels):
            # A normal's sd stands in. Values too rare to be drawn may hold any variance that the
            # draws lack.
            return replace(functions, has_true_sd=False, unseen=(0.0, np.inf))
        weights = self._thinned.weights
        sd = np.sqrt(functions.summarised(self._thinned_points, lambda x: weights @ (x - 1) ** 2))
        # The square of a fair coin's score is a constant, in whose sds no error could be measured.
        return replace(functions, sd=np.maximum(sd, 1) if self._traits.is_integer.any() else sd)

    def _products(self) -> Products:
        products = Products.of(self._coordinates, self._bounds_of_coordinates)
        if not (self._sample and products):
            return products
        products = products.with_sds(self._thinned, self._thinned_points)
        if not self._is_of_draws:
            return products
        errors = products.standard_errors(self._sample, self._points)
        errors *= self._variances_of_fresh_draws[1]
        return replace(products, standard_error=errors, is_rough=self._is_rough)

    def _logs_of_scales(self, sample: WeightedSample) -> Iterator[Functions]:
        """The neck of a funnel hardly moves the mean of an sd, and is all in its logarithm."""
        if not len(index := positive_scales(self._truth)):
            return
        least = sample.theta[:, index].min(axis=0)

        def logs(points: Points, at: slice) -> np.ndarray:
            """A draw that has been rounded to zero counts as the least that the reference saw."""
            return np.log(np.maximum(points.theta[:, index[at]], least[at]))

        true, bounds = logs(self._points, slice(None)), self._bounds[index]
        mean, sd = sample.weights @ true, sample.sd(true)
        means = Functions("mean", self._labels("mean of log", index), logs, mean, sd, bounds * sd)
        spreads = self._squares(
            "spread",
            self._labels("spread of log", index),
            lambda points, at: np.square((logs(points, at) - mean[at]) / sd[at]),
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
                mean=mean,
                sd=sd,
                bound=self._bounds[~self._truth.is_added].max() * sd,
                standard_error=standard_error,
                is_rough=self._is_rough,
            )

    def _with_noise(self, moments: Functions) -> Functions:
        """Add the random error of a reference of draws."""
        if not (self._sample and self._is_of_draws):
            return moments
        if (errors := self._truth.standard_errors) is None:
            return self._on_sample(moments)
        if moments.parameters is None:
            return replace(self._on_sample(moments), mean=moments.mean)
        of_means, of_sds = errors[:, moments.parameters]
        noise = 2 * of_sds if moments.is_variance else of_means * moments.unit
        return replace(moments, standard_error=noise)

    def _on_sample(self, functions: Functions) -> Functions:
        assert self._sample is not None
        return replace(functions.on_sample(self._sample, self._points), is_rough=self._is_rough)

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

    def _labels(self, prefix: str, index: np.ndarray) -> list[str]:
        return [f"{prefix} {self._truth.layout.names[i]}" for i in index]
