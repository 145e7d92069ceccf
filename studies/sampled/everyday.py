"""What a reference of an everyday model costs, beside one default ``pm.sample`` of it.

Each is timed in a new process with an empty PyTensor cache, so both compile the model. Give names
to run only those models.
"""

import os
import sys
import tempfile
import time

import numpy as np
import pymc as pm

import bayesgauge as bg
from studies.outside import outside_module
from studies.reporting import in_a_new_process, print_table


def cpu_seconds():
    """PyMC's own samplers run in child processes."""
    return time.process_time() + os.times().children_user + os.times().children_system


def timed(name, is_reference):
    model, started = getattr(outside_module("everyday.py"), name)(), cpu_seconds()
    if not is_reference:
        pm.sample(model=model, random_seed=1, progressbar=False, quiet=True)
        return cpu_seconds() - started
    found = bg.reference(model)
    return len(found.names), found.method.split(":")[0], found.error, cpu_seconds() - started


def cold(name, is_reference):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder}"
        return in_a_new_process(timed, name, is_reference)


def main():
    ratios = []

    def row(name):
        (size, method, error, ours), theirs = cold(name, True), cold(name, False)
        ratios.append(ours / theirs)
        return (
            name,
            size,
            method,
            f"{error:.2g}",
            f"{ours:.0f}",
            f"{theirs:.0f}",
            f"{ratios[-1]:.1f}",
        )

    names = sys.argv[1:] or [each.__name__ for each in outside_module("everyday.py").MODELS]
    header = ["Model", "Parameters", "Method", "Bound", "CPU seconds", "Of `pm.sample`", "Ratio"]
    print_table(header, map(row, names))
    print(f"The median ratio is {np.median(ratios):.2f}.")


if __name__ == "__main__":
    main()
