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
from bayesgauge.checks.parameter_functions import ParameterTests
from bayesgauge.checks.verdict import FALSE_FAIL, FALSE_PASS
from bayesgauge.draws import Draws
from bayesgauge.numerics.sobol import REPLICATES
from bayesgauge.references.expectations import LEAST_UNIT
from bayesgauge.references.parts import Parts

TAIL = 0.05
LEAST_IN_A_TAIL, MOST_IN_A_TAIL = 0.02, 0.10
ASPECTS = ("centre", "spread", "lower tail", "upper tail", "rate")
_QUANTILES = {"lower": 0.025, "q1": 0.25, "median": 0.5, "q3": 0.75, "upper": 0.975}
_IQR_OF_A_NORMAL = 1.349
# The standard error of a median or of an interquartile range, in those of a mean. It is 1.25 and
# 1.17 for a normal, and 1.06 and 1.57 for a Cauchy.
_NOISE_OF_QUARTILES = 2.0
_ROUNDING = 1e-6  # relative: a share of exactly 10% is within its limit
_CHANCE_OF_A_COUNT = 1e-4  # below which a count shows that a rare event's rate is wrong
_UNSEEN_POINTS = 5  # so many of the reference's points may have missed an event by chance


@dataclass(frozen=True, eq=False)
class Estimates:
    """``table`` and ``details`` are those of ``Check.estimates`` and ``Check.estimate_details``."""

    verdict: str
    table: pd.DataFrame
    details: pd.DataFrame


def judge_estimates(
    draws: Draws, truth: Parts, tests: ParameterTests, tolerance: float
) -> Estimates:
    traits, levels = tests.traits, list(_QUANTILES.values())
    of_draws = draws.by_parameter(
        lambda x: (draws.mean(x), draws.sd(x), *draws.quantile(x, levels))
    )
    of_truth = np.array([truth.mean, truth.sd, *(traits.quantiles[level] for level in levels)])
    own, true = (
        pd.DataFrame(rows.T, truth.layout.names, ["mean", "sd", *_QUANTILES])
        for rows in (of_draws, of_truth)
    )
    by_quartiles = ~np.isfinite(truth.sd)
    centre, spread = _centre_and_spread(own, by_quartiles)
    true_centre, true_spread = _centre_and_spread(true, by_quartiles)
    # The sd of an event says nothing that its probability does not.
    unit = np.where(traits.is_event, np.maximum(true_spread, LEAST_UNIT), true_spread)
    errors = np.array([centre - true_centre, (spread - true_spread) * ~traits.is_event]) / unit
    # An error in a constant has no scale: it is none at all, or it is infinite.
    is_kept = np.isclose([centre, centre + spread], true_centre, 1e-3, 1e-4)
    errors = np.where(unit != 0, errors, np.where(is_kept, 0.0, np.inf))

    tails = tests.tails.get(TAIL), tests.tails.get(1 - TAIL)
    points = Points(draws.flat, truth)
    shares, true_shares, share_bounds, share_noise = np.stack(
        [_tail(each, points, draws) for each in tails], axis=1
    )
    is_untested = np.isnan(true_shares) | traits.is_integer
    shares[is_untested] = np.nan
    bounds, noise = _uncertainty(truth)
    if not truth.has_exact_marginals:
        of_a_mean = np.nan_to_num(share_noise).max(axis=0) / np.sqrt(TAIL * (1 - TAIL))
        noise = np.where(by_quartiles, _NOISE_OF_QUARTILES * of_a_mean, noise)

    rates, true_rates, has_wrong_rate = _rates(draws, truth, traits.usual)

    def are_within(level: float, leniency: int) -> np.ndarray:
        """(aspects, parameters), with the reference's error counted for (1) or against (-1)."""
        z = -special.stdtrit(REPLICATES - 1, level)
        moments = np.abs(errors) <= tolerance + leniency * (bounds + z * noise)
        # The error of a small share is nearer to a factor than to a term.
        slack = np.exp(leniency * (share_bounds + z * share_noise) / true_shares + _ROUNDING)
        enough = shares / true_shares * slack >= LEAST_IN_A_TAIL / TAIL
        not_too_many = shares / true_shares / slack <= MOST_IN_A_TAIL / TAIL
        return np.vstack([moments, enough & not_too_many | is_untested, ~has_wrong_rate])

    # Quartiles that tie test nothing of the other values.
    is_measured = ~(by_quartiles & (true_spread == 0))
    is_right = are_within(FALSE_PASS, -1).all(axis=0) & is_measured
    misses = ~are_within(FALSE_FAIL / (len(ASPECTS) * truth.layout.size), 1)
    verdicts = np.where(misses.any(axis=0), "fail", np.where(is_right, "pass", "inconclusive"))

    shown = ["mean", "sd", "lower", "upper"]
    table = own[shown].join(true[shown].add_prefix("true_"))
    table["error"] = np.where(np.abs(errors[1]) > np.abs(errors[0]), errors[1], errors[0])
    excess = np.where(shares < TAIL, TAIL - LEAST_IN_A_TAIL, MOST_IN_A_TAIL - TAIL)
    severity = np.vstack([np.abs(errors) / tolerance, np.nan_to_num(abs(shares - TAIL) / excess)])
    severity = np.vstack([severity, has_wrong_rate])
    details = {
        "verdict": verdicts,
        "misses": [", ".join(np.array(ASPECTS)[each]) for each in misses.T],
        "severity": np.nan_to_num(severity, nan=np.inf, posinf=np.inf).max(axis=0),
        "centre_error": errors[0],
        "spread_error": errors[1],
        "share_below": shares[0],
        "share_above": shares[1],
        "is_event": traits.is_event,
        "is_measured": is_measured,
        "usual": traits.usual,
        "rate": rates,
        "true_rate": true_rates,
        "median": own["median"],
        "true_median": true["median"],
    }
    verdict = next(v for v in ("fail", "inconclusive", "pass") if v in verdicts)
    return Estimates(verdict, table, pd.DataFrame(details, table.index))


