"""Random multilevel problems, each as a PyMC model and as a conditional for ``truths``.

They have 3 to 20 groups, some of one row. A third of the true group sds are nearly zero.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from studies.multilevel.truths import (
    gaussian_effects,
    one_effect_a_group,
    poisson_field,
    solve,
    with_known,
)

# As one MvNormal, the effects cannot be told apart into blocks, and are all sampled.
FORMS = ("centred", "non-centred", "by precision", "one MvNormal")


@dataclass(frozen=True)
class Problem:
    model: pm.Model
    var_names: list[str]
    conditional: Callable
    start: list[float]

    def truth(self):
        return solve(self.conditional, self.start)


def groups(rng, sizes=(3, 4, 6, 10, 20)):
    """Return the number of groups, each row's group, and the true sd of their effects."""
    count = int(rng.choice(sizes))
    rows = np.append(1, rng.choice([1, 2, 4, 8], count - 1))
    sd = 0.01 if rng.random() < 1 / 3 else rng.uniform(0.2, 1.5)
    return count, rng.permutation(np.repeat(np.arange(count), rows)), sd


def effects(name, form, mu, sd, index):
    """Declare normal effects in one of ``FORMS``, and return that of each row."""
    count = int(index.max()) + 1
    if form == "centred":
        return pm.Normal(name, mu, sd, shape=count)[index]
    if form == "non-centred":
        return pm.Deterministic(name, mu + sd * pm.Normal(f"{name}_z", shape=count))[index]
    if form == "by precision":
        return np.eye(count)[index] @ pm.Normal(name, mu, tau=sd**-2, shape=count)
    return pm.MvNormal(name, mu * np.ones(count), chol=sd * np.eye(count))[index]


def log_half_normal(log_sd, scale):
    return stats.halfnorm.logpdf(np.exp(log_sd), scale=scale) + log_sd


def normal(rng, form, is_crossed=False):
    count, index, sd = groups(rng)
    factors = [np.append(index, rng.integers(count, size=3))]
    rows = len(factors[0])
    if is_crossed:
        factors.append(rng.permutation(np.arange(rows) % rng.integers(3, 6)))
    X = np.column_stack([np.ones(rows), rng.normal(size=rows)])
    y = X @ rng.normal(size=2) + rng.normal(size=rows) * 0.7
    y += sum(sd * rng.normal(size=each.max() + 1)[each] for each in factors)
    with pm.Model() as model:
        mean = X @ pm.Normal("w", 0, 3, shape=2)
        for k, each in enumerate(factors):
            mean += effects(f"u{k}", form, 0, pm.HalfNormal(f"sd{k}", 1.5), each)
        pm.Normal("y", mean, pm.LogNormal("noise", 0, 0.7), observed=y)
    design = np.hstack([X, *(np.eye(each.max() + 1)[each] for each in factors)])
    sizes = [2, *(each.max() + 1 for each in factors)]

    def conditional(logs):
        sds = np.repeat(np.column_stack([np.full(len(logs), 3), np.exp(logs[:, 1:])]), sizes, 1)
        log_g, *moments = gaussian_effects(
            design, y, sds[..., None] * np.eye(sum(sizes)), np.exp(logs[:, 0])
        )
        log_g += stats.norm.logpdf(logs[:, 0], 0, 0.7) + log_half_normal(logs[:, 1:], 1.5).sum(1)
        return with_known(np.exp(logs), log_g, *moments)

    ks = range(len(factors))
    names = ["noise", *(f"sd{k}" for k in ks), "w", *(f"u{k}" for k in ks)]
    return Problem(model, names, conditional, [0.0] * (1 + len(factors)))


def crossed(rng, form):
    return normal(rng, form, is_crossed=True)


