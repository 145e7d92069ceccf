"""The ``bayesgauge`` command. Nothing heavy is imported until the arguments are understood."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from bayesgauge.cli.parser import build_parser

BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a letter
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            from bayesgauge.cli import commands

            return int(getattr(commands, options.command)(options))
    except BrokenPipeError:  # the reader, such as ``head``, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"bayesgauge: {str(error) or 'There is not enough memory.'}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("bayesgauge: Interrupted. Unfinished runs were not judged.", file=sys.stderr)
        return INTERRUPTED


def _show_warning(message: Any, *details: Any, **more: Any) -> None:
    print(f"bayesgauge: {message}", file=sys.stderr)
