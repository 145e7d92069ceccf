"""The analyst's question: are the numbers from these very draws right?

They are judged as they stand. There is no allowance for their Monte Carlo error, since a number
that is wrong by chance is as wrong as any other. Only the reference's own error is allowed for.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayesgauge.checks.functions import Functions, Points
from bayesgauge.checks.parameter_functions import QUANTILE_LEVELS, ParameterTests
from bayesgauge.checks.verdict import FALSE_FAIL, FALSE_PASS
from bayesgauge.draws import Draws
from bayesgauge.numerics.sobol import REPLICATES
from bayesgauge.references.expectations import LEAST_UNIT
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.batches import batches

TAIL = 0.05
LEAST_IN_A_TAIL, MOST_IN_A_TAIL = 0.02, 0.10
ASPECTS = ("centre", "spread", "lower tail", "upper tail")
_IQR_OF_A_NORMAL = 1.349
# The standard error of a median or of an interquartile range, in those of a mean. It is 1.25 and
# 1.17 for a normal, and 1.06 and 1.57 for a Cauchy.
_NOISE_OF_QUARTILES = 2.0


@dataclass(frozen=True, eq=False)
class Estimates:
    """``table`` and ``details`` are those of ``Check.estimates`` and ``Check.estimate_details``."""

    verdict: str
    table: pd.DataFrame
    details: pd.DataFrame


def judge_estimates(
    draws: Draws, truth: Parts, tests: ParameterTests, tolerance: float
) -> Estimates:
    own, true = _summary(draws), _true_summary(truth, tests)
    by_quartiles = ~np.isfinite(truth.sd)
    centre, spread = _centre_and_spread(own, by_quartiles)
    true_centre, true_spread = _centre_and_spread(true, by_quartiles)
    # The sd of an event says nothing that its probability does not.
    unit = np.where(tests.is_event, np.maximum(true_spread, LEAST_UNIT), true_spread)
    errors = np.array([centre - true_centre, (spread - true_spread) * ~tests.is_event]) / unit
    # An error in a constant has no scale: it is none at all, or it is infinite.
    is_kept = np.isclose([centre, centre + spread], true_centre, 1e-3, 1e-4)
    errors = np.where(unit != 0, errors, np.where(is_kept, 0.0, np.inf))

    tails = tests.tails.get(TAIL), tests.tails.get(1 - TAIL)
    points = Points(draws.flat, truth)
    shares, true_shares, share_bounds, share_noise = np.stack(
        [_tail(each, points, draws, truth.layout.size) for each in tails], axis=1
    )
    is_untested = np.isnan(true_shares) | tests.is_integer
    shares[is_untested] = np.nan
    bounds, noise = _uncertainty(truth)
    if not truth.has_exact_marginals:
        of_a_mean = np.nan_to_num(share_noise).max(axis=0) / np.sqrt(TAIL * (1 - TAIL))
        noise = np.where(by_quartiles, _NOISE_OF_QUARTILES * of_a_mean, noise)

    def are_within(level: float, leniency: int) -> np.ndarray:
        """(aspects, parameters), with the reference's error counted for (1) or against (-1)."""
        z = -special.stdtrit(REPLICATES - 1, level)
        moments = np.abs(errors) <= tolerance + leniency * (bounds + z * noise)
        # The error of a small share is nearer to a factor than to a term.
        slack = np.exp(leniency * (share_bounds + z * share_noise) / true_shares)
        enough = shares / true_shares * slack >= LEAST_IN_A_TAIL / TAIL
        not_too_many = shares / true_shares / slack <= MOST_IN_A_TAIL / TAIL
        return np.vstack([moments, enough & not_too_many | is_untested])

    is_right = are_within(FALSE_PASS, -1).all(axis=0)
    misses = ~are_within(FALSE_FAIL / (len(ASPECTS) * truth.layout.size), 1)
    verdicts = np.where(misses.any(axis=0), "fail", np.where(is_right, "pass", "inconclusive"))

    shown = ["mean", "sd", "lower", "upper"]
    table = own[shown].join(true[shown].add_prefix("true_"))
    table["error"] = np.where(np.abs(errors[1]) > np.abs(errors[0]), errors[1], errors[0])
    excess = np.where(shares < TAIL, TAIL - LEAST_IN_A_TAIL, MOST_IN_A_TAIL - TAIL)
    severity = np.vstack([np.abs(errors) / tolerance, np.nan_to_num(abs(shares - TAIL) / excess)])
    details = {
        "verdict": verdicts,
        "misses": [", ".join(np.array(ASPECTS)[each]) for each in misses.T],
        "severity": np.nan_to_num(severity, nan=np.inf, posinf=np.inf).max(axis=0),
        "centre_error": errors[0],
        "spread_error": errors[1],
        "share_below": shares[0],
        "share_above": shares[1],
        "median": own["median"],
        "true_median": true["median"],
    }
    verdict = next(v for v in ("fail", "inconclusive", "pass") if v in verdicts)
    return Estimates(verdict, table, pd.DataFrame(details, table.index))


def _summary(draws: Draws) -> pd.DataFrame:
    parts = (draws.flat[:, at] for at in batches(draws.layout.size, draws.count, least=16))
    columns = [[draws.mean(x), draws.sd(x), *draws.quantile(x, QUANTILE_LEVELS)] for x in parts]
    return _labelled(np.hstack(columns), draws.layout.names)


def _true_summary(truth: Parts, tests: ParameterTests) -> pd.DataFrame:
    return _labelled(np.vstack([truth.mean, truth.sd, tests.quantiles]), truth.layout.names)


def _labelled(rows: np.ndarray, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows.T, names, ["mean", "sd", "lower", "q1", "median", "q3", "upper"])


def _centre_and_spread(summary: pd.DataFrame, by_quartiles: np.ndarray) -> np.ndarray:
    """The mean and sd or, where those do not exist, what they would be for a normal."""
    robust = summary["median"], (summary["q3"] - summary["q1"]) / _IQR_OF_A_NORMAL
    return np.where(by_quartiles, robust, (summary["mean"], summary["sd"]))


def _tail(functions: Functions | None, points: Points, draws: Draws, size: int) -> np.ndarray:
    """For each parameter: the draws' share, the true share, and that one's bound and noise."""
    found = np.full((4, size), np.nan)
    if functions and functions.labels:
        each = functions.batches(draws.count)
        shares = np.hstack([draws.mean(functions.evaluate(points, at)) for at in each])
        known = functions.mean, functions.bound, functions.standard_error
        found[:, functions.parameters] = shares, *known
    return found


def _uncertainty(truth: Parts) -> tuple[np.ndarray | float, np.ndarray | float]:
    """Of the true means and sds, in sds: a bound, and a standard error."""
    if truth.standard_errors is None:
        return truth.errors, 0.0
    return truth.allowed_bias or 0.0, truth.standard_errors
