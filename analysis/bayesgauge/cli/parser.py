"""The command line's arguments."""

import csv
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from bayesgauge import __version__

_FILE = (
    "a CSV, TSV, Excel or Parquet file; example:penguins or example:cars; "
    "a Stan program, MODEL.stan; or SCRIPT.py:NAME for a model of your own"
)
_METHODS = "names, or SCRIPT.py:FUNCTION for your own (default: nuts,metropolis,laplace)"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="bayesgauge",
        description="Tell whether Bayesian inference is right, against the true posterior.",
        epilog="Try: bayesgauge validate example:penguins --target sex --features body_mass_g",
    )
    parser.add_argument("--version", action="version", version=f"bayesgauge {__version__}")
    parser.set_defaults(json=False, html=None, save=None, strict=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    validate = command("validate", "run methods on a model and judge each")
    _add_model(validate)
    _add_reference(validate)
    _add_judging(validate)
    _add_running(validate)
    validate.add_argument("--max-draws", type=int, metavar="N", help="for one method (400,000)")
    _add_output(validate)

    reference = command("reference", "print the true posterior alone")
    _add_model(reference)
    _add_reference(reference)
    _add_output(reference, html=False)

    compare = command("compare", "weigh models by their evidence")
    _add_model(compare, several=True)
    compare.add_argument("--degrees", metavar="0-8", help="compare polynomials of these degrees")
    compare.add_argument("--sensitivity", action="store_true", help="repeat over prior scales")
    _add_output(compare)

    check = command("check", "judge draws that another tool saved")
    _add_model(check)
    _add_reference(check)
    check.add_argument(
        "--draws",
        dest="files_of_draws",
        nargs="+",
        required=True,
        metavar="FILE",
        help="ArviZ's netCDF, emcee's HDF5, or CSV files from Stan, R or Turing",
    )
    check.add_argument(
        "--variables",
        type=_names,
        metavar="A,B",
        help="the draws' variables that, in this order, are the model's parameters",
    )
    check.add_argument("--noise-sd", metavar="NAME", help="a variable whose square is noise_var")
    _add_judging(check)
    _add_output(check)

    benchmark = command("benchmark", "measure each method's cost to the right answer")
    _add_model(benchmark, optional=True)
    benchmark.add_argument(
        "--problems",
        type=_names,
        metavar="A,B",
        help="default: all, or FILE, which may be a folder of Stan programs",
    )
    benchmark.add_argument("--list", action="store_true", help="list the problems and stop")
    _add_running(benchmark)
    _add_judging(benchmark, predictions=False)
    benchmark.add_argument("--repeats", type=int, default=3, metavar="N")
    benchmark.add_argument("--draws", type=int, metavar="N", help="for each of four chains (5,000)")
    benchmark.add_argument("--timeout", type=float, default=600, metavar="S", help="a run (600)")
    benchmark.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    benchmark.add_argument("--out", metavar="FOLDER", help="keep each run there, and resume")
    _add_output(benchmark)

    report = command("report", "show a saved result, without sampling again")
    report.add_argument("file", metavar="FILE")
    report.add_argument("--html", metavar="PATH", help="write it as a page")

    explore = command("explore", "make an interactive lesson, on an example or on your own data")
    explore.add_argument("file", metavar="FILE", nargs="?", help="default: twelve penguins")
    explore.add_argument("--target", metavar="COLUMN")
    explore.add_argument(
        "--features",
        type=_names,
        metavar="A,B",
        help="two for a target of two classes, or one for a numeric target",
    )
    explore.add_argument("--positive", metavar="LABEL", help="the class that counts as 1")
    explore.add_argument("--html", metavar="PATH", help="write it as one file that opens offline")
    explore.add_argument("--port", type=int, help="serve it on this port (default: any free one)")
    explore.add_argument("--headless", action="store_true", help="do not open a browser")
    _add_reading(explore)
    explore.set_defaults(family=None, trials=None, standardize=False)
    return parser


def refuse_flags(options: Namespace, names: Iterable[str], where: str) -> None:
    for name in names:
        if (value := vars(options).get(name)) is not None and value is not False:
            raise ValueError(f"--{name.replace('_', '-')} does not apply {where}.")


def _add_model(parser: ArgumentParser, several: bool = False, optional: bool = False) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?" if optional else None, help=_FILE)
    action, again = ("append", "; give it once for each model") if several else ("store", "")
    add = parser.add_argument_group("model").add_argument
    add("--data", metavar="FILE", help="the JSON data of a Stan program")
    add("--target", metavar="COLUMN")
    add("--features", type=_names, action=action, metavar="A,B", help=f"default: all others{again}")
    add("--formula", action=action, help=f"such as 'y ~ a + log(b)', for the two above{again}")
    add("--model", choices=("logistic", "linear", "polynomial"), help="default: by the target")
    add("--family", metavar="NAME", help="one of Bambi's, which also builds any formula with |")
    add("--degree", type=int, metavar="M")
    add("--no-intercept", action="store_true")
    add("--standardize", action="store_true", help="scale numeric features to mean 0 and sd 1")
    add("--prior-var", type=float, metavar="V", help="of every raw weight (default: from the data)")
    add("--prior-scale", type=float, metavar="S", help="of the default prior (2.5)")
    add("--noise-var", type=float, metavar="V", help="default: unknown")
    add("--link", choices=("logit", "probit"))
    add("--positive", metavar="LABEL", help="the class that counts as 1")
    add("--trials", metavar="COLUMN", help="the target counts successes out of this")
    _add_reading(parser)


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    add("--encoding", default="utf-8-sig", metavar="NAME", help="default: UTF-8")
    add("--decimal", metavar="CHAR", help="default: a point")
    add("--thousands", metavar="CHAR")
    add(
        "--missing",
        type=_names,
        metavar="A,B",
        help="the words for a missing value; with '', NA and null are levels of a category",
    )
    add("--sheet", default=0, metavar="NAME", help="in Excel (default: the one with the target)")


def _add_reference(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the true posterior").add_argument
    add("--reference", metavar="FILE", help="take it from a result that --save wrote")
    add("--var-names", type=_names, metavar="A,B", help="these variables, which may be transformed")
    add("--accuracy", type=float, metavar="SDS", help="the largest error to accept")
    add("--max-seconds", type=float, metavar="S", help="give up after this long (300)")


def _add_judging(parser: ArgumentParser, predictions: bool = True) -> None:
    add = parser.add_argument_group("judging").add_argument
    add("--tolerance", type=float, default=0.1, metavar="SDS", help="of the sampler (0.1)")
    if predictions:
        add("--estimate-tolerance", type=float, default=0.25, metavar="SDS", help="default: 0.25")
        add("--at", metavar="FILE", help="also judge predictions at these rows")
        add("--probability-tolerance", type=float, metavar="P", help="of those predictions")
    add("--strict", action="store_true", help="exit with 1 unless every sampler passes")


def _add_running(parser: ArgumentParser) -> None:
    default = ["nuts", "metropolis", "laplace"]
    parser.add_argument("--methods", type=_names, default=default, metavar="A,B", help=_METHODS)
    parser.add_argument("--seed", type=int, metavar="N")


def _add_output(parser: ArgumentParser, html: bool = True) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="write one JSON object to standard output")
    if html:
        add("--html", metavar="PATH", help="write a report that opens offline")
    add("--save", metavar="PATH", help="write the result as netCDF")


def _names(text: str) -> list[str]:
    """Split at commas. A name that holds one goes in double quotes."""
    cells = next(csv.reader([text], skipinitialspace=True), [])
    return [name.strip() for name in cells if name.strip()]
