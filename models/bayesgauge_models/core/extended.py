"""Arrays of 200-digit numbers, for the few small products that cancel badly in float64.

Changing between raw powers of a year and powers of a centred year loses 30 digits by degree 8.
"""

import decimal
from contextlib import AbstractContextManager

import numpy as np

# Above this many weights the cubic cost shows, and the models that large are not polynomials.
MAX_EXTENDED_WEIGHTS = 32

_to_decimal = np.frompyfunc(decimal.Decimal, 1, 1)


def extended_precision() -> AbstractContextManager[decimal.Context]:
    """Arithmetic on the results of ``extend`` must happen inside this context."""
    return decimal.localcontext(decimal.Context(prec=200))


def extend(values: np.ndarray, weights: int = 0) -> np.ndarray:
    """Return ``values`` exactly, as Decimals, unless the model has too many ``weights``."""
    values = np.asarray(values, dtype=float)
    if weights > MAX_EXTENDED_WEIGHTS:
        return values
    return np.asarray(_to_decimal(values.astype(object)))


def rounded(values: np.ndarray) -> np.ndarray:
    return np.asarray(values, dtype=float)
