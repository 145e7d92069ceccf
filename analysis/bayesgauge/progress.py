"""Progress bars for work that turns out to be long."""

import sys

from tqdm import tqdm

_PATIENCE = 2.0  # seconds


def delayed_bar(description: str, is_wanted: bool) -> tqdm:
    """Return a bar that appears after two seconds in a terminal or notebook, never in a log."""
    is_seen = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    return tqdm(
        desc=description,
        unit=" evaluations",
        unit_scale=True,
        delay=_PATIENCE,
        leave=False,
        disable=not (is_wanted and is_seen),
    )
