"""Running several methods on one model, and judging each."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesgauge.checks import planning, readers
from bayesgauge.checks.check import Gauge, with_quantities_in_reach
from bayesgauge.checks.completion import completion
from bayesgauge.checks.coverage import omissions
from bayesgauge.checks.matching import is_comparable, reference_for
from bayesgauge.checks.result import (
    ESTIMATE_TOLERANCE,
    WORST_FIRST,
    Check,
    further_lines,
    summary_row,
    variable_sections,
    verdict_lines,
    verdicts,
)
from bayesgauge.checks.sentences import joined
from bayesgauge.draws import DrawsLike
from bayesgauge.references.quantities import Quantities
from bayesgauge.references.reference import Reference, describe
from bayesgauge.references.selection import VarNames
from bayesgauge.support.display import Displayed, Section
from bayesgauge.support.outputs import Savable
from bayesgauge.support.provenance import versions
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import (
    Seed,
    Table,
    derive_seed,
    listed,
    positive,
    resolve_seed,
    whole_number,
)
from bayesgauge_models.core.layout import INDEPENDENT_CHAINS
from bayesgauge_models.core.limits import MAX_DRAWN_VALUES, require_draws_fit
from bayesgauge_models.core.snapshot import Record

if TYPE_CHECKING:
    from bayesgauge.methods.registry import Methods

DEFAULT_METHODS = ("nuts", "metropolis", "laplace")
DEFAULT_MAX_DRAWS = 400_000
_VALUES_OF_A_MULTILEVEL_RUN = 20_000_000  # 160 MB, of which judging makes several copies
_TITLES = {"nuts": "NUTS", "metropolis": "Metropolis-Hastings", "laplace": "Laplace"}
_PHRASES = {
    "pass": "passed",
    "fail": "failed",
    "inconclusive": "could not be judged",
    "error": "could not be run",
}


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
    # These import PyMC, which loading a saved validation should not wait for.
    import xarray as xr

    from bayesgauge.methods.registry import resolve_methods
    from bayesgauge.methods.runs import Run
    from bayesgauge.targets.target import Target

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
        values = _VALUES_OF_A_MULTILEVEL_RUN if model.is_multilevel else MAX_DRAWN_VALUES // 4
        max_draws = min(DEFAULT_MAX_DRAWS, values // size)
    longest = whole_number("max_draws", max_draws, INDEPENDENT_CHAINS) // INDEPENDENT_CHAINS
    require_draws_fit(longest, INDEPENDENT_CHAINS, size)
    limit = Run.of(target.density, longest, INDEPENDENT_CHAINS, seed, cores, progressbar)

    started = time.perf_counter()
    truth = reference_for(model, reference, var_names, progressbar, quantities)
    truth, _ = with_quantities_in_reach(truth)
    gauge = Gauge(truth, tolerance, at, probability_tolerance, estimate_tolerance)
    complete = completion(model, truth)
    reference_seconds = time.perf_counter() - started

    def run_and_judge(name: str, draws: int, *labels: str) -> Check:
        run = replace(limit, draws=draws, seed=reduce(derive_seed, (name, *labels), seed))
        is_of_this_model = chosen[name].is_built_in and is_comparable(model, truth)
        return gauge.check(complete(chosen[name](target, run)), is_of_this_model)

    checks, seconds, is_costly = {}, {}, planning.is_costly(target.density)
    for name, fit in fits.items():
        started = time.perf_counter()
        try:
            checks[name] = gauge.check(complete(fit) if isinstance(fit, xr.DataTree) else fit)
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
    return Validation(model.source, truth, *results, model.record, tuple(fits))


def _are_fits(fits: Mapping[str, DrawsLike]) -> bool:
    """One fit is a mapping too, but not a dict."""
    return isinstance(fits, dict) and bool(fits) and all(isinstance(name, str) for name in fits)


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Displayed, Savable, Mapping[str, Check]):
    """Each method's ``Check``, by name, with the ``reference`` they were judged against.

    >>> result = bg.validate(bg.BetaBinomial(1, 2), "laplace", random_seed=1, progressbar=False)
    >>> list(result), result["laplace"].draws.posterior["p"].dims
    (['laplace'], ('chain', 'draw'))
    """

    model: Any
    reference: Reference
    _checks: dict[str, Check]
    seconds: dict[str, float]  # for each method
    reference_seconds: float
    random_seed: int
    versions: dict[str, str]
    record_model: Callable[[], Record]  # as it was when the methods ran
    fits: tuple[str, ...] = ()  # the names that are of finished fits, and not of methods

    def __getitem__(self, method: str) -> Check:
        return self._checks[method]

    def __iter__(self) -> Iterator[str]:
        return iter(self._checks)

    def __len__(self) -> int:
        return len(self._checks)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each method. ``seconds`` includes compiling, the pilot and judging."""
        rows = [
            summary_row(check) | {"seconds": self.seconds[name]} for name, check in self.items()
        ]
        table = pd.DataFrame(rows, index=pd.Index(list(self), name="method"))
        return table.astype({"divergences": "Int64"})

    @property
    def summary(self) -> str:
        """What was run and how it did, in plain words."""
        return " ".join(filter(None, [self._on_fits(), self._on_methods()]))

    def _on_fits(self) -> str:
        right, wrong, open_ = (
            [name for name in self.fits if self[name].estimate_verdict == verdict]
            for verdict in ("pass", "fail", "inconclusive")
        )
        if len(self.fits) > 1 and len(right) == len(self.fits):
            return (
                f"You can report the estimates of {'both' if len(right) == 2 else 'all the'} fits."
            )
        if len(self.fits) > 1 and len(wrong) == len(self.fits):
            return (
                f"Do not report the estimates of {'either fit' if len(wrong) == 2 else 'any fit'}."
            )
        openings = {
            "You can report the estimates of": right,
            "Do not report the estimates of": wrong,
            "The reference is too rough to judge": open_,
        }
        return " ".join(f"{words} {joined(names)}." for words, names in openings.items() if names)

    def _on_methods(self) -> str:
        by_outcome: dict[str, list[str]] = {}
        for name, check in self.items():
            if name not in self.fits:
                by_outcome.setdefault(_outcome(check), []).append(_title(name, check))
        outcomes = [f"{joined(titles)} {outcome}" for outcome, titles in by_outcome.items()]
        found = f"On this model, {'; '.join(outcomes)}. Other samplers and settings may differ."
        return found + ("" if self.fits else readers.OWN_FIT) if outcomes else ""

    def _sections(self) -> list[Section]:
        return [
            self.summary,
            self.table,
            *(line for name in self for line in lines_on(self, name)),
            *(part for name, check in self.items() for part in variable_sections(check, name)),
            "",
            *describe(self.reference),
            *(f"Note: {note}" for note in shared_notes(self)),
            f"Seed {self.random_seed}.",
        ]


