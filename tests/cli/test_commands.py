import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import bayesgauge as bg
from bayesgauge.cli import main
from bayesgauge.cli.models import build_model
from bayesgauge.cli.parser import build_parser
from cases import outside, truth

pytestmark = pytest.mark.filterwarnings("always::UserWarning")
CARS = bg.example_data("cars").dropna()[::9][["mpg", "horsepower", "origin"]]
CLEAN = CARS.to_csv(index=False)
LINE = ["example:cars", "--target", "mpg", "--features", "horsepower"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        found = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status == 2 else json.loads(out) if "--json" in arguments else out + err

    return run


def test_validate_writes_json_a_report_and_a_file(run, tmp_path):
    data = outside("fcml_logregdata.csv")
    model = [data, "--target", "t", "--no-intercept", "--prior-var", 10, "--seed", 1]
    found = run(
        "validate", *model, "--json", "--strict", "--html", "a.html", "--save", "a.nc", status=1
    )
    verdicts = {name: method["verdict"] for name, method in found["methods"].items()}
    assert verdicts == {"nuts": "pass", "metropolis": "pass", "laplace": "fail"}
    assert found["reference"]["mean"] == pytest.approx(truth("logregdata_v10")["mean"], abs=1e-8)
    assert "The mean of w[x2] is 0.60 sd too low" in run("report", "a.nc", "--html", "b.html")
    assert (tmp_path / "b.html").read_text().count("<img") == 6


def test_missing_rows_are_counted_aloud(run):
    assert "Dropped 14 of 406 rows" in run("reference", *LINE)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (CARS.to_csv(index=False, sep=";"), []),
        (CARS.to_csv(index=False, sep="\t"), []),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.replace("\n", "\n\n,,\n", 3), []),
        (CLEAN.replace("mpg,horsepower,origin", " MPG , horsepower,origin "), []),
        ("Cars, as measured; 1982\n\n" + CLEAN, []),
        (CLEAN.replace("\n", ",\n"), []),
        (CARS.to_csv(), []),
        (CARS.to_csv(index=False, sep=";", decimal=","), ["--decimal", ","]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
    ],
    ids=range(10),
)
def test_files_as_people_save_them(text, flags, run, tmp_path):
    (tmp_path / "cars.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    found = run("reference", "cars.csv", "--target", "mpg", "--json", *flags)["reference"]
    assert found["mean"] == bg.reference(bg.LinearRegression.from_frame(CARS, "mpg")).mean.tolist()
    if flags:
        assert flags[0] in run("reference", "cars.csv", "--target", "mpg", status=2)


def test_excel_and_parquet(run):
    CARS.to_excel("cars.xlsx", index=False, startrow=2)
    CARS.to_parquet("cars.parquet")
    expected = bg.reference(bg.LinearRegression.from_frame(CARS, "mpg")).mean.tolist()
    for name in ("cars.xlsx", "cars.parquet"):
        assert run("reference", name, "--target", "mpg", "--json")["reference"]["mean"] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv", "--target", "y"], "no file nowhere.csv"),
        (["example:cars", "--target", "mgp"], "Did you mean 'mpg'"),
        (["example:cars"], "--target"),
        (["example:cars", "--target", "origin"], "3 classes"),
        (["three.csv", "--target", "y"], "3 classes"),
        (["stray.csv", "--target", "y"], "row 4: 'n.d.' is not a number"),
        (["empty.csv", "--target", "y"], "is empty"),
        (["ragged.csv", "--target", "y"], "do not match its header"),
        ([*LINE, "--prior-var", "-1"], "--prior-var must be a positive"),
        ([*LINE, "--prior-var", "nan"], "--prior-var must be finite"),
        ([*LINE, "--probability-tolerance", "0.1"], "Say where, with --at."),
        (["odd.csv", "--target", "y"], "row 3: 'seed=1' is not a number"),
        (["mine.py:model", "--degree", "0"], "--degree does not apply"),
        ([*LINE, "--model", "polynomial"], "needs --degree"),
        ([*LINE, "--model", "linear", "--link", "probit"], "--link does not apply"),
        ([*LINE, "--html", "no/where.html"], "folder no does not exist"),
        (["three.csv", "--target", "y", "--save", "three.csv"], "is the input file"),
        (["example:cars", "--formula", "mpg ~ ("], "cannot be read"),
    ],
)
def test_bad_input_gets_a_message(arguments, message, run, tmp_path):
    files = {"three": "x,y\n1,0\n2,1\n3,2\n", "stray": "x,y\n1,0\n\nn.d.,1\n3,1\n", "empty": ""}
    files |= {"ragged": "x,y\n1,0\n2,1,7\n", "odd": "x,y\n1,0\nseed=1,1\n3,1\n"}
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    assert message in run("validate", *arguments, status=2)


