"""Records of arrays that are indexed together, as the columns of a table are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

type Index = np.ndarray | slice | list[int]


class Rows:
    """A base for dataclasses whose fields, but for the ``common`` ones, share a first axis."""

    common: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = {}
        for name, first in parts[0]._columns.items():
            join = first.joined if isinstance(first, Rows) else np.concatenate
            columns[name] = join([getattr(part, name) for part in parts])
        return cls(**vars(parts[0]) | columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getitem__(self, rows: Index) -> Self:
        chosen = {name: column[rows] for name, column in self._columns.items()}
        return type(self)(**vars(self) | chosen)

    def __setitem__(self, rows: Index, new: Self) -> None:
        for name, column in self._columns.items():
            column[rows] = getattr(new, name)

    @property
    def _columns(self) -> dict[str, np.ndarray]:
        return {name: each for name, each in vars(self).items() if name not in self.common}
