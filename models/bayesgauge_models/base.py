"""Models whose densities are written in NumPy: the built-in ones, and any that users add."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesgauge_models.core.arguments import Seed, listed, resolve_seed
from bayesgauge_models.core.capabilities import (
    CanSimulate,
    HasClosedForm,
    HasFacts,
    HasPrior,
    HasPyMCForm,
)
from bayesgauge_models.core.layout import Layout

if TYPE_CHECKING:
    import xarray as xr

type Function = Callable[[np.ndarray], np.ndarray]


class Transform(NamedTuple):
    """The elementwise map by which PyMC frees a variable of its bounds."""

    suffix: str
    constrain: Function
    unconstrain: Function
    log_jacobian: Function  # of ``constrain``


class Model(CanSimulate, HasPrior, HasPyMCForm, HasClosedForm, HasFacts):
    """An immutable model: g(θ) = likelihood x prior. Subclass it, or ``Regression``, to add one.

    >>> isinstance(bg.BetaBinomial(6, 9), bg.Model)
    True
    """

    prior: object  # its text describes the prior
    transforms: ClassVar[Mapping[str, Transform]] = {}  # for each bounded variable, by name

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def prior_log_density(self, theta: np.ndarray) -> np.ndarray:
        """Return the log prior density of (points, parameters), which have been checked."""

    @abstractmethod
    def with_outcomes_drawn(self, theta: np.ndarray, rng: np.random.Generator) -> Self:
        """Return what ``simulate`` does, for one point that has been checked."""

    @property
    def names(self) -> list[str]:
        """The parameters, in the order that ``theta`` takes them."""
        return list(self.layout.names)

    def log_prior(self, theta: ArrayLike) -> Any:
        """Return the log prior density at a point (parameters,) or a batch (..., parameters).

        >>> bg.BetaBinomial(6, 9).log_prior([0.5])
        0.0
        """
        return self._evaluate(self.prior_log_density, theta)

    def log_likelihood(self, theta: ArrayLike) -> Any:
        """Return the log likelihood at a point (parameters,) or a batch (..., parameters).

        >>> bg.BetaBinomial(6, 9).log_likelihood([[0.5], [0.7]]).round(3)
        array([-1.808, -1.321])
        """
        return self._evaluate(self._sum_over_rows, theta)

    def log_joint(self, theta: ArrayLike) -> Any:
        """Return log g, the log prior plus the log likelihood, at a point or a batch.

        >>> round(bg.BetaBinomial(6, 9).log_joint([0.5]), 3)
        -1.808
        """
        return self.log_prior(theta) + self.log_likelihood(theta)

    def sample_prior(self, draws: int = 1000, random_seed: Seed = None) -> xr.DataTree:
        """Return four chains of ``draws`` independent draws each, in the group ``prior``.

        >>> bg.BetaBinomial(6, 9).sample_prior(100, random_seed=1).prior["p"].shape
        (4, 100)
        """
        chains, draws = self.layout.independent_shape(draws)
        theta = self.draw_prior(chains * draws, np.random.default_rng(resolve_seed(random_seed)))
        return self.layout.to_tree(theta.reshape(chains, draws, -1), "prior")

    def simulate(self, theta: ArrayLike, random_seed: Seed = None) -> Self:
        """Return this model, prior unchanged, with outcomes drawn given ``theta`` (parameters,).

        >>> bg.BetaBinomial(6, 9).simulate([1.0]).heads
        9
        """
        point = self._as_points(theta).reshape(self.layout.size)
        return self.with_outcomes_drawn(point, np.random.default_rng(resolve_seed(random_seed)))

    def replicate(self, rng: np.random.Generator) -> tuple[np.ndarray, Self]:
        [theta] = self.draw_prior(1, rng)
        return theta, self.with_outcomes_drawn(theta, rng)

    def draw_outcomes(self, theta: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        return [each.values for each in self.with_outcomes_drawn(theta, rng).observed()]

    @property
    def unconstrained_names(self) -> list[str]:
        suffixes = {name: transform.suffix for name, transform in self.transforms.items()}
        renamed = (
            replace(v, name=v.name + suffixes.get(v.name, "")) for v in self.layout.variables
        )
        return Layout(tuple(renamed)).names

    def constrain(self, unconstrained: np.ndarray) -> np.ndarray:
        theta = np.array(unconstrained)
        for transform, columns in self._bounded():
            with np.errstate(over="ignore"):
                theta[..., columns] = transform.constrain(theta[..., columns])
        return theta

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        free = np.array(theta)
        for transform, columns in self._bounded():
            free[..., columns] = transform.unconstrain(free[..., columns])
        return free

    def log_jacobian(self, unconstrained: np.ndarray) -> np.ndarray | int:
        return sum(t.log_jacobian(unconstrained[..., at]).sum(-1) for t, at in self._bounded())

    def unconstrained_log_density(self, unconstrained: np.ndarray) -> np.ndarray:
        return self.log_joint(self.constrain(unconstrained)) + self.log_jacobian(unconstrained)

    def describe(self) -> list[str]:
        return [f"{self}.", *self.preparation, f"Prior: {self.prior}."]

    def facts(self) -> dict[str, object]:
        return {"description": str(self), "prior": str(self.prior)}

    def evolve(self, **changes: object) -> Self:
        """Return a copy with these attributes replaced, unchecked, and with nothing cached."""
        changed = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(changed)[name]
        changed.assign(**changes)
        return changed

    def assign(self, **attributes: object) -> None:
        """Set attributes. It is for constructors only, since ``model.name = value`` is refused."""
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Models are immutable. Build a new one to change {name!r}.")

    def __repr__(self) -> str:
        return f"{self}\nPrior: {self.prior}"

    def _bounded(self) -> list[tuple[Transform, slice]]:
        columns = self.layout.columns
        return [(each, columns[name]) for name, each in self.transforms.items() if name in columns]

    def _sum_over_rows(self, theta: np.ndarray) -> np.ndarray:
        totals = (terms.sum(axis=1) for terms in self.pointwise_log_likelihood(theta))
        return sum(totals, np.zeros(len(theta)))

    def _as_points(self, theta: ArrayLike) -> np.ndarray:
        points = np.asarray(theta, dtype=float)
        if self.layout.size == 1 and points.shape[-1:] != (1,):
            points = points[..., None]
        if points.shape[-1:] != (self.layout.size,):
            raise ValueError(
                f"theta has shape {points.shape}, but its last axis must hold the "
                f"{self.layout.size} parameters {listed(self.names)}."
            )
        return points

    def _evaluate(self, density: Function, theta: ArrayLike) -> float | np.ndarray:
        points = self._as_points(theta)
        values = density(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
        return float(values) if values.ndim == 0 else values
