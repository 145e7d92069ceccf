"""Comparing models by their evidence."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesgauge.checks import readers
from bayesgauge.checks.matching import reference_for
from bayesgauge.comparison import scores
from bayesgauge.comparison.observations import (
    require_comparable,
    require_same_measure,
    require_same_stored,
)
from bayesgauge.comparison.sensitivity import DEFAULT_SCALES, Sensitivity, over_prior_scales
from bayesgauge.references import predictions
from bayesgauge.references.compute import compute_parts
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.quantities import Quantities
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames, select
from bayesgauge.support.display import Displayed, Section
from bayesgauge.support.errors import PriorWarning
from bayesgauge.support.outputs import Savable
from bayesgauge.support.provenance import versions
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.base import Model
from bayesgauge_models.core.arguments import Table, listed, whole_number
from bayesgauge_models.core.capabilities import HasData, HasPrior, HasPyMCForm, predictor_of
from bayesgauge_models.core.distributions import Average
from bayesgauge_models.core.limits import MAX_DEGREE
from bayesgauge_models.core.snapshot import Record, Snapshot
from bayesgauge_models.polynomial import PolynomialRegression
from bayesgauge_models.regression import Regression

if TYPE_CHECKING:
    import xarray as xr


_UNKNOWN = scores.LeaveOneOut(
    None, reason="its reference lacks the model, or some of its parameters"
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed, Savable):
    """Models of the same observations, weighed by their evidence with equal prior odds.

    ``table`` has a row for each model: ``log_evidence`` and its error bound, ``probability``,
    the ``bayes_factor`` of the best against it, Laplace's estimate, and leave-one-out (``loo``,
    the sum of log predictive densities, and ``loo_difference``, that less the highest). A
    number that cannot be trusted is NaN, and ``notes`` says why.

    >>> result = bg.compare({"fair": bg.BetaBinomial(6, 9, alpha=50, beta=50),
    ...                      "any": bg.BetaBinomial(6, 9)})
    >>> result.best, result.near_ties
    ('fair', ['any'])
    """

    table: pd.DataFrame
    models: Mapping[Any, Any]
    notes: tuple[str, ...]
    versions: dict[str, str]
    record_models: Mapping[Hashable, Callable[[], Record]] = field(default_factory=dict)
    _truths: dict[Hashable, Parts] = field(default_factory=dict)
    _sensitivities: list[Sensitivity] = field(default_factory=list)

    @property
    def best(self) -> Any:
        """The name of the model with the highest evidence, or None if any evidence is withheld."""
        if self.table["log_evidence"].isna().any():
            return None
        return list(self.models)[int(self.table["log_evidence"].argmax())]

    @property
    def near_ties(self) -> list[Any]:
        """The other models whose Bayes factor against the best may be under 3."""
        if self.best is None:
            return []
        evidence, error = self.table["log_evidence"], self.table["log_evidence_error"]
        close = evidence[self.best] - evidence < scores.NEAR_TIE + error + error[self.best]
        return [name for name in self.models if close[name] and name != self.best]

    def predict(
        self, X_new: Table | None = None, prob: float = 0.95, noise: bool = True
    ) -> xr.Dataset:
        """Predict as ``Reference.predict`` does, averaging the models by their probabilities.

        Each model takes the columns it needs from ``X_new``, so give them names if they differ.

        >>> cars = bg.example_data("cars").dropna()
        >>> result = bg.select_degree(cars["horsepower"], cars["mpg"], degrees=range(4))
        >>> result.predict([100])["mean"].values.round()
        array([23.])
        """
        tails = predictions.interval_tails(prob)
        weights = self.table["probability"]
        names = [name for name in self.models if not weights[name] < 1e-12]
        truths = list(filter(None, map(self.truth_of, names)))
        if len(truths) < len(names) or not all(t.predictive for t in truths):
            raise ValueError(
                "Averaged predictions need built-in models. Predict from each reference instead."
            )
        each = [t.predictives(predictor_of(t.require_model(), X_new), noise) for t in truths]
        shares = np.array([weights[name] for name in names])
        averages = (Average.of_parts(shares, parts) for parts in zip(*each, strict=True))
        return predictions.as_dataset((predictions.summarise(a, tails) for a in averages), prob)

    def sensitivity(
        self,
        scales: Iterable[float] = DEFAULT_SCALES,
        *,
        priors: VarNames = None,
        quantities: Quantities = None,
    ) -> Sensitivity:
        """Compare again with some priors' sds multiplied by each of ``scales``.

        ``priors`` and ``quantities`` are as in ``bg.sensitivity``, for each model that has them.
        From then on, ``to_html`` and ``save`` include the result.

        >>> cars = bg.example_data("cars").dropna()
        >>> result = bg.select_degree(cars["horsepower"], cars["mpg"], degrees=[1, 2])
        >>> result.sensitivity([0.5, 1, 2]).table["best"].tolist()
        [2, 2, 2]
        """
        models = {name: self._snapshot(name) for name in self.models}
        self._sensitivities[:] = [
            over_prior_scales(models, self._truths, scales, priors, quantities)
        ]
        return self._sensitivities[0]

    def truth_of(self, name: Hashable) -> Parts | None:
        """Return the model's posterior, or None if it was code and so was not stored."""
        if name not in self._truths and (model := self._built_in(name)):
            self._truths[name] = compute_parts(model, Request(needs_moments=False))
        return self._truths.get(name)

    def _snapshot(self, name: Hashable) -> Snapshot:
        truth = self._truths.get(name)
        if model := self._built_in(name) or (truth and truth.model):
            return model
        raise ValueError(f"This needs the model {name!r}, which was code and so was not stored.")

    def _built_in(self, name: Hashable) -> Model | None:
        return model if isinstance(model := self.models.get(name), Model) else None

    def _sections(self) -> list[Section]:
        kind = self.table.index.name
        if self.best is None:
            lacking = self.table.index[self.table["log_evidence"].isna()]
            verdict = f"No {kind} is favoured, since the evidence of {listed(lacking)} is withheld."
        else:
            verdict = (
                f"The evidence favours {kind} {self.best!r}, with probability "
                f"{self.table['probability'][self.best]:.3g}."
            )
        if self.best is not None and len(evidence := self.table["log_evidence"].nlargest(2)) > 1:
            factor = scores.bayes_factor_in_words(evidence.iloc[0] - evidence.iloc[1])
            runner_up = listed(evidence.index[1:])
            verdict += f" Its Bayes factor against the next, {runner_up}, is {factor}."
        if self.near_ties:
            verdict += f" It is a near tie with {listed(self.near_ties)} (a Bayes factor under 3)."
        best = self._built_in(self.best)
        prior = [f"Prior of {kind} {self.best!r}: {best.prior}."] if best else []
        are_built_in = all(isinstance(model, Regression) for model in self.models.values())
        hint = readers.SENSITIVITY if are_built_in else ""
        if self._truths and all(_is_declared(truth.model) for truth in self._truths.values()):
            hint = readers.NAMED_PRIORS
        return [
            verdict,
            self.table.dropna(axis="columns", how="all"),
            *prior,
            "Evidence depends on the width of the prior, so try others before relying on it."
            + hint,
            *(f"Note: {note}" for note in self.notes),
        ]


