"""Bounds, simplexes, orderings and correlation matrices."""

import numpy as np
import pymc as pm
from scipy import special, stats

from .case import Cases
from .closed_forms import (
    beta_binomial,
    dirichlet_multinomial,
    gamma_poisson,
    independent,
    lkj_covariance_factor,
    lkj_factor,
    log_normal,
)
from .quadrature import between, integrate, positive, real

CASES = Cases()

COUNTS = np.array([3, 1, 4, 0, 2])
TRIALS, SUCCESSES = np.array([12, 30]), np.array([1, 22])
CONCENTRATION, CHOICES = np.array([0.5, 1, 2, 3]), np.array([0, 3, 1, 7])
VOTES = np.array([[6, 1, 2], [0, 4, 11]])
READINGS = np.array([0.4, 1.7, 0.9, 2.6, 0.2, 1.2, 0.7, 1.9])
CEILING = 1.5
PAIRS = np.array([[0.3, 0.8], [-1.2, -0.5], [1.6, 0.9], [-0.4, 0.6], [0.7, 1.3], [-0.9, -1.4]])


@CASES.add(
    "initval",
    "several observed",
    "unsorted order",
    "coords",
    coords={"arm": ["treated", "control"]},
    solve=lambda: independent(
        gamma_poisson("rate", 2, 1, COUNTS), beta_binomial("chance", 1, 2, TRIALS, SUCCESSES)
    ),
)
def initvals():
    rate = pm.Gamma("rate", 2, 1, initval=6.0)
    chance = pm.Beta("chance", 1, 2, dims="arm", initval=np.array([0.7, 0.2]))
    pm.Binomial("successes", TRIALS, chance, observed=SUCCESSES, dims="arm")
    pm.Poisson("counts", rate, observed=COUNTS)


@CASES.add("simplex", solve=lambda: dirichlet_multinomial("p", CONCENTRATION, CHOICES))
def simplex():
    pm.Multinomial("y", CHOICES.sum(), pm.Dirichlet("p", CONCENTRATION), observed=CHOICES)


@CASES.add(
    "simplex",
    "simplex batch",
    "matrix",
    "coords",
    coords={"ward": ["south", "north"], "party": ["red", "blue", "green"]},
    solve=lambda: dirichlet_multinomial("share", np.array([2, 1, 1.5]), VOTES),
)
def simplex_batch():
    share = pm.Dirichlet("share", np.tile([2, 1, 1.5], (2, 1)), dims=("ward", "party"))
    pm.Multinomial("votes", VOTES.sum(axis=1), share, observed=VOTES, dims=("ward", "party"))


def solve_ordered():
    def log_joint(gap, low):
        prior = np.log(2) + log_normal(low, 0, 2) + log_normal(low + gap, 0, 2)  # 2! orders
        return prior + sum(log_normal(a, low, 1) + log_normal(b, low + gap, 1) for a, b in PAIRS)

    return integrate(
        log_joint,
        {"gap": positive(1e-14, 8), "low": real(-6, 4)},
        lambda gap, low: {"cuts": np.column_stack([low, low + gap])},
    )


@CASES.add("ordered", "initval", can_simulate=False, solve=solve_ordered)
def ordered():
    transform = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", 0, 2, shape=2, transform=transform, initval=np.array([-1.0, 1.0]))
    pm.Normal("y", cuts, 1, observed=PAIRS)


@CASES.add("lkj corr", "matrix", can_simulate=False, solve=lambda: lkj_factor("factor", n=3, eta=2))
def lkj_corr_prior():
    pm.LKJCorr("factor", n=3, eta=2)


def solve_lkj_corr():
    def log_joint(r):
        prior = stats.beta.logpdf(r, 2, 2, loc=-1, scale=2)
        rest = np.sqrt(1 - r**2)
        return prior + sum(log_normal(a, 0, 1) + log_normal(b, r * a, rest) for a, b in PAIRS)

    def factor(r):
        entries = [np.ones_like(r), np.zeros_like(r), r, np.sqrt(1 - r**2)]
        return {"factor": np.column_stack(entries).reshape(-1, 2, 2)}

    return integrate(log_joint, {"r": between(-1, 1, logits=8)}, factor)


