"""The adapter for a Bambi model: its own PyMC model, with the variables that its fit reports.

Bambi samples the intercept of centred predictors, and the offsets of group effects. Its fit then
reports the intercept on the data's scale, and the effects themselves.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import cloudpickle
import pymc as pm
import pytensor.tensor as pt

from bayesgauge.targets.frontends.pymc_model import PyMCSnapshot
from bayesgauge.targets.frontends.pymc_support.compiling import using_pytensor
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.capabilities import HasFacts
from bayesgauge_models.core.snapshot import Snapshot

if TYPE_CHECKING:
    import bambi as bmb
    import xarray as xr

_CENTRED, _OFFSET = "_centered", "_offset"
# Bambi makes a new PyMC model whenever it builds, and compiled code is kept for each.
_restated: WeakKeyDictionary[pm.Model, pm.Model] = WeakKeyDictionary()


class BambiSnapshot(PyMCSnapshot, HasFacts):
    def __init__(self, model: bmb.Model) -> None:
        with using_pytensor():
            if not model.built:
                model.build()
            if (inner := model.backend.model) not in _restated:
                _restated[inner] = _with_reported_intercepts(model)
                _sort_auxiliaries(_restated[inner], model)
        restated = _restated[inner]
        computed = [variable.name for variable in restated.deterministics]
        stand_ins = {n + suffix: n for n in computed for suffix in (_CENTRED, _OFFSET)}
        free = [rv.name for rv in restated.free_RVs]
        super().__init__(restated, stand_ins={n: stand_ins[n] for n in free if n in stand_ins})
        self._bambi, self._description = model, _described(model)

    def __reduce__(self) -> tuple[Callable[..., Snapshot], tuple[object, ...]]:
        """A Bambi model holds every variable of its caller, so its PyMC model goes in its place."""
        return _without_bambi, (self.to_pymc(), self.stand_ins, self._description)

    @property
    def source(self) -> bmb.Model:
        return self._bambi

    def describe(self) -> list[str]:
        return [self._description[0], *self.preparation, self._description[1]]

    def facts(self) -> dict[str, object]:
        return {"description": self._description[0], "prior": self._description[1]}

    def require_own_draws(self, tree: xr.DataTree) -> None:
        posterior = tree.children.get("posterior", tree)
        attrs, names = posterior.attrs, posterior.data_vars
        is_by_sampler = attrs.get("inference_library", "bayesgauge") != "bayesgauge"
        unknown = [v for k, v in self.stand_ins.items() if k.endswith(_CENTRED) and k not in names]
        if is_by_sampler and unknown and attrs.get("modeling_interface") != "bambi":
            raise ValueError(
                f"These draws are not from Bambi's fit, so their {listed(unknown)} may be that of "
                "centred predictors. Judge model.fit(), or judge them against model.backend.model."
            )


def _without_bambi(model: pm.Model, stand_ins: dict[str, str], description: list[str]) -> Snapshot:
    loaded = object.__new__(BambiSnapshot)
    PyMCSnapshot.__init__(loaded, model, stand_ins=stand_ins)
    loaded._bambi, loaded._description = model, description
    return loaded


def _with_reported_intercepts(model: bmb.Model) -> pm.Model:
    """Return a copy of its PyMC model, with a Deterministic for each intercept of the fit."""
    copy = cloudpickle.loads(cloudpickle.dumps(model.backend.model))
    for built in model.backend.distributional_components.values():
        if (X := built.design_matrix_without_intercept) is None:
            continue
        terms = built.component
        name, *slopes = (
            t.alias or t.name for t in (terms.intercept_term, *terms.common_terms.values())
        )
        centred, dims = copy[name], copy.named_vars_to_dims.get(name)
        _rename(copy, centred, name + _CENTRED)
        weights = pt.concatenate([copy[each].reshape((-1, *centred.shape)) for each in slopes])
        pm.Deterministic(name, centred - X.mean(axis=0) @ weights, model=copy, dims=dims)
    return copy


def _sort_auxiliaries(copy: pm.Model, model: bmb.Model) -> None:
    """Bambi takes ``nu``, ``sigma`` and the like from a set, whose order varies by process."""
    names = sorted(part.alias or name for name, part in model.marginal_parameters.items())
    copy.free_RVs.sort(key=lambda rv: names.index(rv.name) if rv.name in names else len(names))


def _rename(model: pm.Model, rv: pt.TensorVariable, name: str) -> None:
    value = model.rvs_to_values[rv]
    for register in (model.named_vars, model.named_vars_to_dims):
        if rv.name in register:
            register[name] = register.pop(rv.name)
    value.name, rv.name = name + value.name.removeprefix(rv.name), name


def _described(model: bmb.Model) -> list[str]:
    formulas = "; ".join(model.formula.get_all_formulas())
    lines: list[str] = []
    for line in map(str.strip, str(model).splitlines()):
        is_continued = lines and lines[-1].count("(") > lines[-1].count(")")  # by a long array
        lines.append(f"{lines.pop()} {line}" if is_continued else line)
    priors = [line for line in lines if " ~ " in line and "(" in line]
    priors = [line for line in priors if not any(f in line for f in formulas.split("; "))]
    rows = len(model.response_term.data)
    return [
        f"Bambi model of {rows:,} rows: {formulas}, in the {model.family.name} family.",
        f"Prior: {'; '.join(priors)}.",
    ]
