"""Mass that chains would not come upon: in a neck, in a spike, or at a shallow peak."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesgauge.references.advice import doubt_of_prior
from bayesgauge.references.reasons import Reason
from bayesgauge.references.sampled.chains import Runner
from bayesgauge.references.sampled.joint_moves import bounded_coordinates, without_scales
from bayesgauge.references.sampled.run import Run
from bayesgauge.references.sampled.tails import DEEP, values_along_axes
from bayesgauge.references.sampled.warm_up import Population, Stay, Visit
from bayesgauge.targets.density import Density

_MOST_SCALES = 16
_WALK = np.array([10.0, 12.0])  # from a scale's centre, in its sds or else in e-folds
_LEAST_FALL = 0.1  # nats between those two
_BESIDE_ZERO = 0.02  # of a coordinate's width with the others fixed
_OFFSETS = np.geomspace(1e-9, 1, 46)  # shares of that
_LEAST_BUMP = 0.5  # nats
_MATTERS = 0.01  # of a variance
_VISITS_MISSED = 7  # where so many are expected, one run in a thousand has none
_DOUBT = 5.0  # nats, in a log mass by Laplace's method


def require_falling_scales(run: Run, runner: Runner) -> None:
    """Follow each bounded parameter far out with the effects, as into the neck of a funnel.

    With the effects held fixed the density would fall at once, even under an improper prior.
    """
    population, density = run.population, runner.density
    bounded, units = bounded_coordinates(density), np.maximum(population.positions.std(axis=0), 1)
    moves = without_scales(population.vectors, population.kernel.moves)
    for move, effects in enumerate(population.vectors):
        for scale in np.setdiff1d(bounded, effects.indices)[:_MOST_SCALES].tolist():
            points = np.tile(population.center, (1 + 2 * len(_WALK), 1))
            points[1:, scale] += units[scale] * np.append(_WALK, -_WALK)
            height, *others = runner.marginal_values(moves, move, points)
            far, further = np.reshape(others, (2, len(_WALK))).T
            if np.any((further > height - DEEP) & (np.abs(far - further) < _LEAST_FALL)):
                raise Reason(
                    f"The density does not fall off along {density.name_of(scale)}, far beyond "
                    f"where chains go. {doubt_of_prior(density.model)}".strip()
                )


def moved_scales(population: Population, density: Density) -> np.ndarray:
    """The bounded coordinates that are moved together with effects."""
    return np.intersect1d(population.kernel.moves.scales, bounded_coordinates(density)).astype(int)


def require_no_spike(run: Run, density: Density) -> None:
    """A spike-and-slab prior puts a peak at zero that is too narrow for a trajectory to land on."""
    population, axes = run.population, np.arange(density.size)
    center, widths = population.center, 1 / population.slopes
    beside = np.where(np.isfinite(widths), _BESIDE_ZERO * widths, 0.0)
    at_zero, *sides = (values_along_axes(density, center, axes, x * beside) for x in (0, 1, -1))
    height = density.value(center)
    is_spike = (at_zero > np.maximum(*sides) + _LEAST_BUMP) & (at_zero > height - DEEP)
    for axis in np.flatnonzero(is_spike):
        x = beside[axis] * np.append(-_OFFSETS[::-1], _OFFSETS)
        values = values_along_axes(density, center, np.full(len(x), axis), x)
        share = np.trapezoid(np.exp(values - height), x) / (np.sqrt(2 * np.pi) * widths[axis])
        if share * (1 + (center[axis] / widths[axis]) ** 2) > _MATTERS:
            raise Reason(
                f"The posterior of {density.name_of(int(axis))} has a narrow spike at zero, which "
                "Markov chains cannot weigh."
            )


class ShallowPeak(NamedTuple):
    """A place that chains leave of themselves, and may take long to enter."""

    theta: np.ndarray
    transitions: int  # for which it holds a chain
    largest_share: float  # of the posterior, by its height and width

    @classmethod
    def of(cls, stay: Stay, main: Population, runner: Runner) -> ShallowPeak:
        here, there = (_log_mass(each, main, runner) for each in (main, stay.visit))
        share = special.expit(np.nan_to_num(there - here, nan=np.inf) + _DOUBT)
        return cls(runner.density.to_parameters(stay.visit.center), stay.transitions, share)

    def unvisited_share(self, transitions: int) -> float:
        """With a share p and stays of T, it is entered pN / T times in N ``transitions``."""
        return min(_VISITS_MISSED * self.transitions / transitions, self.largest_share)


def _log_mass(visit: Visit, main: Population, runner: Runner) -> float:
    """By Laplace's method for the longest vector, and by the spread of the draws for the rest."""
    if not main.vectors:
        return visit.rough_log_mass
    nudges = main.kernel.moves.nudges / main.kernel.metric.scales * visit.kernel.metric.scales
    moves = without_scales(
        main.vectors, main.kernel.moves._replace(anchor=visit.center, nudges=nudges)
    )
    [height] = runner.marginal_values(moves, 0, visit.center[None])
    sds = np.delete(visit.positions.std(axis=0), main.vectors[0].indices)
    return height + float(np.log(sds).sum()) if np.isfinite(height) else np.nan
