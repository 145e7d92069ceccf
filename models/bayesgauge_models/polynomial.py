"""Regression on the powers of one feature."""

from __future__ import annotations

from functools import partial
from typing import NoReturn, Self

import pandas as pd
from numpy.typing import ArrayLike

from bayesgauge_models.components.basis import Basis, PowerBasis, center_and_scale
from bayesgauge_models.components.noise import InverseGamma
from bayesgauge_models.core.arguments import Table, whole_number
from bayesgauge_models.core.limits import MAX_DEGREE, require_design_fits
from bayesgauge_models.core.snapshot import Record
from bayesgauge_models.linear import LinearRegression
from bayesgauge_models.records import regression_record, restore_regression
from bayesgauge_models.tables import columns as cells


class PolynomialRegression(LinearRegression):
    """y ~ N(w₀ + w₁x + ... + w_degree x^degree, noise_var), for x and y of shape (rows,).

    The weights are those of raw x, in ascending powers. The priors are as in
    ``LinearRegression``; the default one is on the powers of standardised x.

    >>> cars = bg.example_data("cars").dropna()
    >>> bg.PolynomialRegression(cars["horsepower"], cars["mpg"], degree=2).names
    ['w[intercept]', 'w[horsepower]', 'w[horsepower^2]', 'noise_var']
    """

    degree: int

    def __init__(
        self,
        x: Table,
        y: ArrayLike,
        degree: int,
        *,
        noise_var: float | InverseGamma | None = None,
        prior_var: ArrayLike | None = None,
        relative_prior_var: ArrayLike | None = None,
        prior_mean: ArrayLike | None = None,
        prior_scale: float | None = None,
    ) -> None:
        degree = whole_number("degree", degree, minimum=0)
        if degree > MAX_DEGREE:
            raise ValueError(f"degree {degree} is over the limit of {MAX_DEGREE}. Use a lower one.")
        column = cells.as_column("x", x)
        require_design_fits(len(column), degree + 1)
        numeric = pd.Series(cells.numbers(column), column.index, name=column.name)
        self.assign(degree=degree)
        super().__init__(
            numeric if isinstance(x, pd.Series | pd.DataFrame) else {column.name: numeric},
            y,
            noise_var=noise_var,
            prior_var=prior_var,
            relative_prior_var=relative_prior_var,
            prior_mean=prior_mean,
            prior_scale=prior_scale,
        )

    @classmethod
    def from_formula(cls, formula: str, data: Table, **options: object) -> NoReturn:
        """Not available: write the powers in a formula for ``LinearRegression`` instead."""
        raise ValueError(
            "A polynomial has one feature and takes no formula. Use from_frame, or "
            "LinearRegression.from_formula('y ~ x + I(x**2)', data)."
        )

    def __str__(self) -> str:
        return self._sentence(f"Degree-{self.degree} polynomial regression")

    def record(self) -> Record:
        return regression_record(self, "polynomial")

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Undo ``record``."""
        degree = record.groups["prior_parameters"].sizes["coef"] - 1
        build = partial(cls, degree=degree, noise_var=1.0)
        return restore_regression(lambda X, y, **prior: build(X.table, y, **prior), record)

    def _choose_basis(self) -> tuple[tuple[str, ...], Basis]:
        [name] = self.coding.columns
        powers = [name if power == 1 else f"{name}^{power}" for power in range(1, self.degree + 1)]
        basis = PowerBasis(*center_and_scale(self._features, centered=True), self.degree)
        return ("intercept", *powers), basis
