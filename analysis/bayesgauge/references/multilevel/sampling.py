"""Importance sampling of the scales and locations at Sobol points, with blocks integrated out."""

from __future__ import annotations

import numpy as np

from bayesgauge.numerics.importance import SobolRun
from bayesgauge.numerics.moments import Errors, Estimate, Moments, Summary
from bayesgauge.numerics.normal import log_standard_normal
from bayesgauge.numerics.replicates import errors_in_a_bound
from bayesgauge.numerics.sobol import REPLICATES, sobol_streams
from bayesgauge.references.integrated import Plan, require_trustworthy
from bayesgauge.references.multilevel.integrand import OuterIntegrand
from bayesgauge.references.multilevel.locations import Fits
from bayesgauge.references.multilevel.proposal import JointProposal
from bayesgauge.references.multilevel.scales import Modes
from bayesgauge.references.multilevel.unreached import Stretches
from bayesgauge.references.parts import WORST_USEFUL_ERROR
from bayesgauge.references.reasons import Reason

# Nominal seconds. Less is spent on the proposal if it has only a grid to confirm.
_SECONDS_FOR_ANCHORS, _SECONDS_FOR_FEW_ANCHORS, _SECONDS_FOR_A_TRIAL = 20, 4, 2
# A smaller error than was planned, by the first share, is worth the second share of the time.
_BETTER, _CHEAP = 1 / 8, 1 / 10
_FIRST_POINTS = 2**10
_SLACK_OF_A_TRIAL = 1.5  # on its bounds, which come from few points
# With more dimensions or quantities than this, many short replicates beat a few long ones.
_MANY = 20
_COST_OF_PLACING = (8000, 400, 8)  # nanoseconds for a point, a location and a pair of them
# A point is *misplaced* if its weight is so many nats under what Laplace's method gives at the
# nearest anchor. Interpolation has failed there if that is so of this share of so many points.
_FAR_SHORT, _MOSTLY, _ENOUGH_POINTS = 5.0, 0.8, 4
_SAFETY = 2.0  # on the mass lost there, since the farthest of it has too few points to count
_NOT_GAUSSIAN = "Even with its scales fixed, the posterior is too far from Gaussian for that."


def integrate_by_sampling(
    integrand: OuterIntegrand,
    modes: Modes,
    stretches: Stretches,
    on_grid: Estimate | None,
    inner: Errors,
    plan: Plan,
) -> tuple[Estimate, OuterRun]:
    """Confirm a good grid by a short run, or else sample at length. Return the better estimate.

    Each may be off by ``inner``, the error of the blocks' rule, in its own way.
    """
    error_on_grid = on_grid.error if on_grid else np.inf
    is_grid_good = error_on_grid <= plan.sampling_accuracy
    seconds = _SECONDS_FOR_FEW_ANCHORS if is_grid_good else _SECONDS_FOR_ANCHORS
    apart = inner + stretches.ends.errors  # one may go further along a scale than the other
    proposal = JointProposal.adapted(integrand.blocks, modes, seconds)
    if not is_grid_good:
        if min(lost := proposal.lost_shares.sum(), error_on_grid) > plan.needed:
            raise Reason(
                f"Roughly {lost:.0%} of the posterior lies along a thin ridge, as where one of two "
                "sds may be zero, and importance sampling cannot follow it."
            )
        proposal = proposal.refitted(integrand, modes, _SECONDS_FOR_A_TRIAL)

    # A trial, made long enough for its error to be believed.
    run = OuterRun(integrand, proposal, stretches)
    run.lengthen(WORST_USEFUL_ERROR, _SECONDS_FOR_A_TRIAL)
    if run.is_efficient:
        run.lengthen(np.inf, plan.sampling_seconds)
    require_trustworthy(run, _NOT_GAUSSIAN)
    if on_grid and is_grid_good and _agree(on_grid, run.estimate(), apart, integrand):
        return on_grid, run

    # Sampling must give the answer. No time is spent if what is needed is far out of reach.
    if run.error_after(plan.sampling_seconds) < 2 * plan.needed:
        run.lengthen(_BETTER * plan.sampling_accuracy, _CHEAP * plan.sampling_seconds)
        run.lengthen(plan.sampling_accuracy, plan.sampling_seconds)
        require_trustworthy(run, _NOT_GAUSSIAN)
    sampled = run.estimate()
    if on_grid and not _agree(on_grid, sampled, apart, integrand):
        raise Reason("Quadrature and importance sampling disagree, so neither can be trusted.")
    return on_grid if on_grid and error_on_grid <= sampled.bounds.worst else sampled, run


