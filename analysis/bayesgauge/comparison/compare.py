"""Comparing models by their evidence."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from bayesgauge import predictions
from bayesgauge.comparison import scores
from bayesgauge.comparison.averaging import Average
from bayesgauge.comparison.sensitivity import DEFAULT_SCALES, Sensitivity, over_prior_scales
from bayesgauge.display import Displayed, Section
from bayesgauge.errors import PriorWarning
from bayesgauge.provenance import versions
from bayesgauge.references.compute import compute_reference
from bayesgauge.references.reference import Reference
from bayesgauge.storage.savable import Savable
from bayesgauge_models.arguments import listed, whole_number
from bayesgauge_models.base import Model
from bayesgauge_models.limits import MAX_DEGREE
from bayesgauge_models.polynomial import PolynomialRegression

if TYPE_CHECKING:
    import xarray as xr

# Jeffreys called a Bayes factor under 3 "not worth more than a bare mention".
_NEAR_TIE = np.log(3)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed, Savable):
    """Models of the same observations, weighed by their evidence with equal prior odds.

    ``table`` has a row for each model: ``log_evidence`` and its error bound, ``probability``,
    Laplace's estimate, and leave-one-out (``loo``, the sum of log predictive densities).

    >>> result = bg.compare({"fair": bg.BetaBinomial(6, 9, alpha=50, beta=50),
    ...                      "any": bg.BetaBinomial(6, 9)})
    >>> result.best, result.near_ties
    ('fair', ['any'])
    """

    table: pd.DataFrame
    models: Mapping[Any, Any]
    notes: tuple[str, ...]
    versions: dict[str, str]
    _references: dict[Any, Reference] = field(default_factory=dict)

    @property
    def best(self) -> Any:
        """The name of the model with the highest evidence."""
        return list(self.models)[int(self.table["log_evidence"].argmax())]

    @property
    def near_ties(self) -> list[Any]:
        """The other models whose Bayes factor against the best may be under 3."""
        evidence, error = self.table["log_evidence"], self.table["log_evidence_error"]
        close = evidence[self.best] - evidence < _NEAR_TIE + error + error[self.best]
        return [name for name in self.models if close[name] and name != self.best]

    def predict(self, X_new: Any = None, prob: float = 0.95, noise: bool = True) -> xr.Dataset:
        """Predict as ``Reference.predict`` does, averaging the models by their probabilities.

        Each model takes the columns it needs from ``X_new``, so give them names if they differ.

        >>> cars = bg.example_data("cars").dropna()
        >>> result = bg.select_degree(cars["horsepower"], cars["mpg"], degrees=range(4))
        >>> result.predict([100])["mean"].values.round()
        array([23.])
        """
        tails = predictions.interval_tails(prob)
        weights = self.table["probability"]
        names = [name for name in self.models if weights[name] > 1e-12]
        blocks = zip(*(self._reference(n)._predictives(X_new, noise) for n in names), strict=True)
        shares = np.array([weights[name] for name in names])
        summary = [predictions.summarise(Average(shares, parts), tails) for parts in blocks]
        return predictions.as_dataset(np.hstack(summary), prob, None, X_new)

    def sensitivity(self, scales: Iterable[float] = DEFAULT_SCALES) -> Sensitivity:
        """Compare again with every weight's prior sd multiplied by each of ``scales``.

        >>> cars = bg.example_data("cars").dropna()
        >>> result = bg.select_degree(cars["horsepower"], cars["mpg"], degrees=[1, 2])
        >>> result.sensitivity([0.5, 1, 2]).table["best"].tolist()
        [2, 2, 2]
        """
        return over_prior_scales(self.models, scales)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write a report as one file that opens offline.

        >>> bg.compare({"flat": bg.BetaBinomial(6, 9)}).to_html("comparison.html")
        """
        from bayesgauge.reports.pages import write_comparison

        write_comparison(self, path)

    def _reference(self, name: Any) -> Reference:
        if name not in self._references:
            predictions.require_predictions(self.models[name])
            self._references[name] = compute_reference(self.models[name])
        return self._references[name]

    def _sections(self) -> list[Section]:
        kind = self.table.index.name
        verdict = (
            f"The evidence favours {kind} {self.best!r}, with probability "
            f"{self.table['probability'][self.best]:.3g}."
        )
        if self.near_ties:
            verdict += f" It is a near tie with {listed(self.near_ties)} (a Bayes factor under 3)."
        best = self.models[self.best]
        prior = [f"Prior of {kind} {self.best!r}: {best.prior}."] if isinstance(best, Model) else []
        return [
            verdict,
            self.table.dropna(axis="columns", how="all"),
            *prior,
            "Evidence depends on the width of the prior: see the sensitivity before relying on it.",
            *(f"Note: {note}" for note in self.notes),
        ]


