"""The problems. Each function returns a model, the variables to ask for, and their truth."""

from functools import partial
from itertools import product

import numpy as np
import pymc as pm
from scipy import special, stats

import bayesgauge as bg
from studies.multilevel.truths import Truth
from studies.stress import truths

_SCALE_PRIORS = {
    "HalfCauchy": (pm.HalfCauchy, stats.halfcauchy),
    "HalfNormal": (pm.HalfNormal, stats.halfnorm),
    "Exponential": (lambda name, scale: pm.Exponential(name, 1 / scale), stats.expon),
}
_FACTORS = {  # of the excess over a threshold, in PyTensor and NumPy alike
    "hinge": lambda excess: -50 * excess**2,
    "soft": lambda excess: -2 * excess**3,
    "bonus": lambda excess: 2 * excess,
}


def _effects(mu, tau, groups, is_centred):
    if is_centred:
        return pm.Normal("theta", mu, tau, shape=groups)
    return pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=groups))


def groups(count, level, prior="HalfCauchy", centred=True, free_noise=False, unit=1.0, outlier=0):
    """Five rows in each group, shuffled, about ``level``. Every prior has a scale of one unit."""
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat(np.arange(count), 5))
    y = level + rng.standard_normal(count)[group] + rng.standard_normal(len(group))
    y = unit * (y + outlier * (group == 0))
    declare, law = _SCALE_PRIORS[prior]
    with pm.Model() as model:
        scale = pm.Data("unit", unit)
        mu, tau = pm.Normal("mu", 0, scale), declare("tau", scale)
        sigma = pm.HalfCauchy("sigma", scale) if free_noise else scale
        theta = _effects(mu, tau, count, centred)
        pm.Normal("y", theta[pm.Data("group", group)], sigma, observed=pm.Data("values", y))
    noise = stats.halfcauchy(scale=unit) if free_noise else unit
    table = y[np.argsort(group)].reshape(count, 5)
    truth = truths.one_way(table, unit, law(scale=unit), noise, unit)
    return model, ["mu", "tau", *["sigma"] * free_noise, "theta"], truth


def counts(count, level):
    rng = np.random.default_rng(0)
    y = rng.poisson(level * rng.gamma(4, 1 / 4, count))
    with pm.Model() as model:
        mu, k = pm.Normal("mu"), pm.LogNormal("k", 0, pm.Data("sd", 2.0))
        rate = pm.Gamma("rate", k, k * pm.math.exp(-mu), shape=count)
        pm.Poisson("y", rate, observed=pm.Data("values", y))
    return model, None, truths.gamma_poisson(y)


def rows(count, level, prior="HalfCauchy", unit=1.0):
    y = unit * (level + np.random.default_rng(0).standard_normal(count))
    declare, law = _SCALE_PRIORS[prior]
    with pm.Model() as model:
        scale = pm.Data("unit", unit)
        mu, sigma = pm.Normal("mu", 0, scale), declare("sigma", scale)
        pm.Normal("y", mu, sigma, observed=pm.Data("values", y))
    return model, None, truths.normal_rows(y, unit, law(scale=unit))


def outliers(nu, inliers, others, level):
    y = np.random.default_rng(0).standard_normal(inliers + others)
    y[inliers:] += level
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, pm.Data("sd", 30.0))
        sigma = pm.LogNormal("sigma", 0, pm.Data("log_sd", 0.5))
        pm.StudentT("y", pm.Data("nu", float(nu)), mu=mu, sigma=sigma, observed=pm.Data("x", y))
    return model, None, truths.student_rows(y, nu)


def _function(log_density, start, **bounds):
    return bg.CustomModel(log_density, start, vectorized=True, **bounds)


def _log_normal(x, mean, sd):
    return -(np.square((x - mean) / sd) / 2 + np.log(sd) + np.log(2 * np.pi) / 2).sum(axis=-1)


def two_peaks(size, share, apart, width, unit=1.0, in_pymc=False):
    """N(0, I), and a peak with this ``share``, ``apart`` in a random direction."""
    direction = np.random.default_rng(size).standard_normal(size)
    means = unit * np.outer([0, apart], direction / np.linalg.norm(direction))
    sds, shares = unit * np.outer([1, width], np.ones(size)), np.array([1 - share, share])

    def log_density(x):
        return special.logsumexp(_log_normal(x[:, None], means, sds) + np.log(shares), axis=1)

    model = _function(log_density, np.full(size, 0.1 * unit))
    if in_pymc:
        with pm.Model() as model:
            x = pm.Flat("x", shape=size)
            each = pm.logp(pm.Normal.dist(pm.Data("means", means), pm.Data("sds", sds)), x)
            pm.Potential("g", pm.math.logsumexp(each.sum(1) + pm.Data("logs", np.log(shares))))
    return model, None, truths.mixed(np.log(shares), means, sds**2)


def units(size, smallest, largest, away):
    """A correlated Student-t with 10 degrees, whose centre is ``away`` sds from the start."""
    rng, scales = np.random.default_rng(size), np.geomspace(smallest, largest, size)
    root = np.linalg.cholesky(0.7 + 0.3 * np.eye(size))
    center = away * scales * rng.choice([-1, 1], size)
    law = stats.multivariate_t(shape=root @ root.T, df=10)

    def log_density(x):
        return np.atleast_1d(law.logpdf((x - center) / scales)) - np.log(scales).sum()

    return _function(log_density, np.zeros(size)), None, Truth(0.0, center, scales * 1.25**0.5)


