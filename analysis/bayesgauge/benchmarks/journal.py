"""The folder in which a benchmark keeps each finished run, so that it can be resumed.

A run is reused only for the same sampler and settings. No file is changed once it is written, so
the runs of other samplers and settings stay.
"""

from __future__ import annotations

import hashlib
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from bayesgauge.benchmarks.identity import Identity, is_same
from bayesgauge.benchmarks.isolation import past_the_limit
from bayesgauge.benchmarks.scoring import Scored
from bayesgauge.benchmarks.timing import Job, Timed
from bayesgauge.checks.matching import reference_for
from bayesgauge.references.reference import Reference
from bayesgauge.support import netcdf, outputs
from bayesgauge.support.netcdf import Facts
from bayesgauge.targets.adapters import density_for_references
from bayesgauge_models.base import Model
from bayesgauge_models.core.snapshot import Snapshot, stored_name

_POINTS_COMPARED = 3
_DRIFT = 0.05  # in sds: how far two releases may differ on the same posterior, or the same draws


@dataclass(frozen=True)
class Settings:
    # What the draws depend on.
    random_seed: int
    draws: int
    timeout: float | None
    sampler: Identity
    model: list[float]
    # What only their verdict depends on.
    tolerance: float
    parameters: list[str]
    reference: list[float]
    versions: dict[str, str]


class Journal:
    def __init__(self, folder: str | PathLike[str]) -> None:
        self._folder = Path(folder)
        if self._folder.is_file():
            raise ValueError(f"out must be a folder, but {folder} is a file.")
        self._folder.mkdir(parents=True, exist_ok=True)
        files = self._folder.glob("run-*.nc")
        self._newest_first = sorted(files, key=lambda path: -path.stat().st_mtime_ns)
        self._by_job: dict[str, list[Path]] = defaultdict(list)
        for path in self._newest_first:
            self._by_job[path.name.partition(".")[0]].append(path)

    def earlier_seed(self) -> int | None:
        return next((_settings(path)["random_seed"] for path in self._newest_first), None)

    def earlier_draws(self, jobs: list[Job]) -> dict[str, int]:
        """Return the length of each method's latest run, for the methods that have any here."""
        own = {path: job.method for job in jobs for path in self._by_job[_stem(job)]}
        latest = {own[path]: path for path in reversed(self._newest_first) if path in own}
        return {method: _settings(path)["draws"] for method, path in latest.items()}

    def reference(self, name: str, model: Snapshot) -> Reference:
        """Return the one that is kept here for this problem, or compute it and keep it.

        A built-in model's takes no longer to compute than to read.
        """
        if isinstance(model, Model):
            return reference_for(model, None)
        path = self._folder / f"reference-{_file_name((name,))}.nc"
        if path.exists():
            with suppress(ValueError):  # it is of another model, or damaged
                return reference_for(model, outputs.load(path))
        reference_for(model, None).save(path)
        # Every run is then judged against the very same numbers, whenever it was done.
        return reference_for(model, outputs.load(path))

    def read(self, job: Job, now: Settings, judge: Callable[[Timed], Scored]) -> Scored | None:
        """Return the finished run, if there is one. A folder of another model is refused."""
        has_identified_runs = False
        for path in sorted(self._by_job[_stem(job)], key=lambda path: path.stem == _stem(job)):
            _, facts, tree = netcdf.read(path)
            earlier, row = facts["settings"], facts["row"]
            draws = netcdf.detached(tree["draws"]) if "draws" in tree.children else None
            stored = Scored(row, facts["curve"], draws)
            if not _is_same_model(earlier, now):
                raise self._of_another_model(job)
            if (earlier["random_seed"], earlier["draws"]) != (now.random_seed, now.draws):
                continue
            if "sampler" in earlier:
                has_identified_runs = True
                is_alike = earlier["timeout"] == now.timeout and not _has_moved(earlier, now)
                if is_alike and is_same(earlier["sampler"], now.sampler):
                    return stored if _is_judged_alike(earlier, now) else _rejudged(stored, judge)
            elif not has_identified_runs and _fits_the_limit(row, now.timeout):
                return self._adopt(job, now, earlier, stored, _rejudged(stored, judge))
        return None

    def write(self, job: Job, settings: Settings, scored: Scored) -> None:
        facts = {"job": job, "settings": asdict(settings), "row": scored.row, "curve": scored.curve}
        groups = {} if scored.draws is None else netcdf.from_tree("draws", scored.draws)
        path = self._folder / f"{_stem(job)}.{uuid.uuid4().hex[:8]}.nc"
        netcdf.write(path, "benchmark run", facts, groups)

    def _adopt(
        self, job: Job, now: Settings, earlier: Facts, stored: Scored, rejudged: Scored
    ) -> Scored:
        """Take a run that only names its sampler for one of today's sampler of that name.

        Its figures stand, unless today's tests find otherwise.
        """
        error, again = stored.row["worst_error"], rejudged.row["worst_error"]
        has_drifted = abs(again - error) > _DRIFT * max(1, error)
        # Format 1 does not identify the model, but draws of another would not score as they did.
        if has_drifted and "model" not in earlier:
            raise self._of_another_model(job)
        was = stored.row["verdict"], earlier["tolerance"]
        stands = was == (rejudged.row["verdict"], now.tolerance) and not has_drifted
        self.write(job, now, kept := stored if stands else rejudged)
        return kept

    def _of_another_model(self, job: Job) -> ValueError:
        return ValueError(
            f"{self._folder} holds a run of {job.method} on {job.problem} with a different model, "
            "and so a different posterior. Give this one another label, or use another folder."
        )


