"""The density of a model that is written in NumPy, for a reference that shares no PyMC code."""

import numpy as np

from bayesgauge.targets.density import Density
from bayesgauge_models.base import Model

# Steps for central differences, in well-scaled coordinates. Derivatives only place the nodes
# of a rule, so their error costs time and never accuracy.
_GRADIENT_STEP, _HESSIAN_STEP = 1e-4, 1e-3


class NumPyDensity(Density):
    model: Model

    def __init__(self, model: Model) -> None:
        self.model, self.to_textbook = model, model.conditioning()
        self.start = np.zeros(model.layout.size)

    @property
    def data_size(self) -> int:
        return sum(each.values.size for each in self.model.observed())

    def values(self, positions: np.ndarray) -> np.ndarray:
        model, free = self.model, self.to_textbook(positions)
        with np.errstate(all="ignore"):
            values = model.log_joint(model.constrain(free)) + model.log_jacobian(free)
        return np.where(values < np.inf, values + self.to_textbook.log_determinant, -np.inf)

    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        steps = _GRADIENT_STEP * np.eye(self.size)
        values = self.values(np.vstack([position, position + steps, position - steps]))
        ahead, behind = np.split(values[1:], 2)
        with np.errstate(all="ignore"):
            return float(values[0]), (ahead - behind) / (2 * _GRADIENT_STEP)

    def derivatives(self, position: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        ahead, behind = (
            np.array([self.value_and_gradient(position + step)[1] for step in steps])
            for steps in _HESSIAN_STEP * np.array([np.eye(self.size), -np.eye(self.size)])
        )
        with np.errstate(all="ignore"):
            hessian = (ahead - behind) / (2 * _HESSIAN_STEP)
            return *self.value_and_gradient(position), (hessian + hessian.T) / 2
