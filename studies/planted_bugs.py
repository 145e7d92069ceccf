"""Real samplers with one planted bug each: what the verdict says, and what R-hat and ESS say.

Each sampler is a function (rng, draws, bug) -> (chain, draw, parameter), and is correct when
``bug`` is false.
"""

import itertools
from functools import cache

import numpy as np

import bayesgauge as bg
from studies.reporting import on_all_cores, print_table

CHAINS, DRAWS, WARM_UP, REPEATS = 4, 8000, 500, 20

COIN = bg.BetaBinomial(2, 10)
_X = np.array([[1.0, 0.8], [-0.6, -1.0], [0.9, 0.3], [-1.2, -0.5], [0.4, 1.1], [-0.3, -0.7]])
_Y = np.array([1.9, -1.1, 1.5, -2.0, 1.2, -0.4])
_PRIOR_VAR = 0.5
LINE = bg.LinearRegression(_X, _Y, noise_var=1.0, prior_var=_PRIOR_VAR, intercept=False)
_PRECISION = _X.T @ _X + np.eye(2) / _PRIOR_VAR


def log_line(w, rows=slice(None), prior=True):
    squares = np.square(w @ _X[rows].T - _Y[rows]).sum(axis=-1)
    return -0.5 * (squares + prior * np.square(w).sum(axis=-1) / _PRIOR_VAR)


def log_coin(p):
    inside = np.clip(p[..., 0], 1e-300, 1 - 1e-16)
    return np.where(p[..., 0] == inside, 2 * np.log(inside) + 8 * np.log1p(-inside), -np.inf)


def run(step, start, draws):
    x, path = np.tile(start, (CHAINS, 1)), []
    for _ in range(WARM_UP + draws):
        x = step(x)
        path.append(x)
    return np.stack(path[WARM_UP:], axis=1)


def accept(rng, log_ratio, candidate, x):
    return np.where(np.log(rng.random((len(x), 1))) < log_ratio[:, None], candidate, x)


def random_walk(rng, log_g, scale):
    def step(x):
        candidate = x + scale * rng.standard_normal(x.shape)
        return accept(rng, log_g(candidate) - log_g(x), candidate, x)

    return step


def no_hastings_term(rng, draws, bug):
    def step(p):
        candidate = p * np.exp(rng.standard_normal(p.shape))
        hastings = 0.0 if bug else np.log(candidate / p)[:, 0]
        return accept(rng, log_coin(candidate) - log_coin(p) + hastings, candidate, p)

    return run(step, [0.3], draws)


def no_jacobian(rng, draws, bug):
    def log_g(x):
        p = 1 / (1 + np.exp(-x))
        return log_coin(p) + (0.0 if bug else np.log(p * (1 - p))[:, 0])

    return 1 / (1 + np.exp(-run(random_walk(rng, log_g, 1.8), [0.0], draws)))