def correlated(rng, form):
    """Intercepts and slopes under LKJ, centred or not."""
    count, index, sd = groups(rng, (3, 4, 6, 10))
    X = np.column_stack([np.ones(len(index)), rng.normal(size=len(index))])
    true = sd * rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], count)
    y = (X * (rng.normal(size=2) + true[index])).sum(axis=1) + 0.5 * rng.normal(size=len(index))
    with pm.Model() as model:
        w = pm.Normal("w", 0, 3, shape=2)
        chol, corr, _ = pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=pm.HalfNormal.dist(1.5))
        pm.Deterministic("rho", corr[0, 1])
        if form == "non-centred":
            u = pm.Deterministic("u", pm.Normal("z", shape=(count, 2)) @ chol.T)
        else:
            u = pm.MvNormal("u", np.zeros(2), chol=chol, shape=(count, 2))
        pm.Normal("y", (X * (w + u[index])).sum(axis=1), 0.5, observed=y)
    design = np.hstack([X, (np.eye(count)[index][..., None] * X[:, None]).reshape(len(X), -1)])

    def conditional(outer):
        (first, second), rho = np.exp(outer[:, :2].T), np.tanh(outer[:, 2])
        factor = np.array([[first, 0 * first], [second * rho, second / np.cosh(outer[:, 2])]])
        root = np.kron(np.eye(count + 1), np.moveaxis(factor, 2, 0))
        root[:, :2, :2] = 3 * np.eye(2)
        log_g, *moments = gaussian_effects(design, y, root, np.full(len(outer), 0.5))
        log_g += log_half_normal(outer[:, :2], 1.5).sum(1) + np.log(0.75 * (1 - rho**2) ** 2)
        return with_known(np.column_stack([first, second, rho]), log_g, *moments)

    return Problem(model, ["L_stds", "rho", "w", "u"], conditional, [0.0, 0.0, 0.0])


def _one_factor(model, log_likelihood, law=stats.norm):
    def conditional(outer):
        mu, sd = outer[:, 0], np.exp(outer[:, 1])
        log_g, *moments = one_effect_a_group(log_likelihood, law, mu, sd)
        log_g += stats.norm.logpdf(mu, 0, 2) + log_half_normal(outer[:, 1], 1)
        return with_known(np.column_stack([mu, sd]), log_g, *moments)

    return Problem(model, ["mu", "sd", "u"], conditional, [0.0, 0.0])


def bernoulli(rng, form):
    count, index, sd = groups(rng)
    y = rng.random(len(index)) < special.expit(rng.normal() + sd * rng.normal(size=count)[index])
    with pm.Model() as model:
        logit = effects("u", form, pm.Normal("mu", 0, 2), pm.HalfNormal("sd", 1), index)
        pm.Bernoulli("y", logit_p=logit, observed=y)
    ones, rows = np.bincount(index, y), np.bincount(index)
    return _one_factor(model, lambda u: ones * u - rows * np.logaddexp(0, u))


def poisson(rng, form):
    count, index, sd = groups(rng)
    y = rng.poisson(np.exp(rng.uniform(-1, 1) + sd * rng.normal(size=count)[index]))
    with pm.Model() as model:
        log_rate = effects("u", form, pm.Normal("mu", 0, 2), pm.HalfNormal("sd", 1), index)
        pm.Poisson("y", pm.math.exp(log_rate), observed=y)
    total, rows, constant = (np.bincount(index, x) for x in (y, None, special.gammaln(y + 1)))
    return _one_factor(model, lambda u: total * u - rows * np.exp(u) - constant)


def student_t(rng, form):
    count, index, sd = groups(rng)
    error = 1.5 / np.sqrt(np.bincount(index))
    y = rng.normal(rng.normal() + sd * rng.standard_t(4, count), error)
    with pm.Model() as model:
        mu, sd = pm.Normal("mu", 0, 2), pm.HalfNormal("sd", 1)
        if form == "non-centred":
            u = pm.Deterministic("u", mu + sd * pm.StudentT("z", nu=4, shape=count))
        else:
            u = pm.StudentT("u", nu=4, mu=mu, sigma=sd, shape=count)
        pm.Normal("y", u, error, observed=y)
    constant = np.log(2 * np.pi * error**2) / 2
    return _one_factor(model, lambda u: -np.square((y - u) / error) / 2 - constant, stats.t(4))


def beta(rng, form):
    """By mean and concentration, or for the second form by two shapes."""
    count, index, sd = groups(rng)
    trials = np.bincount(index) ** 2
    y = rng.binomial(trials, special.expit(rng.normal() + sd * rng.normal(size=count)))
    with pm.Model() as model:
        if form == "by two shapes":
            a, b = pm.Gamma("first", 4, 1), pm.Gamma("second", 4, 1)
        else:
            mean, concentration = pm.Beta("first", 3, 3), pm.Gamma("second", 4, 0.2)
            a, b = mean * concentration, (1 - mean) * concentration
        pm.Binomial("y", trials, pm.Beta("p", a, b, shape=count), observed=y)

    def conditional(outer):
        first, second = np.exp(outer.T[..., None])
        if form == "by two shapes":
            a, b, prior = first, second, stats.gamma.pdf([first, second], 4).prod(0) * first
        else:
            first = first / (1 + first)
            a, b = first * second, (1 - first) * second
            prior = stats.beta.pdf(first, 3, 3) * first * (1 - first)
            prior *= stats.gamma.pdf(second, 4, scale=5)
        log_g = stats.betabinom.logpmf(y, trials, a, b).sum(1) + np.log(prior * second)[:, 0]
        mean = (a + y) / (a + b + trials)
        square = mean * (a + y + 1) / (a + b + trials + 1)
        return with_known(np.hstack([first, second]), log_g, mean, square)

    return Problem(model, ["first", "second", "p"], conditional, [0.0, 1.0])


