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
from bayesgauge_models.core.layout import Layout

type VarNames = str | Iterable[str] | None


def checked_names(var_names: str | Iterable[str], known: Sequence[str]) -> list[str]:
    is_one = isinstance(var_names, str) or not isinstance(var_names, Iterable)
    names = [str(var_names)] if is_one else list(var_names)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"var_names has {listed(unknown)}, but the variables are {listed(known)}.")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"var_names must name one or more variables, once each; got {names!r}.")
    return names


def select(parts: Parts, names: list[str]) -> Parts:
    """Return the marginal posterior of these variables, in this order."""
    if names == list(parts.layout.columns):
        return parts
    variables = {variable.name: variable for variable in parts.layout.variables}
    everything = np.arange(parts.layout.size)
    columns = np.concatenate([everything[parts.layout.columns[name]] for name in names])
    if not parts.varies[columns].any():
        raise ValueError(f"var_names has only {listed(names)}, and that is constant.")
    selected, is_everything = _Selected(parts, columns), len(columns) == len(everything)
    return replace(
        parts,
        layout=Layout(tuple(variables[name] for name in names)),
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
