"""The outcome of a validation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesgauge.checks import readers
from bayesgauge.checks.coverage import omissions
from bayesgauge.checks.result import (
    WORST_FIRST,
    Check,
    further_lines,
    summary_row,
    variable_sections,
    verdict_lines,
    verdicts,
)
from bayesgauge.checks.sentences import joined
from bayesgauge.references.reference import Reference, describe
from bayesgauge.support.display import Displayed, Section
from bayesgauge.support.outputs import Savable
from bayesgauge_models.core.snapshot import Record

_TITLES = {"nuts": "NUTS", "metropolis": "Metropolis-Hastings", "laplace": "Laplace"}
_PHRASES = {
    "pass": "passed",
    "fail": "failed",
    "inconclusive": "could not be judged",
    "error": "could not be run",
}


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
    notes = dict.fromkeys(note for check in result.values() for note in check.notes)
    on_quantities = [note for note in notes if note.endswith(readers.QUANTITIES)]
    return [*result.reference.notes, *omissions(result.reference.parts), *on_quantities]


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
