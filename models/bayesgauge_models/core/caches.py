"""Caches on disk only save time, so having nowhere to write one must not be an error."""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def cached_if_possible[F](
    compiler: Callable[..., Callable[[F], F]], *signature: object, **options: object
) -> Callable[[F], F]:
    """Return numba's ``njit`` or ``cfunc`` as a decorator, with ``cache=True`` if that works."""

    def decorate(function: F) -> F:
        try:
            return compiler(*signature, cache=True, **options)(function)
        except RuntimeError:  # neither the source's folder nor the user's cache can be written
            return compiler(*signature, **options)(function)

    return decorate


def give_pytensor_a_folder() -> None:
    """Name a temporary one, if its own cannot be written: PyTensor would then fail to import."""
    flags, home = os.environ.get("PYTENSOR_FLAGS", ""), Path(os.path.expanduser("~"))
    has_settings = "PYTENSORRC" in os.environ or os.path.exists(home / ".pytensorrc")
    if "pytensor" in sys.modules or "compiledir" in flags or has_settings:
        return
    if os.access(own if os.path.exists(own := home / ".pytensor") else home, os.W_OK):
        return
    with suppress(OSError):  # with no temporary folder either, work without PyMC can still be done
        folder = tempfile.mkdtemp(prefix="pytensor-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={Path(folder).as_posix()},{flags}"
