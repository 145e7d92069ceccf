"""Stan programs, against closed forms and against what CmdStan itself wrote."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stanli
from arviz_base import from_dict
from scipy import stats

import bayesgauge as bg
from bayesgauge.cli import main
from bayesgauge.draws import read_draws
from bayesgauge.draws.reading import as_tree
from bayesgauge.references import compute
from bayesgauge.targets.adapters import density_for_references, snapshot
from cases import QUIET, error_in_sds

HERE, OUTPUTS = Path(__file__).parent / "stan", Path(__file__).parents[1] / "draws/outputs"
PROGRAM, DATA, FIT = (HERE / f"constrained.{kind}" for kind in ("stan", "json", "csv"))
COUNT = """
data { int<lower=0> count; }
parameters { real<lower=0> rate; }
transformed parameters { real twice = 2 * rate; }
model { rate ~ gamma(30, 1); count ~ poisson(rate); }
"""
COUNT_POSTERIOR = stats.gamma(70, scale=1 / 2)


@pytest.fixture(scope="module")
def constrained():
    return bg.StanModel(PROGRAM, DATA)


@pytest.fixture(scope="module")
def count():
    return bg.StanModel(COUNT, {"count": np.int64(40)})


@pytest.fixture(scope="module")
def truth(count):
    return bg.reference(count, var_names=["rate", "twice"])


def test_the_density_and_the_derived_variables_are_cmdstans(constrained):
    written = pd.read_csv(FIT, comment="#")
    free = constrained.unconstrain(read_draws(FIT, constrained.layout).flat)
    # Six digits of m, which is about 20, leave four of its deviation.
    gaps = constrained.unconstrained_log_density(free) - written["lp__"]
    np.testing.assert_allclose(gaps, gaps.mean(), atol=2e-3)
    assert constrained.derived.names == ["wait", "gap"]
    found = constrained.derived.values(free, ("gap", "wait"))
    np.testing.assert_allclose(found, written[["gap", "wait"]], atol=2e-4)


def test_each_element_has_the_name_and_the_value_that_stan_prints(constrained):
    names, written = constrained.layout.names, pd.read_csv(FIT, comment="#")
    assert names[3:8] == ["share[3]", "m[1,1]", "m[1,2]", "m[1,3]", "m[2,1]"]
    columns = [name.replace("[", ".").replace(",", ".").strip("]") for name in names]
    theta = written[columns].to_numpy()
    np.testing.assert_array_equal(read_draws(FIT, constrained.layout).flat, theta)
    np.testing.assert_allclose(
        constrained.constrain(constrained.unconstrain(theta)), theta, atol=1e-5
    )


@pytest.mark.parametrize("name", ["chain_1", "thinned", "pathfinder", "variational", "laplace"])
def test_the_lp_of_each_of_stans_methods_is_accepted_even_to_four_digits(name):
    own = bg.StanModel(OUTPUTS / "model.stan")
    own.require_own_draws(tree := as_tree(OUTPUTS / f"{name}.csv"))
    if name in ("chain_1", "pathfinder"):
        other = (OUTPUTS / "model.stan").read_text().replace("gamma(10, 4)", "gamma(10, 0.25)")
        with pytest.raises(ValueError, match="not of this program with these data"):
            bg.StanModel(other).require_own_draws(tree)


def test_draws_of_slightly_other_data_are_refused_in_any_form(constrained):
    fit = as_tree(FIT)
    groups = {group: {n: v.values for n, v in fit[group].data_vars.items()} for group in fit}
    tree = from_dict(groups, attrs={"posterior": {"inference_library": "cmdstanpy"}})
    other = bg.StanModel(PROGRAM, {"counts": [21, 50, 30]})
    for draws in (fit, tree):
        constrained.require_own_draws(draws)
        with pytest.raises(ValueError, match="their lp__ differs"):
            other.require_own_draws(draws)


def test_threads_each_have_machine_code_for_the_gradient(constrained):
    density = density_for_references(pickle.loads(pickle.dumps(constrained)))
    points = np.random.default_rng(0).normal(size=(500, density.size))
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(lambda _: density.gradient_code().evaluate(points), range(3)))
    steps = 1e-6 * np.eye(density.size)
    slope = (density.values(points[0] + steps) - density.values(points[0] - steps)) / 2e-6
    for values, gradients in found:
        np.testing.assert_allclose(values, density.values(points), rtol=1e-13)
        np.testing.assert_allclose(gradients[0], slope, atol=1e-5)


def test_a_reference_has_transformed_parameters_and_no_evidence_without_constants(truth):
    mean, sd = np.outer([COUNT_POSTERIOR.mean(), COUNT_POSTERIOR.std()], [1, 2])
    assert error_in_sds(truth, mean, sd) <= truth.error
    assert np.isnan(truth.log_evidence)
    assert "drops the constants" in truth.notes[-1]


def test_a_program_with_all_its_constants_has_an_evidence():
    terms = "target += gamma_lpdf(rate | 30, 1) + poisson_lpmf(count | rate); /* no ~ */ }"
    code = COUNT[: COUNT.index("rate ~")] + terms
    found = bg.reference(bg.StanModel(code, {"count": 40}))
    assert abs(found.log_evidence - stats.nbinom(30, 0.5).logpmf(40)) <= found.log_evidence_error


def test_a_model_of_bridgestans_interface_goes_wherever_a_model_does(count):
    given = stanli.bridgestan_model(stan_code=COUNT, data={"count": 40})
    points = np.array([[3.0], [4.0]])
    expected = 70 * points[:, 0] - 2 * np.exp(points[:, 0])
    for model in (snapshot(given), count):
        np.testing.assert_allclose(bg.Target(model).log_density(points), expected)


def test_a_rejected_point_has_no_density_and_prints_nothing(capfd):
    code = (
        'parameters { real x; } model { print(x); if (x < 0.5) reject("low"); x ~ std_normal(); }'
    )
    density = density_for_references(bg.StanModel(code))
    points = np.array([[0.0], [1.0]])
    assert density.values(points).tolist() == [-np.inf, -0.5]
    assert density.gradient_code().evaluate(points)[0].tolist() == [-np.inf, -0.5]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("program", "data", "words"),
    [
        ("parameters { real x; }\nmodel { x ~ nrmal(0, 1); }", None, "(?s)line 2.*nrmal"),
        (COUNT, None, "unknown data variable count"),
        (COUNT, {"count": -1}, "count is -1"),
        (COUNT, PROGRAM, "is not JSON"),
        ("missing.stan", None, "There is no file missing.stan"),
        ("generated quantities { real x = 1; }", None, "has no parameters"),
        ('parameters { real x; } model { reject("never"); }', None, "starting points. never"),
        ("parameters { real x; } model { target += x; }", None, "If the prior is improper"),
        ("parameters { unit_vector[2] u; }", None, "'u' cannot be told from its draws"),
        ("transformed data { real y = normal_rng(0, 1); }", None, "call normal_rng.*seed"),
        ("transformed parameters { jacobian += 1; }", None, r"lacks a feature: jacobian \+="),
        ("parameters { tuple(real, real) t; }", None, r"lacks a feature: tuples\. Write"),
        ("parameters { row_stochastic_matrix[2, 2] p; }", None, "feature: stochastic matrices"),
    ],
)
def test_bad_programs_and_data_are_refused(program, data, words):
    with pytest.raises(ValueError, match=words):
        bg.reference(bg.StanModel(program, data))


@pytest.mark.parametrize(
    ("declaration", "right", "wrong"),
    [
        ("matrix[n[1], 2] k", (3, 2), (2, 3)),
        ("matrix<lower=-n[1], upper=max(n[1], 2)>[min(n[1], 2), n[1]] k", (2, 3), (6,)),
        ("array[2, /* rows; */ 3] int<lower=0> k", (2, 3), (3, 2)),
        ("array[2] row_vector[3] k", (2, 3), (3, 2)),
        ("vector[2 * n[1]] other, k", (6,), (3, 2)),
        ("array[1] cov_matrix[1] k", (1, 1, 1), (1,)),
        ("real<upper=n[1]> k", (), (1,)),
    ],
)
def test_data_must_have_the_declared_shape(declaration, right, wrong):
    code = f"data {{ array[1] int n; matrix[0, 2] none; {declaration}; }} parameters {{ real x; }}"
    others = {"n": [3], "none": [], "other": np.ones(6)}
    bg.StanModel(code, others | {"k": np.ones(right, int)})
    with pytest.raises(ValueError, match="declares 'k'") as refusal:
        bg.StanModel(code, others | {"k": np.ones(wrong, int)})
    assert f"shape {right}, but the data give it shape {wrong}" in str(refusal.value)


def test_included_data_are_read_by_rows_and_held_to_their_shape(tmp_path):
    (tmp_path / "data.stan").write_text("matrix[3, 2] X; // the design")
    (path := tmp_path / "model.stan").write_text(
        "// #include absent.stan\ndata {\n#include data.stan\n}"
        "parameters { vector[2] b; } model { target += -dot_self(X * b); }"
    )
    design, b = np.arange(6.0).reshape(3, 2), np.array([1.0, -2])
    found = bg.StanModel(path, {"X": design}).unconstrained_log_density(b[None])
    assert found == pytest.approx(-np.square(design @ b).sum())
    with pytest.raises(ValueError, match="declares 'X' with shape"):
        bg.StanModel(path, {"X": design.T})


def test_transformed_parameters_do_not_need_the_generated_block_to_run():
    model = bg.StanModel("""parameters { real x; } transformed parameters { real y = 2 * x; }
        generated quantities { real w = 3 * x; real z = normal_rng(0, x + 2); }""")
    points = np.array([[-3.0], [1.0]])
    np.testing.assert_array_equal(model.derived.values(points, ("y",)), 2 * points)
    np.testing.assert_array_equal(model.derived.values(points, ("w", "y")), [[np.nan, -6], [3, 2]])


def test_a_random_quantity_is_refused_with_the_reason_and_never_taken_for_a_weight():
    model = bg.StanModel(
        COUNT + "generated quantities { real z = normal_rng(0, 1); }", {"count": 40}
    )
    with pytest.raises(ValueError, match="'z' draws random numbers"):
        bg.reference(model, var_names=["rate", "z"])
    rate, z = np.random.default_rng(0).normal(45, 4, (2, 4, 1000))
    check = bg.check({"rate": rate, "z": z, "other": z}, model)
    assert "also hold 'other', which" in " ".join(str(check).split())


@pytest.mark.parametrize(
    "generated",
    [
        "real a = x + bernoulli_rng(1e-9); real b = x;",
        "real b = x; real<lower=-99> a = x; { int k = bernoulli_rng(1e-9); a += k; }",
        "real a = x; real b; if (bernoulli_rng(1e-9)) { real c = 1; a = c; } b = x;",
        "real a = x; real b; if (bernoulli_rng(1 - 1e-9)) { print(1); } else { a = 0; } b = x;",
        "array[2] real a = {x, bernoulli_rng(1e-9)}; real b = x;",
        "vector[2] a; real b; for (i in 1:2) { real t = bernoulli_rng(1e-9); a[i] = t; }"
        "{ real t = x; b = t; }",
    ],
)
def test_a_quantity_that_is_only_rarely_random_is_known_by_the_text(generated):
    model = bg.StanModel(f"parameters {{ real x; }} generated quantities {{ {generated} }}")
    assert (model.derived.random_names, model.derived.names) == (["a"], ["b"])


def test_right_draws_of_a_unit_vector_are_not_blamed():
    free = np.random.default_rng(0).normal(size=(50, 2))
    length = np.linalg.norm(free, axis=1)
    columns = {"lp__": -(length**2) / 2, "u.1": free[:, 0] / length, "u.2": free[:, 1] / length}
    model = bg.StanModel("parameters { unit_vector[2] u; }")
    with pytest.raises(ValueError, match="'u' cannot be told from its draws"):
        model.require_own_draws(as_tree(pd.DataFrame(columns), model.layout))


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A program, its data, and four chains of exact draws as Stan writes them."""
    monkeypatch.chdir(tmp_path)
    Path("count.stan").write_text(COUNT)
    Path("count.json").write_text('{"count": 40}')
    for chain, rate in enumerate(COUNT_POSTERIOR.rvs((4, 5000), np.random.default_rng(0))):
        columns = {"lp__": 70 * np.log(rate) - 2 * rate, "rate": rate, "twice": 2 * rate}
        pd.DataFrame(columns).to_csv(f"out_{chain}.csv", index=False, float_format="%.6g")
    return ["count.stan", "--draws", *(f"out_{chain}.csv" for chain in range(4))]


