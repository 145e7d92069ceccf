"""Reading a table from a file as people save it. Rows are labelled as an editor numbers them."""

from __future__ import annotations

import csv
import functools
import itertools
import warnings
import zipfile
from argparse import Namespace
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from bayesgauge.cli import spellings
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.limits import MAX_FILE_BYTES, MAX_ROWS, require_at_most
from bayesgauge_models.examples import example_data

_SEPARATORS = ",;\t|"
_LINES_SEARCHED_FOR_HEADER = 50
_FIRST_DATA_LINE = 2  # counting from 1, below the header


def read_table(
    source: str, known_column: str | None, options: Namespace, used: Collection[str] | None = None
) -> pd.DataFrame:
    """The header is the first row that has ``known_column``, so titles above it are passed over.

    A cell that can be read in two ways is refused, if its column is among those ``used``.
    """
    if source.startswith("example:"):
        table = example_data(source.removeprefix("example:"))
        return table.set_axis(table.index + _FIRST_DATA_LINE)
    path = Path(source)
    if not path.is_file():
        raise ValueError(f"There is no file {source}.")
    require_at_most("bytes", path.stat().st_size, MAX_FILE_BYTES, "Use a sample of the rows.")
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        table = _read_parquet(path)
    elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        table = _read_excel(path, known_column, options, used)
    else:
        table = _read_text(path, known_column, options, used)
    table = table.rename(columns=_name).dropna(how="all")
    unnamed = table.columns == ""
    if table.loc[:, unnamed].notna().any(axis=None):
        warnings.warn("A column with no name in the header was left out.", stacklevel=1)
    if table.empty:
        raise ValueError(f"{source} has no rows of data.")
    return table.loc[:, ~unnamed]


def match_column(name: str, columns: Sequence[str]) -> str:
    """Return the column of that name, in whatever letter case, if there is just one."""
    alike = [column for column in columns if column.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else name


def _read_text(
    path: Path, known_column: str | None, options: Namespace, used: Collection[str] | None
) -> pd.DataFrame:
    try:
        with path.open(encoding=options.encoding, newline="") as stream:
            lines = list(itertools.islice(stream, _LINES_SEARCHED_FOR_HEADER))
        splits = {
            mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True))
            for mark in _SEPARATORS
        }
        separator, row = _find_header(splits, known_column, path)
        header = splits[separator][row]
        read = functools.partial(
            pd.read_csv,
            path,
            sep=separator,
            encoding=options.encoding,
            skiprows=row + 1,
            nrows=MAX_ROWS + 1,
            names=range(len(header)),
            index_col=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            low_memory=False,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            # Once as text, to see how the cells are spelt, and then as values.
            texts = read(dtype="str", na_values=[""])
            lines_of_rows = texts.index + row + _FIRST_DATA_LINE
            columns = _columns(texts.set_axis(lines_of_rows), header)
            decimal = spellings.decimal_mark(columns, used, separator, options)
            # R quotes its header and every text, and leaves only a missing value bare.
            is_na_bare = lines[row].startswith('"') and not _has_quoted_na(path, options.encoding)
            missing = spellings.missing_words(columns, used, options.missing, is_na_bare)
            table = read(
                decimal=decimal, thousands=options.thousands, na_values=dict(enumerate(missing))
            )
    except UnicodeError:
        raise ValueError(
            f"{path} is not {options.encoding.removesuffix('-sig')} text. Name its encoding with "
            "--encoding: cp1252 and utf-16 are usual for files from Windows."
        ) from None
    except LookupError as error:
        raise ValueError(f"--encoding: {error}") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise ValueError(
            f"{path} has rows that do not match its header. Look for "
            f"a stray separator or quote, or decimal commas without quotes. ({str(error).strip()})"
        ) from None
    return table.set_axis(header, axis="columns").set_axis(lines_of_rows)


def _has_quoted_na(path: Path, encoding: str) -> bool:
    with path.open(encoding=encoding) as stream:
        return any('"NA"' in line for line in stream)


def _read_excel(
    path: Path, known_column: str | None, options: Namespace, used: Collection[str] | None
) -> pd.DataFrame:
    sheet = options.sheet
    try:
        if sheet == 0 and known_column is not None:  # 0 is the default; --sheet gives text
            sheet = _find_sheet(path, known_column)
        cells = pd.read_excel(path, sheet, header=None, keep_default_na=False, na_values=[""])
    except ImportError as error:
        raise ValueError(
            f"No reader for {path} is installed. Save it as .xlsx or CSV, or add one: {error}"
        ) from None
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as an Excel file: {error}") from None
    top = cells[:_LINES_SEARCHED_FOR_HEADER].to_numpy().tolist()
    _, row = _find_header({"": top}, known_column, path)
    table = cells[row + 1 :].set_axis(cells.index[row + 1 :] + 1)
    missing = spellings.missing_words(
        _columns(table.astype("str"), top[row]), used, options.missing
    )
    for column, words in zip(table, missing, strict=True):
        table[column] = table[column].mask(table[column].astype("str").str.strip().isin(words))
    return table.infer_objects().set_axis(top[row], axis="columns")


def _find_sheet(path: Path, column: str) -> str | int:
    """Return the first sheet, unless it lacks the column and another has it."""
    tops = pd.read_excel(path, None, header=None, nrows=_LINES_SEARCHED_FOR_HEADER, na_filter=False)
    found = [name for name, top in tops.items() if column.casefold() in _names(top.values.flat)]
    if not found or found[0] == next(iter(tops)):
        return 0
    if len(found) > 1:
        raise ValueError(f"the sheets {listed(found)} each have {column!r}. Choose with --sheet.")
    warnings.warn(f"Reading the sheet {found[0]!r}, which has {column!r}.", stacklevel=1)
    return found[0]


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import ArrowException, parquet

    try:
        rows = parquet.read_metadata(path).num_rows
    except ArrowException as error:
        raise ValueError(f"{path} cannot be read as a Parquet file: {error}") from None
    require_at_most("rows", rows, MAX_ROWS, "Use a sample of the rows.")
    table = pd.read_parquet(path)
    named = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(named).set_axis(pd.RangeIndex(1, rows + 1))


def _find_header(
    splits: Mapping[str, Sequence[Sequence[object]]], known: str | None, path: Path
) -> tuple[str, int]:
    """Return the separator and row. ``splits`` holds the top rows as each separator cuts them."""
    candidates = []
    for separator, rows in splits.items():
        for row, cells in enumerate(rows):
            if names := _names(cells):
                is_known, several = known is not None and known.casefold() in names, len(names) > 1
                # Without the known column, the header is the first row with several cells.
                rank = (is_known and several, is_known, several, -row, len(names))
                candidates.append((*rank, separator))
    if not candidates:
        raise ValueError(f"{path} is empty.")
    *_, minus_row, _, separator = max(candidates)
    return separator, -minus_row


def _columns(texts: pd.DataFrame, header: Sequence[object]) -> list[pd.Series]:
    """Each column's filled cells under its name. A file may repeat a name, so this is a list."""
    named = zip(texts, map(_name, header), strict=True)
    return [texts[column].dropna().str.strip().rename(name) for column, name in named]


def _names(cells: Iterable[object]) -> list[str]:
    return [name.casefold() for name in map(_name, cells) if name]


def _name(cell: object) -> str:
    return "" if pd.isna(cell) else str(cell).strip()
