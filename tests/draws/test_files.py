"""Files as CmdStan, JAGS and R wrote them: see outputs/README.md."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stanio
import xarray as xr

import bayesgauge as bg
from bayesgauge.cli import main
from bayesgauge.draws import read_draws
from bayesgauge_models.core.layout import Layout, Variable

OUTPUTS = Path(__file__).parent / "outputs"
CHAINS = [OUTPUTS / "chain_1.csv", OUTPUTS / "chain_2.csv"]
MEANS = {"rate": 2.5, "beta": [-10, -20], "m": [[110, 120, 130], [210, 220, 230]]}
SDS = {"rate": 10**0.5 / 4, "beta": np.ones(2), "m": np.ones((2, 3))}
TRUTH = bg.Reference.from_moments(MEANS, sd=SDS)
LAYOUT = TRUTH.parts.layout


def read(source, layout=LAYOUT):
    return read_draws(OUTPUTS / source if isinstance(source, str) else source, layout)


def edited(tmp_path, name, change):
    (tmp_path / name).write_text(change((OUTPUTS / name).read_text()))
    return tmp_path / name


def jags_draws():
    """(chain, draw, parameter), from the files that R's were made of."""
    by_column = [np.loadtxt(OUTPUTS / f"CODAchain{chain}.txt")[:, 1] for chain in (1, 2)]
    return np.reshape(by_column, (2, 9, 20)).swapaxes(1, 2)[..., [0, 1, 2, 3, 5, 7, 4, 6, 8]]


def test_cmdstans_chains_against_stanio():
    header, values = stanio.read_csv(list(map(str, CHAINS)))
    variables = stanio.parse_header(header)
    each = [variables[name].extract_reshape(values[:, 40:]).reshape(2, 20, -1) for name in MEANS]
    draws = read(CHAINS)
    np.testing.assert_allclose(draws.theta, np.concatenate(each, axis=-1), rtol=1e-15)
    assert draws.divergences == variables["divergent__"].extract_reshape(values[:, 40:]).sum()
    assert draws.weights is None  # though there are quantities named weight and log_ratio


@pytest.mark.parametrize("name", ["pathfinder.csv", "variational.csv", "laplace.csv"])
def test_each_of_cmdstans_approximations_gives_its_draws_in_their_places(name):
    draws = read(name)
    assert draws.theta.shape == (1, 20, 9)
    assert np.abs(draws.flat - TRUTH.mean).max() < 5  # neighbours in an array are 10 apart


@pytest.mark.parametrize("marker", ["# Adaptation terminated\n", ""])
def test_thinned_warm_up_is_left_out_with_or_without_its_marker(marker, tmp_path):
    path = edited(tmp_path, "thinned.csv", lambda text: re.sub("# Adapt.*\n", marker, text))
    assert read(path).count == 7


@pytest.mark.parametrize(
    "settings",
    [None, "# stan_version_major=2\n# iter=60\n# warmup=40\n# save_warmup=1\n# thin=1\n"],
    ids=["CmdStan", "RStan"],
)
@pytest.mark.parametrize("rows", [0, 30, 40])
def test_a_run_cut_off_in_warm_up_is_refused(settings, rows, tmp_path):
    def cut(text):
        top, header, rest = text.partition("lp__")
        return (settings or top) + "".join((header + rest).splitlines(True)[: rows + 1])

    with pytest.raises(ValueError, match="ends during Stan's warm-up"):
        read(edited(tmp_path, "chain_1.csv", cut))


@pytest.mark.parametrize("lost", [1, 30])
def test_a_short_last_row_is_named(lost, tmp_path):
    path = edited(tmp_path, "chain_1.csv", lambda text: text[: text.index("# \n") - lost])
    with pytest.raises(ValueError, match="line 112, stops short"):
        read(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("diagnostic.csv", "Stan's diagnostic_file"),
        ("laplace_mode.csv", "optimize method, whose rows are not draws"),
        ("CODAindex.txt", "CODA output.*read.openbugs"),
        ("CODAchain1.txt", "CODA output.*read.openbugs"),
        ("nowhere.csv", "no file"),
    ],
)
def test_files_that_are_not_draws_are_refused_by_name(name, cause):
    with pytest.raises(ValueError, match=cause):
        read(name)


def test_a_stan_file_read_with_its_warm_up_is_refused():
    with pytest.raises(ValueError, match="begin with Stan's warm-up"):
        read(pd.read_csv(CHAINS[0], comment="#"))


