"""How often the verdict is wrong with 202 parameters, on draws whose law is known exactly.

The model is eight schools with 200 schools. Given tau it is Gaussian, so chains of normal scores
are turned into posterior draws by inverse distribution functions.
"""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import bayesgauge as bg
from studies.error_rates import normal_chains
from studies.reporting import on_all_cores, print_table, rate

GROUPS, TOLERANCE = 200, 0.1
RUNS = 100
LENGTHS = {0.0: 3000, 0.5: 6000}  # of each of four chains, by autocorrelation
_rng = np.random.default_rng(0)
ERRORS = _rng.uniform(1, 4, GROUPS)
Y = _rng.normal(_rng.normal(1, 0.7, GROUPS), ERRORS)


def declare():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2)
        pm.Normal("y", pm.Normal("theta", mu, tau, shape=GROUPS), ERRORS, observed=Y)
    return model


def mu_given(tau):
    """Return mu's mean and variance, and the log marginal likelihood of tau."""
    precision = 1 / (ERRORS**2 + tau[..., None] ** 2)
    variance = 1 / (1 / 25 + precision.sum(axis=-1))
    mean = variance * (precision @ Y)
    twice = np.log(precision).sum(-1) + np.log(variance) - precision @ Y**2 + mean**2 / variance
    return mean, variance, twice / 2


TAU = np.linspace(0, 4, 8001)
TAU_WEIGHTS = special.softmax(mu_given(TAU)[2] + stats.halfnorm.logpdf(TAU, scale=2))


def exact_draws(z):
    """Map normal scores (chain, draw, 202) to the posterior."""
    cdf = np.append(0, np.cumsum(TAU_WEIGHTS[1:] + TAU_WEIGHTS[:-1]))
    tau = np.interp(special.ndtr(z[..., 0]), cdf / cdf[-1], TAU)
    mean, variance, _ = mu_given(tau)
    mu = mean + np.sqrt(variance) * z[..., 1]
    trust = tau[..., None] ** 2 / (tau[..., None] ** 2 + ERRORS**2)
    theta = trust * Y + (1 - trust) * mu[..., None] + np.sqrt(trust) * ERRORS * z[..., 2:]
    return {"mu": mu, "tau": tau, "theta": theta}


@cache
def reference():
    return bg.reference(declare())


def trial(seed):
    """Judge correct draws, and draws in which one group's mean is off by just the tolerance."""
    rng, truth = np.random.default_rng(seed), reference()
    autocorrelation, length = list(LENGTHS.items())[seed % 4 // 3]
    correct, off = (normal_chains(autocorrelation, (4, length, GROUPS + 2), rng) for _ in range(2))
    group = rng.integers(GROUPS)
    slope = TAU_WEIGHTS @ (TAU * ERRORS[group] / np.hypot(TAU, ERRORS[group]))
    off[..., 2 + group] += rng.choice([-1, 1]) * TOLERANCE * truth.sd[2 + group] / slope
    first, second = (bg.check(exact_draws(z), truth) for z in (correct, off))
    return first.verdict, first.bias_detected, second.verdict


def main():
    runs = pd.DataFrame(on_all_cores(trial, range(RUNS)), columns=["correct", "bias", "off"])
    header = ["Runs", "Correct: `pass`", "Correct: `fail`", "Correct: `bias_detected`"]
    wrong = map(rate, (runs.correct == "fail", runs.bias, runs.off == "pass"))
    print_table(
        [*header, "At the tolerance: `pass`"], [[RUNS, sum(runs.correct == "pass"), *wrong]]
    )


if __name__ == "__main__":
    main()
