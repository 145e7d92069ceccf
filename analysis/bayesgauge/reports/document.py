"""One self-contained HTML file, built from escaped text, tables and figures."""

from __future__ import annotations

import base64
import html
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from bayesgauge.atomic import replacing
from bayesgauge.display import Section, as_html, table_html

_ROWS_SHOWN_OPEN = 15
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2125; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; line-height: 1.3; }
h2 { font-size: 1.15rem; margin-top: 2.2rem; border-bottom: 1px solid #d8dcdf; }
.table { overflow-x: auto; margin: .8rem 0; }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums;
        overflow-wrap: normal; }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e8eaec; }
tbody th { text-align: left; font-weight: 500; }
td.pass { color: #11683a; font-weight: 600; }
td.fail, td.error, td.timeout { color: #b3261e; font-weight: 600; }
td.inconclusive { color: #8a5a00; font-weight: 600; }
figure { margin: 1rem 0; }
figcaption, summary { color: #555c62; font-size: .9rem; }
summary { cursor: pointer; }
img { max-width: 100%; }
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

    def table(self, table: pd.DataFrame, folded_as: str | None = None) -> None:
        """With ``folded_as``, a long table starts closed under that title."""
        markup = f'<div class="table">{table_html(table)}</div>'
        for verdict in ("pass", "fail", "inconclusive", "error", "timeout"):
            markup = markup.replace(f"<td>{verdict}</td>", f'<td class="{verdict}">{verdict}</td>')
        if folded_as is not None:
            state = " open" if len(table) <= _ROWS_SHOWN_OPEN else ""
            markup = (
                f"<details{state}><summary>{html.escape(folded_as)}</summary>{markup}</details>"
            )
        self._parts.append(markup)

    @contextmanager
    def figure(self, caption: str, size: tuple[float, float] = (7.5, 4.8)) -> Iterator[Figure]:
        figure, image = Figure(size, layout="constrained"), io.BytesIO()
        # Text stays text in the SVG, so the browser finds fonts for scripts that we lack.
        with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            yield figure
            figure.savefig(image, format="svg", dpi=130, metadata={"Date": None})
        source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
        text = html.escape(caption)
        self._parts.append(
            f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'
        )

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
