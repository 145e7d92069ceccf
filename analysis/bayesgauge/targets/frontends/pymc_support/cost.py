"""What a graph costs as machine code, counted from the sizes of its arrays.

A count is the same in every run, as a timing is not. It is meant to be right within a factor of 3.
"""

from __future__ import annotations

import pytensor.tensor as pt
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import applys_between, toposort
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Shape, Shape_i

from bayesgauge.targets.frontends.pymc_support.structure import operation_of

# Nanoseconds for an element, on one core of an AMD EPYC.
_ARITHMETIC, _LIBRARY_CALL, _MULTIPLY_AND_ADD = 0.5, 10.0, 0.2
_STEP_OF_A_SCAN = 300.0
_SLOWER_IN_NUMPY = 3  # which runs the graphs whose scans take points in batches
# How the names of Ops begin that call the C library for each element.
_LIBRARY_FUNCTIONS = ("Exp", "Log", "Pow", "Sigm", "Soft", "Sin", "Cos", "Tan", "Erf", "Gamma")
_KNOWN = ("pytensor.", "pymc.")
_OPAQUE = ("pymc.ode", "pytensor.tensor.optimize", "pytensor.link.jax")


def nanoseconds(output: Variable, position: Variable, scans_in_batches: bool) -> Variable | None:
    """Return the cost of a point, or None if the graph calls Python, which must be timed."""
    varying, costs = {position}, [pt.constant(0.0)]
    for node in toposort([output]):
        if varying.isdisjoint(node.inputs) or isinstance(node.op, Shape | Shape_i):
            continue
        op = getattr(node.op, "core_op", node.op)
        if _is_opaque(op):
            return None
        varying.update(node.outputs)
        costs.append(_cost_of(op, node, scans_in_batches))
    return pt.stack(costs).sum() * (_SLOWER_IN_NUMPY if scans_in_batches else 1)


def _is_opaque(op: Op) -> bool:
    """Whether it calls Python, or iterates for a time that its arrays do not show."""
    op = getattr(op, "core_op", op)
    module = type(op).__module__
    if (
        isinstance(op, FromFunctionOp)
        or not module.startswith(_KNOWN)
        or module.startswith(_OPAQUE)
    ):
        return True
    inner = applys_between([], op.inner_outputs) if isinstance(op, HasInnerGraph) else []
    return any(_is_opaque(node.op) for node in inner)


def _cost_of(op: Op, node: Apply, scans_in_batches: bool) -> Variable | float:
    given, result = node.inputs[0], node.outputs[0]
    is_of_arrays = isinstance(given, pt.TensorVariable) and isinstance(result, pt.TensorVariable)
    if isinstance(op, DimShuffle) or not is_of_arrays:
        return 0.0
    if isinstance(op, Scan):  # it is given the number of steps
        body = sum(map(_of_an_element, applys_between([], op.inner_outputs)))
        return result.size * body + (0 if scans_in_batches else given * _STEP_OF_A_SCAN)
    if given.ndim and (isinstance(op, Dot) or "linalg" in type(op).__module__):
        return result.size * given.shape[-1] * _MULTIPLY_AND_ADD
    return pt.maximum(given.size, result.size) * _of_an_element(node)


def _of_an_element(node: Apply) -> float:
    is_call = operation_of(node.outputs[0]).startswith(_LIBRARY_FUNCTIONS)
    return _LIBRARY_CALL if is_call else _ARITHMETIC
