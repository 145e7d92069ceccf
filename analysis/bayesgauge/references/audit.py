"""Looking, once an integral is done, for mass that it could not have seen."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesgauge.numerics.importance import ImportanceRun
from bayesgauge.numerics.moments import Errors, Estimate
from bayesgauge.numerics.proposal import Proposal
from bayesgauge.references.edges import lost_to_rounding, require_no_fault_beside_mass
from bayesgauge.references.reasons import Final
from bayesgauge.targets.density import Density
from bayesgauge_models.core.affine import Affine

_WIDTHS, _LEAST_TAIL_WEIGHT = (1.0, 1.5, 3.0, 10.0, 50.0), 0.3
_SAFETY = 6.0  # what the audit finds is itself a rough estimate


def audited(estimate: Estimate, run: ImportanceRun, density: Density, fit: Affine) -> Estimate:
    """Integrate again from much wider proposals, and add to the bounds what was missed.

    ``fit`` maps the run's points to positions.
    """
    proposal, points = run.proposal, run.points
    wide = Proposal.joined([proposal.widened(width) for width in _WIDTHS])
    wide = replace(wide, tail_weight=max(proposal.tail_weight, _LEAST_TAIL_WEIGHT))
    audit = ImportanceRun(run.integrand, wide, len(points.x), seed=2)
    found, positions = audit.points, fit(audit.points.x)
    highest = positions[np.argmax(found.log_g)]
    require_no_fault_beside_mass(density, highest, positions[np.isinf(found.log_g)])
    lost = lost_to_rounding(density, positions, found.weights)
    if not estimate.agrees_with(audit.estimate()):
        raise Final(
            "Integrating from a wider proposal gave a different answer, so the posterior has "
            "mass far from its peaks."
        )
    # The lowest proposal density at which the whole run is likely to have had a point.
    lowest = np.sort(proposal.log_density(points.x))[2] - np.log(run.count / len(points.x))
    weights = lost + found.weights * (proposal.log_density(found.x) < lowest)
    summary, matrix = estimate.summary, run.integrand.to_parameters.matrix
    squares = np.square(found.scaled[weights > 0] @ matrix.T - summary.mean)
    missed = Errors.of_missed_mass(weights[weights > 0], squares, summary)
    return replace(estimate, bounds=estimate.bounds + _SAFETY * missed)
