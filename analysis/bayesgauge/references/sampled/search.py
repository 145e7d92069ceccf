"""Finding the peaks, by *scouts*: short chains from many starts, each tuned for itself.

An optimiser would not do, as in a funnel it ends at the tip, where there is no mass.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesgauge.references.sampled.chains import Chain, Kernel, Runner
from bayesgauge.references.sampled.metric import coloured, diagonal, fit_metric, log_volume
from bayesgauge.references.sampled.warm_up import Population, first_kernel, warm_up
from bayesgauge.references.starts import prior_positions, relabellings, too_many_peaks
from bayesgauge.support.budget import current_budget
from bayesgauge.support.errors import UnreliableReferenceError

MOST_PEAKS = 12
_MOST_WARM_UPS = 24
_FIRST_SCOUTS, _SCOUTS = 4, 16  # the latter of each kind
_MOST_MIRRORS = 8
_DRAWS_IN_A_ROUND, _STEPS = 12, 12
_FIRST_ROUNDS, _ROUNDS = 60, 10  # the most that a scout makes
# A rough log mass is taken to be good to this many nats, and this many more for each parameter.
_DOUBT, _DOUBT_A_PARAMETER = 12.0, 0.25


@dataclass(frozen=True, eq=False)
class _Report:
    """A scout's last two rounds."""

    earlier: np.ndarray
    later: np.ndarray
    values: np.ndarray  # at the later
    kernel: Kernel

    @property
    def rough_log_mass(self) -> float:
        return float(self.values.mean() + log_volume(self.kernel.metric))

    def is_at(self, peaks: list[Population]) -> bool:
        return any(peak.holds(self.earlier, self.later, self.values) for peak in peaks)


def find_populations(runner: Runner, leads: np.ndarray) -> list[Population]:
    """Return tuned chains for each peak that may matter, heaviest first.

    ``leads`` are positions at which another strategy has seen mass.
    """
    density, budget, rng = runner.density, current_budget(), np.random.default_rng(0)
    count = _SCOUTS if runner.has_gradient else max(_SCOUTS * 4 // max(density.size, 4), 2)
    jitter = rng.uniform(-1, 1, (_FIRST_SCOUTS, density.size))
    widths = np.geomspace(0.3, 100, count)[:, None]
    prior = prior_positions(density, count)

    budget.begin("finding the first peak")
    first = np.vstack([density.start, density.start + jitter])
    reports = _scouted(runner, first, [], rng) or _scouted(runner, prior, [], rng)
    if not reports:
        raise UnreliableReferenceError("The log density is not finite at any point tried.")
    waiting = np.vstack([leads, prior, density.start + widths * _normal(rng, count, density.size)])
    peaks: list[Population] = []
    for _ in range(_MOST_WARM_UPS):
        reports = [each for each in reports if _may_matter(each, peaks) and not each.is_at(peaks)]
        if not reports:
            return [peak for peak in peaks if _may_matter(peak, peaks)]
        best = max(reports, key=lambda report: report.rough_log_mass)
        reports.remove(best)
        budget.begin("warming up")
        new = warm_up(runner, best.later[-1], first_kernel(best.kernel.metric), rng)
        earlier, later = np.split(new.positions, 2)
        if _Report(earlier, later, new.values, new.kernel).is_at(peaks):
            continue
        peaks = sorted([*peaks, new], key=lambda peak: -peak.rough_log_mass)
        if sum(_may_matter(peak, peaks) for peak in peaks) > MOST_PEAKS:
            break
        if _may_matter(new, peaks):
            budget.begin("searching for other peaks")
            starts = np.vstack([waiting, _around(runner, new, count, rng)])
            reports += _scouted(runner, starts, peaks, rng)
            waiting = waiting[:0]
    raise UnreliableReferenceError(too_many_peaks(density, [peak.center for peak in peaks]))


def _normal(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    return rng.standard_normal((count, size))


def _around(runner: Runner, peak: Population, count: int, rng: np.random.Generator) -> np.ndarray:
    """Starts about a peak in its own units, and where a symmetry would put another."""
    density, center = runner.density, peak.center
    widths = np.geomspace(3, 100, count)[:, None]
    scattered = center + coloured(peak.kernel.metric, widths * _normal(rng, count, density.size))
    stems = [name.partition("[")[0] for name in density.model.unconstrained_names]
    flips = [np.where(np.equal(stems, stem), -1, 1) for stem in dict.fromkeys(stems)]
    mirrors = center * np.array([-np.ones(density.size), *flips[:_MOST_MIRRORS]])
    opposite = density.start - np.outer([1, 3], center - density.start)
    return np.vstack([scattered, mirrors, opposite, relabellings(density, center)])


def _may_matter(found: _Report | Population, peaks: list[Population]) -> bool:
    if not peaks:
        return True
    doubt = _DOUBT + _DOUBT_A_PARAMETER * len(peaks[0].center)
    there = found.center if isinstance(found, Population) else found.later.mean(axis=0)
    distance = np.max(np.abs(there - peaks[0].center) / peaks[0].positions.std(axis=0))
    return found.rough_log_mass + np.log1p(distance**2) > peaks[0].rough_log_mass - doubt


def _scouted(
    runner: Runner, starts: np.ndarray, peaks: list[Population], rng: np.random.Generator
) -> list[_Report]:
    """Return the reports of the scouts that did not come to one of ``peaks``."""
    usable = [
        (Chain(start.copy(), own), gradient)
        for start, gradient, own in zip(
            starts, runner.gradients(starts), rng.spawn(len(starts)), strict=True
        )
        if np.isfinite(gradient).all()
    ]
    return list(filter(None, runner.each(partial(_scout, runner, peaks), usable)))


def _scout(
    runner: Runner, peaks: list[Population], start: tuple[Chain, np.ndarray]
) -> _Report | None:
    """Climb until log g levels off. Rounds take turns with the best peak's kernel, if one is known.

    That kernel is quick to bring a scout home, and the scout's own suits wherever else it is.
    """
    chain, gradient = start
    own = first_kernel(diagonal(1 / np.maximum(np.abs(gradient), 1)))
    usual_step, settings = own.trajectories.step_size, {"most_steps": _STEPS, "tolerance": np.inf}
    own = own.but(learning_rate=1.0, **settings)
    theirs = [peak.kernel.but(learning_rate=1.0, **settings) for peak in peaks[:1]]
    report, heights = None, []
    for _ in range(_ROUNDS if peaks else _FIRST_ROUNDS):
        earlier = runner.run(chain, own, _DRAWS_IN_A_ROUND)
        # A step that had to change tells of the scales, even where the draws tell nothing.
        so_far = diagonal(own.metric.scales * earlier.step_size / usual_step)
        half = slice(_DRAWS_IN_A_ROUND // 3, None)
        own = own._replace(metric=fit_metric(earlier.positions[half], earlier.gradients[half], so_far))
        later = runner.run(chain, theirs[0] if peaks else own, _DRAWS_IN_A_ROUND)
        theirs = [kernel.but(step_size=later.step_size) for kernel in theirs]
        report = _Report(earlier.positions[half], later.positions[half], later.values[half], own)
        if report.is_at(peaks):
            return None
        heights.append(report.values.mean())
        if len(heights) > 3 and heights[-1] < heights[-3] + 1 + np.sqrt(len(gradient)):
            break
    return report
