"""The coding of feature columns as numbers, fixed at fitting and reused for prediction."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.limits import require_design_fits
from bayesgauge_models.tables import columns as cells


@dataclass(frozen=True)
class Coding:
    """Numbers stay as they are, and a category becomes one 0/1 column for each level.

    The first level is left out as the baseline, except for the first category of a model
    without an intercept.
    """

    columns: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]]
    intercept: bool

    @classmethod
    def learn(cls, table: pd.DataFrame, intercept: bool) -> Coding:
        require_design_fits(*table.shape)
        levels = {
            name: cells.levels_of(table[name]) for name in table if cells.is_category(table[name])
        }
        return cls(tuple(table.columns), levels, intercept)

    @property
    def names(self) -> list[str]:
        """The names of the coded columns, without the intercept."""
        names: list[str] = []
        for column in self.columns:
            if column in self.levels:
                names += [f"{column}={level}" for level in self._coded_levels(column)]
            else:
                names.append(column)
        return names

    def table(self, X: cells.Table) -> pd.DataFrame:
        """Return the columns the model needs, checked: by name if ``X`` has names."""
        width = len(self.columns)
        if isinstance(X, pd.Series) and set(self.columns) <= set(X.index):
            X = X.to_frame().T
        elif width > 1 and not isinstance(X, Mapping) and np.ndim(X) == 1:
            X = [list(X)]  # type: ignore[arg-type]
        table = cells.as_frame("X", X)
        # A model fitted to a bare array has only generated names, which X need not share.
        by_position = _is_unnamed(self.columns) and not set(self.columns) & set(table)
        if not cells.has_names(X) or by_position:
            if table.shape[1] != width:
                raise ValueError(
                    f"X has {table.shape[1]} columns, but the model has {width}: "
                    f"{listed(self.columns)}."
                )
            table = table.set_axis(list(self.columns), axis="columns")
        table = cells.select(table, self.columns)
        require_design_fits(len(table), len(self.names))
        checked = {
            name: cells.categories(table[name], self.levels[name])
            if name in self.levels
            else cells.numbers(table[name])
            for name in self.columns
        }
        return pd.DataFrame(checked, index=table.index)

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """Code what the method ``table`` returned, as an array of shape (rows, len(names))."""
        coded = [np.empty((len(table), 0))]
        for column in self.columns:
            if column in self.levels:
                coded += [table[column] == level for level in self._coded_levels(column)]
            else:
                coded.append(table[column].to_numpy())
        return np.column_stack(coded)

    @property
    def baselines(self) -> list[str]:
        """The levels that have no column, named as those that have one are."""
        return [
            f"{column}={levels[0]}"
            for column, levels in self.levels.items()
            if self._coded_levels(column) != levels
        ]

    def _coded_levels(self, column: str) -> tuple[str, ...]:
        has_baseline = self.intercept or column != next(iter(self.levels))
        return self.levels[column][has_baseline:]


def _is_unnamed(columns: tuple[str, ...]) -> bool:
    return bool(columns) and list(columns) in (
        ["x"],
        [f"x{index + 1}" for index in range(len(columns))],
    )
