"""Checks of single arguments. Every message names the argument and its value."""

import difflib
import hashlib
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

type Seed = int | np.random.Generator | None
type Table = ArrayLike | pd.DataFrame | xr.Dataset | Mapping[str, ArrayLike]


def positive(name: str, value: object) -> float:
    if not _is_number(value) or not 0 < value < np.inf:
        raise ValueError(f"{name} must be a positive, finite number; got {value!r}.")
    return float(value)


def non_negative(name: str, value: object) -> float:
    if not _is_number(value) or not 0 <= value < np.inf:
        raise ValueError(f"{name} must be a finite number, zero or more; got {value!r}.")
    return float(value)


def fraction(name: str, value: object) -> float:
    if not _is_number(value) or not 0 < value < 1:
        raise ValueError(f"{name} must be a number between 0 and 1; got {value!r}.")
    return float(value)


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    if not _is_number(value) or not minimum <= value < np.inf or value != int(value):
        raise ValueError(f"{name} must be a whole number, {minimum} or more; got {value!r}.")
    return int(value)


def finite_array(name: str, value: object) -> np.ndarray:
    """Return a read-only float copy of ``value``."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers; got {value!r}.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite; it holds {array[~np.isfinite(array)][0]}.")
    return read_only(array)


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def one_of[T: str](name: str, value: T, choices: Iterable[T]) -> T:
    """Return ``value`` if it is among ``choices``, else raise with the nearest of them."""
    choices = list(choices)
    if value in choices:
        return choices[choices.index(value)]
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(value).casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    raise ValueError(f"There is no {name} {value!r}.{hint} The choices are {listed(choices)}.")


def listed(items: Iterable[object], most: int = 12) -> str:
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def resolve_seed(random_seed: Seed) -> int:
    """Return an integer that can be recorded and used again. A generator is advanced."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**31))
    return whole_number("random_seed", random_seed, minimum=0)


def _is_number(value: object) -> TypeGuard[float]:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    return isinstance(value, Real) and not isinstance(value, bool)


def derive_seed(seed: int, *labels: object) -> int:
    """Return a seed for one part of a job, which does not depend on what other parts there are."""
    return int.from_bytes(hashlib.sha256(repr((seed, *labels)).encode()).digest()[:4]) >> 1
