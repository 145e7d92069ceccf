"""What the templates are given to work with: tables as cells, and figures as pictures.

Escaping is on, so whatever a template prints stays text.
"""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from bayesgauge.checks.readers import reworded
from bayesgauge.checks.result import WORST_FIRST
from bayesgauge.reports.canvas import OwnFigure
from bayesgauge.support.display import formatted

_CHARACTERS_ON_A_PHONE, _CHARACTERS_OF_A_NAME = 38, 12
_CAPITALS = {word.lower(): word for word in ("ESS", "MCSE", "Bayes", "Pareto", "Laplace")}


class Cell(NamedTuple):
    text: str
    column: str
    kind: str  # a class of the style sheet


class Grid(NamedTuple):
    headings: list[str]
    rows: list[tuple[object, list[Cell]]]
    is_too_wide_for_a_phone: bool


def grid(table: pd.DataFrame) -> Grid:
    # Named columns are the user's own, such as models, and stay as they are written.
    texts = formatted(table).rename(columns=str if table.columns.name else _heading)
    headings = list(texts.columns)
    rows = [
        (label, [Cell(text, name, _kind(text)) for text, name in zip(row, headings, strict=True)])
        for label, *row in texts.itertuples(name=None)
    ]
    # Each column needs room for its longest word, and a character more for its margins.
    words = (" ".join([str(name), *column]).split() for name, column in texts.items())
    needed = sum(max(map(len, each), default=0) + 1 for each in words)
    return Grid(headings, rows, needed + _CHARACTERS_OF_A_NAME > _CHARACTERS_ON_A_PHONE)


def _kind(text: str) -> str:
    """A number must never be broken over lines, and a long name may be."""
    if text in WORST_FIRST:
        return text
    if text.startswith("no: "):
        return "fail"
    if found := re.fullmatch(r"[\d.,e+-]+( (±|to) \S+)?", text):
        return "pair" if found[1] else "number"
    return "text" if re.search(r"\S{24}", text) else ""


def _heading(column: object) -> str:
    words = str(column).replace("r_hat", "R\N{NON-BREAKING HYPHEN}hat").split("_")
    return " ".join(_CAPITALS.get(word, word) for word in words)


def picture(draw: Callable[[Figure], object], inches: float) -> str:
    """Return the data URL of a figure of that width. ``draw`` may change its height."""
    # Text stays text in the SVG, so the browser finds fonts for scripts that we lack.
    settings = matplotlib.rc_context({"svg.fonttype": "none", "font.size": 10})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, image = OwnFigure((inches, 3.4 + inches / 5), layout="constrained"), io.BytesIO()
        draw(figure)
        figure.savefig(image, format="svg", dpi=130, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


REPORTS = jinja2.PackageLoader("bayesgauge.reports")
TEMPLATES = jinja2.Environment(
    loader=REPORTS,
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(grid=grid, picture=picture, without_hints=partial(reworded, reader="page"))
TEMPLATES.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