def _is_declared(model: Snapshot | None) -> bool:
    """Whether it is a PyMC or a Bambi model."""
    return isinstance(model, HasPyMCForm) and not isinstance(model, Model)


def known_sensitivity(result: Comparison) -> Sensitivity | None:
    """Return the last that was asked for."""
    return next(iter(result._sensitivities), None)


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
    references = {name: each for name, each in given.items() if isinstance(each, Reference)}
    every = {
        n: each.parts.model if isinstance(each, Reference) else each for n, each in given.items()
    }
    models = {name: model for name, model in every.items() if model}
    records: dict[Hashable, Callable[[], Record]] = {
        name: model.record if model else references[name].stored_record
        for name, model in every.items()
    }
    require_comparable(models)
    if len(models) < len(given):
        require_same_stored(models, {n: records[n]() for n in given if n not in models})
    request = Request(needs_moments=False, progressbar=progressbar)
    truths = {
        name: _of_the_model(references[name].parts)
        if name in references
        else compute_parts(models[name], request)
        for name in given
    }
    whole = {n: model for n, model in models.items() if truths[n].is_of_whole_model}
    require_same_measure(whole, truths)
    loos = scores.of_the_same_rows(
        {n: scores.leave_one_out(whole[n], truths[n]) if n in whole else _UNKNOWN for n in given}
    )
    rows, notes = [], []
    for name, model in every.items():
        truth, loo = truths[name], loos[name]
        rows.append(
            {
                "log_evidence": truth.log_evidence,
                "log_evidence_error": truth.log_evidence_error,
                "laplace_log_evidence": scores.laplace_log_evidence(model, truth)
                if model
                else np.nan,
                **loo.columns,
            }
        )
        notes += [f"In {kind} {name!r}: {note}" for note in truth.evidence_notes]
        if not isinstance(model, HasData) or model.unlisted_rows:
            notes.append(f"It is assumed that {kind} {name!r} is of the same observations.")
        if loo.reason:
            notes.append(f"Leave-one-out is withheld for {kind} {name!r}: {loo.reason}.")
        if isinstance(model, HasPrior) and (conflict := model.prior_conflict()):
            notes.append(f"In {kind} {name!r}: {conflict}")
            warnings.warn(notes[-1], PriorWarning, stacklevel=3)
    table = pd.DataFrame(rows, index=pd.Index(list(given), name=kind, tupleize_cols=False))
    table.insert(2, "probability", special.softmax(table["log_evidence"].to_numpy()))
    with np.errstate(over="ignore"):
        gaps = table["log_evidence"].max(skipna=False) - table["log_evidence"]
        table.insert(3, "bayes_factor", np.exp(gaps))
    table["loo_difference"], table["loo_difference_se"] = scores.loo_differences(loos)
    sources = {n: references[n].model if n in references else models[n].source for n in given}
    return Comparison(table, sources, tuple(notes), versions(), records, truths)


def _of_the_model(truth: Parts) -> Parts:
    """Its parameters alone, in order, whichever variables and quantities were asked for."""
    whole = truth.whole or truth
    return select(whole, list(truth.require_model().layout.columns)) if whole.holds_model else whole
