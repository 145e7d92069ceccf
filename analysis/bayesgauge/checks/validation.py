"""Running several methods on one model, and judging each."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgauge.checks.result import Check
from bayesgauge.display import Displayed, Section
from bayesgauge.provenance import versions
from bayesgauge.references.compute import as_reference
from bayesgauge.references.reference import Reference
from bayesgauge.storage.savable import Savable
from bayesgauge_models.arguments import (
    Seed,
    derive_seed,
    positive,
    resolve_seed,
    whole_number,
)
from bayesgauge_models.layout import INDEPENDENT_CHAINS
from bayesgauge_models.limits import MAX_DRAWN_VALUES, require_draws_fit

if TYPE_CHECKING:
    from bayesgauge.checks.check import Gauge
    from bayesgauge.methods.registry import Method
    from bayesgauge.methods.runs import Run
    from bayesgauge.targets.target import Target

DEFAULT_METHODS = ("nuts", "metropolis", "laplace")
DEFAULT_MAX_DRAWS = 400_000
# A pilot's estimate of the ESS is noisy, and the fresh run's tuning will differ from its own.
_MARGIN = 1.5


def validate(
    model: Any,
    methods: Any = DEFAULT_METHODS,
    *,
    reference: Reference | None = None,
    tolerance: float = 0.1,
    at: Any = None,
    probability_tolerance: float | None = None,
    max_draws: int | None = None,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Validation:
    """Run each method on a built-in model or a ``pm.Model``, and judge it against the truth.

    A pilot run shows how many draws a verdict needs. That many fresh draws are then taken and
    judged once. A method that raises gets the verdict "error", and the others still run.

    Parameters
    ----------
    methods
        Names, or functions ``(target, *, draws, chains, random_seed) -> draws``, or a dict of
        either.
    reference : Reference
        The truth, if you already have it or supply your own.
    max_draws : int
        The most draws to judge for one method, over its four chains together: 400,000.
    tolerance, at, probability_tolerance
        As in ``check``.

    Examples
    --------
    >>> result = bg.validate(bg.BetaBinomial(60, 90), random_seed=1, progressbar=False)
    >>> result.table["verdict"].to_dict()
    {'nuts': 'pass', 'metropolis': 'pass', 'laplace': 'pass'}
    """
    from bayesgauge.checks.check import Gauge
    from bayesgauge.methods.registry import resolve_methods
    from bayesgauge.methods.runs import Run
    from bayesgauge.targets.target import Target

    chosen, seed = resolve_methods(methods), resolve_seed(random_seed)
    positive("tolerance", tolerance)
    target = Target(model)
    size = target._density.layout.size
    if max_draws is None:
        max_draws = min(DEFAULT_MAX_DRAWS, MAX_DRAWN_VALUES // (4 * size))
    longest = whole_number("max_draws", max_draws, INDEPENDENT_CHAINS) // INDEPENDENT_CHAINS
    require_draws_fit(longest, INDEPENDENT_CHAINS, size)
    limit = Run.of(target._density, longest, INDEPENDENT_CHAINS, seed, cores, progressbar)

    started = time.perf_counter()
    truth = as_reference(model if reference is None else reference)
    gauge = Gauge(truth, tolerance, at, probability_tolerance)
    reference_seconds = time.perf_counter() - started

    checks, seconds = {}, {}
    for name, method in chosen.items():
        started = time.perf_counter()
        try:
            checks[name] = _run_and_judge(
                method, target, gauge, replace(limit, seed=derive_seed(seed, name))
            )
        except Exception as error:
            checks[name] = gauge.failure(error)
        seconds[name] = time.perf_counter() - started
    return Validation(model, truth, checks, seconds, reference_seconds, seed, versions())


def _run_and_judge(method: Method, target: Target, gauge: Gauge, limit: Run) -> Check:
    draws = min(method.draws, limit.draws)
    if draws < limit.draws:
        # The pilot only sizes the run. Judging it too would be two chances to pass.
        short = replace(limit, draws=draws // 2, seed=derive_seed(limit.seed, "pilot"))
        pilot = gauge.check(method(target, short))
        if not np.isnan(pilot.draws_needed):
            # An ensemble returns more draws than chains x draws, so go by what came back.
            wanted = _MARGIN * short.draws * pilot.draws_needed / pilot.draw_count
            draws = int(np.clip(wanted, draws, limit.draws))
    return gauge.check(method(target, replace(limit, draws=draws)))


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
    _seconds: dict[str, float]
    _reference_seconds: float
    random_seed: int
    versions: dict[str, str]

    def __getitem__(self, method: str) -> Check:
        return self._checks[method]

    def __iter__(self) -> Iterator[str]:
        return iter(self._checks)

    def __len__(self) -> int:
        return len(self._checks)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each method. ``seconds`` includes compiling, the pilot and judging."""
        rows = [check._row() | {"seconds": self._seconds[name]} for name, check in self.items()]
        table = pd.DataFrame(rows, index=pd.Index(list(self), name="method"))
        return table.astype({"divergences": "Int64"})

    @property
    def summary(self) -> str:
        """Which methods can be trusted for this model, in plain words."""
        phrases = {
            "pass": "can be trusted for this model",
            "fail": "cannot be trusted for this model",
            "inconclusive": "could not be judged from these draws",
            "error": "could not be run",
        }
        parts: list[str] = []
        for verdict, phrase in phrases.items():
            if names := [_TITLES.get(n, n) for n in self if self[n].verdict == verdict]:
                is_second = verdict == "fail" and parts
                parts.append(f"{_joined(names)} {'cannot' if is_second else phrase}")
        return "; ".join(parts) + "."

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write a report as one file that opens offline.

        >>> result = bg.validate(bg.BetaBinomial(6, 9), "laplace", progressbar=False)
        >>> result.to_html("report.html")
        """
        from bayesgauge.reports.pages import write_validation

        write_validation(self, path)

    def _notes(self) -> list[str]:
        shared = dict.fromkeys(
            note for check in self.values() for note in check.notes if "divergences" not in note
        )
        return [*self.reference.notes, *shared]

    def _sections(self) -> list[Section]:
        return [
            self.summary,
            self.table,
            *(line for name, check in self.items() for line in check._sentences(f"{name}: ")),
            "",
            *self.reference._model_lines(),
            self.reference._accuracy_sentence(),
            *(f"Note: {note}" for note in self._notes()),
            f"Seed {self.random_seed}.",
        ]


_TITLES = {"nuts": "NUTS", "metropolis": "Metropolis-Hastings", "laplace": "Laplace"}


def _joined(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
