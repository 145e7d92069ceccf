"""Is each reference right within its bounds, or refused?

Give words to run only some problems, and --sampling to have them sampled.
"""

import sys
import time

import numpy as np
import pandas as pd

import bayesgauge as bg
from studies.reporting import method_and_words, on_all_cores, print_table
from studies.stress.problems import PROBLEMS


def name_of(problem):
    given = [*map(str, problem.args), *(f"{key}={x}" for key, x in problem.keywords.items())]
    return f"{problem.func.__name__}({', '.join(given)})"


def trial(case):
    (kind, problem, method), started = case, time.process_time()
    model, var_names, truth = problem()
    row = {"kind": kind, "name": name_of(problem)}
    try:
        found = bg.reference(model, var_names=var_names, method=method, progressbar=False)
    except ValueError as refusal:
        row["refusal"] = str(refusal)
    else:
        # A moment that is withheld, as NaN or infinite, is not a wrong one.
        errors = np.abs([found.mean - truth.mean, found.sd - truth.sd]) / truth.sd
        is_given = np.isfinite(errors)
        error, in_evidence = (
            errors[is_given].max(initial=0),
            found.log_evidence - truth.log_evidence,
        )
        is_broken = error > found.error or abs(in_evidence) > found.log_evidence_error
        row |= {"error": error, "bound": found.error, "in_evidence": in_evidence}
        row |= {"is_broken": is_broken, "is_partial": not is_given.all()}
    print(row, f"{time.process_time() - started:.0f} s", file=sys.stderr, flush=True)
    return row


def main():
    method, words = method_and_words()
    cases = [(kind, each, method) for kind, problems in PROBLEMS.items() for each in problems]
    cases = [c for c in cases if any(word in name_of(c[1]) for word in words or [""])]
    columns = ["kind", "refusal", "error", "bound", "is_broken", "is_partial"]
    rows = pd.DataFrame(on_all_cores(trial, cases), columns=columns)
    header = ["Kind", "Problems", "Refused", "Some moments withheld", "Bound broken"]
    print_table(
        [*header, "Largest error", "Median bound"],
        [
            [
                *(kind, len(group), group.refusal.count()),
                *(int(group[column].sum()) for column in ("is_partial", "is_broken")),
                *(f"{x:.0e}" for x in (group.error.max(), group.bound.median())),
            ]
            for kind, group in [*rows.groupby("kind", sort=False), ("**all**", rows)]
        ],
    )


if __name__ == "__main__":
    main()
