"""What can be read from the way a PyMC model is declared, and copies of that declaration."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.multivariate import ICARRV
from pytensor.graph import Op, Variable
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Cast
from pytensor.tensor.shape import Shape, Shape_i

IMPROPER = (FlatRV, HalfFlatRV, ICARRV)
WITH_POINT_MASSES = (CensoredRV, DiracDeltaRV)
HAND_WRITTEN = (CustomDistRV,)


def using(model: pm.Model, rvs: Sequence[Variable], kinds: tuple[type, ...]) -> list[str]:
    """Name those of ``rvs`` that have such a distribution, or one as a component."""

    def ops(outputs: Sequence[Variable], others: Sequence[Variable] = ()) -> Iterator[Op]:
        for variable in ancestors(outputs, blockers=others):
            if variable.owner and variable not in others:
                yield getattr(variable.owner.op, "core_op", variable.owner.op)
                yield from ops(getattr(variable.owner.op, "inner_outputs", ()))

    def has_one(rv: Variable) -> bool:
        others = [other for other in model.basic_RVs if other is not rv]
        return any(isinstance(op, kinds) for op in ops([rv], others))

    return [rv.name for rv in rvs if has_one(rv)]


def transformed_by(model: pm.Model, name: str) -> list[str]:
    """Name the free variables that have the transform of this name, alone or in a chain."""

    def has_it(transform: object) -> bool:
        links = getattr(transform, "transform_list", ())
        return getattr(transform, "name", None) == name or any(map(has_it, links))

    return [rv.name for rv in model.free_RVs if has_it(model.rvs_to_transforms[rv])]


def with_random_parameters(model: pm.Model) -> list[str]:
    free = set(model.free_RVs)
    return [rv.name for rv in model.free_RVs if free & set(ancestors(rv.owner.inputs))]


def holders_of_observations(model: pm.Model) -> dict[Variable, Variable]:
    """Map observed variables to the ``pm.Data`` that holds just their values, and nothing else."""
    outputs = [*model.basic_RVs, *model.potentials]
    # Asking an array for its shape is no use of its values.
    shapes = [v for v in ancestors(outputs) if v.owner and isinstance(v.owner.op, Shape | Shape_i)]
    used, holders = set(ancestors(outputs, blockers=shapes)), {}
    for rv in model.observed_RVs:
        value = model.rvs_to_values[rv]
        if value.owner and isinstance(getattr(value.owner.op, "scalar_op", None), Cast):
            [value] = value.owner.inputs
        if hasattr(value, "get_value") and value not in used:
            holders[rv] = value
    return holders


def copy_of(model: pm.Model, observed: Mapping[str, Variable] | None = None) -> pm.Model:
    """Return a model of the same variables, to which later changes of ``model`` do not spread.

    ``observed`` replaces observations. PyMC's own ``copy`` and ``observe`` will not do: they
    reorder the variables, and refuse initvals.
    """
    copy = pm.Model(model.name, check_bounds=model.check_bounds, model=None)
    for name, own in _registers(copy).items():
        (own.update if isinstance(own, dict) else own.extend)(vars(model)[name])
    for name, values in (observed or {}).items():
        rv = copy.named_vars[name]
        copy.rvs_to_values[rv] = value = rv.type.filter_variable(values)
        copy.values_to_rvs[value] = rv
    return copy


def is_same_declaration(model: pm.Model, copy: pm.Model) -> bool:
    def identities(register: list[object] | dict[object, object]) -> list[int]:
        values = register.values() if isinstance(register, dict) else ()
        return [id(item) for item in (*register, *values)]

    registers = _registers(copy).items()
    return all(identities(own) == identities(vars(model)[name]) for name, own in registers)


def _registers(model: pm.Model) -> dict[str, list[object] | dict[object, object]]:
    """The lists and dicts in which PyMC keeps a model's variables, coords and initvals."""
    return {name: value for name, value in vars(model).items() if isinstance(value, list | dict)}
