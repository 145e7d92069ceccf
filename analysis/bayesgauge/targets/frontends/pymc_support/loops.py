"""Models with a ``scan``, such as ARMA and GARCH.

A step of a scan costs hundreds of nanoseconds however little it does, even in machine code. So
many points are evaluated by one scan, each step of which works on them all.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue, local_check_parameter_to_ninf_switch
from pytensor.graph import (
    Apply,
    FunctionGraph,
    Op,
    Variable,
    clone_replace,
    rewrite_graph,
    vectorize_graph,
)
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.traversal import applys_between
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise


def has_scan(output: Variable) -> bool:
    return any(isinstance(node.op, Scan) for node in applys_between([], [output]))


def with_checks_as_switches(outputs: list[Variable]) -> list[Variable]:
    """In a batch, PyMC's check of a parameter would fail for every point if it did for one."""
    rewrite = dfs_rewriter(local_check_parameter_to_ninf_switch)
    return rewrite_graph(clone_replace(outputs), include=(), custom_rewrite=rewrite)


def has_checks_out_of_reach(outputs: Sequence[Variable]) -> bool:
    """Whether some check is deeper than the body of an outermost scan."""
    for node in applys_between([], outputs):
        inner = getattr(node.op, "inner_outputs", [])
        if isinstance(node.op, Scan):
            bodies = (getattr(each.op, "inner_outputs", []) for each in applys_between([], inner))
            inner = [output for body in bodies for output in body]
        if any(isinstance(op, CheckParameterValue) for op in _ops(inner)):
            return True
    return False


def takes_points_singly(outputs: Sequence[Variable]) -> bool:
    """Whether a scan, or some Op in one, would be called from Python once for each point."""
    for node in applys_between([], outputs):
        inside = list(_ops(node.op.inner_outputs)) if isinstance(node.op, Scan) else []
        if isinstance(getattr(node.op, "core_op", None), Scan) or any(
            isinstance(op, Blockwise) and op.gufunc_spec is None for op in inside
        ):
            return True
    return False


def _ops(outputs: Sequence[Variable]) -> Iterator[Op]:
    for node in applys_between([], outputs):
        yield node.op
        yield from _ops(getattr(node.op, "inner_outputs", []))


@node_rewriter([Blockwise])
def batch_inside_scan(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Turn a scan for each point, with inputs (points, ...), into one with (steps, points, ...)."""
    scan = node.op.core_op
    if not isinstance(scan, Scan) or node.op.batch_ndim(node) != 1:
        return None
    info, (steps, *inputs) = scan.info, node.inputs
    if info.as_while or info.n_mit_mot or info.n_untraced_sit_sot or not _is_shared(steps):
        return None
    counts = [info.n_seqs, info.n_mit_sot + info.n_sit_sot, info.n_nit_sot, info.n_non_seqs]
    sequences, states, lengths, constants = ([inputs.pop(0) for _ in range(n)] for n in counts)
    if not all(map(_is_shared, lengths)):
        return None

    points = next(each for each in node.inputs if not _is_shared(each)).shape[0]
    outer = [
        steps[0],
        *(each[0] if _is_shared(each) else each.swapaxes(0, 1) for each in sequences),
        *(pt.broadcast_to(each, (points, *each.shape[1:])).swapaxes(0, 1) for each in states),
        *(each[0] for each in lengths),
        *(each[0] if _is_shared(each) else each for each in constants),
    ]
    # The inner inputs are the sequences, each earlier value of each state, and the constants.
    body = scan.fgraph.unfreeze()
    earlier = len(body.inputs) - info.n_seqs - info.n_non_seqs
    are_shared = [*map(_is_shared, sequences), *[False] * earlier, *map(_is_shared, constants)]
    inner = {
        each: pt.tensor(dtype=each.dtype, shape=(None,) * (not is_shared) + each.type.shape)
        for each, is_shared in zip(body.inputs, are_shared, strict=True)
    }
    outputs = vectorize_graph(with_checks_as_switches(body.outputs), inner)
    if any(new.ndim == old.ndim for new, old in zip(outputs, body.outputs, strict=True)):
        return None
    batched = Scan(list(inner.values()), outputs, info, mode=scan.mode)(*outer, return_list=True)
    return [each.swapaxes(0, 1) for each in batched]


def _is_shared(variable: Variable) -> bool:
    """Whether all the points have the same value of it."""
    return bool(variable.type.broadcastable[0])
