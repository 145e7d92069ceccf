import json
import os
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesgauge.cli import main
from bayesgauge.cli.tables import read_table

TABLE = pd.DataFrame({"x": [1.5, 2.5, 4.5], "y": [2, 3, 7]})
VALIDATE = "validate data.csv --target y"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, sheet=0):
    return read_table(name, "y", Namespace(sheet=sheet, missing=None)).to_dict("list")


def write_workbook(**sheets):
    with pd.ExcelWriter("book.xlsx") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("report data.csv --html data.csv", "is the input file"),
        (f"{VALIDATE} --save soft", "is the input file"),
        (f"{VALIDATE} --html hard", "is the input file"),
        (f"{VALIDATE} --at at.csv --html at.csv", "is the input file"),
        (f"{VALIDATE} --methods nuts,mine.py:sampler --save mine.py", "is the input file"),
        ("validate mine.py:model --html mine.py", "is the input file"),
        (f"{VALIDATE} --save s --html runs/../s", "is the --save file"),
        (f"{VALIDATE} --save s --html dangling", "is the --save file"),
        ("compare data.csv --target y --save s --html s", "is the --save file"),
        ("benchmark --out new --save new", "is the --out path"),
        ("benchmark --out runs --html runs/run-1.nc", "is the --out path"),
    ],
)
def test_an_output_never_replaces_a_file_in_use(command, message, capsys):
    os.mkdir("runs")
    files = [Path(name) for name in ("data.csv", "at.csv", "mine.py", "runs/run-1.nc")]
    for file in files:
        file.write_text("kept")
    os.symlink("data.csv", "soft")
    os.symlink("s", "dangling")
    os.link("data.csv", "hard")
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert {file.read_text() for file in files} == {"kept"}


@pytest.mark.parametrize(
    "table",
    [
        TABLE.set_index("x"),
        TABLE.set_index(["x", "y"]),
        TABLE.set_index("x", drop=False),
        TABLE.set_axis([7, 3, 9]),
    ],
)
def test_a_parquet_files_named_index_is_read_as_columns(table):
    table.to_parquet("data.parquet")
    assert read("data.parquet") == TABLE.to_dict("list")


@pytest.mark.parametrize("cover", [pd.DataFrame(), pd.DataFrame({"About": ["a survey"]})])
def test_the_sheet_with_the_target_is_found(cover):
    write_workbook(cover=cover, data=TABLE)
    with pytest.warns(UserWarning, match="Reading the sheet 'data'"):
        assert read("book.xlsx") == TABLE.to_dict("list")


def test_several_sheets_with_the_target():
    write_workbook(old=TABLE, new=TABLE + 1)
    assert read("book.xlsx")["y"] == [2, 3, 7]
    write_workbook(cover=pd.DataFrame(), old=TABLE, new=TABLE + 1)
    with pytest.raises(ValueError, match="'old', 'new'.*--sheet"):
        read("book.xlsx")
    assert read("book.xlsx", "new")["y"] == [3, 4, 8]


def test_a_workbook_with_no_reader_gets_a_remedy(monkeypatch):
    for reader in ("xlrd", "python_calamine"):
        monkeypatch.setitem(sys.modules, reader, None)
    Path("old.xls").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1"))
    with pytest.raises(ValueError, match="Save it as .xlsx or CSV"):
        read("old.xls")


@pytest.fixture
def fit(capsys):
    """The true means of a regression on data.csv or data.xlsx, or else the command's refusal."""

    def fit(*flags, file="data.csv"):
        status = main(["reference", file, "--target", "y", "--json", *flags])
        out, err = capsys.readouterr()
        assert status == (0 if out else 2)
        found = json.loads(out)["reference"] if out else None
        return dict(zip(found["names"], found["mean"], strict=True)) if found else err

    return fit


def write(separator, **columns):
    pd.DataFrame(columns).to_csv("data.csv", sep=separator, index=False)


