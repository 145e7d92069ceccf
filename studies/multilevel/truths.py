"""Multilevel posteriors by brute force on dense grids. Nothing here uses the library.

A *conditional* maps outer parameters (points, axes) to log g with all else integrated out, and
to each quantity's mean and mean square given them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

_NODES = {2: (81, 61), 3: (55, 45)}  # on each axis of a fine and a coarse grid
_AT_ONCE = 48


@dataclass(frozen=True)
class Truth:
    log_evidence: float
    mean: np.ndarray
    sd: np.ndarray
    error: float = 0.0  # the change from a coarser grid

    def distance(self, other):
        """The largest difference, in sds for the moments and in nats for the evidence."""
        moments = np.abs([other.mean - self.mean, other.sd - self.sd]) / self.sd
        return max(moments.max(), abs(other.log_evidence - self.log_evidence))


def solve(conditional, start):
    """Each axis is center + width sinh(u), out to where the density has fallen by 30 nats."""
    center, width = np.array(start, dtype=float), np.ones(len(start))
    reach = np.tile([-4.0, 4.0], (len(start), 1))
    for _ in range(4):
        sides, log_mass, _ = _on_grid(conditional, center, width, reach, 21)
        for axis, side in enumerate(sides):
            others = tuple(set(range(len(sides))) - {axis})
            profile = special.logsumexp(log_mass, axis=others)
            shares = special.softmax(profile)
            low, center[axis], high = np.interp([0.3, 0.5, 0.7], shares.cumsum() - shares / 2, side)
            width[axis] = high - low
            first, last = np.flatnonzero(profile > profile.max() - 30)[[0, -1]]
            ends = side[[max(first - 1, 0), min(last + 1, len(side) - 1)]]
            reach[axis] = np.arcsinh((ends - center[axis]) / width[axis])
    fine, coarse = (_on_grid(conditional, center, width, reach, n)[2] for n in _NODES[len(start)])
    return Truth(fine.log_evidence, fine.mean, fine.sd, fine.distance(coarse))


def _on_grid(conditional, center, width, reach, nodes):
    u, step = np.linspace(*reach.T, nodes, retstep=True)
    sides, log_steps = (center + width * np.sinh(u)).T, np.log(step * width * np.cosh(u)).T
    points = np.stack(np.meshgrid(*sides, indexing="ij"), -1).reshape(-1, len(center))
    with np.errstate(all="ignore"):
        found = [conditional(each) for each in np.array_split(points, len(points) // _AT_ONCE)]
    log_g, mean, square = map(np.concatenate, zip(*found, strict=True))
    log_mass = np.where(np.isfinite(log_g), log_g, -np.inf) + sum(np.ix_(*log_steps)).ravel()
    weights = special.softmax(log_mass)
    kept = weights > 1e-30
    mean, square = weights[kept] @ mean[kept], weights[kept] @ square[kept]
    truth = Truth(special.logsumexp(log_mass), mean, np.sqrt(square - mean**2))
    return sides, log_mass.reshape([nodes] * len(center)), truth


def with_known(values, log_g, mean, square):
    """Put quantities that the outer parameters decide before the others."""
    return log_g, np.hstack([values, mean]), np.hstack([np.square(values), square])


def gaussian_effects(design, y, root, noise):
    """y = design v + noise, where v has the prior covariance root rootᵀ (points, size, size)."""
    root, noise = root.clip(-1e5, 1e5), noise.clip(1e-3, 1e5)[:, None, None]  # for the inverse
    precision = np.eye(design.shape[1]) + root.mT @ (design.T @ design) @ root / noise**2
    precision += 1e-15 * precision * np.eye(design.shape[1])
    cov = np.linalg.inv(precision)
    z = cov @ root.mT @ (design.T @ y)[:, None] / noise**2
    mean = (root @ z)[..., 0]
    misfit = np.square((y - mean @ design.T) / noise[:, 0]).sum(1) + np.square(z).sum((1, 2))
    log_scale = np.linalg.slogdet(precision)[1] + len(y) * np.log(2 * np.pi * noise[:, 0, 0] ** 2)
    return -(misfit + log_scale) / 2, mean, mean**2 + (root @ cov * root).sum(axis=2)


def poisson_field(counts, root, rng):
    """Counts with log rates root z, by importance sampling of z at 4,096 Sobol points.

    They are shifted afresh for each root. So their errors average out over a grid, and what is
    left shows in the change from one grid to another.
    """
    size = len(counts)
    z = np.linalg.solve(root.mT @ root + np.eye(size) / 30, root.mT @ np.log(counts)[:, None])
    for _ in range(25):
        rates = np.exp((root @ z).clip(max=8))
        precision = np.eye(size) + root.mT @ (rates * root)
        z += np.linalg.solve(precision, root.mT @ (counts[:, None] - rates) - z)
    width = 1.1 * np.linalg.cholesky(np.linalg.inv(precision))
    cube = stats.qmc.Sobol(size, rng=0).random(2048).T + rng.random((len(root), size, 1))
    normal = special.ndtri(cube % 1)
    normal = np.concatenate([normal, -normal], axis=2)
    z = z + width @ normal
    f = root @ z
    logs = counts @ f - np.exp(f).sum(1) - (np.square(z).sum(1) - np.square(normal).sum(1)) / 2
    log_g = special.logsumexp(logs, axis=1) - np.log(logs.shape[1]) + np.linalg.slogdet(width)[1]
    weights = special.softmax(logs, axis=1)[..., None]
    return log_g - special.gammaln(counts + 1).sum(), *((f**k @ weights)[..., 0] for k in (1, 2))


def one_effect_a_group(log_likelihood, law, mu, sd):
    """Each effect is mu + sd z, and z follows ``law``.

    ``log_likelihood`` maps effects (points, nodes, 1) to (points, nodes, groups).
    """
    u, step = np.linspace(-1, 1, 501, retstep=True)
    reach = np.arcsinh(law.isf(1e-15))
    z = np.sinh(reach * u)
    log_weights = law.logpdf(z) + np.log(reach * step * np.cosh(reach * u))
    effects = mu[:, None] + sd[:, None] * z
    logs = np.nan_to_num(log_likelihood(effects[..., None]), nan=-np.inf) + log_weights[:, None]
    top = logs.max(axis=1)
    weights = np.exp(logs - top[:, None])
    total, first, second = np.moveaxis(np.stack([effects**k for k in range(3)], 1) @ weights, 1, 0)
    return (top + np.log(total)).sum(axis=1), first / total, second / total
