"""The loops of ``logit_loops`` as a PyTensor Op, so that a PyMC model can be declared with them."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor.rewriting.basic import register_specialize

from bayesgauge_models.binary import logit_loops
from bayesgauge_models.binary.logit_loops import log_likelihood, log_likelihoods


def logit_log_likelihood(v: Variable, columns: Variable, counts: Variable) -> Variable:
    """Return Σ count x log sigmoid(margin). The arguments are those of ``logit_loops``."""
    return LogitLikelihood(has_gradient=True)(v, columns, counts)[0]


class LogitLikelihood(Op):
    """The value and the gradient at ``v`` (weights,), or the values at ``v`` (points, weights).

    The gradient is empty unless it ``has_gradient``.
    """

    __props__ = ("has_gradient",)

    def __init__(self, has_gradient: bool) -> None:
        self.has_gradient = has_gradient

    def make_node(self, v: Variable, columns: Variable, counts: Variable) -> Apply:
        value = pt.tensor(shape=v.type.shape[:-1], dtype="float64")
        gradient = v.type() if self.has_gradient else pt.dvector()
        return Apply(self, [v, columns, counts], [value, gradient])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        # Numba would compile again for each memory layout, and for arrays that are read-only.
        v, columns, counts = (np.require(each, float, ["C", "W"]) for each in inputs)
        gradient = np.zeros(len(v) if self.has_gradient else 0)
        if v.ndim == 1:
            outputs[0][0] = np.array(log_likelihood(v, columns, counts, gradient))
        else:
            outputs[0][0] = log_likelihoods(np.column_stack([v, np.ones(len(v))]), columns, counts)
        outputs[1][0] = gradient

    def pullback(
        self, inputs: list[Variable], outputs: list[Variable], cotangents: Sequence[Variable]
    ) -> list[Variable]:
        (v, columns, counts), (of_value, of_gradient), terms = inputs, cotangents, []
        if not isinstance(of_value.type, DisconnectedType):
            terms.append(of_value * LogitLikelihood(has_gradient=True)(*inputs)[1])
        if not isinstance(of_gradient.type, DisconnectedType):
            z = _margins(v, columns)
            curvature = _each_count(columns, counts) * pt.sigmoid(z) * pt.sigmoid(-z)
            hessian = -(columns[:-1] * curvature) @ columns[:-1].T
            terms.append(of_gradient @ hessian)
        return [sum(terms), *(grad_not_implemented(self, at, inputs[at]) for at in (1, 2))]


def _margins(v: Variable, columns: Variable) -> Variable:
    return v @ columns[:-1] + columns[-1]


def _each_count(columns: Variable, counts: Variable) -> Variable:
    return pt.ones(columns.shape[1])[: counts.shape[0]].set(counts)


@register_specialize
@node_rewriter([LogitLikelihood])
def skip_unused_logit_gradient(graph: FunctionGraph, node: Apply) -> dict | None:
    value, gradient = node.outputs
    if not node.op.has_gradient or graph.clients[gradient]:
        return None
    return {value: LogitLikelihood(has_gradient=False)(*node.inputs)[0]}


@node_rewriter([LogitLikelihood])
def _written_out(graph: FunctionGraph, node: Apply) -> dict:
    v, columns, counts = node.inputs
    terms = -_each_count(columns, counts) * pt.softplus(-_margins(v, columns))
    return {node.outputs[0]: terms.sum()}


optdb.register("logit_likelihood_for_jax", dfs_rewriter(_written_out), "jax", position=0.05)


@_vectorize_node.register(LogitLikelihood)
def _for_many_points(
    op: LogitLikelihood, node: Apply, v: Variable, columns: Variable, counts: Variable
) -> Apply:
    is_batch = v.ndim > 1
    return LogitLikelihood(op.has_gradient and not is_batch).make_node(v, columns, counts)


@register_funcify_and_cache_key(LogitLikelihood)
def _in_numba(op: LogitLikelihood, node: Apply, **options: object) -> tuple[Callable, str]:
    has_gradient = op.has_gradient

    @numba_njit
    def at_one_point(
        v: np.ndarray, columns: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        whole, gradient = np.ascontiguousarray, np.zeros(len(v) if has_gradient else 0)
        return np.array(log_likelihood(whole(v), whole(columns), whole(counts), gradient)), gradient

    # PyTensor keeps machine code on disk, and must not reuse it after these files change or move.
    source = __name__ + inspect.getsource(logit_loops) + inspect.getsource(_in_numba)
    return at_one_point, hashlib.sha256(f"{has_gradient}{source}".encode()).hexdigest()
