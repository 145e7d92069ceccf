"""From a user's model, of whatever front end, to its snapshot and its density.

A front end's library may take seconds to import, so only a model of that kind imports it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayesgauge.targets.density import Density, HasOwnDensity
from bayesgauge.targets.plain_density import PlainDensity
from bayesgauge_models.core.capabilities import HasPyMCForm
from bayesgauge_models.core.snapshot import Snapshot

if TYPE_CHECKING:
    import bambi as bmb
    import pymc as pm

type AnyModel = Snapshot | pm.Model | bmb.Model


def snapshot(model: AnyModel) -> Snapshot:
    """Fix what ``model`` is now. Each public function does this once, before anything else."""
    if isinstance(model, Snapshot):
        return model
    modules = {kind.__module__ for kind in type(model).__mro__}
    if "bambi.models" in modules:
        from bayesgauge.targets.frontends.bambi_model import BambiSnapshot

        return BambiSnapshot(model)
    if "pymc.model.core" in modules:
        from bayesgauge.targets.frontends.pymc_discrete import DiscreteSnapshot
        from bayesgauge.targets.frontends.pymc_model import PyMCSnapshot

        return DiscreteSnapshot(model) if model.discrete_value_vars else PyMCSnapshot(model)
    if "bridgestan.model" in modules:
        from bayesgauge.targets.frontends.stan_model import StanModel

        return StanModel(model)
    raise ValueError(
        "model must be a bayesgauge model, a pm.Model or a Bambi model; "
        f"got {type(model).__name__}. Wrap any other in bg.StanModel, bg.NumPyroModel or "
        "bg.CustomModel."
    )


def density_for_references(model: Snapshot, derived: tuple[str, ...] = ()) -> Density:
    """Return the density as the model itself computes it."""
    if isinstance(model, HasOwnDensity):
        return model.density(derived)
    return PlainDensity(model, derived)


def density_for_methods(model: AnyModel) -> Density:
    """Return that of its PyMC form, if that is a second one, so that a fault in either shows up."""
    model = snapshot(model)
    if isinstance(model, HasPyMCForm) and not isinstance(model, HasOwnDensity):
        from bayesgauge.targets.frontends.pymc_model import density_by_pymc

        return density_by_pymc(model)
    return density_for_references(model)
