"""From a user's model, of whatever front end, to its snapshot and its density.

PyMC takes seconds to import, so it is imported only by the branches that need it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from bayesgauge.targets.density import Density
from bayesgauge.targets.function_density import FunctionDensity
from bayesgauge.targets.numpy_density import NumPyDensity
from bayesgauge_models.base import Model
from bayesgauge_models.core.snapshot import Snapshot
from bayesgauge_models.custom import CustomModel

if TYPE_CHECKING:
    import bambi as bmb
    import pymc as pm

    from bayesgauge.targets.compiled import CompiledDensity

type AnyModel = Snapshot | pm.Model | bmb.Model
type DensityForMethods = CompiledDensity | FunctionDensity


def snapshot(model: AnyModel) -> Snapshot:
    """Fix what ``model`` is now. Each public function does this once, before anything else."""
    if isinstance(model, Snapshot):
        return model
    if any(kind.__module__ == "bambi.models" for kind in type(model).__mro__):
        from bayesgauge.targets.bambi_snapshot import BambiSnapshot

        return BambiSnapshot(model)
    from bayesgauge.targets.pymc_snapshot import PyMCSnapshot

    return PyMCSnapshot(model)


def density_for_methods(model: AnyModel) -> DensityForMethods:
    """Return the density as PyMC computes it, from the model's declaration if it has one."""
    model = snapshot(model)
    return FunctionDensity(model) if isinstance(model, CustomModel) else _by_pymc(model)


def _by_pymc(model: Snapshot) -> CompiledDensity:
    from bayesgauge.targets.compiled import CompiledDensity
    from bayesgauge.targets.pymc_snapshot import PyMCSnapshot

    if declaration := model.declaration():
        return CompiledDensity.of_declaration(model, declaration)
    if not isinstance(model, PyMCSnapshot):
        model = PyMCSnapshot(model.to_pymc(), order=list(model.layout.columns))
    return model.density()


def density_for_references(model: Snapshot, derived: tuple[str, ...] = ()) -> Density:
    """Return the NumPy density if there is one, so that a fault in either shows up."""
    if isinstance(model, Model):
        return NumPyDensity(model)
    return replace(_by_pymc(model), derived=derived) if derived else density_for_methods(model)
