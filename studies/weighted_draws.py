"""How often the verdict is wrong on importance samples of a normal posterior of three parameters.

A proposal's true Pareto k is 1 - sd². "At the tolerance" weighs towards a posterior with one mean
moved by 0.1 sd. A second table has particles that were resampled, and nested samples.
"""

import numpy as np
from scipy import stats

import bayesgauge as bg
from studies.reporting import on_all_cores, print_table, rate

RUNS = 200
# The first coordinate's proposal, and the draws in each of four chains. The others are N(0, 1.1²).
PROPOSALS = {
    "N(0, 1.5²)": (stats.norm(0, 1.5), 2500),
    "Student-t(4) at 1": (stats.t(4, 1), 4000),
    "N(0, 0.85²), k = 0.28": (stats.norm(0, 0.85), 4000),
    "N(0, 0.7²), k = 0.51": (stats.norm(0, 0.7), 4000),
    "N(0, 0.55²), k = 0.70": (stats.norm(0, 0.55), 4000),
    "N(1, 1), 1,000 draws": (stats.norm(1), 250),
}


def posterior():
    model = bg.LinearRegression(np.zeros((1, 3)), [0], intercept=False, noise_var=1, prior_var=1)
    return bg.reference(model)


def runs_of(name):
    (first, length), other, truth = PROPOSALS[name], stats.norm(0, 1.1), posterior()
    rng, rows = np.random.default_rng(list(name.encode())), []
    for _ in range(RUNS):
        x = np.dstack([first.rvs((4, length), rng), other.rvs((4, length, 2), rng)])
        log_proposal = first.logpdf(x[..., 0]) + other.logpdf(x[..., 1:]).sum(axis=-1)
        correct, off = (
            bg.check(x, truth, log_weights=stats.norm.logpdf(x, mean).sum(-1) - log_proposal)
            for mean in (0, [rng.choice([-0.1, 0.1]), 0, 0])
        )
        rows.append(outcomes(correct, off))
    return np.array(rows)


def resampled(rng, ancestors, jitter=0.0, is_shuffled=True, count=4000):
    """One chain of copies of exact draws, each moved by a step that keeps the posterior."""
    parents = rng.integers(ancestors, size=count)
    copies = rng.standard_normal((ancestors, 3))[parents if is_shuffled else np.sort(parents)]
    return (np.sqrt(1 - jitter**2) * copies + jitter * rng.standard_normal(copies.shape))[None]


def nested_samples(rng, live, radius=10.0, depth=16):
    """Ideal nested sampling from a uniform ball, until exp(-depth) of its volume is left."""
    log_volumes = np.log(rng.beta(live, 1, depth * live)).cumsum()
    radii, directions = radius * np.exp(log_volumes / 3), rng.standard_normal((depth * live, 3))
    points = directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    return points[None], -0.5 * radii**2 - np.arange(len(radii)) / live


PARTICLES = {
    "copies of 300, shuffled": lambda rng: (resampled(rng, 300), None),
    "copies of 4,000, shuffled": lambda rng: (resampled(rng, 4000, count=16_000), None),
    "copies of 100, moved 0.01 sd, shuffled": lambda rng: (resampled(rng, 100, 0.01), None),
    "copies of 100, moved 0.1 sd, shuffled": lambda rng: (resampled(rng, 100, 0.1), None),
    "copies of 300, moved 0.1 sd, shuffled": lambda rng: (resampled(rng, 300, 0.1), None),
    "copies of 100, moved 0.3 sd, shuffled": lambda rng: (resampled(rng, 100, 0.3), None),
    "copies of 100, moved 0.3 sd, in order": lambda rng: (resampled(rng, 100, 0.3, False), None),
    "four runs, each of copies of 100, moved 0.3 sd, shuffled": lambda rng: (
        np.vstack([resampled(rng, 100, 0.3, count=2000) for _ in range(4)]),
        None,
    ),
    "nested sampling, 1,000 live points": lambda rng: nested_samples(rng, 1000),
}


def runs_of_particles(name):
    truth, rng, rows = posterior(), np.random.default_rng(list(name.encode())), []
    for _ in range(RUNS):
        x, logs = PARTICLES[name](rng)
        moved = x + np.array([0.1, 0, 0])
        rows.append(outcomes(*(bg.check(each, truth, log_weights=logs) for each in (x, moved))))
    return np.array(rows)


def outcomes(correct, off):
    verdict = correct.verdict
    return [verdict == "pass", verdict == "fail", correct.bias_detected, off.verdict == "pass"]


def main():
    print_runs("Proposal", PROPOSALS, on_all_cores(runs_of, PROPOSALS))
    print_runs("Particles", PARTICLES, on_all_cores(runs_of_particles, PARTICLES))


def print_runs(title, names, found):
    header = [title, "Runs", "Correct: `pass`", "Correct: `fail`", "Correct: `bias_detected`"]
    print_table(
        [*header, "At the tolerance: `pass`"],
        [
            [name, len(rows), rows[:, 0].sum(), *map(rate, rows.T[1:])]
            for name, rows in [*zip(names, found, strict=True), ("**all**", np.vstack(found))]
        ],
    )


if __name__ == "__main__":
    main()
