"""Saving and loading results of every kind. docs/files.md has the format."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from typing import Any

import pandas as pd
import xarray as xr

from bayesgauge.benchmarks.result import Benchmark
from bayesgauge.checks.result import Check
from bayesgauge.checks.validation import Validation
from bayesgauge.comparison.result import Comparison, known_sensitivity
from bayesgauge.comparison.sensitivity import Sensitivity
from bayesgauge.references.reference import Reference
from bayesgauge.storage.models import StoredModel, store_model
from bayesgauge.storage.references import (
    POINTS_ALONE,
    POINTS_IN_A_RESULT,
    as_hashable,
    restore_reference,
    store_reference,
)
from bayesgauge.support import netcdf
from bayesgauge.support.netcdf import Facts, Groups, from_table, from_tree, to_table
from bayesgauge_models.core.snapshot import Record, stored_name

_ONLY_FIT = "fit"
_CHECK_FACTS = (
    *("verdict", "tolerance", "bias_detected", "divergences", "draw_count", "draws_needed"),
    *("prediction_verdict", "prediction_message", "log_evidence", "evidence_verdict"),
)
# Files before version 3 lack these.
_ESTIMATE_FACTS = ("estimate_verdict", "estimate_tolerance", "conclusion", "cause", "remedy")
_VALIDATION_FACTS = ("seconds", "reference_seconds", "random_seed", "versions")
_BENCHMARK_FACTS = ("tolerance", "random_seed", "versions")
_CHECK_TABLES = ("table", "diagnostics", "prediction_table", "estimates", "estimate_details")


def save(result: object, path: str | PathLike[str]) -> None:
    if isinstance(result, Reference):
        netcdf.write(path, "reference", *_store_truth(result, POINTS_ALONE))
    elif isinstance(result, Check):
        facts, groups = _store_truth(result.reference, POINTS_IN_A_RESULT)
        facts["check"], own = _store_check(result, _ONLY_FIT)
        netcdf.write(path, "check", facts, groups | own)
    elif isinstance(result, Validation):
        netcdf.write(path, "validation", *_store_validation(result))
    elif isinstance(result, Comparison):
        netcdf.write(path, "comparison", *_store_comparison(result))
    else:
        assert isinstance(result, Benchmark)
        netcdf.write(path, "benchmark", *_store_benchmark(result))


def load(path: str | PathLike[str]) -> Any:
    """Open a ``Reference``, ``Check``, ``Validation``, ``Comparison`` or ``Benchmark``.

    Nothing is sampled, and nothing in the file is run.

    >>> bg.validate(bg.BetaBinomial(6, 9), "laplace", progressbar=False).save("coin.nc")
    >>> bg.load("coin.nc")["laplace"].draws.posterior["p"].dims
    ('chain', 'draw')
    """
    kind, facts, tree = netcdf.read(path)
    readers = {
        "reference": _truth,
        "check": lambda facts, tree: _check(_ONLY_FIT, facts["check"], tree, _truth(facts, tree)),
        "validation": _validation,
        "comparison": _comparison,
        "benchmark": _benchmark,
    }
    try:
        return readers[kind](facts, tree)
    except KeyError as missing:
        raise ValueError(
            f"{path} is damaged, or is not a whole result: it lacks {missing}."
        ) from None


def _store_truth(
    reference: Reference, points: int, record: Record | None = None
) -> tuple[Facts, Groups]:
    of_model, groups = store_model(record or reference.stored_record(), "")
    facts, own = store_reference(reference, points)
    return {"model": of_model, "reference": facts}, groups | own


def _truth(facts: Facts, tree: xr.DataTree) -> Reference:
    return restore_reference(facts["reference"], tree, StoredModel(facts["model"], tree))


def _store_check(check: Check, name: str) -> tuple[Facts, Groups]:
    facts = {fact: getattr(check, fact) for fact in (*_CHECK_FACTS, *_ESTIMATE_FACTS, "notes")}
    groups = {} if check.draws is None else from_tree(f"methods/{stored_name(name)}", check.draws)
    for table in _CHECK_TABLES:
        if (values := getattr(check, table)) is not None and len(values):
            groups[f"checks/{stored_name(name)}/{table}"] = from_table(values)
    return facts | {"message": check.sampler_message}, groups


def _store_validation(result: Validation) -> tuple[Facts, Groups]:
    facts, groups = _store_truth(result.reference, POINTS_IN_A_RESULT, result.record_model())
    groups["verdicts"] = from_table(result.table.astype({"divergences": float}))
    methods = {}
    for name, check in result.items():
        methods[name], own = _store_check(check, name)
        groups |= own
    facts |= {fact: getattr(result, fact) for fact in (*_VALIDATION_FACTS, "fits")}
    return facts | {"methods": methods}, groups


def _validation(facts: Facts, tree: xr.DataTree) -> Validation:
    model, reference = StoredModel(facts["model"], tree), _truth(facts, tree)
    checks = {name: _check(name, own, tree, reference) for name, own in facts["methods"].items()}
    found = {fact: facts[fact] for fact in _VALIDATION_FACTS}
    found |= {"record_model": model.record, "fits": tuple(facts.get("fits", ()))}
    return Validation(model.source, reference, checks, **found)


def _check(name: str, facts: Facts, tree: xr.DataTree, reference: Reference) -> Check:
    found = {fact: facts[fact] for fact in _CHECK_FACTS}
    found |= {fact: facts[fact] for fact in _ESTIMATE_FACTS if fact in facts}
    found["sampler_message"] = facts["message"]
    if facts["verdict"] != "error":
        found["draws"] = netcdf.detached(tree[f"methods/{stored_name(name)}"])
        stored = tree[f"checks/{stored_name(name)}"].children
        found |= {table: to_table(stored[table]) for table in _CHECK_TABLES if table in stored}
    return Check(reference=reference, notes=tuple(facts["notes"]), **found)


def _store_comparison(result: Comparison) -> tuple[Facts, Groups]:
    models, groups = [], {"table": from_table(result.table.rename(index=str))}
    for position, (name, record) in enumerate(result.record_models.items()):
        facts, own = store_model(record(), f"models/{position}")
        models.append([name, facts])
        groups |= own
    stored: Facts = {"models": models, "notes": result.notes, "versions": result.versions}
    if found := known_sensitivity(result):
        names = list(result.models)
        stored["sensitivity"] = {
            "scales": found.log_evidence.index.tolist(),
            "log_evidence": found.log_evidence.to_numpy().tolist(),
            "flips": [[at, *map(names.index, pair)] for at, *pair in found.flips.to_numpy(object)],
            "priors": found.priors,
            "methods": found.methods.to_numpy().tolist(),
        }
        if len(found.estimates):
            groups["sensitivity"] = from_table(found.estimates)
    return stored, groups


def _comparison(facts: Facts, tree: xr.DataTree) -> Comparison:
    names = as_hashable([name for name, _ in facts["models"]])
    models = [StoredModel(own, tree[f"models/{i}"]) for i, (_, own) in enumerate(facts["models"])]
    table = to_table(tree["table"])
    table.index = pd.Index(names, name=table.index.name, tupleize_cols=False)
    sources = {name: model.source for name, model in zip(names, models, strict=True)}
    records = {name: model.record for name, model in zip(names, models, strict=True)}
    found = (
        [_sensitivity(facts["sensitivity"], tree, table.index)] if "sensitivity" in facts else []
    )
    return Comparison(table, sources, tuple(facts["notes"]), facts["versions"], records, {}, found)


def _sensitivity(facts: Facts, tree: xr.DataTree, models: pd.Index) -> Sensitivity:
    scales, names = pd.Index(facts["scales"], name="scale"), models.tolist()
    flips = [(scale, names[before], names[after]) for scale, before, after in facts["flips"]]
    return Sensitivity(
        pd.DataFrame(facts["log_evidence"], scales, names),
        pd.DataFrame(flips, columns=["scale", "from", "to"]),
        tuple(facts.get("priors", ())),
        to_table(tree["sensitivity"]) if "sensitivity" in tree.children else pd.DataFrame(),
        pd.DataFrame(facts["methods"], scales, names) if facts.get("methods") else pd.DataFrame(),
        str(models.name),
    )


def _store_benchmark(result: Benchmark) -> tuple[Facts, Groups]:
    groups = {"runs": from_table(result.runs), "curves": from_table(result.curves)}
    models = {}
    for name, record in result.record_models.items():
        models[name], own = store_model(record(), f"problems/{stored_name(name)}")
        groups |= own
    for key, draws in result.draws.items():
        groups |= from_tree(_draws_path(key), draws)
    facts = {fact: getattr(result, fact) for fact in (*_BENCHMARK_FACTS, "descriptions")}
    return facts | {"models": models, "draws": list(result.draws)}, groups


def _benchmark(facts: Facts, tree: xr.DataTree) -> Benchmark:
    models = {
        name: StoredModel(own, tree[f"problems/{stored_name(name)}"])
        for name, own in facts["models"].items()
    }
    return Benchmark(
        runs=to_table(tree["runs"]),
        curves=to_table(tree["curves"]),
        draws={tuple(key): netcdf.detached(tree[_draws_path(key)]) for key in facts["draws"]},
        models={name: model.source for name, model in models.items()},
        record_models={name: model.record for name, model in models.items()},
        descriptions=facts.get("descriptions", {}),
        **{fact: facts[fact] for fact in _BENCHMARK_FACTS},
    )


def _draws_path(key: Iterable[object]) -> str:
    return "/".join(["draws", *map(stored_name, key)])
