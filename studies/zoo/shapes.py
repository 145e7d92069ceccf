"""Posteriors far from Gaussian: mixtures, heavy tails and hierarchies."""

import numpy as np
import pymc as pm
from scipy import stats

from .case import Cases
from .closed_forms import (
    elementwise,
    gamma_poisson,
    independent,
    inverse_gamma_variance,
    log_normal,
)
from .quadrature import between, integrate, positive, real

CASES = Cases()

X = np.array([-1.5, -0.8, -0.2, 0.4, 1.0, 1.9])
WITH_OUTLIER = np.array([-1.1, -0.2, 4.5, 0.9, 1.2, 2.4])
TWO_CLUMPS = np.array([-0.6, 0.3, 2.9, -1.1, 3.6, 0.8, 2.2, 0.1, 3.1, -0.2])
SAMPLE = np.array([1.3, -0.4, 2.2, 0.8, 1.9, 0.1])
COUNTS = np.array([2, 5, 3])
SCHOOLS = {"school": ["Rye", "Ash", "Elm"]}
SCORES, ERRORS = np.array([2.4, -1.1, 0.7]), np.array([0.8, 1.0, 1.3])


def solve_bimodal():
    def log_joint(x):
        prior = np.logaddexp(
            np.log(0.35) + log_normal(x, -2, 0.5), np.log(0.65) + log_normal(x, 2, 0.8)
        )
        return prior + log_normal(-0.3, x, np.hypot(1, 2.5))

    def variables(x, z):
        share = 1 / (1 + 2.5**2)
        return {"x": x, "bias": share * (-0.3 - x) + np.sqrt(1 - share) * z[:, 0]}

    return integrate(log_joint, {"x": real(-8, 10)}, variables, normals=1)


@CASES.add("bimodal", "unsorted order", solve=solve_bimodal)
def bimodal():
    x = pm.NormalMixture("x", w=[0.35, 0.65], mu=[-2, 2], sigma=[0.5, 0.8])
    pm.Normal("y", x + pm.Normal("bias"), 2.5, observed=-0.3)


def solve_mixture_likelihood():
    def log_joint(shift, weight):
        likelihood = sum(
            np.logaddexp(
                np.log1p(-weight) + log_normal(y, 0, 1), np.log(weight) + log_normal(y, shift, 1)
            )
            for y in TWO_CLUMPS
        )
        return stats.beta.logpdf(weight, 2, 2) + log_normal(shift, 2, 1) + likelihood

    return integrate(log_joint, {"shift": real(-6, 10), "weight": between(0, 1, logits=18)})


@CASES.add("mixture likelihood", "unsorted order", solve=solve_mixture_likelihood)
def mixture_likelihood():
    weight = pm.Beta("weight", 2, 2)
    shift = pm.Normal("shift", 2, 1)
    w, mu = pm.math.stack([1 - weight, weight]), pm.math.stack([0, shift])
    pm.NormalMixture("y", w=w, mu=mu, sigma=1, observed=TWO_CLUMPS)


@CASES.add(
    "student t",
    can_simulate=False,
    solve=lambda: elementwise("x", stats.t(5, loc=[1, -3], scale=[2, 0.5])),
)
def student_t_prior():
    pm.StudentT("x", nu=5, mu=[1, -3], sigma=[2, 0.5])


def solve_robust_line():
    def log_joint(a, b):
        points = zip(X, WITH_OUTLIER, strict=True)
        likelihood = sum(stats.t.logpdf(y - a - b * x, 5, scale=0.8) for x, y in points)
        return log_normal(a, 0, 2) + log_normal(b, 0, 2) + likelihood

    return integrate(log_joint, {"a": real(-9, 10), "b": real(-9, 10)})


@CASES.add("student t", "line", solve=solve_robust_line)
def robust_line():
    a = pm.Normal("a", 0, 2)
    b = pm.Normal("b", 0, 2)
    pm.StudentT("y", nu=5, mu=a + b * X, sigma=0.8, observed=WITH_OUTLIER)


