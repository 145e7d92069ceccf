"""The strategy for multilevel models.

1. Sort the parameters into scales, locations and blocks.
2. Find the modes of the scales, with the rest integrated out by Laplace's method.
3. See which moments exist, and choose the cheapest rule that integrates a block well enough.
4. Integrate the scales and locations on a grid, if they are few.
5. Integrate them again by importance sampling, which confirms the grid or stands in for it.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from bayesgauge.numerics.moments import Errors, Estimate
from bayesgauge.numerics.quadrature import MAX_HERMITE_SIZE
from bayesgauge.references.any_density import log_density_of_parameters
from bayesgauge.references.integrated import (
    MANY_ROWS,
    Plan,
    require_accuracy,
    require_seen_to_vary,
    without_moments,
)
from bayesgauge.references.labels import note_on_peaks
from bayesgauge.references.multilevel.audit import (
    TIED,
    hidden_links,
    require_no_fault_nearby,
    require_one_peak,
)
from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.draws import Pool
from bayesgauge.references.multilevel.grid import integrate_on_grids, is_gaussian
from bayesgauge.references.multilevel.integrand import OuterIntegrand
from bayesgauge.references.multilevel.pilot import Pilot
from bayesgauge.references.multilevel.sampling import integrate_by_sampling
from bayesgauge.references.multilevel.scales import Modes, find_modes
from bayesgauge.references.multilevel.structure import Probe, Structure, find_structure
from bayesgauge.references.multilevel.tails import measure_tails
from bayesgauge.references.multilevel.unreached import Stretches
from bayesgauge.references.multilevel.work import Work
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.reasons import Postponed, Reason
from bayesgauge.support.budget import current_budget
from bayesgauge.targets.adapters import density_for_references
from bayesgauge.targets.density import Density
from bayesgauge_models.core.capabilities import is_multilevel
from bayesgauge_models.core.limits import (
    MAX_MULTILEVEL_PARAMETERS,
    MAX_PYMC_PARAMETERS,
    MAX_REPORTED_PARAMETERS,
)
from bayesgauge_models.core.snapshot import Snapshot

_MAX_SCALES, _MAX_LOCATIONS = 10, 300  # past these, no importance proposal is good enough
_FEW_SCALES = 3  # each further scale multiplies the nodes of a grid by about ten
_TINY = 9  # parameters, so few that any model of them can be integrated whole
_PATIENCE = 10  # an accuracy that was asked for is worth so many times the usual work
_SECONDS_TO_EXPLORE = 160  # nominal, for the first three steps; twice what grouseticks takes
_SHARE_FOR_BLOCKS = 0.4  # of the error aimed at; the rest is for the outer two integrals
_STRUCTURES_TRIED = 3
# Across a corner, rules converge by fits and starts, so their agreement proves less.
_MARGIN_AT_CORNERS = 4.0
_STANDS_OUT = 5  # times the median error, for a quantity to be named in a refusal


def integrate_multilevel(model: Snapshot, request: Request) -> Parts | Reason:
    size = len(model.unconstrained_names)
    is_small = size <= MAX_PYMC_PARAMETERS
    if (is_small and not is_multilevel(model)) or size > MAX_MULTILEVEL_PARAMETERS:
        return Reason()
    density = density_for_references(model, request.derived)
    if density.layout.size > MAX_REPORTED_PARAMETERS or (terms := density.terms()) is None:
        return Reason()
    with np.errstate(all="ignore"):
        structure = find_structure(density, terms)
        if not structure.count and not is_multilevel(model):
            return Reason()
        if _should_wait(structure, density, request):
            return Postponed()
        blocks = Blocks.roughly(terms, structure, Work(), density.start)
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
    """Find the modes. If the blocks prove to be linked there, sort the parameters again."""
    probes: list[Probe] = []
    work, terms = blocks.work, blocks.terms
    work.limit = _SECONDS_TO_EXPLORE * (_PATIENCE if request.accuracy else 1)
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


def _plan(accuracy: float | None) -> Plan:
    on_grids, for_sampling = 60, 110  # nominal seconds; enough for the textbook models
    if accuracy is None:
        return Plan(1e-3, on_grids, 8e-3, for_sampling)
    return Plan(accuracy, _PATIENCE * on_grids, accuracy, _PATIENCE * for_sampling, needed=accuracy)


def _integrate(
    density: Density, blocks: Blocks, modes: Modes, pilot: Pilot, request: Request
) -> Parts:
    structure, budget, plan = blocks.structure, current_budget(), _plan(request.accuracy)
    integrand = pilot.integrand(blocks)
    require_seen_to_vary(density, integrand.spread)
    budget.begin("measuring the tails")
    tails = measure_tails(integrand, modes, density)
    integrand = replace(integrand, is_heavy=tails.is_heavy)
    stretches = Stretches.along(integrand, modes)

    # The rule for a block, whose error adds to that of the outer integrals.
    margin = _MARGIN_AT_CORNERS if density.may_have_corners else 1.0
    suits_a_grid = _suits_a_grid(density, integrand, pilot)
    aim = plan.quadrature_accuracy if suits_a_grid else plan.sampling_accuracy
    integrand, of_blocks = pilot.choose_rule(integrand, _SHARE_FOR_BLOCKS * aim / margin)
    for mode in modes.each:
        require_one_peak(integrand.blocks, mode, modes.ends, density)
    inner = margin * of_blocks + tails.variance_far_out
    require_accuracy(_naming_worst("the rule for each group", inner, density), inner.worst, request)

    blocks.work.limit = np.inf
    budget.begin("integrating")
    on_grid = None if density.may_jump.any() else _on_grid(integrand, modes, pilot, margin, plan)
    budget.begin("checking by importance sampling")
    outer, run = integrate_by_sampling(integrand, modes, stretches, on_grid, inner, plan)
    bounds, method = inner + outer.bounds, f"{outer.method}, for {_described(structure)}"
    require_accuracy(_naming_worst(method, bounds, density), bounds.parameters.max(), request)
    bounds += stretches.ends.errors  # which no other method would reach either

    pool = Pool(integrand.blocks, run.proposal, run.point_seconds)
    cov = outer.moments.cov * np.outer(integrand.spread, integrand.spread)
    parts = Parts(
        layout=density.layout,
        method=method,
        mean=integrand.center + integrand.spread * outer.moments.mean,
        sd=np.sqrt(np.diag(cov)),
        cov=cov,
        errors=bounds.parameters,
        error_in_any_direction=outer.error_in_any_direction + (inner + stretches.ends.errors).worst,
        tail_index=tails.indices,
        log_evidence=outer.moments.log_total,
        log_evidence_error=bounds.log_evidence,
        is_scale=structure.is_of_scales & (integrand.spread > 0),
        notes=note_on_peaks(density, list(modes.fits.positions(structure))),
        marginal=pool.marginal,
        sample=pool.sample,
        draw=pool.draw,
    )
    parts = without_moments(parts, integrand.is_heavy, tails.indices)
    return replace(parts, log_density=partial(log_density_of_parameters, density, 0.0, parts.sd))


def _suits_a_grid(density: Density, integrand: OuterIntegrand, pilot: Pilot) -> bool:
    """A product rule needs few locations, or Gaussian ones, and quantities with no jumps."""
    is_few = pilot.fits.size <= MAX_HERMITE_SIZE
    return (is_few or is_gaussian(integrand, pilot.fits[:2])) and not density.may_jump.any()


def _on_grid(
    integrand: OuterIntegrand, modes: Modes, pilot: Pilot, margin: float, plan: Plan
) -> Estimate | None:
    aim = (1 - _SHARE_FOR_BLOCKS) * plan.quadrature_accuracy / margin
    is_exact = is_gaussian(integrand, pilot.fits[::2])
    found = integrate_on_grids(integrand, modes, is_exact, aim, plan.quadrature_seconds)
    return found and replace(
        found,
        bounds=margin * found.bounds,
        bound_on_combinations=margin * found.bound_on_combinations,
    )


def _require_affordable(structure: Structure) -> None:
    if len(structure.scales) > _MAX_SCALES or len(structure.locations) > _MAX_LOCATIONS:
        raise Reason(
            f"The model has {_described(structure)}, and the multilevel method takes "
            f"{_MAX_SCALES} scales and {_MAX_LOCATIONS} shared parameters."
        )


def _naming_worst(method: str, bounds: Errors, density: Density) -> str:
    """A quantity with no moments, such as a ratio, can spoil an answer that is otherwise good."""
    errors = bounds.parameters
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
