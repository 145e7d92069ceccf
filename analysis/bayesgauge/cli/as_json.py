"""Results as plain JSON. Numbers that are not finite become null."""

from __future__ import annotations

import json
import math

import pandas as pd

from bayesgauge.checks.readers import reworded
from bayesgauge.checks.result import Check, summary_row
from bayesgauge.references.reference import Reference


def dumps(value: object) -> str:
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def of_reference(reference: Reference) -> dict[str, object]:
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
    result: dict[str, object] = {"reference": {name: getattr(reference, name) for name in names}}
    if facts := reference.parts.model and reference.parts.model.facts():
        result["model"] = facts
    return result


def of_check(check: Check) -> dict[str, object]:
    names = (
        "message",
        "estimates",
        "error_bound",
        "draws_needed",
        "prediction_verdict",
        "prediction_message",
        "log_evidence",
        "evidence_verdict",
        "notes",
    )
    return summary_row(check) | {name: getattr(check, name) for name in names}


def _plain(value: object) -> object:
    if isinstance(value, pd.DataFrame):
        return _plain(value.reset_index().to_dict("records"))
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str):
        return reworded(value, "command line")
    return None if isinstance(value, float) and not math.isfinite(value) else value
