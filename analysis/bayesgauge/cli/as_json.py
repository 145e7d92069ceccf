"""Results as plain JSON. Numbers that are not finite become null."""

from __future__ import annotations

import json
import math
from typing import Any

import pandas as pd

from bayesgauge.checks.result import Check
from bayesgauge.references.reference import Reference
from bayesgauge_models.base import Model
from bayesgauge_models.regression import Regression


def dumps(value: Any) -> str:
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def of_reference(reference: Reference) -> dict[str, Any]:
    names = (
        "names",
        "mean",
        "sd",
        "cov",
        "log_evidence",
        "error",
        "log_evidence_error",
        "method",
        "notes",
    )
    result = {"reference": {name: getattr(reference, name) for name in names}}
    model = reference.model
    if isinstance(model, Model):
        result["model"] = {"description": str(model), "prior": str(model.prior)}
    if isinstance(model, Regression):
        result["model"] |= {"rows": len(model.y), "positive": getattr(model, "positive", None)}
    return result


def of_check(check: Check) -> dict[str, Any]:
    names = (
        "message",
        "draws_needed",
        "prediction_verdict",
        "prediction_message",
        "log_evidence",
        "evidence_verdict",
        "notes",
    )
    return check._row() | {name: getattr(check, name) for name in names}


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return _plain(value.reset_index().to_dict("records"))
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
