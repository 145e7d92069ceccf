"""A PyMC model's Deterministics. Each is compiled, and its shape found, only when asked for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesgauge.targets.frontends.pymc_support import structure
from bayesgauge.targets.frontends.pymc_support.compiling import Data
from bayesgauge.targets.frontends.pymc_support.graph import Graph, flatten
from bayesgauge_models.core.batches import map_rows
from bayesgauge_models.core.derived import Derived
from bayesgauge_models.core.layout import Variable

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class Deterministics(Derived):
    model: pm.Model
    graph: Graph
    data: Data
    start: np.ndarray

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.model.deterministics if each not in self.graph.reported]

    @property
    def with_jumps(self) -> list[str]:
        return [each.name for each in structure.with_jumps(self.model, self.model.deterministics)]

    def variables(self, names: tuple[str, ...]) -> tuple[Variable, ...]:
        if not names:
            return ()
        examples = self.graph.deterministics(names)(self.data, self.start[None])
        named = [self.model.named_vars[name] for name in names]
        return structure.layout_of(self.model, named, examples).variables

    def values(self, unconstrained: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        function = self.graph.deterministics(names)
        return map_rows(lambda at: flatten(function(self.data, at), (len(at),)), unconstrained)