def german(values, digits=0):
    return [f"{value:,.{digits}f}".translate(str.maketrans(",.", ".,")) for value in values]


@pytest.mark.parametrize(
    ("separator", "least", "most", "digits"),
    [(";", 700, 1900, 1), (";", 700, 1900, 0), (",", 700, 1900, 0), (";", 1006, 1900, 0),
     ("\t", 7, 1_900_000, 0)],
)  # fmt: skip
def test_dots_that_group_thousands_are_asked_about(separator, least, most, digits, fit):
    x = np.linspace(least, most, 12).round()
    y = (x / most * 90 + np.arange(12) % 3).round(digits)
    write(",", x=x, y=y)
    expected = fit()
    write(separator, x=german(x), y=german(y, digits))
    [row, *_] = np.flatnonzero(x >= 1000)
    for flags in ([], ["--decimal", ","]):
        assert f"row {row + 2}: '{german(x)[row]}'" in fit(*flags)
        assert "--thousands ." in fit(*flags)
    assert fit("--thousands", ".") == fit("--thousands", ".", "--decimal", ",") == expected


def test_three_decimals_are_read_where_the_file_or_the_user_says_so(fit):
    x, y = ["1.250", "2.125", "3.500", "7.001"], [10, 20, 30, 71.5]
    write(",", x=x, y=y)
    expected = fit()
    write(";", x=x, y=y)
    assert fit() == expected
    write(";", x=x, y=y, unused=["700", "1.006", "1.900", "800"])
    assert fit("--features", "x") == expected
    assert "w[unused]" in fit("--decimal", ".")


@pytest.mark.parametrize("mark", ".,")
def test_a_thousands_mark_out_of_place_is_refused(mark, fit):
    write(";", x=[f"1{mark}200", f"1{mark}5", "900"], y=[10, 20, 31])
    assert f"row 3: '1{mark}5' is not in groups of three" in fit("--thousands", mark)


def test_thousands_in_a_workbooks_text_cells_are_refused(fit):
    pd.DataFrame({"x": [700, "1.006", "1.900"], "y": [1.5, 2, 4]}).to_excel(
        "data.xlsx", index=False
    )
    assert "row 3: '1.006' is text" in fit(file="data.xlsx")


@pytest.mark.filterwarnings("always:Dropped")
@pytest.mark.parametrize("file", ["data.csv", "data.xlsx"])
@pytest.mark.parametrize("word", ["NA", "null"])
def test_a_level_that_is_spelt_like_a_missing_value_is_asked_about(word, file, fit):
    table = pd.DataFrame({"g": ["east", word, "west"] * 4, "y": np.arange(12) * 1.5})
    (table.to_csv if file == "data.csv" else table.to_excel)(file, index=False)
    assert f"row 3: '{word}' may be a level" in fit(file=file)
    assert f"w[g={word}]" in fit("--missing", "", file=file)
    assert list(fit("--missing", word, file=file)) == ["w[intercept]", "w[g=west]", "noise_var"]


@pytest.mark.filterwarnings("always::UserWarning")
def test_na_is_missing_where_the_file_shows_that_it_is(fit):
    y = [1.5, 2, 4.5, 3, 7, 9]
    write(",", g=["east", "NA", "west"] * 2, y=["NA", *y[1:]])
    assert "w[g=west]" in fit()
    assert "'NA' in column 'g' was read as missing" in fit("--prior-var", "-1")
    write(",", g=["EU", "NA", "AS"] * 2, y=["NA", *y[1:]])
    assert "may be a level" in fit()
    assert "w[g=NA]" in fit("--missing", "")
    as_r_writes = '"g","y"\n"EU",1.5\n{},2\n"AS",4\n"EU",3\n"AS",9\n'
    Path("data.csv").write_text(as_r_writes.format("NA"))
    assert list(fit()) == ["w[intercept]", "w[g=EU]", "noise_var"]
    Path("data.csv").write_text(as_r_writes.format('"NA"'))
    assert "may be a level" in fit()
