"""What can be read from the way a PyMC model is declared, and copies of that declaration."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.distribution import DiracDeltaRV, SymbolicRandomVariable
from pymc.distributions.multivariate import CARRV, ICARRV
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph import Op, Variable
from pytensor.graph.traversal import ancestors, walk
from pytensor.scalar import Cast
from pytensor.tensor.shape import Shape, Shape_i

from bayesgauge.targets.frontends.pymc_support.compiling import Data
from bayesgauge_models.core import layout
from bayesgauge_models.core.arguments import listed

IMPROPER = (FlatRV, HalfFlatRV, ICARRV)
WITH_POINT_MASSES = (CensoredRV, DiracDeltaRV)
HAND_WRITTEN = (CustomDistRV,)
WITHOUT_ITS_CONSTANT = (CARRV,)
COMPOSITE = (SymbolicRandomVariable, CustomDistRV)  # any that could mix masses with a density
_BOUNDING_FUNCTIONS = ("Exp", "Softplus", "Sigmoid", "Pow", "Sqr", "Abs", "Tanh")
_NOT_SMOOTH = (
    *("Switch", "LT", "LE", "GT", "GE", "EQ", "NEQ", "Sign", "Floor", "Ceil", "Trunc", "Mod"),
    *("RoundHalfToEven", "RoundHalfAwayFromZero", "IntDiv", "Abs", "Maximum", "Minimum", "Clip"),
    *("Argmax", "SortOp", "ArgSortOp", "SearchsortedOp"),
)
_LARGEST_SCALE = 10  # elements: the Cholesky factor of four correlated effects
_FEWEST_GROUPS = 3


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


def operation_of(variable: Variable) -> str:
    """The name of what computes it, such as "Exp", whether or not that is done in batches."""
    op = getattr(variable.owner.op, "core_op", variable.owner.op)
    return type(getattr(op, "scalar_op", op)).__name__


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


def possible_scales(model: pm.Model, sizes: Mapping[Variable, int]) -> set[Variable]:
    """Return the small variables that are bounded, or made so by hand, as by ``exp(log_sd)``.

    It only guides an integration, so a wrong guess costs time and never accuracy.
    """
    found = {rv for rv in sizes if model.rvs_to_transforms[rv]}
    for variable in _computed(model):
        is_bounding = operation_of(variable) in _BOUNDING_FUNCTIONS
        if is_bounding and len(free := _reaching(variable, model)) == 1:
            inputs = ancestors([variable], blockers=model.basic_RVs)
            # The inverse link of a regression has data under it, and its weights are no scales.
            if all(_numbers_in(each) <= _LARGEST_SCALE for each in inputs):
                found |= free
    effects = with_random_parameters(model)
    locations = {*transformed_by(model, "zerosum"), *transformed_by(model, "ordered")}
    return {
        rv
        for rv in found & {*sizes}
        if sizes[rv] <= (_FEWEST_GROUPS - 1 if rv.name in effects else _LARGEST_SCALE)
        and rv.name not in locations
    }


def with_jumps(model: pm.Model, variables: Sequence[Variable]) -> list[Variable]:
    """Return those of ``variables`` that may have a jump or a corner, as an indicator has."""

    def is_rough(variable: Variable) -> bool:
        name = operation_of(variable)
        is_rounded = name == "Cast" and not variable.dtype.startswith("float")
        # A switch is smooth if its condition is only of the data.
        deciding = variable.owner.inputs[0] if name == "Switch" else variable
        return (name in _NOT_SMOOTH or is_rounded) and _depends_on_values(deciding, model)

    def steps(variable: Variable) -> Iterator[Variable]:
        found = ancestors([variable], blockers=model.basic_RVs)
        return (each for each in found if each.owner and each not in model.basic_RVs)

    return [each for each in variables if any(map(is_rough, steps(each)))]


def _depends_on_values(variable: Variable, model: pm.Model) -> bool:
    """Whether it depends on a free variable, other than on its shape."""
    shapes = [
        v for v in ancestors([variable]) if v.owner and isinstance(v.owner.op, Shape | Shape_i)
    ]
    return not {*ancestors([variable], blockers=shapes)}.isdisjoint(model.free_RVs)


def has_centred_intercept(model: pm.Model, data: Data) -> bool:
    """Whether a free variable, of any name, is added to a centred design times its weights."""

    def summands(variable: Variable) -> list[Variable]:
        is_sum = variable.owner and operation_of(variable) in ("Add", "DimShuffle", "SpecifyShape")
        return variable.owner.inputs if is_sum else []

    def is_centred(variable: Variable) -> bool:
        if not variable.owner or operation_of(variable) != "Dot":
            return False
        design = variable.owner.inputs[0]
        X = np.asarray(data.get(design, getattr(design, "data", 0)))
        return X.ndim == 2 and bool(np.all(abs(X.mean(axis=0)) <= 1e-9 * X.std(axis=0)))

    sums = (set(walk([each], summands)) for each in _computed(model))
    return any(terms & {*model.free_RVs} and any(map(is_centred, terms)) for terms in sums)


def has_group_effects(model: pm.Model, sizes: Mapping[Variable, int]) -> bool:
    """Whether a vector's prior depends on a scale (centred), or it is combined with one (not)."""
    scales = possible_scales(model, sizes)
    vectors = {rv for rv, size in sizes.items() if size > 1} - scales
    for user in (*model.basic_RVs, *model.potentials):
        for argument in _arguments(user, model) if user in model.basic_RVs else [user]:
            free = _reaching(argument, model)
            if free & scales and (user in vectors or free & vectors):
                return True
    return False