@pytest.mark.parametrize("name", ["r_draws_df.csv", "r_dotted.csv", "r_weighted.csv"])
@pytest.mark.parametrize("load", [Path, lambda path: pd.read_csv(path).sample(frac=1)])
def test_rs_tables_hold_the_chains_of_jags(name, load):
    draws = read(load(OUTPUTS / name))
    np.testing.assert_allclose(draws.theta, jags_draws(), rtol=1e-15)
    if name == "r_weighted.csv":
        np.testing.assert_allclose(draws.weights, draws.flat[:, 0] / draws.flat[:, 0].sum())
    else:
        assert draws.weights is None


def test_a_dot_in_a_name_is_kept():
    draws = read("r_dotted.csv", Layout((Variable("rate.hat"), Variable("beta.2."))))
    np.testing.assert_allclose(draws.theta, jags_draws()[..., [0, 2]] * [2, 1])


def test_a_reference_may_name_elements_as_stan_does():
    draws = read(CHAINS, Layout((Variable("m[2,1]"), Variable("beta[1]"))))
    np.testing.assert_array_equal(draws.theta, read(CHAINS).theta[..., [6, 1]])


def test_stans_numbers_are_not_taken_for_labels_in_another_order():
    with pytest.raises(ValueError, match="labels or positions"):
        read(CHAINS, Layout((Variable("beta", ("group",), ((2, 1),)),)))


@pytest.mark.parametrize(
    ("columns", "chain", "draw", "divergent"),
    [
        (["b[1]", "b[2]"], "chain__", "iter__", "divergent__"),
        (["b[1]", "b[2]"], "chain", "iteration", "numerical_error"),
        (["b.0", "b.1"], "chain", "draw", "diverging"),
    ],
    ids=["CmdStanPy", "Turing", "from zero"],
)
def test_interleaved_chains_and_their_divergences(columns, chain, draw, divergent, tmp_path):
    theta = np.random.default_rng(0).normal(size=(3, 10, 2))
    table = pd.DataFrame(theta.swapaxes(0, 1).reshape(-1, 2), columns=columns)
    table[draw], table[chain] = np.divmod(table.index, 3)
    table[divergent] = table.index < 4
    table.to_csv(tmp_path / "draws.csv")
    for source in (table, table.drop(columns=draw), tmp_path / "draws.csv"):
        draws = read(source, Layout((Variable.unlabelled("b", (2,)),)))
        np.testing.assert_allclose(draws.theta, theta, rtol=1e-12)
        assert draws.divergences == 4


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        status = main(["check", *map(str, arguments), "--json"])
        out, err = capsys.readouterr()
        return err if status == 2 else json.loads(out)

    return command


def test_python_and_the_command_agree_on_weighted_draws(command):
    Path("mine.py").write_text(
        "import bayesgauge as bg\n"
        "truth = bg.CustomModel(lambda x: -(x[:, 0] + 10) ** 2 / 2, [-9.0], names=['beta[1]'],\n"
        "                       vectorized=True)\n"
    )
    path = OUTPUTS / "r_weighted.csv"
    found = command("mine.py:truth", "--draws", path)
    result = bg.check(path, bg.Reference.from_moments({"beta[1]": -10}, sd={"beta[1]": 1}))
    assert found["ess"] == pytest.approx(result.ess)
    assert "The draws are weighted by 'log_weight'." in set(found["notes"]) & set(result.notes)


def test_variables_are_matched_by_their_labels(command):
    cars = bg.example_data("cars").dropna()
    cars.to_csv("cars.csv", index=False)
    model = bg.LinearRegression.from_frame(cars, "mpg", ["weight_lb", "year"])
    exact = bg.reference(model).sample(random_seed=1)["posterior"]
    w, sigma = exact["w"], np.sqrt(exact["noise_var"])
    slopes = w.isel(coef=[2, 1]).rename(coef="slope")
    foreign = slopes.assign_coords(slope=["yr", "wt"]).rename(slope="short")
    theirs = {"alpha": w.isel(coef=0, drop=True), "beta": slopes, "other": foreign, "sigma": sigma}
    theirs["all"] = w.isel(coef=[2, 0, 1])
    xr.DataTree.from_dict({"posterior": xr.Dataset(theirs)}).to_netcdf("fit.nc")
    line = ["cars.csv", "--target", "mpg", "--features", "weight_lb,year", "--draws", "fit.nc"]
    line += ["--noise-sd", "sigma", "--variables"]
    expected = pytest.approx(bg.check(exact, model).worst_error)
    for names in ("alpha,beta", "all", "alpha,other[wt],other[yr]"):
        assert command(*line, names)["worst_error"] == expected
    assert "The labels of 'other' are 'yr', 'wt'" in command(*line, "alpha,other")


def test_a_quantity_that_might_be_a_weight_is_noted():
    assert any("'weight', 'log_ratio' may be" in note for note in bg.check(CHAINS, TRUTH).notes)
