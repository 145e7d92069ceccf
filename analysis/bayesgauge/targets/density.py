"""The one view of a posterior that methods, references and checks have."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from bayesgauge_models.affine import Affine
from bayesgauge_models.snapshot import Snapshot


class Density(ABC):
    """log g of a *position*: a flat, unconstrained vector, well scaled if the model knows how.

    The Jacobian is included, so the density integrates to the evidence.

    Attributes
    ----------
    model : Snapshot
        It has the names and the layout, and constrains and unconstrains.
    start : (size,)
    to_textbook : Affine
        From positions to the unconstrained parameters of the model as it was declared.
    """

    model: Snapshot
    start: np.ndarray
    to_textbook: Affine

    @property
    def size(self) -> int:
        return len(self.start)

    @property
    @abstractmethod
    def data_size(self) -> int:
        """How many numbers an evaluation reads, as a measure of its cost."""

    @abstractmethod
    def values(self, positions: np.ndarray) -> np.ndarray:
        """Return log g at (points, size). Where it is undefined, the result is minus infinity."""

    @abstractmethod
    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]: ...

    @abstractmethod
    def derivatives(self, position: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return log g, its gradient and its Hessian."""

    def value(self, position: np.ndarray) -> float:
        return float(self.values(position[None])[0])

    def to_parameters(self, positions: np.ndarray) -> np.ndarray:
        """Map (..., size) to (..., parameters) on the variables' own scales."""
        return self.model.constrain(self.to_textbook(positions))

    def to_positions(self, theta: np.ndarray) -> np.ndarray:
        """Undo ``to_parameters``."""
        return self.to_textbook.inverse(self.model.unconstrain(theta))
