"""Does a multilevel reference's stated error hold? Random problems against dense grids."""

import sys
import time

import numpy as np
import pandas as pd

import bayesgauge as bg
from studies.multilevel.problems import FAMILIES, problem
from studies.reporting import on_all_cores, print_table


def trial(case):
    started = time.process_time()
    form, made = problem(*case)
    row = {"family": case[0], "number": case[1], "form": form}
    try:
        found = bg.reference(made.model, var_names=made.var_names)
    except bg.UnreliableReferenceError as refusal:
        row["refusal"] = str(refusal)
    else:
        truth = made.truth()
        error = (np.abs([found.mean - truth.mean, found.sd - truth.sd]) / truth.sd).max()
        in_evidence = abs(found.log_evidence - truth.log_evidence)
        row |= {
            "error": error,
            "bound": found.error,
            "holds": error <= found.error and in_evidence <= found.log_evidence_error,
            "is_sampled": found.method.startswith("importance"),
            "own_error": truth.error,
        }
    print(row, f"{time.process_time() - started:.0f} s", file=sys.stderr, flush=True)
    return row


def main():
    cases = [(family, n) for family, (*_, count) in FAMILIES.items() for n in range(count)]
    rows = pd.DataFrame(on_all_cores(trial, sorted(cases, key=lambda case: case[1])))
    header = ["Family", "Problems", "Answered", "By sampling", "Bound held", "Largest error"]
    print_table(
        [*header, "Median bound", "Largest bound"],
        [
            [
                *(family, len(group), group.error.count()),
                *(int(group[column].sum()) for column in ("is_sampled", "holds")),
                *(f"{x:.0e}" for x in (group.error.max(), group.bound.median(), group.bound.max())),
            ]
            for family, group in [*rows.groupby("family", sort=False), ("**all**", rows)]
        ],
    )
    print(f"The grids' own error is at most {rows.own_error.max():.0e}.")


if __name__ == "__main__":
    main()
