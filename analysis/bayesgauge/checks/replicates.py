"""One replicate of simulation-based calibration: simulate, fit, rank."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesgauge.draws import read_draws
from bayesgauge.methods.registry import Method
from bayesgauge.methods.runs import Run
from bayesgauge.targets.target import Target
from bayesgauge_models.components.frame import EPSILON
from bayesgauge_models.core.arguments import derive_seed
from bayesgauge_models.core.capabilities import CanSimulate
from bayesgauge_models.core.layout import INDEPENDENT_CHAINS

RANK_DRAWS = 127
# Ranks among correlated draws pile up at the ends, just as those of a too narrow method do.
_MIN_ESS = 1.5 * RANK_DRAWS
_LENGTHS = (1, 4, 16)  # multiples of the draws asked for, tried in turn


@dataclass(frozen=True, eq=False)
class Replicate:
    ranks: np.ndarray  # of each parameter, and last of the log likelihood
    mixed: bool


def run_replicate(model: CanSimulate, method: Method, length: int, seed: int) -> Replicate:
    rng = np.random.default_rng(seed)
    true_theta, simulated = model.replicate(rng)
    target = Target(simulated)
    for multiple in _LENGTHS:
        run_seed = derive_seed(seed, multiple)
        run = Run.of(target.density, multiple * length, INDEPENDENT_CHAINS, run_seed, cores=1)
        own = [*model.layout.columns, *model.derived.names]
        draws = read_draws(method(target, run), model.layout, own)
        draws.require_unweighted("sbc")
        theta = draws.flat
        if not np.isfinite(theta).all():
            raise ValueError("The draws hold NaN or infinite values.")
        standard = draws.standardised(theta)
        if mixed := draws.effective_sizes(np.hstack([standard, standard**2]))[0].min() >= _MIN_ESS:
            break

    spaced = np.linspace(0, len(theta) - 1, RANK_DRAWS).round().astype(int)
    points = np.vstack([true_theta, theta[spaced]])
    log_likelihood = sum(terms.sum(axis=1) for terms in simulated.pointwise_log_likelihood(points))
    true, *drawn = np.column_stack([points, log_likelihood])
    # Ties, which a constant has with all its draws, are broken at random. So is a NaN's place.
    is_tied = np.isclose(drawn, true, rtol=8 * EPSILON, atol=0) | np.isnan(drawn + true)
    below = ((drawn < true) & ~is_tied).sum(axis=0)
    return Replicate(below + rng.integers(is_tied.sum(axis=0) + 1), bool(mixed))