def test_a_saved_reference_is_shown_but_has_no_page(run):
    run("reference", *LINE, "--save", "truth.nc")
    assert "w[horsepower]" in run("report", "truth.nc")
    assert "has no page" in run("report", "truth.nc", "--html", "truth.html", status=2)


def test_a_closed_pipe_does_not_cost_the_file(tmp_path):
    command = [sys.executable, "-m", "bayesgauge", "reference", *LINE, "--save", "truth.nc"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert "w[horsepower]" in bg.load(tmp_path / "truth.nc").names


def test_what_a_users_density_prints_stays_out_of_the_json(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import bayesgauge as bg\n"
        "def log_g(x):\n"
        "    print('called')\n"
        "    return -x[:, 0] ** 2 / 2\n"
        "model = bg.CustomModel(log_g, [0.1], names=['x'], vectorized=True)\n"
    )
    pd.DataFrame({"x": np.random.default_rng(0).normal(size=2000)}).to_csv("x.csv", index=False)
    assert run("check", "mine.py:model", "--draws", "x.csv", "--json")["estimate_verdict"] == "pass"


def test_compare(run):
    assert run("compare", *LINE, "--degrees", "0-3", "--json", "--sensitivity")["best"] == 2
    found = run("compare", *LINE, "--features", "weight_lb,year", "--json")
    assert found["best"] == "weight_lb,year"


def test_check_reads_netcdf_and_cmdstan(run, tmp_path):
    cars = bg.example_data("cars").dropna()
    draws = bg.reference(bg.LinearRegression.from_frame(cars, "mpg", ["horsepower"])).sample(
        4000, 1
    )
    draws.to_netcdf("draws.nc")
    assert run("check", *LINE, "--draws", "draws.nc", "--json", "--strict")["verdict"] == "pass"
    found = run("check", *LINE, "--draws", "draws.nc", "--json", "--html", "fit.html")
    assert found["worst_error"] < found["error_bound"] < 0.1
    assert "You can report these estimates" in (tmp_path / "fit.html").read_text()
    assert "input file" in run(
        "check", *LINE, "--draws", "draws.nc", "--html", "draws.nc", status=2
    )
    for chain in range(4):
        own = draws["posterior"].sel(chain=chain)
        columns = {"divergent__": 0, "alpha": own["w"][:, 0], "beta.1": own["w"][:, 1]}
        header, rows = (
            pd.DataFrame(columns | {"sigma": np.sqrt(own["noise_var"])})
            .to_csv(index=False)
            .split("\n", 1)
        )
        warm_up = "1,0,0,99\n" * 500
        text = f"# model = line\n{header}\n{warm_up}# Adaptation terminated\n# 1, 1\n{rows}# done\n"
        (tmp_path / f"{chain}.csv").write_text(text)
    stan = ["check", *LINE, "--draws", *(f"{chain}.csv" for chain in range(4))]
    assert "--variables" in run(*stan, status=2)
    found = run(*stan, "--variables", "alpha,beta", "--noise-sd", "sigma", "--json")
    assert (found["verdict"], found["draws"], found["divergences"]) == ("pass", 16_000, 0)
    run(*stan, "--variables", "alpha,beta,sigma", "--strict", status=1)


@pytest.mark.long
def test_groups_and_families_go_through_bambi(run):
    pytest.importorskip("bambi")
    grouped = ["example:penguins", "--formula", "body_mass_g ~ scale(Bill_length_mm) + (1|species)"]
    names = run("reference", *grouped, "--json")["reference"]["names"]
    assert {"Intercept", "1|species[Gentoo]", "1|species_sigma"} <= set(names)
    counts = ["example:cars", "--target", "horsepower", "--features", "weight_lb"]
    options = build_parser().parse_args(["reference", *counts, "--family", "poisson"])
    with pytest.warns(UserWarning, match="Dropped 6"):
        model = build_model(options)
    assert model.layout.names == ["Intercept", "weight_lb"]
    assert "poisson" in " ".join(model.describe())
    assert "--prior-var" in run("reference", *grouped, "--prior-var", "1", status=2)


@pytest.fixture
def mixed_columns(tmp_path):
    pytest.importorskip("bambi")
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    columns = {"x": x, "big": (5e9 + 1e9 * x).round(), "y": x + rng.normal(size=60)}
    table = pd.DataFrame(columns | {"ill": np.where(x + rng.logistic(size=60) > 0, "yes", "no")})
    table.assign(n=9, k=rng.integers(9, size=60)).to_csv(tmp_path / "mixed.csv", index=False)
    return table


def bambi_model_of(tmp_path, *flags):
    return build_model(
        build_parser().parse_args(["reference", str(tmp_path / "mixed.csv"), *flags])
    )


def test_bambi_gets_whole_numbers_only_as_counts_and_labels(mixed_columns, tmp_path):
    flags = "--formula", "p(k, n) ~ I(big**2) + (1|k)", "--family", "binomial"
    model = bambi_model_of(tmp_path, *flags)
    [square] = model.source.backend.distributional_components["p"].component.common_terms.values()
    np.testing.assert_allclose(square.data, mixed_columns["big"] ** 2)
    assert "1|k[3]" in model.layout.names


@pytest.mark.parametrize(("flags", "positive"), [((), "yes"), (("--positive", "no"), "no")])
def test_bambi_models_the_same_class_as_we_do(mixed_columns, tmp_path, flags, positive):
    model = bambi_model_of(tmp_path, "--formula", "ill ~ x", "--family", "bernoulli", *flags)
    assert model.observed()[0].values.tolist() == (mixed_columns["ill"] == positive).tolist()
    assert f"The positive class is {positive!r}." in model.describe()


@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("big ~ log(x)", "gaussian", "log(x) is not finite"),
        ("abs(y) ~ x", "poisson", "needs counts"),
        ("k ~ x", "binomial", "p(successes, trials)"),
        ("ill ~ x", "gaussian", "holds text"),
        ("y ~ I(x*1e-3)", "gaussian", "'1e-3'"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_data_that_do_not_suit_a_family(run, mixed_columns, formula, family, cause):
    assert cause in run(
        "reference", "mixed.csv", "--formula", formula, "--family", family, status=2
    )


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("print(year)", "'print'"),
        ("np.log(year)", "'np.log'"),
        ("`year`(1)", "not a function"),
        ("{year}", "'{'"),
        ("np.pi", "np.pi"),
        ("I(9**9**9)", "'**'"),
    ],
)
def test_a_formula_for_bambi_stays_data(run, term, cause):
    assert cause in run(
        "reference", "example:cars", "--formula", f"mpg ~ {term} + (1|year)", status=2
    )


