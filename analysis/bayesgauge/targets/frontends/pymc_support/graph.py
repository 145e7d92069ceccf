"""A PyMC model's log density as a PyTensor graph of one flat vector, and its compiled forms.

A graph holds no facts about data, labels or starting points, so it may be cached.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from cachetools import LRUCache
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import Variable, clone_replace, rewrite_graph, vectorize_graph

from bayesgauge.support.threads import MUTED
from bayesgauge.targets.frontends.pymc_support import cost, loops
from bayesgauge.targets.frontends.pymc_support.compiling import (
    Compilable,
    NumPyFunction,
    compiled_once,
    is_generator,
    sources_of,
    using_pytensor,
)
from bayesgauge.targets.frontends.pymc_support.native import Native
from bayesgauge.targets.frontends.pymc_support.overflow import overflow_and_underflow
from bayesgauge.targets.frontends.pymc_support.precision import in_double_precision
from bayesgauge.targets.frontends.pymc_support.term_code import CompiledTerms

type Shapes = Mapping[Variable, tuple[int, ...]]

_graphs: LRUCache[Hashable, Graph] = LRUCache(maxsize=16)


class Graph(Compilable):
    """log g of ``position``, which holds in order the value variables that ``shapes`` lists.

    ``model`` must not change afterwards. Its other value variables count as data.
    ``stand_ins`` names, for some free variables, a Deterministic to report in its place. That must
    be an elementwise affine function of it, given the variables that have none or come before it.
    """

    def __init__(
        self, model: pm.Model, shapes: Shapes, stand_ins: Mapping[str, str] | None = None
    ) -> None:
        if not shapes:
            raise ValueError("The PyMC model has no free variables.")
        if discrete := [value.name for value in shapes if value in model.discrete_value_vars]:
            raise ValueError(
                f"{', '.join(discrete)} is discrete, and only continuous variables are "
                "supported here. Sum it out of the model, as pm.Mixture does."
            )
        self.model, self.shapes, self.stand_ins = model, shapes, dict(stand_ins or {})
        self.reported = [model[self.stand_ins.get(rv.name, rv.name)] for rv in model.free_RVs]
        self._deterministics: dict[tuple[str, ...], NumPyFunction] = {}
        self._terms: dict[tuple[str, ...], CompiledTerms] = {}
        self.position, self._values = flat_vector(shapes)
        self.log_density = rewrite_pregrad(self._of_position([model.logp(jacobian=True)])[0])
        self.sources = sources_of([self.log_density], [self.position])
        if any(map(is_generator, self.sources)):
            raise ValueError(
                "The model's log density is random, as pm.Minibatch and pm.Simulator make it, so "
                "there is no one posterior to compare with. Declare it on the whole data."
            )

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_deterministics": {}}

    @cached_property
    def has_loop(self) -> bool:
        """Whether it has a scan, which NumPy would run one Python call at a time."""
        return loops.has_scan(self.log_density)

    @compiled_once
    def native(self) -> Native:
        return Native(self.position, self.sources, self.log_density)

    def terms(self, derived: tuple[str, ...]) -> CompiledTerms:
        """Its quantities are the free variables on their own scales, and then those ``derived``."""
        with using_pytensor():
            if derived not in self._terms:
                variables = [*self.reported, *self._named(derived)]
                terms, quantities = (
                    pt.concatenate([x.ravel().astype("float64") for x in self._of_position(each)])
                    for each in (
                        self.model.logp(jacobian=True, sum=False),
                        self.model.replace_rvs_by_values(variables),
                    )
                )
                self._terms[derived] = CompiledTerms(
                    self.position, rewrite_pregrad(terms), quantities
                )
            return self._terms[derived]

    @compiled_once
    def value(self) -> NumPyFunction:
        return NumPyFunction([self.position], [self.log_density])

    @compiled_once
    def nanoseconds(self) -> NumPyFunction | None:
        """What a value costs, if that can be counted."""
        count = cost.nanoseconds(self.log_density, self.position, bool(self.by_one_scan))
        return None if count is None else NumPyFunction([self.position], [count])

    @compiled_once
    def leaves_range(self) -> NumPyFunction:
        """Whether some step of log g overflows, and whether one underflows."""
        return NumPyFunction([self.position], overflow_and_underflow(self.log_density))

    @compiled_once
    def plain_batch(self) -> NumPyFunction:
        """log g of (points, size), for a graph that ``NumPyFunction`` may run on many threads."""
        return for_batches(self.position, [self.log_density], is_plain=True)

    @compiled_once
    def by_one_scan(self) -> NumPyFunction | None:
        """log g of (points, size), if it has a loop that can take all the points at each step."""
        if not self.has_loop or loops.has_checks_out_of_reach([self.log_density]):
            return None
        function = for_batches(self.position, loops.with_checks_as_switches([self.log_density]))
        return None if loops.takes_points_singly(function.outputs) else function

    @compiled_once
    def derivatives(self) -> NumPyFunction:
        """log g, its gradient and its Hessian."""
        return self._derivatives(self.log_density)

    @compiled_once
    def derivatives_without_jacobian(self) -> NumPyFunction:
        """The same for g on the variables' own scales, whose peak is the MAP."""
        [log_density] = self._of_position([self.model.logp(jacobian=False)])
        return self._derivatives(rewrite_pregrad(log_density))

    @compiled_once
    def pointwise_log_likelihood(self) -> NumPyFunction:
        """From (points, size) to the terms of each observed variable."""
        terms = self.model.logp(self.model.observed_RVs, sum=False)
        return for_batches(self.position, self._of_position(terms))

    @compiled_once
    def free_variables(self) -> NumPyFunction:
        """From (points, size) to each free variable on its own scale."""
        return self._variables(self.reported)

    def deterministics(self, names: tuple[str, ...]) -> NumPyFunction:
        with using_pytensor():
            if names not in self._deterministics:
                self._deterministics[names] = self._variables(self._named(names))
            return self._deterministics[names]

    @compiled_once
    def observations(self) -> NumPyFunction:
        values = [self.model.rvs_to_values[rv] for rv in self.model.observed_RVs]
        return NumPyFunction([], as_tensors(values))

    @compiled_once
    def draw_prior(self) -> NumPyFunction:
        return NumPyFunction([], as_tensors(self.reported))

    @compiled_once
    def draw_all(self) -> NumPyFunction:
        """One draw of the free variables, and then of the observed ones."""
        return NumPyFunction([], as_tensors([*self.reported, *self.model.observed_RVs]))

    @compiled_once
    def draw_observed(self) -> NumPyFunction:
        """One draw of the observed variables, given a position."""
        free = self.model.free_RVs
        given = dict(zip(free, self.model.replace_rvs_by_values(free), strict=True))
        drawn = clone_replace(self.model.observed_RVs, given, rebuild_strict=False)
        return NumPyFunction([self.position], self._of_position(drawn))

    @compiled_once
    def unconstrain(self) -> NumPyFunction:
        """From a batch of each free variable to the value variables."""
        free, transforms = self.model.free_RVs, self.model.rvs_to_transforms
        given = [pt.tensor(dtype="float64", shape=rv.type.shape) for rv in free]
        values = [transforms[r].forward(r, *r.owner.inputs) if transforms[r] else r for r in free]
        own = {rv: _like(rv, each) for rv, each in zip(free, given, strict=True)}
        for rv, reported in zip(free, self.reported, strict=True):
            if reported is not rv:
                at_zero, at_one = (
                    clone_replace(reported, own | {rv: fill(own[rv])})
                    for fill in (pt.zeros_like, pt.ones_like)
                )
                own[rv] = _like(rv, (own[rv] - at_zero) / (at_one - at_zero))
        outputs = as_tensors(clone_replace(values, own, rebuild_strict=False))
        many = {each: pt.tensor(shape=(None, *each.type.shape), dtype="float64") for each in given}
        return NumPyFunction(list(many.values()), vectorize_graph(outputs, many))

    def _named(self, names: tuple[str, ...]) -> list[Variable]:
        return [self.model.named_vars[name] for name in names]

    def _variables(self, variables: list[Variable]) -> NumPyFunction:
        values = self._of_position(self.model.replace_rvs_by_values(variables))
        return for_batches(self.position, values)

    def _of_position(self, outputs: list[Variable]) -> list[Variable]:
        return as_tensors(clone_replace(outputs, self._values, rebuild_strict=False))

    def _derivatives(self, log_density: Variable) -> NumPyFunction:
        gradient = pytensor.grad(log_density, self.position, disconnected_inputs="ignore")
        hessian = pytensor.gradient.jacobian(
            gradient, self.position, disconnected_inputs="ignore", vectorize=True
        )
        return NumPyFunction([self.position], [log_density, gradient, hessian])


