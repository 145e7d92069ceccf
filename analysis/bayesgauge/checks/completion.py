"""Adding to draws the Deterministics that a reference holds and they lack."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayesgauge.draws import read_draws
from bayesgauge.references.reference import Reference
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.batches import map_points
from bayesgauge_models.core.layout import SAMPLE_DIMS, Layout
from bayesgauge_models.core.snapshot import Snapshot

if TYPE_CHECKING:
    import xarray as xr


def completion(model: Snapshot, reference: Reference) -> Callable[[xr.DataTree], xr.DataTree]:
    """Return what adds to a method's draws the Deterministics that ``reference`` holds."""
    stems = {name.partition("[")[0]: name for name in reference.parts.layout.columns}
    extra = [stem for stem, name in stems.items() if not {stem, name} & {*model.layout.columns}]
    if unknown := [name for name in extra if name not in model.derived_names]:
        raise ValueError(
            f"The reference holds {listed(unknown)}, but the model's variables are "
            f"{listed([*model.layout.columns, *model.derived_names])}. Give it the same names."
        )

    derived = Layout(model.derived_variables(tuple(extra)))

    def derive(theta: np.ndarray) -> xr.Dataset:
        values = map_points(lambda at: model.derive(model.unconstrain(at), tuple(extra)), theta)
        return derived.to_dataset(values)

    def complete(tree: xr.DataTree) -> xr.DataTree:
        if "posterior" not in tree.children or all(name in tree["posterior"] for name in extra):
            return tree
        draws = read_draws(tree, model.layout, model.derived_names)
        tree, added = draws.tree.copy(), draws.by_walker(derive).drop_vars(SAMPLE_DIMS)
        tree["posterior"] = tree["posterior"].to_dataset().assign(added)
        return tree

    return complete
