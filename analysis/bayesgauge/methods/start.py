"""The Gaussian from which the samplers start, and by which they whiten."""

import numpy as np

from bayesgauge.numerics.peak import rough_gaussian
from bayesgauge.targets.density import Density
from bayesgauge_models.core.affine import Affine, Diagonal

# A wide prior starts an sd high. Offsets of about 1 would multiply it, and can strand a chain.
_WIDTH = 0.1


def starting_gaussian(density: Density) -> tuple[Affine, bool]:
    """Return it, and whether it is the Laplace fit at a peak.

    If a multilevel model has a peak at all, it is far from the mass. Samplers that start there
    stay slow, so none is looked for.
    """
    if density.model.is_multilevel:
        return Diagonal(density.start, np.full(density.size, _WIDTH)), False
    return rough_gaussian(density.derivatives, density.value, density.start)
