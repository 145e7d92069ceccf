"""The error from mass that lies further along a scale than a rule goes.

Under most priors there is next to none, since the density of a log sd falls at least
exponentially. A Student-t prior on the log sd falls only as a power, and runs on past where
float64 can tell the groups apart. Every rule stops short alike, so their agreement proves nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesgauge.numerics.moments import Errors, Summary, normalise
from bayesgauge.numerics.rows import Rows
from bayesgauge.references.multilevel.integrand import Conditional, OuterIntegrand
from bayesgauge.references.multilevel.locations import Fits
from bayesgauge.references.multilevel.scales import Modes

_DEPTH = 30.0  # nats below the peak. What lies deeper is left to the tail indices
_SAFETY = 2.0  # a profile is Laplace's approximation, and its continuation a guess
_LEAST_POWER = 1.1  # of the distance; a tail that falls more slowly gets a large, finite integral


@dataclass(frozen=True, eq=False)
class Stretches(Rows):
    """Each scale's marginal, cut up at the points of its profiles."""

    scale: np.ndarray  # the number of the scale
    place: np.ndarray  # its value
    distance: np.ndarray  # from the peak
    is_end: np.ndarray  # it stands for all that lies past the last point of a profile
    shares: np.ndarray  # of the posterior
    influence: np.ndarray  # (stretches, quantities): how far each would move a mean or sd, in sds

    @classmethod
    def along(cls, integrand: OuterIntegrand, modes: Modes) -> Stretches:
        none, size = np.zeros(0), len(modes.heaviest.center)
        influence = np.zeros((0, len(integrand.center)))
        found = [cls(none.astype(int), none, none, none.astype(bool), none, influence)]
        for number in range(0, len(modes.profiles), 2):
            mode, scale = divmod(number // 2, size)
            share = np.exp(modes.each[mode].log_mass - modes.log_evidence)
            down, up = modes.profiles[number : number + 2]
            if len(line := Fits.joined([down[:0:-1], up])) > 1:
                found += _of_one_scale(integrand, line, scale, share)
        return cls.joined(found)

    @property
    def ends(self) -> Stretches:
        """What no rule is sure to reach."""
        return self[self.is_end]

    def outside(self, lowest: np.ndarray, highest: np.ndarray) -> Stretches:
        """What else a rule leaves out, if its points span only so much of each scale."""
        is_outside = (self.place < lowest[self.scale]) | (self.place > highest[self.scale])
        return self[is_outside & ~self.is_end]

    @property
    def errors(self) -> Errors:
        """Bounds for leaving them all out."""
        return _SAFETY * Errors(float(self.shares.sum()), self.influence.sum(axis=0))


def _of_one_scale(
    integrand: OuterIntegrand, line: Fits, scale: int, share: float
) -> Iterator[Stretches]:
    """``line`` is both profiles, in rising order, of a mode with this ``share`` of the mass."""
    is_high = line.log_mass > line.log_mass.max() - _DEPTH
    line, widths = line[is_high], np.abs(np.gradient(line.scales[:, scale]))[is_high]
    found, log_weights = integrand.typical(line), line.log_mass + np.log(widths)
    place, shares = line.scales[:, scale], share * normalise(log_weights)[1]
    distance = np.abs(place - place[np.argmax(line.log_mass)])
    # A heavy-tailed quantity has only quantiles, and how far out a share lies does not move those.
    leverage = np.where(integrand.is_heavy, 1, _leverage(found, found.summary(log_weights)))
    influence, is_end = shares[:, None] * leverage, np.zeros(len(line), dtype=bool)
    within = Stretches(np.full(len(line), scale), place, distance, is_end, shares, influence)
    yield within

    per_unit = np.column_stack([shares, influence]) / widths[:, None]
    for last_two in ([1, 0], [-2, -1]):
        if is_high[last_two].all() and distance[last_two].all():
            rest = _rest_of_power_law(distance[last_two], per_unit[last_two])[None]
            last = within[last_two[1:]]
            yield replace(last, is_end=np.array([True]), shares=rest[:, 0], influence=rest[:, 1:])


def _leverage(found: Conditional, whole: Summary) -> np.ndarray:
    """(1 + z²) / 2, as in ``Errors.of_missed_mass``.

    One profile shows only part of a variance, so that is taken as at least one spread squared.
    """
    squares = found.variance + np.square(found.mean - whole.mean)
    return (1 + squares / np.maximum(whole.variance, 1)) / 2


def _rest_of_power_law(distance: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The integral from the second of two points on, of each c / rᵖ that passes through both."""
    power = np.log(values[0] / values[1]) / np.log(distance[1] / distance[0])
    return values[1] * distance[1] / (np.fmax(power, _LEAST_POWER) - 1)
