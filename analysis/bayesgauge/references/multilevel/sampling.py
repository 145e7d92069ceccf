"""Importance sampling of the scales and locations at Sobol points, with blocks integrated out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesgauge.numerics.importance import MIN_EFFECTIVE_SIZE, MIN_EFFICIENCY, SOBOL_RATE
from bayesgauge.numerics.replicates import ROUNDING, Replicates
from bayesgauge.numerics.sobol import REPLICATES, sobol_streams
from bayesgauge.references.multilevel.draws import Pool
from bayesgauge.references.multilevel.moments import Integral, Summand, Totals, difference
from bayesgauge.references.multilevel.proposal import JointProposal
from bayesgauge.references.multilevel.scales import Modes
from bayesgauge.references.multilevel.work import Work, patience
from bayesgauge.references.parts import WORST_USEFUL_ERROR, Request
from bayesgauge.references.reasons import Reason
from bayesgauge_models.components.prior import LOG_2PI

TARGET_OF_SAMPLING = 8e-3  # an error in posterior sds, unless another is asked for
# Nominal seconds of one core. Less is spent on the proposal if it has only a grid to confirm.
_SECONDS_FOR_ANCHORS, _SECONDS_FOR_FEW_ANCHORS = 20, 4
_SECONDS_FOR_A_TRIAL, _SECONDS_FOR_SAMPLING = 2, 110
_WHILE_CHEAP = 1 / 8, 1 / 10  # it aims at this share of the target, for this share of the time
_FIRST_POINTS = 2**10
_SLACK_OF_A_TRIAL = 1.5  # on its bounds, which come from few points
# With more dimensions or quantities than this, more replicates tighten the bound more than longer.
_MANY = 20
_CELLS_AT_ONCE = 2**20
_COST_OF_PLACING = (8000, 400, 8)  # nanoseconds for a point, a location and a pair of them
_FAR_SHORT = 5.0  # nats by which a point's weight falls short of what its anchor promised


def integrate_by_sampling(
    summand: Summand, modes: Modes, on_grid: Integral | None, request: Request
) -> tuple[Integral, Pool]:
    """Confirm a good grid by a short run, or else sample at length. Return the better integral."""
    target, needed = request.accuracy or TARGET_OF_SAMPLING, request.accuracy or WORST_USEFUL_ERROR
    error_on_grid = on_grid.bounds.max() if on_grid else np.inf
    if error_on_grid <= target:
        proposal = JointProposal.adapted(summand.blocks, modes, _SECONDS_FOR_FEW_ANCHORS)
    else:
        proposal = JointProposal.adapted(summand.blocks, modes, _SECONDS_FOR_ANCHORS)
        if min(proposal.lost_on_ridges, error_on_grid) > needed:
            raise Reason(
                f"Roughly {proposal.lost_on_ridges:.0%} of the posterior lies along a thin ridge, "
                "as where one of two sds may be zero, and importance sampling cannot follow it."
            )
        proposal = proposal.refitted(summand, modes, _SECONDS_FOR_A_TRIAL)

    # A trial, made long enough for its error to be believed.
    run = SamplingRun(summand, proposal, modes.log_evidence, _FIRST_POINTS)
    run.lengthen(WORST_USEFUL_ERROR, _SECONDS_FOR_A_TRIAL)
    run.lengthen(np.inf, _SECONDS_FOR_SAMPLING if run.efficiency >= MIN_EFFICIENCY else 0)
    run.require_efficient()
    pool = Pool(replace(summand.blocks, work=Work()), proposal, run.point_seconds)
    if on_grid and error_on_grid <= target and _agree(on_grid, run.integral(), summand):
        return on_grid, pool

    # Sampling must give the answer. It aims at ``target``, and is of use if it reaches ``needed``.
    seconds = patience(request) * _SECONDS_FOR_SAMPLING
    growth = seconds / (run.count * run.point_seconds)
    if run.integral().bounds.max() / growth**SOBOL_RATE < 2 * needed:  # it is within reach
        run.lengthen(*np.multiply((target, seconds), _WHILE_CHEAP))
        run.lengthen(target, seconds)
        run.require_efficient()
    sampled = run.integral()
    if on_grid and not _agree(on_grid, sampled, summand):
        raise Reason("Quadrature and importance sampling disagree, so neither can be trusted.")
    return on_grid if on_grid and error_on_grid <= sampled.bounds.max() else sampled, pool


def _agree(on_grid: Integral, sampled: Integral, summand: Summand) -> bool:
    """Moments of an arcsinh are left out: they are not reported, and no exact rule has them."""
    gap = difference(sampled.totals.summary, on_grid.totals.summary)
    is_reported = np.append(True, np.tile(~summand.is_heavy, 2))
    return bool(np.all((gap <= on_grid.bounds + _SLACK_OF_A_TRIAL * sampled.bounds)[is_reported]))


class SamplingRun:
    """A run that can be lengthened, with an error measured from its replicates."""

    def __init__(
        self, summand: Summand, proposal: JointProposal, log_unit: float, points: int
    ) -> None:
        self._proposal, self._log_unit, self._work = proposal, log_unit, summand.blocks.work
        self._replicates = REPLICATES * (
            2 if max(proposal.size, len(summand.center)) > _MANY else 1
        )
        self._streams = sobol_streams(max(proposal.size, 1), self._replicates, seed=0)
        self.totals, self.count = Totals(summand, log_unit, self._replicates), 0
        # For each anchor: its points, those far short of its promise, and the mass promised.
        self._served = np.zeros((3, len(proposal.anchors.fits)))
        started = self._work.seconds
        self._extend(points // self._replicates)
        self.point_seconds = (self._work.seconds - started) / self.count

    @property
    def efficiency(self) -> float:
        return self.totals.effective_size / self.count

    def lengthen(self, target_error: float, seconds: float) -> None:
        """Go on until the error is small and can be believed, or the whole run would take longer.

        Sobol points are balanced in runs of a power of two, so lengths go 2, 3, 4, 6, 8, 12...
        """
        while self.totals.effective_size < MIN_EFFECTIVE_SIZE or self._error > target_error:
            length = self.count // self._replicates
            more = 2 ** (length.bit_length() - 2)
            if (self.count + self._replicates * more) * self.point_seconds > seconds:
                return
            self._extend(more)

    def require_efficient(self) -> None:
        if self.totals.effective_size < MIN_EFFECTIVE_SIZE or self.efficiency < MIN_EFFICIENCY:
            raise Reason(
                f"Importance sampling reached an effective size of "
                f"{self.totals.effective_size:,.0f} from {self.count:,} points "
                f"({self.efficiency:.2%}); an error bound needs {MIN_EFFECTIVE_SIZE:,} and "
                f"{MIN_EFFICIENCY:.0%}. Even with its scales fixed, the posterior is too far from "
                "Gaussian for that."
            )

    def integral(self) -> Integral:
        summary = self.totals.summary
        errors = Replicates(np.array([difference(each, summary) for each in self.totals.each]))
        # So few replicates can by chance agree too well on one quantity among hundreds.
        bounds = np.maximum(errors.bounds, np.median(errors.bounds)) + self._unserved + ROUNDING
        unstratified = errors.multiple / np.sqrt(max(self.totals.effective_size, 1))
        method = f"importance sampling at {self.count:,} Sobol points"
        return Integral(self.totals, bounds, max(bounds.max(), unstratified), method)

    @property
    def _error(self) -> float:
        return float(self.integral().bounds.max())

    @property
    def _unserved(self) -> float:
        """The mass where the anchors' fits are of no use, which no replicate would see."""
        points, short, promised = self._served
        seen = promised[(short > 0.8 * points) & (points >= 4)].sum() / promised.sum()
        return max(float(seen), self._proposal.lost_on_ridges)

    def _extend(self, length: int) -> None:
        at_once = min(length, 2 ** int(np.log2(_CELLS_AT_ONCE / max(self._proposal.size, 16))))
        for replicate, stream in enumerate(self._streams):
            for _ in range(length // at_once):
                cube = stream(at_once)[:, : self._proposal.size]
                scales, z, log_proposal = self._proposal.scales_and_z(cube)
                points = self._proposal.anchors.place(scales, z)
                self._work.spend(at_once, np.dot(_COST_OF_PLACING, z.shape[1] ** np.arange(3)))
                log_weights = self.totals.add(points, -log_proposal, replicate)
                log_normal = -(np.square(z) + LOG_2PI).sum(axis=1) / 2
                promised = points.fits.log_mass[points.rows] + log_normal - log_proposal
                is_short = log_weights < promised - _FAR_SHORT
                counted = np.ones(at_once), is_short, np.exp(promised - self._log_unit)
                self._served += [np.bincount(points.rows, x, len(points.fits)) for x in counted]
        self.count += self._replicates * length
        self.totals.divisor = self.count // self._replicates
