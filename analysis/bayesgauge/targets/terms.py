"""The log density term by term, from which the structure of a multilevel model can be read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from numba import types
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import graph_inputs

from bayesgauge.targets.compiling import Compilable, Data, compiled_once, sources_of
from bayesgauge.targets.native import VECTOR, address_of, compile_graph, pack
from bayesgauge.targets.timing import nanoseconds_a_point, planned_cost
from bayesgauge_models.core.caches import cached_if_possible

_MATRIX, _INDICES = types.float64[:, ::1], types.int64[::1]
_FORWARD, _BACKWARD = VECTOR(VECTOR, VECTOR), VECTOR(VECTOR, VECTOR, VECTOR)
# Nanoseconds for one evaluation, as measured on the machine of docs/benchmarks.md.
_COST_OF_A_CALL, _COST_OF_A_TERM, _COST_OF_A_DATUM = 2000, 20, 0.3


class TermCode(Compilable):
    """The machine code of a graph's ``terms`` and ``quantities``, each one vector."""

    def __init__(self, position: Variable, terms: Variable, quantities: Variable) -> None:
        self._position, self._terms, self._quantities = position, terms, quantities
        self.sources = sources_of([terms, quantities], [position])
        constants = [each for each in graph_inputs([terms]) if isinstance(each, Constant)]
        self.constants_size = sum(np.size(each.data) for each in constants)
        self.measured_costs: dict[int, float] = {}  # by the length of the context

    def bind(self, data: Data, start: np.ndarray, quantities: int) -> Terms:
        context = pack([np.asarray(data[source]) for source in self.sources])
        return Terms(self, context, np.array(start), quantities)

    @compiled_once
    def forward(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        joined = pt.concatenate([self._terms, self._quantities])
        compiled = compile_graph([self._position], self.sources, [joined])

        @numba.njit(_FORWARD, nogil=True)
        def forward(x: np.ndarray, context: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(compiled(x, context, context.view(np.int64))[0])

        return forward

    @compiled_once
    def forward_address(self) -> object:
        return address_of(self.forward)

    @compiled_once
    def backward_address(self) -> object:
        weights = pt.dvector("weights")
        gradient = pytensor.grad(
            None, self._position, known_grads={self._terms: weights}, disconnected_inputs="ignore"
        )
        compiled = compile_graph([self._position, weights], self.sources, [gradient])

        @numba.njit(_BACKWARD, nogil=True)
        def backward(x: np.ndarray, weights: np.ndarray, context: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(compiled(x, weights, context, context.view(np.int64))[0])

        return address_of(backward)


@dataclass(frozen=True, eq=False)
class Terms:
    """log g as a sum of ``count`` terms, and the ``quantities`` whose posterior is wanted.

    There is a term for each observation, and for each element or row of each prior.
    """

    _code: TermCode
    _context: np.ndarray
    _start: np.ndarray
    quantities: int

    def __call__(self, position: np.ndarray) -> np.ndarray:
        """Return every term, and then every quantity."""
        return self._code.forward(np.array(position), self._context)

    @cached_property
    def count(self) -> int:
        return len(self(self._start)) - self.quantities

    @cached_property
    def cost(self) -> float:
        """Nanoseconds for a call."""
        code, key = self._code, len(self._context)
        nominal = (
            _COST_OF_A_CALL
            + _COST_OF_A_TERM * self.count
            + _COST_OF_A_DATUM * (code.constants_size + key)
        )
        if key not in code.measured_costs:
            code.measured_costs[key] = nanoseconds_a_point(self.values, self._start)
        return planned_cost(nominal, code.measured_costs[key])

    def values(self, positions: np.ndarray) -> np.ndarray:
        """Return log g itself."""
        return self.sums(positions, np.zeros(self.count, dtype=int), 1)[0][:, 0]

    def sums(
        self, positions: np.ndarray, owners: np.ndarray, parts: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add each term to the part that owns it. Return (points, parts), and the quantities."""
        sums = np.zeros((len(positions), parts))
        quantities = np.empty((len(positions), self.quantities))
        _sum_each(self._code.forward_address, self._context, positions, owners, sums, quantities)
        return sums, quantities

    def gradients(
        self, positions: np.ndarray, owners: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return the gradient of the parts' sum, with ``weights`` (points, parts) held fixed."""
        gradients = np.empty_like(positions)
        _gradient_each(
            self._code.backward_address, self._context, positions, owners, weights, gradients
        )
        return gradients


@cached_if_possible(
    numba.njit,
    types.void(types.FunctionType(_FORWARD), VECTOR, _MATRIX, _INDICES, _MATRIX, _MATRIX),
    nogil=True,
)
def _sum_each(
    forward: Callable[..., np.ndarray],
    context: np.ndarray,
    positions: np.ndarray,
    owners: np.ndarray,
    sums: np.ndarray,
    quantities: np.ndarray,
) -> None:
    for point in range(len(positions)):
        values, own = forward(positions[point], context), sums[point]
        for term in range(len(owners)):
            own[np.uint64(owners[term])] += values[term]
        for quantity in range(quantities.shape[1]):
            quantities[point, quantity] = values[len(owners) + quantity]


@cached_if_possible(
    numba.njit,
    types.void(types.FunctionType(_BACKWARD), VECTOR, _MATRIX, _INDICES, _MATRIX, _MATRIX),
    nogil=True,
)
def _gradient_each(
    backward: Callable[..., np.ndarray],
    context: np.ndarray,
    positions: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
) -> None:
    of_terms = np.empty(len(owners))
    for point in range(len(positions)):
        for term in range(len(owners)):
            of_terms[term] = weights[point, np.uint64(owners[term])]
        gradient = backward(positions[point], of_terms, context)
        for index in range(len(gradient)):
            gradients[point, index] = gradient[index]
