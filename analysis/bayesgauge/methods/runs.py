"""What the methods share: their settings, progress bar and result."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr
from tqdm import tqdm

from bayesgauge import __version__
from bayesgauge.support.progress import progress_bar
from bayesgauge.support.threads import available_cores
from bayesgauge.targets.density import Density
from bayesgauge_models.core.arguments import Seed, resolve_seed, whole_number
from bayesgauge_models.core.capabilities import HasGuards
from bayesgauge_models.core.limits import require_draws_fit


@dataclass(frozen=True)
class Run:
    draws: int
    chains: int
    seed: int
    cores: int
    progressbar: bool

    @classmethod
    def of(
        cls,
        density: Density,
        draws: int,
        chains: int,
        random_seed: Seed,
        cores: int | None = None,
        progressbar: bool = False,
    ) -> Run:
        draws, chains = whole_number("draws", draws), whole_number("chains", chains)
        require_draws_fit(draws, chains, density.model.layout.size)
        if isinstance(density.model, HasGuards):
            density.model.require_drawable()
        cores = available_cores() if cores is None else whole_number("cores", cores)
        return cls(draws, chains, resolve_seed(random_seed), min(cores, chains), progressbar)

    def warm_up_length(self, tune: int, size: int) -> int:
        tune = whole_number("tune", tune, minimum=0)
        require_draws_fit(tune, self.chains, size)
        return tune

    def progress(self, name: str, total: int) -> tqdm:
        return progress_bar(name, self.progressbar, "draws", total)

    def tree(
        self,
        density: Density,
        positions: np.ndarray,
        stats: dict[str, np.ndarray] | None = None,
        **attrs: float,
    ) -> xr.DataTree:
        """Label positions (chain, draw, size), and record how they were made."""
        posterior = density.model.layout.to_dataset(density.to_parameters(positions))
        posterior.attrs = {
            "inference_library": "bayesgauge",
            "inference_library_version": __version__,
            "random_seed": self.seed if self.seed < 2**63 else str(self.seed),
            **attrs,
        }
        groups = {"posterior": posterior}
        if stats:
            groups["sample_stats"] = xr.Dataset(
                {name: (("chain", "draw"), values) for name, values in stats.items()},
                coords={dim: posterior[dim] for dim in ("chain", "draw")},
            )
        return xr.DataTree.from_dict(groups)


def shared_cost(
    seconds: float, warm_up: int, sampling: int, are_gradients: bool
) -> dict[str, float]:
    """Return a run's attributes of cost, sharing its time between its two phases by their calls."""
    calls = warm_up + sampling
    return {
        "warmup_seconds": seconds * warm_up / calls,
        "sampling_seconds": seconds * sampling / calls,
        "density_calls": 0 if are_gradients else calls,
        "gradient_calls": calls if are_gradients else 0,
        "warmup_calls": warm_up,
    }
