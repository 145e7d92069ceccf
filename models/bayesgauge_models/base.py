"""What every built-in model offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from bayesgauge_models.affine import Affine
from bayesgauge_models.arguments import Seed, listed, resolve_seed
from bayesgauge_models.layout import Layout

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


class Marginal(Protocol):
    """A distribution on the line."""

    def pdf(self, x: Any, /) -> Any: ...
    def cdf(self, x: Any, /) -> Any: ...
    def ppf(self, q: Any, /) -> Any: ...


class ClosedForm(Protocol):
    """A posterior known exactly. ``theta`` is (points, parameters) throughout."""

    method: str
    mean: np.ndarray
    cov: np.ndarray
    log_evidence: float
    error: float
    log_evidence_error: float
    tail_index: np.ndarray  # for each parameter, moments of lower order than this are finite

    def marginal(self, index: int) -> Marginal: ...

    def from_uniform(self, cube: np.ndarray) -> np.ndarray:
        """Map uniform points of the unit cube to posterior draws."""

    def whiten(self, theta: np.ndarray) -> np.ndarray:
        """Linear combinations with mean 0, identity covariance and finite fourth moments."""

    def log_density(self, theta: np.ndarray) -> np.ndarray:
        """log g, at a cost that does not grow with the data."""


@dataclass(frozen=True, eq=False)
class Declaration:
    """The well-scaled PyMC model that methods run on. Its origin is a good starting point.

    Declarations of one ``family`` differ only in ``data``, so they share compiled code.
    ``to_textbook`` maps the unconstrained parameters to those of ``Model.to_pymc``.
    """

    family: Any
    declare: Callable[[Mapping[str, np.ndarray]], pm.Model]
    data: Mapping[str, np.ndarray]
    to_textbook: Affine
    faster_in_batches: bool = False


class Model(ABC):
    """An immutable model: g(θ) = likelihood x prior."""

    prior: Any

    @property
    @abstractmethod
    def _layout(self) -> Layout: ...

    @abstractmethod
    def to_pymc(self) -> pm.Model:
        """Return a new PyMC model, declared as a textbook would.

        >>> bg.BetaBinomial(6, 9).to_pymc().free_RVs
        [p]
        """

    @abstractmethod
    def _declaration(self) -> Declaration: ...

    @abstractmethod
    def _log_prior(self, theta: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _log_likelihood(self, theta: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def _simulate(self, theta: np.ndarray, rng: np.random.Generator) -> Self: ...

    @abstractmethod
    def _observations(self) -> np.ndarray:
        """What the likelihood is a probability of, one row for each observation."""

    def _closed_form(self) -> ClosedForm | None:
        return None

    def _constrain(self, unconstrained: np.ndarray) -> np.ndarray:
        return unconstrained

    def _unconstrain(self, theta: np.ndarray) -> np.ndarray:
        return theta

    def _prior_center(self) -> np.ndarray:
        """A typical unconstrained point under the prior."""
        return np.zeros(self._layout.size)

    def _require_drawable(self) -> None:
        """Raise if float64 cannot hold draws from the posterior."""

    def _prior_conflict(self) -> str | None:
        """A warning, if the prior keeps the model from fitting the data."""
        return None

    @property
    def names(self) -> list[str]:
        """The parameters, in the order that ``theta`` takes them."""
        return list(self._layout.names)

    @property
    def notes(self) -> tuple[str, ...]:
        """What in the data makes the posterior unusual, one sentence each."""
        return ()

    def log_prior(self, theta: Any) -> Any:
        """Return the log prior density at a point (parameters,) or a batch (..., parameters).

        >>> bg.BetaBinomial(6, 9).log_prior([0.5])
        0.0
        """
        return self._evaluate(self._log_prior, theta)

    def log_likelihood(self, theta: Any) -> Any:
        """Return the log likelihood at a point (parameters,) or a batch (..., parameters).

        >>> bg.BetaBinomial(6, 9).log_likelihood([[0.5], [0.7]]).round(3)
        array([-1.808, -1.321])
        """
        return self._evaluate(self._log_likelihood, theta)

    def log_joint(self, theta: Any) -> Any:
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
        chains, draws = self._layout.independent_shape(draws)
        theta = self._draw_prior(chains * draws, np.random.default_rng(resolve_seed(random_seed)))
        return self._layout.to_tree(theta.reshape(chains, draws, -1), "prior")

    def simulate(self, theta: Any, random_seed: Seed = None) -> Self:
        """Return this model, prior unchanged, with outcomes drawn given ``theta`` (parameters,).

        >>> bg.BetaBinomial(6, 9).simulate([1.0]).heads
        9
        """
        point = self._as_points(theta).reshape(self._layout.size)
        return self._simulate(point, np.random.default_rng(resolve_seed(random_seed)))

    def _as_points(self, theta: Any) -> np.ndarray:
        points = np.asarray(theta, dtype=float)
        if self._layout.size == 1 and points.shape[-1:] != (1,):
            points = points[..., None]
        if points.shape[-1:] != (self._layout.size,):
            raise ValueError(
                f"theta has shape {points.shape}, but its last axis must hold the "
                f"{self._layout.size} parameters {listed(self.names)}."
            )
        return points

    def _evaluate(self, density: Callable[[np.ndarray], np.ndarray], theta: Any) -> Any:
        points = self._as_points(theta)
        values = density(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
        return float(values) if values.ndim == 0 else values

    def _assign(self, **fields: Any) -> None:
        vars(self).update(fields)

    def _evolve(self, **changes: Any) -> Self:
        """Return a copy with some fields changed, and nothing cached."""
        copy = object.__new__(type(self))
        kept = {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
        copy._assign(**kept | changes)
        return copy

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Models are immutable. Build a new one to change {name!r}.")

    def __repr__(self) -> str:
        return f"{self}\nPrior: {self.prior}"

    @abstractmethod
    def __str__(self) -> str: ...
