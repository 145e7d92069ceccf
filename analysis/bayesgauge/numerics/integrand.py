"""The integral that every numerical rule estimates: of g, and of its first two moments.

Work is planned in *nominal* time: that of one core of the machine of docs/benchmarks.md, counted
from the evaluations made. So plans, and the results, are the same on every machine.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesgauge.numerics.moments import Moments
from bayesgauge.support.budget import current_budget
from bayesgauge.support.threads import map_on_threads
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.batches import batch_size

# Time counts as memory at this rate, so that a batch ends soon enough to notice an interrupt.
NANOSECONDS_A_CELL = 200


@dataclass(frozen=True, eq=False)
class Integrand:
    """g in coordinates x where the posterior is roughly standard normal.

    ``evaluate`` takes (points, size) and returns log g and ``scaled``, a well-scaled affine
    image of the parameters. Moments are summed in those, and mapped by ``to_parameters``.
    """

    size: int
    evaluate: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    to_parameters: Affine
    cost: float  # nominal nanoseconds a point
    is_smooth: bool = False  # whether g is known to have no jumps
    has_scaled_x: bool = False  # whether ``scaled`` is x itself

    @property
    def point_seconds(self) -> float:
        return self.cost / 1e9

    @property
    def points_at_once(self) -> int:
        """A power of two, as Sobol sequences need."""
        fitting = max(64, batch_size(max(self.size / 2, self.cost / NANOSECONDS_A_CELL)))
        return int(2 ** np.floor(np.log2(fitting)))

    def integrate(self, nodes: np.ndarray, log_weights: np.ndarray) -> Moments:
        """Apply the rule Σ weight x g(node)."""

        def part(start: int) -> Moments:
            block = slice(start, start + self.points_at_once)
            log_g, scaled = self.evaluate(nodes[block])
            return Moments.of(scaled, log_g + log_weights[block])

        parts = map_on_threads(part, range(0, len(nodes), self.points_at_once))
        current_budget().spend(len(nodes))
        return Moments.merge(parts)
