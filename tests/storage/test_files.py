from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayesgauge as bg
from cases import NOISES, QUIET, curve, logistic, quadratic

FIXTURES = Path(__file__).parent
BIRDS = bg.example_data("penguins").dropna()[::6]
MODELS = {
    "coin": lambda: bg.BetaBinomial(6, 9, alpha=2),
    "formula": lambda: bg.LogisticRegression.from_formula(
        "sex ~ scale(body_mass_g) + species", BIRDS
    ),
    "counts": lambda: bg.LogisticRegression([-1, 0, 1], [1, 2, 4], trials=5, link="probit"),
    "odd names": lambda: bg.LinearRegression({"a/b <体重>": curve()[0]}, curve()[1]),
    **{noise: lambda noise=noise: quadratic(noise) for noise in NOISES},
}


def broken(target, **run):
    raise RuntimeError("no")


@pytest.fixture(scope="module")
def validation():
    return bg.validate(logistic(), "laplace", max_draws=400, **QUIET)


@pytest.fixture
def saved(validation, tmp_path):
    validation.save(tmp_path / "result.nc")
    return tmp_path / "result.nc"


@pytest.mark.parametrize("name", MODELS)
def test_a_validation_comes_back_whole(name, tmp_path):
    model = MODELS[name]()
    at = None if name == "coin" else model.table[:2]
    result = bg.validate(
        model, {"la/place": "laplace", "..": broken}, at=at, max_draws=2000, **QUIET
    )
    result.save(tmp_path / "a.nc")
    bg.load(tmp_path / "a.nc").save(tmp_path / "a.nc")
    loaded = bg.load(tmp_path / "a.nc")
    assert repr(loaded) == repr(result)
    assert loaded.versions == result.versions
    assert loaded["la/place"].draws.equals(result["la/place"].draws)
    pd.testing.assert_frame_equal(loaded["la/place"].table, result["la/place"].table)
    assert loaded.model.log_joint(result.reference.mean) == model.log_joint(result.reference.mean)
    xr.testing.assert_allclose(loaded.reference.predict(at), result.reference.predict(at))


def test_arviz_and_xarray_open_it_as_it_is(saved):
    with az.from_netcdf(saved) as tree:
        assert list(az.summary(tree["methods/laplace"]).index) == ["w[x1]", "w[x2]"]
        np.testing.assert_array_equal(tree["observed_data"]["y"], logistic().y)
        np.testing.assert_array_equal(tree["prior_parameters"]["sd"], [3, 3])


def test_a_pymc_model_is_stored_as_text_and_still_makes_a_report(tmp_path):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 1), observed=[1, 4, 2])
    bg.validate(model, "laplace", **QUIET).save(tmp_path / "own.nc")
    loaded = bg.load(tmp_path / "own.nc")
    loaded.to_html(tmp_path / "own.html")
    assert "rate ~ Gamma" in loaded.model
    assert (tmp_path / "own.html").read_text().count("<img") == 3


def test_comparisons_and_benchmarks_come_back_whole(tmp_path, blank_pictures):
    comparison = bg.select_degree(*curve(), degrees=range(3))
    benchmark = bg.benchmark("bounded", ["laplace", broken], repeats=2, draws=200, **QUIET)
    for result in (comparison, benchmark):
        result.save(tmp_path / "a.nc")
        loaded = bg.load(tmp_path / "a.nc")
        pd.testing.assert_frame_equal(loaded.table, result.table)
        assert repr(loaded) == repr(result)
        loaded.to_html(tmp_path / "a.html")
    key = ("bounded", "laplace", 1)
    assert loaded.draws[key].equals(benchmark.draws[key])


def test_a_failed_write_leaves_the_old_file_whole(saved, monkeypatch):
    before = saved.read_bytes()

    def disk_full(tree, path, **options):
        Path(path).write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(xr.DataTree, "to_netcdf", disk_full)
    with pytest.raises(OSError, match="No space"):
        bg.load(saved).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_newer_truncated_and_foreign_files_get_a_clear_message(saved):
    with h5py.File(saved, "r+") as file:
        file.attrs["bayesgauge_format"] = 99
    with pytest.raises(ValueError, match="version 99.*Upgrade"):
        bg.load(saved)
    saved.write_bytes(saved.read_bytes()[:5000])
    with pytest.raises(ValueError, match="truncated"):
        bg.load(saved)
    logistic().sample_prior(5).to_netcdf(saved)
    with pytest.raises(ValueError, match="not a result that bayesgauge saved"):
        bg.load(saved)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_files_of_every_version_still_open(version, tmp_path, blank_pictures):
    """These files stand for what users have stored. Never write them again."""
    validation = bg.load(FIXTURES / f"validation_v{version}.nc")
    assert validation.table["verdict"].to_dict() == {"laplace": "fail"}
    assert validation.model.names == ["w[intercept]", "w[scale(body_mass_g)]"]
    again = bg.reference(validation.model)
    np.testing.assert_allclose(again.mean, validation.reference.mean, atol=1e-7)
    comparison = bg.load(FIXTURES / f"comparison_v{version}.nc")
    again = bg.compare(comparison.models)
    np.testing.assert_allclose(again.table["log_evidence"], comparison.table["log_evidence"])
    benchmark = bg.load(FIXTURES / f"benchmark_v{version}.nc")
    assert benchmark.draws["bounded", "laplace", 0]["posterior"]["p"].shape == (4, 50)
    for result in (validation, comparison, benchmark):
        result.to_html(tmp_path / "old.html")


def test_a_check_of_version_3_still_opens_and_its_reference_still_judges():
    check = bg.load(FIXTURES / "check_v3.nc")
    assert (check.estimate_verdict, list(check.estimates.index)) == ("pass", ["rate", "high"])
    exact = np.random.default_rng(1).gamma(10, 1 / 4, (4, 1000))
    assert bg.check({"rate": exact}, check.reference).estimate_verdict == "pass"
    assert bg.check({"rate": exact + 0.5}, check.reference).estimate_verdict == "fail"


def test_a_check_of_one_group_of_a_fit_comes_back_with_its_draws(tmp_path):
    truth = bg.reference(bg.BetaBinomial(6, 9))
    posterior = truth.sample(100, random_seed=1)["posterior"]
    bg.check(posterior, truth).save(tmp_path / "a.nc")
    np.testing.assert_array_equal(bg.load(tmp_path / "a.nc").draws["posterior/p"], posterior["p"])


def test_a_validation_says_which_stored_quantities_it_leaves_out(tmp_path):
    coin = bg.BetaBinomial(6, 9)
    truth = bg.reference(coin, quantities={"odds": lambda p: p["p"] / (1 - p["p"])})
    truth.save(tmp_path / "a.nc")
    fits = {"fit": bg.reference(coin).sample(100, random_seed=1)}
    result = bg.validate(coin, fits=fits, reference=bg.load(tmp_path / "a.nc"))
    assert "'odds' is not judged" in repr(result)
