"""A PyMC model's log density as a PyTensor graph of one flat vector, run by NumPy.

NumPy suits whatever is called a few times or on large batches, since it needs no compiling.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Op, clone_replace, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.traversal import graph_inputs

from bayesgauge_models.layout import Layout, Variable

# PyTensor's compiler keeps global state, so threads take turns.
COMPILING = threading.RLock()


class _Softplus(Op):
    """PyTensor's own softplus runs one Python call an element when it is not compiled."""

    __props__ = ()

    def make_node(self, x: Any) -> Any:
        return pytensor.graph.Apply(self, [x], [x.type()])

    def perform(self, node: Any, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        [x] = inputs
        result = np.abs(x, out=np.empty_like(x))
        np.log1p(np.exp(np.negative(result, out=result), out=result), out=result)
        outputs[0][0] = np.add(result, np.maximum(x, 0.0), out=result)


@node_rewriter([pt.softplus])
def _use_numpy_softplus(graph: Any, node: Any) -> list[Any] | None:
    [x] = node.inputs
    return [_Softplus()(x)] if x.dtype == "float64" else None


NUMPY_MODE = (
    Mode(linker="py", optimizer="fast_run")
    .excluding("fusion", "inplace", "BlasOpt")
    .register((dfs_rewriter(_use_numpy_softplus, name="bayesgauge_softplus"), 48))
)


class NumPyFunction:
    """Callable from several threads at once: each caller borrows a copy of its own."""

    def __init__(self, inputs: list[Any], outputs: Any) -> None:
        with COMPILING, pm.Model(model=None):
            self._original = pm.compile(inputs, outputs, mode=NUMPY_MODE, on_unused_input="ignore")
        self._idle = [self._original]

    def __call__(self, *arguments: Any) -> Any:
        try:
            function = self._idle.pop()
        except IndexError:
            with COMPILING:
                function = self._original.copy()
        try:
            with np.errstate(all="ignore"):
                return function(*arguments)
        finally:
            self._idle.append(function)


class Graph:
    """log g of ``position``, which holds the unconstrained values of ``variables`` in order.

    Everything else that can change (``pm.Data``, and the other variables' values) is an
    explicit input, so one graph serves any data of the same kind.
    """

    def __init__(self, model: pm.Model, variables: Sequence[Any] | None = None) -> None:
        self.model = model
        self.variables = list(model.value_vars if variables is None else variables)
        if not self.variables:
            raise ValueError("The PyMC model has no free variables.")
        if discrete := [v.name for v in self.variables if v in model.discrete_value_vars]:
            raise ValueError(
                f"{', '.join(discrete)} is discrete, and only continuous variables are "
                "supported. Sum it out of the model, as pm.Mixture does."
            )
        self.point = model.initial_point(random_seed=0)
        starts = [self.point[variable.name].ravel() for variable in self.variables]
        self.start = np.concatenate(starts, dtype=float)
        self.size = len(self.start)
        self.position = pt.tensor("position", shape=(self.size,), dtype="float64")
        pieces = _unflatten(self.position, [self.point[v.name].shape for v in self.variables])
        self._values = {
            variable: piece.astype(variable.dtype)
            for variable, piece in zip(self.variables, pieces, strict=True)
        }

        log_density = model.logp(jacobian=True)
        self.others = [v for v in model.value_vars if v not in self.variables]
        self.shared = [v for v in graph_inputs([log_density]) if isinstance(v, SharedVariable)]
        self._inputs = {source: source.type() for source in [*self.others, *self.shared]}
        self.inputs = list(self._inputs.values())
        self.log_density = rewrite_pregrad(self._of_position(log_density))

    def current_data(self) -> list[np.ndarray]:
        """The values that ``inputs`` have in the model now."""
        others = [self.point[variable.name] for variable in self.others]
        return others + [variable.get_value() for variable in self.shared]

    @cached_property
    def value(self) -> NumPyFunction:
        return NumPyFunction([self.position, *self.inputs], self.log_density)

    @cached_property
    def log_likelihood(self) -> NumPyFunction:
        observed = self._of_position(self.model.observedlogp)
        return NumPyFunction([self.position, *self.inputs], observed)

    @cached_property
    def derivatives(self) -> NumPyFunction:
        """log g, its gradient and its Hessian."""
        return self._derivatives(self.log_density)

    @cached_property
    def derivatives_without_jacobian(self) -> NumPyFunction:
        """The same for g on the variables' own scales, whose peak is the MAP."""
        return self._derivatives(
            rewrite_pregrad(self._of_position(self.model.logp(jacobian=False)))
        )

    @cached_property
    def batch(self) -> NumPyFunction:
        return self._for_batches(self.position, self.log_density)

    @cached_property
    def constrain(self) -> NumPyFunction:
        """From positions (points, size) to parameters on their own scales."""
        return self._for_batches(self.position, _flatten(self._own_scales))

    @cached_property
    def unconstrain(self) -> NumPyFunction:
        model, free = self.model, self.model.free_RVs
        theta = pt.tensor("theta", shape=(self.layout.size,), dtype="float64")
        pieces = _unflatten(theta, [variable.shape for variable in self.layout.variables])
        given = {rv: piece.astype(rv.dtype) for rv, piece in zip(free, pieces, strict=True)}
        values = [
            rv if (transform := model.rvs_to_transforms[rv]) is None
            else transform.forward(rv, *rv.owner.inputs)
            for rv in free
        ]  # fmt: skip
        flat = clone_replace(_flatten(values), given | self._inputs, rebuild_strict=False)
        return self._for_batches(theta, flat)

    @cached_property
    def layout(self) -> Layout:
        """The free variables on their own scales."""
        values = NumPyFunction([self.position, *self.inputs], self._own_scales)
        shapes = [value.shape for value in values(self.start, *self.current_data())]
        return Layout(tuple(map(self._variable, self.model.free_RVs, shapes)))

    @cached_property
    def unconstrained_names(self) -> list[str]:
        names: list[str] = []
        for value, own in zip(self.variables, self.layout.variables, strict=True):
            shape = self.point[value.name].shape
            same = Variable(value.name, own.dims, own.labels)
            names += (
                same if shape == own.shape else Variable.unlabelled(value.name, shape)
            ).element_names
        return names

    @cached_property
    def _own_scales(self) -> list[Any]:
        return self._of_position(self.model.replace_rvs_by_values(self.model.free_RVs))

    def _variable(self, rv: Any, shape: tuple[int, ...]) -> Variable:
        plain = Variable.unlabelled(rv.name, shape)
        dims = self.model.named_vars_to_dims.get(rv.name) or ()
        if len(dims) != len(shape) or None in dims:
            return plain
        coords = [self.model.coords.get(dim) for dim in dims]
        labels = [given or default for given, default in zip(coords, plain.labels, strict=True)]
        return Variable(rv.name, tuple(dims), tuple(map(tuple, labels)))

    def _of_position(self, outputs: Any) -> Any:
        return clone_replace(outputs, self._values | self._inputs, rebuild_strict=False)

    def _derivatives(self, log_density: Any) -> NumPyFunction:
        gradient = pytensor.grad(log_density, self.position, disconnected_inputs="ignore")
        hessian = pytensor.gradient.jacobian(
            gradient, self.position, disconnected_inputs="ignore", vectorize=True
        )
        return NumPyFunction([self.position, *self.inputs], [log_density, gradient, hessian])

    def _for_batches(self, single: Any, output: Any) -> NumPyFunction:
        many = pt.tensor(shape=(None, *single.type.shape), dtype="float64")
        return NumPyFunction([many, *self.inputs], vectorize_graph(output, {single: many}))


def _flatten(arrays: list[Any]) -> Any:
    return pt.concatenate([array.ravel().astype("float64") for array in arrays])


def _unflatten(flat: Any, shapes: list[tuple[int, ...]]) -> list[Any]:
    edges = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    return [
        flat[start:stop].reshape(shape) if shape else flat[start]
        for start, stop, shape in zip(edges, edges[1:], shapes, strict=False)
    ]
