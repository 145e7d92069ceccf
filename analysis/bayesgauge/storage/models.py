"""Built-in models as data and a resolved prior. A PyMC model is code, so only its data are kept."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesgauge.storage.netcdf import Groups, group_name
from bayesgauge_models.arguments import read_only
from bayesgauge_models.basis import Basis, ColumnBasis, PowerBasis
from bayesgauge_models.coin import BetaBinomial
from bayesgauge_models.linear import LinearRegression
from bayesgauge_models.logistic import LogisticRegression
from bayesgauge_models.noise import ExponentialSd, InverseGamma
from bayesgauge_models.polynomial import PolynomialRegression
from bayesgauge_models.prior import Prior
from bayesgauge_models.regression import Regression
from bayesgauge_models.tables.coding import Coding
from bayesgauge_models.tables.labels import Classes

# These keys are part of the file format, whatever the classes come to be called.
_REGRESSIONS: dict[str, type[Regression]] = {
    "polynomial": PolynomialRegression,
    "linear": LinearRegression,
    "logistic": LogisticRegression,
}
_NOISES = {"inverse_gamma": InverseGamma, "exponential_sd": ExponentialSd}


def store_model(model: Any, prefix: str) -> tuple[dict[str, Any], Groups]:
    if isinstance(model, BetaBinomial):
        counts = {"heads": model.heads, "tosses": model.tosses}
        facts = {"type": "coin", **counts, **asdict(model.prior)}
        return facts, {f"{prefix}/observed_data": xr.Dataset(counts)}
    if isinstance(model, Regression):
        return _store_regression(model, prefix)
    observed = {}
    for rv in getattr(model, "observed_RVs", ()):
        values, name = np.asarray(model.rvs_to_values[rv].eval()), group_name(rv.name)
        observed[name] = ([f"{name}_dim_{axis}" for axis in range(values.ndim)], values)
    text = model.str_repr() if hasattr(model, "str_repr") else model
    return {"type": "pymc", "text": text}, {f"{prefix}/observed_data": xr.Dataset(observed)}


def restore_model(facts: dict[str, Any], group: xr.DataTree) -> Any:
    """A PyMC model comes back as its description."""
    if facts["type"] == "pymc":
        return facts["text"]
    if facts["type"] == "coin":
        return BetaBinomial(
            facts["heads"], facts["tosses"], alpha=facts["alpha"], beta=facts["beta"]
        )
    return _restore_regression(facts, group)


def _store_regression(model: Regression, prefix: str) -> tuple[dict[str, Any], Groups]:
    prior, coding, noise = model.prior, model._coding, model.prior.noise
    facts: dict[str, Any] = {
        "type": next(name for name, kind in _REGRESSIONS.items() if isinstance(model, kind)),
        "target": model.target,
        "columns": coding.columns,
        "levels": dict(coding.levels),
        "intercept": coding.intercept,
        "formula": getattr(coding, "formula", None),
        "formula_rows": getattr(coding, "fitted_rows", None),
        "prior_form": prior.form,
        "noise": noise,
    }
    for name, kind in _NOISES.items():
        if isinstance(noise, kind):
            facts["noise"] = {"type": name, **vars(noise)}
    observed = {"y": ("row", model.y)}
    if isinstance(model, LogisticRegression):
        facts |= {"link": model.link, "classes": model._classes and asdict(model._classes)}
        observed["trials"] = ("row", model.trials)
    # A category is stored as the position of its level.
    columns = [
        column.cat.codes if name in coding.levels else column
        for name, column in model._table.items()
    ]
    features = np.column_stack([np.empty((len(model.y), 0)), *columns])
    return facts, {
        f"{prefix}/observed_data": xr.Dataset(observed),
        f"{prefix}/constant_data": xr.Dataset(
            {"X": (("row", "column"), features)}, {"column": np.array(coding.columns, str)}
        ),
        f"{prefix}/prior_parameters": xr.Dataset(
            {
                "mean": ("coef", prior.mean),
                "sd": ("coef", prior.sd),
                "location": ("coef", prior.location),
                "root": (("coef", "coef_bis"), prior.root),
                "center": ("feature", prior.basis.center),
                "scale": ("feature", prior.basis.scale),
            },
            {"coef": list(prior.labels)},
            {"description": str(prior)},
        ),
    }


def _restore_regression(facts: dict[str, Any], group: Any) -> Regression:
    levels = {name: tuple(values) for name, values in facts["levels"].items()}
    coding = Coding(tuple(facts["columns"]), levels, facts["intercept"])
    observed, stored = group["observed_data"], group["prior_parameters"]
    table = pd.DataFrame(group["constant_data"]["X"].values, columns=list(coding.columns))
    for name, values in levels.items():
        table[name] = pd.Categorical.from_codes(table[name].astype(int), values)
    if facts["formula"] is not None:
        from bayesgauge_models.tables.formulas import FormulaCoding

        coding = FormulaCoding.of(facts["formula"], coding, table[: facts["formula_rows"]])

    labels = tuple(stored["coef"].values.tolist())
    fields = {"target": facts["target"], "y": read_only(np.array(observed["y"]))}
    standardisation = stored["center"].values, stored["scale"].values
    basis: Basis = ColumnBasis(*standardisation, coding.intercept)
    if facts["type"] == "polynomial":
        fields["degree"] = len(labels) - 1
        basis = PowerBasis(*standardisation, len(labels) - 1)
    if facts["type"] == "logistic":
        fields |= {"link": facts["link"], "trials": read_only(np.array(observed["trials"]))}
        fields["_classes"] = facts["classes"] and Classes(**facts["classes"])
    noise = facts["noise"]
    if isinstance(noise, dict):
        noise = _NOISES[noise["type"]](**{key: noise[key] for key in noise if key != "type"})
    prior = Prior(
        labels, basis, facts["prior_form"], stored["location"].values, stored["root"].values, noise
    )
    model = object.__new__(_REGRESSIONS[facts["type"]])
    model._assign(_coding=coding, _table=table, prior=prior, **fields)
    return model