def _agree(on_grid: Estimate, sampled: Estimate, apart: Errors, integrand: OuterIntegrand) -> bool:
    """Moments of an arcsinh are left out: they are not reported, and no exact rule has them."""
    gap = Errors.between(sampled.summary, on_grid.summary)
    allowed = apart + on_grid.bounds + _SLACK_OF_A_TRIAL * sampled.bounds
    is_close = (gap.parameters <= allowed.parameters) | integrand.is_heavy
    return bool(gap.log_evidence <= allowed.log_evidence and is_close.all())


class OuterRun(SobolRun):
    """There may be thousands of quantities, so only the pooled moments hold their products."""

    def __init__(
        self, integrand: OuterIntegrand, proposal: JointProposal, stretches: Stretches
    ) -> None:
        self._integrand, self.proposal, size = integrand, proposal, len(integrand.center)
        replicates = 2 * REPLICATES if max(proposal.size, size) > _MANY else REPLICATES
        self._streams = sobol_streams(proposal.size, replicates, seed=0)
        self.count, self.moments = 0, Moments.none(size)
        self._replicates = [self.moments.summary()] * replicates
        # For each anchor, of the points that are nearest to it. The mass is by Laplace's method.
        self._points, self._misplaced, self._mass = np.zeros((3, len(proposal.anchors.fits)))
        self._stretches = stretches
        self._lowest, self._highest = np.array(np.inf), np.array(-np.inf)  # of each scale, so far
        started = integrand.blocks.work.seconds
        self._extend(_FIRST_POINTS)
        self.point_seconds = (integrand.blocks.work.seconds - started) / self.count

    def estimate(self) -> Estimate:
        each = [one.per(self.count // len(self._streams)) for one in self._replicates]
        pooled = Summary.merge(self._replicates).per(self.count)
        bounds = Errors.of_replicates(each, pooled)
        # So few replicates can by chance agree too well on one quantity among hundreds.
        usual = float(np.median(bounds.parameters))
        bounds = Errors(max(bounds.log_evidence, usual), np.maximum(bounds.parameters, usual))
        bounds += self._missed(pooled)
        bounds += self._stretches.outside(self._lowest, self._highest).errors
        # Sobol points need not do better than random ones for a combination that was not measured.
        multiple = errors_in_a_bound(len(each), 1 + 2 * len(pooled.mean))
        of_random = multiple / np.sqrt(max(self.effective_size, 1))
        return Estimate(self.moments.per(self.count), pooled, bounds, self.method, of_random)

    def _missed(self, pooled: Summary) -> Errors | float:
        """The error from mass at which interpolation fails, which all replicates miss alike."""
        has_failed = (self._misplaced > _MOSTLY * self._points) & (self._points >= _ENOUGH_POINTS)
        shares = np.append(self._mass[has_failed] / self._mass.sum(), self.proposal.lost_shares)
        if not len(shares):
            return 0.0
        fits = Fits.joined([self.proposal.anchors.fits[has_failed], self.proposal.lost_fits])
        there = self._integrand.typical(fits)
        squares = there.variance + np.square(there.mean - pooled.mean)
        return _SAFETY * Errors.of_missed_mass(shares, squares, pooled)

    @property
    def _next_stretch(self) -> int:
        """Points are costly, so lengths go 2, 3, 4, 6, 8, 12..., in stretches of a power of two."""
        return 2 ** int(np.log2(self.count)) // 2

    def _extend(self, count: int) -> None:
        at_once = min(count, self._integrand.points_in_a_sum)
        for _ in range(count // at_once):
            self._add(
                np.vstack([stream(at_once // len(self._streams)) for stream in self._streams])
            )
        self.count += count

    def _add(self, cube: np.ndarray) -> None:
        integrand, anchors = self._integrand, self.proposal.anchors
        scales, z, log_proposal = self.proposal.scales_and_z(cube)
        points = anchors.place(scales, z)
        self._lowest = np.minimum(self._lowest, scales.min(axis=0))
        self._highest = np.maximum(self._highest, scales.max(axis=0))
        integrand.blocks.work.spend(len(z), np.dot(_COST_OF_PLACING, z.shape[1] ** np.arange(3)))
        found = integrand(points)
        log_weights = found.log_mass - log_proposal
        self.moments = Moments.merge([self.moments, integrand.moments(found, log_weights)])
        for number, own in enumerate(np.split(np.arange(len(z)), len(self._streams))):
            new = found[own].summary(log_weights[own])
            self._replicates[number] = Summary.merge([self._replicates[number], new])

        by_laplace = anchors.fits.log_mass[points.rows] + log_standard_normal(z) - log_proposal
        np.add.at(self._points, points.rows, 1)
        np.add.at(self._misplaced, points.rows, log_weights < by_laplace - _FAR_SHORT)
        np.add.at(self._mass, points.rows, np.exp(by_laplace - anchors.fits.log_mass.max()))
