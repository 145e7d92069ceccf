"""What was done to a table on its way to a model, as sentences for the results to repeat.

They travel in pandas' ``attrs``, which a table hands on to its rows and columns.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayesgauge_models.tables import columns as cells

_NAMED = 12


def steps_of(data: object) -> tuple[str, ...]:
    return getattr(data, "attrs", {}).get(cells.PREPARATION, ())


def mean_and_sd(values: np.ndarray) -> str:
    """The mean gets more digits where it is many sds from zero, as a date or a latitude is."""
    mean, sd = values.mean(), values.std()
    digits = 5 + int(np.log10(max(abs(mean) / sd, 1)))
    return f"mean {mean:.{digits}g}, sd {sd:.5g}"


def with_standardised(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Give those columns a mean of 0 and an sd of 1, unless they are categories or constant."""
    table, scales = table.copy(), []
    for name in names:
        if not cells.is_category(table[name]):
            table[name] = values = cells.numbers(table[name])
            if np.ptp(values):
                mean, sd = values.mean(), values.std()
                table[name] = (values - mean) / sd
                scales.append(f"{name} ({mean_and_sd(values)})")
    if len(scales) > _NAMED:
        scales[_NAMED:] = [f"and {len(scales) - _NAMED} more"]
    if scales:
        step = (
            f"Standardised to mean 0 and sd 1: {', '.join(scales)}. Weights, priors and plots are "
            "for the standardised values. Each sd divides by n."
        )
        table.attrs[cells.PREPARATION] = (*steps_of(table), step)
    return table
