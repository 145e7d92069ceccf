import os
import sys
from argparse import Namespace
from pathlib import Path

import pandas as pd
import pytest

import bayesgauge as bg
from bayesgauge.cli import main
from bayesgauge.cli.saved_draws import read_saved_draws
from bayesgauge.cli.tables import read_table

TABLE = pd.DataFrame({"x": [1.5, 2.5, 4.5], "y": [2, 3, 7]})
VALIDATE = "validate data.csv --target y"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, sheet=0):
    return read_table(name, "y", Namespace(sheet=sheet)).to_dict("list")


def write_workbook(**sheets):
    with pd.ExcelWriter("book.xlsx") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False)


def stan_draws(text):
    Path("stan.csv").write_text(text)
    tree = read_saved_draws(["stan.csv"], bg.BetaBinomial(1, 2).layout, None, None)
    return tree["posterior"]["p"].values.tolist()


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


@pytest.mark.parametrize("settings", ["# method = variational\n", ""])
def test_the_mean_row_of_variational_output_is_not_a_draw(settings):
    rows = "# Stepsize adaptation complete.\n0,0,0,0.5\n0,-1,-2,0.25\n0,-2,-1,0.75\n"
    assert stan_draws(f"{settings}lp__,log_p__,log_g__,p\n{rows}") == [[0.25, 0.75]]


def test_every_row_of_laplace_output_is_a_draw():
    text = "# method = laplace\nlog_p__,log_g__,p\n-1,-2,0.25\n-2,-1,0.75\n"
    assert stan_draws(text) == [[0.25, 0.75]]


def test_an_optimisers_iterations_are_not_draws():
    with pytest.raises(ValueError, match="optimize method, whose rows are not draws"):
        stan_draws("# method = optimize\n#   save_iterations = true\nlp__,p\n-9,0.1\n-5,0.5\n")
