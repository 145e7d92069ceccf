"""What a PyMC or Bambi model's parameters predict at new rows."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import moments
from pytensor.graph import Variable, clone_replace, vectorize_graph

from bayesgauge.targets.frontends.bambi_model import BambiSnapshot
from bayesgauge.targets.frontends.pymc_model import PyMCSnapshot
from bayesgauge.targets.frontends.pymc_support.compiling import (
    NumPyFunction,
    is_generator,
    sources_of,
    using_pytensor,
)
from bayesgauge.targets.frontends.pymc_support.redeclaring import redeclared
from bayesgauge_models.core.arguments import Table, listed
from bayesgauge_models.core.batches import batches

if TYPE_CHECKING:
    import xarray as xr

REPEATS = 4  # new outcomes that are simulated at each point


class PyMCRows:
    """``X`` has new values for some of the model's ``pm.Data``, by name."""

    def __init__(self, snapshot: PyMCSnapshot, X: Table | None) -> None:
        model, self._layout = snapshot.to_pymc(), snapshot.layout
        if len(model.observed_RVs) != 1 or model.observed_RVs[0].ndim > 1:
            raise ValueError(
                "Predictions need one observed variable, with one number for each row; this model "
                f"has {listed(model.observed_RVs)}. Write what you want predicted in quantities=."
            )
        [observed], self._free = model.observed_RVs, [model[n] for n in snapshot.names_in_pymc]
        self.is_probability = isinstance(observed.owner.op, pm.Bernoulli)
        self._given = [pt.tensor(dtype="float64", shape=rv.type.shape) for rv in self._free]
        with using_pytensor():
            self._outcome = observed if X is None else _without_size(observed)
            try:
                [mean] = self._of_given([pt.atleast_1d(moments.mean(self._outcome))])
            except NotImplementedError:
                raise ValueError(
                    f"PyMC does not know the mean of {observed.name!r}, so it cannot be predicted. "
                    "Write what you want predicted in quantities=."
                ) from None
            many = {g: pt.tensor(shape=(None, *g.type.shape), dtype="float64") for g in self._given}
            self._means = NumPyFunction(list(many.values()), vectorize_graph([mean], many))
            sources = sources_of(self._of_given([self._outcome]), self._given)
        self._data = {each: each.get_value() for each in sources if not is_generator(each)}
        if X is not None:
            self._data |= _new_data(X, [each for each in self._data if each in model.data_vars])

    def curve(self, theta: np.ndarray) -> np.ndarray:
        try:
            [means] = self._means(self._data, *self._layout.split(theta))
        except (ValueError, IndexError, AssertionError) as error:
            raise ValueError(
                "The model cannot be evaluated at these rows. Give new values for every pm.Data "
                "that has one for each row, and declare the observed variable with the shape of "
                f"one, as in shape=x.shape[0]. ({str(error).splitlines()[0]})"
            ) from None
        return np.broadcast_to(means, (len(theta), means.shape[-1]))

    def outcomes(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        points = zip(*self._layout.split(theta), strict=True)
        drawn = [self._simulate(self._data, *map(np.asarray, at), rng=rng)[0] for at in points]
        return np.reshape(drawn, (len(theta) * REPEATS, -1))

    @cached_property
    def _simulate(self) -> NumPyFunction:
        with using_pytensor():
            repeated = pm.distributions.shape_utils.change_dist_size(self._outcome, REPEATS, True)
            return NumPyFunction(self._given, self._of_given([repeated]))

    def _of_given(self, outputs: list[Variable]) -> list[Variable]:
        given = {rv: g.astype(rv.dtype) for rv, g in zip(self._free, self._given, strict=True)}
        return clone_replace(outputs, given, rebuild_strict=False)


def _without_size(rv: Variable) -> Variable:
    """The same distribution, with as many rows as its parameters have."""
    try:
        return redeclared(rv, rv.owner.op.dist_params(rv.owner), None)
    except (TypeError, ValueError):  # one that is built of others keeps the size it was given
        return rv


def _new_data(X: Table, features: list[Variable]) -> dict[Variable, np.ndarray]:
    by_name = {each.name: each for each in features}
    if not features:
        raise ValueError("The model has no pm.Data to give new rows to. Declare its features so.")
    is_by_name = isinstance(X, Mapping) or (isinstance(X, pd.DataFrame) and {*X} & {*by_name})
    if not is_by_name and len(features) > 1:
        raise ValueError(f"Give the new rows as a dict with the keys {listed(by_name)}.")
    given = dict(X.items()) if is_by_name else {features[0].name: X}  # type: ignore[union-attr]
    if isinstance(X, Mapping) and (unknown := [name for name in given if name not in by_name]):
        raise ValueError(
            f"The new rows have {listed(unknown)}; the features are {listed(by_name)}."
        )
    if isinstance(X, pd.DataFrame) and is_by_name and (unused := given.keys() - by_name.keys()):
        lengths = {by_name[name].get_value().shape[:1] for name in given.keys() - unused}
        of_rows = [name for name, each in by_name.items() if each.get_value().shape[:1] in lengths]
        if lacking := [name for name in of_rows if name not in given]:
            raise ValueError(
                f"The new rows lack the column {listed(lacking)}; they have {listed(given)}."
            )
    found = {}
    for name in given.keys() & by_name.keys():
        values, feature = np.asarray(given[name], dtype=float), by_name[name]
        found[feature] = values.astype(feature.dtype)
        is_kept = np.isfinite(values).all() and np.allclose(found[feature], values)
        if values.ndim != feature.ndim or not is_kept:
            raise ValueError(
                f"The new values of {name!r} must be finite, of type {feature.dtype}, and have "
                f"{feature.ndim} axes; got shape {values.shape}."
            )
    return found


class BambiRows:
    """Bambi's own predictions. The curve is its parent parameter, such as ``mu`` or ``p``."""

    def __init__(self, snapshot: BambiSnapshot, X: Table | None) -> None:
        self._model, self._layout = snapshot.source, snapshot.layout
        self._rows = None if X is None else pd.DataFrame(X)
        self.is_probability = self._model.family.name == "bernoulli"
        terms = " ".join(each.partition("~")[2] for each in self._model.formula.get_all_formulas())
        for name, values in () if self._rows is None else self._rows.items():
            is_used = re.search(rf"(?<![\w.]){re.escape(str(name))}(?![\w.])", terms)
            if is_used and (values.isna() | values.isin([np.inf, -np.inf])).any():
                raise ValueError(
                    f"The new rows have NaN or infinite values of {name!r}. Drop or fill them."
                )

    def curve(self, theta: np.ndarray) -> np.ndarray:
        name = self._model.family.likelihood.parent
        name = self._model.conditional_parameters[name].alias or name
        parts = batches(len(theta), theta.shape[1], least=4096)
        trees = (self._predict(theta[at]) for at in parts)
        return np.vstack([_by_row(tree["posterior"].to_dataset()[name]) for tree in trees])

    def outcomes(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        repeated = np.repeat(theta, REPEATS, axis=0)
        tree = self._predict(repeated, kind="response", random_seed=int(rng.integers(2**31)))
        [values] = tree["posterior_predictive"].data_vars.values()
        return _by_row(values)

    def _predict(self, theta: np.ndarray, **options: object) -> xr.DataTree:
        tree = self._layout.to_tree(theta[None])
        try:
            # One call is not worth machine code.
            interpreted = pytensor.config.change_flags(mode="FAST_COMPILE")
            with using_pytensor(), interpreted, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "DataTree.ds is deprecated", FutureWarning)
                self._model.predict(tree, data=self._rows, **options)
        except KeyError as missing:
            raise ValueError(f"The new rows lack the column {missing}.") from None
        return tree


def _by_row(values: xr.DataArray) -> np.ndarray:
    if values.ndim != 3:
        raise ValueError("Predictions need one number for each row. Use Bambi's own predict.")
    return values.transpose("chain", "draw", ...).values[0].astype(float)


def rows_of(model: PyMCSnapshot, X: Table | None) -> PyMCRows | BambiRows:
    if not isinstance(model, BambiSnapshot):
        return PyMCRows(model, X)
    if isinstance(model.source, pm.Model):
        raise ValueError("Pickling leaves out the Bambi model, which predictions need.")
    return BambiRows(model, X)
