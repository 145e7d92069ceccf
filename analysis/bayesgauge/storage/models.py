"""Built-in models as data and a resolved prior. Any other is code, so it loads as its text."""

from __future__ import annotations

from collections.abc import Callable

import xarray as xr

from bayesgauge.support.netcdf import Facts, Groups
from bayesgauge_models.base import Model
from bayesgauge_models.coin import BetaBinomial
from bayesgauge_models.core.snapshot import Record
from bayesgauge_models.linear import LinearRegression
from bayesgauge_models.logistic import LogisticRegression
from bayesgauge_models.polynomial import PolynomialRegression

# These keys are part of the file format, whatever the classes come to be called.
_READERS: dict[str, Callable[[Record], Model]] = {
    "coin": BetaBinomial.from_record,
    "linear": LinearRegression.from_record,
    "logistic": LogisticRegression.from_record,
    "polynomial": PolynomialRegression.from_record,
}
_GROUPS = ("observed_data", "constant_data", "prior_parameters")


def store_model(record: Record, prefix: str) -> tuple[Facts, Groups]:
    return record.facts, {f"{prefix}/{name}": group for name, group in record.groups.items()}


class StoredModel:
    """``snapshot`` is None for a model that was code, and ``source`` is then its description."""

    def __init__(self, facts: Facts, group: xr.DataTree | xr.DataArray) -> None:
        stored = {name: group[name].to_dataset() for name in _GROUPS if name in group}
        self._record = Record(facts, stored)
        self.snapshot = None if "text" in facts else _READERS[facts["type"]](self._record)
        self.source = self.snapshot or facts["text"]

    def record(self) -> Record:
        return self._record
