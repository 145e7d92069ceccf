"""A Stan program and its data."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from bayesgauge.targets.density import HasOwnDensity
from bayesgauge.targets.frontends.stan_support import printed, recorded
from bayesgauge.targets.frontends.stan_support.files import File, as_json, read_text
from bayesgauge.targets.frontends.stan_support.program import Program
from bayesgauge.targets.frontends.stan_support.quantities import Quantities
from bayesgauge.targets.frontends.stan_support.runtime import Runtime
from bayesgauge.targets.gradients import GradientCode
from bayesgauge.targets.plain_density import PlainDensity
from bayesgauge.targets.stepwise import PythonCode
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.batches import map_rows
from bayesgauge_models.core.capabilities import HasGuards, HasPrior
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.limits import MAX_MULTILEVEL_PARAMETERS

if TYPE_CHECKING:
    import bridgestan
    import xarray as xr

# Stan starts within 2 of the origin. Nearer is tried first: far out, a large matrix is singular.
_START_RADII = (0.0, *np.geomspace(0.1, 2, 40), *np.full(60, 2.0))
_CLEAR_OF_WALLS, _TRIAL_POINTS = 0.01, 8


class StanModel(HasOwnDensity, HasPrior, HasGuards):
    """A Stan program with its data. It needs the ``stan`` extra, and no C++ compiler.

    Variables are on their own scales, and named as Stan prints them. ``var_names`` may ask for
    transformed parameters, and for generated quantities that draw no random number.

    Parameters
    ----------
    program : code, a path, or a ``bridgestan.StanModel``
    data : a mapping, or the path of a JSON file

    Examples
    --------
    >>> code = "data { real k; } parameters { real<lower=0> rate; } model { rate ~ gamma(k, 1); }"
    >>> bg.reference(bg.StanModel(code, {"k": 3})).mean.round(4)
    array([3.])
    """

    gradient_source = "automatic"
    has_proper_prior = None  # a parameter with no statement has a flat one

    def __init__(
        self, program: File | bridgestan.StanModel, data: Mapping[str, object] | File | None = None
    ) -> None:
        if isinstance(program, str | os.PathLike):
            path = None if isinstance(program, str) and "{" in program else Path(program)
            code, self._name = (read_text(path), path.name) if path else (str(program), "")
            text = as_json(data)
            read = Program(code, path and path.parent, text)
            self.runtime, may_drop = read.whole, read.may_drop_constants
            self._transforms = read.up_to("transformed parameters", "model", "generated quantities")
            self._without_generated = read.up_to("generated quantities")
            self._random = read.random_variables
        elif hasattr(program, "lib_path") and data is None:
            self._name, text, may_drop = program.name(), program.data, True
            self.runtime = Runtime.of_bridgestan(program)
            self._transforms = self._without_generated = self.runtime
            self._random = set()
        else:
            raise ValueError(
                "program must be Stan code, the path of a .stan file, or a bridgestan.StanModel, "
                f"which has its data already; got {type(program).__name__}."
            )
        if not self.runtime.size:
            raise ValueError("The Stan program has no parameters, so it has no posterior.")
        self.data_size = text.count(",")
        self._lacks_constants = may_drop and self.runtime.drops_constants
        self._layout, self._order = printed.read_names(self.runtime.first.param_names())
        self._start = self._find_start()

    def __repr__(self) -> str:
        return f"Stan program {self._name}".strip() + f", of {listed(self.layout.columns)}"

    def describe(self) -> list[str]:
        return [f"{self}."]

    @property
    def layout(self) -> Layout:
        return self._layout

    def density(self, derived: tuple[str, ...] = ()) -> StanDensity:
        return StanDensity(self, derived)

    def unconstrained_log_density(self, unconstrained: np.ndarray) -> np.ndarray:
        return self.runtime.log_density(unconstrained)

    def unconstrained_gradient(self, unconstrained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.runtime.gradient(unconstrained)

    # Constraining

    @cached_property
    def unconstrained_names(self) -> list[str]:
        """Stan's own names do not follow the order of an array of vectors, so those are counted."""
        free, _ = printed.read_names(self.runtime.first.param_unc_names())
        point, names = self._trial_points[0], []
        theta = self.constrain(point)
        for variable in free.variables:
            own, image = (
                point[free.columns[variable.name]],
                theta[self.layout.columns[variable.name]],
            )
            is_plain = len(variable.shape) < 2 and np.array_equal(own, image)
            name = variable.name if is_plain else f"{variable.name}_free__"
            names += printed.numbered(name, own.shape if variable.shape else ()).element_names
        return names

    def constrain(self, unconstrained: np.ndarray) -> np.ndarray:
        return map_rows(self._transforms.constrain, unconstrained)[..., self._order]

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        def by_rows(rows: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                rows = printed.with_sums_restored(rows, self.layout, self._trial_parameters)
            return self._transforms.unconstrain(rows[:, np.argsort(self._order)])

        return map_rows(by_rows, theta)

    def log_jacobian(self, unconstrained: np.ndarray) -> NoReturn:
        raise ValueError(
            "A StanModel has its density only with the Jacobian, so it has no MAP on the "
            "variables' own scales. Use the mode of bg.laplace, or Stan's optimize."
        )

    def prior_center(self) -> np.ndarray:
        return self._start

    @cached_property
    def derived(self) -> Quantities:
        return Quantities(self.runtime, self._without_generated, self._trial_points, self._random)

    # Evidence

    @property
    def log_prior_mass(self) -> float:
        return np.nan if self._lacks_constants else 0.0

    def prior_alone(self) -> NoReturn:
        raise ValueError(
            "Stan drops the constants of each ~ statement and _lupdf function. To keep them, write "
            "target += normal_lpdf(y | mu, sigma) and the like."
        )

    @property
    def evidence_notes(self) -> tuple[str, ...]:
        return (
            "The evidence is the integral of exp(target). It is the model's only if every "
            "parameter has a proper prior, normalised within its bounds.",
        )

    # Refusals

    def require_integrable(self) -> None:
        points = self._trial_points
        is_lost = (abs(self.unconstrain(self._trial_parameters) - points) > 1e-6).all(axis=0)
        if is_lost.any():
            name = self.unconstrained_names[is_lost.argmax()].partition("_free__")[0]
            raise ValueError(
                f"The unconstrained values of {name!r} cannot be told from its draws, as is so for "
                "a unit_vector. Declare a plain vector with a normal prior, and divide by its norm."
            )

    def require_own_draws(self, tree: xr.DataTree) -> None:
        def log_density(theta: np.ndarray) -> np.ndarray:
            return self.unconstrained_log_density(self.unconstrain(theta))

        if gap := recorded.mismatch(tree, self.layout, log_density):
            self.require_integrable()  # lp__ depends on a unit_vector's length, which is lost
            raise ValueError(
                "These draws are not of this program with these data: their lp__ differs from its "
                f"log density by up to {gap:.3g}, beyond any constant. Give the program and "
                "data that Stan ran. If they are, stanli is at fault: pass a bridgestan.StanModel. "
                "To judge the draws of another program, drop their lp__."
            )

    def _find_start(self) -> np.ndarray:
        """The first point that has a density all round it, or else the first that has one."""
        rng, size, possible = np.random.default_rng(0), self.runtime.size, []
        nudges = rng.uniform(-_CLEAR_OF_WALLS, _CLEAR_OF_WALLS, (_TRIAL_POINTS, size))
        nudges = np.vstack([nudges, -nudges])
        for radius in _START_RADII:
            point = rng.uniform(-radius, radius, size)
            if np.isfinite(np.add(*self.runtime.gradient(point[None]))).all():
                if np.isfinite(self.runtime.log_density(point + nudges)).all():
                    return point
                possible.append(point)
        if not possible:
            raise ValueError(
                f"The Stan program has no density at any of {len(_START_RADII)} starting points. "
                f"{self.runtime.rejection_at(point)} Declare the bounds that its parameters need."
            )
        return possible[0]

    @cached_property
    def _trial_points(self) -> np.ndarray:
        shape = (_TRIAL_POINTS, len(self._start))
        return self._start + np.random.default_rng(0).uniform(-0.5, 0.5, shape)

    @cached_property
    def _trial_parameters(self) -> np.ndarray:
        return self.constrain(self._trial_points)


class StanDensity(PlainDensity):
    model: StanModel

    @property
    def data_size(self) -> int:
        return self.model.data_size

    def gradient_code(self) -> GradientCode | None:
        return self.model.runtime.gradient_code() or super().gradient_code()

    def stepwise(self, to_position: Affine) -> PythonCode:
        code = PythonCode(self.value, self.value_and_own_gradient, to_position, self.start)
        # Machine code holds the map as a full matrix.
        return code if self.size > MAX_MULTILEVEL_PARAMETERS else self.model.runtime.stepwise(code)
