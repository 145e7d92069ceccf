"""Progress bars, which appear in a terminal or a notebook, and never in a log or a pipe."""

import sys
from collections.abc import Iterable
from functools import partial

from tqdm import tqdm

_PATIENCE = 2.0  # seconds: quicker work shows nothing


def progress_bar(
    description: str,
    is_wanted: bool,
    unit: str = "evaluations",
    total: int | None = None,
    items: Iterable[object] | None = None,
) -> tqdm:
    # A notebook's output is no terminal, but somebody is watching it.
    is_in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    is_seen = is_in_notebook or bool(sys.stderr and sys.stderr.isatty())
    # Naming ``disable`` only to set it leaves tqdm's own switch, TQDM_DISABLE, working.
    bar = tqdm if is_wanted and is_seen else partial(tqdm, disable=True)
    return bar(
        items,
        description,
        total,
        unit=f" {unit}",
        unit_scale=total is None,
        delay=_PATIENCE,
        leave=False,
    )