def graph_of(model: pm.Model, shapes: Shapes, stand_ins: Mapping[str, str]) -> Graph:
    """PyTensor variables never change, so the same variables mean the same graph."""
    key = (
        *shapes.items(),
        *((rv, model.rvs_to_values[rv], model.rvs_to_transforms[rv]) for rv in model.basic_RVs),
        tuple(model.potentials),
        tuple(model.deterministics),
        tuple(stand_ins.items()),
    )
    if key not in _graphs:
        _graphs[key] = Graph(model, shapes, stand_ins)
    return _graphs[key]


def starting_point(model: pm.Model) -> dict[Variable, np.ndarray]:
    """Return PyMC's initial point, by value variable and in the order of the free variables."""
    with (
        using_pytensor(),
        MUTED,
    ):  # a scan makes PyTensor warn of a BLAS that we never use
        point = model.initial_point(random_seed=0)
    # PyMC starts from the middle of the prior, which a transform of the user's may not reach.
    return {
        value: np.asarray(np.nan_to_num(point[value.name], posinf=0, neginf=0))
        for value in model.value_vars
    }


def flatten(arrays: Sequence[np.ndarray], leading: tuple[int, ...] = ()) -> np.ndarray:
    """Join arrays that share their ``leading`` axes into (*leading, elements)."""
    sizes = [math.prod(array.shape[len(leading) :]) for array in arrays]
    flat = [array.reshape(*leading, size) for array, size in zip(arrays, sizes, strict=True)]
    return np.concatenate(flat, axis=-1, dtype=float)


