"""Comparing models by their evidence."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge.checks.matching import reference_for
from bayesgauge.comparison import scores
from bayesgauge.comparison.observations import (
    require_comparable,
    require_same_measure,
)
from bayesgauge.comparison.result import Comparison
from bayesgauge.references.compute import compute_parts
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import select
from bayesgauge.support.errors import PriorWarning
from bayesgauge.support.provenance import versions
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import Table, whole_number
from bayesgauge_models.core.capabilities import HasData, HasPrior
from bayesgauge_models.core.limits import MAX_DEGREE
from bayesgauge_models.core.snapshot import Snapshot
from bayesgauge_models.polynomial import PolynomialRegression

type Compared = AnyModel | Reference | tuple[AnyModel, Reference]


def compare(models: Mapping[Any, Compared], *, progressbar: bool = True) -> Comparison:
    """Compare named models of the same observations, and return a ``Comparison``.

    A ``Reference`` in place of a model is not computed again. Give one that was loaded without its
    model as (model, reference), or there is no leave-one-out and no sensitivity.

    >>> cars = bg.example_data("cars").dropna()
    >>> bg.compare({
    ...     "weight": bg.LinearRegression.from_frame(cars, "mpg", ["weight_lb"]),
    ...     "and year": bg.LinearRegression.from_frame(cars, "mpg", ["weight_lb", "year"]),
    ... }).best
    'and year'
    """
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict from names to models, with at least one.")
    return _compare(
        {name: _taken(name, each) for name, each in models.items()}, "model", progressbar
    )


def _taken(name: Hashable, given: Compared) -> Snapshot | Reference:
    if isinstance(given, tuple):
        given = reference_for(snapshot(given[0]), given[1], needs_evidence=True)
    if not isinstance(given, Reference):
        return snapshot(given)
    if not (given.parts.model or given.record):
        raise ValueError(f"The reference {name!r} was supplied, and so has no evidence to compare.")
    return given


def select_degree(
    x: Table, y: ArrayLike, degrees: Iterable[int] = range(9), **prior: Any
) -> Comparison:
    """Return the ``Comparison`` of polynomials in x (rows,) for y (rows,), indexed by degree.

    ``prior`` goes to ``PolynomialRegression``.

    >>> x = np.linspace(-1, 1, 50)
    >>> bg.select_degree(x, x**2 + 0.05 * np.random.default_rng(0).normal(size=50)).best
    2
    """
    if not isinstance(degrees, Iterable):
        raise ValueError(f"degrees must be several degrees, such as range(9); got {degrees!r}.")
    chosen = []
    for degree in degrees:
        chosen.append(whole_number("Each degree", degree, minimum=0))
        if degree > MAX_DEGREE:
            raise ValueError(f"degree {degree} is over the limit of {MAX_DEGREE}. Use lower ones.")
    if not chosen:
        raise ValueError("degrees is empty.")
    return _compare({d: PolynomialRegression(x, y, d, **prior) for d in chosen}, "degree")


def _compare(
    given: Mapping[Hashable, Snapshot | Reference], kind: str, progressbar: bool = True
) -> Comparison:
    in_hand = {name: each for name, each in given.items() if isinstance(each, Reference)}
    models = {name: model for name, each in given.items() if (model := _model_of(each))}
    records = {n: models[n].record if n in models else in_hand[n].stored_record for n in given}
    require_comparable(models, {name: records[name]() for name in given if name not in models})

    request = Request(needs_moments=False, progressbar=progressbar)
    truths = {
        n: _of_the_model(in_hand[n].parts) if n in in_hand else compute_parts(models[n], request)
        for n in given
    }
    whole = {name: model for name, model in models.items() if truths[name].is_of_whole_model}
    require_same_measure(whole, truths)
    loos = scores.of_the_same_rows(
        {n: scores.leave_one_out(whole.get(n), truths[n]) for n in given}
    )

    rows, notes = [], []
    for name, truth in truths.items():
        model, subject = models.get(name), f"{kind} {name!r}"
        laplace = scores.laplace_log_evidence(model, truth) if model else np.nan
        row = {"log_evidence": truth.log_evidence, "log_evidence_error": truth.log_evidence_error}
        rows.append(row | {"laplace_log_evidence": laplace} | loos[name].columns)
        notes += [f"In {subject}: {note}" for note in truth.evidence_notes]
        if not isinstance(model, HasData) or model.unlisted_rows:
            notes.append(f"It is assumed that {subject} is of the same observations.")
        if reason := loos[name].reason:
            notes.append(f"Leave-one-out is withheld for {subject}: {reason}.")
        if isinstance(model, HasPrior) and (conflict := model.prior_conflict()):
            notes.append(f"In {subject}: {conflict}")
            warnings.warn(notes[-1], PriorWarning, stacklevel=3)

    table = pd.DataFrame(rows, index=pd.Index(list(given), name=kind, tupleize_cols=False))
    evidence = table["log_evidence"].to_numpy()
    table.insert(2, "probability", special.softmax(evidence))
    with np.errstate(over="ignore"):
        table.insert(3, "bayes_factor", np.exp(evidence.max() - evidence))
    table["loo_difference"], table["loo_difference_se"] = scores.loo_differences(loos)
    sources = {n: in_hand[n].model if n in in_hand else models[n].source for n in given}
    return Comparison(table, sources, tuple(notes), versions(), records, truths)


def _model_of(given: Snapshot | Reference) -> Snapshot | None:
    return given.parts.model if isinstance(given, Reference) else given


def _of_the_model(truth: Parts) -> Parts:
    """Its parameters alone, in order, whichever variables and quantities were asked for."""
    whole = truth.whole or truth
    return select(whole, list(truth.require_model().layout.columns)) if whole.holds_model else whole
