"""The text of a Stan program that compiles, read for what stanli does not check."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bayesgauge.targets.frontends.stan_support.randomness import random_variables
from bayesgauge.targets.frontends.stan_support.runtime import Runtime

_COMMENTS_AND_STRINGS = r'//[^\n]*|/\*.*?\*/|"[^"]*"'
_INCLUDE = re.compile(rf'#include\s*(?:"([^"]*)"|<([^>]*)>|(\S+))|{_COMMENTS_AND_STRINGS}', re.S)
_BLOCK = re.compile(r"\b((?:transformed\s+)?(?:data|parameters)|model|generated\s+quantities)\s*\{")
_DECLARATION = re.compile(
    r"\s*(?:array\s*\[(?P<array>[^]]*)\]\s*)?(?P<type>\w+).*?(?:\[(?P<own>[^]]*)\])?"
    r"\s*(?P<names>\w+(?:\s*,\s*\w+)*)\s*",
    re.S,
)
_SQUARE = ("cov_matrix", "corr_matrix", "cholesky_factor_corr", "cholesky_factor_cov")


class Program:
    """``folder`` holds any files that it includes, and ``data`` is JSON."""

    def __init__(self, code: str, folder: Path | None, data: str) -> None:
        self.whole = Runtime.of_code(code, folder, data)
        self._code, self._data = _with_includes(code, folder or Path()), data
        self._bare = re.sub(
            _COMMENTS_AND_STRINGS, lambda found: " " * len(found[0]), self._code, flags=re.S
        )
        self._starts = {" ".join(m[1].split()): m.start() for m in _BLOCK.finditer(self._bare)}
        self.may_drop_constants = bool(re.search(r"~|_lup[dm]f\b", self._bare))
        self.random_variables = random_variables(self._body("generated quantities"))
        if call := re.search(r"\b(\w+_rng)\s*\(", self._body("transformed data")):
            raise ValueError(
                f"The transformed data call {call[1]}, so the posterior depends on Stan's seed. "
                "Draw those values beforehand, and give them as data."
            )
        self._require_declared_shapes()

    def up_to(self, *blocks: str) -> Runtime:
        """The program cut off at the first of these blocks.

        stanli runs every block to constrain, which is slow, and fails if any block does.
        """
        if not self._starts.keys() & blocks:
            return self.whole
        return Runtime.of_code(self._before(*blocks), None, self._data)

    def _before(self, *blocks: str) -> str:
        return self._code[: min(self._starts.get(block, len(self._code)) for block in blocks)]

    def _body(self, block: str) -> str:
        start = self._starts.get(block, len(self._bare))
        end = min((at for at in self._starts.values() if at > start), default=None)
        return self._bare[start:end].partition("{")[2].rpartition("}")[0]

    def _require_declared_shapes(self) -> None:
        """stanli compares only the number of elements, so it would scramble a transposed matrix."""
        declared = dict(_declarations(self._body("data")))
        sizes = list(dict.fromkeys(itertools.chain(*declared.values())))
        values, given = self._evaluate(sizes), json.loads(self._data)
        for name, own in declared.items():
            shape = tuple(values[size] for size in own)
            # JSON cannot hold the shape of an empty array.
            if all(shape) and (found := np.shape(given[name])) != shape:
                raise ValueError(
                    f"The Stan program declares {name!r} with shape {shape}, but the data give it "
                    f"shape {found}. Give it the declared shape, with a matrix as a list of rows."
                )

    def _evaluate(self, sizes: list[str]) -> dict[str, int]:
        """A size may be any expression of the data, so a program is made to write them out."""
        if not sizes:
            return {}
        lines = "".join(f"int declared_size_{i} = {size};" for i, size in enumerate(sizes))
        head = self._before(*self._starts.keys() - {"data"}, "generated quantities")
        model = Runtime.of_code(f"{head}\ngenerated quantities {{{lines}}}", None, self._data).first
        written = model.param_constrain(np.empty(0), include_gq=True, rng=model.new_rng(0))
        return dict(zip(sizes, map(int, np.asarray(written)), strict=True))


def _with_includes(code: str, folder: Path) -> str:
    def included(found: re.Match[str]) -> str:
        if not found.lastindex:
            return found[0]
        name = found[found.lastindex]
        path = folder / name if (folder / name).is_file() else Path(name)
        return _with_includes(path.read_text("utf-8-sig", errors="replace"), folder) + "\n"

    return _INCLUDE.sub(included, code)


def _declarations(body: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each name, with an expression for each of its dimensions."""
    for statement in body.split(";"):
        found = _DECLARATION.fullmatch(_outer_brackets_only(statement))
        if not found or found["type"].startswith(("tuple", "complex")):
            continue  # stanli refuses any use of those
        array, own = (
            [statement[slice(*m.span())] for m in re.compile("[^,]+").finditer(found.string, *span)]
            for span in (found.span("array"), found.span("own"))
        )
        if found["type"] in _SQUARE:
            own = [own[0], own[-1]]
        for name in found["names"].split(","):
            yield name.strip(), array + own


def _outer_brackets_only(text: str) -> str:
    """Blank out whatever is in brackets within brackets, such as the arguments in [max(a, b)]."""
    depths = itertools.accumulate(((c in "([{") - (c in ")]}") for c in text), initial=0)
    pairs = zip(text, itertools.pairwise(depths), strict=True)
    return "".join("_" if max(around) > 1 else character for character, around in pairs)
