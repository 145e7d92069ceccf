"""All that analysis asks of a model. docs/architecture.md says which members to write.

``theta`` is (points, parameters) throughout, on the variables' own scales and in the order of
``layout``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self
from urllib.parse import quote

import numpy as np

from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import Table
from bayesgauge_models.core.distributions import Marginal, Predictive
from bayesgauge_models.core.layout import Layout, Variable

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

    from bayesgauge_models.core.predictor import Predictor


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


class Record(NamedTuple):
    """A model as it is stored: facts that JSON can hold, and groups of arrays."""

    facts: dict[str, Any]
    groups: dict[str, xr.Dataset]


class Snapshot(ABC):
    """A model that cannot change. A ``Model`` is one already; an adapter takes one of any other.

    A member that returns None by default offers a short cut, and analysis does without it.
    """

    has_proper_prior = True
    has_known_data = True  # or else nothing is known but the density
    preparation: tuple[str, ...] = ()  # what was done to the data beforehand, one sentence each

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The variables, their dimensions and their labels."""

    @property
    def source(self) -> object:
        """What the user passed, to be handed back in results."""
        return self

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

    # Parameters

    @property
    @abstractmethod
    def unconstrained_names(self) -> list[str]:
        """The names of the parameters once their bounds are transformed away, as PyMC does."""

    @abstractmethod
    def constrain(self, unconstrained: np.ndarray) -> np.ndarray:
        """Map (..., unconstrained parameters) to (..., parameters)."""

    @abstractmethod
    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        """Undo ``constrain``."""

    @abstractmethod
    def prior_center(self) -> np.ndarray:
        """Return a typical unconstrained point under the prior."""

    def conditioning(self) -> Affine:
        """Return the map from well-scaled coordinates to the unconstrained parameters."""
        return Affine.identity(len(self.unconstrained_names))

    @property
    def derived_names(self) -> list[str]:
        """Variables that are functions of the parameters, such as PyMC's Deterministics."""
        return []

    @property
    def derived_with_jumps(self) -> list[str]:
        """Those of ``derived_names`` that may have a jump or a corner, which defeats quadrature."""
        return []

    def derived_variables(self, names: tuple[str, ...]) -> tuple[Variable, ...]:
        """Return the dimensions and labels of some of ``derived_names``."""
        return ()

    def derive(self, unconstrained: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        """Map (..., unconstrained parameters) to the elements of those variables, in turn."""
        return unconstrained[..., :0]

    @property
    def is_multilevel(self) -> bool:
        """Whether the spread of some vector of parameters is itself a parameter."""
        return False

    @property
    def may_be_scale(self) -> np.ndarray:
        """For each unconstrained parameter, whether it is declared as an sd or the like is."""
        return np.zeros(len(self.unconstrained_names), dtype=bool)

    @property
    def covariance_factors(self) -> list[np.ndarray]:
        """The unconstrained indices of each Cholesky factor: by rows, with a log diagonal."""
        return []

    # Data

    @abstractmethod
    def observed(self) -> list[Observed]:
        """Return what the likelihood is a probability or density of."""

    @abstractmethod
    def pointwise_log_likelihood(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each observation's log likelihood, in batches of shape (points, observations)."""

    @abstractmethod
    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, parameters), or raise ``NotImplementedError`` if there is no way to."""

    @abstractmethod
    def replicate(self, rng: np.random.Generator) -> tuple[np.ndarray, Self]:
        """Return parameters from the prior, and this model with outcomes drawn given them."""

    def draw_outcomes(self, theta: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Return new values of each ``observed`` variable given one point, if there is a way to."""
        return []

    def predictor(self, X: Table | None = None) -> Predictor:
        """Return what parameters predict at the rows of ``X``, or at the fitted rows."""
        raise ValueError(
            "Predictions need one of the built-in models. For your own PyMC model, use "
            "pm.sample_posterior_predictive."
        )

    # Evidence

    @property
    def log_prior_mass(self) -> float:
        """The log integral of the prior as g holds it, or NaN if that has no closed form."""
        return 0.0 if self.has_proper_prior else np.nan

    def prior_alone(self) -> Snapshot:
        """Return a model whose g has that integral, or raise ``ValueError`` to say why not."""
        raise ValueError("The prior cannot be told from the likelihood.")

    @property
    def unlisted_rows(self) -> int | None:
        """How many rows the likelihood may have beyond ``observed``. None if that is all of it."""
        return None

    def point_masses(self, typical: Callable[[], np.ndarray]) -> list[np.ndarray | bool]:
        """For each ``observed`` variable, which values have a probability and not a density.

        ``typical`` gives a few points of the posterior, if they are needed.
        """
        return [each.is_discrete for each in self.observed()]

    # Short cuts

    def declaration(self) -> Declaration | None:
        """Return a form for methods to run on, which compiles once for all data sets."""
        return None

    def closed_form(self) -> ClosedForm | None:
        """Return the exact posterior."""
        return None

    def peak(self) -> np.ndarray | None:
        """Return the MAP estimate, shape (parameters,)."""
        return None

    def laplace_log_evidence(self) -> float | None:
        """Return what ``bg.laplace`` would, without compiling."""
        return None

    def exact_leave_one_out(self) -> np.ndarray | None:
        """Return log p(yᵢ | the other rows) for each row."""
        return None

    # Words

    def describe(self) -> list[str]:
        """Return a sentence each on the model and its prior, if they can be put so briefly."""
        return []

    def facts(self) -> dict[str, object]:
        """Return the description as the command line's JSON gives it."""
        return {}

    @property
    def notes(self) -> tuple[str, ...]:
        """What in the data makes the posterior unusual, one sentence each."""
        return ()

    @property
    def evidence_notes(self) -> tuple[str, ...]:
        """Why g may not be a normalised prior times a likelihood, one sentence each."""
        return ()

    @property
    def centred_variables(self) -> list[str]:
        """The variables whose priors depend on other parameters."""
        return []

    def prior_conflict(self) -> str | None:
        """Return a warning, if the prior keeps the model from fitting the data."""
        return None

    # Refusals

    def require_drawable(self) -> None:
        """Raise ``ValueError`` if float64 cannot hold draws from the posterior."""

    def require_integrable(self) -> None:
        """Raise ``ValueError`` if the posterior is not a density of the unconstrained values."""

    def require_simulable(self) -> None:
        """Raise ``ValueError`` if ``replicate`` would not follow the model's own density."""

    def require_own_draws(self, attrs: Mapping[Hashable, object], names: Collection[str]) -> None:
        """Raise ``ValueError`` if draws with these attributes and variables are not its own."""

    def record(self) -> Record:
        """Return what is stored. Code is not, so by default a model loads as its description."""
        import xarray as xr

        observed = xr.Dataset()
        for label, values, *_ in self.observed():
            name = stored_name(label)
            observed[name] = [f"{name}_dim_{axis}" for axis in range(values.ndim)], values
        # The type is named for the first models that were stored this way.
        text = "\n".join(self.describe() or [str(self)])
        return Record(
            {"type": "pymc", "text": text, "preparation": self.preparation},
            {"observed_data": observed},
        )


def stored_name(label: object) -> str:
    """Percent-encode a label, since a name in netCDF may not hold a slash or be a dot."""
    return quote(str(label), safe="").replace(".", "%2E") or "%"
