"""The outcome of comparing models."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgauge.checks import readers
from bayesgauge.comparison import scores
from bayesgauge.comparison.sensitivity import DEFAULT_SCALES, Sensitivity, over_prior_scales
from bayesgauge.references import predictions
from bayesgauge.references.compute import compute_parts
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.quantities import Quantities
from bayesgauge.references.selection import VarNames
from bayesgauge.support.display import Displayed, Section
from bayesgauge.support.outputs import Savable
from bayesgauge_models.base import Model
from bayesgauge_models.core.arguments import Table, listed
from bayesgauge_models.core.capabilities import HasPyMCForm, predictor_of
from bayesgauge_models.core.distributions import Average
from bayesgauge_models.core.snapshot import Record, Snapshot
from bayesgauge_models.regression import Regression

if TYPE_CHECKING:
    import xarray as xr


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
        found = over_prior_scales(models, self._truths, scales, priors, quantities)
        self._sensitivities[:] = [replace(found, kind=str(self.table.index.name))]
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
        kind, best = self.table.index.name, self._built_in(self.best)
        return [
            self._verdict(),
            self.table.dropna(axis="columns", how="all"),
            *([f"Prior of {kind} {self.best!r}: {best.prior}."] if best else []),
            *([] if self._sensitivities else [self._on_priors()]),
            *(f"Note: {note}" for note in self.notes),
        ]

    def _verdict(self) -> str:
        kind, evidence = self.table.index.name, self.table["log_evidence"]
        if self.best is None:
            lacking = listed(evidence.index[evidence.isna()])
            return f"No {kind} is favoured, since the evidence of {lacking} is withheld."
        probability = self.table["probability"][self.best]
        verdict = f"The evidence favours {kind} {self.best!r}, with probability {probability:.3g}."
        if len(top := evidence.nlargest(2)) > 1:
            factor = scores.bayes_factor_in_words(top.iloc[0] - top.iloc[1])
            verdict += f" Its Bayes factor against the next, {listed(top.index[1:])}, is {factor}."
        if self.near_ties:
            verdict += f" It is a near tie with {listed(self.near_ties)} (a Bayes factor under 3)."
        return verdict

    def _on_priors(self) -> str:
        advice = "Evidence depends on the width of the prior, so try others before relying on it."
        if all(isinstance(model, Regression) for model in self.models.values()):
            return advice + readers.SENSITIVITY
        if self._truths and all(_is_declared(truth.model) for truth in self._truths.values()):
            return advice + readers.NAMED_PRIORS
        return advice


def _is_declared(model: Snapshot | None) -> bool:
    """Whether it is a PyMC or a Bambi model."""
    return isinstance(model, HasPyMCForm) and not isinstance(model, Model)


def known_sensitivity(result: Comparison) -> Sensitivity | None:
    """Return the last that was asked for."""
    return next(iter(result._sensitivities), None)
