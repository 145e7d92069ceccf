"""What a model's parameters predict at some rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.distributions import Frozen


@dataclass(frozen=True, eq=False)
class Predictor:
    """The *curve*, which is the mean outcome at each row, is ``inverse_link(linear(v))``.

    v are the weights in well-scaled coordinates, so that nothing is lost to cancellation.
    """

    to_weights: Affine  # v -> the weights, which are the first parameters
    linear: Affine  # v -> the linear predictor of each row
    inverse_link: Callable[[np.ndarray], np.ndarray]  # increasing
    # From the curve and the parameters to a new outcome. None if the curve is a probability.
    outcome: Callable[[np.ndarray, np.ndarray], Frozen] | None = None
    plug_in: np.ndarray | None = None  # the curve at the MAP, where that is not its mean

    def __len__(self) -> int:
        return len(self.linear.offset)

    def __getitem__(self, rows: slice | np.ndarray) -> Predictor:
        return replace(self, linear=self.linear.rows(rows), plug_in=None)

    def coordinates(self, theta: np.ndarray) -> np.ndarray:
        """Return v for (points, parameters)."""
        return self.to_weights.inverse(theta[:, : len(self.to_weights.offset)])

    def curve(self, theta: np.ndarray) -> np.ndarray:
        """Return (points, rows) for (points, parameters)."""
        return self.inverse_link(self.linear(self.coordinates(theta)))
