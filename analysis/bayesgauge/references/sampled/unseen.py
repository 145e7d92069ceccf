"""Looking along lines from a peak for mass that chains would not come upon."""

from __future__ import annotations

import numpy as np

from bayesgauge.references.advice import doubt_of_prior
from bayesgauge.references.reasons import Reason
from bayesgauge.references.sampled.chains import Runner
from bayesgauge.references.sampled.joint_moves import without_scales
from bayesgauge.references.sampled.run import Run
from bayesgauge.references.sampled.tails import DEEP, values_along_axes
from bayesgauge.targets.density import Density

_MOST_SCALES = 16
_WALK = np.array([10.0, 12.0])  # from a scale's centre, in its sds or else in e-folds
_LEAST_FALL = 0.1  # nats between those two
_BESIDE_ZERO = 0.02  # of a coordinate's width with the others fixed
_OFFSETS = np.geomspace(1e-9, 1, 46)  # shares of that
_LEAST_BUMP = 0.5  # nats
_MATTERS = 0.01  # of a variance


def require_falling_scales(run: Run, runner: Runner) -> None:
    """Follow each bounded parameter far out with the effects, as into the neck of a funnel.

    With the effects held fixed the density would fall at once, even under an improper prior.
    """
    population, density = run.population, runner.density
    names, units = (
        density.model.unconstrained_names,
        np.maximum(population.positions.std(axis=0), 1),
    )
    bounded = [index for index, name in enumerate(names) if density.name_of(index) != name]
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
