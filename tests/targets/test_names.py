"""Whatever has a name is matched by it, never by its position."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesgauge as bg
from bayesgauge.draws import read_draws
from bayesgauge_models.core.layout import Layout, Variable
from cases import QUIET

X = np.linspace(-1, 2, 8)
MEANS, SDS = {"a": 5.0, "b": -1.0, "c": 0.3}, {"a": 10.0, "b": 1.0, "c": 0.1}


def normals(order="abc", names="abc"):
    with pm.Model() as model:
        for key in order:
            pm.Normal(dict(zip("abc", names, strict=True))[key], MEANS[key], SDS[key])
    return model


def exact_draws(keys="abc", count=5000):
    return {
        key: np.random.default_rng(ord(key)).normal(MEANS[key], SDS[key], (4, count))
        for key in keys
    }


@pytest.mark.long
def test_nuts_is_calibrated_on_a_line():
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b", initval=0.5)
        pm.Normal("y", a + b * X, 1, observed=X)
    bg.sbc(model, "nuts", replicates=50, **QUIET).assert_pass()


def test_a_kernel_is_started_from_a_reference_in_another_order():
    def exact(position, rng):
        return rng.normal([*MEANS.values()], [*SDS.values()])

    shuffled = bg.Reference.from_draws(exact_draws("cab", 25_000))
    bg.check_kernel(exact, normals(), reference=shuffled, chains=500, random_seed=1).assert_pass()


def test_moments_are_aligned_by_their_labels():
    cov = pd.DataFrame([[100, 0], [0, 1]], index=["b", "a"], columns=["b", "a"])
    assert bg.Reference.from_moments({"a": 0, "b": 0}, cov=cov).sd.tolist() == [1, 10]
    mean, sd = (xr.DataArray([1.0, 2.0], {"g": list(labels)}) for labels in ("ab", "ba"))
    found = bg.Reference.from_moments({"mu": mean}, sd={"mu": sd})
    assert (found.names, found.sd.tolist()) == (["mu[a]", "mu[b]"], [2, 1])


def test_labelled_arrays_in_a_dict_and_tables_without_draw_numbers():
    draws = exact_draws("ab")
    truth = bg.Reference.from_moments(
        {"mu": xr.DataArray([5, -1], {"g": ["a", "b"]})}, sd={"mu": [10, 1]}
    )
    stacked = np.stack([draws["b"], draws["a"]], axis=-1)
    labelled = xr.DataArray(stacked, {"g": ["b", "a"]}, ("chain", "draw", "g"))
    bg.check({"mu": labelled}, truth).assert_pass()
    columns = {f"mu[{key}]": draws[key].ravel() for key in "ba"}
    result = bg.check(pd.DataFrame(columns).assign(chain=np.repeat(range(4), 5000)), truth)
    assert (result.verdict, result.draws["posterior"].sizes["chain"]) == ("pass", 4)


@pytest.mark.long
@pytest.mark.parametrize(
    ("order", "names", "shift"),
    [("cab", ["z", "β 1", "a_log"], 0), ("bca", ["a_log", "z", "β 1"], 0.3)],
)
def test_renaming_and_reordering_variables_changes_no_error(order, names, shift):
    draws = {key: values + shift * SDS[key] for key, values in exact_draws().items()}
    result = bg.check(dict(zip(names, draws.values(), strict=True)), normals(order, names))
    assert result.verdict == ("fail" if shift else "pass")
    for name, key in zip(names, "abc", strict=True):
        error = (draws[key].mean() - MEANS[key]) / SDS[key]
        assert result.table["error"][f"mean of {name}"] == pytest.approx(error, abs=1e-4)


@pytest.mark.long
@settings(max_examples=4)
@given(st.permutations(["x1", "x2", "x3"]), st.permutations(range(4)))
def test_reordering_columns_and_coords_changes_no_error(columns, coords):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20, 4)) * [1, 3, 9, 1], columns=["x1", "x2", "x3", "y"])
    model = bg.LinearRegression.from_frame(data, "y", noise_var=1)
    draws = bg.reference(model).sample(random_seed=1)["posterior"].to_dataset()
    other = bg.LinearRegression.from_frame(data, "y", columns, noise_var=1)
    first, second = bg.check(draws, model), bg.check(draws.isel(coef=list(coords)), other)
    assert first.verdict == second.verdict == "pass"
    named = first.table.index[first.table["kind"].isin(["mean", "spread", "tail"])]
    for column in ("estimate", "truth"):
        np.testing.assert_allclose(second.table[column][named], first.table[column][named], 1e-9)


THETA = np.random.default_rng(0).normal(size=(2, 10, 2))
SCALARS = Layout((Variable("a"), Variable("b")))
VECTOR = Layout((Variable("mu", ("g",), (("a", "b"),)),))
BOTH = Layout((Variable("mu", ("g",), (("a",),)), Variable("b")))


def forms_labelled(labels, layout):
    array = xr.DataArray(THETA, {"parameter": labels}, ("chain", "draw", "parameter"))
    if layout is VECTOR:
        return [array, {"mu": array}, {"mu": array.rename(chain="run", draw="sample")}]
    if layout is BOTH:
        return [array]
    records = np.rec.fromarrays(np.moveaxis(THETA, -1, 0), names=labels)
    return [array, records, [pd.DataFrame(chain, columns=labels) for chain in THETA]]


@pytest.mark.parametrize("layout", [SCALARS, VECTOR, BOTH])
def test_labelled_draws_are_matched_by_name_or_refused(layout):
    for form in forms_labelled(["b", "a"], layout):
        np.testing.assert_array_equal(read_draws(form, layout).theta, THETA[..., ::-1])
    for labels in (["x", "y"], ["a", "y"], ["y", "a"]):
        for form in forms_labelled(labels, layout):
            with pytest.raises(ValueError, match="labels of|draws lack"):
                read_draws(form, layout)


def test_an_array_with_another_variables_name_is_refused():
    array = xr.DataArray(THETA[..., 0], dims=("chain", "draw"), name="b")
    with pytest.raises(ValueError, match="named 'b', but the model's variable is 'a'"):
        read_draws(array, Layout((Variable("a"),)))
