"""Time and memory of a sampled reference at 1,000 and 10,000 parameters, each in a new process."""

import time

import numpy as np
import pymc as pm
from scipy import special, stats

import bayesgauge as bg
from studies.reporting import in_a_new_process, peak_gigabytes, print_table


def one_way(size):
    """Centred groups of one row with unit noise, and the exact mean and sd of each parameter."""
    y = np.random.default_rng(size).normal(0, np.sqrt(2), size - 1)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0, pm.HalfNormal("tau"), shape=len(y)), 1, observed=y)
    tau = np.linspace(0.6, 1.4, 801)[:, None]
    log_weights = stats.norm.logpdf(y, 0, np.hypot(1, tau)).sum(axis=1) - tau[:, 0] ** 2 / 2
    weights, share = special.softmax(log_weights), tau**2 / (1 + tau**2)
    mean = weights @ np.hstack([tau, share * y])
    square = weights @ np.hstack([tau**2, share + (share * y) ** 2])
    return model, mean, np.sqrt(square - mean**2)


def measure(size):
    (model, mean, sd), started = one_way(size), time.process_time()
    found = bg.reference(model, method="sampling")
    error = np.max(np.abs([found.mean - mean, found.sd - sd]) / sd)
    cost = f"{time.process_time() - started:.0f}", f"{peak_gigabytes():.1f}"
    return f"{size:,}", f"{error:.3f}", f"{found.error:.3f}", *cost


def main():
    rows = (in_a_new_process(measure, size) for size in (1_000, 10_000))
    print_table(["Parameters", "Largest error", "Bound", "CPU seconds", "Peak GB"], rows)


if __name__ == "__main__":
    main()
