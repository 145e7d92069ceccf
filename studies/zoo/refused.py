"""Models with no valid reference, each with a pattern that the refusal must match."""

from collections.abc import Callable

import pymc as pm

from .case import fresh


def free_censored():
    x = pm.Censored("x", pm.Normal.dist(), lower=-1, upper=1)
    pm.Normal("y", x, 1, observed=[0.4, 1.1])


def von_mises():
    angle = pm.VonMises("angle", 2.5, 2)
    pm.VonMises("y", angle, 3, observed=[3.0, -2.9])


def discrete():
    # The flags act only through their total, so they cannot be summed out one by one.
    flags = pm.Bernoulli("flags", pm.Beta("share", 2, 2), shape=40)
    pm.Normal("y", flags.sum(), 1, observed=[13.2, 14.4])


def improper():
    # The data fix the sum and say nothing of the difference.
    pm.Normal("y", pm.Flat("a") + pm.Flat("b"), 1, observed=[0.4, 1.1])


REFUSED: dict[str, tuple[Callable[[], pm.Model], str]] = {
    "free_censored": (fresh(free_censored), "point mass"),
    "von_mises": (fresh(von_mises), "circular"),
    "discrete": (fresh(discrete), "discrete"),
    "improper": (fresh(improper), "improper"),
}
