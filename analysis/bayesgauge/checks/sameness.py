"""Whether two programs are the same model: whether their log densities differ by a constant."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesgauge.checks.result import Verdict
from bayesgauge.checks.sameness_of_densities import Gap, compare_densities, compare_derived
from bayesgauge.references.compute import reference
from bayesgauge.support.display import Section
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.capabilities import HasDiscrete
from bayesgauge_models.core.layout import Layout
from bayesgauge_models.core.snapshot import Snapshot

_NEGLIGIBLE = 1e-4  # sds
_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Sameness(Verdict):
    """What ``check_same`` found.

    Attributes
    ----------
    verdict, message : str
    constant : float
        The log density of b less that of a, if that is constant. Otherwise NaN.
    variables : list of str
        Those that the difference depends on or, between references, shows in.
    table : DataFrame or None
        Each posterior's means and sds, if they were needed. ``error`` bounds that of the
        ``mean_change`` and ``sd_change`` from a to b, and all three are in a's sds.

    Examples
    --------
    >>> same = bg.check_same(bg.BetaBinomial(6, 9), bg.BetaBinomial(6, 9, alpha=3))
    >>> same.verdict, same.variables
    ('fail', ['p'])
    """

    verdict: str
    message: str
    constant: float
    variables: list[str]
    table: pd.DataFrame | None = None

    def _sections(self) -> list[Section]:
        shown = [] if self.table is None else [self.table.loc[_worst_first(self.table)]]
        return [f"{self.verdict}. {self.message}", *(each.head(_ROWS_SHOWN) for each in shown)]


def check_same(
    a: AnyModel, b: AnyModel, rename: Mapping[str, str] | None = None, *, progressbar: bool = True
) -> Sameness:
    """Tell whether two models, of any kinds, have one posterior. Return a ``Sameness``.

    Their log densities are compared on the variables' own scales, in the bulk and the tails of
    each, and so are the derived variables that they share. Models with different variables, such
    as a centred and a non-centred form, are compared by their references on all that they share.
    ``rename`` pairs names that differ.

    >>> coin = bg.StanModel("parameters { real<lower=0, upper=1> q; } model { q ~ beta(7, 4); }")
    >>> bg.check_same(bg.BetaBinomial(6, 9), coin, rename={"p": "q"}).verdict
    'pass'
    """
    a, b = snapshot(a), snapshot(b)
    in_b = _names_in_b(a, b, rename or {})
    are_alike = sorted(in_b.get(name, "") for name in a.layout.columns) == sorted(b.layout.columns)
    if not are_alike or isinstance(a, HasDiscrete) or isinstance(b, HasDiscrete):
        return _by_references(a, b, in_b, progressbar)

    places = _places(a.layout, b.layout, in_b)
    gap = compare_densities(a, b, places)
    found = _by_densities(a, b, gap, in_b, progressbar)
    derived = [name for name in in_b if name not in a.layout.columns and len(gap.points)]
    elements = _elements_in_b(a, b, {name: in_b[name] for name in derived})
    is_same = {
        name: compare_derived(a, b, (name, in_b[name]), gap.points, (places, at))
        for name, at in elements.items()
    }
    if differing := [name for name, same in is_same.items() if same is False]:
        lead = "The two models differ, though their parameters have one posterior."
        message = (
            f"{lead if gap.is_constant else found.message} They compute {listed(differing)} "
            "differently from the same parameters."
        )
        variables = [*found.variables, *differing]
        found = replace(found, verdict="fail", message=message, variables=variables)
    left_out = [name for name in derived if is_same.get(name) is None]
    return _without(found, left_out, "The shapes or labels differ, or a model gives no value.")


def _by_densities(
    a: Snapshot, b: Snapshot, found: Gap, in_b: dict[str, str], progressbar: bool
) -> Sameness:
    if found.is_constant:
        message = (
            "The two models have one posterior. In the bulk and the tails of both, the log density "
            f"of b is that of a plus a constant, {round(found.constant, 4) + 0.0:.8g}."
        )
        return Sameness("pass", message, found.constant, [])

    message = "The two models differ, by a term"
    message += f" that depends on {listed(found.variables)}." if found.variables else "."
    for own, other in found.wider_supports:
        message += f" {own} has a density where {other} has none: look for a bound."
    try:
        table = _changes(a, b, {name: in_b[name] for name in a.layout.columns}, progressbar)
    except ValueError as refusal:
        message += (
            f" What that does to the posterior is unknown, for want of a reference. {refusal}"
        )
        return Sameness("fail", message, np.nan, found.variables)
    effect = _effect(table) or f"That moves no mean or sd by more than {_bound(table):.2g} sd."
    if not _effect(table) and len(lacking := table.index[table["mean_change"].isna()]):
        effect = f"What that does is unknown: {listed(lacking)} has no mean and sd to compare."
    return Sameness("fail", f"{message} {effect}", np.nan, found.variables, table)


def _by_references(a: Snapshot, b: Snapshot, in_b: dict[str, str], progressbar: bool) -> Sameness:
    if not in_b:
        raise ValueError(
            f"The models share no variable: a has {listed(_variables(a))}, and b has "
            f"{listed(_variables(b))}. Pair them with rename=."
        )
    shared = {name: in_b[name] for name in _elements_in_b(a, b, in_b)}
    free = {k: v for k, v in shared.items() if k in a.layout.columns or v in b.layout.columns}
    found, why = Sameness("inconclusive", "", np.nan, []), "The shapes or labels differ."
    # A derived variable may be all that stands in the way of a reference.
    for tried in filter(None, [shared] if free == shared else [shared, free]):
        try:
            found = _judged(_changes(a, b, tried, progressbar), list(tried))
        except ValueError as refusal:
            why = f"These models are compared by their references, and one has none. {refusal}"
        else:
            found = replace(found, message=found.message + _unpaired(a, b, in_b))
            return _without(found, [name for name in in_b if name not in tried], why)
    return _without(found, list(in_b), why)


def _unpaired(a: Snapshot, b: Snapshot, in_b: dict[str, str]) -> str:
    """Where each model has a parameter that the other lacks, they may be one under two names."""
    of_a = [name for name in a.layout.columns if name not in in_b]
    of_b = [name for name in b.layout.columns if name not in in_b.values()]
    if not (of_a and of_b):
        return ""
    return f" Only a has {listed(of_a)}, and only b {listed(of_b)}: rename= can pair them."


def _judged(table: pd.DataFrame, names: list[str]) -> Sameness:
    how = f"Their references were compared on {listed(names)}."
    if effect := _effect(table):
        moved = table.index[_largest_change(table) > table["error"] + _NEGLIGIBLE]
        variables = list(dict.fromkeys(name.partition("[")[0] for name in moved))
        return Sameness("fail", f"The two models differ. {effect} {how}", np.nan, variables, table)
    if len(lacking := table.index[table["mean_change"].isna()]):
        message = f"{how} No difference shows, but {listed(lacking)} has no mean and sd to compare."
        return Sameness("inconclusive", message, np.nan, [], table)
    message = f"Every mean and sd of the two models agrees within {_bound(table):.2g} sd. {how}"
    return Sameness("pass", message, np.nan, [], table)


def _without(found: Sameness, left_out: list[str], why: str) -> Sameness:
    """A pass vouches for every shared variable."""
    if not left_out:
        return found
    message = f"{found.message} {listed(left_out)} could not be compared. {why}".strip()
    verdict = "fail" if found.verdict == "fail" else "inconclusive"
    return replace(found, verdict=verdict, message=message)


def _elements_in_b(a: Snapshot, b: Snapshot, in_b: dict[str, str]) -> dict[str, np.ndarray]:
    """For each variable whose elements can be paired, where those of a are among those of b."""

    def alone(model: Snapshot, name: str) -> Layout:
        is_free = name in model.layout.columns
        return Layout((model.layout[name],) if is_free else model.derived.variables((name,)))

    elements = {}
    for name, other in in_b.items():
        with suppress(ValueError):
            elements[name] = _places(alone(a, name), alone(b, other), in_b)
    return elements


def _variables(model: Snapshot) -> list[str]:
    return [*model.layout.columns, *model.derived.names]


def _names_in_b(a: Snapshot, b: Snapshot, rename: Mapping[str, str]) -> dict[str, str]:
    """Map each variable of a that b has too, free or derived, to its name there."""
    ours, theirs, pairs = _variables(a), _variables(b), {}
    for one, other in rename.items():
        own, given = (one, other) if one in ours and other in theirs else (other, one)
        if own not in ours or given not in theirs:
            raise ValueError(
                f"rename pairs {one!r} with {other!r}, but a has {listed(ours)}, and b has "
                f"{listed(theirs)}."
            )
        pairs[own] = given
    unpaired = set(theirs) - set(pairs.values())
    return {name: pairs.get(name, name) for name in ours if name in pairs or name in unpaired}


def _places(ours: Layout, theirs: Layout, in_b: Mapping[str, str]) -> np.ndarray:
    """Where each of our parameters is among theirs, by its labels if both have them."""
    numbered = theirs.to_dataset(np.arange(theirs.size, dtype=float)[None, None])
    renamed = numbered.rename_vars({in_b[name]: name for name in ours.columns})
    return ours.flatten(renamed)[0, 0].astype(int)


def _changes(a: Snapshot, b: Snapshot, shared: dict[str, str], progressbar: bool) -> pd.DataFrame:
    first = reference(a, var_names=list(shared), progressbar=progressbar).parts
    second = reference(b, var_names=list(shared.values()), progressbar=progressbar).parts
    at = _places(first.layout, second.layout, shared)
    mean, sd = second.mean[at], second.sd[at]
    unit = np.where(first.sd > 0, first.sd, np.where(sd > 0, sd, 1.0))
    with np.errstate(invalid="ignore"):
        columns = {
            "mean_a": first.mean,
            "mean_b": mean,
            "sd_a": first.sd,
            "sd_b": sd,
            "mean_change": (mean - first.mean) / unit,
            "sd_change": (sd - first.sd) / unit,
            "error": first.errors + second.errors[at] * sd / unit,
        }
    return pd.DataFrame(columns, index=first.layout.names)


def _largest_change(table: pd.DataFrame) -> pd.Series:
    return table[["mean_change", "sd_change"]].abs().max(axis=1)


def _worst_first(table: pd.DataFrame) -> pd.Index:
    return (_largest_change(table) - table["error"]).sort_values(ascending=False).index


def _bound(table: pd.DataFrame) -> float:
    return float((_largest_change(table) + table["error"]).max())


def _effect(table: pd.DataFrame) -> str | None:
    """Put into words the largest change that the references' errors do not explain."""
    name = _worst_first(table)[0]
    shift, stretch, error = table.loc[name, ["mean_change", "sd_change", "error"]]
    if not max(abs(shift), abs(stretch)) > error + _NEGLIGIBLE:
        return None
    if abs(shift) >= abs(stretch):
        return f"`{name}`'s mean is {abs(shift):.2g} sd {'higher' if shift > 0 else 'lower'} in b."
    return (
        f"`{name}`'s sd is {100 * abs(stretch):.3g}% {'larger' if stretch > 0 else 'smaller'} in b."
    )
