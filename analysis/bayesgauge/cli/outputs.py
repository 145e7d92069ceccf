"""What a command prints and writes."""

from __future__ import annotations

import json
import math
import os
from argparse import Namespace
from pathlib import Path

import pandas as pd

from bayesgauge.checks.readers import reworded
from bayesgauge.checks.result import Check, summary_row
from bayesgauge.cli.models import is_script
from bayesgauge.references.reference import Reference
from bayesgauge.support.atomic import require_writable
from bayesgauge_models.core.capabilities import HasFacts

type Facts = dict[str, object]

_OF_A_REFERENCE = (
    *("names", "mean", "sd", "cov", "log_evidence"),
    *("error", "log_evidence_error", "method", "notes"),
)
_OF_A_CHECK = (
    *("message", "estimates", "error_bound", "draws_needed"),
    *("prediction_verdict", "prediction_message", "log_evidence", "evidence_verdict", "notes"),
)


def require_free_paths(options: Namespace) -> None:
    """Refuse an output that cannot be written or would overwrite a file in use, before the work."""
    given = vars(options)
    named = [given.get(flag) for flag in ("file", "data", "at", "reference")]
    named += [*given.get("methods", ()), *given.get("files_of_draws", ())]
    inputs = [name.rpartition(":")[0] if is_script(name) else name for name in named if name]
    in_use = {Path(name): "the input file" for name in inputs if os.path.isfile(name)}
    if out := given.get("out"):
        in_use |= dict.fromkeys([Path(out), *Path(out).glob("run-*.nc")], "the --out path")
    for flag in filter(given.get, ("save", "html")):
        path = require_writable(given[flag])
        for other, role in in_use.items():
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise ValueError(f"--{flag} {path} is {role} {other}. Write it somewhere else.")
        in_use[path] = f"the --{flag} file"


def facts_of(result: object, *names: str) -> Facts:
    return {name: getattr(result, name) for name in names}


def of_reference(reference: Reference) -> Facts:
    model = reference.parts.model
    of_model = model.facts() if isinstance(model, HasFacts) else {}
    facts: Facts = {"reference": facts_of(reference, *_OF_A_REFERENCE)}
    return facts | {"model": of_model} if of_model else facts


def of_check(check: Check) -> Facts:
    return summary_row(check) | facts_of(check, *_OF_A_CHECK)


def as_json(facts: Facts) -> str:
    """Numbers that are not finite become null."""
    return json.dumps(_plain(facts), indent=2, allow_nan=False)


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
