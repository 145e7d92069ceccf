import errno
import json
import os
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesgauge as bg
from cases import curve

X, Y = curve(12)
ROWS = pd.DataFrame({"x": X, "y": Y, "k": pd.Categorical([1, 2, 3] * 4), "n": [1, 2, 3] * 4})


def comparison(terms):
    formulas = {"own": f"y ~ {terms}", "flat": "y ~ 1"}
    return bg.compare(
        {
            name: bg.LinearRegression.from_formula(formula, ROWS, noise_var=1)
            for name, formula in formulas.items()
        }
    )


@pytest.fixture
def saved(tmp_path):
    comparison("x + k + n").save(tmp_path / "result.nc")
    return tmp_path / "result.nc"


def test_a_flipped_bit_is_reported_as_damage(saved):
    whole = saved.read_bytes()
    rng = np.random.default_rng(1)
    # The first bytes are the only ones that HDF5 parses before the checksum is tested.
    for position in [*range(400), *rng.integers(len(whole), size=400), -65, -64, -1]:
        damaged = bytearray(whole)
        damaged[position] ^= 1 << rng.integers(8)
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match="is damaged|truncated, damaged"):
            bg.load(saved)


def test_a_new_file_requires_its_checksum(saved):
    saved.write_bytes(saved.read_bytes()[:-64])
    assert xr.load_datatree(saved).attrs["bayesgauge_format"] == 3
    with pytest.raises(ValueError, match="checksum does not match"):
        bg.load(saved)


@pytest.mark.parametrize(
    "attributes",
    [
        {"bayesgauge_format": 1},
        {"bayesgauge_format": 2},
        {"bayesgauge_format": "one"},
        {"bayesgauge_format": 1, "kind": "validation", "facts": "{"},
        {"bayesgauge_format": 1, "kind": "validation", "facts": "3"},
    ],
)
def test_a_file_without_its_facts_is_damaged(attributes, tmp_path):
    xr.Dataset(attrs=attributes).to_netcdf(tmp_path / "bare.nc", engine="h5netcdf")
    with pytest.raises(ValueError, match="is damaged|truncated, damaged"):
        bg.load(tmp_path / "bare.nc")


def test_a_version_1_file_is_read_without_being_changed(tmp_path):
    original = Path(__file__).with_name("comparison_v1.nc")
    copy = Path(shutil.copy(original, tmp_path))
    bg.load(copy).save(tmp_path / "new.nc")
    pd.testing.assert_frame_equal(bg.load(tmp_path / "new.nc").table, bg.load(copy).table)
    assert copy.read_bytes() == original.read_bytes()


@pytest.mark.parametrize(
    ("terms", "columns"),
    [("x + x^2 + n*n", [X, ROWS["n"]]), ("x + I(k == 2)", [X, np.zeros(12)])],
)
def test_a_version_1_formula_keeps_the_design_it_had(terms, columns, tmp_path):
    path = tmp_path / "old.nc"
    comparison("x + I(k == 2)" if "k" in terms else "x + n").save(path)
    with h5py.File(path, "r+") as file:
        facts = json.loads(file.attrs["facts"])
        facts["models"][0][1]["formula"] = f"y ~ {terms}"
        file.attrs.update(bayesgauge_format=1, facts=json.dumps(facts))
    design = bg.load(path).models["own"].design()
    np.testing.assert_array_equal(design[:, 1:], np.column_stack(columns))


def test_a_comparison_with_a_level_survives_storage(tmp_path):
    comparison("I(k == 2)").save(tmp_path / "a.nc")
    assert bg.load(tmp_path / "a.nc").models["own"].design()[:, 1].tolist() == [0, 1, 0] * 4


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_saving_over_a_file_keeps_its_mode(mode, saved):
    saved.chmod(mode)
    bg.load(saved).save(saved)
    assert stat.S_IMODE(saved.stat().st_mode) == mode


def test_a_new_file_has_the_usual_mode(saved):
    saved.with_name("plain").touch()
    assert saved.stat().st_mode == saved.with_name("plain").stat().st_mode


def test_a_read_only_folder_is_named(saved, monkeypatch):
    def refuse(path, **options):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(type(saved), "touch", refuse)
    with pytest.raises(ValueError, match="the folder .* cannot be written to"):
        bg.load(saved).save(saved)


def test_only_a_regular_file_is_replaced(saved):
    os.mkfifo(pipe := saved.with_name("pipe"))
    with pytest.raises(ValueError, match="a folder or a device"):
        bg.load(saved).save(pipe)