def _arguments(rv: Variable, model: pm.Model) -> Iterator[Variable]:
    """A mixture or a censored variable takes a distribution, whose mean and sd are still apart."""
    for each in rv.owner.inputs:
        if each.owner and isinstance(each.owner.op, MeasurableOp) and each not in model.basic_RVs:
            yield from _arguments(each, model)
        elif not getattr(each, "dtype", "").startswith("int"):  # a size depends on all of them
            yield each


def _reaching(variable: Variable, model: pm.Model) -> set[Variable]:
    """The free variables on which ``variable`` depends directly, and not by way of another."""
    return {*ancestors([variable], blockers=model.basic_RVs)} & {*model.free_RVs}


def _computed(model: pm.Model) -> list[Variable]:
    return [each for each in ancestors([*model.basic_RVs, *model.potentials]) if each.owner]


def _numbers_in(variable: Variable) -> int:
    """How many a constant or ``pm.Data`` holds."""
    if hasattr(variable, "get_value"):
        return np.size(variable.get_value(borrow=True))
    return np.size(getattr(variable, "data", 0))


def layout_of(model: pm.Model, variables: list[Variable], batch: list[np.ndarray]) -> layout.Layout:
    """Label variables by the model's coords. ``batch`` has values of each, with a leading axis."""
    found = []
    for variable, values in zip(variables, batch, strict=True):
        plain = layout.Variable.unlabelled(variable.name, values.shape[1:])
        dims = model.named_vars_to_dims.get(variable.name) or ()
        if len(dims) != len(plain.dims) or None in dims:
            found.append(plain)
            continue
        coords = [model.coords.get(dim) for dim in dims]
        labels = [given or numbers for given, numbers in zip(coords, plain.labels, strict=True)]
        labelled = layout.Variable(variable.name, tuple(dims), tuple(map(tuple, labels)))
        if labelled.shape != plain.shape:
            raise ValueError(
                f"{variable.name!r} has shape {plain.shape}, but the coords of its dims "
                f"{listed(dims)} have shape {labelled.shape}."
            )
        found.append(labelled)
    return layout.Layout(tuple(found))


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


def part_of(model: pm.Model, kept: Collection[Variable]) -> pm.Model:
    """Return a copy whose density has only the terms of these variables and Potentials."""
    part = copy_of(model)
    for register in (part.free_RVs, part.observed_RVs, part.potentials, part.deterministics):
        for variable in [each for each in register if each not in kept]:
            register.remove(variable)
    return part


def is_same_declaration(model: pm.Model, copy: pm.Model) -> bool:
    def identities(register: list[object] | dict[object, object]) -> list[int]:
        values = register.values() if isinstance(register, dict) else ()
        return [id(item) for item in (*register, *values)]

    registers = _registers(copy).items()
    return all(identities(own) == identities(vars(model)[name]) for name, own in registers)


def _registers(model: pm.Model) -> dict[str, list[object] | dict[object, object]]:
    """The lists and dicts in which PyMC keeps a model's variables, coords and initvals."""
    return {name: value for name, value in vars(model).items() if isinstance(value, list | dict)}