def rejected_draws_dropped(rng, draws, bug):
    path = run(random_walk(rng, log_line, 1.5), [0.0, 0.0], 8 * draws)
    if not bug:
        return path[:, ::8]
    return np.array([chain[1:][np.diff(chain[:, 0]) != 0][: draws // 2] for chain in path])


def retry_until_accepted(rng, draws, bug):
    attempt = random_walk(rng, log_line, 1.5)

    def step(x):
        moved = attempt(x)
        while bug and (stuck := (moved == x).all(axis=1, keepdims=True)).any():
            moved = np.where(stuck, attempt(x), moved)
        return moved

    return run(step, [0.0, 0.0], draws // 4) if bug else run(step, [0.0, 0.0], 3 * draws)


def gibbs(rng, draws, power=0.5, is_stale=False):
    def step(w):
        new = w.copy()
        for own, other in ((0, 1), (1, 0)):
            given = (w if is_stale else new)[:, other]
            mean = (_X[:, own] @ _Y - _PRECISION[own, other] * given) / _PRECISION[own, own]
            new[:, own] = rng.normal(mean, _PRECISION[own, own] ** -power)
        return new

    return run(step, [0.0, 0.0], draws)


def sd_taken_for_variance(rng, draws, bug):
    return gibbs(rng, draws, power=0.25 if bug else 0.5)


def right_marginals_wrong_correlation(rng, draws, bug):
    """Updating both weights from the old values keeps each marginal, and loses the correlation."""
    return gibbs(rng, draws, is_stale=bug)


def prior_left_out(rng, draws, bug):
    return run(random_walk(rng, lambda w: log_line(w, prior=not bug), 0.8), [0.0, 0.0], 2 * draws)


def half_the_data(rng, draws, bug):
    rows = slice(3 if bug else None)
    return run(random_walk(rng, lambda w: log_line(w, rows), 0.8), [0.0, 0.0], 2 * draws)


def unadjusted_langevin(rng, draws, bug, size=0.13):
    def drifted(w):
        return w + size * (_Y @ _X - w @ _PRECISION)

    def log_proposal(to, start):
        return -np.square(to - drifted(start)).sum(axis=1) / (4 * size)

    def step(w):
        candidate = drifted(w) + np.sqrt(2 * size) * rng.standard_normal(w.shape)
        hastings = log_proposal(w, candidate) - log_proposal(candidate, w)
        log_ratio = log_line(candidate) - log_line(w) + hastings
        return candidate if bug else accept(rng, log_ratio, candidate, w)

    return run(step, [0.0, 0.0], draws)


def adaptation_never_stops(rng, draws, bug):
    """An independence proposal is refitted to the last few draws, so it follows the chain."""
    recent = list(rng.uniform(0.05, 0.6, (3, CHAINS, 1)))
    steps, center, width = itertools.count(), 0.3, 0.3

    def step(p):
        nonlocal center, width
        recent[:] = [*recent[1:], p]
        if bug:
            center, width = np.mean(recent, axis=0), 0.05 + 2.4 * np.std(recent, axis=0)
        elif next(steps) < WARM_UP:
            center, width = np.mean(recent), 0.1 + np.std(recent)
        candidate = center + width * rng.standard_normal(p.shape)
        hastings = (np.square(candidate - center) - np.square(p - center)) / (2 * width**2)
        return accept(rng, log_coin(candidate) - log_coin(p) + hastings[:, 0], candidate, p)

    return run(step, [0.3], 2 * draws)


SAMPLERS = {
    no_hastings_term: COIN,
    no_jacobian: COIN,
    rejected_draws_dropped: LINE,
    retry_until_accepted: LINE,
    sd_taken_for_variance: LINE,
    prior_left_out: LINE,
    half_the_data: LINE,
    unadjusted_langevin: LINE,
    right_marginals_wrong_correlation: LINE,
    adaptation_never_stops: COIN,
}

reference = cache(bg.reference)


def judge(case):
    sampler, bug, seed = case
    check = bg.check(sampler(np.random.default_rng(seed), DRAWS, bug), reference(SAMPLERS[sampler]))
    return check.verdict, check.worst_error, check.r_hat >= 1.01 or check.ess <= 400


def main():
    rows = []
    cases = [(s, bug, seed) for s in SAMPLERS for bug in (True, False) for seed in range(REPEATS)]
    results = np.array(on_all_cores(judge, cases), dtype=object).reshape(-1, 2, REPEATS, 3)
    for sampler, (buggy, mended) in zip(SAMPLERS, results, strict=True):
        rows.append(
            [
                sampler.__name__.replace("_", " "),
                f"{np.median(buggy[:, 1]):.2f}",
                *(sum(buggy[:, 0] == verdict) for verdict in ("pass", "fail")),
                sum(buggy[:, 2]),
                sum(mended[:, 0] == "pass"),
            ]
        )
    header = ["Bug", "Worst error (sd)", "`pass`", "`fail`", "Caught by R-hat or ESS"]
    print_table([*header, "`pass` once mended"], rows)


if __name__ == "__main__":
    main()
