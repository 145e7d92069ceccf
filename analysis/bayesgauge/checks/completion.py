"""Adding to draws the Deterministics and the quantities that a reference holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayesgauge.draws import read_draws
from bayesgauge.references.parts import Parts, Quantity
from bayesgauge.references.quantities import Variables, evaluate
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import positions, stem
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.layout import SAMPLE_DIMS, Layout, Variable
from bayesgauge_models.core.snapshot import Snapshot

if TYPE_CHECKING:
    import xarray as xr


def completion(model: Snapshot, reference: Reference) -> Callable[[xr.DataTree], xr.DataTree]:
    """Return what adds to a method's draws the Deterministics that ``reference`` holds."""
    truth = reference.parts
    stems = {stem(name): name for name in truth.layout.columns}
    own = {*model.layout.columns, *truth.quantities}
    extra = [each for each, name in stems.items() if not {each, name} & own]
    if unknown := [name for name in extra if name not in model.derived_names]:
        raise ValueError(
            f"The reference holds {listed(unknown)}, but the model's variables are "
            f"{listed([*model.layout.columns, *model.derived_names])}. Give it the same names."
        )

    def derive(theta: np.ndarray) -> xr.Dataset:
        given = Variables(theta.reshape(-1, theta.shape[-1]), model.layout, model)
        values = [given[name].reshape(*theta.shape[:2], -1) for name in extra]
        return Layout(model.derived_variables(tuple(extra))).to_dataset(np.dstack(values))

    def complete(tree: xr.DataTree) -> xr.DataTree:
        if "posterior" not in tree.children or {*extra} <= stems_in(tree):
            return tree
        return _with_added(tree, model.layout, model.derived_names, derive)

    return complete


def inputs_of_quantities(truth: Parts) -> Layout:
    """The variables that draws must hold for the quantities to be computed."""
    if truth.model:
        return truth.model.layout
    whole = truth.whole or truth
    return Layout(tuple(v for v in whole.layout.variables if stem(v.name) not in whole.quantities))


def with_quantities(tree: xr.DataTree, truth: Parts) -> xr.DataTree:
    """Compute them afresh if the draws allow, since a column of that name may be something else."""
    layout = inputs_of_quantities(truth)
    functions: dict[str, Quantity] = {name: f for name, f in truth.quantities.items() if f}
    held = stems_in(tree)
    if not functions or ({*functions} <= held and not {*map(stem, layout.columns)} <= held):
        return tree

    def compute(theta: np.ndarray) -> xr.Dataset:
        flat = theta.reshape(-1, layout.size)
        given = Variables(flat, layout, truth.model)
        found = {name: evaluate(name, f, given, len(flat)) for name, f in functions.items()}
        own = Layout(tuple(Variable.unlabelled(name, x.shape[1:]) for name, x in found.items()))
        return own.to_dataset(np.dstack([x.reshape(*theta.shape[:2], -1) for x in found.values()]))

    return _with_added(tree, layout, truth.variables_of_model, compute)


def parents_of_elements(truth: Parts) -> Layout:
    """The variables of which ``var_names`` took single elements."""
    wanted = {stem(name) for name in truth.layout.columns if name != stem(name)}
    whole = truth.whole or truth
    return Layout(tuple(v for v in whole.layout.variables if v.name in wanted))


def with_elements(tree: xr.DataTree, truth: Parts) -> xr.DataTree:
    """Take those from the whole variables, which the draws may hold without labels."""
    parents = parents_of_elements(truth)
    if not parents.variables or not {*parents.columns} <= {*tree.children.get("posterior", ())}:
        return tree
    own = Layout(tuple(v for v in truth.layout.variables if v.name in parents.names))
    columns = positions(own, parents)
    return _with_added(
        tree, parents, truth.variables_of_model, lambda theta: own.to_dataset(theta[..., columns])
    )


def stems_in(tree: xr.DataTree) -> set[str]:
    return {stem(str(name)) for name in tree.children.get("posterior", tree).data_vars}


def _with_added(
    tree: xr.DataTree, layout: Layout, own: list[str], label: Callable[[np.ndarray], xr.Dataset]
) -> xr.DataTree:
    draws = read_draws(tree, layout, own)
    tree, added = draws.tree.copy(), draws.by_walker(label).drop_vars(SAMPLE_DIMS)
    posterior = tree["posterior"].to_dataset()
    tree["posterior"] = posterior.drop_vars(list(added), errors="ignore").assign(added)
    return tree
