"""What some models can do beyond giving a density. Analysis asks by ``isinstance``.

A method that returns None by default offers a short cut, and analysis does without it.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np

from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import Table
from bayesgauge_models.core.distributions import Marginal, Predictive
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.predictor import Predictor
from bayesgauge_models.core.snapshot import Record, Snapshot, stored_name

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


class ClosedForm(Protocol):
    """A posterior known exactly."""

    method: str
    mean: np.ndarray
    cov: np.ndarray
    log_evidence: float
    error: float
    log_evidence_error: float
    tail_index: np.ndarray  # for each parameter, moments of lower order than this are finite

    def marginal(self, index: int) -> Marginal: ...

    def from_uniform(self, cube: np.ndarray) -> np.ndarray:
        """Map uniform points of the unit cube to posterior draws."""

    def whiten(self, theta: np.ndarray) -> np.ndarray:
        """Linear combinations with mean 0, identity covariance and finite fourth moments."""

    def log_density(self, theta: np.ndarray) -> np.ndarray:
        """log g up to a constant, at a cost that does not grow with the data."""

    def predictive(self, predictor: Predictor, noise: bool) -> Predictive:
        """The distribution of a new outcome at each row, or without ``noise`` of its mean."""


@dataclass(frozen=True, eq=False)
class Declaration:
    """A PyMC model of the well-scaled coordinates, whose origin is a good starting point.

    Declarations of one ``family`` differ only in ``data``, so they share compiled code.
    """

    family: Hashable
    declare: Callable[[Mapping[str, np.ndarray]], pm.Model]
    data: Mapping[str, np.ndarray]
    faster_in_batches: bool = False


class Observed(NamedTuple):
    """One observed variable."""

    name: str
    values: np.ndarray
    is_discrete: bool | np.ndarray  # whether (or where) it has a probability, and not a density
    trials: np.ndarray | None = None  # for counts of successes


class HasData(Snapshot):
    """Its likelihood is known observation by observation."""

    @abstractmethod
    def observed(self) -> list[Observed]:
        """Return what the likelihood is a probability or density of."""

    @abstractmethod
    def pointwise_log_likelihood(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each observation's log likelihood, in batches of shape (points, observations)."""

    @property
    def unlisted_rows(self) -> int | None:
        """How many rows the likelihood may have beyond ``observed``. None if that is all of it."""
        return None

    def point_masses(self, typical: Callable[[], np.ndarray]) -> list[np.ndarray | bool]:
        """For each ``observed`` variable, which values have a probability and not a density.

        ``typical`` gives a few points of the posterior, if they are needed.
        """
        return [each.is_discrete for each in self.observed()]

    def exact_leave_one_out(self) -> np.ndarray | None:
        """Return log p(yᵢ | the other rows) for each row."""
        return None

    def record(self) -> Record:
        import xarray as xr

        observed = xr.Dataset()
        for label, values, *_ in self.observed():
            name = stored_name(label)
            observed[name] = [f"{name}_dim_{axis}" for axis in range(values.ndim)], values
        return Record(super().record().facts, {"observed_data": observed})


class CanSimulate(HasData):
    """It draws parameters from its prior, and data given them."""

    @abstractmethod
    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, parameters), or raise ``NotImplementedError`` if the prior gives none."""

    @abstractmethod
    def draw_outcomes(self, theta: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Return new values of each ``observed`` variable given one point, if there is a way to."""

    @abstractmethod
    def replicate(self, rng: np.random.Generator) -> tuple[np.ndarray, Self]:
        """Return parameters from the prior, and this model with outcomes drawn given them."""

    def require_simulable(self) -> None:
        """Raise ``ValueError`` if ``replicate`` would not follow the model's own density."""


class HasPrior(Snapshot):
    """It knows how its prior is normalised. For any other model, the evidence is just ∫ g."""

    has_proper_prior: bool | None = True  # None if it cannot tell

    @property
    def log_prior_mass(self) -> float:
        """The log integral of the prior as g holds it, or NaN if that has no closed form."""
        return 0.0 if self.has_proper_prior else np.nan

    def prior_alone(self) -> Snapshot:
        """Return a model whose g has that integral, or raise ``ValueError`` to say why not."""
        raise ValueError("The prior cannot be told from the likelihood.")

    def prior_conflict(self) -> str | None:
        """Return a warning, if the prior keeps the model from fitting the data."""
        return None

    @property
    def evidence_notes(self) -> tuple[str, ...]:
        """Why g may not be a normalised prior times a likelihood, one sentence each."""
        return ()


