"""One self-contained HTML file, built from escaped text, tables and figures."""

from __future__ import annotations

import base64
import html
import io
import itertools
import re
import warnings
from collections.abc import Callable, Mapping
from os import PathLike

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from bayesgauge.checks.result import WORST_FIRST
from bayesgauge.support.atomic import replacing
from bayesgauge.support.display import Section, as_html, formatted, table_html

_ROWS_WITHOUT_SCROLLING = 25
_CHARACTERS_ON_A_PHONE, _CHARACTERS_OF_A_NAME = 44, 12
_WIDE, _NARROW = 7.4, 3.7  # inches: each figure is drawn for a desk or paper, and for a phone
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2125; background: #fff;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; line-height: 1.3; }
h2 { font-size: 1.15rem; margin-top: 2.2rem; border-bottom: 1px solid #d8dcdf; break-after: avoid; }
.table { overflow: auto; margin: .8rem 0; }
.table.long { max-height: 25rem; border: 1px solid #d8dcdf; width: fit-content; max-width: 100%; }
.long thead th { position: sticky; top: 0; background: #fff; }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums;
        overflow-wrap: normal; }
th, td { padding: .2rem .6rem; text-align: right; border-bottom: 1px solid #e8eaec; }
tbody th { text-align: left; font-weight: 500; min-width: 7em; overflow-wrap: anywhere; }
td.number { white-space: nowrap; }
td.text { overflow-wrap: anywhere; min-width: 9em; }
td.pass { color: #11683a; font-weight: 600; }
td.fail, td.error, td.timeout { color: #b3261e; font-weight: 600; }
td.inconclusive { color: #8a5a00; font-weight: 600; }
figure { margin: 1.4rem 0; break-inside: avoid; }
figcaption, .caption { color: #555c62; font-size: .9rem; }
.caption { margin-bottom: 0; break-after: avoid; }
dt { font-weight: 600; }
dd { margin: 0 0 .5rem; }
img { max-width: 100%; }
@media screen and (max-width: 640px) {
  h1 { font-size: 1.15rem; }
  table { font-size: .8rem; }
  th, td { padding: .2rem .3rem; }
  /* A table that would run off the screen becomes a card for each row. */
  .wide table, .wide tbody { display: block; }
  .wide thead { display: none; }
  .wide tr { display: flex; flex-wrap: wrap; border-bottom: 1px solid #d8dcdf; padding: .3rem 0; }
  .wide th, .wide td { border: 0; text-align: left; padding-right: .7rem; }
  .wide tbody th { width: 100%; font-weight: 600; }
  .wide td::before { content: attr(data-column); display: block; color: #555c62; font-weight: 400; }
}
@media print {
  body { font-size: 10pt; margin: 0; padding: 0; max-width: none; }
  .table, .table.long { overflow: visible; max-height: none; border: 0; }
  .long thead th { position: static; }
  table { font-size: 8pt; }
  th, td { padding: .1rem .3rem; }
  tr { break-inside: avoid; }
}
"""


class Document:
    def __init__(self, headline: str) -> None:
        self._title = html.escape(headline)
        self._parts = [f"<h1>{self._title}</h1>"]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{html.escape(text)}</h2>")

    def add(self, *sections: Section) -> None:
        for section in sections:
            if isinstance(section, str):
                self._parts.append(as_html([section]))
            else:
                self.table(section)

    def table(self, table: pd.DataFrame, caption: str | None = None) -> None:
        """A long table scrolls within a box on a screen, and is whole on paper."""
        cells = formatted(table).rename(columns=_heading)
        columns = itertools.cycle(cells.columns)
        markup = re.sub(
            r"<td>([^<]*)", lambda found: _cell(found[1], next(columns)), table_html(cells)
        )
        if caption is not None:
            self._parts.append(f'<p class="caption">{html.escape(caption)}</p>')
        kinds = (
            "table" + " long" * (len(table) > _ROWS_WITHOUT_SCROLLING) + " wide" * _is_wide(cells)
        )
        self._parts.append(f'<div class="{kinds}" tabindex="0">{markup}</div>')

    def definitions(self, meanings: Mapping[str, str]) -> None:
        pairs = (map(html.escape, pair) for pair in meanings.items())
        items = "".join(f"<dt>{term}</dt><dd>{meaning}</dd>" for term, meaning in pairs)
        self._parts.append(f"<dl>{items}</dl>")

    def figure(self, caption: str, draw: Callable[[Figure], object]) -> None:
        """``draw`` is called once for each width, and may change the height."""
        wide, narrow, text = _picture(draw, _WIDE), _picture(draw, _NARROW), html.escape(caption)
        self._parts.append(
            f'<figure><picture><source media="screen and (max-width: 640px)" srcset="{narrow}">'
            f'<img src="{wide}" alt="{text}"></picture><figcaption>{text}</figcaption></figure>'
        )

    def provenance(self, versions: Mapping[str, str], seed: int | None = None) -> None:
        listing = ", ".join(f"{name} {version}" for name, version in versions.items())
        self.add(f"{listing}." if seed is None else f"Seed {seed}. {listing}.")

    def write(self, path: str | PathLike[str]) -> None:
        page = (
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{self._title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n"
            + "\n".join(self._parts)
            + "\n</body>\n</html>\n"
        )
        with replacing(path) as temporary:
            temporary.write_text(page, encoding="utf-8")


def _cell(escaped: str, column: str) -> str:
    """A number must never be broken over lines, and a long name may be."""
    kind = escaped if escaped in WORST_FIRST else ""
    if re.fullmatch(r"[\d.,e+-]+", escaped):
        kind = "number"
    elif re.search(r"\S{24}", escaped):
        kind = "text"
    return f'<td class="{kind}" data-column="{html.escape(column)}">{escaped}'


def _is_wide(cells: pd.DataFrame) -> bool:
    """Each column needs room for its longest word, and a character more for its margins."""
    words = (" ".join([str(name), *column]).split() for name, column in cells.items())
    needed = sum(max(map(len, each), default=0) + 1 for each in words)
    return needed + _CHARACTERS_OF_A_NAME * cells.index.nlevels > _CHARACTERS_ON_A_PHONE


def _heading(column: object) -> str:
    name = str(column).replace("r_hat", "R\N{NON-BREAKING HYPHEN}hat").replace("_", " ")
    return re.sub(r"\b(ess|mcse)\b", lambda found: found[0].upper(), name)


def _picture(draw: Callable[[Figure], object], width: float) -> str:
    # Text stays text in the SVG, so the browser finds fonts for scripts that we lack.
    settings = matplotlib.rc_context({"svg.fonttype": "none", "font.size": 10})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, image = Figure((width, 3.4 + width / 5), layout="constrained"), io.BytesIO()
        draw(figure)
        figure.savefig(image, format="svg", dpi=130, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