def _centre_and_spread(summary: pd.DataFrame, by_quartiles: np.ndarray) -> np.ndarray:
    """The mean and sd or, where those do not exist, what they would be for a normal."""
    robust = summary["median"], (summary["q3"] - summary["q1"]) / _IQR_OF_A_NORMAL
    return np.where(by_quartiles, robust, (summary["mean"], summary["sd"]))


def _tail(functions: Functions | None, points: Points, draws: Draws) -> np.ndarray:
    """For each parameter: the draws' share, the true share, and that one's bound and noise."""
    found = np.full((4, draws.layout.size), np.nan)
    if functions and functions.labels:
        shares = functions.summarised(points, draws.mean)
        known = functions.mean, functions.bound, functions.standard_error
        found[:, functions.parameters] = np.broadcast_arrays(shares, *known)
    return found


def _rates(draws: Draws, truth: Parts, usual: np.ndarray) -> tuple[np.ndarray, ...]:
    """How often each leaves its usual value, in the draws and in truth, and whether those differ.

    A rare event's rate may be many times the true one within a fraction of an sd. So it is held to
    the same factors as a tail, once there are draws enough to count.
    """
    rates, true_rates, bounds = np.full((3, len(usual)), np.nan)
    unseen = 0.0
    if truth.sample and (tied := ~np.isnan(usual)).any():
        sample = truth.sample()
        own, true = (
            1.0 * ~np.isclose(theta[:, tied], usual[tied], rtol=_ROUNDING / 10, atol=0)
            for theta in (draws.flat, sample.theta)
        )
        rates[tied], (true_rates[tied], noise) = draws.mean(own), sample.mean_and_error(true)
        bounds[tied], unseen = sample.bounds(noise), _UNSEEN_POINTS / sample.effective_size
    least, most = np.maximum(true_rates - bounds, 0), true_rates + bounds + unseen
    count = draws.count if draws.weights is None else 1 / np.square(draws.weights).sum()
    # These are the Poisson chances of so many, and of so few.
    too_many = special.gammainc(count * rates, count * most) < _CHANCE_OF_A_COUNT
    too_few = special.gammaincc(count * rates + 1, count * least) < _CHANCE_OF_A_COUNT
    too_many &= rates > most * MOST_IN_A_TAIL / TAIL
    too_few &= rates < least * LEAST_IN_A_TAIL / TAIL
    return rates, true_rates, too_many | too_few


def _uncertainty(truth: Parts) -> tuple[np.ndarray | float, np.ndarray | float]:
    """Of the true means and sds, in sds: a bound, and a standard error."""
    if truth.standard_errors is None:
        return truth.errors, 0.0
    return truth.allowed_bias or 0.0, truth.standard_errors
