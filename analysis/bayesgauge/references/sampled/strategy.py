"""The strategy for any posterior: sample each peak until the error is small, and test the draws."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from bayesgauge.numerics.bridge import Bridge, bridge
from bayesgauge.numerics.normal import fit_normal, log_normal
from bayesgauge.numerics.replicates import Replicates
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge.references.any_density import log_density_of_parameters
from bayesgauge.references.edges import lost_to_rounding, require_no_fault_beside_mass
from bayesgauge.references.integrated import require_seen_to_vary
from bayesgauge.references.labels import note_on_peaks
from bayesgauge.references.parts import DEFAULT_ERROR, Parts, Request
from bayesgauge.references.reasons import Reason
from bayesgauge.references.sampled.chains import Runner
from bayesgauge.references.sampled.identities import broken_identity, has_drift
from bayesgauge.references.sampled.pooling import Pooled
from bayesgauge.references.sampled.run import Run
from bayesgauge.references.sampled.search import find_populations
from bayesgauge.references.sampled.tails import has_rare_large_values, tail_indices
from bayesgauge.references.sampled.unseen import (
    ShallowPeak,
    moved_scales,
    require_falling_scales,
    require_no_spike,
)
from bayesgauge.references.sampled.warm_up import CHAINS, HOPELESS
from bayesgauge.support.budget import current_budget
from bayesgauge.targets.adapters import density_for_references
from bayesgauge.targets.density import Density
from bayesgauge_models.core.snapshot import Snapshot

# Whatever is asked for, and whether or not it is reported, every quantity is brought to this. The
# chains are then long enough for their spread to be believed.
_LARGEST_ERROR = 0.15
_FIRST_DRAWS = 64  # of each chain
# A short run can reach the aim before its first trip into a long tail. So where draws are cheap,
# each chain makes so many at the default aim, for up to so many parameters.
_LONG_START, _MOST_FOR_A_LONG_START = 1024, 100
_LEAST_GROWTH, _MOST_GROWTH = 1.15, 2.0
_LEAST_TAIL_INDEX = 4.0  # without a fourth moment, the spread of the chains' sds means nothing
_RESTARTS = 3
_MARGIN_OF_A_FORECAST = 1.5  # the error is itself an estimate, and the tests come after
_SHARE_BEFORE_GIVING_UP = 0.1  # of the time allowed
_MOST_FOR_EVIDENCE, _MOST_FOR_COVARIANCE = 600, 2048  # parameters
_DRAWS_FOR_EVIDENCE = 256  # of each chain, where no weight depends on it
_NEGLIGIBLE = 1e-5  # a peak's share of any variance
_MOST_STRAYS = 1e-3  # the share of a peak's draws that may look like another's
_DRAWS_FOR_EDGES = 8  # of each chain


def sample_any_density(model: Snapshot, request: Request) -> Parts:
    density = density_for_references(model, request.derived)
    with np.errstate(all="ignore"):
        runner = Runner(density)
        populations, stays = find_populations(runner, request.leads)
        runs = [Run(runner, each) for each in populations]
        current_budget().begin("measuring the tails")
        for run in runs:
            require_falling_scales(run, runner)
            require_no_spike(run, density)
        tail_index = np.min([tail_indices(run, density) for run in runs], axis=0)
        is_heavy = tail_index <= _LEAST_TAIL_INDEX
        is_heavy |= np.any([has_rare_large_values(run, density) for run in runs], axis=0)
        shallow = [ShallowPeak.of(stay, populations[0], runner) for stay in stays]
        sampling = _Sampling(density, runs, shallow, is_heavy, request)
        sampling.finish()
        return sampling.parts(tail_index)


class _Sampling:
    def __init__(
        self,
        density: Density,
        runs: list[Run],
        shallow: list[ShallowPeak],
        is_heavy: np.ndarray,
        request: Request,
    ) -> None:
        self._density, self._runs, self._is_heavy = density, runs, is_heavy
        self._shallow, self._bridges = shallow, list[Bridge]()
        owners = density.layout.owners
        is_reported = np.isin(owners, request.reported or owners)
        self._aim = min(request.accuracy or DEFAULT_ERROR, _LARGEST_ERROR)
        self._aims = np.where(is_reported, self._aim, _LARGEST_ERROR)

    def finish(self) -> None:
        """Sample to the aim. If the draws then fail a test, they were only warm-up."""
        current_budget().begin("sampling")
        for _ in range(_RESTARTS):
            self._reach_aim()
            faults = [_fault(run, self._density) for run in self._runs]
            if not (fault := next(filter(None, faults), None)):
                return
            for run in self._runs:
                run.restart()
        raise Reason(f"The chains agree with each other, but {fault}.")

    def _reach_aim(self) -> None:
        budget, more, started = current_budget(), self._first_draws, time.monotonic()
        while True:
            for run in self._runs:
                run.extend(more)
            self._weigh_peaks()
            self._pooled = Pooled.of(self._runs, self._bridges, self._is_heavy)
            self._is_heavy, length = self._pooled.is_heavy, self._runs[0].length
            shortfalls = self._bounds.max(axis=0) / self._aims
            if (growth := shortfalls.max() ** 2) <= 1:
                return
            forecast = np.minimum(shortfalls**2, self._pooled.most_draws / length).max()
            error = shortfalls.max() * self._aim
            to_go = (forecast - 1) * (time.monotonic() - started)
            needed = _MARGIN_OF_A_FORECAST * (budget.seconds_used + to_go)
            worst = self._density.layout.names[np.argmax(shortfalls)]
            is_shallow = any(peak.largest_share > _NEGLIGIBLE for peak in self._shallow)
            words = (
                "There is a shallow second peak, which chains seldom enter or leave. " * is_shallow
            )
            words += f"Sampling reached an error of {error:.2g} posterior sds, in {worst}."
            if error < 1:  # a larger one forecasts nothing
                aim = f"{self._aim:.2g}" + ", the loosest allowed," * (self._aim == _LARGEST_ERROR)
                words += f" To reach {aim} it would need max_seconds of about {needed:,.0f}."
            budget.reach(error, words)
            # Early on, a large error may be that of a tail which is yet to be found too heavy.
            is_known = error < DEFAULT_ERROR or budget.share_used > _SHARE_BEFORE_GIVING_UP
            if is_known and to_go > HOPELESS * budget.seconds_left:
                raise Reason(budget.reached, error)
            more = int(length * (np.clip(growth, _LEAST_GROWTH, _MOST_GROWTH) - 1))

    @property
    def _first_draws(self) -> int:
        if not self._density.has_gradient or self._density.size > _MOST_FOR_A_LONG_START:
            return _FIRST_DRAWS
        return max(int(_LONG_START * min(DEFAULT_ERROR / self._aim, 1) ** 2), _FIRST_DRAWS)

    @property
    def _bounds(self) -> np.ndarray:
        """On each mean and sd. A shallow peak adds to them until chains must have visited it."""
        bounds, pooled = self._pooled.errors.bounds, self._pooled
        for peak in self._shallow:
            distance = np.nan_to_num(np.abs(peak.theta - pooled.mean) / pooled.sd, nan=1, posinf=1)
            influence = np.array([distance, distance**2 / 2])
            bounds = np.maximum(
                bounds, peak.unvisited_share(CHAINS * self._runs[0].length) * influence
            )
        return bounds

    def _weigh_peaks(self) -> None:
        """No chain goes from peak to peak, so each is weighed by its own integral."""
        if len(self._runs) == 1:
            return
        bridges = [self._bridge(run, run.kept.shape[1]) for run in self._runs]
        self._bridges = [each for each in bridges if each]
        if len(self._bridges) < len(bridges):
            raise Reason(
                f"The posterior has {len(bridges)} separate peaks, and they are too large or too "
                "far from normal to be weighed against each other."
            )
        shares = special.softmax([each.log_integral for each in self._bridges])
        heaviest = self._runs[np.argmax(shares)]
        distances = [
            np.abs((r.center - heaviest.center) / heaviest.spread).max() for r in self._runs
        ]
        kept = np.flatnonzero(shares * (1 + np.square(distances)) > _NEGLIGIBLE)
        self._runs, self._bridges = [self._runs[i] for i in kept], [self._bridges[i] for i in kept]
        _require_separate(self._runs)

    def _bridge(self, run: Run, draws: int) -> Bridge | None:
        if self._density.size > _MOST_FOR_EVIDENCE:
            return None
        at = np.s_[:, :: max(run.kept.shape[1] // draws, 1)]
        current_budget().spend(run.kept_values[at].size)
        rng = np.random.default_rng(0)
        return bridge(run.kept[at], run.kept_values[at], self._density.values, rng)

    def parts(self, tail_index: np.ndarray) -> Parts:
        density, pooled, runs = self._density, self._pooled, self._runs
        require_seen_to_vary(density, pooled.sd)
        lost = max(_lost_at_edges(run, density) for run in runs)
        log_evidence, log_evidence_error = self._evidence()
        unvisited = sum(peak.unvisited_share(CHAINS * runs[0].length) for peak in self._shallow)
        kept = _Kept(_weighted(runs, pooled.weights, density))
        scales = [density.name_of(index) for index in moved_scales(runs[0].population, density)]
        has_cov = density.layout.size <= _MOST_FOR_COVARIANCE
        notes = note_on_peaks(density, [run.population.center for run in runs])
        return Parts(
            layout=density.layout,
            method=f"sampling: {CHAINS * len(runs)} Markov chains of {runs[0].length:,} draws each",
            mean=pooled.mean,
            sd=pooled.sd,
            cov=kept.sample.covariance(pooled.sd) if has_cov else None,
            has_correlations=has_cov,
            errors=self._bounds.max(axis=0) + lost,
            standard_errors=self._bounds / pooled.errors.multiple,
            allowed_bias=lost,
            tail_index=np.where(pooled.is_heavy, np.minimum(tail_index, 2), tail_index),
            log_evidence=log_evidence,
            log_evidence_error=log_evidence_error + lost + unvisited,
            notes=notes,
            marginal=kept.sample.marginal,
            sample=kept.sample.itself,
            draw=kept.draw,
            is_scale=np.isin(density.layout.names, scales),
            log_density=partial(log_density_of_parameters, density, 0.0, pooled.sd),
        )

    def _evidence(self) -> tuple[float, float]:
        if not (found := self._bridges):
            if not (only := self._bridge(self._runs[0], _DRAWS_FOR_EVIDENCE)):
                return np.nan, np.nan
            found = [only]
        logs = [each.log_integral for each in found]
        deviations = special.softmax(logs) @ [each.replicates.deviations for each in found]
        return float(special.logsumexp(logs)), float(Replicates(deviations).bounds)


def _fault(run: Run, density: Density) -> str | None:
    if has_drift(run):
        return "they keep drifting"
    if name := broken_identity(run, density):
        return f"their draws of {name} break an identity that the true posterior satisfies"
    return None


def _require_separate(runs: list[Run]) -> None:
    """A peak's integral is of the region that its chains keep to, so regions must not overlap."""
    some = [run.kept[:, :: max(run.kept.shape[1] // 64, 1)] for run in runs]
    normals = [fit_normal(each.reshape(-1, each.shape[-1])) for each in some]
    for own, positions in enumerate(some):
        nearest = np.argmax([log_normal(normal, positions) for normal in normals], axis=0)
        if np.mean(nearest != own) > _MOST_STRAYS:
            raise Reason(
                "The posterior has several peaks, which overlap too much to be weighed apart, and "
                "too little for chains to mix between them."
            )


def _lost_at_edges(run: Run, density: Density) -> float:
    """A chain takes a formula that overflows, or a value that rounds onto its bound, for a wall."""
    some = run.kept[:, :: max(run.kept.shape[1] // _DRAWS_FOR_EDGES, 1)].reshape(-1, density.size)
    center = run.population.center
    ends = center + np.geomspace(2, 50, len(some))[:, None] * (some - center)
    require_no_fault_beside_mass(density, center, ends)
    return float(lost_to_rounding(density, some, np.full(len(some), 1 / len(some))).sum())


def _weighted(runs: list[Run], weights: np.ndarray, density: Density) -> WeightedSample:
    every = len(runs)  # so that many peaks take no more memory than one
    positions = np.hstack([run.kept[:, ::every] for run in runs]) if runs[1:] else runs[0].kept
    values = np.hstack([run.kept_values[:, ::every] for run in runs])
    shares = np.repeat(weights.T.clip(0), values.shape[1] // len(runs), axis=1).ravel()
    theta = density.to_parameters(positions.reshape(-1, density.size))
    return WeightedSample(theta, shares / shares.sum(), CHAINS, values.ravel())


@dataclass(frozen=True, eq=False)
class _Kept:
    sample: WeightedSample

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Systematic resampling, which repeats no point unless it has to."""
        order = rng.permutation(len(self.sample.weights))
        levels = (rng.permutation(count) + rng.random()) / count
        chosen = np.searchsorted(np.cumsum(self.sample.weights[order])[:-1], levels)
        return self.sample.theta[order[chosen]]
