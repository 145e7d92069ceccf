"""The chance of each verdict, against the size of a bias and the number of draws."""

import itertools

import numpy as np
import pandas as pd

import bayesgauge as bg
from studies.error_rates import reference
from studies.reporting import on_all_cores, print_table

BIASES = (0.0, 0.025, 0.05, 0.075, 0.1, 0.125, 0.15, 0.2, 0.32)  # of one mean, in its sds
DRAWS = (1000, 4000, 16_000, 64_000)  # independent, over four chains
RUNS = 100


def verdict(case):
    seed, (bias, draws, _) = case
    truth = reference("normal, 3 parameters")
    theta = np.random.default_rng(seed).multivariate_normal(truth.mean, truth.cov, (4, draws // 4))
    # The others follow as their correlations say, so no error is larger than this one.
    return bg.check(theta + bias * truth.cov[0] / truth.sd[0], truth).verdict


def main():
    cases = list(itertools.product(BIASES, DRAWS, range(RUNS)))
    runs = pd.DataFrame(cases, columns=["bias", "draws", "run"])
    runs["verdict"] = on_all_cores(verdict, list(enumerate(cases)))
    cells = runs.groupby(["bias", "draws"])["verdict"].agg(
        lambda found: f"{np.mean(found == 'pass'):.0%} / {np.mean(found == 'fail'):.0%}"
    )
    print_table(
        ["Bias (sd)", *(f"{draws:,} draws" for draws in DRAWS)],
        [[bias, *cells[bias]] for bias in BIASES],
    )


if __name__ == "__main__":
    main()
