"""A posterior with other columns: some of its own, as ``var_names`` asks, or new ones too."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from bayesgauge.numerics.sample import LazySample, WeightedSample
from bayesgauge.references.expectations import Expectations
from bayesgauge.references.parts import OfPoints, Parts
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.distributions import Marginal
from bayesgauge_models.core.layout import Layout, Variable
from bayesgauge_models.core.snapshot import Snapshot

type VarNames = str | Iterable[str] | None


def stem(name: str) -> str:
    """The variable that ``name`` is an element of, or is."""
    return name.partition("[")[0]


def checked_names(
    var_names: str | Iterable[str], known: Sequence[str], model: Snapshot | None
) -> list[str]:
    """An element, such as ``b[age]``, is checked only when its variable's labels are known."""
    is_one = isinstance(var_names, str) or not isinstance(var_names, Iterable)
    names = [str(var_names)] if is_one else list(map(str, var_names))
    if unknown := [name for name in names if name not in known and stem(name) not in known]:
        if model and stem(unknown[0]) in model.derived.random_names:
            raise ValueError(
                f"{unknown[0]!r} draws random numbers, so it is no function of the parameters. "
                "Leave it out of var_names."
            )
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
    columns, marginal, sample = positions(layout, parts.layout), parts.marginal, parts.sample
    back = np.argsort(columns) if len(columns) == parts.layout.size else None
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
        marginal=marginal and (lambda index: marginal(columns[index])),
        sample=sample and LazySample(lambda: sample().of_columns(columns)),
        draw=parts.draw and (lambda count, rng: parts.draws(count, rng)[:, columns]),
        log_density=_of_columns(parts.log_density, back),
        whiten=_of_columns(parts.whiten, back),
    )


def appended(
    base: Parts,
    layout: Layout,
    found: Expectations,
    sample: WeightedSample,
    values_at: Callable[[np.ndarray, np.random.Generator], np.ndarray],
) -> Parts:
    """Add the columns of ``layout``, which ``sample`` has after those of ``base``."""
    own, sd, noise = np.arange(base.layout.size), np.append(base.sd, found.sd), base.standard_errors
    # Whatever the points miss of the posterior, they miss for every function of it.
    inherited = base.errors.max() if base.allowed_bias is None else base.allowed_bias

    def marginal(index: int) -> Marginal:
        if index < len(own):
            return (base.marginal or sample.marginal)(index)
        values = sample.theta[:, index]
        if (values != values.round()).any():
            return sample.marginal(index)
        counts, which = np.unique(values, return_inverse=True)
        return _Counts(counts, np.bincount(which, sample.weights))

    def draw(count: int, rng: np.random.Generator) -> np.ndarray:
        theta = base.draws(count, rng)
        return np.hstack([theta, values_at(theta, rng)])

    return replace(
        base,
        layout=Layout(base.layout.variables + layout.variables),
        mean=np.append(base.mean, found.mean),
        sd=sd,
        cov=None if base.cov is None else sample.covariance(sd, base.cov),
        errors=np.append(base.errors, found.bounds + inherited),
        standard_errors=None if noise is None else np.hstack([noise, found.standard_errors]),
        tail_index=np.append(base.tail_index, found.tail_index),
        is_scale=None if base.is_scale is None else np.pad(base.is_scale, (0, layout.size)),
        has_exact_marginals=False,
        marginal=marginal,
        sample=sample.itself,
        draw=base.draw and draw,
        log_density=_of_columns(base.log_density, own),
        whiten=_of_columns(base.whiten, own),
        added=(*base.added, *layout.columns),
    )


def _of_columns(function: OfPoints | None, columns: np.ndarray | None) -> OfPoints | None:
    if function is None or columns is None:
        return None
    return lambda theta: function(theta[:, columns])


@dataclass(frozen=True, eq=False)
class _Counts:
    """A marginal on whole numbers. Its ``pdf`` is the probability of the nearest."""

    values: np.ndarray
    shares: np.ndarray

    def pdf(self, x: ArrayLike) -> np.ndarray:
        nearest = np.rint(x)
        return self.cdf(nearest) - self.cdf(nearest - 1)

    def cdf(self, x: ArrayLike) -> np.ndarray:
        return np.append(0.0, self.shares.cumsum())[np.searchsorted(self.values, x, side="right")]

    def ppf(self, q: ArrayLike) -> np.ndarray:
        return self.values[np.searchsorted(self.shares.cumsum()[:-1], q)]
