"""Posteriors that need no quadrature."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special, stats

from .case import Answer


def log_normal(x, mean, sd):
    """The normal log density, without SciPy's overhead on large grids."""
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd) - 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class GaussianPrior:
    """``mean + factor @ z`` for standard normal z, or for flat z if it is not proper."""

    mean: np.ndarray
    factor: np.ndarray
    proper: bool = True


def normal(mean, sd, shape=()) -> GaussianPrior:
    mean, sd, _ = np.broadcast_arrays(mean, sd, np.empty(shape))
    return GaussianPrior(mean.astype(float), np.diag(sd.ravel()))


FLAT = GaussianPrior(np.zeros(()), np.eye(1), proper=False)


def linear_gaussian(priors: dict[str, GaussianPrior], *observations) -> Answer:
    """Each observation is (predict, y, noise sd); ``predict`` is affine in the variables."""
    centre = np.concatenate([prior.mean.ravel() for prior in priors.values()])
    factor = linalg.block_diag(*(prior.factor for prior in priors.values()))
    proper = np.concatenate([[prior.proper] * prior.factor.shape[1] for prior in priors.values()])
    cuts = np.cumsum([prior.mean.size for prior in priors.values()])[:-1]

    def named(flat):
        parts = zip(priors.items(), np.split(flat, cuts, axis=-1), strict=True)
        return {name: x.reshape(x.shape[:-1] + prior.mean.shape) for (name, prior), x in parts}

    def residuals(flat):
        values = named(flat).values()
        return np.concatenate([np.ravel((y - f(*values)) / sd) for f, y, sd in observations])

    # Working in the prior's whitened coordinates keeps unlike scales out of the solve.
    offset = residuals(centre)
    design = np.column_stack([offset - residuals(centre + column) for column in factor.T])
    upper = linalg.cholesky(np.diag(proper * 1.0) + design.T @ design)
    shift = linalg.cho_solve((upper, False), design.T @ offset)
    mean, root = centre + factor @ shift, factor @ linalg.inv(upper)

    log_evidence = sum(
        log_normal(y, f(*named(mean).values()), sd).sum() for f, y, sd in observations
    )
    log_evidence -= shift @ shift / 2 + np.log(np.diag(upper)).sum()
    return Answer(
        named(mean),
        named(np.linalg.norm(root, axis=1)),
        log_evidence if proper.all() else np.nan,
        len(shift),
        lambda cube: named(mean + special.ndtri(cube) @ root.T),
    )


def elementwise(name: str, law, log_evidence: float = 0.0) -> Answer:
    """A variable whose elements are independent, with a frozen SciPy law."""
    mean = np.asarray(law.mean())
    return Answer(
        {name: mean},
        {name: law.std()},
        log_evidence,
        mean.size,
        lambda cube: {name: law.ppf(cube.reshape(len(cube), *mean.shape))},
    )


def independent(*parts: Answer) -> Answer:
    cuts = np.cumsum([part.dimension for part in parts])

    def from_uniform(cube):
        pieces = zip(parts, np.split(cube, cuts[:-1], axis=1), strict=True)
        return {name: x for part, u in pieces for name, x in part.from_uniform(u).items()}

    return Answer(
        {name: x for part in parts for name, x in part.mean.items()},
        {name: x for part in parts for name, x in part.sd.items()},
        sum(part.log_evidence for part in parts),
        int(cuts[-1]),
        from_uniform,
    )


def gamma_poisson(name: str, shape: float, rate: float, counts: np.ndarray) -> Answer:
    prior = stats.gamma(shape, scale=1 / rate)
    law = stats.gamma(shape + counts.sum(), scale=1 / (rate + counts.size))
    # Bayes' rule gives the evidence from any one point.
    at = law.mean()
    log_joint = prior.logpdf(at) + stats.poisson.logpmf(counts, at).sum()
    return elementwise(name, law, log_joint - law.logpdf(at))


def beta_binomial(name: str, a: float, b: float, trials, successes) -> Answer:
    """One probability for each element of ``successes``."""
    law = stats.beta(a + successes, b + trials - successes)
    return elementwise(name, law, stats.betabinom.logpmf(successes, trials, a, b).sum())


def inverse_gamma_variance(name: str, shape: float, scale: float, y: np.ndarray) -> Answer:
    """The variance of normal data whose mean is zero."""
    law = stats.invgamma(shape + y.size / 2, scale=scale + y @ y / 2)
    at = law.median()
    log_joint = stats.invgamma.logpdf(at, shape, scale=scale) + log_normal(y, 0, at**0.5).sum()
    return elementwise(name, law, log_joint - law.logpdf(at))


def dirichlet_multinomial(name: str, prior: np.ndarray, counts: np.ndarray) -> Answer:
    """The last axis is the simplex; any others are a batch."""
    a = prior + counts
    total = a.sum(axis=-1, keepdims=True)
    mean, rest = a / total, (total - a.cumsum(axis=-1))[..., :-1]

    def break_sticks(cube):
        share = special.betaincinv(a[..., :-1], rest, cube.reshape(len(cube), *rest.shape))
        ones = np.ones((*share.shape[:-1], 1))
        left = np.concatenate([ones, np.cumprod(1 - share, axis=-1)], axis=-1)
        return {name: left * np.concatenate([share, ones], axis=-1)}

    return Answer(
        {name: mean},
        {name: np.sqrt(mean * (1 - mean) / (total + 1))},
        np.sum(stats.dirichlet_multinomial.logpmf(counts, prior, counts.sum(axis=-1))),
        rest.size,
        break_sticks,
    )


def lkj_factor(name: str, n: int, eta: float) -> Answer:
    """The Cholesky factor of an LKJ matrix, from its independent partial correlations."""
    rows, columns = np.tril_indices(n, -1)
    b = eta + (n - 2 - columns) / 2

    def assemble(partial, complement):
        factor = np.broadcast_to(np.tri(n), (*partial.shape[:-1], n, n)).copy()
        for k, (i, j) in enumerate(zip(rows, columns, strict=True)):
            factor[..., i, j] *= partial[..., k]
            factor[..., i, j + 1 :] *= complement[..., k, None]
        return factor

    def from_uniform(cube):
        half = special.betaincinv(b, b, cube)
        return {name: assemble(2 * half - 1, 2 * np.sqrt(half * (1 - half)))}

    # Each entry is a product of independent terms, and so are its moments.
    mean = assemble(np.zeros_like(b), special.beta(0.5, b + 0.5) / special.beta(0.5, b))
    square = assemble(1 / (2 * b + 1), 2 * b / (2 * b + 1))
    return Answer({name: mean}, {name: np.sqrt(square - mean**2)}, 0.0, len(b), from_uniform)


def lkj_covariance_factor(name: str, n: int, eta: float, sd_law) -> Answer:
    """An LKJ factor with each row scaled by a draw of ``sd_law``, packed by rows."""
    unit = lkj_factor(name, n, eta)
    rows, columns = np.tril_indices(n)
    mean = sd_law.mean() * unit.mean[name][rows, columns]
    square = sd_law.moment(2) * (unit.mean[name] ** 2 + unit.sd[name] ** 2)[rows, columns]

    def from_uniform(cube):
        factor = unit.from_uniform(cube[:, n:])[name]
        return {name: sd_law.ppf(cube[:, :n])[:, rows] * factor[:, rows, columns]}

    return Answer({name: mean}, {name: np.sqrt(square - mean**2)}, 0.0, len(rows), from_uniform)
