"""What a user's own sampler is given."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayesgauge.draws import read_draws
from bayesgauge.targets.density import Density
from bayesgauge_models.affine import Affine
from bayesgauge_models.arguments import Seed, resolve_seed, whole_number
from bayesgauge_models.base import Model
from bayesgauge_models.layout import Layout, Variable


class Target:
    """A posterior to sample: the PyMC model, and its log density on a flat vector.

    A *position* holds the ``ndim`` unconstrained parameters of the model as a textbook declares
    it, named in ``names``. The density includes the Jacobian. ``density_calls`` and
    ``gradient_calls`` count evaluations.

    >>> target = bg.Target(bg.BetaBinomial(6, 9))
    >>> target.names, round(target.log_density([0.0]), 3), target.gradient([0.0])
    (['p_logodds__'], -3.194, array([1.5]))
    >>> target.density_calls, target.gradient_calls
    (1, 1)
    """

    def __init__(self, model: Any) -> None:
        self._density = model if isinstance(model, Density) else Density.of(model)
        self.ndim = self._density.size
        self.names = self._density.textbook_names
        self.density_calls = self.gradient_calls = 0

    @cached_property
    def model(self) -> pm.Model:
        """The plain PyMC model."""
        source = self._density.model
        return source.to_pymc() if isinstance(source, Model) else self._density.declare()

    def log_density(self, position: Any) -> Any:
        """Return log g at a position (ndim,), or at each of a batch (..., ndim).

        >>> bg.Target(bg.BetaBinomial(6, 9)).log_density(np.zeros((5, 1))).shape
        (5,)
        """
        points = self._checked(position)
        self.density_calls += points.size // self.ndim
        if points.ndim == 1:
            value = self._density.program.native.log_density(points, self._context)
            return value - self._log_volume if value < np.inf else -np.inf
        scaled = self._density.to_textbook.inverse(points.reshape(-1, self.ndim))
        return (self._density.values(scaled) - self._log_volume).reshape(points.shape[:-1])

    def log_density_and_gradient(self, position: Any) -> tuple[float, np.ndarray]:
        """Return log g and its gradient (ndim,) at one position, counted as a gradient call.

        >>> bg.Target(bg.BetaBinomial(6, 9)).log_density_and_gradient([0.0])[1]
        array([1.5])
        """
        self.gradient_calls += 1
        point = self._checked(position).reshape(self.ndim)
        value, gradient = self._density.program.native.value_and_gradient(point, self._context)
        return value - self._log_volume, gradient

    def gradient(self, position: Any) -> np.ndarray:
        """Return the gradient of log g at one position, shape (ndim,).

        >>> bg.Target(bg.BetaBinomial(6, 9)).gradient([0.0])
        array([1.5])
        """
        return self.log_density_and_gradient(position)[1]

    def starting_points(self, count: int, random_seed: Seed = None) -> np.ndarray:
        """Return (count, ndim) positions: the prior's centre, jittered by up to 1 as PyMC does.

        >>> bg.Target(bg.BetaBinomial(6, 9)).starting_points(4, random_seed=1).shape
        (4, 1)
        """
        source = self._density.model
        center = source._prior_center() if isinstance(source, Model) else self._density.start
        shape = (whole_number("count", count), self.ndim)
        return center + np.random.default_rng(resolve_seed(random_seed)).uniform(-1, 1, shape)

    def to_draws(self, positions: Any) -> xr.DataTree:
        """Turn positions (chain, draw, ndim) into named variables on their own scales.

        An ensemble's positions go in a DataArray with axes ``draw``, ``walker`` and one more.

        >>> draws = bg.Target(bg.BetaBinomial(6, 9)).to_draws(np.zeros((1, 5, 1)))
        >>> float(draws.posterior["p"].max())
        0.5
        """
        draws = read_draws(positions, Layout(tuple(map(Variable, self.names))))
        theta = self._density.constrain(draws.theta)
        layout, walkers = self._density.layout, draws.walkers
        if walkers == 1:
            return layout.to_tree(theta)
        each = [layout.to_dataset(theta[:, walker::walkers]) for walker in range(walkers)]
        ensemble = xr.concat(each, "walker").transpose("chain", "draw", "walker", ...)
        return xr.DataTree.from_dict({"posterior": ensemble})

    def _checked(self, position: Any) -> np.ndarray:
        points = np.array(position, dtype=float, ndmin=1, order="C")
        if points.shape[-1] != self.ndim:
            raise ValueError(f"A position has {self.ndim} entries; got shape {points.shape}.")
        return points

    @cached_property
    def _context(self) -> np.ndarray:
        to_textbook = self._density.to_textbook
        inverse = Affine(np.zeros(self.ndim), to_textbook.matrix).inverse(np.eye(self.ndim)).T
        return self._density.context(Affine(to_textbook.inverse(np.zeros(self.ndim)), inverse))

    @cached_property
    def _log_volume(self) -> float:
        return self._density.to_textbook.log_determinant
