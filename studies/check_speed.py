"""The CPU time of a check, beside that of the default fit of 4 x 1,000 draws which it judges.

A reference makes its weighted points when they are first needed, whether for its own table or for
a check, so they are timed apart. Each size has a new process, and the fit's compiling is counted.
"""

import time

import numpy as np
import pymc as pm

import bayesgauge as bg
from studies.reporting import in_a_new_process, print_table

SIZES = (10, 41, 302)


def one_way(size):
    """Centred groups of five rows, with a shared mean and sd."""
    rng, group = np.random.default_rng(size), np.repeat(np.arange(size - 2), 5)
    y = 1 + rng.standard_normal(size - 2)[group] + rng.standard_normal(len(group))
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2), shape=size - 2)
        pm.Normal("y", theta[group], 1, observed=y)
    return model


def timed(call):
    started = time.process_time()
    return call(), time.process_time() - started


def measure(size):
    model = one_way(size)
    fit, fitting = timed(lambda: pm.sample(model=model, chains=4, random_seed=1, quiet=True))
    truth = bg.reference(model)
    calls = [lambda: truth.table, *[lambda: bg.check(fit, truth)] * 2]
    seconds = [timed(call)[1] for call in calls]
    return size, f"{fitting:.1f}", *(f"{each:.2f} ({each / fitting:.0%})" for each in seconds)


def main():
    header = ["Parameters", "Fit (CPU s)", "The reference's points", "First check", "Later checks"]
    print_table(header, (in_a_new_process(measure, size) for size in SIZES))


if __name__ == "__main__":
    main()
