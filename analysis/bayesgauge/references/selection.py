"""A reference for some of the variables, as ``var_names`` asks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.distributions import Marginal
from bayesgauge_models.core.layout import Layout, Variable

type VarNames = str | Iterable[str] | None


def stem(name: str) -> str:
    """The variable that ``name`` is an element of, or is."""
    return name.partition("[")[0]


def checked_names(var_names: str | Iterable[str], known: Sequence[str]) -> list[str]:
    """An element, such as ``b[age]``, is checked only when its variable's labels are known."""
    is_one = isinstance(var_names, str) or not isinstance(var_names, Iterable)
    names = [str(var_names)] if is_one else list(map(str, var_names))
    if unknown := [name for name in names if name not in known and stem(name) not in known]:
        variables = listed(dict.fromkeys(known))
        raise ValueError(f"var_names has {listed(unknown)}, but the variables are {variables}.")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"var_names must name one or more variables, once each; got {names!r}.")
    return names


def positions(wanted: Layout, among: Layout) -> np.ndarray:
    """Return where each of the parameters ``wanted`` is."""
    position = {name: index for index, name in enumerate(among.names)}
    return np.array([position[name] for name in wanted.names])


def _variable(name: str, layout: Layout) -> Variable:
    """A variable or, as a variable by itself, one element."""
    variables = {variable.name: variable for variable in layout.variables}
    if name in variables:
        return variables[name]
    elements = variables[stem(name)].element_names
    for element in elements:
        if element.replace(", ", ",") == name.replace(", ", ","):
            return Variable(element)
    raise ValueError(f"var_names has {name!r}, but the elements are {listed(elements)}.")


def select(parts: Parts, names: list[str]) -> Parts:
    """Return the marginal posterior of these variables or elements, in this order."""
    if names == list(parts.layout.columns):
        return parts
    layout = Layout(tuple(_variable(name, parts.layout) for name in names))
    columns = positions(layout, parts.layout)
    if len(set(columns)) < len(columns):
        raise ValueError(f"var_names has an element twice, in {listed(names)}.")
    if not parts.varies[columns].any():
        raise ValueError(f"var_names has only {listed(names)}, and that is constant.")
    return rearranged(parts, layout)


def rearranged(parts: Parts, layout: Layout) -> Parts:
    """Return the marginal posterior of the parameters of ``layout``, in its order."""
    columns = positions(layout, parts.layout)
    selected, is_everything = _Selected(parts, columns), len(columns) == parts.layout.size
    return replace(
        parts,
        layout=layout,
        mean=parts.mean[columns],
        sd=parts.sd[columns],
        cov=None if parts.cov is None else parts.cov[np.ix_(columns, columns)],
        standard_errors=None if (errors := parts.standard_errors) is None else errors[:, columns],
        errors=parts.errors[columns],
        tail_index=parts.tail_index[columns],
        is_scale=None if parts.is_scale is None else parts.is_scale[columns],
        marginal=parts.marginal and selected.marginal,
        sample=parts.sample and selected.sample,
        draw=parts.draw and selected.draw,
        log_density=selected.log_density if parts.log_density and is_everything else None,
        whiten=selected.whiten if parts.whiten and is_everything else None,
    )


@dataclass(frozen=True, eq=False)
class _Selected:
    whole: Parts
    columns: np.ndarray

    def marginal(self, index: int) -> Marginal:
        assert self.whole.marginal is not None
        return self.whole.marginal(self.columns[index])

    def sample(self) -> WeightedSample:
        return self._sample

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.whole.draws(count, rng)[:, self.columns]

    def log_density(self, theta: np.ndarray) -> np.ndarray:
        assert self.whole.log_density is not None
        return self.whole.log_density(theta[:, np.argsort(self.columns)])

    def whiten(self, theta: np.ndarray) -> np.ndarray:
        assert self.whole.whiten is not None
        return self.whole.whiten(theta[:, np.argsort(self.columns)])

    @cached_property
    def _sample(self) -> WeightedSample:
        assert self.whole.sample is not None
        whole, is_everything = self.whole.sample(), len(self.columns) == self.whole.layout.size
        log_density = whole.log_density if is_everything else None
        theta = whole.theta[:, self.columns]
        return WeightedSample(theta, whole.weights, whole.replicates, log_density)
