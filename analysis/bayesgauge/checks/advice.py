"""Why some draws miss the truth, and what to do about it.

A miss is chance, which more draws cure, or bias, which they do not. The causes are tried in turn,
from the most particular to the most general, and the first that fits is given.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesgauge.checks import obstacles, readers
from bayesgauge.checks.estimates import LEAST_IN_A_TAIL, TAIL
from bayesgauge.checks.result import Check
from bayesgauge.checks.ruling import Cause, Ruling
from bayesgauge.checks.sentences import counted, joined, round_up
from bayesgauge.checks.traits import positive_scales
from bayesgauge.draws import Draws
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.capabilities import centred_variables
from bayesgauge_models.regression import Regression

# An error this large, in true sds, is more often another model than a fault in a sampler.
_FAR_OFF = 0.5
_MOSTLY_COPIES = 0.5  # what the draws are worth, as a share of their number
_CHANCE_OF_ANOTHER_MISS = 0.01  # in a run of the length that is advised
_FAR_FROM_MIXED = 1.2  # an R-hat at which the ESS no longer says how many draws would do
_LONG_ENOUGH = 1000  # draws, from which on a miss is not put down to their number alone
_STEPS_ACROSS, _DEEP = 64, 5.0  # nats: a valley that chains seldom cross
_BIAS = "The error is bias, which more draws will not cure"


class Advice(NamedTuple):
    cause: str = ""
    remedy: str = ""


@dataclass(frozen=True, eq=False)
class Adviser:
    check: Check
    ruling: Ruling
    draws: Draws
    is_of_this_model: bool  # we ran the method ourselves, on the reference's model

    def advise(self) -> Advice:
        check = self.check
        if "fail" in (check.estimate_verdict, check.verdict):
            cause, remedy = (
                self._faulty_values()
                or self._approximation()
                or self._funnel()
                or self._faulty_chains()
                or self._copies()
                or self._peaks()
                or self._divergences()
                or self._heavy_tails()
                or self._bias()
                or self._chance()
            )
            if unread := self._unread():
                remedy += (
                    f" The draws also hold {listed(unread)}, which was not read as a weight."
                    f"{readers.WEIGHTS}"
                )
            return Advice(cause, remedy)
        if check.estimate_verdict == "inconclusive":
            if not check.estimate_details["is_measured"].all():
                return Advice()
            remedy = "More draws, or a more accurate reference, would settle it."
            return Advice(remedy=remedy + readers.ACCURACY)
        harmless = ""
        if check.divergences:
            harmless = f"The {counted(check.divergences, 'divergence')} did not matter to them."
        if check.verdict == "pass":
            return Advice(harmless)
        cause, remedy = (self._missed_end and self._funnel()) or self._copies() or Advice()
        return Advice(f"{harmless} {cause}".strip(), remedy)

    @cached_property
    def _missed_end(self) -> tuple[str, str] | None:
        return obstacles.missed_end(self.draws, self.check.reference.parts)

    @cached_property
    def _is_wrong(self) -> np.ndarray:
        return (self.check.estimate_details["verdict"] == "fail").to_numpy()

    @property
    def _is_stuck(self) -> bool:
        return self.ruling.cause is Cause.FAULTY_DRAWS and "never moves" in self.ruling.message

    def _faulty_values(self) -> Advice | None:
        if not np.isfinite(self.draws.theta).all():
            return Advice(remedy="Find where the sampler overflows, and fit again.")
        if self.ruling.cause is Cause.HEAVY_WEIGHTS:
            cause = "A few draws hold most of the weight."
            return Advice(cause, "Use a wider or closer proposal.")
        return None

    def _approximation(self) -> Advice | None:
        """Blame the method, if the draws say that it is an approximation."""
        is_laplace = "covariance" in self.draws.tree.children.get("fit", ())
        if not (name := "Laplace" if is_laplace else self.draws.attrs.get("approximation")):
            return None
        remedy = f"Sample it with NUTS instead{readers.NUTS}."
        is_regression = isinstance(self.check.reference.parts.model, Regression)
        if is_regression and self.check.prediction_verdict is None:
            remedy += readers.PREDICTIONS
        cause = f"{name} is an approximation, and too rough a one for this posterior."
        return Advice(f"{cause} {_BIAS}.", remedy)

    def _funnel(self) -> Advice | None:
        """Chains either never enter the neck of a funnel, or enter it and stay."""
        truth = self.check.reference.parts
        centred = centred_variables(truth.model)
        side, missed = self._missed_end or ("", "")
        suspects = ~np.isin(truth.layout.owners, centred)
        if truth.is_scale is not None:
            suspects = positive_scales(truth)
        struggles = bool(self.check.divergences) or self._is_stuck
        if self.draws.count < _LONG_ENOUGH and not struggles:
            return None
        if side == "small" and (centred or struggles or truth.model is None):
            cause = f"{missed} The chains miss the neck of a funnel."
        elif centred and struggles and self._is_wrong[suspects].any():
            cause = "The chains stick in the neck of a funnel, or cannot enter it."
        else:
            return None
        if "fail" not in (self.check.estimate_verdict, self.check.verdict):
            return Advice(cause, "If those values matter to you, use the non-centred form.")
        if centred:
            remedy = f"Use the non-centred form of {joined(centred)}, and fit again."
        else:
            remedy = (
                "Use the non-centred form of the effects that it is the spread of. If they have "
                f"that form already, take smaller steps{readers.SMALLER_STEPS}."
            )
        return Advice(f"{cause} {self._mattered()}{_BIAS}.", remedy)

    def _mattered(self) -> str:
        count = self.check.divergences
        return f"The {counted(count, 'divergence')} mattered. " if count else ""

    def _faulty_chains(self) -> Advice | None:
        if not self._is_stuck:
            return None
        return Advice(
            f"A chain is stuck. {_BIAS}.",
            "Fit again from other starting points, with a longer warm-up and smaller steps"
            f"{readers.SMALLER_STEPS}.",
        )

    def _copies(self) -> Advice | None:
        draws = self.draws
        are_mostly_copies = (
            self.ruling.cause is not Cause.FAULTY_DRAWS
            and draws.divergences is None  # a Hamiltonian sampler resamples nothing
            and draws.has_copies
            and draws.independent_count < _MOSTLY_COPIES * draws.count
        )
        if self.check.bias_detected or not are_mostly_copies:
            return None
        return Advice(
            "The draws come in clumps of copies or near copies, each of which counts once.",
            "Resampling more of them will not help: use more particles, or pass independent runs "
            "as chains.",
        )

    def _peaks(self) -> Advice | None:
        is_known = any("separate peaks" in note for note in self.check.reference.notes)
        is_shown = self.check.bias_detected or self.check.r_hat > _FAR_FROM_MIXED
        if self._is_past_a_valley():
            cause = (
                "The chains are on one peak of the posterior, and most of its mass is on another."
            )
        elif is_known and is_shown:
            cause = "The posterior has separate peaks, and the chains do not move between them."
        elif self.ruling.cause is Cause.DISAGREEMENT:
            cause = "The chains have settled in different places, which may be separate peaks."
        else:
            return None
        remedy = (
            f"Report the true estimates, or use a sampler that crosses between peaks, such as SMC"
            f"{readers.SMC}."
        )
        return Advice(f"{cause} {_BIAS}.", remedy)

    def _is_past_a_valley(self) -> bool:
        """Whether the density dips on the way from the draws' median to the true one."""
        check, log_density = self.check, self.check.reference.parts.log_density
        if not (log_density and check.estimate_details["centre_error"].abs().max() > 1):
            return False
        start, end = check.estimate_details[["median", "true_median"]].to_numpy().T
        heights = log_density(np.linspace(start, end, _STEPS_ACROSS))
        return bool(-np.inf < heights.min() < heights[[0, -1]].min() - _DEEP)

    def _divergences(self) -> Advice | None:
        count = self.check.divergences
        if not count or (self.draws.count < _LONG_ENOUGH and not self.check.bias_detected):
            return None
        cause = f"The {counted(count, 'divergence')} may be the cause, or it may be chance."
        remedy = f"Fit again with smaller steps{readers.SMALLER_STEPS}"
        if self.check.bias_detected:
            cause = f"{self._mattered()}{_BIAS}."
        else:
            remedy += f" and about {self._draws_needed():,.0f} draws in all"
        return Advice(cause, f"{remedy}. If they persist, reparameterise the model.")

    def _heavy_tails(self) -> Advice | None:
        """Without a fourth moment, the sd of even exact draws settles very slowly."""
        misses = self.check.estimate_details["misses"][self._is_wrong]
        truth = self.check.reference.parts
        is_heavy = (truth.tail_index <= 4) & np.isfinite(truth.sd)
        is_only_that = is_heavy[self._is_wrong].all() and set(misses) == {"spread"}
        if self.check.bias_detected or not is_only_that:
            return None
        return Advice(
            "The error is chance, but the tails are so heavy that more draws will hardly help.",
            "Report the median and the interval, and leave out the sd.",
        )

    def _bias(self) -> Advice | None:
        check = self.check
        if not check.bias_detected:
            return None
        missed = f"{self._missed_end[1]} " if self._missed_end else ""
        wrong = check.estimate_details[self._is_wrong]
        is_healthy = self.ruling.cause is not Cause.POOR_MIXING
        if not (is_healthy or missed or check.verdict == "fail"):
            missed = "The chains mix poorly, but are further from the truth than that explains. "
        if self.is_of_this_model or not is_healthy:
            return Advice(f"{missed}{_BIAS}.", "Use another sampler, or reparameterise the model.")
        causes = "another model, prior or parameterisation, or from a faulty sampler"
        remedy = "Make sure that the fit is of this model and these data, then try another sampler."
        if len(wrong) and (wrong["spread_error"] < -check.estimate_tolerance).all():
            causes = f"an approximation such as ADVI, which makes them too narrow, or from {causes}"
            remedy = (
                f"Sample with NUTS{readers.NUTS}. If you did, make sure that the fit is of this "
                "model and these data."
            )
        how = "miss by a long way" if check.worst_error >= _FAR_OFF else "yet miss"
        cause = f"The draws look healthy and {how}, so they may come from {causes}."
        return Advice(f"{missed}{_BIAS}. {cause}", remedy)

    def _chance(self) -> Advice:
        needed, r_hat = self._draws_needed(), self.check.r_hat
        if r_hat > _FAR_FROM_MIXED and self.draws.count >= _LONG_ENOUGH:
            return Advice(
                f"The chains have not converged: R-hat is {r_hat:.2f}.",
                "Use a longer warm-up, and a sampler or a parameterisation that mixes faster. As "
                f"they are, the chains would need {needed:,.0f} draws in all, or more.",
            )
        return Advice(
            "No bias is detected, so this may be chance: the draws are worth only "
            f"{self._least_ess():,.0f} independent ones.",
            f"Draw more: about {needed:,.0f} in all should do.",
        )

    def _least_ess(self) -> float:
        ess = self.check.diagnostics[["ess_bulk", "ess_tail"]].min(axis=None)
        return float(np.fmin(ess, self.draws.count))

    def _draws_needed(self) -> float:
        """Enough that every estimate is this many standard errors inside its limit."""
        z = -special.ndtri(_CHANCE_OF_ANOTHER_MISS / (4 * self.draws.layout.size))
        room_in_a_tail = (TAIL - LEAST_IN_A_TAIL) / np.sqrt(TAIL * (1 - TAIL))
        room = self.check.estimate_tolerance
        if len(table := self.check.table):
            # Rare far values make an sd noisy: it errs by half of what the mean square does.
            spreads = table[table["kind"] == "spread"]
            sd_of_a_square = ((spreads["estimate"] - spreads["truth"]) / spreads["error"]).max()
            room /= np.fmax(sd_of_a_square / 2, 1)
        ess = (z / min(room, room_in_a_tail)) ** 2
        return round_up(self.draws.count * max(2 * ess / self._least_ess(), 2))

    def _unread(self) -> list[str]:
        """Name what has one number for each draw and is no variable of the model."""
        draws, truth = self.draws, self.check.reference.parts
        if not self.check.bias_detected:
            return []
        known = {*truth.layout.names, *truth.layout.columns, *truth.variables_of_model}
        known |= {draws.name_of_weights or ""}
        known |= {*truth.model.derived.random_names} if truth.model else set()
        scalars = (str(name) for name, values in draws.posterior.items() if values.ndim == 2)
        return [name for name in scalars if name not in known and not name.endswith("__")]
