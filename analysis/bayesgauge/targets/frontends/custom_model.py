"""A model that is only a Python function: its log density."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bayesgauge.support.extras import require_extra
from bayesgauge.targets.density import HasOwnDensity
from bayesgauge.targets.plain_density import PlainDensity
from bayesgauge.targets.user_function import Function, FunctionError, UserFunction
from bayesgauge_models.core.arguments import finite_array, listed
from bayesgauge_models.core.bounds import Bounds
from bayesgauge_models.core.layout import Layout, Variable

_NEGLIGIBLE = 100.0  # nats under the highest value seen


class CustomModel(HasOwnDensity):
    """A posterior given by a function: log g of a flat vector, on the parameters' own scales.

    Parameters
    ----------
    log_density : function
        From (parameters,) to a number, which is ``-inf`` outside the support.
    start : (parameters,)
        A point where it is finite.
    names : list of str
        One for each parameter. By default they are the elements of one variable, ``theta``.
    gradient : function
        From (parameters,) to (parameters,). It is held against differences before it is used.
    lower, upper : number or (parameters,)
        With None for no bound. They are transformed away, and the Jacobian is added for you.
    vectorized : bool
        Whether both functions take (points, parameters) instead.

    Examples
    --------
    >>> model = bg.CustomModel(lambda x: 2 * np.log(x[0]) - x[0], [1.0], names=["rate"], lower=0)
    >>> bg.reference(model).mean.round(4)
    array([3.])
    """

    def __init__(
        self,
        log_density: Function,
        start: ArrayLike,
        *,
        names: Sequence[str] | None = None,
        gradient: Function | None = None,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        vectorized: bool = False,
    ) -> None:
        for name, given in (("log_density", log_density), ("gradient", gradient or log_density)):
            if not callable(given):
                raise ValueError(f"{name} must be a function; got {given!r}.")
        self.start = np.atleast_1d(finite_array("start", start))
        if self.start.ndim > 1 or not self.start.size:
            raise ValueError(f"start must be one point, (parameters,); got {self.start.shape}.")
        self.log_density, self.gradient, self.vectorized = log_density, gradient, bool(vectorized)
        self._layout = _layout(names, len(self.start))
        self.bounds = Bounds.of(lower, upper, len(self.start))
        self.checked = UserFunction(
            "log_density", log_density, (), self.vectorized, self.layout.names
        )
        at_start = self.checked.in_words(self.start)
        if not self.bounds.contain(self.start):
            raise ValueError(f"start must be strictly inside the bounds: {at_start}.")
        # Not as many points as parameters, so that a function that is not vectorized shows it.
        count = 2 + (len(self.start) == 2) if vectorized else 1
        if self.checked(np.tile(self.start, (count, 1)))[0] == -np.inf:
            raise ValueError(f"log_density is -inf at start, {at_start}.")
        if gradient is not None:
            self.gradient_source = "by hand"
            self._slopes = replace(
                self.checked, name="gradient", function=gradient, shape=self.start.shape
            )
            self.unconstrained_gradient(self.prior_center()[None])

    def __repr__(self) -> str:
        name = getattr(self.log_density, "__name__", type(self.log_density).__name__)
        return f"Custom model: the function {name}, of {listed(self.layout.names)}"

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def unconstrained_names(self) -> list[str]:
        return [n + s for n, s in zip(self.layout.names, self.bounds.suffixes, strict=True)]

    def constrain(self, unconstrained: np.ndarray) -> np.ndarray:
        return self.bounds.constrain(unconstrained)

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        return self.bounds.unconstrain(theta)

    def log_jacobian(self, unconstrained: np.ndarray) -> np.ndarray:
        return self.bounds.log_slopes(unconstrained).sum(axis=-1)

    def unconstrained_log_density(self, unconstrained: np.ndarray) -> np.ndarray:
        """It is NaN where the function fails."""
        values, theta = np.full(len(unconstrained), -np.inf), self.constrain(unconstrained)
        if (inside := self.bounds.contain(theta)).any():
            log_jacobian = self.log_jacobian(unconstrained[inside])
            values[inside] = self.checked.or_nan(theta[inside]) + log_jacobian
        return values

    def unconstrained_gradient(self, unconstrained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.gradient is None:
            return super().unconstrained_gradient(unconstrained)
        values, theta = np.full(len(unconstrained), -np.inf), self.constrain(unconstrained)
        slopes = np.zeros(theta.shape)
        if (inside := self.bounds.contain(theta)).any():
            values[inside] = self.checked(theta[inside]) + self.log_jacobian(unconstrained[inside])
        if (alive := values > -np.inf).any():
            slopes[alive] = self._slopes(theta[alive])
        return values, self.bounds.free_gradient(unconstrained, slopes)

    def density(self, derived: tuple[str, ...] = ()) -> FunctionDensity:
        return FunctionDensity(self)

    def prior_center(self) -> np.ndarray:
        return self.unconstrain(self.start)

    def describe(self) -> list[str]:
        return [f"{self}."]


class FunctionDensity(PlainDensity):
    """A function that fails where there is mass is an error, and is never taken for a wall."""

    model: CustomModel

    def __init__(self, model: CustomModel) -> None:
        super().__init__(model)
        self.is_faster_in_batches, self._highest = model.vectorized, -np.inf
        self.values(self.start[None])

    def values(self, positions: np.ndarray) -> np.ndarray:
        values = self._values_or_nan(positions)
        if (failed := np.isnan(values)).any():
            self._require_vanished(positions[failed])
        return np.where(failed, -np.inf, values)

    def fault_at(self, position: np.ndarray, counts_underflow: bool) -> str | None:
        if not self.model.bounds.contain(theta := self.model.constrain(position)):
            return None
        return self.model.checked.fault_at(theta, counts_underflow)

    def in_jax(self) -> Callable[[np.ndarray], float]:
        require_extra("jax", "numpyro").config.update("jax_enable_x64", True)  # as PyMC does
        model, jnp = self.model, require_extra("jax.numpy", "numpyro")

        def log_density(position: np.ndarray) -> float:
            theta = model.bounds.constrain(position, jnp)
            value = model.log_density(theta[None] if model.vectorized else theta)
            return jnp.sum(value) + model.bounds.log_slopes(position, jnp).sum()

        return log_density

    def _unchecked_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            value, gradient = super()._unchecked_gradient(position)
        except FunctionError:
            if self.value(position) > self._highest - _NEGLIGIBLE:
                raise
            return -np.inf, np.zeros(self.size)
        self._highest = max(self._highest, value)
        return value, gradient

    def _values_or_nan(self, positions: np.ndarray) -> np.ndarray:
        values = self.model.unconstrained_log_density(positions)
        self._highest = np.fmax.reduce(values, initial=self._highest)
        return values

    def _require_vanished(self, failed: np.ndarray) -> None:
        """Excuse the function if it only fails where the density has long vanished.

        Searches go out so far that most functions overflow. So close in, from the start, on
        where it begins to fail, until a point is found that has no mass.
        """
        working = np.broadcast_to(self.start, failed.shape)
        while len(failed):
            middle = (working + failed) / 2
            if (is_edge := ((middle == working) | (middle == failed)).all(axis=1)).any():
                self.model.checked.raise_failure_at(self.model.constrain(failed[is_edge][0]))
            values = self._values_or_nan(middle)
            fails, is_open = np.isnan(values)[:, None], ~(values < self._highest - _NEGLIGIBLE)
            working, failed = np.where(fails, [working, middle], [middle, failed])[:, is_open]


def _layout(names: Sequence[str] | None, size: int) -> Layout:
    if names is None:
        return Layout((Variable.unlabelled("theta", (size,)),))
    given = [names] if isinstance(names, str) else list(map(str, names))
    if len(set(given)) != size or len(given) != size:
        raise ValueError(
            f"names must be {size} different names, as start has; got {listed(given)}."
        )
    if taken := {"chain", "draw", "walker"} & {*given}:
        raise ValueError(f"names has {listed(taken)}, which is the name of an axis of draws.")
    return Layout(tuple(map(Variable, given)))
