"""Finding the peaks, by *scouts*: short chains from many starts, each tuned for itself.

An optimiser would not do, as in a funnel it ends at the tip, where there is no mass.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from bayesgauge.numerics.peak import Peak
from bayesgauge.references.labels import relabellings, too_many_peaks
from bayesgauge.references.peaks import RAYS, dips
from bayesgauge.references.reasons import Reason
from bayesgauge.references.sampled.chains import Chain, Kernel, Runner, Stretch
from bayesgauge.references.sampled.joint_moves import variables_of
from bayesgauge.references.sampled.metric import coloured, diagonal, fit_metric
from bayesgauge.references.sampled.unseen import moved_scales
from bayesgauge.references.sampled.warm_up import Population, Stay, Visit, first_kernel, warm_up
from bayesgauge.support.budget import current_budget
from bayesgauge.targets.density import Density
from bayesgauge_models.core.affine import Affine

MOST_PEAKS = 12
_MOST_PLACES = 24  # that hold chains for a while, whether or not they prove to matter
_FIRST_SCOUTS, _SCOUTS = 4, 16  # the latter of each kind
_MOST_MIRRORS = 8
_MOST_LONE, _LONGEST_LONE = 8, 4  # parameters, of variables no longer than that
_SHIFTS = np.array([5.0, 7.0, 10.0, 14.0])  # of one of those, in its sds
_MOST_FOR_RAYS, _CELLS_FOR_RAYS = 100, 3e5  # parameters; rays times the numbers that a point reads
_REACH_OF_A_SCALE = 3.0  # e-folds
_ALONG_A_RAY = 2.0 ** np.arange(1, 8.1, 1 / 3)  # sds
_DRAWS_IN_A_ROUND, _STEPS = 8, 12
_FIRST_ROUNDS, _ROUNDS = 60, 10  # the most that a scout makes
# A rough log mass is taken to be good to this many nats, and this many more for each parameter.
_DOUBT, _DOUBT_A_PARAMETER = 12.0, 0.25


def find_populations(
    runner: Runner, leads: tuple[np.ndarray, ...]
) -> tuple[list[Population], list[Stay]]:
    """Return tuned chains for each peak that may matter, heaviest first, and any shallow peaks.

    ``leads`` are positions at which another strategy has seen mass.
    """
    density, budget, rng = runner.density, current_budget(), np.random.default_rng(0)
    count = _SCOUTS if density.has_gradient else max(_SCOUTS * 4 // max(density.size, 4), 2)
    jitter = rng.uniform(-1, 1, (_FIRST_SCOUTS, density.size))
    widths = np.geomspace(0.3, 100, count)[:, None]
    prior = density.prior_positions(count, rng)

    budget.begin("finding the first peak")
    first = np.vstack([density.start, density.start + jitter])
    if not (visits := _scouted(runner, first, [], rng) or _scouted(runner, prior, [], rng)):
        raise Reason("The log density or its gradient is not finite at any point tried.")
    waiting = np.vstack([*leads, prior])
    far = density.start + widths * rng.standard_normal((count, density.size))
    peaks, stays, places = list[Population](), list[Stay](), 0

    def is_new(visit: Visit) -> bool:
        return _may_matter(visit, peaks) and not any(peak.holds(visit) for peak in peaks)

    while visits := sorted(filter(is_new, visits), key=lambda each: each.rough_log_mass):
        budget.begin("warming up")
        if not (new := warm_up(runner, visits.pop(), rng, is_new)):
            continue
        if (places := places + 1) > _MOST_PLACES:
            raise Reason("Chains from different starts end in too many places to be explored.")
        if isinstance(new, Stay):
            stays.append(new)
            visits = [each for each in visits if not new.visit.holds(each)]
            continue
        ranked = sorted([*peaks, new], key=lambda peak: -peak.rough_log_mass)
        peaks[:] = [peak for peak in ranked if _may_matter(peak, ranked)]
        if len(peaks) > MOST_PEAKS:
            raise Reason(too_many_peaks(density, [peak.center for peak in peaks]))
        budget.begin("searching for other peaks")
        reaches, guesses = (
            _reaches(new, density),
            np.vstack([far, _around(runner, new, count, rng)]),
        )
        guesses = guesses.clip(new.center - reaches, new.center + reaches)
        visits += _scouted(runner, np.vstack([waiting, guesses]), peaks, rng)
        waiting = far = far[:0]
    return peaks, stays


def _around(runner: Runner, peak: Population, count: int, rng: np.random.Generator) -> np.ndarray:
    """Starts about a peak in its own units, and where a symmetry would put another."""
    density, center = runner.density, peak.center
    widths = np.geomspace(3, 100, count)[:, None]
    scattered = center + coloured(
        peak.kernel.metric, widths * rng.standard_normal((count, density.size))
    )
    variables, axes = variables_of(density, joins_numbered=False), np.arange(density.size)
    flips = [np.where(np.isin(axes, each), -1, 1) for each in variables[:_MOST_MIRRORS]]
    mirrors = center * np.array([-np.ones(density.size), *flips])
    opposite = density.start - np.outer([1, 3], center - density.start)
    starts = [
        scattered,
        mirrors,
        opposite,
        relabellings(density, center),
        _at_dips(runner, peak, rng),
    ]
    # Where data are far from the prior of their mean, that one parameter can make another peak.
    lone = [index for each in variables if len(each) <= _LONGEST_LONE for index in each]
    for index in lone[:_MOST_LONE] if density.has_gradient and len(lone) < density.size else ():
        starts.append(np.tile(center, (2 * len(_SHIFTS), 1)))
        starts[-1][:, index] += np.append(_SHIFTS, -_SHIFTS) * peak.positions[:, index].std()
    return np.vstack(starts)


def _reaches(peak: Population, density: Density) -> np.ndarray:
    """How far from a peak a scout may start, or jump, in each coordinate. It may walk on.

    Far from any peak, joint moves shrink a scale to make up for its wild effects. A scout that
    ended with a scale of 1e-9 would take longer to come back than the whole run.
    """
    reaches, scales = np.full(density.size, np.inf), moved_scales(peak, density)
    reaches[scales] = np.maximum(np.ptp(peak.positions[:, scales], axis=0), _REACH_OF_A_SCALE)
    return reaches


def _at_dips(runner: Runner, peak: Population, rng: np.random.Generator) -> np.ndarray:
    """A ray costs far less than a scout, so many more directions can be tried."""
    density = runner.density
    if density.size > _MOST_FOR_RAYS:
        return np.empty((0, density.size))
    root = coloured(peak.kernel.metric, np.eye(density.size)).T
    top = Peak(Affine(peak.center, root), max(density.value(peak.center), peak.values.max()))
    count = int(np.clip(_CELLS_FOR_RAYS / (density.size + density.data_size), *RAYS))
    return dips(density, top, rng, count if density.has_gradient else RAYS[0], _ALONG_A_RAY)


def _may_matter(visit: Visit, peaks: list[Population]) -> bool:
    """A light peak matters the more to a variance, the further away it is."""
    if not peaks:
        return True
    doubt = _DOUBT + _DOUBT_A_PARAMETER * len(visit.center)
    distance = np.max(np.abs(visit.center - peaks[0].center) / peaks[0].kernel.metric.scales)
    return visit.rough_log_mass + np.log1p(distance**2) > peaks[0].rough_log_mass - doubt


def _scouted(
    runner: Runner, starts: np.ndarray, peaks: list[Population], rng: np.random.Generator
) -> list[Visit]:
    """Return where those scouts ended that did not come to one of ``peaks``."""
    usable = [
        (Chain(start.copy(), own), gradient)
        for start, gradient, own in zip(
            starts, runner.gradients(starts), rng.spawn(len(starts)), strict=True
        )
        if np.isfinite(gradient).all()
    ]
    theirs = [
        peak.kernel._replace(
            moves=peak.kernel.moves._replace(reaches=_reaches(peak, runner.density))
        )
        for peak in peaks[:1]
    ]
    return list(filter(None, runner.each(partial(_scout, runner, peaks, theirs), usable)))


def _scout(
    runner: Runner, peaks: list[Population], theirs: list[Kernel], start: tuple[Chain, np.ndarray]
) -> Visit | None:
    """Climb until log g levels off. Rounds take turns with the best peak's kernel, if one is known.

    That kernel is quick to bring a scout home, and the scout's own suits wherever else it is.
    """
    chain, gradient = start
    own = first_kernel(diagonal(1 / np.maximum(np.abs(gradient), 1)))
    usual_step, settings = own.trajectories.step_size, {"most_steps": _STEPS, "tolerance": np.inf}
    own = own.but(learning_rate=1.0, **settings)
    theirs = [kernel.but(learning_rate=1.0, **settings) for kernel in theirs]
    heights = []
    for _ in range(_ROUNDS if peaks else _FIRST_ROUNDS):
        earlier = _round(runner, chain, own)
        # A step that had to change tells of the scales, even where the draws tell nothing.
        so_far = diagonal(own.metric.scales * earlier.step_size / usual_step)
        own = own._replace(metric=fit_metric(earlier.positions, earlier.gradients, so_far))
        later = _round(runner, chain, theirs[0] if peaks else own)
        theirs = [kernel.but(step_size=later.step_size) for kernel in theirs]
        visit = Visit.of([earlier, later], own)
        if any(peak.holds(visit) for peak in peaks):
            return None
        heights.append(later.values.mean())
        if len(heights) > 3 and abs(heights[-1] - heights[-3]) < 1 + np.sqrt(len(gradient)):
            break
    return visit


def _round(runner: Runner, chain: Chain, kernel: Kernel) -> Stretch:
    """The first few draws only find a step size."""
    step_size = runner.run(chain, kernel, _DRAWS_IN_A_ROUND // 2).step_size
    return runner.run(chain, kernel.but(step_size=step_size), _DRAWS_IN_A_ROUND)
