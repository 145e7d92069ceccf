"""A PyMC model with discrete free variables, which are summed out of its density.

So that methods draw them too, each block of them is tied to a standard normal *score*, which is
independent of everything else: the block takes the configuration at which its distribution
function, given the continuous parameters, reaches Φ(score). That draw is exact, and the density of
the continuous parameters and the scores is smooth.

``pymc_extras.marginalize`` does not serve: it refuses a count without end, such as a population's
size, and the release that installs beside PyMC 6.5 fails on a change point and on labels too.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NoReturn

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from pytensor.graph.traversal import ancestors
from scipy import special

from bayesgauge.targets.density import Derivatives, HasOwnDensity
from bayesgauge.targets.frontends.pymc_model import PyMCSnapshot
from bayesgauge.targets.frontends.pymc_support import description, structure
from bayesgauge.targets.frontends.pymc_support.compiled import CompiledDensity
from bayesgauge.targets.frontends.pymc_support.compiling import using_pytensor
from bayesgauge.targets.frontends.pymc_support.enumeration import Enumeration
from bayesgauge.targets.frontends.pymc_support.graph import (
    Graph,
    flatten,
    starting_point,
)
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.batches import map_rows
from bayesgauge_models.core.capabilities import (
    HasDiscrete,
    HasGuards,
    HasPrior,
    HasPyMCForm,
    HasScales,
)
from bayesgauge_models.core.derived import Derived
from bayesgauge_models.core.layout import Layout, Variable
from bayesgauge_models.core.snapshot import Snapshot

_LAST_LEVEL = 1 - 2**-53


class DiscreteSnapshot(HasDiscrete, HasOwnDensity, HasPrior, HasScales, HasPyMCForm, HasGuards):
    """Its unconstrained parameters are those of ``continuous``, and then the scores."""

    def __init__(self, model: pm.Model) -> None:
        # Its data are written into the compiled code, so it keeps a copy of them.
        self._source, self._model = model, cloudpickle.loads(cloudpickle.dumps(model))
        with using_pytensor():
            self._continuous = _SummedOut(self._model)
        self._sum, self.has_proper_prior = self._continuous.sum, self._continuous.has_proper_prior
        self._size = len(self._continuous.prior_center())
        self._blocks = int(self._sum.block_of.max()) + 1

        examples = [np.empty((1, *shape)) for shape in self._sum.shapes]
        self._discrete = structure.layout_of(self._model, self._sum.rvs, examples)
        joined = Layout(self._continuous.layout.variables + self._discrete.variables)
        self._layout = Layout(tuple(joined[rv.name] for rv in self._model.free_RVs))
        places = np.arange(joined.size)
        self._order = np.concatenate(
            [places[joined.columns[name]] for name in self._layout.columns]
        )

    def __reduce__(self) -> tuple[Callable[..., Snapshot], tuple[object, ...]]:
        return DiscreteSnapshot, (self._model,)

    def __str__(self) -> str:
        return description.describe(self._model)

    @property
    def source(self) -> pm.Model:
        return self._source

    def to_pymc(self) -> pm.Model:
        return self._model

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def continuous(self) -> Snapshot:
        return self._continuous

    @property
    def discrete(self) -> Layout:
        return self._discrete

    def given(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        found, values = np.empty((3, len(theta), self._discrete.size)), self._sum.configurations.T
        for at, shares in self._sum.probabilities(self._continuous.unconstrain(theta)):
            own = shares[:, self._sum.block_of]
            mean = (own * values).sum(axis=-1)
            variance = (own * np.square(values - mean[..., None])).sum(axis=-1)
            found[:, at] = self._sum.choose(shares, rng.random(shares.shape[:2])), mean, variance
        return found

    def require_whole_sum(self, theta: np.ndarray) -> None:
        self._sum.require_whole_sum(self._continuous.unconstrain(theta))

    # The density, with the scores

    def density(self, derived: tuple[str, ...] = ()) -> CompiledDensity:
        return _SummedDensity.of(self, self._graph, derived, self._continuous.has_corners)

    def unconstrained_log_density(self, unconstrained: np.ndarray) -> np.ndarray:
        return self.density().values(unconstrained)

    @cached_property
    def unconstrained_names(self) -> list[str]:
        firsts = np.unique(self._sum.block_of, return_index=True)[1]
        split = (self._discrete.names[first].partition("[") for first in firsts)
        return [*self._continuous.unconstrained_names, *(f"{a}_score__{b}{c}" for a, b, c in split)]

    def prior_center(self) -> np.ndarray:
        return np.pad(self._continuous.prior_center(), (0, self._blocks))

    def constrain(self, unconstrained: np.ndarray) -> np.ndarray:
        theta = self._continuous.constrain(unconstrained[..., : self._size])
        return np.concatenate([theta, map_rows(self._z, unconstrained)], axis=-1)[..., self._order]

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        def by_rows(rows: np.ndarray) -> np.ndarray:
            own, z = np.hsplit(rows[:, np.argsort(self._order)], [self._continuous.layout.size])
            x, levels = self._continuous.unconstrain(own), np.empty((len(rows), self._blocks))
            for at, shares in self._sum.probabilities(x):
                levels[at] = self._sum.levels_of(shares, z[at])
            return np.hstack([x, special.ndtri(np.minimum(levels, _LAST_LEVEL))])

        return map_rows(by_rows, theta)

    @cached_property
    def derived(self) -> Derived:
        return _OfBothKinds(self._continuous.derived, self._sum, self._x_and_z)

    @property
    def is_multilevel(self) -> bool:
        return self._continuous.is_multilevel

    @property
    def centred_variables(self) -> list[str]:
        return []

    @property
    def may_be_scale(self) -> np.ndarray:
        return np.pad(self._continuous.may_be_scale, (0, self._blocks))

    @property
    def log_prior_mass(self) -> float:
        return self._continuous.log_prior_mass

    def prior_alone(self) -> Snapshot:
        return self._continuous.prior_alone()

    @property
    def evidence_notes(self) -> tuple[str, ...]:
        return self._continuous.evidence_notes

    def require_integrable(self) -> NoReturn:
        """A strategy is given ``continuous``, since nothing would test the sum otherwise."""
        raise ValueError(f"{listed(self._discrete.columns)} is discrete, and must be summed out.")

    def _z(self, unconstrained: np.ndarray) -> np.ndarray:
        x, scores = np.hsplit(unconstrained, [self._size])
        z = np.empty((len(x), self._discrete.size))
        for at, shares in self._sum.probabilities(x):
            z[at] = self._sum.choose(shares, special.ndtr(scores[at]))
        return z

    def _x_and_z(self, unconstrained: np.ndarray) -> np.ndarray:
        return np.hstack([unconstrained[:, : self._size], self._z(unconstrained)])

    @cached_property
    def _graph(self) -> Graph:
        return _graph_of(self._sum, self._blocks)


class _OfBothKinds(Derived):
    """Deterministics, which may depend on the discrete variables."""

    def __init__(
        self, fixed: Derived, summed: Enumeration, x_and_z: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._fixed, self._x_and_z, self._function = fixed, x_and_z, cache(summed.deterministics)

    @property
    def names(self) -> list[str]:
        return self._fixed.names

    def variables(self, names: tuple[str, ...]) -> tuple[Variable, ...]:
        return self._fixed.variables(names)

    def values(self, unconstrained: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        function = self._function(names)
        return map_rows(
            lambda at: flatten(function({}, self._x_and_z(at)), (len(at),)), unconstrained
        )


class _SummedOut(PyMCSnapshot):
    """The continuous variables alone.

    Their layout, transforms and priors are read from a copy that has the discrete ones observed.
    """

    def __init__(self, model: pm.Model) -> None:
        point = starting_point(model)
        rvs = [model.values_to_rvs[value] for value in model.discrete_value_vars]
        names, others = (
            ", ".join(rv.name for rv in rvs),
            [r for r in model.free_RVs if r not in rvs],
        )
        if not others:
            raise ValueError(f"{names} is discrete, and a model needs a continuous variable too.")
        if {*ancestors(model.replace_rvs_by_values(others))} & {*model.discrete_value_vars}:
            raise ValueError(
                f"The bounds of a variable depend on {names}, which is discrete. Declare it on "
                "fixed bounds, and rescale it in a pm.Deterministic."
            )
        fixed = structure.copy_of(
            model, {rv.name: pt.constant(point[model.rvs_to_values[rv]]) for rv in rvs}
        )
        for rv in rvs:
            fixed.free_RVs.remove(rv)
            fixed.observed_RVs.append(rv)
        super().__init__(fixed)
        self._whole, self.sum = model, Enumeration(model)
        self.has_corners = super().density().may_have_corners

    def __reduce__(self) -> tuple[Callable[..., Snapshot], tuple[object, ...]]:
        return _SummedOut, (self._whole,)

    def density(self, derived: tuple[str, ...] = ()) -> CompiledDensity:
        return _SummedDensity.of(self, self._summed_graph, (), self.has_corners)

    def require_simulable(self) -> NoReturn:
        raise ValueError("sbc does not take a model with discrete variables. Use bg.check.")

    @cached_property
    def _summed_graph(self) -> Graph:
        return _graph_of(self.sum, scores=0)


@dataclass(eq=False)
class _SummedDensity(CompiledDensity):
    """Its graph is one Potential, so it has no terms, and its Jacobian cannot be left out."""

    has_corners: bool = False

    @classmethod
    def of(
        cls, model: Snapshot, graph: Graph, derived: tuple[str, ...], has_corners: bool
    ) -> _SummedDensity:
        start, declare = model.prior_center(), partial(structure.copy_of, graph.model)
        identity = Affine.identity(len(start))
        return cls(model, start, identity, declare, graph, {}, False, derived, has_corners)

    @property
    def may_have_corners(self) -> bool:
        return self.has_corners

    def terms(self) -> None:
        return None

    def derivatives(self, position: np.ndarray, jacobian: bool = True) -> Derivatives:
        if not jacobian:
            raise ValueError("A model with discrete variables has no MAP here. Use bg.laplace.")
        return self.derivatives_by_gradients(position)


def _graph_of(summed: Enumeration, scores: int) -> Graph:
    with using_pytensor(), pm.Model(model=None) as model:
        x = pm.Flat("x", shape=summed.position.type.shape)
        pm.Potential("summed", graph_replace(summed.log_density, {summed.position: x}))
        if scores:
            pm.Normal("scores", shape=scores)
        return Graph(model, {model.rvs_to_values[rv]: rv.type.shape for rv in model.free_RVs})
