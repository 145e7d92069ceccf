"""A binary target: its two classes and which counts as 1, or the trials of its counts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesgauge_models.core.arguments import listed, read_only
from bayesgauge_models.tables.columns import as_column, numbers, require_complete, text

# (negative, positive) pairs, from which a target with one class takes the other.
_USUAL_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))


@dataclass(frozen=True)
class Classes:
    negative: str
    positive: str

    @classmethod
    def learn(cls, target: pd.Series, positive: object = None) -> Classes:
        """Unless told, take the larger number, or the word later in the alphabet, as positive."""
        require_complete(target)
        spellings = {_key(label): label for label in reversed(_labels(target.drop_duplicates()))}
        if len(spellings) > 2:
            raise ValueError(_too_many_classes(target, list(spellings.values())))
        keys = sorted(spellings, key=_number if all(map(_is_number, spellings)) else str)
        if len(keys) == 1:
            keys = list(_complete_pair(target, keys[0], positive))
        if positive is not None:
            chosen = _key(str(positive))
            if chosen not in keys:
                raise ValueError(
                    f"positive={positive!r} is not a class of {target.name!r}, "
                    f"which has {listed(spellings.values())}."
                )
            keys.sort(key=lambda key: key == chosen)
        return cls(*(spellings.get(key, key) for key in keys))

    def encode(self, target: pd.Series) -> np.ndarray:
        require_complete(target)
        codes, distinct = pd.factorize(target)
        keys = [_key(label) for label in _labels(pd.Series(distinct))]
        if unknown := set(keys) - {_key(self.negative), _key(self.positive)}:
            raise ValueError(
                f"{target.name!r} has {listed(sorted(unknown))}, but the model's classes are "
                f"{self.negative!r} and {self.positive!r}."
            )
        return read_only(np.array([key == _key(self.positive) for key in keys], float)[codes])


def read_trials(trials: ArrayLike, successes: np.ndarray) -> np.ndarray:
    counts = numbers(as_column("trials", trials))
    if len(counts) not in (1, len(successes)):
        raise ValueError(f"trials has {len(counts):,} values but y has {len(successes):,}.")
    counts = np.broadcast_to(counts, successes.shape)
    bad = (counts < 1) | (successes < 0) | (successes > counts) | (counts % 1 + successes % 1 > 0)
    if bad.any():
        row = int(np.argmax(bad))
        raise ValueError(
            f"Observation {row + 1} has {successes[row]:g} successes in {counts[row]:g} trials. "
            "Both must be whole numbers, with at least one trial and 0 <= successes <= trials."
        )
    return counts


def _complete_pair(target: pd.Series, only: str, positive: object) -> tuple[str, str]:
    if positive is not None and _key(str(positive)) != only:
        return only, _key(str(positive))
    for pair in _USUAL_PAIRS:
        if only in pair:
            return pair
    if positive is None:
        raise ValueError(
            f"{target.name!r} has the one class {only!r}. Say which class is 1 with positive=."
        )
    return f"not {only}", only


def _too_many_classes(target: pd.Series, labels: list[str]) -> str:
    keys = text(target).map(_key)
    rarest = keys.value_counts().index[-1]
    return (
        f"The target {target.name!r} has {len(labels):,} classes ({listed(sorted(labels), 6)}), "
        f"but logistic regression needs two; the rarest, {rarest!r}, is first in row "
        f"{target.index[np.argmax(keys == rarest)]}. Keep two classes, give trials for counts, "
        "or use a linear model."
    )


def _labels(distinct: pd.Series) -> list[str]:
    return [_key(label) if _is_number(label) else label for label in text(distinct)]


def _key(label: str) -> str:
    return f"{_number(label) + 0:.15g}" if _is_number(label) else label.strip().casefold()


def _is_number(label: str) -> bool:
    return bool(np.isfinite(_number(label)))


def _number(label: str) -> float:
    return float(pd.to_numeric(label, errors="coerce"))
