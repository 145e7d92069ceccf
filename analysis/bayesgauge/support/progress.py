"""Progress bars, which appear in a terminal or a notebook, and never in a log or a pipe."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from tqdm import tqdm

_PATIENCE = 2.0  # seconds: quicker work shows nothing
_watching: ContextVar[tqdm | None] = ContextVar("watching", default=None)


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


@contextmanager
def counting_evaluations(description: str, is_wanted: bool) -> Iterator[None]:
    """Show a bar that ``count_evaluations`` advances, from anywhere on this thread."""
    with progress_bar(description, is_wanted) as bar:
        token = _watching.set(bar)
        try:
            yield
        finally:
            _watching.reset(token)


def current_bar() -> tqdm | None:
    return _watching.get()


def count_evaluations(count: int) -> None:
    if (bar := current_bar()) is not None:
        bar.update(count)
