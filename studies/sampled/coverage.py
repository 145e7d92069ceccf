"""Does a sampled reference's bound hold, on large posteriors with exact answers?

The seeds take turns at three sizes of each problem. Give the number of seeds, 20 by default, and
then any names.
"""

import sys
import time

import numpy as np
import pandas as pd

import bayesgauge as bg
from studies.outside import outside_module
from studies.reporting import print_table

SIZES = {
    "weak_groups": (20, 60, 200),
    "local_level": (150, 400, 600),
    "horseshoe": (15, 40, 80),
    "volatility": (150, 300, 500),
    "skewed": (35, 100, 150),
    "bananas": (5, 20, 30),
    "two_peaks": (32, 40, 80),
}


def trial(name, size, seed):
    row = {"name": name}
    try:
        problem = getattr(outside_module("large/problems.py"), name)(size, seed)
    except ValueError:  # its grid does not hold the posterior, so there is no truth
        return None
    model, started = bg.StanModel(problem.stan, problem.data), time.process_time()
    try:
        found = bg.reference(model, var_names=list(problem.mean), method="sampling")
    except bg.UnreliableReferenceError as refusal:
        row["refusal"] = str(refusal)
    else:
        mean, sd = (np.hstack(list(each.values())) for each in (problem.mean, problem.sd))
        row["withheld"] = np.isnan(found.sd).any()
        row["error"] = np.nanmax(np.abs([found.mean - mean, found.sd - sd]) / sd)
        row["of_bound"] = row["error"] / found.error
        row["of_evidence"] = (
            abs(found.log_evidence - problem.log_evidence) / found.log_evidence_error
        )
    row["seconds"] = time.process_time() - started
    print(size, seed, row, file=sys.stderr, flush=True)
    return row


def main():
    seeds, *names = sys.argv[1:] or ["20"]
    cases = [(n, SIZES[n][s % 3], s) for s in range(int(seeds)) for n in names or SIZES]
    columns = ["name", "refusal", "withheld", "error", "of_bound", "of_evidence", "seconds"]
    rows = pd.DataFrame(list(filter(None, (trial(*case) for case in cases))), columns=columns)
    header = ["Problem", "Runs", "Refused", "An sd withheld", "Bound broken", "Largest error"]
    print_table(
        [*header, "With an evidence", "Its bound broken", "Median CPU seconds"],
        [
            [
                *(name, len(group), group.refusal.count(), (group.withheld > 0).sum()),
                *((group.of_bound > 1).sum(), f"{group.error.max():.3f}"),
                group.of_evidence.count(),
                *((group.of_evidence > 1).sum(), f"{group.seconds.median():.0f}"),
            ]
            for name, group in [*rows.groupby("name", sort=False), ("**all**", rows)]
        ],
    )


if __name__ == "__main__":
    main()
