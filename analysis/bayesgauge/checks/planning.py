"""How long a validation's runs are. A pilot sizes the run that is judged, and is then dropped."""

from __future__ import annotations

import numpy as np

from bayesgauge.checks.result import Check
from bayesgauge.targets.density import Density
from bayesgauge_models.core.capabilities import is_multilevel

# A pilot's estimate of the ESS is noisy, and the fresh run's tuning will differ from its own.
_MARGIN = 1.5
_COSTLY = 200_000  # numbers in the data, which one evaluation of the density reads
_SHORT_PILOT = 500
# Correct draws nearly always pass once the tolerance is this many standard errors. The least of
# a pilot's many estimates of the ESS errs low, which leaves a margin.
_STANDARD_ERRORS_TO_PASS = 6.0
_FUNCTIONS_PLANNED_FOR = 2000  # with more, the largest of their errors is larger


def is_costly(density: Density) -> bool:
    """It goes by size and not by a timing, so that a seed always gives the same draws."""
    return density.data_size >= _COSTLY and not is_multilevel(density.model)


def pilot_length(ordinary: int, is_costly: bool) -> int:
    """Return the draws for each chain, given those of the method's ``ordinary`` run."""
    return min(ordinary // 2, _SHORT_PILOT) if is_costly else ordinary // 2


def judged_length(pilot: Check, ordinary: int, is_costly: bool) -> float:
    """Return the same for the judged run. Only costly draws make it shorter than ordinary."""
    length = pilot_length(ordinary, is_costly)
    # An ensemble returns more draws than chains x draws, so go by what came back.
    growth = _MARGIN * pilot.draws_needed / pilot.draw_count
    if np.isnan(growth):
        return ordinary
    if not is_costly:
        return max(length * growth, ordinary)
    room = pilot.tolerance - 2 * pilot.reference.error
    if len(pilot.table) and room > 0 and not (pilot.bias_detected or pilot.prediction_verdict):
        functions = max(len(pilot.reference.names) ** 2 / 2, _FUNCTIONS_PLANNED_FOR)
        # The largest of n normal errors is about √(2 log n).
        more = np.sqrt(2 * np.log(functions)) - np.sqrt(2 * np.log(_FUNCTIONS_PLANNED_FOR))
        ess = ((_STANDARD_ERRORS_TO_PASS + more) / room) ** 2
        growth = min(growth, ess / pilot.table["ess"].min())
    return length * max(growth, 2)
