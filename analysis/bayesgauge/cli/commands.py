"""One function for each command. Each returns the exit status."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

import bayesgauge as bg
from bayesgauge.checks.matching import reference_for
from bayesgauge.checks.readers import sections_for
from bayesgauge.checks.result import overall_verdict
from bayesgauge.cli import as_json
from bayesgauge.cli.models import Source, build_model, from_script, is_script
from bayesgauge.cli.tables import match_column, read_table
from bayesgauge.support.atomic import require_writable
from bayesgauge.support.display import as_text
from bayesgauge.support.extras import require_extra
from bayesgauge.targets.adapters import snapshot
from bayesgauge_models.core.snapshot import Snapshot
from bayesgauge_models.regression import Regression

NOT_ALL_PASSED = 1


def validate(options: Namespace) -> int:
    _check_outputs(options)
    # Standard output is for the result, so whatever a user's script prints goes beside it.
    with redirect_stdout(sys.stderr):
        model, methods = snapshot(build_model(options)), _methods(options.methods)
        is_default = (options.reference, options.accuracy, options.max_seconds) == (None,) * 3
        result = bg.validate(
            model,
            methods,
            reference=None if is_default else _truth(options, model),
            var_names=options.var_names,
            max_draws=options.max_draws,
            random_seed=options.seed,
            **_judging(options, model),
        )
    checks = {name: as_json.of_check(check) for name, check in result.items()}
    facts = {"methods": checks, "seed": result.random_seed, "versions": result.versions}
    _output(result, as_json.of_reference(result.reference) | facts, options)
    return _status(options, all(overall_verdict(check) == "pass" for check in result.values()))


def reference(options: Namespace) -> int:
    _check_outputs(options)
    with redirect_stdout(sys.stderr):
        result = _truth(options, snapshot(build_model(options)))
    _output(result, as_json.of_reference(result), options)
    return 0


def check(options: Namespace) -> int:
    from bayesgauge.cli.renaming import under_model_names
    from bayesgauge.draws.reading import as_tree

    _check_outputs(options)
    with redirect_stdout(sys.stderr):
        model = snapshot(build_model(options))
        # A fault in the draws should show before the wait for the truth.
        draws = as_tree(options.draws, model.layout, [*model.layout.columns, *model.derived_names])
        model.require_own_log_density(draws)
        truth = _truth(options, model)
    draws = under_model_names(draws, truth.parts.layout, options.variables, options.noise_sd)
    result = bg.check(draws, truth, **_judging(options, model))
    _output(result, as_json.of_reference(truth) | as_json.of_check(result), options)
    return _status(options, overall_verdict(result) == "pass")


def compare(options: Namespace) -> int:
    _check_outputs(options)
    source = Source(options, options.formula or [], options.features or [None])
    if len(source.feature_sets) > 1 and options.degrees is None:
        result = bg.compare(source.models())
    elif (
        options.formula
        or source.is_for_bambi
        or options.model in ("logistic", "linear")
        or (options.degrees is None and source.kind() == "logistic")
    ):
        raise ValueError(
            "There is only one model. Give --features or --formula once for each model, or "
            "--degrees to compare polynomials."
        )
    else:
        settings = source.settings("polynomial")
        degrees = _degrees(options.degrees or f"0-{settings.pop('degree', 8)}")
        if "degree" in settings or len(source.feature_sets) > 1:
            raise ValueError("--degrees takes one set of --features, and no --degree.")
        result = bg.select_degree(
            source.only_feature(), source.table[source.target], degrees, **settings
        )
    facts = {
        "best": result.best,
        "near_ties": result.near_ties,
        "models": result.table,
        "notes": result.notes,
    }
    if options.sensitivity:
        sensitivity = result.sensitivity()
        facts |= {"sensitivity": sensitivity.table, "flips": sensitivity.flips.to_dict("records")}
    _output(result, facts, options)
    if options.sensitivity and not options.json:
        print(f"\n{sensitivity!r}")
    return 0


def benchmark(options: Namespace) -> int:
    if options.list:
        print("\n".join(f"{name:18}{text}" for name, text in bg.benchmark_problems().items()))
        return 0
    from bayesgauge.benchmarks.problems import stan_programs

    _check_outputs(options)
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))
        problems: dict[str, Any] = {name: name for name in options.problems or ()}
        if options.file is not None and os.path.isdir(options.file):
            problems |= stan_programs(Path(options.file))
        elif options.file is not None:
            problems[Path(options.file).name] = build_model(options)
        executor = None
        if options.scheduler is not None:
            client = require_extra("distributed", "dask").Client(options.scheduler, timeout=10)
            executor = stack.enter_context(client).get_executor(pure=False)
        result = bg.benchmark(
            problems or None,
            _methods(options.methods),
            repeats=options.repeats,
            draws=options.draws,
            tolerance=options.tolerance,
            timeout=options.timeout,
            executor=executor,
            out=options.out,
            random_seed=options.seed,
        )
    facts = {
        "table": result.table,
        "runs": result.runs,
        "seed": result.random_seed,
        "versions": result.versions,
    }
    _output(result, facts, options)
    return _status(options, (result.runs["verdict"] == "pass").all())


def report(options: Namespace) -> int:
    _check_outputs(options)
    _output(bg.load(options.file), {}, options)
    return 0


def explore(options: Namespace) -> int:
    from bayesgauge.cli.explore import run

    _check_outputs(options)
    run(options)
    return 0


def _truth(options: Namespace, model: Snapshot) -> bg.Reference:
    limit = {} if options.max_seconds is None else {"max_seconds": options.max_seconds}
    given = model if options.reference is None else reference_for(model, _loaded(options.reference))
    return bg.reference(given, var_names=options.var_names, accuracy=options.accuracy, **limit)


def _loaded(path: str) -> bg.Reference:
    if not isinstance(found := getattr(saved := bg.load(path), "reference", saved), bg.Reference):
        raise ValueError(f"{path} holds no reference. Write one with: bayesgauge reference --save.")
    return found


def _methods(names: list[str]) -> dict[str, Any]:
    return {
        name.rpartition(":")[2]: from_script(name) if is_script(name) else name for name in names
    }


def _judging(options: Namespace, model: object) -> dict[str, Any]:
    at = None
    if options.at is not None:
        if options.standardize or not isinstance(model, Regression):
            raise ValueError("--at needs a built-in regression in the file's own units.")
        columns = model.coding.columns
        at = read_table(options.at, next(iter(columns), None), options, columns)
        at = at.rename(columns=lambda name: match_column(name, columns))
    return {
        "tolerance": options.tolerance,
        "estimate_tolerance": options.estimate_tolerance,
        "at": at,
        "probability_tolerance": options.probability_tolerance,
    }


def _degrees(text: str) -> list[int]:
    degrees: list[int] = []
    for part in text.split(","):
        first, _, last = part.partition("-")
        if not (first.strip().isdigit() and (last or first).strip().isdigit()):
            raise ValueError(f"--degrees must look like 0-8 or 1,2,5; got {text!r}.")
        degrees += range(int(first), int(last or first) + 1)[:100]
    return degrees


def _check_outputs(options: Namespace) -> None:
    """Refuse an output that cannot be written or would overwrite a file in use, before the work."""
    given = vars(options)
    saved = given["draws"] if options.command == "check" else ()
    names = filter(
        None,
        [
            options.file,
            *map(given.get, ("data", "at", "reference")),
            *given.get("methods", ()),
            *saved,
        ],
    )
    inputs = [name.rpartition(":")[0] if is_script(name) else name for name in names]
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


def _output(result: Any, facts: Mapping[str, object], options: Namespace) -> None:
    is_json = getattr(options, "json", False)
    print(as_json.dumps(facts) if is_json else as_text(sections_for(result, "command line")))
    sys.stdout.flush()
    if getattr(options, "save", None):
        result.save(options.save)
    if getattr(options, "html", None):
        result.to_html(options.html)


def _status(options: Namespace, all_passed: bool) -> int:
    return NOT_ALL_PASSED if options.strict and not all_passed else 0