class HasScales(Snapshot):
    """It can tell which of its parameters set the spread of others."""

    @property
    @abstractmethod
    def is_multilevel(self) -> bool:
        """Whether the spread of some vector of parameters is itself a parameter."""

    @property
    @abstractmethod
    def centred_variables(self) -> list[str]:
        """The variables whose priors depend on other parameters."""

    @property
    @abstractmethod
    def may_be_scale(self) -> np.ndarray:
        """For each unconstrained parameter, whether it is declared as an sd or the like is."""

    @property
    def covariance_factors(self) -> list[np.ndarray]:
        """The unconstrained indices of each Cholesky factor: by rows, with a log diagonal."""
        return []


class HasDiscrete(Snapshot):
    """Some of its variables are discrete. References integrate the others, and then add those."""

    @property
    @abstractmethod
    def continuous(self) -> Snapshot:
        """The model with them summed out. Below, ``theta`` holds its parameters."""

    @property
    @abstractmethod
    def discrete(self) -> Layout: ...

    @abstractmethod
    def given(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return (3, points, discrete): given each point, a draw, the mean and the variance."""

    @abstractmethod
    def require_whole_sum(self, theta: np.ndarray) -> None:
        """Raise ``ValueError`` if the sum leaves something out at these draws of the posterior."""


class HasPyMCForm(Snapshot):
    """PyMC's steps and samplers can run on it."""

    @abstractmethod
    def to_pymc(self) -> pm.Model:
        """Return the PyMC model, declared as a textbook would.

        >>> bg.BetaBinomial(6, 9).to_pymc().free_RVs
        [p]
        """

    @property
    def names_in_pymc(self) -> list[str]:
        """For each variable of ``layout``, the free variable of that model which it comes from."""
        return list(self.layout.columns)

    def declaration(self) -> Declaration | None:
        """Return a form for methods to run on, which compiles once for all data sets."""
        return None


class HasClosedForm(Snapshot):
    """It may know answers that would otherwise be searched or integrated for."""

    def closed_form(self) -> ClosedForm | None:
        """Return the exact posterior."""
        return None

    def peak(self) -> np.ndarray | None:
        """Return the MAP estimate, shape (parameters,)."""
        return None

    def laplace_log_evidence(self) -> float | None:
        """Return what ``bg.laplace`` would, without compiling."""
        return None


class CanPredict(Snapshot):
    """It maps parameters to a curve at new rows."""

    @abstractmethod
    def predictor(self, X: Table | None = None) -> Predictor:
        """Return what parameters predict at the rows of ``X``, or at the fitted rows."""


class IsConditioned(Snapshot):
    """It knows coordinates in which its posterior is well scaled."""

    @abstractmethod
    def conditioning(self) -> Affine:
        """Return the map from those to the unconstrained parameters."""


class HasFacts(Snapshot):
    """It was built from a table, of which results have more to say."""

    preparation: tuple[str, ...] = ()  # what was done to the data beforehand, one sentence each

    @abstractmethod
    def facts(self) -> dict[str, object]:
        """Return the description as the command line's JSON gives it."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What in the data makes the posterior unusual, one sentence each."""
        return ()


class HasGuards(Snapshot):
    """It knows of ways in which work on it would go wrong unseen, and raises ``ValueError``."""

    def require_drawable(self) -> None:
        """Refuse if float64 cannot hold draws from the posterior."""

    def require_integrable(self) -> None:
        """Refuse if the posterior is not a density of the unconstrained values."""

    def require_own_draws(self, tree: xr.DataTree) -> None:
        """Refuse draws that show themselves to be of another model."""


def is_multilevel(model: Snapshot) -> bool:
    return isinstance(model, HasScales) and model.is_multilevel


def centred_variables(model: Snapshot | None) -> list[str]:
    return model.centred_variables if isinstance(model, HasScales) else []


def conditioning(model: Snapshot) -> Affine:
    if isinstance(model, IsConditioned):
        return model.conditioning()
    return Affine.identity(len(model.unconstrained_names))


def predictor_of(model: Snapshot, X: Table | None = None) -> Predictor:
    if not isinstance(model, CanPredict):
        raise ValueError(
            "Predictions need one of the built-in models. For your own PyMC model, use "
            "pm.sample_posterior_predictive."
        )
    return model.predictor(X)


def pymc_form(model: Snapshot) -> HasPyMCForm:
    if not isinstance(model, HasPyMCForm):
        raise ValueError(
            f"A {type(model).__name__} has no PyMC model, so PyMC's steps and samplers cannot run "
            "on it. Use bayesgauge's methods, emcee, or a function of the Target."
        )
    return model


def simulator(model: Snapshot) -> CanSimulate:
    """Return the model, if what it simulates follows its density. Otherwise say why not."""
    if not isinstance(model, CanSimulate):
        raise ValueError(
            f"sbc simulates from the model, and a {type(model).__name__} cannot. Use bg.check."
        )
    model.require_simulable()
    return model
