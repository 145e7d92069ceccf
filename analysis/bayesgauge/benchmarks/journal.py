"""The folder in which a benchmark keeps each finished run, so that it can be resumed."""

from __future__ import annotations

import hashlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayesgauge.benchmarks.scoring import Scored
from bayesgauge.benchmarks.timing import Job
from bayesgauge.storage import netcdf


class Journal:
    def __init__(self, folder: str | PathLike[str]) -> None:
        self._folder = Path(folder)
        if self._folder.is_file():
            raise ValueError(f"out must be a folder, but {folder} is a file.")
        self._folder.mkdir(parents=True, exist_ok=True)

    def earlier_seed(self) -> int | None:
        path = next(self._folder.glob("run-*.nc"), None)
        return None if path is None else netcdf.read(path)[1]["settings"]["random_seed"]

    def read(self, job: Job, settings: dict[str, Any]) -> Scored | None:
        if not self._path(job).exists():
            return None
        _, facts, tree = netcdf.read(self._path(job))
        for name, value in settings.items():
            earlier = facts["settings"][name]
            if np.shape(earlier) != np.shape(value) or not np.allclose(
                earlier, value, 1e-6 * isinstance(value, list), 0
            ):
                raise ValueError(
                    f"{self._folder} holds a run of {job.method} on {job.problem} with a different "
                    f"{name}. Use the same settings, or another folder."
                )
        draws = netcdf.detached(tree["draws"]) if "draws" in tree.children else None
        return Scored(facts["row"], facts["curve"], draws)

    def write(self, job: Job, settings: dict[str, Any], scored: Scored) -> None:
        facts = {"job": job, "settings": settings, "row": scored.row, "curve": scored.curve}
        groups = {} if scored.draws is None else netcdf.from_tree("draws", scored.draws)
        netcdf.write(self._path(job), "benchmark run", facts, groups)

    def _path(self, job: Job) -> Path:
        # The digest keeps names apart that a file system would not: long ones, or A and a.
        digest = hashlib.sha256(repr(tuple(job)).encode()).hexdigest()[:8]
        readable = "-".join(netcdf.group_name(part)[:40] for part in job)
        return self._folder / f"run-{readable}-{digest}.nc"
