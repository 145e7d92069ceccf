"""Where methods start: a point of the user's, or a Gaussian by which samplers also whiten."""

import numpy as np
from numpy.typing import ArrayLike

from bayesgauge.numerics.peak import rough_gaussian
from bayesgauge.targets.density import Density
from bayesgauge_models.core.affine import Affine, Diagonal
from bayesgauge_models.core.arguments import finite_array, listed
from bayesgauge_models.core.capabilities import is_multilevel

# A wide prior starts an sd high. Offsets of about 1 would multiply it, and can strand a chain.
_WIDTH = 0.1


def starting_gaussian(density: Density) -> tuple[Affine, bool]:
    """Return it, and whether it is the Laplace fit at a peak.

    If a multilevel model has a peak at all, it is far from the mass. Samplers that start there
    stay slow, so none is looked for.
    """
    if is_multilevel(density.model):
        return Diagonal(density.start, np.full(density.size, _WIDTH)), False
    return rough_gaussian(density.derivatives, density.value, density.start)


def chosen_position(density: Density, start: ArrayLike) -> np.ndarray:
    """Return the position of a point (parameters,) that is on the variables' own scales."""
    theta, names = np.atleast_1d(finite_array("start", start)), density.model.layout.names
    if theta.shape != (len(names),):
        raise ValueError(f"start must have a value for each of {listed(names)}; got {start!r}.")
    with np.errstate(all="ignore"):
        position = density.to_positions(theta[None])[0]
        if not (np.isfinite(position).all() and np.isfinite(density.value(position))):
            raise ValueError(f"start must be a point where g is above zero; got {start!r}.")
    return position
