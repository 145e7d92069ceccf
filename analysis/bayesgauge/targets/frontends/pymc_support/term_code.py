"""The terms of a PyMC model's density as machine code."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import graph_inputs

from bayesgauge.targets.frontends.pymc_support.compiling import (
    Compilable,
    Data,
    compiled_once,
    sources_of,
)
from bayesgauge.targets.frontends.pymc_support.native import compile_graph, pack
from bayesgauge.targets.terms import BACKWARD, FORWARD


class CompiledTerms(Compilable):
    """The machine code of a graph's ``terms`` and ``quantities``, each one vector."""

    def __init__(self, position: Variable, terms: Variable, quantities: Variable) -> None:
        self._position, self._terms, self._quantities = position, terms, quantities
        self.sources = sources_of([terms, quantities], [position])
        constants = [each for each in graph_inputs([terms]) if isinstance(each, Constant)]
        self.constants_size = sum(np.size(each.data) for each in constants)

    def context(self, data: Data) -> np.ndarray:
        return pack([np.asarray(data[source]) for source in self.sources])

    @compiled_once
    def forward(self) -> Callable[..., tuple[np.ndarray]]:
        joined = pt.concatenate([self._terms, self._quantities])
        return compile_graph([self._position], self.sources, [joined])

    @compiled_once
    def backward(self) -> Callable[..., tuple[np.ndarray]]:
        weights = pt.dvector("weights")
        gradient = pytensor.grad(
            None, self._position, known_grads={self._terms: weights}, disconnected_inputs="ignore"
        )
        return compile_graph([self._position, weights], self.sources, [gradient])

    @compiled_once
    def forward_address(self) -> int:
        return FORWARD.address_of(self.forward)

    @compiled_once
    def backward_address(self) -> int:
        return BACKWARD.address_of(self.backward)
