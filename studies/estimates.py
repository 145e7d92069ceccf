"""How often default ``pm.sample`` fits get a decisive verdict on their estimates, and a right one.

    uv run python -m studies.estimates [SEEDS] [FILE.py] [NAME ...]

Without a file it takes the zoo, and holds each verdict against the exact posterior. A file has a
list ``MODELS`` of functions that return a ``pm.Model``; those have no exact answer.
"""

import runpy
import sys
import warnings
from collections import Counter

import numpy as np
import pymc as pm

import bayesgauge as bg

from .reporting import print_table
from .zoo import ZOO

SECONDS_FOR_A_REFERENCE = 60
VERDICTS = ("pass", "fail", "inconclusive")
_EXACT_DRAWS = 2**20  # they place a 5% point to 0.02 percentage points


def exact_verdict(case, exact, fit):
    """The rule as the manual states it, with no code of the library."""
    are_right = []
    for name, many in exact.items():
        own = fit.posterior[name].values.reshape(-1, case.sd[name].size)
        many, mean, sd = many.reshape(len(many), -1), case.mean[name].ravel(), case.sd[name].ravel()
        for i in np.flatnonzero(sd):
            low, q1, median, q3, high = many[:, i]
            x, found, true = own[:, i], (own[:, i].mean(), own[:, i].std()), (mean[i], sd[i])
            if not np.isfinite(sd[i]):
                found = np.median(x), np.ptp(np.quantile(x, [0.25, 0.75])) / 1.349
                true = median, (q3 - q1) / 1.349
            are_right += list(np.abs(np.subtract(found, true)) <= 0.25 * true[1])
            are_right += [0.02 <= share <= 0.1 for share in (np.mean(x < low), np.mean(x > high))]
    return "pass" if all(are_right) else "fail"


def exact_quantiles(case):
    draws = case.from_uniform(np.random.default_rng(0).random((_EXACT_DRAWS, case.dimension)))
    return {name: np.quantile(x, [0.05, 0.25, 0.5, 0.75, 0.95], 0) for name, x in draws.items()}


def run(name, declare, seeds, case=None):
    model, counts = declare(), Counter()
    try:
        truth = bg.reference(model, max_seconds=SECONDS_FOR_A_REFERENCE, progressbar=False)
    except (bg.UnreliableReferenceError, ValueError) as refusal:
        print(f"{name}: no reference. {refusal}", file=sys.stderr)
        return Counter({"no reference": seeds})
    exact = case and exact_quantiles(case)
    for seed in range(seeds):
        fit = pm.sample(model=model, chains=4, cores=1, random_seed=seed, quiet=True)
        check = bg.check(fit, truth)
        found = check.estimate_verdict
        counts[found] += 1
        if case and found != "inconclusive":
            counts["contradicts"] += found != exact_verdict(case, exact, fit)
        if found != "pass":
            print(f"{name}, seed {seed}: {check.message}", file=sys.stderr)
    print(name, dict(counts), file=sys.stderr, flush=True)
    return counts


def main(seeds=2, *names):
    warnings.simplefilter("ignore")
    models = {name: case.declare for name, case in ZOO.items()}
    if is_from_file := bool(names) and names[0].endswith(".py"):
        models = {each.__name__: each for each in runpy.run_path(names[0])["MODELS"]}
    found = {
        name: run(name, models[name], int(seeds), None if is_from_file else ZOO[name])
        for name in names[is_from_file:] or models
    }
    found["**all**"] = sum(found.values(), Counter())
    columns = [*VERDICTS, "no reference", *([] if is_from_file else ["contradicts"])]
    print_table(["Model", *columns], ([n, *(c[k] for k in columns)] for n, c in found.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
