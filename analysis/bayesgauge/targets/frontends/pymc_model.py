"""The adapter for a user's own PyMC model, which may be changed in place at any time."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr

from bayesgauge.targets.density import HasOwnDensity
from bayesgauge.targets.frontends.pymc_support import description, probes, structure
from bayesgauge.targets.frontends.pymc_support.compiled import CompiledDensity
from bayesgauge.targets.frontends.pymc_support.compiling import (
    compiled_once,
    is_generator,
    sources_of,
    using_pytensor,
)
from bayesgauge.targets.frontends.pymc_support.deterministics import Deterministics
from bayesgauge.targets.frontends.pymc_support.graph import Graph, flatten, graph_of, starting_point
from bayesgauge.targets.frontends.pymc_support.potentials import sort_potentials
from bayesgauge.targets.frontends.pymc_support.prior import DeclaredPrior
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.batches import map_rows
from bayesgauge_models.core.capabilities import (
    CanSimulate,
    HasGuards,
    HasPrior,
    HasPyMCForm,
    HasScales,
    Observed,
)
from bayesgauge_models.core.layout import Layout, Variable
from bayesgauge_models.core.snapshot import Snapshot


class PyMCSnapshot(HasOwnDensity, CanSimulate, HasPrior, HasScales, HasPyMCForm, HasGuards):
    """The variables, coords, data and starting point that a ``pm.Model`` has now.

    ``order`` lists the free variables, if they are wanted in another order than the model's.
    ``stand_ins`` is as in ``Graph``.
    """

    def __init__(
        self,
        model: pm.Model,
        order: list[str] | None = None,
        stand_ins: Mapping[str, str] | None = None,
    ) -> None:
        self._source, self._model = model, structure.copy_of(model)
        self.stand_ins = dict(stand_ins or {})
        if order is not None:
            self._model.free_RVs.sort(key=lambda rv: order.index(rv.name))
        sources = sources_of(
            [*model.named_vars.values(), *(model.rvs_to_values[rv] for rv in model.observed_RVs)]
        )
        sources += sources_of(list(model.dim_lengths.values()))
        self._shared = [s for s in sources if hasattr(s, "get_value") and not is_generator(s)]
        self._data = {shared: shared.get_value() for shared in self._shared}
        self._simulated: dict[str, np.ndarray] = {}
        with using_pytensor():
            point = starting_point(self._model)
            shapes = {value: at.shape for value, at in point.items()}
            self._graph = graph_of(self._model, shapes, self.stand_ins)
        # A transform, such as an interval, can hold data that no variable does.
        for source in set(self._graph.sources) - set(self._shared):
            self._data[source] = source.get_value()
        self._start = flatten(list(point.values()))

    def __reduce__(self) -> tuple[Callable[..., Snapshot], tuple[object, ...]]:
        return PyMCSnapshot, (self.to_pymc(), None, self.stand_ins)

    def __str__(self) -> str:
        return description.describe(self.to_pymc())

    @property
    def source(self) -> pm.Model:
        return self._source

    def to_pymc(self) -> pm.Model:
        """Return the user's own model while that is unchanged, and otherwise a copy of the old."""
        model, shared = self._model, self._shared
        if not all(_is_unchanged(each.get_value(borrow=True), self._data[each]) for each in shared):
            model, copies = cloudpickle.loads(cloudpickle.dumps((model, shared)))
            for original, copied in zip(shared, copies, strict=True):
                copied.set_value(self._data[original])
        if not self._simulated and structure.is_same_declaration(self._source, model):
            return self._source
        return structure.copy_of(model, {n: pt.constant(y) for n, y in self._simulated.items()})

    @property
    def names_in_pymc(self) -> list[str]:
        return [rv.name for rv in self._model.free_RVs]

    def density(self, derived: tuple[str, ...] = ()) -> CompiledDensity:
        start, identity = self._start, Affine.identity(len(self._start))
        return CompiledDensity(
            self, start, identity, self.to_pymc, self._graph, self._data, derived=derived
        )

    def unconstrained_log_density(self, unconstrained: np.ndarray) -> np.ndarray:
        return self.density().values(unconstrained)

    @cached_property
    def layout(self) -> Layout:
        values = self._graph.free_variables(self._data, self._start[None])
        return structure.layout_of(self._model, self._graph.reported, values)

    @cached_property
    def unconstrained_names(self) -> list[str]:
        shapes = zip(self._graph.shapes.items(), self.layout.variables, strict=True)
        variables = (
            replace(own, name=value.name)
            if shape == own.shape
            else Variable.unlabelled(value.name, shape)
            for (value, shape), own in shapes
        )
        return Layout(tuple(variables)).names

    def constrain(self, unconstrained: np.ndarray) -> np.ndarray:
        function = partial(self._graph.free_variables, self._data)
        return map_rows(lambda rows: flatten(function(rows), (len(rows),)), unconstrained)

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        def by_rows(rows: np.ndarray) -> np.ndarray:
            return flatten(
                self._graph.unconstrain(self._data, *self.layout.split(rows)), (len(rows),)
            )

        return map_rows(by_rows, theta)

    def prior_center(self) -> np.ndarray:
        return self._start

    @property
    def derived(self) -> Deterministics:
        return Deterministics(self._model, self._graph, self._data, self._start)

    @cached_property
    def is_multilevel(self) -> bool:
        return structure.has_group_effects(self._model, self._sizes)

    @cached_property
    def may_be_scale(self) -> np.ndarray:
        scales = structure.possible_scales(self._model, self._sizes)
        return np.repeat([rv in scales for rv in self._sizes], list(self._sizes.values()))

    @property
    def covariance_factors(self) -> list[np.ndarray]:
        names = structure.transformed_by(self._model, "cholesky-cov-packed")
        owners = np.repeat([rv.name for rv in self._sizes], list(self._sizes.values()))
        return [np.flatnonzero(owners == name) for name in names]

    def observed(self) -> list[Observed]:
        rvs, values = self._model.observed_RVs, self._graph.observations(self._data)
        return [
            Observed(rv.name, np.asarray(y), rv.dtype.startswith(("int", "uint", "bool")))
            for rv, y in zip(rvs, values, strict=True)
        ]

    def pointwise_log_likelihood(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        for terms in self._graph.pointwise_log_likelihood(self._data, self.unconstrain(theta)):
            yield terms.reshape(len(theta), -1)

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.array(
            [flatten(self._graph.draw_prior(self._data, rng=rng)) for _ in range(count)]
        )

    def draw_outcomes(self, theta: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        try:
            return self._graph.draw_observed(self._data, self.unconstrain(theta), rng=rng)
        except NotImplementedError:  # a distribution with a density and no generator
            return []

    def replicate(self, rng: np.random.Generator) -> tuple[np.ndarray, Self]:
        drawn, count = self._graph.draw_all(self._data, rng=rng), len(self._model.free_RVs)
        observed = dict(zip(self._model.observed_RVs, drawn[count:], strict=True))
        replicate = copy.copy(self)
        replicate._graph, replicate._data = self._any_data, self._data_with(drawn[count:])
        replicate._simulated = {rv.name: np.asarray(y) for rv, y in observed.items()}
        # A sampler may read the observations from the pm.Data that they were declared by.
        for rv, holder in structure.holders_of_observations(self._model).items():
            replicate._data[holder] = np.asarray(observed[rv], dtype=holder.dtype)
        return flatten(drawn[:count]), replicate

    @cached_property
    def has_proper_prior(self) -> bool:  # type: ignore[override]
        return not structure.using(self._model, self._model.basic_RVs, structure.IMPROPER)

    @property
    def log_prior_mass(self) -> float:
        return self._prior.log_mass if self.has_proper_prior else np.nan

    def prior_alone(self) -> PyMCSnapshot:
        return PyMCSnapshot(self._prior.alone(self.to_pymc()))

    @property
    def unlisted_rows(self) -> int | None:
        _, of_likelihood, unknown, constant = self._prior.potentials
        rows = [count for name, count in of_likelihood.items() if name not in constant]
        return sum(rows) if rows or unknown else None

    def point_masses(self, typical: Callable[[], np.ndarray]) -> list[np.ndarray | bool]:
        rvs = self._model.observed_RVs
        if not structure.using(self._model, rvs, structure.COMPOSITE):
            return super().point_masses(typical)
        free = self.unconstrain(typical())

        def log_likelihood(values: list[np.ndarray]) -> list[np.ndarray]:
            return self._any_data.pointwise_log_likelihood(self._data_with(values), free)

        values = [y.values.astype(rv.dtype) for rv, y in zip(rvs, self.observed(), strict=True)]
        by_hand = structure.using(self._model, rvs, structure.HAND_WRITTEN)
        return probes.point_masses(log_likelihood, values, [rv.name in by_hand for rv in rvs])

    @property
    def evidence_notes(self) -> tuple[str, ...]:
        by_hand = structure.using(self._model, self._model.observed_RVs, structure.HAND_WRITTEN)
        if names := [*self._prior.potentials.of_likelihood, *by_hand]:
            return (f"The evidence takes {listed(names)} for a likelihood, constants included.",)
        return ()

    @property
    def centred_variables(self) -> list[str]:
        return structure.with_random_parameters(self._model)

    def require_integrable(self) -> None:
        model = self._model
        if names := structure.transformed_by(model, "circular"):
            raise ValueError(
                f"{listed(names)} is circular, so its mean and sd depend on where the circle is "
                "cut. Declare it with default_transform=pm.distributions.transforms.Interval("
                "-np.pi, np.pi), or supply a reference."
            )
        if names := structure.using(model, model.free_RVs, structure.WITH_POINT_MASSES) or (
            self._drawn_twice()
        ):
            raise ValueError(
                f"The prior of {listed(names)} has point masses, which a density cannot hold. "
                "Use pm.Truncated, or clip a continuous variable in a pm.Deterministic."
            )

    def require_simulable(self) -> None:
        self.require_integrable()
        if not self.has_proper_prior:
            cause = "a prior is improper"
        elif self._model.potentials:
            cause = "simulation would ignore its pm.Potential"
        elif not self._model.observed_RVs:
            cause = "it has no observed variable"
        elif names := self._cut_off_by_transforms:
            cause = f"simulation would ignore the transform, such as ordered, of {listed(names)}"
        else:
            try:
                self._graph.draw_all(self._data, rng=np.random.default_rng(0))
                return
            except NotImplementedError as error:
                cause = f"a distribution gives no random draws ({error})"
        raise ValueError(f"sbc simulates from the model, but {cause}. Use bg.check instead.")

    def require_own_draws(self, tree: xr.DataTree) -> None:
        attrs = tree.children.get("posterior", tree).attrs
        if attrs.get("modeling_interface") != "bambi" or self.stand_ins:
            return
        if structure.has_centred_intercept(self._model, self._data):
            raise ValueError(
                "Bambi's fit reports the intercept on the data's scale, but its PyMC model has "
                "the intercept of centred predictors. Pass the Bambi model itself, or build it "
                "with center_predictors=False."
            )

    @compiled_once
    def _any_data(self) -> Graph:
        """The graph with its observations as data, so that replicates share compiled code."""
        observed = {
            name: pytensor.shared(y.astype(rv.dtype), name=f"simulated {name}", shape=rv.type.shape)
            for rv, (name, y, *_) in zip(self._model.observed_RVs, self.observed(), strict=True)
        }
        return Graph(structure.copy_of(self._model, observed), self._graph.shapes, self.stand_ins)

    def _data_with(self, observations: list[np.ndarray]) -> dict[pt.TensorVariable, np.ndarray]:
        """The data of that graph, had these been observed."""
        values = self._any_data.model.rvs_to_values
        holders = [sources_of([values[rv]])[0] for rv in self._model.observed_RVs]
        return self._data | dict(zip(holders, observations, strict=True))

    @cached_property
    def _prior(self) -> DeclaredPrior:
        model = self._model
        shapes = {
            n: v.shape for n, v in zip(self.names_in_pymc, self.layout.variables, strict=True)
        }
        potentials = sort_potentials(model, self._data, self._sizes)
        # A variable of pymc.dims does not tell its default transform, so only draws can.
        is_plain = all(isinstance(rv, pt.TensorVariable) for rv in model.free_RVs)
        seen_to_be_cut = [] if is_plain else self._cut_off_by_transforms
        return DeclaredPrior(model, self._data, shapes, potentials, seen_to_be_cut)

    @property
    def _sizes(self) -> dict[pt.TensorVariable, int]:
        """How many unconstrained parameters each free variable has."""
        sizes = map(math.prod, self._graph.shapes.values())
        return dict(zip(self._model.free_RVs, sizes, strict=True))

    @cached_property
    def _prior_sample(self) -> np.ndarray:
        return probes.prior_sample(self)

    @cached_property
    def _cut_off_by_transforms(self) -> list[str]:
        ordered = structure.transformed_by(self._model, "ordered")
        return list(dict.fromkeys([*ordered, *probes.out_of_reach(self, self._prior_sample)]))

    def _drawn_twice(self) -> list[str]:
        """The variables with no transform whose prior gives the very same value twice."""
        named = zip(self.layout.columns, self._model.free_RVs, strict=True)
        plain = [name for name, rv in named if not self._model.rvs_to_transforms[rv]]
        return [name for name in probes.repeated(self, self._prior_sample) if name in plain]


def _is_unchanged(now: np.ndarray, then: np.ndarray) -> bool:
    return np.array_equal(now, then, equal_nan=True)


def density_by_pymc(model: HasPyMCForm) -> CompiledDensity:
    """Return the density of a model's PyMC form, from its declaration if it has one."""
    if declaration := model.declaration():
        return CompiledDensity.of_declaration(model, declaration)
    return PyMCSnapshot(model.to_pymc(), order=list(model.layout.columns)).density()
