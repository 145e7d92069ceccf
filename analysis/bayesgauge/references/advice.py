"""What to try after a refusal. It is only what works for this model, and never another model."""

from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.capabilities import (
    HasPrior,
    centred_variables,
    is_multilevel,
    simulator,
)
from bayesgauge_models.core.limits import MAX_MULTILEVEL_PARAMETERS
from bayesgauge_models.core.snapshot import Snapshot


def advice(model: Snapshot) -> str:
    remedy = "Draws that you trust can stand in for a reference, through Reference.from_draws"
    remedy += "; and bg.sbc tests a sampler with none." if _can_calibrate(model) else "."
    if (names := centred_variables(model)) and not is_multilevel(model):
        return (
            f"The prior of {listed(names)} depends on other parameters: a non-centred form of "
            f"the same model may be easier. {remedy}"
        )
    return remedy


def doubt_of_prior(model: Snapshot) -> str:
    """To go before the advice, where a density has no peak or does not fall off."""
    if not isinstance(model, HasPrior) or model.has_proper_prior is None:
        return "If the prior is improper, the posterior may be too. "
    return "" if model.has_proper_prior else "The posterior may be improper, as the prior is. "


def _can_calibrate(model: Snapshot) -> bool:
    if len(model.unconstrained_names) > MAX_MULTILEVEL_PARAMETERS:
        return False
    try:
        simulator(model)
    except ValueError:
        return False
    return True
