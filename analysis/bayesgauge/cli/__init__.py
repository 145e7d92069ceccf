"""The ``bayesgauge`` command. Nothing heavy is imported until the arguments are understood."""

import io
import os
import re
import sys
import warnings
from collections.abc import Collection, Sequence

from bayesgauge.cli.parser import build_parser

BAD_INPUT, INTERRUPTED = 2, 130
# An argument of ours, as in "pass accuracy=" or "prior_var must be". What stands in brackets or
# quotes is another function's, or the user's own text.
_ARGUMENT = re.compile(r"\([^()]*\)|\[[^]]*]|\B'[^']*'|^\w+(?= (?:must|applies) )|\w+=\d*")


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a letter
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say(message, vars(options))
            from bayesgauge.cli import commands

            return commands.run(options)
    except BrokenPipeError:  # the reader, such as ``head``, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ValueError, OSError, ImportError, MemoryError) as error:
        _say(str(error) or "There is not enough memory.", vars(options))
        return BAD_INPUT
    except KeyboardInterrupt:
        _say("Interrupted. Unfinished runs were not judged.", ())
        return INTERRUPTED


def _say(message: object, flags: Collection[str]) -> None:
    """Print the library's message, with this command's flag for each argument that it names."""

    def as_flag(found: re.Match[str]) -> str:
        name, _, value = found[0].partition("=")
        return f"--{name.replace('_', '-')} {value}".strip() if name in flags else found[0]

    print(f"bayesgauge: {_ARGUMENT.sub(as_flag, str(message))}", file=sys.stderr)
