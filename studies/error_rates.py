"""How often the verdict is wrong, on chains whose law is known exactly.

A Gaussian AR(1) series is mapped through the posterior's quantile function. Every draw then has
exactly the posterior's law, whatever the autocorrelation.
"""

import itertools
import sys
from functools import cache

import numpy as np
import pandas as pd
from scipy import signal, special

import bayesgauge as bg
from studies.reporting import on_all_cores, print_table, rate

AUTOCORRELATIONS = (-0.5, 0.0, 0.5, 0.9, 0.99)
DRAWS = (250, 1000, 4000)
# Each target, and its number of runs for each autocorrelation and length.
TARGETS = {
    "normal, 1 parameter": 50,
    "skewed beta, 1 parameter": 60,
    "normal, 3 parameters": 40,
    "skewed normal-inverse-gamma, 3 parameters": 50,
    "normal, 10 parameters": 16,
    "normal, 60 parameters": 4,
}


@cache
def reference(target):
    if "beta" in target:
        return bg.reference(bg.BetaBinomial(0, 30))
    size, rng = int(target.split()[-2]), np.random.default_rng(0)
    if "gamma" in target:
        noise = bg.InverseGamma(3, 2)
        X, y = rng.normal(size=(12, 1)), rng.normal(size=12)
        return bg.reference(bg.LinearRegression(X, y, noise_var=noise, relative_prior_var=4))
    X, y = rng.normal(size=(100, size)) + 0.5, rng.normal(size=100)
    return bg.reference(bg.LinearRegression(X, y, noise_var=1, prior_var=4, intercept=False))


def normal_chains(autocorrelation, shape, rng):
    shocks = rng.standard_normal(shape)
    shocks[:, 1:] *= np.sqrt(1 - autocorrelation**2)
    return signal.lfilter([1], [1, -autocorrelation], shocks, axis=1)


def posterior_chains(truth, z):
    return (
        truth.model.closed_form()
        .from_uniform(special.ndtr(z).reshape(-1, z.shape[-1]))
        .reshape(z.shape)
    )


def correct_run(case):
    target, autocorrelation, draws, seed = case
    truth, rng = reference(target), np.random.default_rng(seed)
    z = normal_chains(autocorrelation, (4, draws, len(truth.names)), rng)
    check = bg.check(posterior_chains(truth, z), truth)
    return check.verdict, check.bias_detected


def borderline_run(case):
    """The largest true error is exactly the tolerance of 0.1."""
    fault, autocorrelation, draws, seed = case
    truth, rng = reference("normal, 1 parameter"), np.random.default_rng(seed)
    z = normal_chains(autocorrelation, (4, draws, 1), rng)
    if fault == "mean shifted":
        z = z + 0.1
    elif fault == "spread too small":
        z = z * np.sqrt(1 - 0.1 * np.sqrt(2))
    else:  # Draws just inside the 5% point are moved just outside it: only that share changes.
        edge, moved = special.ndtri([0.05, 0.05 + 0.1 * np.sqrt(0.05 * 0.95)])
        z = np.where((edge < z) & (z < moved), 2 * edge - z, z)
    return bg.check(posterior_chains(truth, z), truth).verdict


def many_products_run(case):
    """With 4,950 products, most are only screened. One correlation is then off by the tolerance."""
    autocorrelation, draws, seed = case
    truth = independent_normals(100)
    z = normal_chains(autocorrelation, (4, draws, 100), np.random.default_rng(seed))
    correct = bg.check(z, truth)
    z[..., 70] = 0.1 * z[..., 30] + np.sqrt(1 - 0.1**2) * z[..., 70]
    off = bg.check(z, truth).verdict
    return (
        correct.verdict == "pass",
        correct.verdict == "fail",
        correct.bias_detected,
        off == "pass",
    )


@cache
def independent_normals(size):
    zeros = np.zeros((1, size))
    return bg.reference(bg.LinearRegression(zeros, [0], intercept=False, noise_var=1, prior_var=1))


def many_products_cases(runs=40):
    settings = itertools.product([(0.0, 250), (0.0, 2500), (0.5, 4000), (0.9, 1000)], range(runs))
    return [(*setting, seed) for seed, (setting, _) in enumerate(settings)]


def correct_cases(share=1.0):
    settings = [
        (target, autocorrelation, draws)
        for target, runs in TARGETS.items()
        for autocorrelation, draws in itertools.product(AUTOCORRELATIONS, DRAWS)
        for _ in range(int(runs * share))
    ]
    return [(*setting, seed) for seed, setting in enumerate(settings)]


def borderline_cases(runs=250):
    faults = ("mean shifted", "spread too small", "one tail too heavy")
    settings = itertools.product(faults, (-0.5, 0.0, 0.5, 0.9), (1000, 5000), range(runs))
    return [(*setting[:3], seed) for seed, setting in enumerate(settings)]


def main(share=1.0):
    cases = correct_cases(share)
    runs = pd.DataFrame(cases, columns=["target", "autocorrelation", "draws", "seed"])
    runs[["verdict", "bias"]] = on_all_cores(correct_run, cases)
    groups = [
        *runs.groupby("target", sort=False),
        *((f"autocorrelation {value}", rows) for value, rows in runs.groupby("autocorrelation")),
        ("**all**", runs),
    ]
    print_table(
        ["Correct chains", "Runs", "`pass`", "`fail`", "`bias_detected`"],
        [
            [
                name,
                len(rows),
                sum(rows.verdict == "pass"),
                rate(rows.verdict == "fail"),
                rate(rows.bias),
            ]
            for name, rows in groups
        ],
    )
    cases = borderline_cases(round(250 * share))
    runs = pd.DataFrame(cases, columns=["fault", "autocorrelation", "draws", "seed"])
    runs["verdict"] = on_all_cores(borderline_run, cases)
    print_table(
        ["Error exactly at the tolerance", "Runs", "`pass`"],
        [
            [name, len(rows), rate(rows.verdict == "pass")]
            for name, rows in [*runs.groupby("fault", sort=False), ("**all**", runs)]
        ],
    )
    found = np.array(on_all_cores(many_products_run, many_products_cases(round(40 * share))))
    header = ["Runs of 100 parameters", "Correct: `pass`", "Correct: `fail`"]
    print_table(
        [*header, "Correct: `bias_detected`", "At the tolerance: `pass`"],
        [[len(found), found[:, 0].sum(), *map(rate, found.T[1:])]],
    )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))  # the share of the runs to make
