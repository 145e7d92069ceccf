"""The density as PyMC computes it, which is what methods run on."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np
import pymc as pm
from pytensor.graph import clone_replace

from bayesgauge.support.extras import require_extra
from bayesgauge.targets.density import Density, Derivatives
from bayesgauge.targets.frontends.pymc_support.compiling import Data, using_pytensor
from bayesgauge.targets.frontends.pymc_support.graph import Graph, starting_point
from bayesgauge.targets.frontends.pymc_support.native import MachineCode
from bayesgauge.targets.frontends.pymc_support.structure import with_jumps
from bayesgauge.targets.gradients import GradientCode
from bayesgauge.targets.terms import Terms
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.batches import CELLS_IN_A_BATCH, batches
from bayesgauge_models.core.capabilities import Declaration, conditioning
from bayesgauge_models.core.limits import (
    MAX_MULTILEVEL_PARAMETERS,
    require_at_most,
)
from bayesgauge_models.core.snapshot import Snapshot

# Fewer points than this at once would spend their time reading the rows.
_LEAST_POINTS_IN_A_BATCH = 64
_DATA_A_CELL = 2000  # a batch holds no rows, but must end soon enough to notice an interrupt
_LEAST_POINTS_FOR_A_SCAN, _POINTS_IN_A_SCAN = 64, 2048
_VALUES_IN_A_GRADIENT = 2
_NAMED = 12  # parameters of a point, in a message
_graphs_of_families: dict[Hashable, Graph] = {}


@dataclass(eq=False)
class CompiledDensity(Density):
    """A ``Density`` that also has machine code, and a PyMC model of its positions."""

    model: Snapshot
    start: np.ndarray
    to_textbook: Affine
    declare: Callable[[], pm.Model]
    graph: Graph
    data: Data
    is_faster_in_batches: bool = False
    derived: tuple[str, ...] = ()
    has_gradient = True
    _has_gradient_code = False

    @classmethod
    def of_declaration(cls, model: Snapshot, declaration: Declaration) -> CompiledDensity:
        declare = partial(declaration.declare, declaration.data)
        with using_pytensor():
            if declaration.family not in _graphs_of_families:
                declared = declare()
                shapes = {value: at.shape for value, at in starting_point(declared).items()}
                _graphs_of_families[declaration.family] = Graph(declared, shapes)
        graph, to_textbook = _graphs_of_families[declaration.family], conditioning(model)
        data = {source: np.asarray(declaration.data[source.name]) for source in graph.sources}
        start = np.zeros(len(to_textbook.offset))
        return cls(model, start, to_textbook, declare, graph, data, declaration.faster_in_batches)

    @cached_property
    def data_size(self) -> int:
        constants = [
            getattr(value, "data", ()) for value in self.graph.model.rvs_to_values.values()
        ]
        return sum(map(np.size, [*constants, *(self.data[each] for each in self.graph.sources)]))

    @property
    def is_slow_to_climb(self) -> bool:
        """A scan is quick only for many points at once."""
        return self.graph.has_loop or super().is_slow_to_climb

    @property
    def may_have_corners(self) -> bool:
        model = self.graph.model
        arguments = [each for rv in model.basic_RVs for each in rv.owner.inputs]
        return bool(with_jumps(model, [*model.potentials, *arguments]))

    def stepwise(self, to_position: Affine) -> MachineCode:
        require_at_most("parameters", self.size, MAX_MULTILEVEL_PARAMETERS, "Use a smaller model.")
        return self.graph.native.bind(to_position, self.data)

    def gradient_code(self) -> GradientCode:
        """From then on it serves for values too, so that nothing more is compiled."""
        self._has_gradient_code = True
        return self._machine_code.gradient_code()

    def in_pymc(self) -> pm.Model:
        return self.declare()

    def in_jax(self) -> Callable[[np.ndarray], float]:
        require_extra("jax", "numpyro")
        from pymc.sampling.jax import get_jaxified_graph

        graph = self.graph
        data = {each: each.type.filter_variable(self.data[each]) for each in graph.sources}
        with using_pytensor():
            function = get_jaxified_graph(
                [graph.position], [clone_replace(graph.log_density, data)]
            )
        return lambda position: function(position)[0]

    def fault_at(self, position: np.ndarray, counts_underflow: bool) -> str | None:
        if not np.isfinite(self.to_positions(theta := self.to_parameters(position))).all():
            return None  # it has rounded onto a bound
        overflows, underflows = self.graph.leaves_range(self.data, position)
        if not (overflows or (underflows and counts_underflow)):
            return None
        point = (f"{name} = {x:.6g}" for name, x in zip(self.layout.names, theta, strict=True))
        fault = "overflows" if overflows else "underflows"
        return f"The model's density {fault} at {', '.join(islice(point, _NAMED))}."

    def terms(self) -> Terms | None:
        code = self.graph.terms(self.derived)
        start, size = np.array(self.start), self.layout.size
        return Terms(code, code.context(self.data), start, size, self._counted_cost)

    def value(self, position: np.ndarray) -> float:
        if self.graph.has_loop or self._has_gradient_code:
            return self.value_and_gradient(position)[0]
        return float(self.graph.value(self.data, position)[0])

    def values(self, positions: np.ndarray) -> np.ndarray:
        if self.is_faster_in_batches:
            function, cells = self.graph.plain_batch, self.size + self.data_size / _DATA_A_CELL
        elif self._has_gradient_code:
            return self.gradient_code().evaluate(positions)[0]
        elif not self.graph.by_one_scan:
            return _defined(self._machine_code.values(positions))
        elif len(positions) < _LEAST_POINTS_FOR_A_SCAN:
            return _defined(np.array([self.value(position) for position in positions]))
        else:
            function, cells = self.graph.by_one_scan, CELLS_IN_A_BATCH / _POINTS_IN_A_SCAN
        values = np.empty(len(positions))
        for points in batches(len(positions), cells, least=_LEAST_POINTS_IN_A_BATCH):
            [values[points]] = function(self.data, positions[points])
        return _defined(values)

    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        return self._machine_code.value_and_gradient(position)

    def derivatives(self, position: np.ndarray, jacobian: bool = True) -> Derivatives:
        if self.graph.has_loop and jacobian:
            return self.derivatives_by_gradients(position)
        function = self.graph.derivatives if jacobian else self.graph.derivatives_without_jacobian
        value, gradient, hessian = function(self.data, position)
        return float(value), gradient, hessian

    def _actual_cost(self) -> float:
        values = _VALUES_IN_A_GRADIENT if self._has_gradient_code else 1
        return super()._actual_cost() if self._counted_cost is None else values * self._counted_cost

    @cached_property
    def _counted_cost(self) -> float | None:
        count = self.graph.nanoseconds
        return None if count is None else float(count(self.data, self.start)[0])

    @cached_property
    def _machine_code(self) -> MachineCode:
        return self.graph.native.bind(Affine.identity(self.size), self.data)


def _defined(values: np.ndarray) -> np.ndarray:
    return np.where(values < np.inf, values, -np.inf)
