"""From the integral of g to the evidence, Z = ∫ g / C, where C is the mass of the prior."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesgauge.references.parts import Parts
from bayesgauge.support.errors import UnreliableReferenceError
from bayesgauge_models.core.capabilities import HasPrior
from bayesgauge_models.core.snapshot import Snapshot

_ERROR_OF_A_CLOSED_FORM = 1e-9  # rounding, in a difference of two distribution functions
_NOT_FROM_DRAWS = (
    "No evidence is given. The posterior was sampled, and it has too many parameters, or is too "
    "far from normal, for its integral to be had from draws."
)
_AS_WRITTEN = "The evidence is the integral of the function as written, normalised or not."
_NO_PRIOR_MASS = (
    "No evidence is given. The prior is not normalised as declared, and its mass could not be "
    "integrated to a known error. It may be infinite."
)


def with_evidence(parts: Parts, model: Snapshot, integrate: Callable[[Snapshot], Parts]) -> Parts:
    """Normalise the evidence of ``parts``, or withhold it. A note says which."""
    if isinstance(model, HasPrior) and model.has_proper_prior is False:
        return _withheld(parts, "The prior is improper, so there is no evidence.")
    if np.isnan(parts.log_evidence):
        return _withheld(parts, _NOT_FROM_DRAWS)
    if not isinstance(model, HasPrior):
        return _restated(parts, 0.0, 0.0, (_AS_WRITTEN,))
    log_mass, error = model.log_prior_mass, _ERROR_OF_A_CLOSED_FORM
    if np.isnan(log_mass):
        try:
            prior = integrate(model.prior_alone())
        except UnreliableReferenceError:
            return _withheld(parts, _NO_PRIOR_MASS)
        except ValueError as cause:
            return _withheld(parts, f"No evidence is given. {cause}")
        if np.isnan(prior.log_evidence):
            return _withheld(parts, _NO_PRIOR_MASS)
        log_mass, error = prior.log_evidence, prior.log_evidence_error
    notes = model.evidence_notes
    if abs(log_mass) > error:
        notes += (
            f"The prior as declared has a log mass of {log_mass:.4g}. The evidence is that of "
            "the prior once normalised.",
        )
    return _restated(parts, log_mass, error if log_mass else 0.0, notes)


def _withheld(parts: Parts, reason: str) -> Parts:
    return _restated(parts, np.nan, np.nan, (reason,))


def _restated(parts: Parts, log_mass: float, error: float, notes: tuple[str, ...]) -> Parts:
    return replace(
        parts,
        log_evidence=parts.log_evidence - log_mass,
        log_evidence_error=parts.log_evidence_error + error,
        notes=(*parts.notes, *notes),
        evidence_notes=notes,
    )
