"""A matrix times a vector as plain loops, for PyTensor's numba code.

PyTensor's own product is ready to call BLAS for any shapes and strides. Each use of it takes over
a second to compile, and nearly every regression has two.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.mode import get_mode
from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.math import Dot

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


NUMBA_MODE = get_mode("NUMBA").register((dfs_rewriter(_use_loops, name="bg_loops"), _BEFORE_FUSION))
