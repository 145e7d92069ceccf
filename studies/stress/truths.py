"""Their answers, by algebra and by plain grids that span all that could matter.

Nothing here uses the library, and nothing looks for a peak.
"""

import numpy as np
from scipy import special, stats

from studies.multilevel.truths import Truth


def mixed(log_mass, mean, variance):
    """The mixture of components with these log masses, and moments (components, quantities)."""
    weights = special.softmax(log_mass)
    center = weights @ mean
    sd = np.sqrt(weights @ (variance + (mean - center) ** 2))
    return Truth(special.logsumexp(log_mass), center, sd)


def _weighty(log_mass):
    return log_mass > np.nanmax(log_mass) - 90


def _log_axis(low, high, step):
    return np.exp(np.arange(low, high, step))


def one_way(y, mu_sd, tau_prior, noise, unit):
    """y[j, i] ~ N(theta[j], sigma), theta ~ N(mu, tau), mu ~ N(0, mu_sd).

    ``noise`` is sigma, or its prior. The order is mu, tau, sigma if it is free, and theta.
    """
    (groups, rows), means, is_free = y.shape, y.mean(axis=1), hasattr(noise, "logpdf")
    step = 0.012 if is_free else 0.004
    tau = unit * _log_axis(-20, 18, step)[:, None]
    sigma = unit * _log_axis(-3, 16, step)[None] if is_free else np.array([[noise]])
    spread = tau**2 + sigma**2 / rows
    log_mass = (
        tau_prior.logpdf(tau)
        + np.log(tau * step)
        + (noise.logpdf(sigma) + np.log(sigma * step) if is_free else 0)
        - groups * (rows - 1) / 2 * np.log(2 * np.pi * sigma**2)
        - groups / 2 * np.log(rows)
        - np.square(y - means[:, None]).sum() / (2 * sigma**2)
        - (groups - 1) / 2 * np.log(2 * np.pi * spread)
        - np.log(groups) / 2
        - groups * means.var() / (2 * spread)
        + stats.norm.logpdf(means.mean(), 0, np.sqrt(mu_sd**2 + spread / groups))
    )
    kept = _weighty(log_mass)
    tau, sigma, spread = (np.broadcast_to(each, kept.shape)[kept] for each in (tau, sigma, spread))
    of_mu = 1 / (1 / mu_sd**2 + groups / spread)
    mu, own = of_mu * groups / spread * means.mean(), tau**2 / spread
    # theta = mu + own (mean - mu) + noise, so two mixed moments serve every group.
    weights, level = special.softmax(log_mass[kept]), mu + own * (means.mean() - mu)
    pair = np.cov([level, own], aweights=weights, ddof=0)
    apart = means - means.mean()
    theta = weights @ level + weights @ own * apart
    of_theta = weights @ (own * sigma**2 / rows + (1 - own) ** 2 * of_mu)
    of_theta = of_theta + pair[0, 0] + 2 * pair[0, 1] * apart + pair[1, 1] * apart**2
    shared = np.column_stack([mu, tau, sigma][: 2 + is_free])
    top = mixed(log_mass[kept], shared, np.outer(of_mu, [1, 0, 0][: 2 + is_free]))
    return Truth(top.log_evidence, np.append(top.mean, theta), np.append(top.sd, of_theta**0.5))


def tilted(mean, cov, weights, start, log_factor):
    """Multiply N(mean, cov) by exp(log_factor(d - start)) where d = weights @ x is over ``start``.

    Return the log of the new total, and the new means and variances.
    """
    sd = np.sqrt(weights @ cov @ weights)
    edge, slope = np.clip((start - weights @ mean) / sd, -12, 12), cov @ weights / sd
    # Nodes crowd at the edge, where a steep factor changes.
    t, steps = special.roots_legendre(400)
    z, steps = edge + 24 * ((t + 1) / 2) ** 3, 36 * ((t + 1) / 2) ** 2 * steps
    excess = np.maximum(weights @ mean + sd * z - start, 0)
    beyond = steps * stats.norm.pdf(z) * np.exp(log_factor(excess))
    below, height = stats.norm.cdf(edge), stats.norm.pdf(edge)
    total = below + beyond.sum()
    first = (beyond @ z - height) / total
    second = (beyond @ z**2 + below - edge * height) / total
    return np.log(total), mean + slope * first, np.diag(cov) + slope**2 * (second - first**2 - 1)


