"""Advice in the words of whoever reads it.

A sentence states its facts and its remedy in words that suit anyone. How to follow the remedy is a
*hint*, which is one of the fixed phrases here. Results hold the hints for Python. The command line
swaps each for its own, and a page, which someone else will read, drops them.
"""

from __future__ import annotations

from typing import Literal

from bayesgauge.support.display import Displayed, Section, sections_of

type Reader = Literal["python", "command line", "page"]

_ON_THE_COMMAND_LINE: dict[str, str] = {}


def hint(python: str, command_line: str = "") -> str:
    """Declare a hint, and return its form for Python. Each form begins with a space."""
    _ON_THE_COMMAND_LINE[python] = command_line
    return python


def reworded(text: str, reader: Reader) -> str:
    if reader != "python":
        for python, command_line in _ON_THE_COMMAND_LINE.items():
            text = text.replace(python, command_line if reader == "command line" else "")
    return text


def sections_for(result: Displayed, reader: Reader) -> list[Section]:
    """Return what ``result`` shows, with the hints that this reader can follow."""
    return [reworded(s, reader) if isinstance(s, str) else s for s in sections_of(result)]


NUTS = hint(" (bg.nuts, or pm.sample)")
SMC = hint(" (pm.sample_smc)")
SMALLER_STEPS = hint(" (target_accept=0.99)", " (a target acceptance rate of 0.99)")
PREDICTIONS = hint(
    " If only predictions matter, at= judges those, and they may be good enough.",
    " If only predictions matter, --at judges those, and they may be good enough.",
)
WEIGHTS = hint(" To weight them, pass log_weights=.", " To weight them, name it log_weight.")
ACCURACY = hint(" Ask bg.reference for more, with accuracy=.", " Ask for more, with --accuracy.")
MORE_THAN_MOMENTS = hint(" Check against the model, or against Reference.from_draws.")
QUANTITIES = hint(" Give it again in quantities=.")
SENSITIVITY = hint(" Call .sensitivity().", " Add --sensitivity.")
NAMED_PRIORS = hint(" Call .sensitivity(priors=[...]).")
OWN_FIT = hint(
    " Judge your own fit with bg.check(draws, model).", " Judge your own fit with bayesgauge check."
)