def flat_vector(shapes: Shapes) -> tuple[Variable, dict[Variable, Variable]]:
    """A symbolic vector, and the piece of it that stands for each variable."""
    flat = pt.tensor("position", shape=(sum(map(math.prod, shapes.values())),), dtype="float64")
    pieces, start = {}, 0
    for variable, shape in shapes.items():
        stop = start + math.prod(shape)
        pieces[variable] = _like(
            variable, flat[start:stop].reshape(shape) if shape else flat[start]
        )
        start = stop
    return flat, pieces


def _like(variable: Variable, tensor: Variable) -> Variable:
    """``tensor`` with the type of ``variable``, which in a ``pymc.dims`` model has named axes."""
    return variable.type.filter_variable(tensor.astype(variable.dtype))


def as_tensors(outputs: list[Variable]) -> list[Variable]:
    """Plain tensors, since graphs with named axes can be neither differentiated nor batched."""
    plain = [pt.as_tensor(output, allow_xtensor_conversion=True) for output in outputs]
    lowered = rewrite_graph(clone_replace(plain), include=("lower_xtensor",))
    return in_double_precision(lowered)


def for_batches(single: Variable, outputs: list[Variable], is_plain: bool = False) -> NumPyFunction:
    many = pt.tensor(shape=(None, *single.type.shape), dtype="float64")
    # An output that does not depend on the point still gets one entry for each.
    batched = [
        pt.broadcast_to(output, (many.shape[0], *output.shape))
        if output.ndim == one.ndim
        else output
        for one, output in zip(outputs, vectorize_graph(outputs, {single: many}), strict=True)
    ]
    return NumPyFunction([many], batched, is_plain)
