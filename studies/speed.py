"""Speed, always beside a peer in the same run: ``python -m studies.speed [PART ...]``.

The parts are samplers, density, references, growth and waiting. Run it on an idle machine.
The data are read from the folder that BAYESGAUGE_REFERENCE_DATA names.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayesgauge as bg
from studies.reporting import print_table

DATA = Path(os.environ["BAYESGAUGE_REFERENCE_DATA"]).resolve()
COMMAND = [sys.executable, "-m", "bayesgauge"]
PIMA = [DATA / "pima.csv", "--target", "diabetes", "--features", "npreg,glu,bp,skin,bmi,ped,age"]
PROBLEMS = {
    "logregdata": [DATA / "fcml_logregdata.csv", "--target", "t", "--no-intercept"],
    "Pima": [*PIMA, "--standardize"],
    "German credit": [DATA / "german_credit_numeric.csv", "--target", "bad", "--standardize"],
}
METHODS = ("metropolis", "nuts", "nutpie", "nutpie_low_rank", "pymc_sample", "pymc_metropolis")
PLAIN_SCRIPT = f"""
import numpy as np, pandas as pd, pymc as pm
data = pd.read_csv({str(DATA / "pima.csv")!r})
X = data[{PIMA[-1].split(",")}]
with pm.Model():
    w = pm.Normal("w", 0, 3, shape=8)
    z = np.column_stack([np.ones(len(X)), (X - X.mean()) / X.std()]) @ w
    pm.Bernoulli("y", logit_p=z, observed=data["diabetes"])
    pm.sample(quiet=True)
"""
GROWTH_SCRIPT = """
import resource, sys, time, numpy as np, bayesgauge as bg
from studies.speed import logistic, polynomial
build, rows = {"logistic": logistic, "polynomial": polynomial}[sys.argv[1]], int(sys.argv[2])
bg.validate(build(500), max_draws=400, progressbar=False)
started = time.perf_counter()
result = bg.validate(build(rows), random_seed=1, progressbar=False)
print(time.perf_counter() - started, resource.getrusage(0).ru_maxrss / 2**20, *result.table.verdict)
"""


def timed(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def run(*arguments, **environment):
    command, merged = list(map(str, arguments)), os.environ | environment
    return subprocess.run(command, env=merged, capture_output=True, text=True, check=True).stdout


def samplers():
    columns = {}
    for name, problem in PROBLEMS.items():
        flags = ["--prior-var", 9, "--methods", ",".join(METHODS), "--repeats", 5, "--seed", 1]
        runs = pd.DataFrame(
            json.loads(run(*COMMAND, "benchmark", *problem, *flags, "--json"))["runs"]
        )
        cells = {}
        for method, own in runs.groupby("method"):
            passed = own[own["verdict"] == "pass"]
            speed = (passed if len(passed) else own)["ess_per_second"].median()
            cells[method] = f"{speed:,.0f} ({len(passed)})"
        columns[name] = cells
    print_table(["Method", *columns], [[m, *(c[m] for c in columns.values())] for m in METHODS])


def density():
    """The share of bg.metropolis's time, on one core, that evaluating its candidates takes."""
    from bayesgauge.cli.models import build_model
    from bayesgauge.cli.parser import build_parser
    from bayesgauge.threads import ONE_BLAS_THREAD

    for name, problem in PROBLEMS.items():
        flags = ["reference", *map(str, problem), "--prior-var", "9"]
        model = build_model(build_parser().parse_args(flags))
        whole, alone, target = [], [], bg.Target(model)
        for _ in range(7):
            seconds, tree = timed(bg.metropolis, model, cores=1, progressbar=False)
            points = np.resize(
                tree["posterior"]["w"], (tree["posterior"].density_calls, target.ndim)
            )
            whole.append(seconds)
            with ONE_BLAS_THREAD:
                alone.append(timed(target.log_density, points)[0])
        print(f"{name}: {np.median(alone) / np.median(whole):.0%}")


