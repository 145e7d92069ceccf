"""What a model is to analysis: named variables, and a density of their unconstrained values.

A front end must write ``layout`` and ``unconstrained_log_density``. Whatever else it can do, it
says by inheriting from the classes of ``capabilities.py``.

``theta`` is (points, parameters) throughout, on the variables' own scales and in the order of
``layout``. ``unconstrained`` is the same with the bounds transformed away.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import quote

import numpy as np

from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.layout import Layout, Variable

if TYPE_CHECKING:
    import xarray as xr


class Record(NamedTuple):
    """A model as it is stored: facts that JSON can hold, and groups of arrays."""

    facts: dict[str, Any]
    groups: dict[str, xr.Dataset]


class Snapshot(ABC):
    """A model that cannot change. A ``Model`` is one already; an adapter takes one of any other."""

    # The density

    # A gradient that is written by hand is held against differences before it is trusted.
    gradient_source: Literal["automatic", "by hand"] | None = None

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The variables, their dimensions and their labels."""

    @abstractmethod
    def unconstrained_log_density(self, unconstrained: np.ndarray) -> np.ndarray:
        """Return log g at (points, size), Jacobian included. NaN counts as no density."""

    def unconstrained_gradient(self, unconstrained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return that, and its gradient (points, size), if there is a ``gradient_source``."""
        raise ValueError(
            f"This needs the gradient, and the {type(self).__name__} has none. Give it gradient=, "
            "or use a method that needs only values, such as metropolis or laplace."
        )

    # Constraining. By default nothing is bounded.

    @property
    def unconstrained_names(self) -> list[str]:
        """The names of the parameters once their bounds are transformed away."""
        return self.layout.names

    def constrain(self, unconstrained: np.ndarray) -> np.ndarray:
        """Map (..., size) to (..., parameters)."""
        return unconstrained

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        """Undo ``constrain``."""
        return theta

    def log_jacobian(self, unconstrained: np.ndarray) -> np.ndarray | int:
        """Return the log Jacobian of ``constrain`` at (points, size)."""
        return 0

    def prior_center(self) -> np.ndarray:
        """Return an unconstrained point to start from: a typical one under the prior."""
        return np.zeros(len(self.unconstrained_names))

    def conditioning(self) -> Affine:
        """Return the map from well-scaled coordinates to the unconstrained parameters."""
        return Affine.identity(len(self.unconstrained_names))

    # Functions of the parameters, such as PyMC's Deterministics. By default there are none.

    @property
    def derived_names(self) -> list[str]:
        return []

    @property
    def derived_with_jumps(self) -> list[str]:
        """Those of ``derived_names`` that may have a jump or a corner, which defeats quadrature."""
        return self.derived_names

    def derived_variables(self, names: tuple[str, ...]) -> tuple[Variable, ...]:
        """Return the dimensions and labels of some of ``derived_names``."""
        return ()

    def derive(self, unconstrained: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        """Map (..., size) to the elements of those variables, in turn."""
        return unconstrained[..., :0]

    # What is known of its shape

    @property
    def is_multilevel(self) -> bool:
        """Whether the spread of some vector of parameters is itself a parameter."""
        return False

    @property
    def centred_variables(self) -> list[str]:
        """The variables whose priors depend on other parameters."""
        return []

    # Words

    preparation: tuple[str, ...] = ()  # what was done to the data beforehand, one sentence each

    @property
    def source(self) -> object:
        """What the user passed, to be handed back in results."""
        return self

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
        return ("The evidence is the integral of the function as written, normalised or not.",)

    def record(self) -> Record:
        """Return what is stored. Code is not, so by default a model loads as its description."""
        # The type is named for the first models that were stored this way.
        text = "\n".join(self.describe() or [str(self)])
        return Record({"type": "pymc", "text": text, "preparation": self.preparation}, {})

    # Refusals

    def require_drawable(self) -> None:
        """Raise ``ValueError`` if float64 cannot hold draws from the posterior."""

    def require_integrable(self) -> None:
        """Raise ``ValueError`` if the posterior is not a density of the unconstrained values."""

    def require_own_draws(self, attrs: Mapping[Hashable, object], names: Collection[str]) -> None:
        """Raise ``ValueError`` if draws with these attributes and variables are not its own."""

    def require_own_log_density(self, tree: xr.DataTree) -> None:
        """Raise ``ValueError`` if the log density that a sampler recorded is not this model's."""


def stored_name(label: object) -> str:
    """Percent-encode a label, since a name in netCDF may not hold a slash or be a dot."""
    return quote(str(label), safe="").replace(".", "%2E") or "%"
