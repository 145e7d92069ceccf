"""What a model is to analysis: named variables, and a density of their unconstrained values.

A front end must write ``layout`` and ``unconstrained_log_density``. Whatever else it can do, it
says by inheriting from the classes of ``capabilities.py``.

``theta`` is (points, parameters) throughout, on the variables' own scales and in the order of
``layout``. ``unconstrained`` is the same with the bounds transformed away.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import quote

import numpy as np

from bayesgauge_models.core.derived import Derived
from bayesgauge_models.core.layout import Layout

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

    @property
    def derived(self) -> Derived:
        """Functions of the parameters. By default there are none."""
        return Derived()

    # For results

    @property
    def source(self) -> object:
        """What the user passed, to be handed back."""
        return self

    def describe(self) -> list[str]:
        """Return a sentence each on the model and its prior, if they can be put so briefly."""
        return []

    def record(self) -> Record:
        """Return what is stored. Code is not, so by default a model loads as its description."""
        # The type is named for the first models that were stored this way.
        return Record({"type": "pymc", "text": "\n".join(self.describe() or [str(self)])}, {})


def stored_name(label: object) -> str:
    """Percent-encode a label, since a name in netCDF may not hold a slash or be a dot."""
    return quote(str(label), safe="").replace(".", "%2E") or "%"
