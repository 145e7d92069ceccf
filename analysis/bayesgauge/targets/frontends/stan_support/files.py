"""A program and its data as text, from files or from a mapping."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from bayesgauge.support.extras import require_extra
from bayesgauge_models.core.limits import MAX_FILE_BYTES, require_at_most

type File = str | os.PathLike[str]


def read_text(path: Path) -> str:
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    require_at_most("bytes", path.stat().st_size, MAX_FILE_BYTES, "Use fewer data.")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def as_json(data: Mapping[str, object] | File | None) -> str:
    if data is None or isinstance(data, Mapping):
        try:
            return str(require_extra("stanio", "stan").dump_stan_json(data or {}))
        except (TypeError, ValueError) as error:
            raise ValueError(f"data must hold numbers and arrays of them: {error}") from None
    if not isinstance(data, str | os.PathLike):
        raise ValueError(f"data must be a mapping or a JSON file; got {type(data).__name__}.")
    try:
        json.loads(text := read_text(Path(data)))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{data} is not JSON ({error}). In R, write it with cmdstanr::write_stan_json."
        ) from None
    return text
