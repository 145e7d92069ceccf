"""The outcome of judging one set of draws."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgauge.display import Displayed, Section
from bayesgauge.references.reference import Reference

if TYPE_CHECKING:
    import xarray as xr


class Verdict(Displayed):
    """A result that can stand as a test."""

    verdict: str

    def assert_pass(self) -> None:
        """Raise ``AssertionError``, saying what is off, unless every verdict is "pass".

        >>> ref = bg.reference(bg.BetaBinomial(6, 9))
        >>> bg.check(ref.sample(random_seed=1), ref).assert_pass()
        """
        __tracebackhide__ = True
        if not self._passed():
            raise AssertionError(repr(self))

    def _passed(self) -> bool:
        return self.verdict == "pass"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check(Verdict):
    """How far some draws are from the true posterior.

    Attributes
    ----------
    verdict : "pass", "fail" or "inconclusive"
        For the parameters. In a validation, it is "error" if the method could not be run.
    message : str
        The worst error, in a sentence.
    bias_detected : bool
        Whether some error is shown not to be zero, however small.
    table : DataFrame
        One row for each test function: its error in true sds, an interval, and a status.
    diagnostics : DataFrame
        One row for each parameter: mean, sd, MCSE, bulk and tail ESS, and R-hat.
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
    >>> result.verdict, result.message
    ('fail', 'The mean of p is 0.3... sd too high...')
    """

    verdict: str
    message: str
    reference: Reference
    tolerance: float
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
    def worst_error(self) -> float:
        """The largest error of any test function, in true sds."""
        return float(self.table["error"].abs().max()) if len(self.table) else np.nan

    @property
    def r_hat(self) -> float:
        """The largest R-hat of any parameter."""
        return float(self.diagnostics["r_hat"].max()) if len(self.diagnostics) else np.nan

    @property
    def ess(self) -> float:
        """The smallest bulk ESS of any parameter."""
        return float(self.diagnostics["ess_bulk"].min()) if len(self.diagnostics) else np.nan

    def _passed(self) -> bool:
        return self.verdict == "pass" and self.prediction_verdict in (None, "pass")

    def _row(self) -> dict[str, Any]:
        row = {
            "verdict": self.verdict,
            "prediction_verdict": self.prediction_verdict,
            "worst_error": self.worst_error,
            "bias_detected": self.bias_detected,
            "r_hat": self.r_hat,
            "ess": self.ess,
            "divergences": self.divergences,
            "draws": self.draw_count,
        }
        if self.prediction_verdict is None:
            del row["prediction_verdict"]
        return row

    def _sentences(self, name: str = "") -> list[str]:
        lines = [f"{name}{self.verdict}. {self.message}"]
        if self.prediction_verdict is not None:
            lines.append(f"{name}predictions: {self.prediction_verdict}. {self.prediction_message}")
        if self.evidence_verdict is not None:
            standing = {"pass": "within", "fail": "not within"}.get(
                self.evidence_verdict, "perhaps within"
            )
            lines[0] += (
                f" Its log evidence, {self.log_evidence:.3f}, is {standing} {self.tolerance:g} "
                f"of the true {self.reference.log_evidence:.3f}."
            )
        return lines

    def _sections(self) -> list[Section]:
        summary = pd.DataFrame([self._row()], index=[""])
        return [*self._sentences(), summary, *(f"Note: {note}" for note in self.notes)]
