"""How a result shows itself: the same sentences and tables in a terminal and a notebook."""

from __future__ import annotations

import html
import textwrap

import numpy as np
import pandas as pd

type Section = str | pd.DataFrame

_WIDTH = 100


class Displayed:
    def _sections(self) -> list[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        # The classes keep MathJax away from dollar signs in column names.
        return f'<div class="tex2jax_ignore mathjax_ignore">{as_html(self._sections())}</div>'


def sections_of(result: Displayed) -> list[Section]:
    """Return the sentences and tables that ``result`` shows, in order."""
    return result._sections()


def as_text(sections: list[Section]) -> str:
    parts = [
        textwrap.fill(section, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        if isinstance(section, str)
        else f"\n{formatted(section).to_string()}\n"
        for section in sections
    ]
    return "\n".join(parts).replace("\n\n\n", "\n\n").strip("\n")


def as_html(sections: list[Section]) -> str:
    return "\n".join(
        f"<p>{html.escape(section)}</p>" if isinstance(section, str) else table_html(section)
        for section in sections
    )


def table_html(table: pd.DataFrame) -> str:
    with pd.option_context("display.max_colwidth", None):
        return formatted(table).to_html(border=0, escape=True)


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Round for display. The results themselves keep full precision."""
    columns = {name: [_cell(str(name), value) for value in table[name]] for name in table.columns}
    return pd.DataFrame(columns, index=table.index).rename_axis(index=[None] * table.index.nlevels)


def posterior_table(table: pd.DataFrame) -> pd.DataFrame:
    """Show each row's values with enough digits to tell them apart at the scale of its sd."""
    with np.errstate(all="ignore"):
        needed = np.ceil(np.log10(np.abs(table["mean"]) / table["sd"])) + 3
    digits = needed.where(table["sd"] > 0, 4).fillna(4).clip(4, 16).astype(int)
    rows = [
        [f"{value:.{4 if name == 'sd' else count}g}" for name, value in row.items()]
        for count, (_, row) in zip(digits, table.iterrows(), strict=True)
    ]
    return pd.DataFrame(rows, index=table.index, columns=table.columns)


def _cell(column: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return "-"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if column in ("r_hat", "log_evidence", "laplace_log_evidence", "loo"):
        return f"{value:.3f}"
    return number(value)


def number(value: float) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"
