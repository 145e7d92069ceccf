"""A reference for each Stan program of posteriordb, and the verdict on Stan's default run.

    python -m studies.posteriordb FOLDER [PART_OF_A_NAME ...] [--load-only]

It needs the outside data: set BAYESGAUGE_REFERENCE_DATA. Each posterior's result is written to
FOLDER when it is finished, so the same command resumes. Delete a file to have it done again.
"""

import argparse
import gzip
import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import stanli
from scipy import stats

import bayesgauge as bg
from bayesgauge.targets.adapters import density_for_references
from studies.reporting import print_table

SECONDS = 300
# posteriordb's summaries are of 10,000 nearly independent draws.
DRAWS, FALSE_ALARM = 10_000, 0.001


def load(root, entry):
    program = root / "models" / f"{entry['model']}.stan"
    data = json.loads(gzip.decompress((root / "data" / f"{entry['data']}.json.gz").read_bytes()))
    return program, data, bg.StanModel(program, data)


def evaluates(model):
    """Whether it has a gradient at its start, and finds that point again from its parameters."""
    density = density_for_references(model)
    values, gradients = density.gradient_code().evaluate(density.start[None])
    again = density.to_positions(density.to_parameters(density.start))
    return np.isfinite(values + gradients).all() and np.allclose(again, density.start, atol=1e-8)


def wanted_variables(name, entry, model):
    """The parameters, and what else the published summary or a centred twin has."""
    published = {element.partition("[")[0] for element in entry["mean_and_sd"] or ()}
    extra = [v for v in model.derived.names if v in published or "noncentered" in name]
    return [*model.layout.columns, *extra]


def against_published(truth, published):
    """The largest gap in a mean or sd, as a share of the two stated errors together.

    Draws have an sd even where the posterior has none, and those are left out.
    """
    at = [truth.names.index(name) for name in published]
    at = [index for index in at if np.isfinite(truth.sd[index])]
    mean, sd = np.array([published[truth.names[index]] for index in at]).T
    drawn = truth.parts.draws(DRAWS, np.random.default_rng(0))[:, at]
    of_sd = np.sqrt(stats.kurtosis(drawn, fisher=False) - 1) / 2
    noise = stats.norm.isf(FALSE_ALARM / (4 * len(at))) / np.sqrt(DRAWS)
    gaps = abs(np.array([truth.mean[at] - mean, truth.sd[at] - sd])) / sd
    return float((gaps / (truth.error + noise * np.array([np.ones(len(at)), of_sd]))).max())


def default_run(program, data, truth):
    """Stan's NUTS with its defaults, as stanli runs it."""
    fit = stanli.Model(program, data).sample(refresh=0)
    values = np.concatenate([fit.sampler_stats, fit.draws()], axis=-1)
    chains = [pd.DataFrame(c, columns=[*stanli.SAMPLER_COLUMNS, *fit.names]) for c in values]
    check = bg.check(chains, truth)
    return {name: getattr(check, name) for name in ("verdict", "estimate_verdict", "divergences")}


def study(root, name, entry):
    program, data, model = load(root, entry)
    result = {"size": len(model.unconstrained_names)}
    started, cpu = time.perf_counter(), time.process_time()
    try:
        names = wanted_variables(name, entry, model)
        truth = bg.reference(model, var_names=names, max_seconds=SECONDS)
    except ValueError as refusal:
        truth, result["refusal"] = None, str(refusal)
    result |= {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}
    if truth is None:
        return result
    moments = dict(zip(truth.names, np.column_stack([truth.mean, truth.sd]).tolist(), strict=True))
    result |= {"method": truth.method, "error": truth.error, "moments": moments}
    if entry["mean_and_sd"]:
        result["gap"] = against_published(truth, entry["mean_and_sd"])
        result["no_sd"] = sum(not np.isfinite(moments[name][1]) for name in entry["mean_and_sd"])
    try:
        return result | default_run(program, data, truth)
    except (ValueError, RuntimeError) as error:
        return result | {"verdict": f"error: {error}"}


def twins(results):
    """Yield each centred form, with its largest gap from the other as a share of their errors."""
    served = {name: result for name, result in results.items() if "moments" in result}
    for name, first in served.items():
        if name.endswith("_centered") and (second := served.get(name[:-8] + "noncentered")):
            shared = [element for element in first["moments"] if element in second["moments"]]
            ours, theirs = (np.array([r["moments"][e] for e in shared]) for r in (first, second))
            gap = np.nanmax(abs(ours - theirs) / ours[:, 1:]) / (first["error"] + second["error"])
            yield name, len(shared), f"{gap:.2f}"


def report(results):
    columns = ["size", "method", "error", "seconds", "cpu_seconds", "gap", "no_sd"]
    columns += ["verdict", "estimate_verdict", "divergences"]

    def cell(value):
        return f"{value:.3g}" if isinstance(value, float) else value

    rows = ([name, *(cell(r.get(c, "")) for c in columns)] for name, r in results.items())
    print_table(["Posterior", *columns], rows)
    refused = {name: result["refusal"] for name, result in results.items() if "refusal" in result}
    print_table(["Refused", "Cause"], refused.items())
    print_table(["Centred and not", "Shared parameters", "Gap over the errors"], twins(results))
    in_time = sum("error" in r and r["seconds"] <= SECONDS for r in results.values())
    gaps = [result["gap"] for result in results.values() if "gap" in result]
    print(f"{in_time} of {len(results)} have a reference within {SECONDS} s.")
    print(f"{sum(gap <= 1 for gap in gaps)} of {len(gaps)} agree with the published draws.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "names", nargs="*", help="only the posteriors whose names hold one of these"
    )
    parser.add_argument("--load-only", action="store_true", help="only see that each evaluates")
    options = parser.parse_args()
    root = Path(os.environ["BAYESGAUGE_REFERENCE_DATA"]) / "posteriordb"
    entries = json.loads((root / "posteriors.json").read_text())
    entries = {n: e for n, e in entries.items() if any(part in n for part in options.names or [""])}
    if options.load_only:
        failed = [name for name, entry in entries.items() if not evaluates(load(root, entry)[2])]
        print(f"{len(entries) - len(failed)} of {len(entries)} load and evaluate.", *failed)
        return
    options.folder.mkdir(parents=True, exist_ok=True)
    results = {}
    for name, entry in entries.items():
        if not (path := options.folder / f"{name}.json").exists():
            path.write_text(json.dumps(study(root, name, entry)))
        results[name] = json.loads(path.read_text())
    report(results)


if __name__ == "__main__":
    main()
