"""What all regressions share: features, weights and their prior."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesgauge_models.base import Model
from bayesgauge_models.components.basis import Basis, ColumnBasis, center_and_scale
from bayesgauge_models.components.frame import Frame, build_frame
from bayesgauge_models.components.prior import Prior, resolve_prior
from bayesgauge_models.components.working_response import working_response
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import Table, listed, read_only
from bayesgauge_models.core.batches import batches
from bayesgauge_models.core.capabilities import CanPredict, HasGuards, IsConditioned, Observed
from bayesgauge_models.core.distributions import Frozen
from bayesgauge_models.core.layout import Layout, Variable
from bayesgauge_models.core.limits import require_design_fits
from bayesgauge_models.core.predictor import Predictor
from bayesgauge_models.tables import columns as cells
from bayesgauge_models.tables.coding import Coding
from bayesgauge_models.tables.preparation import steps_of
from bayesgauge_models.tables.rows import CodedTable, require_paired, split

_FEATURES_NAMED = 8
_COLLINEAR = 1e-10  # a singular value of the design, once its columns have length 1


class Regression(Model, CanPredict, IsConditioned, HasGuards):
    """w ~ N(prior_mean, prior_var); the mean of y is ``inverse_link(Φw)``.

    The base of the built-in regressions, and of your own: docs/architecture.md has an example.
    The arguments are as in ``LogisticRegression``.

    >>> issubclass(bg.LogisticRegression, bg.Regression)
    True
    """

    title: ClassVar[str] = "Regression"
    is_discrete: ClassVar[bool]  # whether the likelihood is a probability, and not a density

    prior: Prior
    target: str
    y: np.ndarray
    coding: Coding
    table: pd.DataFrame  # the features of the fitted rows, before they are coded

    def __init__(
        self,
        X: Table,
        y: ArrayLike,
        *,
        prior_var: ArrayLike | None = None,
        prior_mean: ArrayLike | None = None,
        prior_scale: float | None = None,
        intercept: bool = True,
    ) -> None:
        outcomes = self._read_outcomes(self._take_data(X, y, intercept))
        prior = resolve_prior(
            *self._choose_basis(),
            prior_var=prior_var,
            prior_mean=prior_mean,
            prior_scale=prior_scale,
            response=self._working_response(outcomes) if prior_var is None else None,
            intercept=self.coding.intercept,
        )
        self.assign(y=outcomes, prior=prior)

    @abstractmethod
    def inverse_link(self, z: np.ndarray) -> np.ndarray:
        """Return the mean outcome given z = Φw. It must rise or fall steadily with z."""

    @abstractmethod
    def row_log_likelihood(self, z: np.ndarray, theta: np.ndarray, rows: slice) -> np.ndarray:
        """Return the log likelihood of each of ``y[rows]``, given z of shape (points, rows)."""

    @abstractmethod
    def outcome(self, mean: np.ndarray, theta: np.ndarray) -> Frozen:
        """Return the SciPy distribution of y, given its mean of shape (points, rows)."""

    @classmethod
    def from_frame(
        cls, data: Table, target: str, features: Sequence[str] | None = None, **options: Any
    ) -> Self:
        """Build the model from named columns: by default, every column but the target.

        Text and categorical columns become 0/1 columns. Rows with a missing value are dropped,
        with a warning. ``options`` go to the constructor; ``trials`` may name a column.

        >>> cars = bg.example_data("cars").dropna()
        >>> bg.LinearRegression.from_frame(cars, "mpg", ["origin"]).names
        ['w[intercept]', 'w[origin=Japan]', 'w[origin=USA]', 'noise_var']
        """
        X, y, options = split(data, target, features, options)
        return cls(X, y, **options)

    @classmethod
    def from_formula(cls, formula: str, data: Table, **options: Any) -> Self:
        """Build the model from a formula such as ``"y ~ a + log(b) + a:c"``.

        Put a column name with spaces between backticks. Otherwise it is like ``from_frame``.

        >>> cars = bg.example_data("cars").dropna()
        >>> bg.LinearRegression.from_formula("mpg ~ log(horsepower)", cars).names
        ['w[intercept]', 'w[log(horsepower)]', 'noise_var']
        """
        from bayesgauge_models.tables.formulas import FormulaCoding, parse

        if "intercept" in options:
            raise ValueError("The formula decides on the intercept: write 'y ~ 0 + x' for none.")
        parsed = parse(formula)
        X, y, options = split(data, parsed.target, parsed.features, options)
        coding = FormulaCoding.checked(formula, Coding.learn(X, parsed.intercept), X)
        return cls(CodedTable(X, coding), y, **options)

    def design(self, X: Table | None = None) -> np.ndarray:
        """Return Φ, shape (rows, weights), in the user's units: by default for the fitted rows.

        >>> bg.PolynomialRegression([1, 2, 4], [0, 1, 1], degree=2).design([3])
        array([[1., 3., 9.]])
        """
        return self.prior.basis.raw(self._features if X is None else self._encode(X))

    def add_data(self, X: Table, y: ArrayLike) -> Self:
        """Return the model of the old rows and these together, with the prior unchanged.

        >>> len(bg.LinearRegression([1, 2, 4], [0, 1, 1]).add_data([5], [2]).y)
        4
        """
        table, outcomes = self.coding.table(X), self._read_outcomes(cells.as_column("y", y))
        require_paired(len(table), len(outcomes), X, y)
        require_design_fits(len(self.y) + len(outcomes), self.prior.basis.size)
        return self.evolve(
            table=pd.concat([self.table, table], ignore_index=True),
            y=read_only(np.concatenate([self.y, outcomes])),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        rows, weights = len(self.y), self.prior.basis.size
        if rows < weights:
            cause = f"There are more weights ({weights}) than rows ({rows})"
        elif len(collinear := self._collinear_labels()):
            cause = f"Some features are constant or collinear ({listed(collinear, 6)})"
        else:
            return ()
        return (f"{cause}, so the prior alone decides some combinations of weights.",)

    @cached_property
    def layout(self) -> Layout:
        weights = Variable("w", ("coef",), (self.prior.labels,))
        return Layout((weights, Variable("noise_var")) if self.prior.on_noise else (weights,))

    @cached_property
    def frame(self) -> Frame:
        """Well-scaled coordinates for the weights."""
        rows = self._triangle[:-1, :-1] * np.sqrt(self._information_of_a_row())
        return build_frame(self.prior, rows, np.zeros(len(rows)))

    def conditioning(self) -> Affine:
        return self.frame.weights

    def prior_center(self) -> np.ndarray:
        return self.prior.mean

    def prior_log_density(self, theta: np.ndarray) -> np.ndarray:
        return self.prior.logpdf(theta)

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        normal = rng.standard_normal((count, self.prior.basis.size))
        return self.prior.mean + normal @ self.prior.user_root.T

    def observed(self) -> list[Observed]:
        return [Observed("y", self.y, self.is_discrete)]

    def pointwise_log_likelihood(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        w = theta[:, : self.prior.basis.size]
        for rows in batches(len(self.y), cells_each=len(w) + w.shape[1]):
            z = w @ self.prior.basis.raw(self._features[rows]).T
            yield self.row_log_likelihood(z, theta, rows)

    def with_outcomes_drawn(self, theta: np.ndarray, rng: np.random.Generator) -> Self:
        mean = self.inverse_link(self.design() @ theta[: self.prior.basis.size])
        drawn = self.outcome(mean[None], theta[None]).rvs((1, len(mean)), rng)
        return self.evolve(y=read_only(drawn[0].astype(float)))

    def predictor(self, X: Table | None = None) -> Predictor:
        features = self._features if X is None else self._encode(X)
        linear = self.frame.standardised.projected(self.prior.basis.standardised(features))
        if np.diff(self.inverse_link(np.array([1.0, 2.0]))) >= 0:
            return Predictor(self.frame.weights, linear, self.inverse_link, self.outcome)
        # Quantiles of the curve are read from those of z, so the function has to rise.
        mirrored = Affine(-linear.offset, -linear.matrix)
        return Predictor(
            self.frame.weights, mirrored, lambda z: self.inverse_link(-z), self.outcome
        )

    def with_prior(self, prior: Prior) -> Self:
        """Return the same data under ``prior``, which must be on the same basis."""
        return self.evolve(prior=prior, _features=self._features, _triangle=self._triangle)

    def prior_conflict(self) -> str | None:
        # Twice the log likelihood lost is at most about chi-squared, one degree to a weight,
        # under a prior that suits the data.
        size = self.prior.basis.size
        lost = self._with_default_prior()._fitted_log_likelihood() - self._fitted_log_likelihood()
        if not 2 * lost > size + np.sqrt(2 * size):
            return None
        return (
            f"The prior overrides the data: the log likelihood of the fit is {lost:.3g} lower "
            "than under the default prior. A stated prior applies to the raw weights, intercept "
            "included. Widen it, centre the features, or use the default."
        )

    def require_drawable(self) -> None:
        self.frame.require_drawable()

    def plotted_outcomes(self) -> tuple[str, np.ndarray]:
        """Return an axis label, and the outcomes on the scale of the predictions."""
        return self.target, self.y

    def class_names(self) -> tuple[str, str] | None:
        """Return what the outcomes 0 and 1 are called, if they are classes."""
        return None

    def facts(self) -> dict[str, object]:
        return super().facts() | {"rows": len(self.y), "positive": None}

    def __str__(self) -> str:
        return self._sentence(self.title)

    def _sentence(self, title: str) -> str:
        columns = self.coding.columns
        features = ", ".join(columns[:_FEATURES_NAMED]) or "nothing but an intercept"
        if len(columns) > _FEATURES_NAMED:
            features += f" and {len(columns) - _FEATURES_NAMED} more"
        return f"{title} of {self.target} on {features} ({len(self.y):,} rows)"

    def _read_outcomes(self, column: pd.Series) -> np.ndarray:
        return cells.numbers(column)

    def _working_response(self, y: np.ndarray) -> np.ndarray | None:
        try:
            return working_response(self.inverse_link, y, self.is_discrete)
        except AttributeError as error:
            raise ValueError(
                f"The default prior calls inverse_link, which failed ({error}). Assign what it "
                "needs before calling Regression.__init__, or state prior_var."
            ) from error

    def _information_of_a_row(self) -> float:
        """Roughly the curvature of a row's log likelihood in z. It only sets scales."""
        return 1.0

    def _with_default_prior(self) -> Self:
        return self.with_prior(resolve_prior(self.prior.labels, self.prior.basis))

    def _fitted_log_likelihood(self) -> float:
        """The log likelihood at the centre of the posterior, or NaN if that is not known."""
        return np.nan

    def _take_data(self, X: Table | CodedTable, y: ArrayLike, intercept: bool) -> pd.Series:
        """Check and keep the features. Return the outcomes, still to be read."""
        table = X.table if isinstance(X, CodedTable) else cells.as_frame("X", X)
        outcomes = cells.as_column("y", y)
        require_paired(len(table), len(outcomes), X, y)
        coding = X.coding if isinstance(X, CodedTable) else Coding.learn(table, bool(intercept))
        self.assign(coding=coding, table=coding.table(table), target=str(outcomes.name))
        self.assign(preparation=steps_of(y))
        return outcomes

    def _choose_basis(self) -> tuple[tuple[str, ...], Basis]:
        intercept = self.coding.intercept
        labels = ("intercept",) * intercept + tuple(self.coding.names)
        if not labels:
            raise ValueError("The model has no weights. Give a feature or keep the intercept.")
        if len(set(labels)) < len(labels):
            raise ValueError(f"Two weights would share a name in {listed(labels)}. Rename one.")
        require_design_fits(len(self.table), len(labels))
        return labels, ColumnBasis(*center_and_scale(self._features, intercept), intercept)

    @cached_property
    def _features(self) -> np.ndarray:
        return self.coding.encode(self.table)

    def _encode(self, X: Table) -> np.ndarray:
        features = self.coding.encode(self.coding.table(X))
        if not len(features):
            raise ValueError("There are no rows to predict at.")
        return features

    @cached_property
    def _triangle(self) -> np.ndarray:
        """R of the QR of [B | y]. It holds all that a sum of squares needs from the rows."""
        size = self.prior.basis.size + 1
        triangle = np.zeros((size, size))
        for rows in batches(len(self.y), cells_each=size):
            design = self.prior.basis.standardised(self._features[rows])
            block = np.column_stack([design, self.y[rows]])
            triangle = np.linalg.qr(np.vstack([block, triangle]), mode="r")
        return triangle

    def _collinear_labels(self) -> list[str]:
        design = self._triangle[:-1, :-1]
        lengths = np.linalg.norm(design, axis=0)
        _, singular, directions = np.linalg.svd(design / np.where(lengths > 0, lengths, 1.0))
        involved = np.abs(directions[singular < _COLLINEAR]).sum(axis=0) > 1e-6
        return [label for label, is_in in zip(self.prior.labels, involved, strict=True) if is_in]