def one_way_tilted(y, weights, start, log_factor):
    """y ~ N(theta, 1), theta ~ N(mu, tau), mu ~ N(0, 5), tau ~ HalfNormal(2), times a factor.

    ``weights`` are on mu and theta. The order is mu, tau and theta.
    """
    found, step, is_theta = [], 0.04, np.arange(len(y) + 1) > 0
    for tau in _log_axis(-16, 3, step):
        prior = 25 + tau**2 * np.diag(is_theta)
        total = prior[1:, 1:] + np.eye(len(y))
        gain = np.linalg.solve(total, prior[1:]).T
        log_mass = stats.multivariate_normal.logpdf(y, cov=total) + np.log(tau * step)
        cov = prior - gain @ prior[1:]
        log_share, mean, variance = tilted(gain @ y, cov, weights, start, log_factor)
        log_mass += log_share + stats.halfnorm.logpdf(tau, scale=2)
        found.append((log_mass, np.insert(mean, 1, tau), np.insert(variance, 1, 0)))
    return mixed(*map(np.array, zip(*found, strict=True)))


def gamma_poisson(y):
    """y ~ Poisson(rate), rate ~ Gamma(k, k / exp(mu)), mu ~ N(0, 1), k ~ LogNormal(0, 2)."""
    step = 0.02
    mu, k = np.arange(-6, 18, step)[:, None], _log_axis(-9, 12, step)[None]
    prior_rate = k * np.exp(-mu)
    log_mass = (
        stats.norm.logpdf(mu)
        + stats.norm.logpdf(np.log(k), 0, 2)
        + 2 * np.log(step)
        + special.gammaln(k.T + y).sum(axis=1)
        - special.gammaln(y + 1).sum()
        - len(y) * (special.gammaln(k) + k * np.log1p(1 / prior_rate))
        - y.sum() * np.log1p(prior_rate)
    )
    kept = log_mass > log_mass.max() - 45
    mu, k, rate = (np.broadcast_to(each, kept.shape)[kept, None] for each in (mu, k, prior_rate))
    mean, variance = (k + y) / (rate + 1), (k + y) / (rate + 1) ** 2
    return mixed(log_mass[kept], np.hstack([mu, k, mean]), np.hstack([0 * mu, 0 * k, variance]))


def student_rows(y, nu):
    """y ~ StudentT(nu, mu, sigma), mu ~ N(0, 30), sigma ~ LogNormal(0, 0.5)."""
    steps = 0.02, 0.04
    mu, sigma = np.arange(-250, 250, steps[0])[:, None], _log_axis(-4, 7, steps[1])[None]
    log_mass = stats.norm.logpdf(mu, 0, 30) + stats.norm.logpdf(np.log(sigma), 0, 0.5)
    log_mass += np.log(steps).sum() + len(y) * (stats.t.logpdf(0, nu) - np.log(sigma))
    for value in y:
        log_mass -= (nu + 1) / 2 * np.log1p(((value - mu) / sigma) ** 2 / nu)
    kept = _weighty(log_mass)
    points = np.column_stack([np.broadcast_to(each, kept.shape)[kept] for each in (mu, sigma)])
    return mixed(log_mass[kept], points, 0)


def normal_rows(y, mu_sd, sigma_prior):
    """y ~ N(mu, sigma), mu ~ N(0, mu_sd). It needs four rows or more, or a light-tailed prior."""
    step, rows = 0.005, len(y)
    sigma = mu_sd * _log_axis(-30, 30, step)
    log_mass = (
        sigma_prior.logpdf(sigma)
        + np.log(sigma * step)
        - (rows - 1) / 2 * np.log(2 * np.pi * sigma**2)
        - np.log(rows) / 2
        - rows * y.var() / (2 * sigma**2)
        + stats.norm.logpdf(y.mean(), 0, np.sqrt(mu_sd**2 + sigma**2 / rows))
    )
    of_mu = 1 / (1 / mu_sd**2 + rows / sigma**2)
    mean = np.column_stack([of_mu * rows / sigma**2 * y.mean(), sigma])
    return mixed(log_mass, mean, np.outer(of_mu, [1, 0]))
