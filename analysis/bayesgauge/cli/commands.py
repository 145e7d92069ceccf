"""One function for each command."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import bayesgauge as bg
from bayesgauge.checks.matching import reference_for
from bayesgauge.checks.readers import sections_for
from bayesgauge.checks.result import overall_verdict
from bayesgauge.cli.models import Source, build_model, from_script, is_script
from bayesgauge.cli.outputs import as_json, facts_of, of_check, of_reference, require_free_paths
from bayesgauge.cli.renaming import under_model_names
from bayesgauge.cli.tables import match_column, read_table
from bayesgauge.draws.reading import as_tree
from bayesgauge.support.display import as_text
from bayesgauge.support.extras import require_extra
from bayesgauge.targets.adapters import snapshot
from bayesgauge_models.core.capabilities import HasGuards
from bayesgauge_models.core.snapshot import Snapshot
from bayesgauge_models.regression import Regression

NOT_ALL_PASSED = 1


class Outcome(NamedTuple):
    results: list[Any]  # all are printed, and the first is the one to save
    facts: dict[str, object]  # for --json
    all_passed: bool = True


def run(options: Namespace) -> int:
    """Return the exit status."""
    require_free_paths(options)
    if options.command == "explore":
        from bayesgauge.cli.explore import explore  # only this one waits for matplotlib

        explore(options)
        return 0
    if options.command == "benchmark" and options.list:
        print("\n".join(f"{name:18}{text}" for name, text in bg.benchmark_problems().items()))
        return 0
    commands = {f.__name__: f for f in (check, reference, validate, compare, benchmark, report)}
    # Standard output is for the result, so whatever a user's script prints goes beside it.
    with redirect_stdout(sys.stderr):
        results, facts, all_passed = commands[options.command](options)
    sections = [section for each in results for section in sections_for(each, "command line")]
    try:
        print(as_json(facts) if options.json else as_text(sections), flush=True)
    finally:  # a closed pipe must not cost the files
        if options.save:
            results[0].save(options.save)
        if options.html:
            results[0].to_html(options.html)
    return NOT_ALL_PASSED if options.strict and not all_passed else 0


def check(options: Namespace) -> Outcome:
    model = snapshot(build_model(options))
    # A fault in the draws should show before the wait for the truth.
    own_names = [*model.layout.columns, *model.derived.names]
    draws = as_tree(options.files_of_draws, model.layout, own_names)
    if isinstance(model, HasGuards):
        model.require_own_draws(draws)
    truth = _truth(options, model)
    draws = under_model_names(draws, truth.parts.layout, options.variables, options.noise_sd)
    result = bg.check(draws, truth, **_judging(options, model))
    facts = of_reference(truth) | of_check(result)
    return Outcome([result], facts, overall_verdict(result) == "pass")


def reference(options: Namespace) -> Outcome:
    result = _truth(options, snapshot(build_model(options)))
    return Outcome([result], of_reference(result))


def validate(options: Namespace) -> Outcome:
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
    checks = {name: of_check(check) for name, check in result.items()}
    facts = {"methods": checks, "seed": result.random_seed, "versions": result.versions}
    all_passed = all(overall_verdict(check) == "pass" for check in result.values())
    return Outcome([result], of_reference(result.reference) | facts, all_passed)


def compare(options: Namespace) -> Outcome:
    result = _comparison(options)
    facts = facts_of(result, "best", "near_ties", "notes") | {"models": result.table}
    if not options.sensitivity:
        return Outcome([result], facts)
    found = result.sensitivity()
    facts |= {"sensitivity": found.table, "flips": found.flips.to_dict("records")}
    return Outcome([result, found], facts)


def benchmark(options: Namespace) -> Outcome:
    from bayesgauge.benchmarks.problems import stan_programs

    problems: dict[str, Any] = {name: name for name in options.problems or ()}
    if options.file is not None and os.path.isdir(options.file):
        problems |= stan_programs(Path(options.file))
    elif options.file is not None:
        problems[Path(options.file).name] = build_model(options)
    with ExitStack() as stack:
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
    facts = facts_of(result, "table", "runs", "versions") | {"seed": result.random_seed}
    return Outcome([result], facts, (result.runs["verdict"] == "pass").all())


def report(options: Namespace) -> Outcome:
    if isinstance(result := bg.load(options.file), bg.Reference) and options.html:
        raise ValueError(
            f"{options.file} holds a reference alone, which has no page. Leave --html out, or "
            "judge some draws against it with: bayesgauge check --reference."
        )
    return Outcome([result], {})


def _comparison(options: Namespace) -> bg.Comparison:
    source = Source(options, options.formula or [], options.features or [None])
    if len(source.feature_sets) > 1 and options.degrees is None:
        return bg.compare(source.models())
    is_logistic = options.degrees is None and source.kind() == "logistic"
    is_stated = options.formula or source.is_for_bambi or options.model in ("logistic", "linear")
    if is_stated or is_logistic:
        raise ValueError(
            "There is only one model. Give --features or --formula once for each model, or "
            "--degrees to compare polynomials."
        )
    settings = source.settings("polynomial")
    degrees = _degrees(options.degrees or f"0-{settings.pop('degree', 8)}")
    if "degree" in settings or len(source.feature_sets) > 1:
        raise ValueError("--degrees takes one set of --features, and no --degree.")
    return bg.select_degree(source.only_feature(), source.table[source.target], degrees, **settings)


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
    tolerances = facts_of(options, "tolerance", "estimate_tolerance", "probability_tolerance")
    return tolerances | {"at": at}


def _degrees(text: str) -> list[int]:
    degrees: list[int] = []
    for part in text.split(","):
        first, _, last = part.partition("-")
        if not (first.strip().isdigit() and (last or first).strip().isdigit()):
            raise ValueError(f"--degrees must look like 0-8 or 1,2,5; got {text!r}.")
        degrees += range(int(first), int(last or first) + 1)[:100]
    return degrees