def tied_groups(on, start, factor, centred=True):
    """40 groups, with a term that acts only where a parameter or a contrast is over ``start``."""
    y = 1.5 * np.random.default_rng(0).standard_normal(40)
    y[:2] = 0
    weights = np.zeros(41)
    weights[:3] = {"mu": (1, 0, 0), "effect": (0, 1, 0), "contrast": (0, 1, -1)}[on]
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, pm.Data("mu_sd", 5.0))
        theta = _effects(mu, pm.HalfNormal("tau", pm.Data("tau_sd", 2.0)), 40, centred)
        pm.Normal("y", theta, observed=y)
        value = {"mu": mu, "effect": theta[0], "contrast": theta[0] - theta[1]}[on]
        pm.Potential(
            "likelihood", _FACTORS[factor](pm.math.maximum(value - pm.Data("start", start), 0))
        )
    return model, ["mu", "tau", "theta"], truths.one_way_tilted(y, weights, start, _FACTORS[factor])


def tail_term(size, start, factor):
    """N(0, I), with a term that acts only ``start`` sds out in an oblique direction."""
    weights = np.ones(size) / np.sqrt(size)

    def log_density(x):
        return _log_normal(x, 0, 1) + _FACTORS[factor](np.maximum(x @ weights - start, 0))

    found = truths.tilted(np.zeros(size), np.eye(size), weights, start, _FACTORS[factor])
    return _function(log_density, np.zeros(size)), None, Truth(*found[:2], np.sqrt(found[2]))


def at_a_bound(kind, shape):
    """The density goes as the distance from a bound to the power shape - 1."""
    law = stats.gamma(shape, 5) if kind == "shifted Gamma" else stats.beta(10 + shape, shape)
    if kind == "PyMC Beta":
        with pm.Model() as model:
            pm.Beta("p", pm.Data("a", 10 + shape), pm.Data("b", shape))
    else:
        lower, upper = law.support()
        model = _function(lambda x: law.logpdf(x[:, 0]), law.ppf(0.5) / 2 + lower / 2 + 0.1,
                          lower=lower, upper=upper)  # fmt: skip
    return model, None, Truth(0.0, np.array([law.mean()]), np.array([law.std()]))


def _each(function, *choices, **fixed):
    return [partial(function, *chosen, **fixed) for chosen in product(*choices)]


PROBLEMS = {
    "Data far from the prior": [
        *_each(groups, [300], [44, 46.5, 47.2, 48, 50, 1e4]),
        *_each(groups, [40], [10, 14, 16, 18, 1e3], centred=False),
        *_each(groups, [40], [15, 60], ["HalfCauchy", "Exponential"], free_noise=True),
        *_each(groups, [8], [6, 30], ["HalfNormal"], centred=False, free_noise=True),
        *_each(counts, [30], [1e2, 1e5]),
        *_each(rows, [10, 100], [8, 25, 1e3], ["HalfCauchy", "Exponential"]),
    ],
    "Outliers": [
        *(partial(groups, 40, 0, outlier=far, free_noise=True) for far in (20, 1e3, 1e5)),
        *_each(outliers, [1, 4], [5], [1, 4, 5], [12, 100]),
    ],
    "Units from 1e-6 to 1e6": [
        *(
            partial(groups, 40, level, centred=centred, free_noise=centred, unit=unit)
            for level, centred, unit in product([0.5, 16], [True, False], [1e-6, 1e5])
        ),
        *(partial(rows, 100, 25, unit=unit) for unit in (1e-6, 1e-3, 1e3, 1e6)),
        *(partial(two_peaks, 3, 0.3, 20, 0.7, unit) for unit in (1e-6, 1e-3, 1e3, 1e6)),
        *_each(units, [2, 6], [1e-6], [1e-6, 1e6], [3, 300]),
        *_each(units, [4], [1e6], [1e6], [3, 300]),
    ],
    "Second peaks": [
        *_each(two_peaks, [1, 2, 5], [1e-6, 0.01, 0.5, 0.999], [18], [0.7]),
        *_each(two_peaks, [2, 5], [1e-3, 0.5], [90], [0.5, 3]),
        *_each(two_peaks, [10], [0.1], [8, 40], [0.9]),
        *_each(two_peaks, [4], [1e-4, 0.9], [6, 60], [0.6], in_pymc=True),
    ],
    "Terms that act in a tail": [
        *_each(tied_groups, ["contrast"], [1.5, 3.5], ["hinge", "soft"]),
        *_each(tied_groups, ["contrast"], [3.0], ["bonus"], centred=False),
        *_each(tied_groups, ["effect"], [2.0], ["hinge", "bonus"]),
        *_each(tied_groups, ["mu"], [0.5, 0.8], ["hinge"]),
        *_each(tail_term, [2, 6], [2.5, 4, 5], ["hinge", "bonus"]),
    ],
    "Mass at a bound": _each(at_a_bound, ["Beta", "shifted Gamma", "PyMC Beta"], [0.05, 0.25, 0.6]),
}
