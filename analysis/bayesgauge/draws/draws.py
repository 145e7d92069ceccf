"""Draws in one array, and what they say of any function of the parameters."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge.draws.copies import Copies
from bayesgauge.draws.series import ess_of_mean
from bayesgauge.draws.weights import kish_size
from bayesgauge.support.threads import map_on_threads
from bayesgauge_models.core.batches import batches
from bayesgauge_models.core.layout import Layout

if TYPE_CHECKING:
    import xarray as xr

_ROUNDING = 8 * np.finfo(float).eps
_LEAST_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class Draws:
    """``theta`` is (chain, draw, parameter). ``values`` are always (count, functions).

    An ensemble's walkers move together, so they are not chains. They are folded into the draw
    axis, ``walkers`` consecutive entries to a step.
    """

    theta: np.ndarray
    layout: Layout
    tree: xr.DataTree  # all that the sampler handed over, with a group named posterior
    walkers: int = 1
    log_weights: np.ndarray | None = None  # (chain, draw), unnormalised
    name_of_weights: str | None = None
    clump_size: float = 1.0  # how many near copies each distinct draw is known to stand among

    @property
    def chains(self) -> int:
        return len(self.theta)

    @property
    def count(self) -> int:
        return self.theta.shape[0] * self.theta.shape[1]

    @property
    def flat(self) -> np.ndarray:
        """The parameters as (count, parameters), one chain after another."""
        return self.theta.reshape(self.count, -1)

    @property
    def paths(self) -> np.ndarray:
        """The parameters as (chain, step, walker, parameter)."""
        return self.theta.reshape(self.chains, -1, self.walkers, self.layout.size)

    @cached_property
    def weights(self) -> np.ndarray | None:
        """(count,), summing to one."""
        return None if self.log_weights is None else special.softmax(self.log_weights.ravel())

    @property
    def shares(self) -> np.ndarray:
        """The same, for draws of equal weight too."""
        return np.full(self.count, 1 / self.count) if self.weights is None else self.weights

    @property
    def posterior(self) -> xr.Dataset:
        return self.tree["posterior"].to_dataset()

    @property
    def attrs(self) -> Mapping[Hashable, Any]:
        return self.posterior.attrs

    @property
    def are_of_prior(self) -> bool:
        return self.attrs.get("group") == "prior"

    @property
    def divergences(self) -> int | None:
        stats = self.tree.children.get("sample_stats")
        return int(stats["diverging"].sum()) if stats and "diverging" in stats else None

    def weighted(self, name: str, log_weights: np.ndarray) -> Draws:
        """A draw of no weight may be impossible or NaN, so the heaviest stands in for it."""
        heaviest = self.flat[np.argmax(log_weights)]
        theta = np.where((log_weights == -np.inf)[..., None], heaviest, self.theta)
        return replace(self, theta=theta, log_weights=log_weights, name_of_weights=name)

    def resampled(self) -> np.ndarray:
        """Return ``flat``, with each draw repeated about as often as its weight says."""
        if self.weights is None:
            return self.flat
        levels = (np.arange(self.count) + 0.5) / self.count
        return self.flat[np.searchsorted(self.weights.cumsum(), levels)]

    def thinned(self) -> np.ndarray:
        """Return ``flat``, less light draws dropped at random, so that the rest weigh alike."""
        if self.weights is None:
            return self.flat
        typical = self.weights @ self.weights
        return self.flat[np.random.default_rng(0).random(self.count) * typical < self.weights]

    def require_unweighted(self, purpose: str) -> None:
        if self.log_weights is not None:
            raise ValueError(
                f"The draws come with weights, in {self.name_of_weights!r}, and {purpose} needs "
                "draws of equal weight. If those are not weights, drop them."
            )

    def by_walker(self, label: Callable[[np.ndarray], xr.Dataset]) -> xr.Dataset:
        """Apply ``label`` to ``theta``, giving an ensemble its ``walker`` axis again."""
        import xarray as xr

        if self.walkers == 1:
            return label(self.theta)
        each = [label(self.theta[:, walker :: self.walkers]) for walker in range(self.walkers)]
        return xr.concat(each, "walker").transpose("chain", "draw", "walker", ...)

    def chain(self, index: int) -> Draws:
        log_weights = None if self.log_weights is None else self.log_weights[[index]]
        return replace(self, theta=self.theta[[index]], log_weights=log_weights, clump_size=1.0)

    def by_parameter(self, statistic: Callable[[np.ndarray], ArrayLike]) -> np.ndarray:
        """Apply it to a few columns at a time: copies of all the draws would fill the memory."""
        columns = batches(self.layout.size, self.count, least=_LEAST_COLUMNS)
        return np.hstack(map_on_threads(lambda at: statistic(self.flat[:, at]), columns))

    @cached_property
    def effective_sizes_of_parameters(self) -> np.ndarray:
        return self.by_parameter(self.effective_sizes)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=0, weights=self.weights)

    def sd(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(self.mean(np.square(values - self.mean(values))))

    def quantile(self, values: np.ndarray, q: ArrayLike) -> np.ndarray:
        if self.weights is None:
            return np.quantile(values, np.asarray(q), axis=0)
        return np.quantile(values, np.asarray(q), 0, weights=self.weights, method="inverted_cdf")

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """Columns of unit sd, whatever their size. One that varies only by rounding is zero."""
        least, mean, most = values.min(axis=0), self.mean(values), values.max(axis=0)
        varies = most - least > _ROUNDING * np.maximum(-least, most)
        # They are first brought to a size of 1, so that no square underflows or overflows.
        centred = (values - mean) / np.where(varies, np.maximum(most - mean, mean - least), np.inf)
        centred /= np.where(varies, self.sd(centred), 1.0)
        return centred

    def effective_sizes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ESS of each function's mean, and of the series that it was estimated from.

        The series is the one whose plain mean is the estimate: weighted, and averaged over the
        walkers at each step. Without weights, walkers or copies, the two are equal.
        """
        terms = self.standardised(values).T
        if self.weights is not None:
            terms = terms * self.weights * self.count
        series = terms.reshape(len(terms), self.chains, -1, self.walkers).mean(axis=-1)
        of_series = ess_of_mean(series)
        variance = series.var(axis=(1, 2))
        ess = of_series / np.where(variance > 0, variance, 1 / self.walkers)
        if self.copies.are_scattered:
            # Copies may gather where the function is large, as resampling by weight makes them.
            own = self.copies.scattered_covariance(terms.T / self.count)
            ess = 1 / (1 / ess + np.maximum(own, self._chance_of_scattered_copies))
            of_series = np.minimum(of_series, ess)
        elif self.weights is None and self.clump_size == 1:
            return ess, of_series
        most, most_of_squares = self._kish_sizes
        return np.minimum(ess, most), np.minimum(of_series, most_of_squares)

    def without_copies(self, ess: np.ndarray) -> np.ndarray:
        """Correct an ESS that knows only the autocorrelation."""
        if not self.has_copies:
            return ess
        return np.minimum(1 / (1 / ess + self._chance_of_scattered_copies), self.independent_count)

    @property
    def has_copies(self) -> bool:
        """Whether there are any that the autocorrelation would miss."""
        return self.copies.are_scattered or self.clump_size > 1

    @property
    def independent_count(self) -> float:
        """What the draws would be worth if their order did not matter."""
        return self._kish_sizes[0]

    @cached_property
    def copies(self) -> Copies:
        return Copies.find(self.paths)

    @cached_property
    def _chance_of_scattered_copies(self) -> float:
        return float(self.copies.scattered_covariance(self.shares))

    @cached_property
    def _kish_sizes(self) -> tuple[float, float]:
        """Of the weights and of their squares, with copies and near copies as one draw.

        A variance is estimated by the squares of the weights, which are less even still.
        """
        merged = self.copies.points @ self.shares
        return kish_size(merged) / self.clump_size, kish_size(merged**2) / self.clump_size


def log_evidence_estimates(tree: xr.DataTree) -> np.ndarray | None:
    """Return a method's own log evidence: one exact figure (), or noisy ones (chain,).

    It is ``fit["log_evidence"]``, or what ``pm.sample_smc`` records.
    """
    if "log_evidence" in tree.children.get("fit", ()):
        return np.asarray(tree["fit"]["log_evidence"])
    if "log_marginal_likelihood" not in tree.children.get("sample_stats", ()):
        return None
    # It is NaN at every stage but each chain's last, and chains differ in their number of stages.
    stages = np.hstack([*np.asarray(tree["sample_stats"]["log_marginal_likelihood"]).ravel()])
    return stages[np.isfinite(stages.astype(float))].astype(float)
