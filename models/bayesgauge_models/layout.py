"""The correspondence between named variables and one flat vector of parameters."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesgauge_models.arguments import listed, whole_number
from bayesgauge_models.limits import require_draws_fit

if TYPE_CHECKING:
    import xarray as xr

INDEPENDENT_CHAINS = 4


@dataclass(frozen=True)
class Variable:
    """A named array: one dimension name and one tuple of labels for each axis."""

    name: str
    dims: tuple[str, ...] = ()
    labels: tuple[tuple[Any, ...], ...] = ()

    @classmethod
    def unlabelled(cls, name: str, shape: tuple[int, ...]) -> Variable:
        dims = tuple(f"{name}_dim_{axis}" for axis in range(len(shape)))
        return cls(name, dims, tuple(tuple(range(length)) for length in shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.labels)

    @property
    def element_names(self) -> list[str]:
        if not self.dims:
            return [self.name]
        cells = itertools.product(*self.labels)
        return [f"{self.name}[{', '.join(map(str, cell))}]" for cell in cells]

    def align(self, array: xr.DataArray) -> np.ndarray:
        """Return values as (chain, draw, element), by label where the labels are ours."""
        own_dims = [dim for dim in array.dims if dim not in ("chain", "draw")]
        if set(own_dims) == set(self.dims):
            own_dims = list(self.dims)
        array = array.transpose("chain", "draw", *own_dims)
        if array.shape[2:] != self.shape and (self.dims or math.prod(array.shape[2:]) != 1):
            raise ValueError(
                f"The draws of {self.name!r} have shape {array.shape[2:]}, "
                f"but the model's variable has shape {self.shape}."
            )
        for dim, labels in zip(own_dims, self.labels, strict=False):
            array = array.isel({dim: self._order(array[dim].values.tolist(), list(labels))})
        return np.asarray(array, dtype=float).reshape(*array.shape[:2], math.prod(self.shape))

    def _order(self, given: list[Any], wanted: list[Any]) -> list[int] | slice:
        if given != wanted and set(given) == set(wanted):
            return [given.index(label) for label in wanted]
        misplaced = [
            label
            for label, expected in zip(given, wanted, strict=True)
            if isinstance(label, str) and label != expected and label in wanted
        ]
        if misplaced:
            raise ValueError(
                f"The draws of {self.name!r} are labelled {listed(given)}, "
                f"but the model's are {listed(wanted)}."
            )
        return slice(None)


@dataclass(frozen=True)
class Layout:
    """Variables in order. The flat vector holds each in turn, in row-major order."""

    variables: tuple[Variable, ...]

    @cached_property
    def names(self) -> list[str]:
        return [name for variable in self.variables for name in variable.element_names]

    @property
    def size(self) -> int:
        return len(self.names)

    def independent_shape(self, draws: int) -> tuple[int, int]:
        """Return (chains, draws) for independent draws, once the number has been checked."""
        draws = whole_number("draws", draws)
        require_draws_fit(draws, INDEPENDENT_CHAINS, self.size)
        return INDEPENDENT_CHAINS, draws

    def to_dataset(self, theta: np.ndarray) -> xr.Dataset:
        """Label one point (parameter,), or draws (chain, draw, parameter)."""
        import xarray as xr

        leading = ("chain", "draw")[: theta.ndim - 1]
        coords: dict[str, Any] = {
            dim: np.arange(length) for dim, length in zip(leading, theta.shape, strict=False)
        }
        arrays, start = {}, 0
        for variable in self.variables:
            stop = start + math.prod(variable.shape)
            values = theta[..., start:stop].reshape(theta.shape[:-1] + variable.shape)
            arrays[variable.name] = (leading + variable.dims, values)
            coords |= dict(zip(variable.dims, map(list, variable.labels), strict=True))
            start = stop
        return xr.Dataset(arrays, coords)

    def to_tree(self, theta: np.ndarray, group: str = "posterior") -> xr.DataTree:
        import xarray as xr

        return xr.DataTree.from_dict({group: self.to_dataset(theta)})

    def flatten(self, dataset: xr.Dataset) -> np.ndarray:
        """Return the draws in ``dataset`` as (chain, draw, parameter)."""
        if all(variable.name in dataset for variable in self.variables):
            return np.concatenate([v.align(dataset[v.name]) for v in self.variables], axis=-1)
        if all(name in dataset for name in self.names):
            return Layout(tuple(map(Variable, self.names))).flatten(dataset)
        missing = [variable.name for variable in self.variables if variable.name not in dataset]
        raise ValueError(
            f"The draws lack {listed(missing)}; they hold {listed(dataset.data_vars)}. "
            "Rename the variables to match the model."
        )
