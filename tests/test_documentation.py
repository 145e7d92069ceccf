"""Every example in a docstring, a page of the manual or a notebook runs."""

import doctest
import importlib
import inspect
import re
import shlex
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import bayesgauge as bg
from bayesgauge.cli import main
from bayesgauge.cli.parser import build_parser

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = sorted(
    ".".join(path.relative_to(ROOT / source).with_suffix("").parts)
    for source in ("models", "analysis")
    for path in (ROOT / source).rglob("*.py")
    if ">>>" in path.read_text(encoding="utf-8")
)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    module = importlib.import_module(name)
    outcome = doctest.testmod(module, extraglobs={"bg": bg, "np": np}, optionflags=flags)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


def test_every_public_name_has_an_example():
    public = [getattr(bg, name) for name in bg.__all__ if name != "plots"]
    public += [getattr(bg.plots, name) for name in bg.plots.__all__]
    assert [item.__name__ for item in public if ">>>" not in inspect.getdoc(item)] == []


def is_printed(shown, printed):
    """Word for word, with ... for anything. Another processor gives other Monte Carlo errors."""
    number = r"(\d+(?:\.\d+)?)"
    pieces = (re.split(number, " ".join(each.split()))[::2] for each in shown.split("..."))
    pattern = ".*?".join(number.join(map(re.escape, words)) for words in pieces)
    found = re.search(pattern, " ".join(printed.split()))
    expected = pytest.approx(list(map(float, re.findall(number, shown))), rel=0.02, abs=0.04)
    return found is not None and list(map(float, found.groups())) == expected


def test_output_that_differs_is_noticed():
    shown = "The mean is 0.23 sd\n too high. ... R-hat 1.00"
    assert is_printed(shown, "The mean is 0.24 sd too high. Use NUTS. R-hat 1.00.")
    assert not is_printed(shown, "The mean is 0.33 sd too high. Use NUTS. R-hat 1.00.")
    assert not is_printed(shown, "The mean is 0.23 sd too low. Use NUTS. R-hat 1.00.")


@pytest.mark.long
@pytest.mark.filterwarnings("always:Dropped")
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_manual(path, capsys):
    text, names = path.read_text(encoding="utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    # Commands on the example data are run. The others need the reader's files, so are parsed.
    commands = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    for line in re.findall(r"^(?:.*uv run (?:--no-dev )?)?bayesgauge (.*)", commands, re.MULTILINE):
        arguments = shlex.split(line, comments=True)
        build_parser().parse_args(arguments)
        if "example:" in line and "--draws" not in line:
            assert main(arguments) == 0
    if path.name == "README.md":
        printed, shown = capsys.readouterr().out, re.findall(r"```text\n(.*?)```", text, re.DOTALL)
        assert len(shown) == 2
        assert [each for each in shown if not is_printed(each, printed)] == [], printed


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings}


@pytest.mark.parametrize("path", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        target = path.parent / name if name else path
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


@pytest.mark.long
def test_notebooks_run_without_warnings_and_are_stored_with_outputs(monkeypatch):
    """They share one kernel, and so its imports and compiled code, but none of their names."""
    monkeypatch.setenv("TQDM_DISABLE", "1")  # a bar is no warning
    together = nbformat.v4.new_notebook()
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        assert all(cell.execution_count for cell in cells)
        together.cells += [*cells, nbformat.v4.new_code_cell("%reset -f")]
    nbclient.execute(together, timeout=600)
    outputs = [output for cell in together.cells for output in cell.outputs]
    assert len(outputs) > 40
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