@CASES.add("lkj corr", "matrix", solve=solve_lkj_corr)
def lkj_corr():
    pm.MvNormal("y", np.zeros(2), chol=pm.LKJCorr("factor", n=2, eta=2), observed=PAIRS)


@CASES.add(
    "lkj cholesky cov",
    "deterministic",
    can_simulate=False,
    solve=lambda: lkj_covariance_factor("packed", 3, 3, stats.gamma(4, scale=1 / 2)),
)
def lkj_cholesky_cov_prior():
    pm.LKJCholeskyCov("packed", n=3, eta=3, sd_dist=pm.Gamma.dist(4, 2))


def solve_truncated_prior():
    def log_joint(level, drift):
        prior = stats.truncnorm.logpdf(level, -1, 0.5, loc=0.5)
        prior = prior + stats.gamma.logpdf(drift, 2) - stats.gamma.logcdf(1.5, 2)
        return prior + sum(log_normal(y, level + drift * k / 4, 1) for k, y in enumerate(READINGS))

    return integrate(log_joint, {"level": between(-0.5, 1), "drift": between(0, 1.5)})


@CASES.add("truncated prior", "unsorted order", solve=solve_truncated_prior)
def truncated_prior():
    level = pm.TruncatedNormal("level", 0.5, 1, lower=-0.5, upper=1)
    drift = pm.Truncated("drift", pm.Gamma.dist(2, 1), upper=1.5)
    pm.Normal("y", level + drift * np.arange(8) / 4, 1, observed=READINGS)


def solve_location_and_scale(log_likelihood):
    def log_joint(sigma, mu):
        prior = stats.lognorm.logpdf(sigma, 0.4) + log_normal(mu, 1, 1)
        return prior + sum(log_likelihood(y, mu, sigma) for y in READINGS)

    return integrate(log_joint, {"sigma": positive(0.1, 30), "mu": real(-8, 10)})


def declare_location_and_scale():
    sigma = pm.LogNormal("sigma", 0, 0.4)
    return pm.Normal("mu", 1, 1), sigma


def log_truncated(y, mu, sigma):
    return log_normal(y, mu, sigma) - special.log_ndtr(mu / sigma)


@CASES.add(
    "truncated likelihood", "unsorted order", solve=lambda: solve_location_and_scale(log_truncated)
)
def truncated_likelihood():
    pm.TruncatedNormal("y", *declare_location_and_scale(), lower=0, observed=READINGS)


def log_censored(y, mu, sigma):
    return log_normal(y, mu, sigma) if y < CEILING else special.log_ndtr((mu - CEILING) / sigma)


@CASES.add(
    "censored likelihood", "unsorted order", solve=lambda: solve_location_and_scale(log_censored)
)
def censored_likelihood():
    latent = pm.Normal.dist(*declare_location_and_scale())
    pm.Censored("y", latent, lower=None, upper=CEILING, observed=np.minimum(READINGS, CEILING))


def solve_dependent_bounds():
    # As a fraction of its bound, the inner variable has a density of one.
    def log_joint(fraction, top):
        likelihood = sum(log_normal(y, fraction * top, 1) for y in READINGS[:3])
        return stats.gamma.logpdf(top, 4, scale=1 / 2) + likelihood

    return integrate(
        log_joint,
        {"fraction": between(0, 1), "top": positive(1e-4, 30)},
        lambda fraction, top: {"top": top, "inner": fraction * top},
    )


@CASES.add("dependent bounds", "unsorted order", solve=solve_dependent_bounds)
def dependent_bounds():
    inner = pm.Uniform("inner", 0, pm.Gamma("top", 4, 2))
    pm.Normal("y", inner, 1, observed=READINGS[:3])
