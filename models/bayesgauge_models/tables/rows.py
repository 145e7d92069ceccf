"""Taking features and outcomes from a table, and pairing their rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.limits import require_design_fits
from bayesgauge_models.tables import columns as cells
from bayesgauge_models.tables.coding import Coding


@dataclass(frozen=True, eq=False)
class CodedTable:
    """Features that arrive with their coding already chosen, as those of a formula do."""

    table: pd.DataFrame
    coding: Coding


def split(
    data: cells.Table, target: str, features: Sequence[str] | None, options: dict[str, Any]
) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
    """Return the complete rows' features and target, and the options with their ``trials``."""
    table, trials = cells.as_frame("data", data), options.get("trials")
    outcomes = [target, trials] if isinstance(trials, str) else [target]
    if features is None:
        features = [column for column in table.columns if column not in outcomes]
    features = [features] if isinstance(features, str) else list(features)
    if target in features:
        raise ValueError(f"{target!r} is the target, so it cannot be a feature too.")
    if len(set(features)) < len(features):
        raise ValueError(f"A feature is named twice in {listed(features)}.")
    require_design_fits(len(table), len(features))
    table = cells.complete_rows(cells.select(table, dict.fromkeys([*outcomes, *features])))
    if isinstance(trials, str):
        options = options | {"trials": table[trials]}
    return cells.select(table, features), table[str(target)], options


def require_paired(features: int, outcomes: int, X: object, y: object) -> None:
    """Refuse other numbers of rows or, if both have an index, the same one in another order."""
    if features != outcomes:
        raise ValueError(f"X has {features:,} rows but y has {outcomes:,}.")
    if not outcomes:
        raise ValueError("There are no rows of data.")
    if not (isinstance(X, pd.Series | pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)):
        return
    if not X.index.equals(y.index) and set(X.index) == set(y.index):
        raise ValueError(
            "X and y have the same index in different orders. Use y.loc[X.index] to pair rows "
            "by label, or y.to_numpy() to pair them by position."
        )
