"""The outcome of judging one set of draws."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesgauge.checks.obstacles import heavy_weights, poor_mixing
from bayesgauge.checks.sentences import largest_possible_error
from bayesgauge.references.reference import Reference
from bayesgauge.support.display import Displayed, Section, as_text, posterior_table
from bayesgauge.support.outputs import Savable

if TYPE_CHECKING:
    import xarray as xr

WORST_FIRST = ("error", "timeout", "fail", "inconclusive", "pass")
_STATUSES = ("outside", "unsettled", "within")
_FEW_PARAMETERS, _ESTIMATES_SHOWN = 8, 12
ESTIMATE_TOLERANCE = 0.25  # in true sds: that of Stan's own benchmarks


class Verdict(Displayed):
    """A result that can stand as a test."""

    verdict: str

    def assert_pass(self) -> None:
        """Raise ``AssertionError``, saying what is off, unless every verdict is "pass".

        That includes those on predictions and on the evidence, if they were judged.

        >>> ref = bg.reference(bg.BetaBinomial(6, 9))
        >>> bg.check(ref.sample(random_seed=1), ref).assert_pass()
        """
        __tracebackhide__ = True
        if not self._passed():
            raise AssertionError(self._complaint())

    def _passed(self) -> bool:
        return self.verdict == "pass"

    def _complaint(self) -> str:
        return repr(self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check(Verdict, Savable):
    """How far some draws are from the true posterior.

    Attributes
    ----------
    estimate_verdict : "pass", "fail" or "inconclusive"
        Whether the means, sds and intervals of these very draws are right.
    estimates : DataFrame
        One row for each parameter: ``mean``, ``sd`` and the 95% interval ``lower`` to ``upper``,
        the same with ``true_`` before them, and ``error``, the larger of those in the mean and
        the sd, in true sds.
    estimate_details : DataFrame
        For each again: its own ``verdict``, what it ``misses``, and its ``severity``, the largest
        share of any limit that it uses.
    message : str
        Whether to report the estimates (``conclusion``), why not (``cause``), what to do
        (``remedy``), and then the sampler's verdict (``sampler_message``).
    verdict : "pass", "fail" or "inconclusive"
        Whether the sampler would converge to the truth. In a validation, it is "error" if the
        method could not be run.
    bias_detected : bool
        Whether some error is shown not to be zero, however small.
    table : DataFrame
        One row for each test function: its error in true sds, an interval, a status and the
        variable that it is of.
    diagnostics : DataFrame
        One row for each parameter: mean, sd, MCSE, bulk and tail ESS, R-hat and, if the draws are
        weighted, the weights' Pareto k.
    divergences : int or None
    draws_needed : float
        About how many draws in all would settle the verdicts.
    prediction_verdict, prediction_message, prediction_table
        The same for the predictions at ``at``, or None.
    log_evidence, evidence_verdict
        The method's own estimate, if it gives one, judged to within ``tolerance`` nats.
    draws : DataTree
    reference : Reference

    Examples
    --------
    >>> ref = bg.reference(bg.BetaBinomial(6, 9))
    >>> result = bg.check(ref.sample(random_seed=1).posterior["p"] + 0.05, ref)
    >>> result.estimate_verdict, result.conclusion
    ('fail', 'Do not report p: your mean is 0.68... and the true one is 0.636 (0.3... sd off)...')
    >>> result.verdict, result.sampler_message
    ('fail', 'The mean of p is 0.3... sd too high...')
    """

    verdict: str
    reference: Reference
    tolerance: float
    estimate_verdict: str | None = None
    estimate_tolerance: float = ESTIMATE_TOLERANCE
    estimates: pd.DataFrame = field(default_factory=pd.DataFrame)
    estimate_details: pd.DataFrame = field(default_factory=pd.DataFrame)
    conclusion: str = ""
    cause: str = ""
    remedy: str = ""
    sampler_message: str = ""
    bias_detected: bool = False
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    diagnostics: pd.DataFrame = field(default_factory=pd.DataFrame)
    divergences: int | None = None
    draw_count: int = 0
    draws_needed: float = np.nan
    prediction_verdict: str | None = None
    prediction_message: str | None = None
    prediction_table: pd.DataFrame | None = None
    log_evidence: float = np.nan
    evidence_verdict: str | None = None
    notes: tuple[str, ...] = ()
    draws: xr.DataTree | None = None

    @property
    def message(self) -> str:
        return " ".join(paragraphs(self))

    @property
    def worst_error(self) -> float:
        """The largest error of any test function, in true sds."""
        return float(self.table["error"].abs().max()) if len(self.table) else np.nan

    @property
    def error_bound(self) -> float:
        """Every error is shown to be under this, in true sds, whatever the verdict.

        It is wrong at most 1% of the time. It is infinite if the draws mix too poorly to show it,
        or are impossible.

        >>> ref = bg.reference(bg.BetaBinomial(6, 9))
        >>> 0.05 < bg.check(ref.sample(500, random_seed=1), ref).error_bound < 0.15
        True
        """
        if self.table.empty or poor_mixing(self.diagnostics)[0] or heavy_weights(self.diagnostics):
            return np.inf
        if self.verdict == "fail" and "outside" not in set(self.table["status"]):
            return np.inf
        return largest_possible_error(self.table)

    @property
    def r_hat(self) -> float:
        """The largest R-hat of any parameter."""
        return float(self.diagnostics["r_hat"].max()) if len(self.diagnostics) else np.nan

    @property
    def ess(self) -> float:
        """The smallest bulk ESS of any parameter."""
        return float(self.diagnostics["ess_bulk"].min()) if len(self.diagnostics) else np.nan

    @property
    def by_variable(self) -> pd.DataFrame:
        """One row for each variable, worst first: its worst test function, R-hat and ESS.

        An error that is shown to be outside the tolerance counts as worse than a larger one that
        is unsettled, which ``worst_error`` may be.

        >>> ref = bg.reference(bg.BetaBinomial(6, 9))
        >>> bg.check(ref.sample(random_seed=1), ref).by_variable["status"]["p"]
        'within'
        """
        if "variable" not in self.table:  # nothing was judged, or it is from a version 1 file
            return pd.DataFrame()
        table = self.table.reset_index()
        order = np.lexsort([-table["error"].abs(), table["status"].map(_STATUSES.index)])
        worst = table.iloc[order].groupby("variable", sort=False).first()
        layout = self.reference.parts.layout
        owners = dict(zip(layout.names, layout.owners, strict=True))
        diagnostics = self.diagnostics.groupby(owners).agg(
            r_hat=("r_hat", "max"), ess=("ess_bulk", "min")
        )
        return worst[["status", "error", "function"]].join(diagnostics)

    def _passed(self) -> bool:
        return overall_verdict(self) == "pass"

    def _complaint(self) -> str:
        return as_text([*verdict_lines(self), *self._particulars()])

    def _sections(self) -> list[Section]:
        if not self.conclusion:
            return [*verdict_lines(self), *self._particulars()]
        lead, on_sampler = paragraphs(self)
        others = further_lines(self)
        return [lead, *_estimate_sections(self), on_sampler, *others, *self._particulars()]

    def _particulars(self) -> list[Section]:
        summary = pd.DataFrame([summary_row(self)], index=[""])
        if np.isinf(self.error_bound) and not self.bias_detected:
            summary["bias_detected"] = None  # "no" would read as a clean bill of health
        return [summary, *variable_sections(self), *(f"Note: {note}" for note in self.notes)]


def paragraphs(check: Check) -> list[str]:
    """Return the message: a paragraph on the estimates, and one on the sampler."""
    advice, on_sampler = f"{check.cause} {check.remedy}".strip(), check.sampler_message
    if not check.conclusion:  # nothing was run, or it is from a file that has no estimates
        return [on_sampler]
    if check.estimate_verdict != "pass":
        opening = f"The sampler's verdict is {check.verdict}."
    elif check.verdict == "fail":
        opening = (
            "But check anything else that you take from these draws, such as differences or "
            "predictions: the sampler fails its stricter test."
        )
        return [check.conclusion, f"{opening} {on_sampler} {advice}"]
    elif check.verdict == "pass":
        opening = "The sampler passes its stricter test too."
    else:
        opening = "The stricter test of the sampler, which you need not pass, is inconclusive."
    return [f"{check.conclusion} {advice}".strip(), f"{opening} {on_sampler}"]


def worst_first(check: Check) -> pd.DataFrame:
    """Return ``estimates`` in order of their own verdicts, and then of their severity."""
    details = check.estimate_details
    order = np.lexsort([-details["severity"], details["verdict"].map(WORST_FIRST.index)])
    return check.estimates.iloc[order]


def _estimate_sections(check: Check) -> list[Section]:
    table, caption = check.estimates, []
    if len(table) > _ESTIMATES_SHOWN:
        table = worst_first(check)[:_ESTIMATES_SHOWN]
        caption = [f"The worst {_ESTIMATES_SHOWN} of {len(check.estimates):,} estimates:"]
    errors = table["error"].map("{:.2f}".format)
    return [*caption, posterior_table(table.drop(columns="error")).assign(error=errors)]


def variable_sections(check: Check, method: str = "") -> list[Section]:
    """Say where the trouble is, if there is any and the parameters are too many to list."""
    layout = check.reference.parts.layout
    is_many = layout.size > _FEW_PARAMETERS and len(layout.variables) > 1
    if check.verdict == "pass" or not is_many or not len(table := check.by_variable):
        return []
    return [f"{method}, by variable:" if method else "By variable:", table]


def verdicts(check: Check) -> dict[str, str]:
    """Return the verdict on each thing that was judged."""
    found = {
        "parameters": check.verdict,
        "predictions": check.prediction_verdict,
        "evidence": check.evidence_verdict,
    }
    return {subject: verdict for subject, verdict in found.items() if verdict}


def overall_verdict(check: Check) -> str:
    return min(verdicts(check).values(), key=WORST_FIRST.index)


def summary_row(check: Check) -> dict[str, object]:
    return {
        "verdict": check.verdict,
        "estimate_verdict": check.estimate_verdict,
        **({"prediction_verdict": check.prediction_verdict} if check.prediction_verdict else {}),
        "worst_error": check.worst_error,
        "bias_detected": check.bias_detected,
        "r_hat": check.r_hat,
        "ess": check.ess,
        "divergences": check.divergences,
        "draws": check.draw_count,
    }


def verdict_lines(check: Check, prefix: str = "") -> list[str]:
    """Return a line for each verdict on the sampler, worst first."""
    first, *rest = _lines(check).values()
    return [prefix + line for line in (first.removeprefix("parameters: "), *rest)]


def further_lines(check: Check) -> list[str]:
    """Return those on the predictions and the evidence."""
    return [line for subject, line in _lines(check).items() if subject != "parameters"]


def _lines(check: Check) -> dict[str, str]:
    settled = {"pass": "within", "fail": "not within"}
    standing = settled.get(str(check.evidence_verdict), "perhaps within")
    advice = () if check.verdict == "pass" else (check.cause, check.remedy)
    messages = {
        "parameters": " ".join(filter(None, [check.sampler_message, *advice])),
        "predictions": check.prediction_message,
        "evidence": f"Its log evidence, {check.log_evidence:.3f}, is {standing} "
        f"{check.tolerance:g} of the true {check.reference.log_evidence:.3f}.",
    }
    found = sorted(verdicts(check).items(), key=lambda item: WORST_FIRST.index(item[1]))
    return {subject: f"{subject}: {verdict}. {messages[subject]}" for subject, verdict in found}