def references():
    from tests.cases import CONJUGATE, LOGISTIC, error_in_sds, model_of, truth

    bg.reference(model_of("challenger"))
    rows = []
    for name in (*CONJUGATE, *LOGISTIC):
        seconds, found = timed(bg.reference, model_of(name))
        case = truth(name)
        errors = (
            error_in_sds(found, case["mean"], case["sd"]),
            abs(found.log_evidence - case["log_evidence"]),
        )
        figures = (f"{value:.0e}" for value in (found.error, *errors))
        rows.append(
            [name, len(found.names), found.method.split(" at ")[0], *figures, f"{seconds:.2f}"]
        )
    header = ["Problem", "Weights", "Method", "Stated bound", "Difference (sd)"]
    print_table([*header, "Difference (log Z)", "Seconds"], rows)


def polynomial(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, rows)
    return bg.PolynomialRegression(
        x, np.sin(2 * x) + rng.normal(size=rows), 5, noise_var=1, prior_var=9
    )


def logistic(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 9))
    return bg.LogisticRegression(X, X.sum(axis=1) / 3 + rng.logistic(size=rows) > 0, prior_var=9)


def growth():
    import pymc as pm

    rows = []
    sizes = {"polynomial": (10**3, 10**6), "logistic": (10**3, 10**4, 10**5)}
    for kind, counts in sizes.items():
        for count in counts:
            seconds, memory, *verdicts = run(
                sys.executable, "-c", GROWTH_SCRIPT, kind, count
            ).split()
            rows.append(
                [
                    kind,
                    f"{count:,}",
                    f"{float(seconds):.1f}",
                    f"{float(memory):.2f}",
                    ", ".join(verdicts),
                ]
            )
    print_table(["Model", "Rows", "Seconds to validate", "Peak GB", "Verdicts"], rows)

    rows, (peer, _) = [], timed(pm.sample, model=polynomial(10**5).to_pymc(), quiet=True)
    for method in (bg.nuts, bg.metropolis, bg.laplace):
        first, second = (timed(method, polynomial(10**5), progressbar=False)[0] for _ in range(2))
        rows.append([method.__name__, *(f"{s:.2f} s ({peer / s:,.0f}x)" for s in (first, second))])
    print_table([f"Against pm.sample, {peer:.0f} s", "First call", "Second call"], rows)


def waiting():
    validate = [*COMMAND, "validate", *PROBLEMS["Pima"], "--prior-var", 9, "--seed", 1]
    reference = [*COMMAND, "reference", "example:cars", "--target", "mpg", "--noise-var", 12]
    rows = []
    with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:

        def seconds(cache, *command):
            flags = {
                "PYTENSOR_FLAGS": f"base_compiledir={cache}",
                "NUMBA_CACHE_DIR": f"{cache}/own",
            }
            return timed(run, *command, **flags)[0]

        for state in ("empty", "warm"):
            peer, own = (
                seconds(theirs, sys.executable, "-c", PLAIN_SCRIPT),
                seconds(ours, *validate),
            )
            rows.append(
                [f"`validate`, {state} cache", f"{own:.1f}", f"{peer:.1f}", f"{own / peer:.2f}"]
            )
        for name, command in (
            ("`--help`", [*COMMAND, "--help"]),
            ("`reference`, conjugate", reference),
        ):
            own = seconds(ours, *command)
            rows.append([name, f"{own:.2f}", f"{peer:.1f}", f"{own / peer:.2f}"])
        before = set(Path(ours).rglob("*"))
        other = ["example:penguins", "--target", "sex", "--features"]
        seconds(ours, *COMMAND, "validate", *other, "species,island,year,body_mass_g,bill_depth_mm")
        added = set(Path(ours).rglob("*")) - before
    print_table(["Command", "Seconds", "Plain script", "Ratio"], rows)
    print(f"Another data set with 8 weights added {len(added)} files to the compile cache.")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("samplers", "density", "references", "growth", "waiting"):
        globals()[part]()
