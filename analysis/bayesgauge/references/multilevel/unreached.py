"""The error from mass that lies further along a scale than a rule goes.

Under most priors there is next to none, since the density of a log sd falls at least
exponentially. A Student-t prior on the log sd falls only as a power, and runs on past where
float64 can tell the groups apart. Every rule stops short alike, so their agreement proves nothing.
"""

from __future__ import annotations

from dataclasses import dataclass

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
    place: np.ndarray  # its value, which is infinite for all that lies past a profile's end
    shares: np.ndarray  # of the posterior
    influence: np.ndarray  # (stretches, quantities): how far each would move a mean or sd, in sds

    @classmethod
    def along(cls, integrand: OuterIntegrand, modes: Modes) -> Stretches:
        size, quantities = len(modes.heaviest.center), len(integrand.center)
        found = [cls(np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros((0, quantities)))]
        for number in range(0, len(modes.profiles), 2):
            mode, scale = divmod(number // 2, size)
            share = np.exp(modes.each[mode].log_mass - modes.log_evidence)
            down, up = modes.profiles[number : number + 2]
            if len(down) + len(up) > 2:
                found.append(_of_one_scale(integrand, Fits.joined([down[:0:-1], up]), scale, share))
        return cls.joined(found)

    @property
    def past_the_ends(self) -> Errors:
        """From what no rule is sure to reach."""
        return self._left_out(np.isinf(self.place))

    def short_of_the_ends(self, lowest: np.ndarray, highest: np.ndarray) -> Errors:
        """From the rest, for a rule whose points span only so much of each scale."""
        is_outside = (self.place < lowest[self.scale]) | (self.place > highest[self.scale])
        return self._left_out(is_outside & np.isfinite(self.place))

    def _left_out(self, rows: np.ndarray) -> Errors:
        return _SAFETY * Errors(float(self.shares[rows].sum()), self.influence[rows].sum(axis=0))


def _of_one_scale(integrand: OuterIntegrand, line: Fits, scale: int, share: float) -> Stretches:
    """``line`` is both profiles, in rising order, of a mode with this ``share`` of the mass."""
    place = line.scales[:, scale]
    widths, is_high = np.abs(np.gradient(place)), line.log_mass > line.log_mass.max() - _DEPTH
    line, place, widths = line[is_high], place[is_high], widths[is_high]
    found, log_weights = integrand.typical(line), line.log_mass + np.log(widths)
    whole, shares = found.summary(log_weights), share * normalise(log_weights)[1]
    # A heavy-tailed quantity has only quantiles, and how far out a share lies does not move those.
    influence = shares[:, None] * np.where(integrand.is_heavy, 1, _leverage(found, whole))

    found_here = [Stretches(np.full(len(line), scale), place, shares, influence)]
    distance = np.abs(place - place[np.argmax(line.log_mass)])
    per_unit = np.column_stack([shares, influence]) / widths[:, None]
    for last_two, infinity in (([1, 0], -np.inf), ([-2, -1], np.inf)):
        if len(line) > 1 and is_high[last_two].all() and distance[last_two].all():
            rest = _rest_of_power_law(distance[last_two], per_unit[last_two])[None]
            found_here.append(
                Stretches(np.array([scale]), np.array([infinity]), rest[:, 0], rest[:, 1:])
            )
    return Stretches.joined(found_here)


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
