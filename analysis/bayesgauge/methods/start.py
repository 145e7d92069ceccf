"""The Gaussian from which the samplers start, and by which they whiten."""

import numpy as np

from bayesgauge.numerics.peak import rough_gaussian
from bayesgauge.targets.density import Density
from bayesgauge_models.affine import Affine


def starting_gaussian(density: Density, is_final: bool = False) -> tuple[Affine, bool]:
    """Return it, and whether it is the Laplace fit at a peak.

    If a multilevel model has a peak at all, it is far from the mass. So none is looked for if the
    model is large, or if the Gaussian ``is_final`` and the sampler could not unlearn it.
    """
    if density.has_many_effects or (is_final and density.model.is_multilevel):
        return Affine(density.start, np.eye(density.size)), False
    return rough_gaussian(density.derivatives, density.value, density.start)
