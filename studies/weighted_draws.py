"""How often the verdict is wrong on importance samples of a normal posterior of three parameters.

A proposal's true Pareto k is 1 - sd². "At the tolerance" weighs towards a posterior with one mean
moved by 0.1 sd.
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
        verdict = correct.verdict
        rows.append(
            [verdict == "pass", verdict == "fail", correct.bias_detected, off.verdict == "pass"]
        )
    return np.array(rows)


def main():
    found = on_all_cores(runs_of, PROPOSALS)
    header = ["Proposal", "Runs", "Correct: `pass`", "Correct: `fail`", "Correct: `bias_detected`"]
    print_table(
        [*header, "At the tolerance: `pass`"],
        [
            [name, len(rows), rows[:, 0].sum(), *map(rate, rows.T[1:])]
            for name, rows in [*zip(PROPOSALS, found, strict=True), ("**all**", np.vstack(found))]
        ],
    )


if __name__ == "__main__":
    main()
