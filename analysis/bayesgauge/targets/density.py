"""The one view of a posterior that methods, references and checks have."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesgauge.numerics.differences import hessian_from_gradients
from bayesgauge.targets.gradients import GradientCode
from bayesgauge.targets.stepwise import PythonCode, StepwiseCode
from bayesgauge.targets.timing import nanoseconds_a_point, planned_cost
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.batches import map_points
from bayesgauge_models.core.capabilities import CanSimulate, is_multilevel
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.limits import MAX_PYMC_PARAMETERS
from bayesgauge_models.core.snapshot import Snapshot

if TYPE_CHECKING:
    import pymc as pm

    from bayesgauge.targets.terms import Terms


type Derivatives = tuple[float, np.ndarray, np.ndarray]

# Nanoseconds, on one core of an AMD EPYC.
_COST_OF_A_POINT, _COST_OF_A_PARAMETER, _COST_OF_A_DATUM = 700, 40, 5
_SLOW = 1e5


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
    derived : tuple of str
        Derived variables that are wanted too. They follow the parameters in ``layout``.
    """

    model: Snapshot
    start: np.ndarray
    to_textbook: Affine
    has_gradient: bool  # of its own, and not only by differences
    derived: tuple[str, ...] = ()
    is_faster_in_batches: bool = False

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.model.layout.variables + self.model.derived.variables(self.derived))

    @cached_property
    def may_jump(self) -> np.ndarray:
        """For each quantity of ``layout``, whether it may have a jump or a corner."""
        names = self.model.derived.with_jumps if self.derived else []
        return np.array([owner in names for owner in self.layout.owners])

    @property
    def may_have_corners(self) -> bool:
        """Whether the user is seen to have written a maximum, a switch or the like into g."""
        return False

    @property
    def size(self) -> int:
        return len(self.start)

    @property
    def has_many_effects(self) -> bool:
        """Whether it is multilevel, and too large for a Hessian to be worth its cost."""
        return self.size > MAX_PYMC_PARAMETERS and is_multilevel(self.model)

    @property
    @abstractmethod
    def data_size(self) -> int:
        """How many numbers an evaluation reads."""

    @cached_property
    def cost(self) -> float:
        """Nanoseconds for one value."""
        nominal = _COST_OF_A_POINT + _COST_OF_A_PARAMETER * self.size
        return planned_cost(nominal + _COST_OF_A_DATUM * self.data_size, self._actual_cost())

    @property
    def is_slow_to_climb(self) -> bool:
        return self.cost > _SLOW

    def _actual_cost(self) -> float:
        return nanoseconds_a_point(self.values, self.start)

    @abstractmethod
    def values(self, positions: np.ndarray) -> np.ndarray:
        """Return log g at (points, size). Where it is undefined, the result is minus infinity."""

    @abstractmethod
    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]: ...

    @abstractmethod
    def derivatives(self, position: np.ndarray, jacobian: bool = True) -> Derivatives:
        """Return log g, its gradient and its Hessian. The peak without the Jacobian is the MAP."""

    def derivatives_by_gradients(self, position: np.ndarray) -> Derivatives:
        """The same with the Jacobian, and with the Hessian by differences of the gradient."""
        hessian = hessian_from_gradients(lambda at: self.value_and_gradient(at)[1], position)
        return *self.value_and_gradient(position), hessian

    def value_and_own_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The same by the model's gradient, or raise ``ValueError`` if it has none to trust."""
        return self.value_and_gradient(position)

    def stepwise(self, to_position: Affine) -> StepwiseCode:
        """Return x -> log g(to_position(x)), for loops that call it once a step."""
        return PythonCode(self.value, self.value_and_own_gradient, to_position, self.start)

    def in_jax(self) -> Callable[[np.ndarray], float]:
        """Return log g of a position, as a function that JAX can trace."""
        raise ValueError(f"JAX cannot trace a {type(self.model).__name__}. Use log_density.")

    def in_pymc(self) -> pm.Model | None:
        """Return the model whose unconstrained parameters are the positions, if there is one."""
        return None

    def gradient_code(self) -> GradientCode | None:
        """Return the gradient for one more thread to call, or None if it has only differences."""
        return None

    def terms(self) -> Terms | None:
        """Return the density term by term, if it can be had so."""
        return None

    def fault_at(self, position: np.ndarray, counts_underflow: bool) -> str | None:
        """Say how the formula fails at a point, or leaves the range of float64, if it does."""
        return None

    def name_of(self, coordinate: int) -> str:
        """The user's name for a coordinate of a position: ``sd``, and not ``sd_log__``."""
        return re.sub(r"_[^_]+__(?=\[|$)", "", self.model.unconstrained_names[coordinate])

    def value(self, position: np.ndarray) -> float:
        return float(self.values(position[None])[0])

    def prior_positions(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return up to ``count`` positions drawn from the prior: none, if it gives no draws."""
        if isinstance(self.model, CanSimulate):
            with suppress(NotImplementedError):
                positions = self.to_positions(self.model.draw_prior(count, rng))
                return positions[np.isfinite(positions).all(axis=1)]
        return np.empty((0, self.size))

    def to_parameters(self, positions: np.ndarray) -> np.ndarray:
        """Map (..., size) to (..., parameters) on the variables' own scales."""
        return map_points(self._to_parameters, positions)

    def _to_parameters(self, positions: np.ndarray) -> np.ndarray:
        free = self.to_textbook(positions)
        theta = self.model.constrain(free)
        if not self.derived:
            return theta
        return np.concatenate([theta, self.model.derived.values(free, self.derived)], axis=-1)

    def to_positions(self, theta: np.ndarray) -> np.ndarray:
        """Undo ``to_parameters``."""
        return self.to_textbook.inverse(
            self.model.unconstrain(theta[..., : self.model.layout.size])
        )


class HasOwnDensity(Snapshot):
    """The capability of giving more than a ``PlainDensity`` would: machine code, or terms."""

    @abstractmethod
    def density(self, derived: tuple[str, ...] = ()) -> Density: ...
