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
# An estimate of the ESS sums over several autocorrelation times, so it has this many times
# fewer degrees of freedom than the ESS itself.
_ESS_PER_DEGREE_OF_FREEDOM = 8.0


@dataclass(frozen=True, eq=False)
class Finding:
    verdict: str
    bias_detected: bool
    table: pd.DataFrame
    growth: float  # about how many times the draws would settle the verdict


def judge(measurements: list[Measurement], tolerance: float, slowest_ess: float) -> Finding:
    """``slowest_ess`` is that of the slowest parameter, which limits what any error proves."""
    count = sum(len(measurement.labels) for measurement in measurements)

    def interval(one_sided_level: float | None) -> np.ndarray:
        parts = []
        for measurement in measurements:
            df = np.minimum(measurement.series_ess, slowest_ess) / _ESS_PER_DEGREE_OF_FREEDOM
            z = np.ones(len(df))
            if one_sided_level is not None:
                z = -special.stdtrit(np.maximum(df, 0.5), one_sided_level)
            parts.append(measurement.interval(z))
        return np.concatenate(parts, axis=1)

    def column(name: str) -> np.ndarray:
        return np.concatenate([getattr(measurement, name) for measurement in measurements])

    lower, upper = interval(FALSE_PASS)
    within = (-tolerance < lower) & (upper < tolerance)
    low, high = interval(FALSE_FAIL / (2 * count))
    outside = (low > tolerance) | (high < -tolerance)
    low, high = interval(FALSE_BIAS / (2 * count))
    biased = (low > 0) | (high < 0)
    low, high = interval(None)

    table = pd.DataFrame(
        {
            "kind": [each.kind for each in measurements for _ in each.labels],
            "estimate": column("estimate"),
            "truth": column("truth"),
            "error": column("error"),
            "standard_error": (high - low) / 2,
            "lower": lower,
            "upper": upper,
            "ess": column("ess"),
            "status": np.where(outside, "outside", np.where(within, "within", "unsettled")),
        },
        index=pd.Index(column("labels"), name="function"),
    )
    verdict = "fail" if outside.any() else "pass" if within.all() else "inconclusive"
    growth = _growth(table, biased, column("reference_error"), tolerance)
    return Finding(verdict, bool(biased.any()), table, growth)


def _growth(
    table: pd.DataFrame, biased: np.ndarray, reference_error: np.ndarray, tolerance: float
) -> float:
    """The factor on the draws that would make a fresh run pass, or fail, nearly always."""
    size, noise = table["error"].abs().to_numpy(), table["standard_error"].to_numpy()
    shrinkable = np.maximum(noise**2 - reference_error**2, 0.0)

    def factor(room: np.ndarray, standard_errors: float) -> np.ndarray:
        allowed = (np.maximum(room, tolerance / 10) / standard_errors) ** 2 - reference_error**2
        return np.where(allowed > 0, shrinkable / np.where(allowed > 0, allowed, 1.0), np.inf)

    def z(level: float) -> float:
        return float(-special.ndtri(level))

    # An error that stands out is taken at its most awkward. The rest are mostly noise.
    at_most = np.where(biased, size + 1.5 * noise, np.maximum(size - 2 * noise, 0.0))
    at_most = np.where(biased, at_most, np.minimum(at_most, tolerance / 3))
    to_pass = factor(tolerance - at_most, z(FALSE_PASS) + z(0.01 / (2 * len(size)))).max()
    beyond = biased & (size > tolerance)
    if not beyond.any():
        return float(to_pass)
    to_fail = factor(size - 1.5 * noise - tolerance, z(FALSE_FAIL / (2 * len(size))) + z(0.01))
    return float(to_fail[beyond].min())
