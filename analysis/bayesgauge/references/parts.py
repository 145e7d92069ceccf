"""What a strategy finds out about a posterior: what every reference has, and what some lack."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.numerics.whitening import Whitening
from bayesgauge_models.core.batches import batches
from bayesgauge_models.core.capabilities import HasGuards
from bayesgauge_models.core.distributions import Marginal, Predictive
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.predictor import Predictor
from bayesgauge_models.core.snapshot import Snapshot

_COMPONENTS_OF_A_PREDICTION = 1024  # a typical number, by which rows are put in batches
DEFAULT_SECONDS, DEFAULT_ERROR = 300.0, 0.05
# An integral's error is a bound and not noise, so it must be well inside a check's tolerance.
WORST_USEFUL_ERROR = 0.02
# The error of an sd grows as the root of the kurtosis, and past this it rests on a few points.
MOST_KURTOSIS = 150.0

type OfPoints = Callable[[np.ndarray], np.ndarray]  # a function of theta
type Quantity = Callable[[Mapping[str, np.ndarray]], ArrayLike]
type Method = Literal["auto", "sampling"]
METHODS: tuple[Method, ...] = ("auto", "sampling")


@dataclass(frozen=True)
class Request:
    accuracy: float | None = None  # the largest error to accept, in posterior sds
    needs_moments: bool = True  # a comparison needs only the evidence, and draws
    derived: tuple[str, ...] = ()  # variables that are wanted beside the parameters
    progressbar: bool = True
    reported: tuple[str, ...] = ()  # the variables whose errors count, if not all
    method: Method = "auto"
    max_seconds: float = DEFAULT_SECONDS
    was_postponed: bool = False  # and so this is the strategy's last chance
    leads: tuple[np.ndarray, ...] = ()  # positions at which earlier strategies saw mass

    @property
    def may_postpone(self) -> bool:
        """Whether sampling would serve: it is slow to be exact, and may lack an evidence."""
        is_exacting = self.accuracy is not None and self.accuracy < WORST_USEFUL_ERROR
        return self.needs_moments and not (is_exacting or self.was_postponed)


@dataclass(frozen=True, eq=False, kw_only=True)
class Parts:
    """``theta`` is (points, parameters). A part that a reference lacks is None.

    Its functions may be closures, which only cloudpickle can take.
    """

    layout: Layout
    method: str
    mean: np.ndarray
    sd: np.ndarray
    cov: np.ndarray | None = None  # left out where it would be too large
    errors: np.ndarray  # for each parameter, a bound on the error of its mean and sd, in sds
    tail_index: np.ndarray  # for each parameter, moments of lower order than this are known
    error_in_any_direction: float = np.inf  # the same bound for any linear combination
    log_evidence: float = np.nan
    log_evidence_error: float = np.nan
    notes: tuple[str, ...] = ()
    evidence_notes: tuple[str, ...] = ()  # those of ``notes`` that a comparison repeats
    is_scale: np.ndarray | None = None  # for each parameter of a multilevel model
    has_correlations: bool = True
    has_exact_marginals: bool = False
    # Set if the moments are those of ``sample``, whose error is random: the bias to allow too.
    allowed_bias: float | None = None
    # (2, parameters), in sds: of each mean and sd, if they come from more draws than ``sample``.
    standard_errors: np.ndarray | None = None

    model: Snapshot | None = None
    marginal: Callable[[int], Marginal] | None = None
    # Weighted points, which give the true value of any expectation. They are made on demand.
    sample: Callable[[], WeightedSample] | None = None
    draw: Callable[[int, np.random.Generator], np.ndarray] | None = None
    log_density: OfPoints | None = None  # up to a constant
    # Whitening by the model's own means, where ``cov`` may be too ill-conditioned to invert.
    whiten: OfPoints | None = None
    predictive: Callable[[Predictor, bool], Predictive] | None = None

    whole: Parts | None = None  # the posterior as it was computed, if this is taken from it
    # The variables that were computed afterwards from its points, and the functions of those that
    # are the user's quantities. A file holds no function.
    added: tuple[str, ...] = ()
    quantities: Mapping[str, Quantity | None] = field(default_factory=dict)

    @property
    def varies(self) -> np.ndarray:
        """False for a constant, such as a zero in a Cholesky factor."""
        return self.sd != 0

    @property
    def is_of_whole_model(self) -> bool:
        """Whether ``theta`` is as the model takes it, which after ``var_names`` it may not be."""
        return self.model is not None and self.model.layout.names == self.layout.names

    @property
    def holds_model(self) -> bool:
        """Whether ``theta`` has all the model's parameters, in any order and among any others."""
        return self.model is not None and {*self.model.layout.names} <= {*self.layout.names}

    @property
    def is_added(self) -> np.ndarray:
        return np.array([owner.partition("[")[0] in self.added for owner in self.layout.owners])

    @property
    def variables_of_model(self) -> list[str]:
        """All of them, whether or not they are in ``layout``."""
        own = [*self.model.layout.columns, *self.model.derived.names] if self.model else []
        return [*own, *self.quantities]

    @cached_property
    def whitening(self) -> Whitening:
        """Uncorrelated coordinates of the parameters whose squares have a variance."""
        assert self.cov is not None, "it is asked for only of a reference that has correlations"
        usable = self.varies & (self.tail_index > 4) & ~self.is_added
        return Whitening.of(self.mean, self.cov, usable, self.whiten)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return (*levels.shape, parameters). A quantity of whole numbers is not smoothed."""
        assert self.marginal is not None
        found = np.stack([self.marginal(i).ppf(levels) for i in range(self.layout.size)], axis=-1)
        if self.added and self.sample:
            sample = self.sample()
            for index in np.flatnonzero(self.is_added):
                if ((values := sample.theta[:, index]) == values.round()).all():
                    found[..., index] = np.quantile(
                        values, levels, weights=sample.weights, method="inverted_cdf"
                    )
        return found

    def predictives(self, predictor: Predictor, noise: bool) -> Iterator[Predictive]:
        """Yield the predictive distributions of one batch of rows after another."""
        assert self.predictive is not None, "a model that predicts has a reference that does"
        for rows in batches(len(predictor), cells_each=_COMPONENTS_OF_A_PREDICTION):
            yield self.predictive(predictor[rows], noise)

    def require_model(self) -> Snapshot:
        if self.model is None:
            raise ValueError(
                "This needs the model, and the reference has none: it was supplied, or its model "
                "was code and so was not stored. Call bg.reference on the model."
            )
        return self.model

    def require_drawable(self) -> None:
        if isinstance(self.model, HasGuards):
            self.model.require_drawable()

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.draw is None:
            raise ValueError(
                "This reference cannot give draws: it has only moments and quantiles. Call "
                "bg.reference on the model."
            )
        self.require_drawable()
        return self.draw(count, rng)
