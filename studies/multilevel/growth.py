"""Time and memory at 200 and 2,000 groups of five rows. Each case has a process to itself."""

import time

import numpy as np
import pymc as pm

import bayesgauge as bg
from studies.reporting import in_a_new_process, peak_gigabytes, print_table


def many_groups(family, count):
    rng, group = np.random.default_rng(count), np.repeat(np.arange(count), 5)
    x = rng.normal(size=len(group))
    true = 0.5 + 0.3 * x + 0.6 * rng.normal(size=count)[group]
    with pm.Model() as model:
        w, sd = pm.Normal("w", 0, 2, shape=2), pm.HalfNormal("sd", 1)
        linear = w[0] + w[1] * x + sd * pm.Normal("z", shape=count)[group]
        if family == "Normal":
            pm.Normal("y", linear, pm.HalfNormal("noise", 2), observed=rng.normal(true))
        else:
            pm.Poisson("y", pm.math.exp(linear), observed=rng.poisson(np.exp(true)))
    return model


def measure(family, count):
    model = many_groups(family, count)
    bg.reference(model)  # compiles
    started = time.perf_counter()
    found = bg.reference(model)
    seconds = time.perf_counter() - started
    return family, f"{count:,}", f"{found.error:.0e}", f"{seconds:.0f}", f"{peak_gigabytes():.2f}"


def main():
    cases = [(family, count) for family in ("Normal", "Poisson") for count in (200, 2000)]
    rows = [in_a_new_process(measure, *case) for case in cases]
    print_table(["Outcome", "Groups", "Bound", "Seconds", "Peak GB"], rows)


if __name__ == "__main__":
    main()
