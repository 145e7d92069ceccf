"""Running several methods on one model, and judging each."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

from bayesgauge.checks import planning, readers
from bayesgauge.checks.gauge import Gauge
from bayesgauge.checks.matching import is_comparable, reference_for
from bayesgauge.checks.result import ESTIMATE_TOLERANCE, Check
from bayesgauge.checks.validation import Validation
from bayesgauge.draws import DrawsLike
from bayesgauge.methods.registry import Methods, resolve_methods
from bayesgauge.methods.runs import Run
from bayesgauge.references.quantities import Quantities
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames
from bayesgauge.support.provenance import versions
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge.targets.target import Target
from bayesgauge_models.core.arguments import (
    Seed,
    Table,
    derive_seed,
    listed,
    positive,
    resolve_seed,
    whole_number,
)
from bayesgauge_models.core.capabilities import is_multilevel
from bayesgauge_models.core.layout import INDEPENDENT_CHAINS
from bayesgauge_models.core.limits import MAX_DRAWN_VALUES, require_draws_fit

DEFAULT_METHODS = ("nuts", "metropolis", "laplace")
DEFAULT_MAX_DRAWS = 400_000
_VALUES_OF_A_MULTILEVEL_RUN = 20_000_000  # 160 MB, of which judging makes several copies


def validate(
    model: AnyModel,
    methods: Methods | None = None,
    *,
    fits: Mapping[str, DrawsLike] | None = None,
    reference: Reference | None = None,
    var_names: VarNames = None,
    quantities: Quantities = None,
    tolerance: float = 0.1,
    estimate_tolerance: float = ESTIMATE_TOLERANCE,
    at: Table | None = None,
    probability_tolerance: float | None = None,
    max_draws: int | None = None,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Validation:
    """Run each method on a model and judge it against the truth, or judge finished ``fits``.

    A pilot run shows how many draws a verdict needs. That many fresh draws are then taken and
    judged once. A method that raises gets the verdict "error", and the others still run.

    Parameters
    ----------
    methods
        Names, or functions ``(target, *, draws, chains, random_seed) -> draws``, or a dict of
        either. By default NUTS, Metropolis-Hastings and Laplace, or none if there are ``fits``.
    fits : dict
        Finished fits by name, in any form that ``check`` takes.
    reference : Reference
        The truth, if you already have it or supply your own. One that ``bg.reference`` made for
        another model, or for other data, is refused.
    max_draws : int
        The most draws to judge for one method, over its four chains together: 400,000, or fewer
        for more than 50 parameters.
    var_names, quantities, tolerance, estimate_tolerance, at, probability_tolerance
        As in ``check``.
    cores, random_seed, progressbar
        As in ``bg.nuts``.

    Returns
    -------
    Validation

    Examples
    --------
    >>> result = bg.validate(bg.BetaBinomial(60, 90), random_seed=1, progressbar=False)
    >>> result.table["verdict"].to_dict()
    {'nuts': 'pass', 'metropolis': 'pass', 'laplace': 'pass'}
    """
    if fits is not None and not _are_fits(fits):
        raise ValueError('fits must be a dict from names to fits, such as {"nuts": fit}.')
    fits, seed = dict(fits or {}), resolve_seed(random_seed)
    methods = DEFAULT_METHODS if methods is None and not fits else methods
    chosen = {} if fits and not methods else resolve_methods(methods or ())
    if twice := chosen.keys() & fits.keys():
        raise ValueError(f"{listed(twice)} names both a method and a fit. Rename the fit.")
    positive("tolerance", tolerance)
    positive("estimate_tolerance", estimate_tolerance)
    model = snapshot(model)
    target, size = Target(model), model.layout.size
    if max_draws is None:
        values = _VALUES_OF_A_MULTILEVEL_RUN if is_multilevel(model) else MAX_DRAWN_VALUES // 4
        max_draws = min(DEFAULT_MAX_DRAWS, values // size)
    longest = whole_number("max_draws", max_draws, INDEPENDENT_CHAINS) // INDEPENDENT_CHAINS
    require_draws_fit(longest, INDEPENDENT_CHAINS, size)
    limit = Run.of(target.density, longest, INDEPENDENT_CHAINS, seed, cores, progressbar)

    started = time.perf_counter()
    truth = reference_for(model, reference, var_names, progressbar, quantities)
    gauge = Gauge(truth, tolerance, at, probability_tolerance, estimate_tolerance, model)
    reference_seconds = time.perf_counter() - started

    def run_and_judge(name: str, draws: int, *labels: str) -> Check:
        run = replace(limit, draws=draws, seed=reduce(derive_seed, (name, *labels), seed))
        is_of_this_model = chosen[name].is_built_in and is_comparable(model, truth)
        return gauge.check(chosen[name](target, run), is_of_this_model)

    checks, seconds, is_costly = {}, {}, planning.is_costly(target.density)
    for name, fit in fits.items():
        started = time.perf_counter()
        try:
            checks[name] = gauge.check(fit)
        except ValueError as error:
            raise ValueError(f"In the fit {name!r}: {error}") from error
        seconds[name] = time.perf_counter() - started
    for name, method in chosen.items():
        started = time.perf_counter()
        try:
            draws = min(method.draws, longest)
            if draws < longest:
                # The pilot only sizes the run. Judging it too would be two chances to pass.
                pilot = run_and_judge(name, planning.pilot_length(draws, is_costly), "pilot")
                draws = int(min(planning.judged_length(pilot, draws, is_costly), longest))
            checks[name] = run_and_judge(name, draws)
        except Exception as error:
            checks[name] = gauge.failure(error)
        seconds[name] = time.perf_counter() - started
    if "nuts" in chosen and checks["nuts"].verdict != "pass":  # so it is no remedy for the others
        checks |= {n: replace(c, remedy="") for n, c in checks.items() if readers.NUTS in c.remedy}
    results = checks, seconds, reference_seconds, seed, versions()
    return Validation(model.source, gauge.reference, *results, model.record, tuple(fits))


def _are_fits(fits: Mapping[str, DrawsLike]) -> bool:
    """One fit is a mapping too, but not a dict."""
    return isinstance(fits, dict) and bool(fits) and all(isinstance(name, str) for name in fits)
