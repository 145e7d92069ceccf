"""What logistic, linear and polynomial regression share: features, weights and their prior."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesgauge_models.affine import Affine
from bayesgauge_models.arguments import listed, read_only
from bayesgauge_models.base import Model
from bayesgauge_models.basis import Basis, ColumnBasis, center_and_scale
from bayesgauge_models.frame import Frame
from bayesgauge_models.layout import Layout, Variable
from bayesgauge_models.limits import require_design_fits
from bayesgauge_models.prior import Prior
from bayesgauge_models.tables import columns as cells
from bayesgauge_models.tables.coding import Coding

_ROWS_AT_ONCE = 8192


class CodedTable:
    """Features that arrive with their coding already chosen, as those of a formula do."""

    def __init__(self, table: pd.DataFrame, coding: Coding) -> None:
        self.table, self.coding = table, coding


class Regression(Model):
    """A model whose outcomes depend on the weights ``w`` through Φw."""

    prior: Prior
    target: str
    y: np.ndarray
    _coding: Coding
    _table: pd.DataFrame

    @classmethod
    def from_frame(
        cls, data: Any, target: str, features: Sequence[str] | None = None, **options: Any
    ) -> Self:
        """Build the model from named columns: by default, every column but the target.

        Text and categorical columns become 0/1 columns. Rows with a missing value are dropped,
        with a warning. ``options`` go to the constructor; ``trials`` may name a column.

        >>> cars = bg.example_data("cars").dropna()
        >>> bg.LinearRegression.from_frame(cars, "mpg", ["origin"]).names
        ['w[intercept]', 'w[origin=Japan]', 'w[origin=USA]', 'noise_var']
        """
        table = cells.as_frame("data", data)
        if features is None:
            outcomes = _outcome_columns(target, options)
            features = [column for column in table.columns if column not in outcomes]
        features = [features] if isinstance(features, str) else list(features)
        X, y, options = _split(table, target, features, options)
        return cls(X, y, **options)  # type: ignore[call-arg]

    @classmethod
    def from_formula(cls, formula: str, data: Any, **options: Any) -> Self:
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
        table = cells.as_frame("data", data)
        X, y, options = _split(table, parsed.target, parsed.features, options)
        coding = FormulaCoding.checked(formula, Coding.learn(X, parsed.intercept), X)
        return cls(CodedTable(X, coding), y, **options)  # type: ignore[call-arg]

    def design(self, X: Any = None) -> np.ndarray:
        """Return Φ, shape (rows, weights), in the user's units: by default for the fitted rows.

        >>> bg.PolynomialRegression([1, 2, 4], [0, 1, 1], degree=2).design([3])
        array([[1., 3., 9.]])
        """
        return self.prior.basis.raw(self._features if X is None else self._encode(X))

    def add_data(self, X: Any, y: Any) -> Self:
        """Return the model of the old rows and these together, with the prior unchanged.

        >>> len(bg.LinearRegression([1, 2, 4], [0, 1, 1]).add_data([5], [2]).y)
        4
        """
        table, outcomes = self._coding.table(X), self._read_outcomes(cells.as_column("y", y))
        _require_same_rows(len(table), len(outcomes))
        require_design_fits(len(self.y) + len(outcomes), self.prior.basis.size)
        return self._evolve(
            _table=pd.concat([self._table, table], ignore_index=True),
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

    @abstractmethod
    def _read_outcomes(self, column: pd.Series) -> np.ndarray: ...

    @abstractmethod
    def _with_default_prior(self) -> Self: ...

    @abstractmethod
    def _fitted_log_likelihood(self) -> float:
        """The log likelihood at the centre of the posterior."""

    @cached_property
    @abstractmethod
    def _frame(self) -> Frame: ...

    def _take_data(self, X: Any, y: Any, intercept: bool) -> pd.Series:
        """Check and keep the features. Return the outcomes, still to be read."""
        table = X.table if isinstance(X, CodedTable) else cells.as_frame("X", X)
        outcomes = cells.as_column("y", y)
        _require_same_rows(len(table), len(outcomes))
        if isinstance(y, pd.Series | pd.DataFrame) and isinstance(X, pd.Series | pd.DataFrame):
            _require_same_order(table.index, outcomes.index)
        coding = X.coding if isinstance(X, CodedTable) else Coding.learn(table, bool(intercept))
        self._assign(_coding=coding, _table=coding.table(table), target=str(outcomes.name))
        return outcomes

    def _column_basis(self) -> tuple[tuple[str, ...], Basis]:
        intercept = self._coding.intercept
        labels = ("intercept",) * intercept + tuple(self._coding.names)
        if not labels:
            raise ValueError("The model has no weights. Give a feature or keep the intercept.")
        if len(set(labels)) < len(labels):
            raise ValueError(f"Two weights would share a name in {listed(labels)}. Rename one.")
        require_design_fits(len(self._table), len(labels))
        return labels, ColumnBasis(*center_and_scale(self._features, intercept), intercept)

    @cached_property
    def _features(self) -> np.ndarray:
        return self._coding.encode(self._table)

    def _encode(self, X: Any) -> np.ndarray:
        features = self._coding.encode(self._coding.table(X))
        if not len(features):
            raise ValueError("There are no rows to predict at.")
        return features

    def _predictor(self, X: Any = None) -> Affine:
        """The map from the frame's v to Φw, for the rows of ``X`` or the fitted rows."""
        features = self._features if X is None else self._encode(X)
        return self._frame.standardised.projected(self.prior.basis.standardised(features))

    def _row_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The standardised design, a few rows at a time."""
        for start in range(0, len(self.y), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            yield rows, self.prior.basis.standardised(self._features[rows])

    @cached_property
    def _triangle(self) -> np.ndarray:
        """R of the QR of [B | y]. It holds all that a sum of squares needs from the rows."""
        size = self.prior.basis.size + 1
        triangle = np.zeros((size, size))
        for rows, design in self._row_blocks():
            block = np.column_stack([design, self.y[rows]])
            triangle = np.linalg.qr(np.vstack([block, triangle]), mode="r")
        return triangle

    def _collinear_labels(self) -> list[str]:
        design = self._triangle[:-1, :-1]
        lengths = np.linalg.norm(design, axis=0)
        _, singular, directions = np.linalg.svd(design / np.where(lengths > 0, lengths, 1.0))
        involved = np.abs(directions[singular < 1e-10]).sum(axis=0) > 1e-6
        return [label for label, is_in in zip(self.prior.labels, involved, strict=True) if is_in]

    @cached_property
    def _layout(self) -> Layout:
        weights = Variable("w", ("coef",), (self.prior.labels,))
        known_noise = self.prior.noise is None or isinstance(self.prior.noise, float)
        return Layout((weights,) if known_noise else (weights, Variable("noise_var")))

    def _require_drawable(self) -> None:
        self._frame.require_drawable()

    def _widened(self, factor: float) -> Self:
        return self._with_prior(self.prior.widened(factor))

    def _with_prior(self, prior: Prior) -> Self:
        """``prior`` must have the same basis, so that the rows need not be reduced again."""
        return self._evolve(prior=prior, _features=self._features, _triangle=self._triangle)

    def _prior_conflict(self) -> str | None:
        # Twice the log likelihood lost is at most about chi-squared, one degree to a weight,
        # under a prior that suits the data.
        size = self.prior.basis.size
        lost = self._with_default_prior()._fitted_log_likelihood() - self._fitted_log_likelihood()
        if 2 * lost <= size + np.sqrt(2 * size):
            return None
        return (
            f"The prior overrides the data: the log likelihood of the fit is {lost:.3g} lower "
            "than under the default prior. A stated prior applies to the raw weights, intercept "
            "included. Widen it, centre the features, or use the default."
        )

    def _describe(self, kind: str) -> str:
        features = ", ".join(self._coding.columns[:8]) or "nothing but an intercept"
        if len(self._coding.columns) > 8:
            features += f" and {len(self._coding.columns) - 8} more"
        return f"{kind} of {self.target} on {features} ({len(self.y):,} rows)"


def _outcome_columns(target: str, options: dict[str, Any]) -> list[str]:
    trials = options.get("trials")
    return [target, trials] if isinstance(trials, str) else [target]


def _split(
    table: pd.DataFrame, target: str, features: list[str], options: dict[str, Any]
) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
    if target in features:
        raise ValueError(f"{target!r} is the target, so it cannot be a feature too.")
    if len(set(features)) < len(features):
        raise ValueError(f"A feature is named twice in {listed(features)}.")
    require_design_fits(len(table), len(features))
    outcomes = _outcome_columns(target, options)
    table = cells.complete_rows(cells.select(table, dict.fromkeys([*outcomes, *features])))
    if len(outcomes) > 1:
        options = options | {"trials": table[outcomes[1]]}
    return cells.select(table, features), table[str(target)], options


def _require_same_rows(features: int, outcomes: int) -> None:
    if features != outcomes:
        raise ValueError(f"X has {features:,} rows but y has {outcomes:,}.")
    if not outcomes:
        raise ValueError("There are no rows of data.")


def _require_same_order(features: pd.Index, outcomes: pd.Index) -> None:
    if not features.equals(outcomes) and set(features) == set(outcomes):
        raise ValueError(
            "X and y have the same index in different orders. Use y.loc[X.index] to pair rows "
            "by label, or y.to_numpy() to pair them by position."
        )