def lines_on(result: Validation, name: str) -> list[str]:
    """A fit is asked whether its estimates are right, and a method whether it converges."""
    check = result[name]
    if name not in result.fits:
        return verdict_lines(check, f"{name}: ")
    return [f"{name}: {line}" for line in (check.message, *further_lines(check))]


def shared_notes(result: Validation) -> list[str]:
    """Return the notes on the reference, and on the tests, which are the same for all methods."""
    return [*result.reference.notes, *omissions(result.reference.parts)]


def _title(name: str, check: Check) -> str:
    """Many libraries have a NUTS, so ours is named as ours."""
    posterior = check.draws and check.draws.children.get("posterior")
    is_ours = posterior and posterior.attrs.get("inference_library") == "bayesgauge"
    return f"bayesgauge's {_TITLES[name]}" if is_ours and name in _TITLES else name


def _outcome(check: Check) -> str:
    found, parts = verdicts(check), []
    for verdict in sorted(set(found.values()), key=WORST_FIRST.index):
        subjects = [f"the {subject}" for subject in found if found[subject] == verdict]
        needs_subjects = len(found) > 1 and verdict != "error"
        parts.append(_PHRASES[verdict] + (f" for {joined(subjects)}" if needs_subjects else ""))
    return ", but ".join(parts)
