"""Does a logistic reference's stated error hold? Random problems against independent answers.

The answers share no code with the library. One and two weights use nested adaptive quadrature.
More use importance sampling from a Student-t, whose own error is allowed for, so for them the
check is only as fine as the last column of the table.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import integrate, special, stats

import bayesgauge as bg
from studies.reporting import on_all_cores, print_table

PROBLEMS = 240
KINDS = ("overlapping", "separable", "ill-scaled")
SIZES = (1, 2, 2, 2, 2, 3, 3, 4, 6, 9)


def problem(seed):
    """Return the kind, the signed rows, the prior variance and the library's model."""
    rng = np.random.default_rng(seed)
    kind, size = KINDS[seed % 3], SIZES[seed // 3 % len(SIZES)]
    X = rng.standard_normal((int(rng.integers(4 * size, 4 * size + 50)), size))
    X[:, 0] = 1.0 if size > 1 and rng.random() < 0.5 else X[:, 0]
    z = X @ rng.standard_normal(size)
    y = z > 0 if kind == "separable" else rng.random(len(z)) < special.expit(z)
    if kind == "ill-scaled":
        X = (X + rng.uniform(0, 10, size) * (X.std(axis=0) > 0)) * 10 ** rng.uniform(-3, 3, size)
    variance = 10 ** rng.uniform(-1, 6 if size <= 3 else 2)
    model = bg.LogisticRegression(X, y, prior_var=variance, intercept=False)
    return kind, X * np.where(y, 1, -1)[:, None], variance, model


def log_g(w, rows, variance):
    prior = -0.5 * (
        np.square(w).sum(axis=-1) / variance + w.shape[-1] * np.log(2 * np.pi * variance)
    )
    return prior + special.log_expit(w @ rows.T).sum(axis=-1)


def summarise(sums, center, scale, height):
    """From the integrals of 1, u and u², where w = center + scale u."""
    mean, square = np.split(sums[1:] / sums[0], 2)
    return np.log(sums[0]) + height, center + scale * mean, scale * np.sqrt(square - mean**2)


def by_quadrature(rows, variance, center, root):
    """Gauss-Kronrod over the angle about w = 0, split at every wall, and panels along each ray."""
    scale, height = np.linalg.norm(root, axis=1), log_g(center, rows, variance)
    distance = np.linalg.norm(np.linalg.solve(root, center))
    edges = np.concatenate([[0], np.geomspace(1e-7, 1, 22)[:-1], np.arange(1, distance + 60, 0.75)])
    nodes, weights = special.roots_legendre(12)
    radii = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
    weights = (np.diff(edges)[:, None] * weights / 2).ravel() * radii ** (len(center) - 1)

    def along(direction):
        w = radii[:, None] * (root @ direction)
        u = (w - center) / scale
        mass = weights * np.exp(log_g(w, rows, variance) - height)
        return mass @ np.column_stack([np.ones(len(u)), u, u**2])

    if len(center) == 1:
        sums = along(np.ones(1)) + along(-np.ones(1))
    else:
        normals = rows @ root
        walls = np.arctan2(normals[:, 0], -normals[:, 1]) % np.pi
        walls = np.concatenate([walls, walls + np.pi])
        # A steep wall has a layer so thin that the adaptive rule must be shown where it is.
        near = walls[np.argsort([-along(np.array([np.cos(a), np.sin(a)]))[0] for a in walls])[:4]]
        layers = near[:, None] + np.outer([1, -1], np.geomspace(1e-7, 0.1, 7)).ravel()
        sums, _ = integrate.quad_vec(
            lambda angle: along(np.array([np.cos(angle), np.sin(angle)])),
            0,
            2 * np.pi,
            points=np.concatenate([walls, layers.ravel() % (2 * np.pi)]),
            epsrel=1e-13,
        )
    return summarise(sums, center, scale, height + np.linalg.slogdet(root)[1]), 1e-12


def by_sampling(rows, variance, center, root, points=2**17, replicates=8):
    size, answers = len(center), []
    scale, height = np.linalg.norm(root, axis=1), log_g(center, rows, variance)
    proposal = stats.multivariate_t(np.zeros(size), df=5)
    for seed in range(replicates):
        cube = stats.qmc.Sobol(size + 1, rng=seed).random(points) + 2.0**-31
        spread = np.interp(special.ndtri(cube[:, 0]), *_T_SCALES)
        x = special.ndtri(cube[:, 1:]) * np.exp(spread)[:, None]
        w = center + x @ root.T
        mass = np.exp(log_g(w, rows, variance) - height - proposal.logpdf(x)) / points
        u = (w - center) / scale
        answers.append(mass @ np.column_stack([np.ones(points), u, u**2]))
    height += np.linalg.slogdet(root)[1]
    pooled = summarise(np.mean(answers, axis=0), center, scale, height)
    errors = [distance(summarise(sums, center, scale, height), pooled) for sums in answers]
    return pooled, 2 * np.mean(np.max(errors, axis=1)) / np.sqrt(replicates - 1)


_SCORES = np.linspace(-6.2, 6.2, 20_001)
_T_SCALES = _SCORES, 0.5 * np.log(5 / stats.chi2.ppf(special.ndtr(_SCORES), 5))


def distance(found, truth):
    """The errors in log Z, and in the worst mean or sd."""
    moments = np.concatenate([(found[1] - truth[1]) / truth[2], found[2] / truth[2] - 1])
    return abs(found[0] - truth[0]), np.abs(moments).max()


def trial(seed):
    kind, rows, variance, model = problem(seed)
    row = {"kind": kind, "size": rows.shape[1], "seed": seed}
    try:
        with warnings.catch_warnings(action="ignore", category=bg.PriorWarning):
            reference = bg.reference(model)
    except bg.UnreliableReferenceError:
        return row
    # The reference only places the nodes. The answer does not depend on where they are.
    root = np.linalg.cholesky(reference.cov)
    # A sampled answer can miss its own error bar, so a disagreement is put to a far longer run.
    longer = partial(by_sampling, points=2**20, replicates=16)
    for method in [by_quadrature] if rows.shape[1] <= 2 else [by_sampling, longer]:
        truth, own_error = method(rows, variance, reference.mean, root)
        found = reference.log_evidence, reference.mean, reference.sd
        in_evidence, in_moments = distance(found, truth)
        held = (
            in_moments <= reference.error + own_error
            and in_evidence <= reference.log_evidence_error + own_error
        )
        if held:
            break
    return row | {"stated": reference.error, "actual": in_moments, "own": own_error, "held": held}


def main():
    trials = pd.DataFrame(on_all_cores(trial, range(PROBLEMS)))
    trials["weights"] = pd.cut(trials["size"], [0, 2, 3, 9], labels=["1 or 2", "3", "4 to 9"])
    rows = []
    for name, group in [*trials.groupby(["weights", "kind"]), (("**all**", ""), trials)]:
        given = group.dropna(subset="stated")
        medians = [f"{given[column].median():.0e}" for column in ("stated", "own")]
        rows.append([*name, len(group), len(group) - len(given), given["held"].sum(), *medians])
    header = ["Weights", "Data", "Problems", "Refused", "Bound held", "Median bound"]
    print_table([*header, "Median error of the check"], rows)
    missed = trials[trials["held"].eq(False)]
    if len(missed):
        print(missed.to_string())


if __name__ == "__main__":
    main()
