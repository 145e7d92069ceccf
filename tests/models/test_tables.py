import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesgauge as bg
from cases import classes, curve


@pytest.fixture
def birds():
    return bg.example_data("penguins").dropna()


@pytest.mark.parametrize(
    ("negative", "positive"),
    [(0, 1), (-1, 1), (False, True), (1, 2), ("no", "yes"), ("FALSE", "True"), ("0", "1.0")],
)
def test_binary_targets(negative, positive):
    X, y = classes()
    model = bg.LogisticRegression(X, np.where(y, positive, negative))
    np.testing.assert_array_equal(model.y, y)


def test_labels_in_any_case_and_a_chosen_positive_class():
    model = bg.LogisticRegression([1, 2, 3, 4], ["Ill", "well ", "ILL", "Well"], positive="ill")
    assert model.y.tolist() == [1, 0, 1, 0]
    assert "the positive class is 'Ill'" in str(model)


def test_three_classes_are_named():
    with pytest.raises(ValueError, match="3 classes.*'maybe', is first in row 2"):
        bg.LogisticRegression(range(5), ["no", "yes", "maybe", "no", "yes"])


def test_categories_are_coded_alike_for_fitting_and_prediction(birds):
    model = bg.LinearRegression.from_frame(birds, "body_mass_g", ["species", "bill_length_mm"])
    assert model.design({"bill_length_mm": [40], "species": ["Gentoo"]}).tolist() == [[1, 0, 1, 40]]
    with pytest.raises(ValueError, match="'Emperor' is a level the model has not seen"):
        model.design({"bill_length_mm": [40], "species": ["Emperor"]})


def test_without_an_intercept_the_first_category_keeps_every_level(birds):
    model = bg.LinearRegression.from_frame(
        birds, "body_mass_g", ["species", "sex"], intercept=False
    )
    assert model.design().shape[1] == 4


def test_a_formula_keeps_what_it_learnt(birds):
    formula = "body_mass_g ~ scale(bill_length_mm) * sex + np.log(`flipper_length_mm`) + C(year)"
    model = bg.LinearRegression.from_formula(formula, birds)
    np.testing.assert_allclose(model.design(birds[5:6]), model.design()[5:6])
    with pytest.raises(ValueError, match="'chick' is a level"):
        model.design(birds[:1].assign(sex="chick"))
    with pytest.raises(ValueError, match="1999"):
        model.design(birds[:1].assign(year=1999))


@pytest.mark.parametrize(
    "term", ["{__import__('os').mkdir('ran')}", "open('ran', 'w')", "np.save('ran', 1)"]
)
def test_a_formula_runs_nothing_but_arithmetic(term, birds, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="not allowed"):
        bg.LinearRegression.from_formula(f"body_mass_g ~ {term}", birds)
    assert not list(tmp_path.iterdir())


def test_column_names_are_never_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "open('ran', 'w').close()"
    data = pd.DataFrame(dict(zip((name, "y"), curve(), strict=True)))
    assert bg.LinearRegression.from_frame(data, "y").names[1] == f"w[{name}]"
    assert bg.LinearRegression.from_formula(f"y ~ `{name}`", data).names[1] == f"w[{name}]"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([*map(str, range(11)), "l2"], "row 11: 'l2' is not a number"),
        ([f"{k},5" for k in range(12)], "--decimal"),
        ([f"{k + 1},500.0" for k in range(12)], "--thousands"),
        (["a", "a.", "b"] * 4, "or a full stop"),
        ([f"bird {k}" for k in range(12)], "looks like an identifier"),
        (["a", "A", "b"] * 4, "differ only in letter case"),
        ([*range(11), np.nan], "row 11: nan is a missing value"),
        ([*range(11), np.inf], "row 11: inf is not finite"),
        (pd.date_range("2020-01-01", periods=12), "Convert it to plain numbers"),
    ],
)
def test_bad_columns_are_named(column, message):
    with pytest.raises(ValueError, match=message):
        bg.LinearRegression(pd.DataFrame({"x": column}), curve(12)[1])


def test_a_misspelt_column_suggests_the_nearest(birds):
    with pytest.raises(ValueError, match="Did you mean 'body_mass_g'"):
        bg.LogisticRegression.from_frame(birds, "sex", ["bodymass"])


def test_dropped_rows_are_counted():
    with pytest.warns(UserWarning, match="Dropped 11 of 344 rows"):
        bg.LogisticRegression.from_frame(bg.example_data("penguins"), "sex", ["body_mass_g"])


def test_xarray_keeps_its_names():
    X, y = classes()
    labelled = xr.DataArray(X, dims=("row", "feature"), coords={"feature": ["a", "b"]})
    assert bg.LogisticRegression(labelled, xr.DataArray(y)).names[1:] == ["w[a]", "w[b]"]


def test_rows_in_different_orders_are_refused(birds):
    with pytest.raises(ValueError, match="same index in different orders"):
        bg.LinearRegression(birds[["bill_length_mm"]], birds["body_mass_g"][::-1])


def test_a_bare_array_is_read_by_position_whatever_the_columns_are_called():
    X, y = classes()
    model = bg.LogisticRegression(pd.DataFrame(X, columns=["x2", "x1"]), y)
    np.testing.assert_array_equal(model.design(X), model.design())
