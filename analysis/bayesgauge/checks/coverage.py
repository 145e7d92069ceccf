"""What the test functions of a reference leave out, in words."""

import numpy as np

from bayesgauge.checks.products import MAX_COORDINATES
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.arguments import listed


def limits(truth: Parts) -> list[str]:
    """Say what "every error" covers, if that is less than usual."""
    found = []
    if truth.sample is None:
        moments = (
            "means, spreads and correlations" if truth.has_correlations else "means and spreads"
        )
        found.append(f"That covers only {moments}.")
    elif not truth.has_correlations:
        found.append("Correlations are not covered: there are too many parameters.")
    if truth.has_correlations and (size := truth.whitening.size) > MAX_COORDINATES:
        found.append(
            f"Products are covered only among the {MAX_COORDINATES:,} narrowest of the {size:,} "
            "whitened combinations."
        )
    return found


def omissions(truth: Parts) -> list[str]:
    """Name what is left out because it has no finite variance, or is not known."""
    notes, names = [], np.array(truth.layout.names)
    for order, what in ((2, "mean"), (4, "spread")):
        if heavy := names[truth.tail_index <= order].tolist():
            notes.append(
                f"The {what} of {listed(heavy)} is not checked: its tails are too heavy. It is "
                "judged by its quantiles."
            )
    if truth.marginal is None:
        unchecked = "tails are" if truth.has_correlations else "tails and correlations are"
        notes.append(f"The reference has only moments, so {unchecked} not checked.")
    return notes
