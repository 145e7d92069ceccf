"""Functions of the variables, added to a reference that is in hand with no new integration."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.expectations import expectations
from bayesgauge.references.parts import Parts, Quantity
from bayesgauge.references.selection import (
    VarNames,
    appended,
    checked_names,
    positions,
    select,
    stem,
)
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.batches import map_points
from bayesgauge_models.core.layout import Layout, Variable
from bayesgauge_models.core.limits import MAX_DRAWN_VALUES, require_at_most
from bayesgauge_models.core.snapshot import Snapshot

type Quantities = Mapping[str, Quantity] | None

_NEGLIGIBLE = 1e-9  # a share of the posterior, on which a function may overflow
_TRIAL_POINTS = 7
_HOW = 'Each variable has a leading axis of points, so take an element as p["b"][..., 0].'


class Variables(Mapping[str, np.ndarray]):
    """What a quantity is given: each variable as (points, ...), Deterministics included."""

    def __init__(self, theta: np.ndarray, layout: Layout, model: Snapshot | None) -> None:
        self._theta, self._layout = theta, layout
        self._model = model if model and {*model.layout.names} <= {*layout.names} else None

    def __iter__(self) -> Iterator[str]:
        derived = self._model.derived.names if self._model else ()
        return iter(dict.fromkeys([*self._layout.columns, *derived]))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in list(self):
            raise KeyError(f"{name!r} is not among the variables {listed(self)}")
        if name in self._layout.columns:
            [variable] = (each for each in self._layout.variables if each.name == name)
            values = self._theta[:, self._layout.columns[name]].copy()
        else:
            model = self._model
            assert model is not None
            [variable] = model.derived.variables((name,))
            own = self._theta[:, positions(model.layout, self._layout)]
            values = map_points(
                lambda at: model.derived.values(model.unconstrain(at), (name,)), own
            )
        return values.reshape(len(values), *variable.shape)


def evaluate(name: str, quantity: Quantity, variables: Variables, points: int) -> np.ndarray:
    """Return the quantity as (points, ...)."""
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(quantity(variables), dtype=float)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"The quantity {name!r} could not be computed: {error}. {_HOW}") from error
    if values.shape[:1] != (points,):
        raise ValueError(
            f"The quantity {name!r} gave shape {values.shape} for {points} points. {_HOW}"
        )
    return values


def checked_quantities(quantities: Quantities, variables: list[str]) -> dict[str, Quantity]:
    if quantities is None:
        return {}
    if not isinstance(quantities, Mapping) or not all(map(callable, quantities.values())):
        raise ValueError(
            "quantities must be a dict from names to functions of the variables, such as "
            f'{{"positive": lambda p: p["b"] > 0}}; got {quantities!r}.'
        )
    for name in quantities:
        if not isinstance(name, str) or not name or {"[", "/"} & set(name):
            raise ValueError(f"A quantity's name must be text without [ or /; got {name!r}.")
        if name in (*variables, "chain", "draw"):
            raise ValueError(
                f"The name {name!r} is taken by a variable. Give the quantity another."
            )
    return dict(quantities)


def refined(parts: Parts, var_names: VarNames, quantities: Quantities = None) -> Parts:
    """Return the posterior of ``var_names``, by default all it has, and of ``quantities``."""
    whole = parts.whole or parts
    held = [name for name in whole.layout.columns if name not in whole.quantities]
    derived = parts.model.derived.names if parts.model and whole.holds_model else []
    new = checked_quantities(quantities, [*held, *derived])
    if var_names is None and not new:
        return parts
    known = [*whole.layout.columns, *derived, *parts.quantities, *new]
    wanted = parts.layout.columns if var_names is None else var_names
    names = checked_names(wanted, known, parts.model)
    names += [name for name in new if name not in map(stem, names)]

    stems = [name if name in known else stem(name) for name in names]
    functions = {name: f for name, f in {**parts.quantities, **new}.items() if f and name in stems}
    lacking = [name for name in dict.fromkeys(stems) if name in derived and name not in held]
    extended = whole
    if functions or lacking:
        kept = [name for name in whole.layout.columns if name not in functions]
        extended = _extended(select(whole, kept), tuple(lacking), functions)
    chosen = select(extended, names)
    own = {name: f for name, f in extended.quantities.items() if name in stems}
    return chosen if chosen is whole else replace(chosen, whole=whole, quantities=own)


def _extended(base: Parts, derived: tuple[str, ...], functions: Mapping[str, Quantity]) -> Parts:
    """Add further columns: Deterministics, and then the user's quantities."""
    if base.sample is None:
        raise ValueError(
            "Quantities need a reference with points, and this one has only moments. Call "
            "bg.reference on the model, or use Reference.from_draws."
        )

    def values_at(theta: np.ndarray, rng: object = None) -> np.ndarray:
        given, count = Variables(theta, base.layout, base.model), len(theta)
        each = [given[name] for name in derived]
        each += [evaluate(name, function, given, count) for name, function in functions.items()]
        return np.hstack([values.reshape(count, -1) for values in each])

    points = base.sample()
    of_model = base.model.derived.variables(derived) if base.model else ()
    layout = Layout((*of_model, *_tried(functions, points.theta[:_TRIAL_POINTS], base)))
    cells = len(points.theta) * layout.size
    remedy = "Ask for fewer, or name the Deterministics when the reference is computed."
    require_at_most("values (points x quantities)", cells, MAX_DRAWN_VALUES, remedy)
    values = _finite(values_at(points.theta), points.weights, layout)
    theta = np.hstack([points.theta, values])
    sample = WeightedSample(theta, points.weights, points.replicates, points.log_density)
    found = expectations(sample, values)
    return replace(
        appended(base, layout, found, sample, values_at),
        notes=(*base.notes, *_notes(np.array(layout.names), found.sd, len(values))),
        quantities={**base.quantities, **functions},
    )


def _tried(functions: Mapping[str, Quantity], theta: np.ndarray, base: Parts) -> Iterator[Variable]:
    """A trial gives each quantity's shape, and shows a function that mixes up its points."""
    for name, function in functions.items():
        trial, fewer = (
            evaluate(name, function, Variables(at, base.layout, base.model), len(at))
            for at in (theta, theta[2:])
        )
        if trial[2:].shape != fewer.shape or not np.allclose(trial[2:], fewer, 1e-6, 0, True):
            raise ValueError(
                f"The quantity {name!r} depends on which points it is given together, or is "
                "random. Sum or average over the last axes alone, as in .mean(axis=-1)."
            )
        yield Variable.unlabelled(name, trial.shape[1:])


def _finite(values: np.ndarray, weights: np.ndarray, layout: Layout) -> np.ndarray:
    is_finite = np.isfinite(values)
    if (shares := weights @ ~is_finite).max() > _NEGLIGIBLE:
        raise ValueError(
            f"{layout.names[shares.argmax()]} is NaN or infinite on {shares.max():.2g} of the "
            "posterior. Write it so that it has a value everywhere."
        )
    return np.where(is_finite, values, values[np.argmax(weights)])


def _notes(names: np.ndarray, sd: np.ndarray, points: int) -> Iterator[str]:
    if heavy := names[np.isnan(sd)].tolist():
        yield f"The tails of {listed(heavy)} are too heavy for a mean and sd: use the quantiles."
    if constant := names[sd == 0].tolist():
        yield f"{listed(constant)} had one value at all {points:,} points: any other is very rare."
