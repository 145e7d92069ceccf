"""How often the verdict is wrong on the zoo, with every kind of reference that a user can have.

Chains are as in ``error_rates``, and long enough that most correct runs reach a verdict.
"""

import itertools
import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import bayesgauge as bg
from studies.error_rates import normal_chains
from studies.reporting import on_all_cores, print_table, rate
from studies.zoo import ZOO

TOLERANCE = 0.1
LENGTHS = {0.0: 3000, 0.5: 6000}  # of each of four chains, by autocorrelation
RUNS = 6  # of each case, reference, autocorrelation and law
TRUSTED_DRAWS = 10_000  # in each of four chains
CLIP = 4.0


def chains(case, autocorrelation, length, rng):
    z = normal_chains(autocorrelation, (4, length, case.dimension), rng)
    return case.from_uniform(special.ndtr(z))


def tested_element(case):
    """The first parameter that has a finite, non-zero sd."""
    for name, sd in case.sd.items():
        for index in np.ndindex(sd.shape):
            if 0 < sd[index] < np.inf:
                return lambda draws, n=name, i=index: (
                    (draws[n][..., *i] - case.mean[n][i]) / case.sd[n][i]
                )
    raise ValueError("Every parameter is constant or has no variance.")


def tilt(case):
    """Return h, with a mean of 0, such that weighing by 1 + h moves one mean by the tolerance.

    Were h just 0.1 z, for that parameter's standard score z, no other error could be as large,
    by the Cauchy-Schwarz inequality. It is clipped so that it can be sampled by rejection.
    """
    score = tested_element(case)
    z = score(chains(case, 0.0, 100_000, np.random.default_rng(0)))
    center = z.clip(-CLIP, CLIP).mean()
    slope = TOLERANCE / np.mean(z * (z.clip(-CLIP, CLIP) - center))
    return lambda draws: slope * (score(draws).clip(-CLIP, CLIP) - center), slope * (CLIP - center)


def tilted_chains(case, h, highest, autocorrelation, length, rng):
    draws = chains(case, autocorrelation, 2 * length, rng)
    kept = rng.random((4, 2 * length)) * (1 + highest) < 1 + h(draws)
    first = np.argsort(~kept, axis=1, kind="stable")[:, : min(length, kept.sum(axis=1).min())]
    return {name: values[np.arange(4)[:, None], first] for name, values in draws.items()}


def references(case, rng):
    """Yield a function for each kind of reference. Trusted draws are fresh for every run."""
    try:
        integrated = bg.reference(case.declare())
        yield "integrated", lambda: integrated
    except bg.UnreliableReferenceError:
        pass
    if all(np.all((sd > 0) & (sd < np.inf)) for sd in case.sd.values()):
        yield "`from_moments`", partial(bg.Reference.from_moments, case.mean, sd=case.sd)

    def from_draws():
        return bg.Reference.from_draws(chains(case, 0.0, TRUSTED_DRAWS, rng), names=list(case.mean))

    yield "`from_draws`", from_draws


def runs_of(name, runs=RUNS):
    case, rng, rows = ZOO[name], np.random.default_rng(list(name.encode())), []
    h, highest = tilt(case)
    for kind, make in references(case, rng):
        for (autocorrelation, length), _ in itertools.product(LENGTHS.items(), range(runs)):
            truth = make()
            correct = bg.check(chains(case, autocorrelation, length, rng), truth)
            off = bg.check(tilted_chains(case, h, highest, autocorrelation, length, rng), truth)
            rows.append((name, kind, correct.verdict, correct.bias_detected, off.verdict))
    return rows


def main(runs=RUNS):
    rows = itertools.chain.from_iterable(on_all_cores(partial(runs_of, runs=runs), list(ZOO)))
    runs = pd.DataFrame(rows, columns=["case", "reference", "correct", "bias", "off"])
    header = ["Reference", "Models", "Runs", "Correct: `pass`", "Correct: `fail`"]
    print_table(
        [*header, "Correct: `bias_detected`", "At the tolerance: `pass`"],
        [
            [
                *(kind, group["case"].nunique(), len(group), sum(group.correct == "pass")),
                *map(rate, (group.correct == "fail", group.bias, group.off == "pass")),
            ]
            for kind, group in [*runs.groupby("reference", sort=False), ("**all**", runs)]
        ],
    )
    wrong = runs[(runs.correct == "fail") | runs.bias | (runs.off == "pass")]
    print(wrong.value_counts().sort_index().to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
