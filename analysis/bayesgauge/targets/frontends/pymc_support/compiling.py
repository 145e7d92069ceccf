"""PyTensor graphs as functions that NumPy runs, with their data passed in on every call.

NumPy suits whatever is called a few times or on large batches, since it needs no machine code.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable, clone_replace
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from bayesgauge.targets.frontends.pymc_support.loops import batch_inside_scan

# The values of a graph's inputs other than its arguments: ``pm.Data``, lengths of dimensions.
type Data = Mapping[Variable, np.ndarray]

# PyTensor's compiler keeps global state, and so does any Op with an inner graph when it runs.
_LOCK = threading.RLock()


@contextmanager
def using_pytensor() -> Iterator[None]:
    """One thread at a time builds graphs, and without a C++ compiler.

    PyTensor would run that for each Op inside another, as in a softmax, at most of a second each.
    """
    with _LOCK, pytensor.config.change_flags(cxx=""):
        yield


def compiled_once[S, T](build: Callable[[S], T]) -> cached_property[T]:
    """A cached property that one thread builds while the others wait."""

    def locked(self: S) -> T:
        with using_pytensor():
            return vars(self)[name] if (name := build.__name__) in vars(self) else build(self)

    return cached_property(locked)


class Compilable:
    """It is pickled as its graph. Compiled code cannot be, and is built again when it is needed."""

    def __getstate__(self) -> dict[str, object]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }


class _Softplus(Op):
    """PyTensor's own softplus runs one Python call an element when it is not compiled."""

    __props__ = ()

    def make_node(self, x: Variable) -> Apply:
        return Apply(self, [x], [x.type()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        [x] = inputs
        result = np.abs(x, out=np.empty_like(x))
        np.log1p(np.exp(np.negative(result, out=result), out=result), out=result)
        outputs[0][0] = np.add(result, np.maximum(x, 0.0), out=result)


@node_rewriter([pt.softplus])
def _use_numpy_softplus(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    [x] = node.inputs
    return [_Softplus()(x)] if x.dtype == "float64" else None


@node_rewriter([pt.add, pt.mul])
def _take_fewer_operands(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A model that is written with a Python loop has sums of more terms than NumPy takes."""
    if len(node.inputs) <= _MOST_OPERANDS:
        return None
    return [node.op(node.op(*node.inputs[:_MOST_OPERANDS]), *node.inputs[_MOST_OPERANDS:])]


_MOST_OPERANDS = 30
_FIRST, _AFTER_SPECIALIZATION, _LAST = 0.01, 48, 101  # positions in PyTensor's sequence of rewrites
NUMPY_MODE = (
    Mode(linker="py", optimizer="fast_run")
    .excluding("fusion", "inplace", "BlasOpt")
    # It can lose the knowledge that an axis has length 1, and then refuse to broadcast it.
    .excluding("local_elemwise_alloc")
    .register((dfs_rewriter(batch_inside_scan, name="bg_batch_inside_scan"), _FIRST))
    .register((dfs_rewriter(_use_numpy_softplus, name="bg_softplus"), _AFTER_SPECIALIZATION))
    .register((dfs_rewriter(_take_fewer_operands, name="bg_fewer_operands"), _LAST))
)


def sources_of(outputs: Sequence[Variable], arguments: Sequence[Variable] = ()) -> list[Variable]:
    """Return what ``outputs`` depend on, other than constants and ``arguments``."""
    inputs = graph_inputs(outputs)
    return [each for each in inputs if not isinstance(each, Constant) and each not in arguments]


def is_generator(source: Variable) -> bool:
    return isinstance(source.type, RandomType)


class NumPyFunction:
    """Call it with the data, then the arguments. It returns a list of arrays.

    Threads take turns, unless the caller vouches that the graph ``is_plain``: that it has only
    Ops which keep no state. Each thread then runs a copy of its own.
    """

    def __init__(
        self, arguments: list[Variable], outputs: list[Variable], is_plain: bool = False
    ) -> None:
        self._sources, self._is_plain = sources_of(outputs, arguments), is_plain
        inputs = {source: source.type() for source in self._sources}
        with using_pytensor(), pm.Model(model=None):
            self._function = pm.compile(
                [*arguments, *inputs.values()],
                clone_replace(outputs, inputs, rebuild_strict=False),
                mode=NUMPY_MODE,
                on_unused_input="ignore",
            )
        self._idle_copies: list[Any] = []

    @property
    def outputs(self) -> list[Variable]:
        """Those of the graph as it is run."""
        return self._function.maker.fgraph.outputs

    def __call__(
        self, data: Data, *arguments: np.ndarray, rng: np.random.Generator | None = None
    ) -> list[np.ndarray]:
        values = [rng.spawn(1)[0] if rng and is_generator(s) else data[s] for s in self._sources]
        with np.errstate(all="ignore"):
            with _LOCK:
                if not self._is_plain:
                    return self._function(*arguments, *values)
                function = self._idle_copies.pop() if self._idle_copies else self._function.copy()
            outputs = function(*arguments, *values)
        self._idle_copies.append(function)
        return outputs
