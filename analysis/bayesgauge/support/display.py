"""How a result shows itself: the same sentences and tables in a terminal and a notebook."""

from __future__ import annotations

import html
import re
import textwrap

import numpy as np
import pandas as pd

type Section = str | pd.DataFrame

_WIDTH = 100
_DIGITS_OF_AN_SD = 3
_MOST_DECIMALS, _MOST_WHOLE_DIGITS = 7, 12  # beyond them, a number is written with an exponent
_IN_USERS_UNITS = re.compile(r"(true_)?(mean|sd|lower|upper)|[\d.]+%")
_LOGS = ("log_evidence", "laplace_log_evidence", "loo", "loo_difference")


class Displayed:
    def _sections(self) -> list[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        # The classes keep MathJax away from dollar signs in column names.
        body = "\n".join(map(_as_html, self._sections()))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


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


def _as_html(section: Section) -> str:
    if isinstance(section, str):
        return f"<p>{html.escape(section)}</p>"
    with pd.option_context("display.max_colwidth", None):
        return formatted(section).to_html(border=0, escape=True)


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Round for display. The results themselves keep full precision."""
    table = posterior_table(table)
    columns = {name: [_cell(str(name), value) for value in table[name]] for name in table.columns}
    # Names speak for themselves, but a column of numbers, such as degrees, needs its heading.
    corner = table.index.name if pd.api.types.is_numeric_dtype(table.index) else None
    shown = pd.DataFrame(columns, index=table.index)
    return shown.rename_axis(index=[None] * table.index.nlevels, columns=corner)


def posterior_table(table: pd.DataFrame) -> pd.DataFrame:
    """Write each row's mean, sd and interval, if it has them, to the digits that its sd needs."""
    numbers = table.select_dtypes(float)
    if (sds := numbers.get("true_sd", numbers.get("sd"))) is None:
        return table
    # Tails too heavy for an sd still have an interval, which for a normal is four sds wide.
    ends = numbers.filter(regex="lower|upper|%")
    sds = sds.where(np.isfinite(sds), (ends.max(axis="columns") - ends.min(axis="columns")) / 4)
    shown = table.copy()
    for name in filter(_IN_USERS_UNITS.fullmatch, map(str, numbers)):
        # A mean may be lost in its sd. The lower end of a scale's interval must not read as 0.
        least = 0 if name.endswith("mean") else 2
        shown[name] = [to_the_sd(*pair, least) for pair in zip(table[name], sds, strict=True)]
    return shown


def to_the_sd(value: float, sd: float, least_digits: int = 2) -> str:
    """Write a value to the place of its sd's third digit: 101.3592 if the sd is 0.0352."""
    if not (0 < sd < np.inf and np.isfinite(value)):
        return "-" if np.isnan(value) else f"{value:.4g}"
    first, first_of_sd = (int(np.floor(np.log10(each))) for each in (abs(value) or sd, sd))
    last = first_of_sd + 1 - _DIGITS_OF_AN_SD
    if least_digits:
        last = min(last, first + 1 - least_digits)
    if -last > _MOST_DECIMALS or first >= _MOST_WHOLE_DIGITS:
        return f"{value:.{np.clip(first - last, 0, 16)}e}"
    return f"{value:z.{max(-last, 0)}f}"


def _cell(column: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return "-"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if column == "r_hat" or column in _LOGS:
        return f"{value:.3f}"
    return number(value)


def number(value: float) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"
