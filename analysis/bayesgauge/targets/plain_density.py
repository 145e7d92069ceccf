"""The density of any snapshot, by calling its Python methods."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bayesgauge.numerics.differences import Differences, units_at
from bayesgauge.numerics.gaussians import Gaussians, by_differences, fit_peaks
from bayesgauge.targets.density import Density, Derivatives
from bayesgauge.targets.gradients import GradientCode, wrong_slope
from bayesgauge_models.core.capabilities import HasData, IsConditioned, conditioning
from bayesgauge_models.core.limits import MAX_PYMC_PARAMETERS
from bayesgauge_models.core.snapshot import Snapshot


class PlainDensity(Density):
    """Quadrature and Laplace use no gradient that was written by hand, so it cannot fool them.

    Derivatives only place the nodes of a rule, so the error of differences costs no accuracy.
    """

    def __init__(self, model: Snapshot, derived: tuple[str, ...] = ()) -> None:
        self.model, self.derived, self.to_textbook = model, derived, conditioning(model)
        self.has_gradient = model.gradient_source is not None
        self._is_conditioned = isinstance(model, IsConditioned)
        center = model.prior_center()
        self.start = np.zeros(len(center)) if self._is_conditioned else center
        self._log_volume = self.to_textbook.log_determinant

    @property
    def data_size(self) -> int:
        observed = self.model.observed() if isinstance(self.model, HasData) else []
        return sum(each.values.size for each in observed)

    def values(self, positions: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = self.model.unconstrained_log_density(self.to_textbook(positions))
        return np.where(values < np.inf, values + self._log_volume, -np.inf)

    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        is_too_large_for_differences = self.has_gradient and self.size > MAX_PYMC_PARAMETERS
        if self.model.gradient_source == "automatic" or is_too_large_for_differences:
            return self.value_and_own_gradient(position)
        return self._differences.value_and_gradient(position)

    def value_and_own_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        self._require_right_gradient()
        return self._unchecked_gradient(position)

    def gradient_code(self) -> GradientCode | None:
        self._require_right_gradient()
        return GradientCode.calling(self._unchecked_gradient) if self.has_gradient else None

    def derivatives(self, position: np.ndarray, jacobian: bool = True) -> Derivatives:
        def without_jacobian(points: np.ndarray) -> np.ndarray:
            return self.values(points) - self.model.log_jacobian(self.to_textbook(points))

        if not jacobian:
            return Differences(without_jacobian, self._axes).derivatives(position)
        if self.model.gradient_source != "automatic":
            return self._differences.derivatives(position)
        return self.derivatives_by_gradients(position)

    def _unchecked_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(all="ignore"):
            [value], [gradient] = self.model.unconstrained_gradient(
                self.to_textbook(position)[None]
            )
        if not -np.inf < value < np.inf:
            return -np.inf, np.zeros(self.size)
        return float(value) + self._log_volume, self.to_textbook.pull_back(gradient)

    def _require_right_gradient(self) -> None:
        if self.model.gradient_source == "by hand" and (wrong := self._wrong_slope):
            raise ValueError(
                f"The gradient is not that of the log density. Along {self.name_of(wrong[0])}, "
                f"unconstrained, it gives a slope of {wrong[1]:.6g} where differences give "
                f"{wrong[2]:.6g}. Mend it, or leave it out."
            )

    @cached_property
    def _wrong_slope(self) -> tuple[int, float, float] | None:
        return wrong_slope(self.values, self._unchecked_gradient, self.start)

    @cached_property
    def _axes(self) -> np.ndarray:
        """A root of the covariance at the nearest peak, since the units may be of any size."""
        if self._is_conditioned:
            return np.eye(self.size)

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
