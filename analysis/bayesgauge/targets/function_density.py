"""The density of a ``CustomModel``, which is evaluated by calling the user's Python function."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesgauge.numerics.differences import Differences, units_at
from bayesgauge.numerics.gaussians import Gaussians, by_differences, fit_peaks
from bayesgauge.support.extras import require_extra
from bayesgauge.targets.density import Density
from bayesgauge.targets.gradients import GradientCode
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.custom import CustomModel, FunctionError

_NEGLIGIBLE = 100.0  # nats under the highest value seen


class FunctionDensity(Density):
    """References and Laplace use only values, so a wrong gradient cannot fool them."""

    model: CustomModel
    is_compiled, declare = False, None

    def __init__(self, model: CustomModel) -> None:
        self.model, self.start = model, model.prior_center()
        self.to_textbook, self.is_faster_in_batches = model.conditioning(), model.vectorized
        self.has_gradient = model.gradient is not None
        self._highest = -np.inf
        self.values(self.start[None])

    @property
    def data_size(self) -> int:
        return 0  # none that can be seen

    def values(self, positions: np.ndarray) -> np.ndarray:
        values = self._values_or_nan(positions)
        if (failed := np.isnan(values)).any():
            self._require_vanished(positions[failed])
        return np.where(failed, -np.inf, values)

    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        return self._differences.value_and_gradient(position)

    def derivatives(
        self, position: np.ndarray, jacobian: bool = True
    ) -> tuple[float, np.ndarray, np.ndarray]:
        if jacobian:
            return self._differences.derivatives(position)

        def without_jacobian(points: np.ndarray) -> np.ndarray:
            return self.values(points) - self.model.bounds.log_slopes(points).sum(axis=1)

        return Differences(without_jacobian, self._axes).derivatives(position)

    def value_and_own_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The same as ``value_and_gradient``, by the user's gradient."""
        model, value = self.model, self.value(position)
        if value == -np.inf:
            return value, np.zeros(self.size)
        try:
            gradient = model.gradient_at(model.constrain(position))
        except FunctionError:
            if value > self._highest - _NEGLIGIBLE:
                raise
            return -np.inf, np.zeros(self.size)
        with np.errstate(all="ignore"):
            return value, model.bounds.free_gradient(position, gradient)

    def fault_at(self, position: np.ndarray, counts_underflow: bool) -> str | None:
        if not self.model.bounds.contain(theta := self.model.constrain(position)):
            return None
        return self.model.fault_at(theta, counts_underflow)

    def machine_code(self, to_position: Affine) -> PythonCode:
        return PythonCode(self, to_position)

    def gradient_code(self) -> GradientCode | None:
        return GradientCode.calling(self.value_and_own_gradient) if self.has_gradient else None

    def in_jax(self) -> Callable[[np.ndarray], float]:
        require_extra("jax", "numpyro").config.update("jax_enable_x64", True)  # as PyMC does
        model, jnp = self.model, require_extra("jax.numpy", "numpyro")

        def log_density(position: np.ndarray) -> float:
            theta = model.bounds.constrain(position, jnp)
            value = model.log_density(theta[None] if model.vectorized else theta)
            return jnp.sum(value) + model.bounds.log_slopes(position, jnp).sum()

        return log_density

    def _values_or_nan(self, positions: np.ndarray) -> np.ndarray:
        bounds, values = self.model.bounds, np.full(len(positions), -np.inf)
        theta = bounds.constrain(positions)
        if (inside := bounds.contain(theta)).any():
            log_jacobian = bounds.log_slopes(positions[inside]).sum(axis=1)
            values[inside] = self.model.values_or_nan(theta[inside]) + log_jacobian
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
                self.model.values(self.model.constrain(failed[is_edge][:1]))  # it raises
                return
            values = self._values_or_nan(middle)
            fails, is_open = np.isnan(values)[:, None], ~(values < self._highest - _NEGLIGIBLE)
            working, failed = np.where(fails, [working, middle], [middle, failed])[:, is_open]

    @cached_property
    def _axes(self) -> np.ndarray:
        """A root of the covariance at the nearest peak, since the units may be of any size."""

        def values(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
            return self.values(points.reshape(-1, self.size)).reshape(points.shape[:-1])

        units = units_at(self.values, self.start)
        start = Gaussians.about(self.start[None, None], sd=0.1 * units)
        with np.errstate(all="ignore"):
            peak = fit_peaks(by_differences(values), start, tolerance=0.3, max_steps=100)
        return peak.gaussians.root[0, 0] if peak.is_found.all() else np.diag(units)

    @cached_property
    def _differences(self) -> Differences:
        return Differences(self.values, self._axes)


@dataclass(frozen=True, eq=False)
class PythonCode:
    """What ``MachineCode`` does, by Python calls."""

    density: FunctionDensity
    to_position: Affine
    context: np.ndarray = field(default_factory=lambda: np.empty(0))

    def log_density(self, x: np.ndarray, context: np.ndarray) -> float:
        return self.density.value(self.to_position(x))

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.density.value_and_own_gradient(self.to_position(x))
        return value, gradient @ self.to_position.matrix

    @contextmanager
    def for_nutpie(self, start: Callable[[int], np.ndarray]) -> Iterator[object]:
        """A nutpie model with the one variable ``x``. ``start`` maps a seed to a point.

        An exception makes nutpie panic. So it is kept until the end, to which a standard normal
        takes the chains quickly.
        """
        from nutpie.compiled_pyfunc import from_pyfunc

        self.value_and_gradient(self.to_position.inverse(self.density.start))  # there may be none
        errors: list[FunctionError] = []
        size = self.density.size

        def safely(x: np.ndarray) -> tuple[float, np.ndarray]:
            try:
                if not errors:
                    return self.value_and_gradient(x)
            except FunctionError as error:
                errors.append(error)
            return float(-x @ x / 2), -x

        yield from_pyfunc(
            size,
            lambda: safely,
            lambda *seeds: lambda x: {"x": x},
            *([np.dtype(float)], [(size,)], ["x"]),
            make_initial_point_fn=start,
        )
        if errors:
            raise errors[0]
