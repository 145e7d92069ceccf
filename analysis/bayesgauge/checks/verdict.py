"""From measured errors to pass, fail or inconclusive.

To pass, every error must be shown to be inside the tolerance. One wrong interval is enough for
a false pass, but only the interval of the error that is really outside, so no correction for
the number of functions is needed. To fail, one error must be shown to be outside. Any function
could raise that alarm, so its level is shared among them all.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayesgauge.checks.measurement import Measurement

# Each is under the rate promised (1%, 0.1% and 1%), because the ESS is only an estimate.
FALSE_PASS = 0.006
FALSE_FAIL = 0.0005
FALSE_BIAS = 0.003
# With rare large values the sd of a square is huge, and most of the variance could be missing
# within the tolerance. So an sd must also be within this factor of the truth.
MAX_SD_RATIO = 1.25
_CHANCE_OF_NO_VERDICT = 0.01  # in a run of the length that is advised
_ROOM_FOR_THE_REFERENCE = 0.6  # the share of the tolerance that its noise may take
_NO_LIMITS = np.array([[-np.inf], [np.inf]])


@dataclass(frozen=True, eq=False)
class Finding:
    verdict: str
    bias_detected: bool
    table: pd.DataFrame
    growth: float  # about how many times the draws would settle the verdict
    # The functions that would be outside the tolerance, but that rare values could account for.
    unprovable: list[str]
    # How many were only searched for a bias, since the reference is too rough for them to pass.
    searched: int


def judge(measurements: list[Measurement], tolerance: float, slowest_ess: float) -> Finding:
    """``slowest_ess`` is that of the slowest parameter, which limits what any error proves."""

    def column(name: str) -> np.ndarray:
        return np.hstack([np.broadcast_to(getattr(m, name), len(m.labels)) for m in measurements])

    def interval(level: float, to_pass: bool = False) -> np.ndarray:
        return np.hstack([each.interval(level, slowest_ess, to_pass) for each in measurements])

    error, is_variance, own_unit = column("error"), column("is_variance"), column("own_unit")
    least, most = np.where(is_variance, _variance_limits(tolerance) / column("unit"), _NO_LIMITS)
    # Where the unit is in doubt, each verdict takes the one that makes it harder to reach.
    to_pass, to_fail = tolerance * np.minimum(own_unit, 1), tolerance * np.maximum(own_unit, 1)
    lower, upper = interval(FALSE_PASS, to_pass=True)
    within = (-to_pass < lower) & (upper < to_pass) & (least < error) & (error < most)

    tests = int(column("stands_for").sum())
    unseen = np.hstack([np.broadcast_arrays(*m.unseen, m.error)[:2] for m in measurements])
    unseen *= [[-1], [1]]

    def excludes(ends: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
        return (ends[0] > high) | (ends[1] < low)

    floor, ceiling = np.maximum(least, -to_fail), np.minimum(most, to_fail)
    as_drawn = interval(FALSE_FAIL / (2 * tests))
    outside = excludes(as_drawn + unseen, floor, ceiling)
    biased = excludes(interval(FALSE_BIAS / (2 * tests)) + unseen, 0.0, 0.0)
    unprovable = (as_drawn[1] < floor) & is_variance & ~column("has_true_sd") & np.isinf(unseen[1])
    of_draws = np.hstack([np.mean(m.half_widths(np.ones(len(m.labels))), 0) for m in measurements])
    of_reference, bound = column("reference_standard_error"), column("reference_bound")
    # The largest of n normal errors is about √(2 log n), and a pass needs an interval past that.
    reach = (np.sqrt(2 * np.log(tests)) - special.ndtri(FALSE_PASS)) * of_reference
    reach += np.where(is_variance, np.abs(unseen).max(axis=0), 0)
    is_hopeless = column("is_rough") & (reach > _ROOM_FOR_THE_REFERENCE * tolerance)
    counts = within | biased | ~is_hopeless
    table = pd.DataFrame(
        {
            "kind": column("kind"),
            "estimate": column("estimate"),
            "truth": column("truth"),
            "error": error,
            "standard_error": np.hypot(of_draws, of_reference),
            "lower": lower,
            "upper": upper,
            "ess": column("ess"),
            "status": np.where(outside, "outside", np.where(within, "within", "unsettled")),
            "variable": column("variable"),
        },
        index=pd.Index(column("labels"), name="function"),
    )

    def growth(room: np.ndarray, level: float, count: int) -> np.ndarray:
        """The factor on the draws at which an interval at ``level`` nearly always fits ``room``."""
        standard_errors = -special.ndtri(level) - special.ndtri(_CHANCE_OF_NO_VERDICT / count)
        # An error within a tenth of the tolerance of it is not worth planning for.
        room = np.maximum(room, tolerance / 10) - bound
        allowed = (room / standard_errors) ** 2 - of_reference**2
        return np.where((room > 0) & (allowed > 0), of_draws**2 / np.abs(allowed), np.inf)

    # For a detected bias, plan with the estimate plus or minus 1.5 standard errors. Otherwise the
    # estimate is mostly noise, so plan with two fewer, and with a third of the tolerance at most.
    size, noise = np.abs(error), table["standard_error"].to_numpy()
    limit = np.where(error > 0, ceiling, -floor)
    if (beyond := biased & (size - bound > limit)).any():
        needed = growth(size - 1.5 * noise - limit, FALSE_FAIL / (2 * tests), 1)[beyond].min()
    else:
        expected = np.where(biased, size + 1.5 * noise, np.clip(size - 2 * noise, 0, to_pass / 3))
        needed = growth(np.minimum(to_pass - expected, -2 * least), FALSE_PASS, 2 * tests)
        needed = needed[~is_hopeless].max()
    verdict = "fail" if outside.any() else "pass" if within[counts].all() else "inconclusive"
    short, searched = list(table.index[unprovable]), int(column("stands_for")[~counts].sum())
    return Finding(verdict, bool(biased.any()), table[counts], float(needed), short, searched)


def _variance_limits(tolerance: float) -> np.ndarray:
    """How far a variance of 1 may fall and rise. A loose tolerance allows a normal's more."""
    of_a_normal = np.sqrt(2) * tolerance
    return np.array(
        [[min(MAX_SD_RATIO**-2 - 1, -of_a_normal)], [max(MAX_SD_RATIO**2 - 1, of_a_normal)]]
    )
