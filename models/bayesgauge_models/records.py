"""A built-in regression as it is stored: its data and its resolved prior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgauge_models.components.noise import ExponentialSd, InverseGamma
from bayesgauge_models.core.snapshot import Record
from bayesgauge_models.regression import Regression
from bayesgauge_models.tables.coding import Coding
from bayesgauge_models.tables.rows import CodedTable

# These keys are part of the file format, whatever the classes come to be called.
_NOISES = {"inverse_gamma": InverseGamma, "exponential_sd": ExponentialSd}


def regression_record(model: Regression, stored_type: str) -> Record:
    import xarray as xr

    prior, coding, noise = model.prior, model.coding, model.prior.noise
    facts: dict[str, object] = {
        "type": stored_type,
        "target": model.target,
        "columns": coding.columns,
        "levels": dict(coding.levels),
        "intercept": coding.intercept,
        "formula": getattr(coding, "formula", None),
        "formula_rows": getattr(coding, "fitted_rows", None),
        "prior_form": prior.form,
        "noise": noise,
        "preparation": model.preparation,
    }
    for name, kind in _NOISES.items():
        if isinstance(noise, kind):
            facts["noise"] = {"type": name, **vars(noise)}
    # A category is stored as the position of its level.
    columns = [
        column.cat.codes if name in coding.levels else column
        for name, column in model.table.items()
    ]
    features = np.column_stack([np.empty((len(model.y), 0)), *columns])
    groups = {
        "observed_data": xr.Dataset({"y": ("row", model.y)}),
        "constant_data": xr.Dataset(
            {"X": (("row", "column"), features)}, {"column": np.array(coding.columns, str)}
        ),
        "prior_parameters": xr.Dataset(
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
    return Record(facts, groups)


def restore_regression[R: Regression](build: Callable[..., R], record: Record) -> R:
    """Build the model of the stored data under any prior, then give it the stored one."""
    facts, groups = record
    levels = {name: tuple(values) for name, values in facts["levels"].items()}
    coding = Coding(tuple(facts["columns"]), levels, facts["intercept"])
    table = pd.DataFrame(groups["constant_data"]["X"].values, columns=list(coding.columns))
    for name, values in levels.items():
        table[name] = pd.Categorical.from_codes(table[name].astype(int), values)
    if facts["formula"] is not None:
        from bayesgauge_models.tables.formulas import FormulaCoding

        coding = FormulaCoding.of(facts["formula"], coding, table[: facts["formula_rows"]])
    y = pd.Series(groups["observed_data"]["y"].values, name=facts["target"])
    model = build(CodedTable(table, coding), y, prior_var=1.0)

    stored, noise = groups["prior_parameters"], facts["noise"]
    if isinstance(noise, dict):
        noise = _NOISES[noise["type"]](**{key: noise[key] for key in noise if key != "type"})
    prior = replace(
        model.prior,
        labels=tuple(stored["coef"].values.tolist()),
        basis=replace(
            model.prior.basis, center=stored["center"].values, scale=stored["scale"].values
        ),
        form=facts["prior_form"],
        location=stored["location"].values,
        root=stored["root"].values,
        noise=noise,
    )
    return model.evolve(prior=prior, preparation=tuple(facts.get("preparation", ())))