def test_the_command_refuses_the_wrong_data(files, capsys):
    Path("other.json").write_text('{"count": 45}')
    assert main(["check", *files, "--data", "other.json"]) == 2
    assert "not of this program with these data" in capsys.readouterr().err


@pytest.mark.long
def test_models_of_other_kinds_are_judged_without_importing_pymc(files):
    script = f"""
import sys
import bayesgauge as bg
from bayesgauge.cli import main
main(["check", *{files}, "--data", "count.json", "--html", "report.html", "--json"])
plain = bg.CustomModel(lambda x: -x @ x, [0.0], gradient=lambda x: -2 * x)
for model in (bg.StanModel("count.stan", "count.json"), plain):
    result = bg.validate(model, tolerance=0.3, max_draws=4000, **{QUIET})
    assert set(result.table["verdict"]) == {{"pass"}}, result
assert not {{"pymc", "pytensor"}} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    found = json.loads(run.stdout)
    assert (found["verdict"], found["estimate_verdict"]) == ("pass", "pass")
    assert found["estimates"][0]["true_mean"] == pytest.approx(35)
    assert "count.stan" in Path("report.html").read_text()


def test_a_saved_reference_serves_its_own_model_and_no_other(files, truth, capsys, monkeypatch):
    truth.save("truth.nc")
    monkeypatch.setattr(compute, "find_posterior", None)
    saved = ["--data", "count.json", "--reference", "truth.nc", "--var-names", "twice"]
    assert main(["check", *files, *saved, "--save", "check.nc", "--strict"]) == 0
    assert list(bg.load("check.nc").estimates.index) == ["twice"]
    Path("count.json").write_text('{"count": 45}')
    assert main(["reference", "count.stan", *saved]) == 2
    assert "The reference is not of this model" in capsys.readouterr().err


def test_a_benchmark_of_a_folder_keeps_its_references(files, monkeypatch):
    first = bg.benchmark(Path(), "laplace", repeats=1, out="runs", **QUIET)
    monkeypatch.setattr(compute, "find_posterior", None)
    again = bg.benchmark(".", "laplace", repeats=2, out="runs", **QUIET)
    assert list(again.runs.index) == [("count", "laplace", 0), ("count", "laplace", 1)]
    assert again.runs["seconds"].iloc[0] == first.runs["seconds"].iloc[0]


def test_check_refuses_draws_of_other_data(files, truth):
    table = pd.read_csv("out_0.csv")
    with pytest.raises(ValueError, match="their lp__ differs"):
        bg.check(table.assign(lp__=table["lp__"] + 5 * np.log(table["rate"])), truth)


def test_metropolis_in_machine_code_walks_as_it_does_in_python(constrained, monkeypatch):
    options = {"draws": 50, "tune": 50, "thin": 2, "cores": 4, **QUIET}
    compiled = bg.metropolis(constrained, **options)["posterior"]["m"]
    monkeypatch.setattr(constrained.runtime, "stepwise", lambda code: code)
    np.testing.assert_allclose(bg.metropolis(constrained, **options)["posterior"]["m"], compiled)


def test_the_start_is_clear_of_a_wall_through_the_origin():
    code = "parameters { vector[2] b; } model { b[1] ~ uniform(-9, 0); b[2] ~ uniform(0, 9); }"
    low, high = bg.StanModel(code).prior_center()
    assert low < 0 < high
