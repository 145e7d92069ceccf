"""The strategy for multilevel models: fit each stage, integrate in two ways, and compare."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from bayesgauge.numerics.importance import MIN_EFFECTIVE_SIZE, MIN_EFFICIENCY
from bayesgauge.references.any_density import log_density_of_parameters
from bayesgauge.references.integrated import (
    MANY_ROWS,
    require_accuracy,
    require_seen_to_vary,
)
from bayesgauge.references.multilevel.audit import (
    TIED,
    hidden_links,
    require_no_fault_nearby,
    require_one_peak,
)
from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.draws import Pool
from bayesgauge.references.multilevel.grid import (
    MAX_HERMITE_LOCATIONS,
    integrate_on_grids,
    is_gaussian,
)
from bayesgauge.references.multilevel.moments import Integral, Summand, difference
from bayesgauge.references.multilevel.pilot import Pilot
from bayesgauge.references.multilevel.proposal import Sampler
from bayesgauge.references.multilevel.sampling import SamplingRun
from bayesgauge.references.multilevel.scales import Modes, find_modes
from bayesgauge.references.multilevel.structure import Probe, Structure, find_structure
from bayesgauge.references.multilevel.tails import mass_far_out, tail_indices
from bayesgauge.references.multilevel.work import Work
from bayesgauge.references.parts import WORST_USEFUL_ERROR, Parts, Request
from bayesgauge.references.reasons import Postponed, Reason
from bayesgauge.support.budget import current_budget
from bayesgauge.targets.adapters import density_for_references
from bayesgauge.targets.density import Density
from bayesgauge_models.core.limits import (
    MAX_MULTILEVEL_PARAMETERS,
    MAX_PYMC_PARAMETERS,
    MAX_REPORTED_PARAMETERS,
)
from bayesgauge_models.core.snapshot import Snapshot

MAX_SCALES, MAX_LOCATIONS = 10, 300
_ACCURACY, _ACCURACY_OF_SAMPLING = 1e-3, 8e-3
# Nominal seconds of one core. An accuracy that was asked for is worth ten times as much.
_TO_EXPLORE, _FOR_GRIDS, _FOR_ANCHORS, _TO_CONFIRM, _FOR_SAMPLING = 120, 60, 20, 2, 110
_STANDS_OUT = 5  # times the median error
_STRUCTURES_TRIED = 3
# Across a corner, rules converge by fits and starts, so their agreement proves less.
_MARGIN_AT_CORNERS = 4.0
_TINY = 9  # parameters
_FEW_SCALES = 3
_FIRST_POINTS = 2**10
# A tail index is measured, and a variance whose tail is barely lighter converges too slowly.
_TAIL_INDEX_MARGIN, _LEAST_TAIL_INDEX = 0.05, 2.4


def integrate_multilevel(model: Snapshot, request: Request) -> Parts | Reason:
    size = len(model.unconstrained_names)
    is_small = size <= MAX_PYMC_PARAMETERS
    if (is_small and not model.is_multilevel) or size > MAX_MULTILEVEL_PARAMETERS:
        return Reason()
    density = density_for_references(model, request.derived)
    if density.layout.size > MAX_REPORTED_PARAMETERS or (terms := density.terms()) is None:
        return Reason()
    with np.errstate(all="ignore"):
        structure = find_structure(density, terms)
        if not structure.count and not model.is_multilevel:
            return Reason()
        if _should_wait(structure, density, request):
            return Postponed()
        blocks = Blocks.roughly(terms, structure, Work(current_budget()), density.start)
        blocks, modes, pilot = _explore(density, blocks, request)
        try:
            return _integrate(density, blocks, modes, pilot, request)
        except Reason as reason:
            at_modes = modes.fits.positions(blocks.structure)
            reason.leads = np.vstack([at_modes, *([] if reason.leads is None else [reason.leads])])
            return reason


def _should_wait(structure: Structure, density: Density, request: Request) -> bool:
    """The method is quick where it has groups to integrate out, and few scales to loop over."""
    if not structure.count and density.size <= _TINY:
        # It may only look multilevel, and the strategy for any density searches more widely.
        return not request.was_postponed
    has_much_data = density.data_size >= MANY_ROWS
    if not structure.count:
        return request.may_postpone and (has_much_data or density.size > MAX_PYMC_PARAMETERS)
    return request.may_postpone and has_much_data and len(structure.scales) > _FEW_SCALES


def _explore(density: Density, blocks: Blocks, request: Request) -> tuple[Blocks, Modes, Pilot]:
    """Find the modes, and find the structure again for as long as it does not hold about them."""
    probes: list[Probe] = []
    work, terms = blocks.work, blocks.terms
    work.limit = _patience(request) * _TO_EXPLORE
    current_budget().begin("finding the peaks")
    for _ in range(_STRUCTURES_TRIED):
        _require_affordable(blocks.structure)
        work.reason = (
            f"This model is too costly to integrate: it has {_described(blocks.structure)}."
        )
        modes = find_modes(blocks, density)
        require_no_fault_nearby(blocks, modes, density)
        pilot = Pilot(blocks, modes)
        if not (links := hidden_links(blocks, pilot.points)):
            return blocks, modes, pilot
        probes += links
        blocks = Blocks.roughly(terms, find_structure(density, terms, probes), work, density.start)
    raise Reason(TIED)


def _patience(request: Request) -> int:
    return 1 if request.accuracy is None else 10


def _integrate(
    density: Density, blocks: Blocks, modes: Modes, pilot: Pilot, request: Request
) -> Parts:
    structure, work = blocks.structure, blocks.work
    patience, accuracy = _patience(request), request.accuracy or _ACCURACY
    summand = pilot.summand(blocks)
    require_seen_to_vary(density, summand.spread)
    current_budget().begin("measuring the tails")
    tail_index = tail_indices(summand, modes, density) - _TAIL_INDEX_MARGIN
    heavy = tail_index <= _LEAST_TAIL_INDEX
    summand = replace(summand, is_heavy=heavy)
    is_sampled = len(structure.locations) > MAX_HERMITE_LOCATIONS
    is_sampled = is_sampled and not is_gaussian(summand, pilot.fits[:2])
    is_sampled |= (has_jumps := bool(density.may_jump.any()))
    wanted = request.accuracy or (_ACCURACY_OF_SAMPLING if is_sampled else _ACCURACY)
    margin = _MARGIN_AT_CORNERS if density.may_have_corners else 1.0
    summand, bounds = pilot.choose_rule(summand, 0.4 * wanted / margin)
    bounds *= margin
    for mode in modes.each:
        require_one_peak(summand.blocks, mode, modes.tops, density)
    bounds += mass_far_out(summand, modes)
    require_accuracy(
        _naming_worst("the rule for each group", bounds, density), bounds.max(), request
    )

    work.limit = np.inf
    current_budget().begin("integrating")
    on_grids = None
    if not has_jumps:
        is_exact, seconds = is_gaussian(summand, pilot.fits[::2]), patience * _FOR_GRIDS
        on_grids = integrate_on_grids(summand, modes, is_exact, 0.6 * accuracy / margin, seconds)
        on_grids = on_grids and on_grids.widened(margin)
    current_budget().begin("checking by importance sampling")
    integral, pool = _sample(summand, modes, on_grids, request, patience)
    bounds += integral.bounds
    method = f"{integral.method}, for {_described(structure)}"
    require_accuracy(_naming_worst(method, bounds, density), bounds[1:].max(), request)

    spread = np.where(heavy, np.nan, summand.spread)
    cov = integral.totals.cov * np.outer(spread, spread)
    cov[tail_index <= 2, tail_index <= 2] = np.inf
    return Parts(
        layout=density.layout,
        method=method,
        mean=summand.center + spread * integral.totals.mean,
        sd=np.sqrt(np.diag(cov)),
        cov=cov,
        errors=bounds[1:].reshape(2, -1).max(axis=0),
        error_in_any_direction=integral.error_in_any_direction + (bounds - integral.bounds).max(),
        tail_index=np.where(heavy, np.minimum(tail_index, 2), tail_index),
        log_evidence=integral.totals.summary[0],
        log_evidence_error=bounds[0],
        is_scale=structure.is_of_scales & (summand.spread > 0),
        notes=(f"The posterior has {len(modes.each)} separate peaks.",) if modes.each[1:] else (),
        marginal=pool.marginal,
        sample=pool.sample,
        draw=pool.draw,
        log_density=partial(log_density_of_parameters, density, 0.0, np.sqrt(np.diag(cov))),
    )


def _sample(
    summand: Summand, modes: Modes, on_grids: Integral | None, request: Request, patience: int
) -> tuple[Integral, Pool]:
    """Confirm a quadrature by sampling or, if there is no good one, sample at length."""
    accuracy = request.accuracy or _ACCURACY_OF_SAMPLING
    is_confirming = on_grids is not None and on_grids.bounds.max() <= accuracy
    seconds = _FOR_ANCHORS / 5 if is_confirming else _FOR_ANCHORS
    sampler = Sampler.adapted(summand.blocks, modes, seconds)
    if not is_confirming:
        _require_served(sampler, on_grids, request)
        sampler = sampler.rematched(summand, modes, _TO_CONFIRM)
    run = SamplingRun(summand, sampler, modes.log_evidence, _FIRST_POINTS)
    run.lengthen(lambda found: found.bounds.max() < WORST_USEFUL_ERROR, _TO_CONFIRM)
    if run.efficiency >= MIN_EFFICIENCY:
        run.lengthen(lambda found: found.totals.effective_size >= MIN_EFFECTIVE_SIZE, _FOR_SAMPLING)
    _require_efficient(run)
    pool = Pool(replace(summand.blocks, work=Work()), sampler, run.point_seconds)
    if is_confirming and on_grids is not None and _agree(on_grids, run.integral(), summand):
        return on_grids, pool

    # With Sobol points, the error falls at best as about this power of their number.
    budget = patience * _FOR_SAMPLING
    hope = run.integral().bounds.max() * (run.count * run.point_seconds / budget) ** 0.6
    if hope < 2 * (request.accuracy or WORST_USEFUL_ERROR):
        run.lengthen(lambda found: found.bounds.max() <= accuracy / 8, budget / 10)
        run.lengthen(lambda found: found.bounds.max() <= accuracy, budget)
        needed = 0.8 * (request.accuracy or WORST_USEFUL_ERROR)  # nearly useful is worth the wait
        run.lengthen(lambda found: not needed < found.bounds.max() < 2.2 * needed, 4 * budget)
        _require_efficient(run)
    sampled = run.integral()
    if on_grids is None:
        return sampled, pool
    if _agree(on_grids, sampled, summand):
        return min(on_grids, sampled, key=lambda found: found.bounds.max()), pool
    raise Reason("Quadrature and importance sampling disagree, so neither can be trusted.")


def _agree(first: Integral, second: Integral, summand: Summand) -> bool:
    """Moments of an arcsinh are left out: they are not reported, and no exact rule has them."""
    gap = difference(second.totals.summary, first.totals.summary)
    is_reported = np.append(True, np.tile(~summand.is_heavy, 2))
    return bool(np.all((gap <= first.bounds + 1.5 * second.bounds)[is_reported]))


def _require_served(sampler: Sampler, on_grids: Integral | None, request: Request) -> None:
    """No number of points would make up for this, so say so before drawing any."""
    needed = request.accuracy or WORST_USEFUL_ERROR
    if sampler.lost_on_arms > needed and not (on_grids and on_grids.bounds.max() <= needed):
        raise Reason(
            f"Roughly {sampler.lost_on_arms:.0%} of the posterior lies along a thin arm, as where "
            "one of two sds may be zero, and importance sampling cannot follow it there."
        )


def _require_efficient(run: SamplingRun) -> None:
    if run.totals.effective_size < MIN_EFFECTIVE_SIZE or run.efficiency < MIN_EFFICIENCY:
        raise Reason(
            f"Importance sampling reached an effective size of {run.totals.effective_size:,.0f} "
            f"from {run.count:,} points ({run.efficiency:.2%}); an error bound needs "
            f"{MIN_EFFECTIVE_SIZE:,} and {MIN_EFFICIENCY:.0%}. Even with its scales fixed, the "
            "posterior is too far from Gaussian for that."
        )


def _require_affordable(structure: Structure) -> None:
    if len(structure.scales) > MAX_SCALES or len(structure.locations) > MAX_LOCATIONS:
        raise Reason(
            f"The model has {_described(structure)}, and the limits are {MAX_SCALES} scales and "
            f"{MAX_LOCATIONS} shared parameters. Effects count as shared if they are crossed, "
            "correlated across groups, more than three to a group, or mixed by one of var_names."
        )


def _naming_worst(method: str, bounds: np.ndarray, density: Density) -> str:
    """A quantity with no moments, such as a ratio, can spoil an answer that is otherwise good."""
    errors = bounds[1:].reshape(2, -1).max(axis=0)
    if not errors.max() > _STANDS_OUT * np.median(errors):
        return method
    name = density.layout.names[np.argmax(errors)]
    is_optional = density.layout.owners[np.argmax(errors)] in density.derived
    return f"{method}; worst by far for {name}{', which var_names could leave out' * is_optional}"


def _described(structure: Structure) -> str:
    counts = {
        "scale": len(structure.scales),
        "shared parameter": len(structure.locations),
        "block": structure.count,
    }
    first, second, third = (f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items())
    return (
        f"{first}, {second} and {third} of effects" if structure.count else f"{first} and {second}"
    )
