"""The correspondence between named variables and one flat vector of parameters."""

from __future__ import annotations

import datetime
import itertools
import math
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesgauge_models.core.arguments import listed, whole_number
from bayesgauge_models.core.limits import require_draws_fit

if TYPE_CHECKING:
    import xarray as xr

INDEPENDENT_CHAINS = 4
SAMPLE_DIMS = ("chain", "draw")
_ISO_DATE = re.compile(r"\b\d{4}-[01]\d-[0-3]\d([T ]\d\d:\d\d:\d\d(\.\d+)?)?\b")


@dataclass(frozen=True)
class Variable:
    """A named array: one dimension name and one tuple of labels for each axis."""

    name: str
    dims: tuple[str, ...] = ()
    labels: tuple[tuple[Hashable, ...], ...] = ()
    separator: str = field(default=", ", compare=False)  # between the labels of an element

    @classmethod
    def unlabelled(cls, name: str, shape: tuple[int, ...]) -> Variable:
        dims = tuple(f"{name}_dim_{axis}" for axis in range(len(shape)))
        return cls(name, dims, tuple(tuple(range(length)) for length in shape))

    @classmethod
    def of(cls, name: str, array: xr.DataArray) -> Variable:
        """The variable of which ``array`` holds one value, or draws."""
        dims = tuple(str(dim) for dim in array.dims if dim not in (*SAMPLE_DIMS, "walker"))
        return cls(name, dims, tuple(tuple(array.get_index(dim)) for dim in dims))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.labels)

    @property
    def element_names(self) -> list[str]:
        if not self.dims:
            return [self.name]
        cells = itertools.product(*self.labels)
        return [f"{self.name}[{self.separator.join(map(str, cell))}]" for cell in cells]

    def align(self, array: xr.DataArray) -> np.ndarray:
        """Return values as (chain, draw, element), by name and label wherever they are ours."""
        others = [dim for dim in array.dims if dim not in (*SAMPLE_DIMS, *self.dims)]
        if len(array.dims) == len(SAMPLE_DIMS) + len(self.dims):
            others = self._axes_among(others, array)
        array = array.transpose(*SAMPLE_DIMS, *others, ...)
        if array.shape[2:] != self.shape and (self.dims or math.prod(array.shape[2:]) != 1):
            raise ValueError(
                f"The values of {self.name!r} have shape {array.shape[2:]}, "
                f"but the model's variable has shape {self.shape}."
            )
        for dim, own_dim, labels in zip(others, self.dims, self.labels, strict=False):
            if not (
                given := list(array.indexes.get(dim, ())) if dim == own_dim else _labels(array, dim)
            ):
                continue
            order = order_of(given, labels, repr(self.name))
            may_be_positions = _is_unnamed(own_dim) or (_is_unnamed(dim) and _counts_off(given))
            if dim != own_dim and may_be_positions and order != sorted(order):
                raise ValueError(
                    f"The values of {self.name!r} are numbered {listed(given)}, and the "
                    f"reference's {listed(labels)}. These may be labels or positions, so either "
                    "order could be meant. Give the axis the same name and labels in both."
                )
            array = array.isel({dim: order})
        try:
            values = np.asarray(array, dtype=float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The values of {self.name!r} must be real numbers: {error}") from None
        return values.reshape(*array.shape[:2], math.prod(self.shape))

    def _axes_among(self, others: list[Hashable], array: xr.DataArray) -> list[Hashable]:
        """Return the array's axis for each of ours: by name, else by its labels, else in turn."""
        found: dict[str, Hashable] = {dim: dim for dim in self.dims if dim in array.dims}
        for dim, labels in zip(self.dims, self.labels, strict=True):
            ours = set(map(spelling, labels))
            alike = [other for other in others if set(map(spelling, _labels(array, other))) == ours]
            alike = [o for o in alike if not (_is_unnamed(o) and _counts_off(array.indexes[o]))]
            if dim not in found and alike and not _is_unnamed(dim):
                found[dim] = others.pop(others.index(alike[0]))
        return [found[dim] if dim in found else others.pop(0) for dim in self.dims]


def _is_unnamed(dim: Hashable) -> bool:
    return bool(re.search(r"dim_\d+$", str(dim)))


def _labels(array: xr.DataArray, dim: Hashable) -> list[Hashable]:
    """ArviZ numbers an axis that it was told nothing about. Those numbers are not labels."""
    given = list(array.indexes.get(dim, ()))
    return [] if _is_unnamed(dim) and given == list(range(len(given))) else given


def _counts_off(labels: Iterable[Hashable]) -> bool:
    """Whether they are 0, 1, 2, ... or 1, 2, 3, ..., and so may say no more than the order."""
    spelt = list(map(spelling, labels))
    return spelt in ([str(n + first) for n in range(len(spelt))] for first in (0, 1))


def order_of(given: Iterable[Hashable], wanted: Iterable[Hashable], what: str) -> list[int]:
    """Return where each wanted label is among those given, or refuse if they are other labels.

    Where one side is only numbered there is nothing to match, and the order stands.
    """
    ours, theirs = list(map(spelling, wanted)), list(map(spelling, given))
    for form in (_unspaced, lambda label: _unspaced(label).casefold()):
        position = {form(label): index for index, label in enumerate(theirs)}
        if len(position) == len(ours) and set(position) == set(map(form, ours)):
            return [position[form(label)] for label in ours]
    if ours == theirs or _counts_off(theirs) or (_counts_off(ours) and not {*ours} & {*theirs}):
        return list(range(len(ours)))
    raise ValueError(
        f"The labels of {what} are {listed(theirs)}; expected {listed(ours)}. Rename them, or "
        "drop them to have the values taken in order."
    )


def _unspaced(name: str) -> str:
    """R and Stan write m[1,2] where ArviZ writes m[1, 2]."""
    return name.replace(", ", ",")


def spelling(label: Hashable) -> str:
    """Return a label as text, the same for a date or a whole number whatever its type."""
    if isinstance(label, np.datetime64 | datetime.date):
        return str(pd.Timestamp(label))
    if isinstance(label, bytes):  # netCDF's characters
        return spelling(label.decode(errors="replace"))
    if isinstance(label, str):
        return _ISO_DATE.sub(lambda date: str(pd.to_datetime(date[0], errors="coerce")), label)
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


@dataclass(frozen=True)
class Layout:
    """Variables in order. The flat vector holds each in turn, in row-major order."""

    variables: tuple[Variable, ...]

    def __getitem__(self, name: str) -> Variable:
        return self.variables[list(self.columns).index(name)]

    @cached_property
    def names(self) -> list[str]:
        return [name for variable in self.variables for name in variable.element_names]

    @cached_property
    def labels(self) -> list[Hashable]:
        """For each parameter, its label if it is in a vector, and otherwise its name."""
        each = (v.labels[0] if len(v.dims) == 1 else v.element_names for v in self.variables)
        return [label for labels in each for label in labels]

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def owners(self) -> list[str]:
        """For each parameter, the name of its variable."""
        return [variable.name for variable in self.variables for _ in variable.element_names]

    @cached_property
    def columns(self) -> dict[str, slice]:
        """Where each variable is in the flat vector."""
        edges = itertools.accumulate((math.prod(v.shape) for v in self.variables), initial=0)
        spans = itertools.starmap(slice, itertools.pairwise(edges))
        return dict(zip((variable.name for variable in self.variables), spans, strict=True))

    def split(self, theta: np.ndarray) -> list[np.ndarray]:
        """Return each variable of (..., parameters), as (..., *shape)."""
        leading = theta.shape[:-1]
        return [theta[..., self.columns[v.name]].reshape(leading + v.shape) for v in self.variables]

    def independent_shape(self, draws: int) -> tuple[int, int]:
        """Return (chains, draws) for independent draws, once the number has been checked."""
        draws = whole_number("draws", draws)
        require_draws_fit(draws, INDEPENDENT_CHAINS, self.size)
        return INDEPENDENT_CHAINS, draws

    def to_dataset(self, theta: np.ndarray) -> xr.Dataset:
        """Label one point (parameter,), or draws (chain, draw, parameter)."""
        import xarray as xr

        leading = SAMPLE_DIMS[: theta.ndim - 1]
        coords: dict[str, object] = dict(zip(leading, map(np.arange, theta.shape), strict=False))
        arrays = {}
        for variable, values in zip(self.variables, self.split(theta), strict=True):
            arrays[variable.name] = (leading + variable.dims, values)
            for dim, labels in zip(variable.dims, variable.labels, strict=True):
                coords[dim] = pd.Index(labels, tupleize_cols=False).to_numpy()
        return xr.Dataset(arrays, coords)

    def to_tree(self, theta: np.ndarray, group: str = "posterior") -> xr.DataTree:
        import xarray as xr

        return xr.DataTree.from_dict({group: self.to_dataset(theta)})

    def flatten(self, dataset: xr.Dataset) -> np.ndarray:
        """Return the draws in ``dataset`` as (chain, draw, parameter)."""
        absent = Layout(tuple(v for v in self.variables if v.name not in dataset))
        elements = absent._by_element(dataset) if absent.variables else np.empty(0)
        each = [
            v.align(dataset[v.name]) if v.name in dataset else elements[..., absent.columns[v.name]]
            for v in self.variables
        ]
        return np.concatenate(each, axis=-1)

    def _by_element(self, dataset: xr.Dataset) -> np.ndarray:
        """One side may have a variable for each element, as a table of draws or a summary has."""
        stems = {name.partition("[")[0] for name in self.names}
        related = [str(name) for name in dataset if str(name).partition("[")[0] in stems]
        theirs = Layout(tuple(Variable.of(name, dataset[name]) for name in related))
        position = {_unspaced(spelling(name)): index for index, name in enumerate(theirs.names)}
        wanted = [position.get(_unspaced(spelling(name)), -1) for name in self.names]
        if missing := [owner for owner, at in zip(self.owners, wanted, strict=True) if at < 0]:
            raise ValueError(
                f"The draws lack {listed(dict.fromkeys(missing))}; they hold "
                f"{listed(dataset.data_vars)}. Rename the variables to match the model, whose "
                f"values for those are {listed(self.names)}."
            )
        return theirs.flatten(dataset)[..., wanted]
