"""Reading draws for a reference, with the Deterministics, quantities and elements that it holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayesgauge.draws import Draws, DrawsLike, read_draws
from bayesgauge.draws.reading import as_tree
from bayesgauge.references.parts import Parts
from bayesgauge.references.quantities import Variables, evaluate
from bayesgauge.references.selection import positions, stem
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.capabilities import HasGuards
from bayesgauge_models.core.layout import SAMPLE_DIMS, Layout, Variable
from bayesgauge_models.core.snapshot import Snapshot

if TYPE_CHECKING:
    import xarray as xr


class Completion:
    """``model`` is the one that the draws are of, which the reference need not know."""

    def __init__(self, truth: Parts, model: Snapshot | None) -> None:
        self._truth, self._model, self._whole = truth, model, truth.whole or truth
        self._quantities = {name: f for name, f in truth.quantities.items() if f}
        self._derived = _derived_in(truth, model) if model else []

    def read(self, drawn: DrawsLike) -> Draws:
        truth, own = self._truth, self._truth.variables_of_model
        tree = as_tree(drawn, self._inputs if self._quantities else truth.layout, own)
        tree = self._with_elements(self._with_quantities(self._with_derived(tree)))
        draws = read_draws(tree, truth.layout, own)
        if isinstance(truth.model, HasGuards):
            truth.model.require_own_draws(draws.tree)
        return draws

    @property
    def _inputs(self) -> Layout:
        """The variables that draws must hold for the quantities to be computed."""
        if self._truth.model:
            return self._truth.model.layout
        variables, quantities = self._whole.layout.variables, self._whole.quantities
        return Layout(tuple(v for v in variables if stem(v.name) not in quantities))

    def _with_derived(self, tree: xr.DataTree) -> xr.DataTree:
        model, names = self._model, self._derived
        if model is None or {*names} <= _stems_in(tree):
            return tree

        def derive(theta: np.ndarray) -> xr.Dataset:
            given = Variables(theta.reshape(-1, theta.shape[-1]), model.layout, model)
            values = [given[name].reshape(*theta.shape[:2], -1) for name in names]
            return Layout(model.derived.variables(tuple(names))).to_dataset(np.dstack(values))

        return _with_added(tree, model.layout, model.derived.names, derive)

    def _with_quantities(self, tree: xr.DataTree) -> xr.DataTree:
        """Compute them afresh if the draws allow: a column of that name may be something else."""
        functions, inputs, held = self._quantities, self._inputs, _stems_in(tree)
        if not functions or ({*functions} <= held and not {*map(stem, inputs.columns)} <= held):
            return tree

        def compute(theta: np.ndarray) -> xr.Dataset:
            flat = theta.reshape(-1, inputs.size)
            given = Variables(flat, inputs, self._truth.model)
            found = {name: evaluate(name, f, given, len(flat)) for name, f in functions.items()}
            own = Layout(tuple(Variable.unlabelled(name, x.shape[1:]) for name, x in found.items()))
            values = [each.reshape(*theta.shape[:2], -1) for each in found.values()]
            return own.to_dataset(np.dstack(values))

        return _with_added(tree, inputs, self._truth.variables_of_model, compute)

    def _with_elements(self, tree: xr.DataTree) -> xr.DataTree:
        """Take what ``var_names`` picked out of whole variables, which may be without labels."""
        layout, own = self._truth.layout, self._truth.variables_of_model
        wanted = {stem(name) for name in layout.columns if name != stem(name)}
        parents = Layout(tuple(v for v in self._whole.layout.variables if v.name in wanted))
        if not parents.variables or not {*parents.columns} <= {*tree["posterior"]}:
            return tree
        elements = Layout(tuple(v for v in layout.variables if v.name in parents.names))
        at = positions(elements, parents)
        return _with_added(tree, parents, own, lambda theta: elements.to_dataset(theta[..., at]))


def _derived_in(truth: Parts, model: Snapshot) -> list[str]:
    """Name the model's Deterministics that the reference holds."""
    stems = {stem(name): name for name in truth.layout.columns}
    own = {*model.layout.columns, *truth.quantities}
    extra = [each for each, name in stems.items() if not {each, name} & own]
    if unknown := [name for name in extra if name not in model.derived.names]:
        raise ValueError(
            f"The reference holds {listed(unknown)}, but the model's variables are "
            f"{listed([*model.layout.columns, *model.derived.names])}. Give it the same names."
        )
    return extra


def _stems_in(tree: xr.DataTree) -> set[str]:
    return {stem(str(name)) for name in tree["posterior"]}


def _with_added(
    tree: xr.DataTree, layout: Layout, own: list[str], label: Callable[[np.ndarray], xr.Dataset]
) -> xr.DataTree:
    draws = read_draws(tree, layout, own)
    tree, added = draws.tree.copy(), draws.by_walker(label).drop_vars(SAMPLE_DIMS)
    tree["posterior"] = draws.posterior.drop_vars(list(added), errors="ignore").assign(added)
    return tree
