"""Reading a table's columns as numbers or categories, with messages that name the row."""

import itertools
import warnings
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesgauge_models.core.arguments import listed, one_of, read_only
from bayesgauge_models.core.limits import MAX_LEVELS, require_design_fits

type Table = pd.DataFrame | Mapping[str, ArrayLike] | ArrayLike

PREPARATION = "bayesgauge_preparation"  # the key in ``attrs``: see ``preparation``
DOTTED_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+"
_COMMA_NUMBER = r"[-+]?[\d.,' ]*\d,\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_ROWS_TO_TELL_AN_IDENTIFIER = 10
_INVISIBLE = " \0\u200b\ufeff"  # padding that would make a level of its own
_TEXT_KINDS = "OU"  # dtype kinds: Python objects, and Arrow strings


def as_frame(name: str, table: Table) -> pd.DataFrame:
    """Return a DataFrame with text column names. Unnamed columns become x1, x2, ..."""
    frame = _to_frame(name, table)
    unnamed = list(frame.columns) == list(range(frame.shape[1]))
    columns = pd.Index([f"x{label + 1}" if unnamed else str(label) for label in frame.columns])
    if repeated := sorted(set(columns[columns.duplicated()])):
        raise ValueError(f"{name} has more than one column named {listed(repeated)}. Rename one.")
    return frame.set_axis(columns, axis="columns")


def _to_frame(name: str, table: Table) -> pd.DataFrame:
    if hasattr(table, "data_vars") and hasattr(table, "to_dataframe"):
        return table.to_dataframe()[list(table.data_vars)]
    table = table.to_pandas() if hasattr(table, "to_pandas") else table
    if isinstance(table, Mapping):
        return pd.DataFrame({key: np.atleast_1d(values) for key, values in table.items()})
    if isinstance(table, pd.Series | pd.DataFrame):
        return table.to_frame() if isinstance(table, pd.Series) else table
    array = np.atleast_1d(table)
    if array.ndim > 2:
        raise ValueError(f"{name} must have one or two axes; got shape {array.shape}.")
    require_design_fits(len(array), array.shape[1] if array.ndim == 2 else 1)
    return pd.DataFrame(array)


def has_names(table: Table) -> bool:
    """Whether the columns came with names, and were not just numbered by ``as_frame``."""
    if isinstance(table, Mapping):
        return True
    table = table.to_pandas() if hasattr(table, "to_pandas") and np.ndim(table) == 2 else table
    if isinstance(table, pd.DataFrame):
        return list(table.columns) != list(range(table.shape[1]))
    return getattr(table, "name", None) is not None


def as_column(name: str, values: Table) -> pd.Series:
    """Return shape (n,) or (n, 1) as a Series, which is called ``name`` if it had no name."""
    frame = as_frame(name, values)
    if frame.shape[1] != 1:
        raise ValueError(f"{name} must be one column; got shape {frame.shape}.")
    column = frame.iloc[:, 0]
    return column if has_names(values) else column.rename(name)


