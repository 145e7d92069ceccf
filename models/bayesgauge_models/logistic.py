"""Regression for two classes, or for counts of successes."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg

from bayesgauge_models.binary.boundary import DecisionBoundary
from bayesgauge_models.binary.declaration import declaration_of
from bayesgauge_models.binary.links import LINKS, Link
from bayesgauge_models.binary.margins import MarginForm, MarginLikelihood, is_separable
from bayesgauge_models.coin import log_binomial_coefficient
from bayesgauge_models.components.prior import resolve_prior
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import Table, finite_array, one_of, read_only
from bayesgauge_models.core.capabilities import Declaration, Observed
from bayesgauge_models.core.distributions import Frozen
from bayesgauge_models.core.predictor import Predictor
from bayesgauge_models.core.snapshot import Record
from bayesgauge_models.records import regression_record, restore_regression
from bayesgauge_models.regression import Regression
from bayesgauge_models.tables import columns as cells
from bayesgauge_models.tables.labels import Classes, read_trials

if TYPE_CHECKING:
    import pymc as pm


class LogisticRegression(Regression):
    """w ~ N(prior_mean, prior_var); P(y = 1) = sigmoid(wᵀx).

    Parameters
    ----------
    X : array, DataFrame or DataArray of shape (rows, features)
    y : shape (rows,)
        Two classes (0/1, ±1, booleans or two labels), or counts of successes with ``trials``.
    prior_var : number, (weights,) or (weights, weights)
        The prior covariance of the raw weights, exactly as written, intercept first.
    prior_mean : number or (weights,)
    prior_scale : float
        Without ``prior_var``, the prior sd of each standardised feature's weight: 2.5 by default.
    intercept : bool
    link : "logit" or "probit"
    trials : number or (rows,)
    positive
        The class that counts as 1: by default the larger number, or the later in the alphabet.

    Examples
    --------
    >>> model = bg.LogisticRegression([1, 2, 3, 4], ["no", "Yes", "No", "yes"], prior_var=4)
    >>> model.names, model.positive
    (['w[intercept]', 'w[x1]'], 'Yes')
    """

    is_discrete = True
    gradient_source = "by hand"

    link: str
    trials: np.ndarray
    _classes: Classes | None

    def __init__(
        self,
        X: Table,
        y: ArrayLike,
        *,
        prior_var: ArrayLike | None = None,
        prior_mean: ArrayLike | None = None,
        prior_scale: float | None = None,
        intercept: bool = True,
        link: str = "logit",
        trials: ArrayLike | None = None,
        positive: object = None,
    ) -> None:
        if trials is not None and positive is not None:
            raise ValueError("positive= chooses between two classes, but with trials y is a count.")
        column = self._take_data(X, y, intercept)
        prior = resolve_prior(
            *self._choose_basis(),
            prior_var=prior_var,
            prior_mean=prior_mean,
            prior_scale=prior_scale,
        )
        self.assign(_classes=Classes.learn(column, positive) if trials is None else None)
        self.assign(y=self._read_outcomes(column), prior=prior, link=one_of("link", link, LINKS))
        self.assign(trials=read_trials(1 if trials is None else trials, self.y))

    def __str__(self) -> str:
        text = self._sentence(
            "Logistic regression" if self.link == "logit" else "Probit regression"
        )
        if self.positive is None:
            return f"{text}, counting successes in {self.trials.sum():,.0f} trials"
        return f"{text}; the positive class is {self.positive!r}"

    @property
    def positive(self) -> str | None:
        """The class whose probability is modelled, or None for counts."""
        return None if self._classes is None else self._classes.positive

    @cached_property
    def notes(self) -> tuple[str, ...]:
        if not self.y.any() or np.all(self.y == self.trials):
            cause = "The data hold only one class"
        elif is_separable(self._signed(self.prior.basis.standardised(self._features))):
            cause = "The classes are separable, or touch only on a boundary"
        else:
            return super().notes
        effect = "only the prior keeps the weights finite and the posterior is skewed"
        return (*super().notes, f"{cause}, so {effect}.")

    def probability(self, w: ArrayLike, X: Table | None = None) -> np.ndarray:
        """Return P(y = 1) given weights (..., weights), as (..., rows): by default the fitted rows.

        >>> bg.LogisticRegression([1, 2], [0, 1]).probability([-3, 2]).round(3)
        array([0.269, 0.731])
        """
        return self._link.probability(self._as_points(w) @ self.design(X).T)

    def decision_boundary(self, w: ArrayLike) -> DecisionBoundary:
        """Return where P(y = 1) is one half, for weights of shape (weights,).

        >>> model = bg.LogisticRegression([[0, 1], [1, 0]], [0, 1])
        >>> line = model.decision_boundary([1.0, 4.0, 2.0])
        >>> line.slope, line.intercept
        (-2.0, -0.5)
        """
        weights = self._as_points(finite_array("w", w)).reshape(self.layout.size)
        if self.coding.intercept:
            return DecisionBoundary.of(weights[1:], float(weights[0]))
        return DecisionBoundary.of(weights, 0.0)

    def add_data(self, X: Table, y: ArrayLike, trials: ArrayLike | None = None) -> Self:
        """Return the model of the old rows and these together. Counts need their ``trials``."""
        if (trials is None) == (self._classes is None):
            raise ValueError("Give trials for the new rows if, and only if, the model has counts.")
        model = super().add_data(X, y)
        added = read_trials(1 if trials is None else trials, model.y[len(self.y) :])
        return model.evolve(trials=read_only(np.concatenate([self.trials, added])))

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"coef": self.prior.labels}) as model:
            X = pm.Data("X", self.design())
            log_odds = self._link.symbolic_log_odds(X @ self.prior.declare())
            observed, rows = self.y.astype(int), X.shape[0]
            if self._classes is None:
                trials = pm.Data("trials", self.trials.astype(int))
                pm.Binomial("y", n=trials, logit_p=log_odds, observed=observed, shape=rows)
            else:
                pm.Bernoulli("y", logit_p=log_odds, observed=observed, shape=rows)
        return model

    def declaration(self) -> Declaration:
        return declaration_of(self._margin_form)

    def inverse_link(self, z: np.ndarray) -> np.ndarray:
        return self._link.probability(z)

    def outcome(self, mean: np.ndarray, theta: np.ndarray) -> Frozen:
        from scipy import stats

        return stats.binom(self.trials.astype(int), mean)

    def row_log_likelihood(self, z: np.ndarray, theta: np.ndarray, rows: slice) -> np.ndarray:
        y, trials, log_f = self.y[rows], self.trials[rows], self._link.log_probability
        return log_binomial_coefficient(trials, y) + y * log_f(z) + (trials - y) * log_f(-z)

    def observed(self) -> list[Observed]:
        return [Observed("y", self.y, self.is_discrete, self.trials)]

    def predictor(self, X: Table | None = None) -> Predictor:
        """The prediction is P(y = 1), and not a new outcome."""
        predictor = super().predictor(X)
        plug_in = self.inverse_link(predictor.linear(self._margin_form.mode))
        return replace(predictor, outcome=None, plug_in=plug_in)

    def unconstrained_gradient(self, unconstrained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = self.frame.weights
        in_frame = self._margin_form.gradient(weights.inverse(unconstrained))
        gradient = linalg.solve_triangular(weights.matrix, in_frame.T, "T", check_finite=False)
        return self.log_joint(unconstrained), gradient.T

    def margin_form(self) -> MarginForm:
        return self._margin_form

    def peak(self) -> np.ndarray:
        return self.frame.weights(self._margin_form.mode)

    def laplace_log_evidence(self) -> float:
        return self._margin_form.laplace_log_evidence()

    def plotted_outcomes(self) -> tuple[str, np.ndarray]:
        label = self.target if self.positive is None else f"P({self.target} = {self.positive})"
        return label, self.y / self.trials

    def class_names(self) -> tuple[str, str] | None:
        return (self._classes.negative, self._classes.positive) if self._classes else None

    def facts(self) -> dict[str, object]:
        return super().facts() | {"positive": self.positive}

    def record(self) -> Record:
        record = regression_record(self, "logistic")
        record.facts.update(link=self.link, classes=self._classes and asdict(self._classes))
        record.groups["observed_data"]["trials"] = ("row", self.trials)
        return record

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Undo ``record``."""
        trials, classes = record.groups["observed_data"]["trials"].values, record.facts["classes"]
        model = restore_regression(partial(cls, link=record.facts["link"], trials=trials), record)
        return model.evolve(_classes=classes and Classes(**classes))

    @property
    def _link(self) -> Link:
        return LINKS[self.link]

    def _read_outcomes(self, column: pd.Series) -> np.ndarray:
        return cells.numbers(column) if self._classes is None else self._classes.encode(column)

    def _signed(self, rows: np.ndarray) -> np.ndarray:
        """Each row that has successes, then minus each row that has failures."""
        return np.concatenate([rows[self.y > 0], -rows[self.y < self.trials]])

    def _likelihood(self, z: Affine) -> MarginLikelihood:
        failures = self.trials - self.y
        return MarginLikelihood(
            margins=Affine(self._signed(z.offset), self._signed(z.matrix)),
            counts=np.concatenate([self.y[self.y > 0], failures[failures > 0]]),
            constant=float(log_binomial_coefficient(self.trials, self.y).sum()),
            link=self._link,
        )

    def _information_of_a_row(self) -> float:
        return float(self.trials.mean()) / 4  # at z = 0, where P(1 - P) is 1/4

    @cached_property
    def _margin_form(self) -> MarginForm:
        return MarginForm(self._likelihood(super().predictor().linear), self.frame)

    def _sum_over_rows(self, theta: np.ndarray) -> np.ndarray:
        return self._likelihood(Affine(np.zeros(len(self.y)), self.design()))(theta)

    def _fitted_log_likelihood(self) -> float:
        return float(self._margin_form.likelihood(self._margin_form.mode[None])[0])
