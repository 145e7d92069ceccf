"""From measured errors to pass, fail or inconclusive.

To pass, every error must be shown to be inside the tolerance. One wrong interval is enough for
a false pass, but only the interval of the error that is really outside, so no correction for
the number of functions is needed. To fail, one error must be shown to be outside. Any function
could raise that alarm, so its level is shared among them all.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge.checks.functions import ForEach
from bayesgauge.checks.measurement import Measurement
from bayesgauge.references.parts import Parts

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


def judge(
    measurements: list[Measurement], tolerance: float, slowest_ess: float, owners: list[str]
) -> Finding:
    """``slowest_ess`` is that of the slowest parameter, which limits what any error proves.

    ``owners`` names the variable of each parameter.
    """

    def gathered(of: Callable[[Measurement], ArrayLike]) -> np.ndarray:
        return np.hstack([np.broadcast_to(of(each), each.estimate.shape) for each in measurements])

    def interval(level: float, to_pass: bool = False) -> np.ndarray:
        return np.hstack([each.interval(level, slowest_ess, to_pass) for each in measurements])

    error, own_unit = gathered(lambda m: m.error), gathered(lambda m: m.own_unit)
    unit = gathered(lambda m: m.functions.unit)
    is_variance = gathered(lambda m: m.functions.is_variance)
    stands_for = gathered(lambda m: m.stands_for)
    tests = int(stands_for.sum())

    # 1. What is shown to be within the tolerance. Where the unit is in doubt, each verdict takes
    # the one that makes it harder to reach.
    least, most = np.where(is_variance, _variance_limits(tolerance) / unit, _NO_LIMITS)
    to_pass, to_fail = tolerance * np.minimum(own_unit, 1), tolerance * np.maximum(own_unit, 1)
    lower, upper = interval(FALSE_PASS, to_pass=True)
    within = (-to_pass < lower) & (upper < to_pass) & (least < error) & (error < most)

    # 2. What is shown to be outside it, or not to be zero, whatever the draws have not seen.
    unseen_above = gathered(lambda m: m.functions.unseen[0]) / unit
    unseen_below = gathered(lambda m: m.functions.unseen[1]) / unit

    def excludes(ends: np.ndarray, low: ForEach, high: ForEach) -> np.ndarray:
        return (ends[0] - unseen_above > high) | (ends[1] + unseen_below < low)

    floor, ceiling = np.maximum(least, -to_fail), np.minimum(most, to_fail)
    to_prove = interval(FALSE_FAIL / (2 * tests))
    outside = excludes(to_prove, floor, ceiling)
    biased = excludes(interval(FALSE_BIAS / (2 * tests)), 0.0, 0.0)
    unprovable = (to_prove[1] < floor) & is_variance & np.isinf(unseen_below)
    unprovable &= ~gathered(lambda m: m.functions.has_true_sd)

    # 3. What the reference is too rough ever to pass. The largest of n normal errors is about
    # √(2 log n), and a pass needs an interval past that.
    of_reference = gathered(lambda m: m.functions.standard_error) / unit
    reach = (np.sqrt(2 * np.log(tests)) - special.ndtri(FALSE_PASS)) * of_reference
    reach += np.where(is_variance, np.maximum(unseen_above, unseen_below), 0)
    is_hopeless = gathered(lambda m: m.functions.is_rough)
    is_hopeless &= reach > _ROOM_FOR_THE_REFERENCE * tolerance
    counts = within | biased | ~is_hopeless
    verdict = "fail" if outside.any() else "pass" if within[counts].all() else "inconclusive"

    # 4. How many draws would settle it. For a detected bias, plan with the estimate plus or minus
    # 1.5 standard errors. Otherwise the estimate is mostly noise, so plan with two fewer, and with
    # a third of the tolerance at most.
    of_draws = gathered(lambda m: m.standard_error)
    bound = gathered(lambda m: m.functions.bound) / unit

    def growth(room: np.ndarray, level: float, count: int) -> np.ndarray:
        """The factor on the draws at which an interval at ``level`` nearly always fits ``room``."""
        standard_errors = -special.ndtri(level) - special.ndtri(_CHANCE_OF_NO_VERDICT / count)
        # An error within a tenth of the tolerance of it is not worth planning for.
        room = np.maximum(room, tolerance / 10) - bound
        allowed = (room / standard_errors) ** 2 - of_reference**2
        return np.where((room > 0) & (allowed > 0), of_draws**2 / np.abs(allowed), np.inf)

    size, noise = np.abs(error), np.hypot(of_draws, of_reference)
    limit = np.where(error > 0, ceiling, -floor)
    if (beyond := biased & (size - bound > limit)).any():
        needed = growth(size - 1.5 * noise - limit, FALSE_FAIL / (2 * tests), 1)[beyond].min()
    else:
        expected = np.where(biased, size + 1.5 * noise, np.clip(size - 2 * noise, 0, to_pass / 3))
        needed = growth(np.minimum(to_pass - expected, -2 * least), FALSE_PASS, 2 * tests)
        needed = needed[~is_hopeless].max()

    table = pd.DataFrame(
        {
            "kind": gathered(lambda m: m.functions.kind),
            "estimate": gathered(lambda m: m.estimate),
            "truth": gathered(lambda m: m.functions.mean),
            "error": error,
            "standard_error": noise,
            "lower": lower,
            "upper": upper,
            "ess": gathered(lambda m: m.ess),
            "status": np.where(outside, "outside", np.where(within, "within", "unsettled")),
            "variable": gathered(lambda m: _variables(m.functions.parameters, owners)),
        },
        index=pd.Index(gathered(lambda m: m.functions.labels), name="function"),
    )
    short, searched = list(table.index[unprovable]), int(stands_for[~counts].sum())
    return Finding(verdict, bool(biased.any()), table[counts], float(needed), short, searched)


def judge_evidence(estimates: np.ndarray, truth: Parts, tolerance: float) -> str:
    """``estimates`` of the log evidence are one exact figure (), or noisy ones (runs,)."""
    count, error = estimates.size, abs(estimates.mean() - truth.log_evidence)

    def margin(level: float) -> float:
        noise = 0.0 if estimates.ndim == 0 else np.inf
        if count > 1:
            noise = -special.stdtrit(count - 1, level) * estimates.std(ddof=1) / np.sqrt(count)
        return float(noise + truth.log_evidence_error)

    if error + margin(FALSE_PASS) < tolerance:
        return "pass"
    return "fail" if error - margin(FALSE_FAIL) > tolerance else "inconclusive"


def _variables(parameters: np.ndarray | None, owners: list[str]) -> list[str] | str:
    return "(jointly)" if parameters is None else [owners[index] for index in parameters]


def _variance_limits(tolerance: float) -> np.ndarray:
    """How far a variance of 1 may fall and rise. A loose tolerance allows a normal's more."""
    of_a_normal = np.sqrt(2) * tolerance
    return np.array(
        [[min(MAX_SD_RATIO**-2 - 1, -of_a_normal)], [max(MAX_SD_RATIO**2 - 1, of_a_normal)]]
    )