def select(table: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    return table[[one_of("column", str(column), table.columns) for column in columns]]


def complete_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Drop rows with a missing value, and say how many."""
    missing = table.apply(_is_missing)
    dropped = missing.any(axis="columns")
    where = listed(table.columns[missing.any()])
    if len(table) and dropped.all():
        raise ValueError(f"Every row has a missing value, in {where}. Leave those columns out.")
    complete = table[~dropped]
    if dropped.any():
        step = f"Dropped {dropped.sum():,} of {len(table):,} rows with missing values in {where}."
        warnings.warn(step, stacklevel=3)
        complete.attrs[PREPARATION] = (*table.attrs.get(PREPARATION, ()), step)
    return complete


def require_complete(column: pd.Series) -> None:
    refuse_first(column, _is_missing(column), "is a missing value (NaN). Drop or fill that row.")


def numbers(column: pd.Series) -> np.ndarray:
    """Return the column as finite floats."""
    require_complete(column)
    parsed = _parse(column)
    if parsed.isna().any():
        _refuse_comma_numbers(column)
    if column.dtype.kind in _TEXT_KINDS and has_telling_dots(text(column)):
        refuse_first(
            column,
            text(column).str.fullmatch(DOTTED_THOUSANDS),
            "is text, and its dot may group thousands or mark decimals. Store the column as "
            "numbers (in pandas: thousands= and decimal=).",
        )
    refuse_first(column, parsed.isna(), "is not a number. Correct that cell or empty it.")
    refuse_first(column, np.isinf(parsed), "is not finite. Correct or drop that row.")
    return read_only(parsed.to_numpy(dtype=float, copy=True))


def may_have_dotted_thousands(cells: pd.Series) -> bool:
    """Whether some of these texts are like 1.900, and every other number is whole and smaller."""
    dotted = cells.str.fullmatch(DOTTED_THOUSANDS)
    others = cells[~dotted]
    return bool(dotted.any() and not others.str.fullmatch(r"[-+]?(?:\d*\.\d.*|\d{4,})").any())


def has_telling_dots(cells: pd.Series) -> bool:
    """Whether they also mix as decimals hardly would: 700 with 1.006, or 7 with 1.900."""
    if not may_have_dotted_thousands(cells):
        return False
    whole = cells[cells.str.fullmatch(r"[-+]?[1-9]\d{0,2}")]
    keeps_zeros = cells.str.fullmatch(r".*\.\d\d0").any()
    in_hundreds = whole.str.contains(r"\d{3}").any()
    return bool(in_hundreds or (len(whole) and keeps_zeros) or (cells.str.count(r"\.") > 1).any())


def is_category(column: pd.Series) -> bool:
    """Whether the column is a Categorical, or has more words than numbers among its values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind not in _TEXT_KINDS:
        return False
    numeric = _parse(column).notna() | text(column).str.fullmatch(_COMMA_NUMBER)
    if numeric.mean() >= 0.5:
        return False
    return bool(column[numeric].nunique() <= column[~numeric].nunique())


def text(column: pd.Series) -> pd.Series:
    return column.astype(str).str.normalize("NFKC").str.strip().str.strip(_INVISIBLE)


def levels_of(column: pd.Series) -> tuple[str, ...]:
    """Return a category's levels: in its declared order, or else alphabetically."""
    require_complete(column)
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if declared:
        levels = list(text(column.cat.remove_unused_categories().cat.categories.to_series()))
    else:
        levels = sorted(text(column).unique(), key=_loosely)
    mostly_unique = len(column) >= _ROWS_TO_TELL_AN_IDENTIFIER and len(levels) > len(column) / 2
    if not declared and (len(levels) > MAX_LEVELS or mostly_unique):
        raise ValueError(
            f"Column {column.name!r} has {len(levels):,} different texts in {len(column):,} rows "
            f"({listed(levels, 3)}), so it looks like an identifier, a date or free text. "
            "Leave it out by naming the features, or convert it to numbers."
        )
    for first, second in itertools.pairwise(levels):
        if not declared and _loosely(first) == _loosely(second):
            raise ValueError(
                f"Column {column.name!r} has both {first!r} and {second!r}, which differ only in "
                "letter case or a full stop. Spell them alike or, if they are two levels, "
                "make the column a pandas Categorical."
            )
    return tuple(levels)


def categories(column: pd.Series, levels: tuple[str, ...]) -> pd.Categorical:
    require_complete(column)
    matched = match_levels(column, levels)
    complaint = f"is a level the model has not seen; it knows {listed(levels)}."
    refuse_first(column, matched.isna(), complaint)
    return pd.Categorical(matched, categories=levels)


def match_levels(column: pd.Series, levels: tuple[str, ...]) -> pd.Series:
    """Return each cell's level, or NaN. A number matches by value, so 2.0 is the level "2"."""
    spelt = text(column)
    if (known := spelt.isin(levels)).all():
        return spelt
    values = pd.to_numeric(pd.Series(levels, index=levels), errors="coerce")
    by_value = {value: level for level, value in values.drop_duplicates(keep=False).items()}
    return spelt.astype(object).where(known, [by_value.get(cell) for cell in column])


def _loosely(level: str) -> str:
    return level.casefold().rstrip(".")


def _parse(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biuf":
        return column.astype(float)
    plain = column.astype(object).map(lambda cell: cell.strip() if isinstance(cell, str) else cell)
    # The map infers a dtype, which reveals dates held as objects. They would become clock ticks.
    if {column.dtype.kind, plain.dtype.kind} & set("mMc") or plain.dtype.type is pd.Period:
        raise ValueError(
            f"Column {column.name!r} holds dates, durations or complex numbers. "
            "Convert it to plain numbers, such as days since a start, or leave it out."
        )
    return pd.to_numeric(plain, errors="coerce").astype(float)


def _is_missing(column: pd.Series) -> pd.Series:
    return column.isna() | (column.dtype.kind in _TEXT_KINDS and text(column) == "")


def _refuse_comma_numbers(column: pd.Series) -> None:
    refuse_first(
        column,
        text(column).str.fullmatch(_COMMA_NUMBER),
        "has a comma in a number. Read the file with --decimal , for decimal commas or "
        "--thousands , for grouped digits (in pandas: decimal= or thousands=).",
    )


def refuse_first(column: pd.Series, bad: pd.Series, complaint: str) -> None:
    if bad.any():
        position = int(np.argmax(bad))
        [cell] = column.iloc[[position]].tolist()
        raise ValueError(
            f"Column {column.name!r}, row {column.index[position]}: {cell!r} {complaint}"
        )
