"""One run's verdict, and what it cost to get within the tolerance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayesgauge.benchmarks.timing import Timed
from bayesgauge.checks.functions import Points
from bayesgauge.checks.gauge import Gauge
from bayesgauge.draws import Draws

_CHECKPOINTS = 40
_SPLIT = ("warmup_seconds", "sampling_seconds")
_REPORTED = (*_SPLIT, "density_calls", "gradient_calls")  # by the method, in its attributes
_MEASURES = (
    *("worst_error", "seconds_to_tolerance", "evaluations_to_tolerance", "ess_per_second", "ess"),
    *("r_hat", "divergences", "draws", "seconds", "compile_seconds", "setup_seconds", *_REPORTED),
)


@dataclass(frozen=True, eq=False)
class Scored:
    row: dict[str, Any]
    curve: dict[str, list[float]]  # seconds, evaluations and worst_error at each checkpoint
    draws: xr.DataTree | None


def score(timed: Timed, gauge: Gauge) -> Scored:
    row: dict[str, Any] = {"verdict": "timeout" if timed.timed_out else "error"}
    row |= dict.fromkeys(_MEASURES, np.nan) | {"message": timed.failure}
    no_curve: dict[str, list[float]] = {"seconds": [], "evaluations": [], "worst_error": []}
    if timed.draws is None:
        return Scored(row, no_curve, None)
    try:
        draws = gauge.read(timed.draws)
        check = gauge.check(draws.tree, is_of_this_model=True)
    except ValueError as refusal:
        return Scored(row | {"message": str(refusal)}, no_curve, timed.draws)
    attrs = dict(draws.attrs)
    # A remedy would name another method, which may have failed in the next row.
    message = f"{check.sampler_message} {check.cause}".strip()
    split = {name: float(attrs[name]) for name in _SPLIT if name in attrs}
    if sum(split.values()) > timed.seconds or min(split.values(), default=0) < 0:
        attrs = {name: value for name, value in attrs.items() if name not in split}
        message += " The split of the time that it reported does not fit the clock, and is ignored."
    row |= {name: float(attrs[name]) for name in _REPORTED if name in attrs}
    row |= {"message": message, "seconds": timed.seconds, "draws": float(check.draw_count)}
    if check.diagnostics["mean"].isna().any():
        return Scored(row, no_curve, timed.draws)

    row |= {
        "verdict": check.verdict,
        "worst_error": check.worst_error,
        "ess_per_second": check.ess / timed.seconds,
        "ess": check.ess,
        "r_hat": check.r_hat,
        "divergences": np.nan if check.divergences is None else float(check.divergences),
        "compile_seconds": timed.compile_seconds,
        "setup_seconds": timed.seconds - np.nansum(row["warmup_seconds"]) - row["sampling_seconds"],
    }
    shares, errors = _errors_so_far(draws, gauge)
    calls = row["density_calls"] + row["gradient_calls"]
    seconds = _costs_so_far(timed.seconds, attrs.get("sampling_seconds", np.nan), shares)
    evaluations = _costs_so_far(calls, calls - attrs.get("warmup_calls", np.nan), shares)
    stays_under = np.logical_and.accumulate(errors[::-1] < gauge.tolerance)[::-1]
    if stays_under.any():
        # Costs only rise, so the least is the first that is known.
        row["seconds_to_tolerance"] = np.fmin.reduce(seconds[stays_under])
        row["evaluations_to_tolerance"] = np.fmin.reduce(evaluations[stays_under])
    curve = {"seconds": seconds, "evaluations": evaluations, "worst_error": errors}
    return Scored(row, {name: values.tolist() for name, values in curve.items()}, timed.draws)


def _costs_so_far(whole: float, of_sampling: float, shares: np.ndarray) -> np.ndarray:
    """Each draw costs the same, and the rest is paid up front.

    If the method does not say what sampling cost, only the cost of the whole run is known.
    """
    return np.where(shares == 1, whole, whole - of_sampling * (1 - shares))


@np.errstate(all="ignore")
def _errors_so_far(draws: Draws, gauge: Gauge) -> tuple[np.ndarray, np.ndarray]:
    """The worst standardised error had the chains been stopped early, at shares of their length."""
    chains, length, _ = draws.theta.shape
    steps = np.geomspace(1, length // draws.walkers, _CHECKPOINTS).round().astype(int)
    stops = np.unique(steps) * draws.walkers
    points, worst = Points(draws.flat, gauge.truth), np.zeros(len(stops))

    def sums_so_far(values: np.ndarray) -> np.ndarray:
        terms = (draws.shares[:, None] * values).reshape(chains, length, -1)
        return terms.sum(axis=0).cumsum(axis=0)[stops - 1]

    totals = sums_so_far(np.ones((draws.count, 1)))
    for functions in gauge.tests.functions:
        means = functions.summarised(points, sums_so_far) / totals
        errors = np.abs(means - functions.mean) / functions.unit
        worst = np.maximum(worst, np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max(axis=1))
    if products := gauge.tests.products:
        sums, rows = np.zeros(len(products)), np.arange(draws.count).reshape(chains, length)
        for stop, added in enumerate(np.split(rows, stops, axis=1)[:-1]):
            sums += products.sums(points.whitened[added.ravel()], draws.shares[added.ravel()])
            worst[stop] = np.fmax(worst[stop], np.abs(sums / products.sd).max() / totals[stop, 0])
    return stops / length, worst
