"""What a user's own sampler is given."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesgauge.draws import DrawsLike, read_draws
from bayesgauge.draws.weights import with_log_weights
from bayesgauge.support.extras import require_extra
from bayesgauge.support.threads import ONE_BLAS_THREAD
from bayesgauge.targets.adapters import AnyModel, density_for_methods
from bayesgauge.targets.stepwise import StepwiseCode
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import Seed, resolve_seed, whole_number
from bayesgauge_models.core.capabilities import pymc_form
from bayesgauge_models.core.layout import Layout, Variable

if TYPE_CHECKING:
    import pymc as pm


class Target:
    """A posterior to sample: the PyMC model, and its log density on a flat vector.

    A *position* holds the ``ndim`` unconstrained parameters of the model as a textbook declares
    it, named in ``names``. The density includes the Jacobian. ``density_calls`` and
    ``gradient_calls`` count evaluations. It is of the model as that was when the target was made.

    >>> target = bg.Target(bg.BetaBinomial(6, 9))
    >>> target.names, round(target.log_density([0.0]), 3), target.gradient([0.0])
    (['p_logodds__'], -3.194, array([1.5]))
    >>> target.density_calls, target.gradient_calls
    (1, 1)
    """

    def __init__(self, model: AnyModel) -> None:
        self.density = density_for_methods(model)
        self.ndim, self.names = self.density.size, self.density.model.unconstrained_names
        self.density_calls = self.gradient_calls = 0
        self._model: pm.Model | None = None

    @property
    def model(self) -> pm.Model:
        """The plain PyMC model."""
        # The user's own model will do only for as long as it has not been changed.
        if self._model is None or self._model is self.density.model.source:
            self._model = pymc_form(self.density.model).to_pymc()
        return self._model

    def log_density(self, position: ArrayLike) -> Any:
        """Return log g at a position (ndim,), or at each of a batch (..., ndim).

        >>> bg.Target(bg.BetaBinomial(6, 9)).log_density(np.zeros((5, 1))).shape
        (5,)
        """
        points = self._checked(position)
        self.density_calls += points.size // self.ndim
        if points.ndim == 1:
            value = self._code.log_density(points, self._code.context)
            return value - self._log_volume if value < np.inf else -np.inf
        with ONE_BLAS_THREAD, np.errstate(all="ignore"):
            values = self.density.values(self._from_textbook(points.reshape(-1, self.ndim)))
        return (values - self._log_volume).reshape(points.shape[:-1])

    def log_density_and_gradient(self, position: ArrayLike) -> tuple[Any, np.ndarray]:
        """Return log g and its gradient at a position (ndim,), or at each of a batch (..., ndim).

        Each position counts as a gradient call.

        >>> bg.Target(bg.BetaBinomial(6, 9)).log_density_and_gradient([0.0])[1]
        array([1.5])
        """
        points = self._checked(position)
        self.gradient_calls += points.size // self.ndim
        if points.ndim == 1:
            value, gradient = self._code.value_and_gradient(points)
            return value - self._log_volume if value < np.inf else -np.inf, gradient
        values, gradients = np.empty(points.shape[:-1]), np.empty(points.shape)
        for index in np.ndindex(values.shape):
            values[index], gradients[index] = self._code.value_and_gradient(points[index])
        return np.where(values < np.inf, values - self._log_volume, -np.inf), gradients

    def gradient(self, position: ArrayLike) -> np.ndarray:
        """Return the gradient of log g, in the shape of ``position``: (ndim,) or (..., ndim).

        >>> bg.Target(bg.BetaBinomial(6, 9)).gradient([0.0])
        array([1.5])
        """
        return self.log_density_and_gradient(position)[1]

    @cached_property
    def jax_log_density(self) -> Callable[[ArrayLike], ArrayLike]:
        """``log_density`` at one position, as a function that JAX can trace. Calls are not counted.

        It works in float64, so set ``jax_enable_x64`` before making any array of your own.

        >>> round(float(bg.Target(bg.BetaBinomial(6, 9)).jax_log_density(np.zeros(1))), 3)
        -3.194
        """
        jnp, in_jax = require_extra("jax.numpy", "numpyro"), self.density.in_jax()

        def log_density(x: ArrayLike) -> ArrayLike:
            value = in_jax(self._from_textbook(jnp.asarray(x, float))) - self._log_volume
            return jnp.where(jnp.isnan(value), -jnp.inf, value)

        return log_density

    def starting_points(self, count: int, random_seed: Seed = None) -> np.ndarray:
        """Return (count, ndim) positions: the prior's centre, jittered by up to 1 as PyMC does.

        >>> bg.Target(bg.BetaBinomial(6, 9)).starting_points(4, random_seed=1).shape
        (4, 1)
        """
        center, shape = self.density.model.prior_center(), (whole_number("count", count), self.ndim)
        return center + np.random.default_rng(resolve_seed(random_seed)).uniform(-1, 1, shape)

    def to_draws(self, positions: DrawsLike, log_weights: ArrayLike | None = None) -> xr.DataTree:
        """Turn positions (chain, draw, ndim) into named variables on their own scales.

        An ensemble's positions go in a DataArray with axes ``draw``, ``walker`` and one more.
        Importance sampling also gives ``log_weights`` (chain, draw).

        >>> draws = bg.Target(bg.BetaBinomial(6, 9)).to_draws(np.zeros((1, 5, 1)))
        >>> float(draws.posterior["p"].max())
        0.5
        """
        draws = read_draws(positions, Layout(tuple(map(Variable, self.names))))
        draws.require_unweighted("to_draws, unless they are given as log_weights=,")
        model = self.density.model
        posterior = draws.by_walker(lambda free: model.layout.to_dataset(model.constrain(free)))
        tree = xr.DataTree.from_dict({"posterior": posterior})
        return tree if log_weights is None else with_log_weights(tree, log_weights)

    def _checked(self, position: ArrayLike) -> np.ndarray:
        points = np.array(position, dtype=float, ndmin=1, order="C")
        if points.shape[-1] != self.ndim:
            raise ValueError(f"A position has {self.ndim} entries; got shape {points.shape}.")
        return points

    @cached_property
    def _code(self) -> StepwiseCode:
        return self.density.stepwise(self._from_textbook)

    @cached_property
    def _from_textbook(self) -> Affine:
        return self.density.to_textbook.inverted()

    @cached_property
    def _log_volume(self) -> float:
        return self.density.to_textbook.log_determinant
