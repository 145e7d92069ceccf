"""Error and time on textbook multilevel models, centred and not.

It needs the outside data: set BAYESGAUGE_REFERENCE_DATA. Give names to run only those cases,
and --sampling to have them sampled.
"""

import json
import os
import time
from pathlib import Path

import numpy as np

import bayesgauge as bg
from bayesgauge.targets.adapters import density_for_references, snapshot
from studies.multilevel.nested import grouseticks
from studies.multilevel.problems import gaussian_process
from studies.multilevel.truths import Truth
from studies.outside import outside_module
from studies.reporting import method_and_words, print_table


def _published(name):
    folder = Path(os.environ["BAYESGAUGE_REFERENCE_DATA"]) / "multilevel"
    [case] = [c for c in json.loads((folder / "truth.json").read_text()) if c["name"] == name]
    return case, folder


def outside_case(name, centred):
    """Return the model, the variables that its truth is of, and that truth."""
    case, folder = _published(name)
    declare = outside_module("multilevel/declare.py")
    truth = Truth(case["log_evidence"], *np.array([case["mean"], case["sd"]]), case["error_sd"])
    return declare.declare(case, folder, centred), declare.variable_names(case), truth


def compile_terms(model, var_names):
    """Both kinds of machine code are made on first use, and kept with the model's graph."""
    model = snapshot(model)
    density = density_for_references(model, tuple(n for n in var_names if n in model.derived.names))
    terms, at = density.terms(), density.start[None].copy()
    owners = np.zeros(terms.count, dtype=int)
    terms.sums(at, owners, 1)
    terms.gradients(at, owners, np.ones((1, 1)))


def row(name, method):
    errors, bounds, seconds = [], [], []
    # The published truth of this case is too coarse to put our bound to the test.
    finer = grouseticks(*_published(name)) if name == "grouseticks" else None
    for centred in (True, False):
        if name == "Gaussian process":
            made = gaussian_process(centred)
            model, var_names, truth = made.model, made.var_names, made.truth()
        else:
            model, var_names, truth = outside_case(name, centred)
        truth = finer or truth
        if method == "auto":
            compile_terms(model, var_names)
        started = time.perf_counter()
        found = bg.reference(model, var_names=var_names, method=method)
        seconds.append(f"{time.perf_counter() - started:.0f}")
        errors.append(truth.distance(found))
        bounds.append(found.error)
    figures = (f"{x:.1e}" for x in (max(errors), truth.error, bounds[np.argmax(errors)]))
    return name, len(truth.mean), *figures, " and ".join(seconds)


def main():
    method, names = method_and_words()
    names = names or [
        *("eight_schools", "radon_mn", "cbpp", "epil", "sleepstudy", "penicillin", "ohio"),
        *("radon_all", "grouseticks", "Gaussian process"),
    ]
    header = ["Case", "Parameters", "Difference", "Truth's own error", "Bound", "Seconds"]
    print_table(header, (row(name, method) for name in names))


if __name__ == "__main__":
    main()