def solve_normal_inverse_gamma():
    n = len(SAMPLE)
    centre = SAMPLE.sum() / (n + 1)

    def log_joint(variance):
        # The joint density at the conditional mean, over the conditional density there.
        sd = np.sqrt(variance)
        joint = log_normal(centre, 0, sd) + sum(log_normal(y, centre, sd) for y in SAMPLE)
        prior = stats.invgamma.logpdf(variance, 3, scale=2)
        return prior + joint - log_normal(0, 0, sd / np.sqrt(n + 1))

    def variables(variance, z):
        return {"variance": variance, "mu": centre + np.sqrt(variance / (n + 1)) * z[:, 0]}

    return integrate(log_joint, {"variance": positive(0.05, 1e5)}, variables, normals=1)


@CASES.add("inverse gamma", "unsorted order", solve=solve_normal_inverse_gamma)
def normal_inverse_gamma():
    sd = pm.math.sqrt(pm.InverseGamma("variance", 3, 2))
    pm.Normal("y", pm.Normal("mu", 0, sd), sd, observed=SAMPLE)


@CASES.add(
    "infinite variance",
    "inverse gamma",
    "several observed",
    "unsorted order",
    solve=lambda: independent(
        inverse_gamma_variance("variance", 0.75, 1, SAMPLE[:2]), gamma_poisson("rate", 3, 1, COUNTS)
    ),
)
def infinite_variance():
    # The posterior's shape is 1.75, so it has a mean and no variance.
    variance = pm.InverseGamma("variance", 0.75, 1)
    pm.Poisson("counts", pm.Gamma("rate", 3, 1), observed=COUNTS)
    pm.Normal("y", 0, pm.math.sqrt(variance), observed=SAMPLE[:2])


def solve_hierarchy(tau_law, tau_axis, centred):
    """Only tau needs quadrature: mu is Gaussian given tau, and the schools given both."""

    def mu_given(tau):
        spread = np.hypot(tau[:, None], ERRORS)
        precision = 1 / 3**2 + (spread**-2).sum(axis=1)
        return (SCORES / spread**2).sum(axis=1) / precision, precision**-0.5, spread

    def log_joint(tau):
        mean, sd, spread = mu_given(tau)
        joint = log_normal(mean, 0, 3) + log_normal(SCORES, mean[:, None], spread).sum(axis=1)
        return tau_law.logpdf(tau) + joint - log_normal(0, 0, sd)

    def variables(tau, z):
        mean, sd, spread = mu_given(tau)
        mu = mean + sd * z[:, 0]
        offset = tau[:, None] * (SCORES - mu[:, None]) / spread**2 + ERRORS / spread * z[:, 1:]
        schools = {"theta": mu[:, None] + tau[:, None] * offset} if centred else {"offset": offset}
        return {"tau": tau, "mu": mu} | schools

    return integrate(log_joint, {"tau": tau_axis}, variables, normals=4)


@CASES.add(
    "non-centred",
    "deterministic",
    "coords",
    "unsorted order",
    coords=SCHOOLS,
    solve=lambda: solve_hierarchy(stats.halfnorm(scale=1.5), positive(1e-14, 15), centred=False),
)
def non_centred():
    tau = pm.HalfNormal("tau", 1.5)
    mu = pm.Normal("mu", 0, 3)
    offset = pm.Normal("offset", dims="school")
    theta = pm.Deterministic("theta", mu + tau * offset, dims="school")
    pm.Normal("y", theta, ERRORS, observed=SCORES, dims="school")


@CASES.add(
    "centred",
    "coords",
    "unsorted order",
    coords=SCHOOLS,
    solve=lambda: solve_hierarchy(stats.lognorm(0.3, scale=1.5), positive(0.1, 25), centred=True),
)
def centred():
    # This prior keeps tau away from zero, so there is no neck.
    tau = pm.LogNormal("tau", np.log(1.5), 0.3)
    theta = pm.Normal("theta", pm.Normal("mu", 0, 3), tau, dims="school")
    pm.Normal("y", theta, ERRORS, observed=SCORES, dims="school")
