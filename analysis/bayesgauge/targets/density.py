"""A model as methods see it: a log density on an unconstrained vector, and the way back."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm

from bayesgauge.targets.graph import COMPILING, Graph
from bayesgauge.targets.native import Native, evaluate_each, pack
from bayesgauge_models.affine import Affine
from bayesgauge_models.base import Declaration, Model
from bayesgauge_models.layout import Layout
from bayesgauge_models.limits import MAX_WEIGHTS, require_at_most

_CELLS_IN_A_BATCH = 2**19


class Program:
    """What is compiled for a model, lazily, and shared by all data sets of its family."""

    def __init__(self, model: pm.Model) -> None:
        self.graph = Graph(model)
        require_at_most("parameters", self.graph.size, MAX_WEIGHTS + 1, "Use a smaller model.")

    @cached_property
    def native(self) -> Native:
        return Native(self.graph)


_family_programs: dict[Hashable, Program] = {}


@lru_cache(maxsize=16)
def _program_of(model: pm.Model, declared: tuple[Any, ...]) -> Program:
    """``declared`` is part of the key because variables can be added to a model later."""
    return Program(model)


@dataclass(frozen=True, eq=False)
class Density:
    """Positions are in the model's well-scaled coordinates, where it offers them."""

    model: Any  # a built-in model, or a pm.Model
    program: Program
    data: list[np.ndarray]
    declaration: Declaration | None = None
    observed: dict[str, np.ndarray] | None = None  # values that stand in for the model's own

    @classmethod
    def of(cls, model: Any) -> Density:
        if isinstance(model, pm.Model):
            shapes = [
                np.shape(data.get_value(borrow=True))
                for data in model.data_vars
                if hasattr(data, "get_value")
            ]
            with COMPILING:
                program = _program_of(model, (*model.named_vars.values(), *shapes))
            return cls(model, program, program.graph.current_data())
        if not isinstance(model, Model):
            raise ValueError(
                f"model must be a bayesgauge model or a pm.Model; got {type(model).__name__}."
            )
        declaration = model._declaration()
        with COMPILING:
            if declaration.family not in _family_programs:
                declared = declaration.declare(declaration.data)
                _family_programs[declaration.family] = Program(declared)
        program = _family_programs[declaration.family]
        data = [np.asarray(declaration.data[shared.name]) for shared in program.graph.shared]
        return cls(model, program, data, declaration)

    @property
    def size(self) -> int:
        return self.program.graph.size

    @property
    def start(self) -> np.ndarray:
        return self.program.graph.start if self.declaration is None else np.zeros(self.size)

    @property
    def layout(self) -> Layout:
        return self.model._layout if isinstance(self.model, Model) else self.program.graph.layout

    @property
    def to_textbook(self) -> Affine:
        """The map from positions to the unconstrained parameters of the model as declared."""
        if self.declaration is None:
            return Affine(np.zeros(self.size), np.eye(self.size))
        return self.declaration.to_textbook

    @property
    def textbook_names(self) -> list[str]:
        if isinstance(self.model, Model):
            suffixes = {"noise_var": "_log__", "p": "_logodds__"}
            return [name + suffixes.get(name, "") for name in self.model.names]
        return self.program.graph.unconstrained_names

    def declare(self) -> pm.Model:
        """The PyMC model whose unconstrained parameters are these positions."""
        if self.declaration is not None:
            return self.declaration.declare(self.declaration.data)
        return self.model if self.observed is None else pm.observe(self.model, self.observed)

    def observing(self, observed: dict[str, np.ndarray]) -> Density:
        """The same compiled code on other observations, which the model must hold as shared."""
        values = {
            self.model.rvs_to_values[self.model[name]].name: observed[name] for name in observed
        }
        pairs = zip(self.program.graph.shared, self.data, strict=True)
        data = [values.get(shared.name, old) for shared, old in pairs]
        return replace(self, data=data, observed=observed)

    def require_drawable(self) -> None:
        if isinstance(self.model, Model):
            self.model._require_drawable()

    def derivatives(self, position: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, hessian = self.program.graph.derivatives(position, *self.data)
        return float(value), gradient, hessian

    def value(self, position: np.ndarray) -> float:
        return float(self.program.graph.value(position, *self.data))

    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        return self.program.native.value_and_gradient(np.array(position), self._plain_context)

    def context(self, whitening: Affine) -> np.ndarray:
        """What native code needs to evaluate log g at ``whitening(x)``."""
        return pack([whitening.offset, whitening.matrix, *self.data])

    @property
    def is_faster_in_batches(self) -> bool:
        return self.declaration is not None and self.declaration.faster_in_batches

    def values(self, positions: np.ndarray) -> np.ndarray:
        """log g at (points, size). Where it is undefined, the result is minus infinity."""
        values = np.empty(len(positions))
        if self.is_faster_in_batches:
            at_once = max(
                8, _CELLS_IN_A_BATCH // max(array.shape[0] for array in self.data if array.ndim)
            )
            for start in range(0, len(positions), at_once):
                block = slice(start, start + at_once)
                values[block] = self.program.graph.batch(positions[block], *self.data)
        else:
            log_density = self.program.native.log_density
            evaluate_each(log_density, self._plain_context, np.array(positions, order="C"), values)
        return np.where(values < np.inf, values, -np.inf)

    def to_parameters(self, positions: np.ndarray) -> np.ndarray:
        """Map (..., size) to (..., parameters) on the variables' own scales."""
        return self.constrain(self.to_textbook(positions) if self.declaration else positions)

    def constrain(self, textbook: np.ndarray) -> np.ndarray:
        if isinstance(self.model, Model):
            with np.errstate(over="ignore"):
                return self.model._constrain(textbook)
        return self._apply(self.program.graph.constrain, textbook)

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        if isinstance(self.model, Model):
            return self.model._unconstrain(theta)
        return self._apply(self.program.graph.unconstrain, theta)

    def _apply(self, function: Any, points: np.ndarray) -> np.ndarray:
        mapped = function(points.reshape(-1, points.shape[-1]), *self.data)
        return mapped.reshape(*points.shape[:-1], -1)

    @cached_property
    def _plain_context(self) -> np.ndarray:
        return self.context(Affine(np.zeros(self.size), np.eye(self.size)))