def fingerprint(model: Snapshot) -> list[float]:
    """Return numbers that tell this model from others: some points, and log g at them."""
    density = density_for_references(model)
    steps = np.random.default_rng(0).standard_normal((_POINTS_COMPARED, density.size))
    positions = density.start + steps
    return np.append(density.to_parameters(positions), density.values(positions)).tolist()


def outline(truth: Reference) -> list[float]:
    """Return each parameter's mean less one sd, and then plus one."""
    return np.concatenate([truth.mean - truth.sd, truth.mean + truth.sd]).tolist()


def _stem(job: Job) -> str:
    return f"run-{_file_name(job)}"


def _file_name(parts: tuple[object, ...]) -> str:
    # The digest keeps names apart that a file system would not: long ones, or A and a.
    digest = hashlib.sha256(repr(tuple(parts)).encode()).hexdigest()[:8]
    return f"{'-'.join(stored_name(part)[:40] for part in parts)}-{digest}"


def _settings(path: Path) -> Facts:
    return netcdf.read(path)[1]["settings"]


def _is_same_model(earlier: Facts, now: Settings) -> bool:
    if "model" in earlier:
        return _are_close(earlier["model"], now.model)
    low, high = np.split(np.array(now.reference), 2)
    sd, size = (high - low) / 2, np.abs(high + low) / 2  # which is all that format 1 has
    return _are_close(earlier["posterior"], [*sd, *(size + sd)], _DRIFT * np.tile(sd, 2))


def _has_moved(earlier: Facts, now: Settings) -> bool:
    """Whether the truth is another. So may the model be, where its fingerprint does not reach."""
    low, high = np.split(np.array(now.reference), 2)
    is_close = _are_close(earlier["reference"], now.reference, _DRIFT * np.tile(high - low, 2) / 2)
    return earlier["parameters"] == now.parameters and not is_close


def _is_judged_alike(earlier: Facts, now: Settings) -> bool:
    names = ("tolerance", "parameters", "reference", "versions")
    return all(earlier[name] == getattr(now, name) for name in names)


def _are_close(earlier: list[float], now: list[float], room: np.ndarray | float = 0.0) -> bool:
    room = np.nan_to_num(room, posinf=0)
    return len(earlier) == len(now) and np.allclose(earlier, now, 1e-6, room, equal_nan=True)


def _fits_the_limit(row: Facts, timeout: float | None) -> bool:
    """Whether a run that did not record its time limit would have ended the same under this."""
    if row["verdict"] == "timeout":
        return timeout is not None and row["message"] == past_the_limit(timeout)
    return timeout is None or not row["seconds"] > timeout


def _rejudged(stored: Scored, judge: Callable[[Timed], Scored]) -> Scored:
    if stored.draws is None:
        return stored
    return judge(Timed(stored.draws, stored.row["seconds"], stored.row["compile_seconds"]))