def test_a_users_own_model_and_sampler(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np, bayesgauge as bg\n"
        "print('loading')\n"
        "coin = bg.BetaBinomial(6, 9).to_pymc()\n"
        "def exact(target, *, draws, chains, random_seed):\n"
        "    return np.random.default_rng(random_seed).beta(7, 4, (chains, draws, 1))\n"
    )
    found = run("validate", "mine.py:coin", "--methods", "mine.py:exact", "--seed", 1, "--json")
    assert found["methods"]["exact"]["verdict"] == "pass"


@pytest.mark.parametrize(
    ("arguments", "unwanted"), [(["--help"], "numpy"), (["reference", *LINE], "pymc")]
)
def test_light_commands_import_little(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "bayesgauge", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "bayesgauge.cli" in imported
    assert unwanted not in imported


@pytest.mark.long
def test_ctrl_c_leaves_no_verdict_and_no_process(tmp_path, interruptible):
    import psutil

    (tmp_path / "mine.py").write_text(
        "import os, time\n"
        "def hangs(target, **run):\n"
        "    open('started', 'w').close()\n"
        "    time.sleep(600)\n"
    )
    command = [
        sys.executable,
        "-m",
        "bayesgauge",
        "benchmark",
        "--problems",
        "bounded",
        "--methods",
        "mine.py:hangs",
    ]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        while not (tmp_path / "started").exists() and process.poll() is None:
            time.sleep(0.1)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (130, "")
    assert "Interrupted" in err
    assert children
    assert not any(child.is_running() for child in children)
