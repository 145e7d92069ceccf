"""Tuning the kernel at one peak, and spreading chains over it. No draw made here is counted."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesgauge.references.advice import doubt_of_prior
from bayesgauge.references.reasons import Reason
from bayesgauge.references.sampled.chains import Chain, Kernel, Runner, Stretch
from bayesgauge.references.sampled.joint_moves import Effects, find_effects, find_moves, no_moves
from bayesgauge.references.sampled.kernel import Metric, Trajectories
from bayesgauge.references.sampled.metric import fit_metric, stretched, whitened
from bayesgauge.support.budget import current_budget

# With 64 chains, a bound on a thousand quantities is 5.6 standard errors. With 8 it is 17.
CHAINS = 64
_LANES = 8  # a few chains do the first tuning, as each must make the whole way from its start
_DURATIONS_TRIED = np.array([0.5, 0.5, 0.5, 1, 1, 2, 2, 2])  # a factor for each lane
_FIRST_DRAWS, _MOST_DRAWS_IN_A_ROUND = 16, 2048  # of a chain, and of all together
_LEAST_ROUNDS, _LONG_ROUND = 3, 512  # the latter in transitions
_INDEPENDENT_DRAWS_NEEDED, _WORTH_IF_UNSETTLED = 10_000, 5
HOPELESS = 3.0  # times the seconds that are left
_ESCAPED = 1e30  # on the unconstrained scale
_QUARTER_TURN = 1.5
_FIRST_STEPS, _MOST_STEPS = 32, 1024
_ENERGY_TOLERANCE = 1.0
_LEARNING_RATE = 0.3
_CLEAR_GAIN = 1.15  # in efficiency, for which the duration is changed
_JOINT_ACCEPTANCE, _USEFUL = 0.35, 0.1  # the rate aimed at, and the least that is worth repeating
_MOST_REPEATS = 32
# The share of the variance that may lie between halves of chains. It is about the number of draws
# that are worth one independent draw, over the length of a half.
_SETTLED = {_LANES: 0.5, CHAINS: 0.35}


@dataclass(frozen=True, eq=False)
class Visit:
    """Draws (draws, size) from about one place, and log g at each."""

    positions: np.ndarray
    values: np.ndarray
    slopes: np.ndarray  # the typical size of each entry of the gradient
    kernel: Kernel

    @classmethod
    def of(cls, stretches: list[Stretch], kernel: Kernel) -> Visit:
        positions, gradients, values = map(
            np.concatenate, zip(*(each[:3] for each in stretches), strict=True)
        )
        return cls(positions, values, np.median(np.abs(gradients), axis=0), kernel)

    @cached_property
    def center(self) -> np.ndarray:
        return np.median(self.positions, axis=0)

    @cached_property
    def rough_log_mass(self) -> float:
        """The log of the integral of g about here, up to a constant, were nothing correlated.

        A width is taken as one over a slope, since a few draws show that and not the spread.
        """
        widths = np.where(self.slopes > 0, 1 / self.slopes, self.kernel.metric.scales)
        return float(self.values.mean() + np.log(widths).sum())

    def holds(self, other: Visit) -> bool:
        """Whether the later half of another's draws are among ours.

        In many dimensions every point is far from every other. So look along one line: the one
        that best parts its earlier half from our draws.
        """
        (earlier, later), (_, values) = np.split(other.positions, 2), np.split(other.values, 2)
        if not self.values.min() <= np.median(values) <= self.values.max():
            return False
        line = whitened(self.kernel.metric, earlier.mean(axis=0) - self.center)
        theirs = whitened(self.kernel.metric, later - self.center) @ line
        return bool(np.median(theirs) <= np.max(self._whitened @ line))

    @cached_property
    def _whitened(self) -> np.ndarray:
        return whitened(self.kernel.metric, self.positions - self.center)


@dataclass(frozen=True, eq=False)
class Population(Visit):
    """Tuned chains at one peak, with their last draws."""

    chains: list[Chain]
    vectors: list[Effects]


class Stay(NamedTuple):
    """A place that held chains for about so many ``transitions``, before they left it."""

    visit: Visit
    transitions: int


def first_kernel(metric: Metric) -> Kernel:
    size = len(metric.scales)
    plan = Trajectories(0.5 * size**-0.25, _QUARTER_TURN, _MOST_STEPS, 1, _ENERGY_TOLERANCE, 0.0)
    return Kernel(metric, plan, no_moves(size))


def warm_up(
    runner: Runner, start: Visit, rng: np.random.Generator, is_wanted: Callable[[Visit], bool]
) -> Population | Stay | None:
    """Run ever longer rounds, tuning after each, until the chains have forgotten their starts.

    Stop as soon as they are somewhere that is not wanted, and return any stay on the way there.
    """
    position, metric = start.positions[-1], start.kernel.metric
    vectors = find_effects(runner, position, metric.scales)
    chains = [Chain(position.copy(), each) for each in rng.spawn(_LANES)]
    kernel, length = first_kernel(metric).but(most_steps=_FIRST_STEPS), _FIRST_DRAWS
    last, held_at, transitions = None, None, 0
    for rounds in itertools.count(1):
        found = _Round(runner, chains, kernel, length)
        transitions += length
        if not is_wanted(visit := found.visit):
            break
        _require_not_escaped(runner, visit)
        held_at = held_at or (visit if last and last.holds(visit) else None)
        last = visit
        is_settled = rounds >= _LEAST_ROUNDS and found.between_halves.max() < _SETTLED[len(chains)]
        if is_settled and len(chains) == CHAINS:
            kernel = kernel.but(step_size=found.step_size, thin=1)
            return Population(visit.positions, visit.values, visit.slopes, kernel, chains, vectors)
        if rounds >= _LEAST_ROUNDS:
            # A long round that has not settled is worth only a few independent draws of a chain.
            worth = length if is_settled or length < _LONG_ROUND else _WORTH_IF_UNSETTLED
            _require_hope(runner, found, worth * len(chains))
        kernel = found.tuned(runner, vectors)
        if is_settled:
            starts = visit.positions[:: len(visit.positions) // CHAINS]
            chains = [
                Chain(x.copy(), own) for x, own in zip(starts, rng.spawn(CHAINS), strict=True)
            ]
        length = max(length // 4, _FIRST_DRAWS) if is_settled else 2 * length
    return Stay(held_at, transitions) if held_at else None


def _require_not_escaped(runner: Runner, visit: Visit) -> None:
    if (furthest := np.abs(visit.positions).max(axis=0)).max() > _ESCAPED:
        name, doubt = (
            runner.density.name_of(int(furthest.argmax())),
            doubt_of_prior(runner.density.model),
        )
        raise Reason(f"Markov chains run off without end along {name}. {doubt}".strip())


def _require_hope(runner: Runner, last: _Round, independent_draws: int) -> None:
    needed = last.seconds * _INDEPENDENT_DRAWS_NEEDED / independent_draws
    if needed > HOPELESS * current_budget().seconds_left:
        slowest = runner.density.name_of(int(np.argmax(last.between_halves[:-1])))
        raise Reason(
            f"Sampling would need max_seconds of {needed:,.0f} or more: the chains mix most slowly "
            f"in {slowest}. {doubt_of_prior(runner.density.model)}".strip()
        )


class _Round:
    """``length`` transitions of every chain, and what they show."""

    def __init__(self, runner: Runner, chains: list[Chain], kernel: Kernel, length: int) -> None:
        draws = min(length, _MOST_DRAWS_IN_A_ROUND // len(chains))
        kernel = kernel.but(thin=length // draws)
        plan, per_lane = kernel.trajectories, len(chains) // _LANES

        def run_lane(lane: int) -> list[Stretch]:
            """Each chain hands its step size on, so that short rounds can tune it too."""
            rate = _LEARNING_RATE * min(1, np.sqrt(32 / (length * per_lane)))
            own = kernel.but(duration=plan.duration * _DURATIONS_TRIED[lane], learning_rate=rate)
            stretches = []
            for chain in chains[lane * per_lane : (lane + 1) * per_lane]:
                stretches.append(runner.run(chain, own, draws))
                own = own.but(step_size=stretches[-1].step_size)
            return stretches

        started = time.monotonic()
        each = [stretch for lane in runner.each(run_lane, range(_LANES)) for stretch in lane]
        self.seconds, self.visit = time.monotonic() - started, Visit.of(each, kernel)
        self.step_size = float(np.exp(np.median(np.log([stretch.step_size for stretch in each]))))
        self._gradients = np.vstack([stretch.gradients for stretch in each])
        self._calls = np.array([stretch.calls for stretch in each])
        self._accepted = np.mean([stretch.accepted for stretch in each], axis=0) / length

    @cached_property
    def _scores(self) -> np.ndarray:
        """Each coordinate and log g as (chain, draw, size + 1), standardised and cut off at 3."""
        scores = np.column_stack([self.visit.positions, self.visit.values])
        scores -= scores.mean(axis=0)
        scores /= np.maximum(scores.std(axis=0), 1e-300)
        return scores.clip(-3, 3, out=scores).reshape(len(self._calls), -1, scores.shape[1])

    @cached_property
    def between_halves(self) -> np.ndarray:
        """For each of those, the share of its variance that lies between halves of chains."""
        halves = self._scores.reshape(2 * len(self._calls), -1, self._scores.shape[-1])
        shares = halves.mean(axis=1).var(axis=0) / halves.var(axis=(0, 1))
        # log g may be constant, but a coordinate that is has not moved.
        return np.append(np.nan_to_num(shares[:-1], nan=1), np.nan_to_num(shares[-1]))

    def tuned(self, runner: Runner, vectors: list[Effects]) -> Kernel:
        old, plan = self.visit.kernel, self.visit.kernel.trajectories
        metric = fit_metric(self.visit.positions, self._gradients, old.metric)
        # Keep the steps as long as they were, along the axis where they were tightest.
        slopes = [_typical_slope(each, self._gradients) for each in (old.metric, metric)]
        step_size = min(self.step_size * (slopes[0] / slopes[1] if min(slopes) > 0 else 1), 1.0)
        # Where a scale is slowest, joint moves help it far more than longer trajectories would.
        waits_for = (old.moves.scales == np.argmax(self.between_halves[:-1])).any(axis=1)
        waits_for &= self._accepted > _USEFUL * old.moves.repeats
        factor = min(self._best_duration, 1) if waits_for.any() else self._best_duration
        duration = max(plan.duration * factor, _QUARTER_TURN)
        steps = min(duration / step_size, plan.most_steps)
        moves = find_moves(runner, vectors, self.visit.positions, metric.scales, steps)
        if np.array_equal(moves.scales, old.moves.scales):
            widths = [np.linalg.norm(each.roots, axis=(1, 2)) for each in (old.moves, moves)]
            rates = self._accepted / old.moves.repeats
            factors = widths[0] / widths[1] * np.clip(rates / _JOINT_ACCEPTANCE, 0.3, 2.0)
            more = np.where(waits_for & (self.between_halves.max() > _SETTLED[_LANES]), 2, 1)
            repeats = np.clip(more * old.moves.repeats, moves.repeats, _MOST_REPEATS)
            moves = moves._replace(roots=moves.roots * factors[:, None, None], repeats=repeats)
        most_steps = min(2 * plan.most_steps, _MOST_STEPS)
        new = old.but(step_size=float(step_size), duration=duration, most_steps=most_steps)
        return Kernel(metric, new.trajectories, moves)

    @property
    def _best_duration(self) -> float:
        """The factor that gave the slowest mean or square most independent draws for its cost."""
        factors = np.repeat(_DURATIONS_TRIED, len(self._calls) // _LANES)
        slowest = dict.fromkeys(_DURATIONS_TRIED, 1.0)
        for series in (self._scores, np.square(self._scores[..., :-1])):
            jumps = np.square(np.diff(series, axis=1)).mean(axis=1) / (2 * series.var(axis=(0, 1)))
            for factor in slowest:  # one minus the autocorrelation
                slowest[factor] = np.nanmin(
                    [slowest[factor], *jumps[factors == factor].mean(axis=0)]
                )
        efficiency = {
            factor: jump / (2 - jump) / self._calls[factors == factor].mean()
            for factor, jump in slowest.items()
        }
        efficiency[1.0] *= _CLEAR_GAIN
        return float(max(efficiency, key=efficiency.__getitem__))


def _typical_slope(metric: Metric, gradients: np.ndarray) -> float:
    some = gradients[:: max(len(gradients) // 128, 1)]
    return float(np.median(np.linalg.norm(stretched(metric, some * metric.scales, 0.5), axis=1)))
