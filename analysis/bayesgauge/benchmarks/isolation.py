"""A time limit for code that may never return: it runs in a process that can be killed.

Process pools, loky's and pebble's too, are built on ``multiprocessing``, which Dask's workers may
not use because they are daemons. Nor do pools kill the processes that a sampler starts.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from typing import IO, Any

import cloudpickle

from bayesgauge.benchmarks.timing import Job, Timed, Timer

# Importing and compiling are not the sampler's doing, so they have an allowance of their own.
_SECONDS_TO_PREPARE = 600.0
_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from bayesgauge.benchmarks.isolation import serve; serve()"
)
_children: dict[tuple[int, bytes], subprocess.Popen[bytes]] = {}


class TimeLimited:
    """Each calling thread keeps one child process, and so what that has compiled."""

    def __init__(self, timer: Timer, seconds: float) -> None:
        self._packed, self._seconds = cloudpickle.dumps(timer), seconds

    def __call__(self, job: Job) -> Timed:
        key = threading.get_ident(), self._packed
        if key not in _children:
            _children[key] = _start(self._packed)
        child, expired = _children[key], threading.Event()

        def expire() -> None:
            expired.set()
            _kill(child)

        def receive(seconds: float) -> Any:
            alarm = threading.Timer(seconds, expire)
            alarm.daemon = True
            alarm.start()
            try:
                return pickle.load(child.stdout)  # type: ignore[arg-type]
            finally:
                alarm.cancel()

        try:
            _send(child.stdin, job)
            receive(self._seconds + _SECONDS_TO_PREPARE)
            return receive(self._seconds)
        except (EOFError, OSError, pickle.UnpicklingError):
            _close(_children.pop(key, child))
        if expired.is_set():
            return Timed(failure=past_the_limit(self._seconds), timed_out=True)
        return Timed(failure=f"Its process died, with exit status {child.returncode}.")

    def close(self) -> None:
        for key in [key for key in _children if key[1] == self._packed]:
            _close(_children.pop(key))


def past_the_limit(seconds: float) -> str:
    return f"It ran past the time limit of {seconds:g} s."


def serve() -> None:
    """The child's side. It ends when its input does, which happens if the parent is killed."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the sampler prints must not get among the replies
    # Forked samplers close ``sys.stdin``, which would hang on the lock of a reading thread.
    incoming, sys.stdin = sys.stdin.buffer, open(os.devnull)  # noqa: SIM115
    requests: queue.Queue[Any] = queue.Queue()

    def listen() -> None:
        with contextlib.suppress(EOFError):
            while True:
                requests.put(pickle.load(incoming))
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    timer = cloudpickle.loads(requests.get())
    while True:
        job = requests.get()
        with contextlib.suppress(Exception):  # the call below meets it again, and reports it
            timer.prepare(job)
        _send(replies, "prepared")
        _send(replies, timer(job))


def _start(packed: bytes) -> subprocess.Popen[bytes]:
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", _START],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    _send(child.stdin, sys.path)
    _send(child.stdin, packed)
    return child


def _send(stream: IO[bytes] | None, message: object) -> None:
    assert stream is not None
    cloudpickle.dump(message, stream)
    stream.flush()


def _kill(child: subprocess.Popen[bytes]) -> None:
    """The whole group goes, since a sampler may have started processes of its own."""
    # macOS raises PermissionError for a group whose processes have all finished.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL) if hasattr(os, "killpg") else child.kill()


def _close(child: subprocess.Popen[bytes]) -> None:
    _kill(child)
    with contextlib.suppress(OSError), child:
        pass
