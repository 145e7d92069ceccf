"""PyTensor's numba mode, without two Ops that are slow to compile and one that raises.

Its matrix product is ready to call BLAS for any shapes and strides, and each use takes over a
second. Plain loops multiply a matrix and a vector about as quickly. Its split takes longer still.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.mode import get_mode
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.basic import Split
from pytensor.tensor.math import Dot
from pytensor.tensor.type import float_dtypes, integer_dtypes

_BEFORE_FUSION = 48  # a position in PyTensor's sequence of rewrites


def _product(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """It reads the matrix in the order in which that is stored."""
    rows, columns = matrix.shape
    if columns != len(vector):
        raise ValueError("A matrix and a vector of other sizes are multiplied.")
    result = np.zeros(rows)
    if matrix.flags.f_contiguous:
        for column in range(columns):
            for row in range(rows):
                result[row] += matrix[row, column] * vector[column]
    else:
        for row in range(rows):
            total = 0.0
            for column in range(columns):
                total += matrix[row, column] * vector[column]
            result[row] = total
    return result


class _Product(Op):
    __props__ = ()

    def make_node(self, matrix: Variable, vector: Variable) -> Apply:
        result = pt.tensor(dtype="float64", shape=matrix.type.shape[:1])
        return Apply(self, [matrix, vector], [result])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        outputs[0][0] = np.matmul(*inputs)


@register_funcify_default_op_cache_key(_Product)
def _in_numba(op: Op, **context: object) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    return numba_njit(_product)


@node_rewriter([Dot])
def _use_loops(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    left, right = node.inputs
    if node.outputs[0].dtype != "float64":
        return None
    if right.type.broadcastable[1]:
        return [_Product()(left, right.squeeze(1))[:, None]]
    if left.type.broadcastable[0]:
        return [_Product()(right.T, left.squeeze(0))[None]]
    return None


@node_rewriter([Split])
def _use_slices(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    whole, *axis, lengths = node.inputs  # older versions of PyTensor pass the axis in
    if axis or not isinstance(lengths, Constant):
        return None
    edges, before = np.cumsum([0, *lengths.data]).tolist(), [slice(None)] * node.op.axis
    parts = [whole[*before, start:stop] for start, stop in pairwise(edges)]
    is_alike = all(
        old.type.is_super(new.type) for old, new in zip(node.outputs, parts, strict=True)
    )
    return parts if is_alike else None


@node_rewriter([pt.pow])
def _use_real_power(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Numba raises at zero to a negative integer, as in the slope of ``decay ** arange(n)``."""
    (base, exponent), [power] = node.inputs, node.outputs
    if exponent.dtype in integer_dtypes and power.dtype in float_dtypes:
        return [base ** exponent.astype(power.dtype)]
    return None


NUMBA_MODE = get_mode("NUMBA").register(
    (dfs_rewriter(_use_loops, _use_slices, _use_real_power, name="bg_numba"), _BEFORE_FUSION)
)
