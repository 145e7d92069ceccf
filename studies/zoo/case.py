"""What a case is: a PyMC declaration, and an answer worked out without PyMC."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pymc as pm

type Values = dict[str, np.ndarray]

# So that a uniform which has rounded to 0 or 1 still gives a finite draw.
EDGE = 2.0**-53


@dataclass(frozen=True)
class Answer:
    """A posterior. ``from_uniform`` maps (n, dimension) to arrays of (n, *shape)."""

    mean: Values
    sd: Values
    log_evidence: float
    dimension: int
    from_uniform: Callable[[np.ndarray], Values]


@dataclass(frozen=True)
class Case:
    """A model with a known posterior, which is solved on first use.

    ``declare`` builds a fresh model. ``can_simulate`` says that it has data, no Potential, and
    proper priors that forward sampling draws rightly.
    """

    declare: Callable[[], pm.Model]
    solve: Callable[[], Answer] = field(repr=False)
    tags: frozenset[str]
    can_simulate: bool

    @cached_property
    def _answer(self) -> Answer:
        return self.solve()

    @property
    def mean(self) -> Values:
        """Of each free variable, on its own scale."""
        return {name: np.array(value, float) for name, value in self._answer.mean.items()}

    @property
    def sd(self) -> Values:
        """Infinite where there is no variance, and zero for a constant element."""
        return {name: np.array(value, float) for name, value in self._answer.sd.items()}

    @property
    def log_evidence(self) -> float:
        """With the prior normalised, or NaN if it is improper."""
        return float(self._answer.log_evidence)

    @property
    def dimension(self) -> int:
        """The number of unconstrained parameters."""
        return self._answer.dimension

    def from_uniform(self, cube: np.ndarray) -> Values:
        """Map uniforms (..., dimension) to exact posterior draws (..., *shape)."""
        cube = np.asarray(cube, float)
        if cube.shape[-1:] != (self.dimension,):
            raise ValueError(f"The last axis must have length {self.dimension}: got {cube.shape}.")
        draws = self._answer.from_uniform(cube.reshape(-1, self.dimension).clip(EDGE, 1 - EDGE))
        return {name: x.reshape(cube.shape[:-1] + x.shape[1:]) for name, x in draws.items()}


def fresh(body: Callable[[], None], coords: dict | None = None) -> Callable[[], pm.Model]:
    """A function that runs ``body`` in a new model, even when called inside another."""

    def declare() -> pm.Model:
        with pm.Model(coords=coords, model=None) as model:
            body()
        return model

    return declare


class Cases(dict[str, Case]):
    def add(self, *tags: str, solve, coords: dict | None = None, can_simulate: bool = True):
        """Register the body of a model under the function's name."""

        def register(body):
            self[body.__name__] = Case(fresh(body, coords), solve, frozenset(tags), can_simulate)
            return body

        return register
