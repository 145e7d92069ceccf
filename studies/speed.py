"""Speed, always beside a peer in the same run: ``python -m studies.speed [PART ...]``.

The parts are samplers, references, scans, growth and waiting. Run it on an idle machine.
The data are read from the folder that BAYESGAUGE_REFERENCE_DATA names.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import nutpie
import pymc as pm
import pytensor

import bayesgauge as bg
from bayesgauge.cli.models import build_model
from bayesgauge.cli.parser import build_parser
from bayesgauge.methods.nuts import sample_with_nutpie
from bayesgauge.methods.runs import Run
from studies.reporting import print_table

DATA = Path(os.environ["BAYESGAUGE_REFERENCE_DATA"]).resolve()
COMMAND = [sys.executable, "-m", "bayesgauge"]
PIMA = [DATA / "pima.csv", "--target", "diabetes", "--features", "npreg,glu,bp,skin,bmi,ped,age"]
PROBLEMS = {
    "logregdata": [DATA / "fcml_logregdata.csv", "--target", "t", "--no-intercept"],
    "Pima": [*PIMA, "--standardize"],
    "German credit": [DATA / "german_credit_numeric.csv", "--target", "bad", "--standardize"],
}
METHODS = ("metropolis", "nuts", "nutpie", "nutpie_low_rank")
REPEATS = 15  # the quickest runs last a twentieth of a second, so their times are noisy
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
SCAN_SCRIPT = """
import sys, time, bayesgauge as bg
from studies import speed
model, started = getattr(speed, sys.argv[1])(), time.process_time()
error = bg.reference(model).error
print(f"{time.process_time() - started:.0f} {error:.0e}")
"""


def timed(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def run(*arguments, **environment):
    command, merged = list(map(str, arguments)), os.environ | environment
    return subprocess.run(command, env=merged, capture_output=True, text=True, check=True).stdout


def model_of(problem):
    flags = ["reference", *map(str, PROBLEMS[problem]), "--prior-var", "9"]
    return build_model(build_parser().parse_args(flags))


def nutpie_on_our_density(model):
    """nutpie as it comes, given the declaration that our methods run on."""
    density = bg.Target(model).density
    compiled = nutpie.compile_pymc_model(density.in_pymc())

    def sample(target, *, draws, chains, random_seed):
        run = Run.of(density, draws, chains, random_seed)
        return run.tree(density, sample_with_nutpie(compiled, run)["posterior"]["v"].values)

    return sample


def samplers():
    columns = {}
    for name in PROBLEMS:
        model = model_of(name)
        methods = {method: method for method in METHODS}
        methods["nutpie, on our density"] = nutpie_on_our_density(model)
        runs = bg.benchmark({name: model}, methods, repeats=REPEATS, random_seed=1).runs
        speeds, cells = {}, {}
        for method, own in runs.groupby("method", sort=False):
            passed = own[own["verdict"] == "pass"]
            speeds[method] = (passed if len(passed) else own)["ess_per_second"].median()
            cells[method] = f"{speeds[method]:,.0f} ({len(passed)})"
        peer = max(speeds["nutpie"], speeds["nutpie_low_rank"])
        for ours in ("metropolis", "nuts"):
            cells[f"`{ours}` over the better nutpie"] = f"{speeds[ours] / peer:.1f}×"
        columns[name] = cells
    print_table(["Method", *columns], [[m, *(c[m] for c in columns.values())] for m in cells])


def scans():
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for name in ("arma", "garch"):
            flags = {"PYTENSOR_FLAGS": f"base_compiledir={cache}/{name}"}
            cold, warm = (run(sys.executable, "-c", SCAN_SCRIPT, name, **flags) for _ in range(2))
            rows.append([name.upper(), cold.split()[0], *warm.split()])
    print_table(["Model", "CPU seconds, empty cache", "Warm cache", "Stated bound"], rows)


def references():
    from tests import cases

    bg.reference(cases.model_of("challenger"))
    rows = []
    for name in (*cases.CONJUGATE, *cases.LOGISTIC):
        seconds, found = timed(bg.reference, cases.model_of(name))
        case = cases.truth(name)
        errors = (
            cases.error_in_sds(found, case["mean"], case["sd"]),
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


def series():
    rng, y = np.random.default_rng(0), np.zeros(200)
    for t in range(1, len(y)):
        y[t] = 0.2 + 0.6 * y[t - 1] + np.sqrt(0.4 + 0.4 * y[t - 1] ** 2 / 2) * rng.normal()
    return y


def arma():
    def error(before, now, last, mu, phi, theta):
        return now - mu - phi * before - theta * last

    y = pytensor.tensor.constant(series())
    with pm.Model() as model:
        weights = [pm.Normal(name, 0, sd) for name, sd in (("mu", 10), ("phi", 2), ("theta", 2))]
        errors = pytensor.scan(
            error, [y[:-1], y[1:]], [np.zeros(())], weights, return_updates=False
        )
        pm.Potential("y", pm.logp(pm.Normal.dist(0, pm.HalfCauchy("sigma", 2.5)), errors).sum())
    return model


def garch():
    def variance(before, last, mu, omega, alpha, beta):
        return omega + alpha * (before - mu) ** 2 + beta * last

    y = pytensor.tensor.constant(series())
    with pm.Model() as model:
        mu, omega = pm.Normal("mu", 0, 10), pm.HalfNormal("omega", 2)
        given = [mu, omega, pm.Uniform("alpha", 0, 1), pm.Uniform("beta", 0, 1)]
        variances = pytensor.scan(variance, [y[:-1]], [np.ones(())], given, return_updates=False)
        pm.Normal("y", mu, variances**0.5, observed=y.data[1:])
    return model


def growth():
    rows = []
    sizes = {"polynomial": (10**3, 10**6), "logistic": (10**3, 10**4, 10**5)}
    for kind, counts in sizes.items():
        for count in counts:
            seconds, memory, *verdicts = run(
                sys.executable, "-c", GROWTH_SCRIPT, kind, count
            ).split()
            figures = f"{float(seconds):.1f}", f"{float(memory):.2f}", ", ".join(verdicts)
            rows.append([kind, f"{count:,}", *figures])
    print_table(["Model", "Rows", "Seconds to validate", "Peak GB", "Verdicts"], rows)
    pm.sample(model=logistic(500).to_pymc(), quiet=True)
    peer, _ = timed(pm.sample, model=logistic(10**5).to_pymc(), quiet=True)
    print(f"One pm.sample of the last takes {peer:.0f} s: a ratio of {float(seconds) / peer:.2f}.")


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
    for part in sys.argv[1:] or ("samplers", "references", "scans", "growth", "waiting"):
        globals()[part]()
