"""Which generated quantities rest on random numbers, by the program's text.

Runs with two seeds show most of them, but not one that differs once in a million draws.
"""

import math
import re

_INNERMOST = re.compile(r"\[[^][]*\]|\([^()]*\)|<\s*(?:lower|upper|offset|multiplier)\b[^<>]*>")
_ASSIGNED = re.compile(r"(\w+)\s*[-+*/.]*=(?!=)")
_TYPE = re.compile(r"\b(?:int|real|vector|row_vector|matrix)\b")


def random_variables(block: str) -> set[str]:
    """``block`` is the body of the generated quantities, without comments or strings."""
    found: set[str] = set()
    depth, random_depth, was_random = 0, math.inf, False  # of braces, and of a random block

    def draws(code: str) -> bool:
        return any(word.endswith("_rng") or word in found for word in re.findall(r"\w+", code))

    for text in block.split(";"):
        statement = text.lstrip("} \t\r\n")
        depth -= text.removesuffix(statement).count("}")
        is_else = re.match(r"else\b", statement) is not None
        if depth < random_depth and not is_else:
            random_depth = math.inf
        outline = _without_brackets(statement)
        if _TYPE.search(outline):  # a local name may be declared again
            found -= {*_ASSIGNED.findall(outline)}
        opened = statement.count("{") - statement.count("}")
        if opened > 0 and draws(statement.rpartition("{")[0]):
            random_depth = min(random_depth, depth + 1)
        depth += opened
        was_random = draws(statement) or depth >= random_depth or (is_else and was_random)
        if was_random:
            found.update(_ASSIGNED.findall(outline))
    return found


def _without_brackets(statement: str) -> str:
    while (shorter := _INNERMOST.sub(" ", statement)) != statement:
        statement = shorter
    return statement