def gamma(rng, form):
    """Poisson rates, drawn whole or as a mean times factors about 1."""
    count, index, sd = groups(rng)
    exposure = np.bincount(index)
    y = rng.poisson(exposure * np.exp(rng.uniform(-1, 1) + sd * rng.normal(size=count)))
    with pm.Model() as model:
        mean, shape = pm.LogNormal("mean", 0, 1), pm.Gamma("shape", 3, 0.5)
        if form == "non-centred":
            rate = pm.Deterministic("rate", mean * pm.Gamma("factor", shape, shape, shape=count))
        else:
            rate = pm.Gamma("rate", shape, shape / mean, shape=count)
        pm.Poisson("y", rate * exposure, observed=y)

    def conditional(outer):
        mean, a = np.exp(outer.T[..., None])
        b = a / mean
        log_g = stats.nbinom.logpmf(y, a, b / (b + exposure)).sum(1) + outer[:, 1]
        log_g += stats.norm.logpdf(outer[:, 0]) + stats.gamma.logpdf(a[:, 0], 3, scale=2)
        rate = (a + y) / (b + exposure)
        return with_known(np.exp(outer), log_g, rate, rate * (a + y + 1) / (b + exposure))

    return Problem(model, ["mean", "shape", "rate"], conditional, [0.0, 1.0])


def gaussian_process(centred):
    """Poisson counts at 11 points, whose log rate has an unknown length and amplitude."""
    counts = np.random.default_rng(0).poisson(np.exp(2.5 + 1.2 * np.sin(np.arange(11) / 1.5)))
    squares, jitter = np.square(np.subtract.outer(*[np.arange(11.0)] * 2)), 1e-6 * np.eye(11)
    with pm.Model() as model:
        length, amplitude = pm.Gamma("length", 12, 4), pm.HalfNormal("amplitude", 2)
        cov = amplitude**2 * (pm.math.exp(-squares / (2 * length**2)) + jitter)
        if centred:
            f = pm.MvNormal("f", np.zeros(11), cov)
        else:
            f = pm.Deterministic("f", pt.linalg.cholesky(cov) @ pm.Normal("z", shape=11))
        pm.Poisson("y", pm.math.exp(f), observed=counts)
    shifts = np.random.default_rng(1)

    def conditional(logs):
        length, amplitude = np.exp(logs.clip(-6, 6).T)[..., None, None]
        root = amplitude * np.linalg.cholesky(np.exp(-squares / (2 * length**2)) + jitter)
        log_g, *moments = poisson_field(counts, root, shifts)
        log_g += stats.gamma.logpdf(np.exp(logs[:, 0]), 12, scale=1 / 4) + logs[:, 0]
        return with_known(np.exp(logs), log_g + log_half_normal(logs[:, 1], 2), *moments)

    return Problem(model, ["length", "amplitude", "f"], conditional, [1.0, 1.0])


# Each family's builder, its forms, and its number of problems.
FAMILIES = {
    "Normal, with a slope": (normal, FORMS, 16),
    "Normal, crossed": (crossed, FORMS[:3], 12),
    "Normal, LKJ slopes": (correlated, FORMS[:2], 6),
    "Bernoulli": (bernoulli, FORMS, 20),
    "Poisson": (poisson, FORMS, 20),
    "Student-t groups": (student_t, FORMS[:2], 12),
    "Beta groups": (beta, ("by mean", "by two shapes"), 12),
    "Gamma groups": (gamma, FORMS[:2], 12),
}


def problem(family, number):
    """Return the form and the problem."""
    build, forms, _ = FAMILIES[family]
    form = forms[number % len(forms)]
    return form, build(np.random.default_rng([number, *family.encode()]), form)
