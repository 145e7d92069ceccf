"""The folder in which a benchmark keeps each finished run, so that it can be resumed."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path

import numpy as np
import xarray as xr

from bayesgauge import netcdf
from bayesgauge.benchmarks.scoring import Scored
from bayesgauge.benchmarks.timing import Job
from bayesgauge.references.reference import Reference
from bayesgauge.targets.adapters import density_for_references
from bayesgauge_models.snapshot import Snapshot, stored_name

type Settings = Mapping[str, float | list[float] | list[str]]

_POINTS_COMPARED = 3
_DRIFT_IN_ERROR = 0.05  # in sds: how far two releases may differ on the same draws


class Journal:
    def __init__(self, folder: str | PathLike[str]) -> None:
        self._folder = Path(folder)
        if self._folder.is_file():
            raise ValueError(f"out must be a folder, but {folder} is a file.")
        self._folder.mkdir(parents=True, exist_ok=True)

    def earlier_seed(self) -> int | None:
        path = next(self._folder.glob("run-*.nc"), None)
        return None if path is None else netcdf.read(path)[1]["settings"]["random_seed"]

    def earlier_draws(self, jobs: list[Job]) -> dict[str, int]:
        """Return the length of each method's runs, for the methods that have any here."""
        paths = {job.method: path for job in jobs if (path := self._path(job)).exists()}
        return {name: netcdf.read(path)[1]["settings"]["draws"] for name, path in paths.items()}

    def read(
        self, job: Job, settings: Settings, worst_error: Callable[[xr.DataTree], float]
    ) -> Scored | None:
        """Return the finished run, if there is one. One made with other settings is refused."""
        if not self._path(job).exists():
            return None
        _, facts, tree = netcdf.read(self._path(job))
        earlier, error = facts["settings"], facts["row"]["worst_error"]
        draws = netcdf.detached(tree["draws"]) if "draws" in tree.children else None
        changed = [n for n in settings if n in earlier and not _is_same(earlier[n], settings[n])]
        # Format 1 does not identify the model, but draws of another would not score as they did.
        if not changed and "model" not in earlier and draws and np.isfinite(error):
            drift = abs(worst_error(draws) - error)
            changed = ["model"] if not drift <= _DRIFT_IN_ERROR * max(1, error) else []
        if changed:
            raise ValueError(
                f"{self._folder} holds a run of {job.method} on {job.problem} with a different "
                f"{changed[0]}. Use the same settings, or another folder."
            )
        return Scored(facts["row"], facts["curve"], draws)

    def write(self, job: Job, settings: Settings, scored: Scored) -> None:
        facts = {"job": job, "settings": settings, "row": scored.row, "curve": scored.curve}
        groups = {} if scored.draws is None else netcdf.from_tree("draws", scored.draws)
        netcdf.write(self._path(job), "benchmark run", facts, groups)

    def _path(self, job: Job) -> Path:
        # The digest keeps names apart that a file system would not: long ones, or A and a.
        digest = hashlib.sha256(repr(tuple(job)).encode()).hexdigest()[:8]
        readable = "-".join(stored_name(part)[:40] for part in job)
        return self._folder / f"run-{readable}-{digest}.nc"


def fingerprint(model: Snapshot, truth: Reference) -> Settings:
    """Return numbers that tell this problem from others: its truth, and some values of log g."""
    density = density_for_references(model)
    steps = np.random.default_rng(0).standard_normal((_POINTS_COMPARED, density.size))
    positions = density.start + steps
    return {
        "posterior": [*truth.sd.tolist(), *(abs(truth.mean) + truth.sd).tolist()],
        "list of parameters": truth.names,
        "model": np.append(density.to_parameters(positions), density.values(positions)).tolist(),
        "reference": np.concatenate([truth.mean - truth.sd, truth.mean + truth.sd]).tolist(),
    }


def _is_same(earlier: object, now: float | list[float] | list[str]) -> bool:
    if earlier == now or not isinstance(now, list) or isinstance(now[0], str):
        return earlier == now
    old = np.asarray(earlier)
    return old.shape == (len(now),) and np.allclose(old, now, 1e-6, 0, equal_nan=True)
