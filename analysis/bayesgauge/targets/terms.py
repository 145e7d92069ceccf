"""The log density term by term, from which the structure of a multilevel model can be read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numba
import numpy as np
from numba import types

from bayesgauge.targets.timing import nanoseconds_a_point, planned_cost
from bayesgauge_models.core.caches import cached_if_possible

VECTOR, _MATRIX, _INDICES = types.float64[::1], types.float64[:, ::1], types.int64[::1]
FORWARD, BACKWARD = VECTOR(VECTOR, VECTOR), VECTOR(VECTOR, VECTOR, VECTOR)
# Nanoseconds for one evaluation, as measured on the machine of docs/benchmarks.md.
_COST_OF_A_CALL, _COST_OF_A_TERM, _COST_OF_A_DATUM = 2000, 20, 0.3


class TermCode(Protocol):
    """The machine code of a model's terms, for any data."""

    constants_size: int
    measured_costs: dict[int, float]  # by the length of the context

    @property
    def forward(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """From a position and the context to the terms, and then the quantities."""

    @property
    def forward_address(self) -> object: ...

    @property
    def backward_address(self) -> object:
        """From a position, a weight for each term and the context to the gradient of their sum."""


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
    types.void(types.FunctionType(FORWARD), VECTOR, _MATRIX, _INDICES, _MATRIX, _MATRIX),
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
    types.void(types.FunctionType(BACKWARD), VECTOR, _MATRIX, _INDICES, _MATRIX, _MATRIX),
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
