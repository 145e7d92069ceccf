"""Whether models are of the same observations, without which their evidences do not compare."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping

import numpy as np

from bayesgauge.references.parts import Parts
from bayesgauge_models.core.capabilities import HasData, HasPrior, Observed
from bayesgauge_models.core.snapshot import Record, Snapshot

_POINTS_TO_FIND_MASSES = 4  # at any one, a probability could equal a density by chance


def require_comparable(
    models: Mapping[Hashable, Snapshot], stored: Mapping[Hashable, Record]
) -> None:
    """Refuse what can be seen to differ before any posterior is known.

    Of a model that was code, a file has ``stored`` the values of its observations and no more.
    """
    known = {name: model for name, model in models.items() if isinstance(model, HasData)}
    for name, model in known.items():
        if isinstance(model, HasPrior) and model.has_proper_prior is False:
            raise ValueError(f"Model {name!r} has an improper prior, so it has no evidence.")
        if not model.observed():
            raise ValueError(f"Model {name!r} has no observed variable, so no evidence to compare.")
    observed = {name: model.observed() for name, model in known.items()}
    for name, record in stored.items():
        if data := record.groups.get("observed_data"):
            observed[name] = [Observed(str(key), y.values, False) for key, y in data.items()]
    _require_same(observed, by_measure=False)


def require_same_measure(
    models: Mapping[Hashable, Snapshot], truths: Mapping[Hashable, Parts]
) -> None:
    """Refuse a probability against a density, whose ratio depends on the units, and extra rows."""
    known = {name: model for name, model in models.items() if isinstance(model, HasData)}
    if len(known) < 2:
        return
    observed = {name: _with_masses(model, truths[name]) for name, model in known.items()}
    _require_same(observed, by_measure=True)
    rows = {n: m.unlisted_rows for n, m in known.items() if not np.isnan(truths[n].log_evidence)}
    for first, second in itertools.pairwise(rows):
        if rows[first] != rows[second]:
            raise _refusal(first, second, "a pm.Potential holds data in one that the other lacks")


def _with_masses(model: HasData, truth: Parts) -> list[Observed]:
    masses = model.point_masses(
        lambda: truth.draws(_POINTS_TO_FIND_MASSES, np.random.default_rng(0))
    )
    pairs = zip(model.observed(), masses, strict=True)
    return [each._replace(is_discrete=mass) for each, mass in pairs]


def _require_same(observed: Mapping[Hashable, list[Observed]], by_measure: bool) -> None:
    for first, second in itertools.pairwise(observed):
        if cause := _difference(observed[first], observed[second], by_measure):
            raise _refusal(first, second, cause)


def _refusal(first: Hashable, second: Hashable, cause: str) -> ValueError:
    return ValueError(
        f"Evidence compares models of the same observations, and {first!r} and {second!r} "
        f"are not: {cause}."
    )


def _difference(first: list[Observed], second: list[Observed], by_measure: bool) -> str | None:
    """Say how two models' observations differ, if they do. The variables' order is no matter."""
    rows = [sum(each.values.size for each in variables) for variables in (first, second)]
    if rows[0] != rows[1]:
        return f"they have {rows[0]:,} and {rows[1]:,} rows (were different rows dropped?)"
    cause = "their outcomes differ (was one transformed, reordered or recoded?)"
    for key in (lambda each: 0, lambda each: each.values.ravel().tolist()):
        (values, is_discrete, trials), (other, other_is_discrete, other_trials) = (
            np.hstack([_columns(each) for each in sorted(variables, key=key)])
            for variables in (first, second)
        )
        if np.array_equal(values, other) and not np.any(abs(trials - other_trials) > 0):
            if not (by_measure and (differing := np.sum(is_discrete != other_is_discrete))):
                return None
            cause = (
                f"in {differing:,} of the rows, one has a probability (as of a count or a "
                "censored value) and the other a density"
            )
    return cause


def _columns(observed: Observed) -> np.ndarray:
    trials = np.nan if observed.trials is None else observed.trials
    flat = observed.values.ravel(), np.ravel(observed.is_discrete)
    return np.array(np.broadcast_arrays(*flat, trials), float)
