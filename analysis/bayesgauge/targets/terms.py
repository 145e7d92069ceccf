"""The log density term by term, from which the structure of a multilevel model can be read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numba
import numpy as np

from bayesgauge.targets.linking import INTEGERS, VECTOR, Signature
from bayesgauge.targets.timing import nanoseconds_a_point, planned_cost
from bayesgauge_models.core.caches import cached_if_possible

# From a position, and the context as floats and as integers, to the terms and then the quantities.
FORWARD = Signature((VECTOR, VECTOR, INTEGERS), ndims=(1,))
# From a position, a weight for each term and the same context, to the gradient of their sum.
BACKWARD = Signature((VECTOR, VECTOR, VECTOR, INTEGERS), ndims=(1,))
_call_forward, _call_backward = FORWARD.caller(), BACKWARD.caller()
# Nanoseconds for one evaluation, as measured on the machine of docs/benchmarks.md.
_COST_OF_A_CALL, _COST_OF_A_TERM, _COST_OF_A_DATUM = 2000, 20, 0.3


class TermCode(Protocol):
    """The machine code of a model's terms, for any data."""

    constants_size: int

    @property
    def forward_address(self) -> int: ...

    @property
    def backward_address(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Terms:
    """log g as a sum of ``count`` terms, and the ``quantities`` whose posterior is wanted.

    There is a term for each observation, and for each element or row of each prior.
    """

    _code: TermCode
    _context: np.ndarray
    _start: np.ndarray
    quantities: int
    _counted_cost: float | None

    def __call__(self, position: np.ndarray) -> np.ndarray:
        """Return every term, and then every quantity."""
        return _forward(self._code.forward_address, self._context, np.array(position, float))

    @cached_property
    def count(self) -> int:
        return len(self(self._start)) - self.quantities

    @cached_property
    def cost(self) -> float:
        """Nanoseconds for a call."""
        data = self._code.constants_size + len(self._context)
        nominal = _COST_OF_A_CALL + _COST_OF_A_TERM * self.count + _COST_OF_A_DATUM * data
        actual = self._counted_cost or nanoseconds_a_point(self.values, self._start)
        return planned_cost(nominal, actual)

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


@cached_if_possible(numba.njit, nogil=True)
def _forward(address: int, context: np.ndarray, position: np.ndarray) -> np.ndarray:
    return _call_forward(address, (position, context, context.view(np.int64)))[0]


@cached_if_possible(numba.njit, nogil=True)
def _sum_each(
    address: int,
    context: np.ndarray,
    positions: np.ndarray,
    owners: np.ndarray,
    sums: np.ndarray,
    quantities: np.ndarray,
) -> None:
    for point in range(len(positions)):
        values, own = _forward(address, context, positions[point]), sums[point]
        for term in range(len(owners)):
            own[np.uint64(owners[term])] += values[term]
        for quantity in range(quantities.shape[1]):
            quantities[point, quantity] = values[len(owners) + quantity]


@cached_if_possible(numba.njit, nogil=True)
def _gradient_each(
    address: int,
    context: np.ndarray,
    positions: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
) -> None:
    of_terms, header = np.empty(len(owners)), context.view(np.int64)
    for point in range(len(positions)):
        for term in range(len(owners)):
            of_terms[term] = weights[point, np.uint64(owners[term])]
        [gradient] = _call_backward(address, (positions[point], of_terms, context, header))
        for index in range(len(gradient)):
            gradients[point, index] = gradient[index]
