"""The density of a model that is written in NumPy, for a reference that shares no PyMC code."""

import numpy as np

from bayesgauge.numerics.differences import Differences
from bayesgauge.targets.density import Density
from bayesgauge_models.base import Model


class NumPyDensity(Density):
    model: Model

    def __init__(self, model: Model) -> None:
        self.model, self.to_textbook = model, model.conditioning()
        self.start = np.zeros(model.layout.size)
        # Derivatives only place the nodes of a rule, so their error costs time and never accuracy.
        self._differences = Differences(self.values, np.eye(self.size))

    @property
    def data_size(self) -> int:
        return sum(each.values.size for each in self.model.observed())

    def values(self, positions: np.ndarray) -> np.ndarray:
        model, free = self.model, self.to_textbook(positions)
        with np.errstate(all="ignore"):
            values = model.log_joint(model.constrain(free)) + model.log_jacobian(free)
        return np.where(values < np.inf, values + self.to_textbook.log_determinant, -np.inf)

    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        return self._differences.value_and_gradient(position)

    def derivatives(self, position: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        return self._differences.derivatives(position)
