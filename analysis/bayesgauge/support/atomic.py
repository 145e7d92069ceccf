"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def require_writable(path: str | os.PathLike[str]) -> Path:
    target = Path(path)
    folder = target.resolve().parent
    if os.path.exists(target) and not target.is_file():
        raise ValueError(f"Cannot write {target}: it is a folder or a device. Give a file name.")
    try:
        # Not tempfile, which on Windows tries name after name in a protected folder.
        probe = _temporary_in(folder)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        cause = f"cannot be written to ({error.strerror})"
        cause = cause if os.path.isdir(folder) else "does not exist"
        raise ValueError(
            f"Cannot write {target}: the folder {target.parent} {cause}. Choose another."
        ) from None
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of ``path`` once it is fully written."""
    target = require_writable(path).resolve()
    temporary = _temporary_in(target.parent)
    try:
        if target.exists():
            temporary.touch(mode=0o600)  # the old file may be private
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            with suppress(OSError, AttributeError):  # not allowed to every user, nor on Windows
                os.chown(temporary, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _temporary_in(folder: Path) -> Path:
    return folder / f".{uuid.uuid4().hex}.partial"
