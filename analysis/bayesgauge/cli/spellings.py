"""Cells that can be read in two ways: 1.900 as a number, and NA as a level.

Each function takes a file's columns as text, and asks only about those that are ``used``
(None for all), unless the rest of the file settles the matter.
"""

from __future__ import annotations

import re
import warnings
from argparse import Namespace
from collections.abc import Collection, Sequence

import pandas as pd

from bayesgauge_models.tables import columns as cells

# pandas would also take "None" for missing, but that is a common level of a category.
_MISSING = [
    form
    for word in ("NA", "N/A", "#N/A", "NaN", "NULL")
    for form in (word, word.lower(), word.upper())
]
_ALSO_LEVELS = ("NA", "na", "NULL", "null")
_PLAINLY_A_POINT = r"[-+]?(?:0?\.\d+|\d{4,}\.\d+|\d+\.(?:\d{1,2}|\d{4,}))"
_DECIMAL_COMMA = r"[-+]?\d[\d.]*,(?:\d{1,2}|\d{4,})"


def decimal_mark(
    columns: Sequence[pd.Series], used: Collection[str] | None, separator: str, options: Namespace
) -> str:
    """Return the decimal mark, having refused any number that it would misread."""
    thousands = options.thousands
    decimal = options.decimal or ("," if thousands == "." else ".")
    if decimal == thousands:
        raise ValueError(f"--decimal and --thousands cannot both be {decimal!r}.")
    for column in (column for column in columns if _is_used(column, used)):
        if thousands:
            _require_groups_of_three(column, thousands, decimal)
        if decimal != "." and thousands != ".":
            dotted = column.str.fullmatch(r"[-+]?[\d.]*\.\d+(?:,\d+)?")
            if dotted.any() and not cells.is_category(column):
                cells.refuse_first(
                    column,
                    dotted,
                    f"has a dot, though decimals are marked by {decimal!r}. If dots group "
                    "thousands, add --thousands . to say so.",
                )
        is_open = options.decimal is None and thousands is None
        if is_open and _may_be_thousands(column, columns, separator):
            cells.refuse_first(
                column,
                column.str.fullmatch(cells.DOTTED_THOUSANDS),
                "has a dot that may group thousands or mark decimals. Say which, with "
                "--thousands . --decimal , or with --decimal . alone.",
            )
    return decimal


def _require_groups_of_three(column: pd.Series, thousands: str, decimal: str) -> None:
    """pandas drops the mark wherever it stands, and so reads 1.5 as 15."""
    mark, fraction = re.escape(thousands), rf"(?:{re.escape(decimal)}\d*)?"
    marked = column.str.fullmatch(rf"[-+]?\d*(?:{mark}\d*)+{fraction}(?:[eE][-+]?\d+)?")
    # India groups by twos before the last three.
    grouped = column.str.fullmatch(
        rf"[-+]?[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}}{fraction}"
    )
    complaint = f"is not in groups of three, as --thousands {thousands} says. Correct one of them."
    cells.refuse_first(column, marked & ~grouped, complaint)


def _may_be_thousands(column: pd.Series, columns: Sequence[pd.Series], separator: str) -> bool:
    if not cells.may_have_dotted_thousands(column) or cells.is_category(column):
        return False
    if cells.has_telling_dots(column) or _occurs(_DECIMAL_COMMA, columns):
        return True
    # Where dots group thousands, commas mark decimals, and so do not separate the cells.
    return separator != "," and not _occurs(_PLAINLY_A_POINT, columns)


def missing_words(
    columns: Sequence[pd.Series],
    used: Collection[str] | None,
    declared: Sequence[str] | None,
    is_na_bare: bool = False,
) -> list[list[str]]:
    """Return, for each column, the words that mean a missing value in it."""
    spelt = [set(column[column.isin(_MISSING)]) for column in columns]
    levels = [
        words and _has_levels(column[~column.isin([*_MISSING, *(declared or ())])])
        for column, words in zip(columns, spelt, strict=True)
    ]
    if declared is not None:
        return [["", *declared, *([] if has_levels else _MISSING)] for has_levels in levels]
    # A word that stands among numbers is how this file marks a missing value.
    marks = {w for words, has in zip(spelt, levels, strict=True) if not has for w in words}
    for column, words, has_levels in zip(columns, spelt, levels, strict=True):
        if has_levels and _is_used(column, used):
            doubtful = words.intersection(_ALSO_LEVELS) - marks
            if "NA" in words and column[column != "NA"].str.fullmatch("[A-Z]{2}").any():
                doubtful.add("NA")  # among codes, it may be Namibia or North America
            _name_the_missing(column, words, doubtful - {"NA"} if is_na_bare else doubtful)
    return [["", *_MISSING] for _ in columns]


def _name_the_missing(column: pd.Series, words: set[str], doubtful: set[str]) -> None:
    keep = "Pass --missing '' to keep it as a level"
    for word in sorted(doubtful):
        remedy = f"{keep}, or --missing {word} to drop its rows."
        cells.refuse_first(column, column == word, f"may be a level or a missing value. {remedy}")
    for word in sorted(words):
        message = f"{word!r} in column {column.name!r} was read as missing. {keep}."
        warnings.warn(message, stacklevel=1)


def _has_levels(filled: pd.Series) -> bool:
    return len(filled) > 0 and cells.is_category(filled)


def _is_used(column: pd.Series, used: Collection[str] | None) -> bool:
    return used is None or str(column.name).casefold() in map(str.casefold, used)


def _occurs(pattern: str, columns: Sequence[pd.Series]) -> bool:
    return any(column.str.fullmatch(pattern).any() for column in columns)