def compare(models: Mapping[Any, Any]) -> Comparison:
    """Compare named models, built-in or PyMC, of the same observations.

    >>> cars = bg.example_data("cars").dropna()
    >>> bg.compare({
    ...     "weight": bg.LinearRegression.from_frame(cars, "mpg", ["weight_lb"]),
    ...     "and year": bg.LinearRegression.from_frame(cars, "mpg", ["weight_lb", "year"]),
    ... }).best
    'and year'
    """
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict from names to models, with at least one.")
    return _compare(dict(models), "model")


def select_degree(x: Any, y: Any, degrees: Iterable[int] = range(9), **prior: Any) -> Comparison:
    """Compare polynomials of these degrees. ``prior`` goes to ``PolynomialRegression``.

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


def _compare(models: dict[Any, Any], kind: str) -> Comparison:
    _require_same_observations(models)
    references = {name: compute_reference(model) for name, model in models.items()}
    rows, notes = [], []
    for name, reference in references.items():
        model = reference.model
        if np.isnan(reference.log_evidence):
            raise ValueError(f"Model {name!r} has an improper prior, so it has no evidence.")
        rows.append(
            {
                "log_evidence": reference.log_evidence,
                "log_evidence_error": reference.log_evidence_error,
                "laplace_log_evidence": scores.laplace_log_evidence(model),
                **scores.leave_one_out(reference),
            }
        )
        if rows[-1]["pareto_k"] > scores.UNRELIABLE_PARETO_K:
            notes.append(f"Leave-one-out is unreliable for {kind} {name!r}: Pareto k is over 0.7.")
        if isinstance(model, Model) and (conflict := model._prior_conflict()):
            notes.append(f"In {kind} {name!r}: {conflict}")
            warnings.warn(notes[-1], PriorWarning, stacklevel=3)
    table = pd.DataFrame(rows, index=pd.Index(list(models), name=kind, tupleize_cols=False))
    table.insert(2, "probability", special.softmax(table["log_evidence"].to_numpy()))
    return Comparison(table, models, tuple(notes), versions(), references)


def _require_same_observations(models: dict[Any, Any]) -> None:
    for name, model in models.items():
        if not isinstance(model, Model) and not hasattr(model, "observed_RVs"):
            raise ValueError(f"Model {name!r} is a {type(model).__name__}, not a model.")
    seen = {name: scores.observations(model) for name, model in models.items()}
    [(first, (is_discrete, values)), *others] = seen.items()
    for name, (other_is_discrete, other) in others:
        shared = min(values.shape[1], other.shape[1])
        if is_discrete != other_is_discrete:
            cause = "one gives them a probability and the other a density"
        elif len(values) != len(other):
            cause = (
                f"they have {len(values):,} and {len(other):,} rows (were different rows dropped?)"
            )
        elif not np.array_equal(values[:, :shared], other[:, :shared]):
            cause = "their outcomes differ (was one transformed, reordered or recoded?)"
        else:
            continue
        raise ValueError(
            f"Evidence compares models of the same observations, and {first!r} and {name!r} are "
            f"not: {cause}."
        )
