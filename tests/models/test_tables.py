import numpy as np
import pandas as pd
import pyarrow as pa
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


@pytest.fixture
def rows():
    names = ["y", "a", "b", "cost $", "cost %", "cost__", "cost $ net", "Intercept", "class"]
    table = pd.DataFrame(np.random.default_rng(1).uniform(1, 2, (12, 9)), columns=names)
    return (table * np.arange(1, 10)).assign(k=pd.Categorical([1, 2, -3] * 4), n=[1, 2, 3] * 4)


def features(terms, rows):
    return bg.LinearRegression.from_formula(f"y ~ {terms}", rows).design()[:, 1:]


def prior_of(rows, **prior):
    noise = bg.InverseGamma(2, 1)
    return bg.LinearRegression.from_frame(rows, "y", ["a", "b"], noise_var=noise, **prior).prior


@pytest.mark.parametrize("argument", ["prior_var", "relative_prior_var"])
@pytest.mark.parametrize("form", ["{}", "w[{}]"])
def test_priors_are_aligned_by_label(argument, form, rows):
    names = [form.format(name) for name in ("intercept", "a", "b")]
    cov = np.array([[1, 0.5, 0.2], [0.5, 4, 1], [0.2, 1, 9]])
    shuffled = pd.DataFrame(cov, names, names).iloc[[1, 2, 0], [2, 0, 1]]
    only_columns = shuffled.loc[shuffled.columns].reset_index(drop=True)
    for matrix in (shuffled, xr.DataArray(shuffled), only_columns, pd.DataFrame(cov)):
        np.testing.assert_allclose(prior_of(rows, **{argument: matrix}).cov, cov)
    series = pd.Series([1, 4, 9], names).iloc[[1, 2, 0]]
    for vector in (series, xr.DataArray(series), pd.Series([1, 4, 9]), xr.DataArray([1, 4, 9])):
        prior = prior_of(rows, prior_mean=vector, **{argument: vector})
        assert (prior.mean.tolist(), prior.sd.tolist()) == ([1, 4, 9], [1, 2, 3])


@pytest.mark.parametrize(
    "names", [["Intercept", "b", "a"], ["a", "w[a]", "b"], ["p", "q", "r"], ["a", "b"], [2, 1, 0]]
)
def test_prior_labels_that_do_not_match_are_refused(names, rows):
    with pytest.raises(ValueError, match="prior_var has the labels"):
        prior_of(rows, prior_var=pd.DataFrame(np.eye(len(names)), names, names))
    with pytest.raises(ValueError, match="prior_mean has the labels"):
        prior_of(rows, prior_mean=pd.Series(1.0, names))


@pytest.mark.parametrize("dtype", [pa.string(), pa.large_string()])
def test_arrow_text_is_a_category(dtype, rows):
    rows["g"] = pd.array(["u", "v"] * 5 + ["", None], pd.ArrowDtype(dtype))
    with pytest.warns(UserWarning, match="Dropped 2 of 12"):
        model = bg.LinearRegression.from_frame(rows, "y", ["g"])
    assert model.design()[:, 1].tolist() == [0, 1] * 5


@pytest.mark.parametrize("dtype", [None, object])
@pytest.mark.parametrize(
    "dates",
    [
        pd.period_range("2020-01", periods=12, freq="M"),
        pd.date_range("2020-01-01", periods=12, tz="UTC"),
        pd.timedelta_range("1D", periods=12),
    ],
)
def test_dates_never_become_numbers(dates, dtype, rows):
    column = pd.Series(dates, dtype=dtype)
    for X, y in [(column, rows["y"]), (rows["a"], column), (rows["a"], column.astype("category"))]:
        with pytest.raises(ValueError, match="Convert it to plain numbers"):
            bg.LinearRegression(X, y)


@pytest.mark.parametrize(("fitted", "new"), [(int, float), (float, int)])
def test_a_number_matches_its_level_by_value(fitted, new, rows):
    rows["n"] = pd.Categorical(rows["n"].astype(fitted))
    model = bg.LinearRegression.from_frame(rows, "y", ["n"])
    assert model.design({"n": [new(2), new(1)]}).tolist() == [[1, 1, 0], [1, 0, 0]]
    with pytest.raises(ValueError, match="2.5 is a level the model has not seen"):
        model.design({"n": [2, 2.5]})


def test_columns_with_similar_names_are_scaled_separately(rows):
    names = ["cost $", "cost %", "cost__", "class"]
    terms = [f"scale(`{name}`)" for name in names]
    model = bg.LinearRegression.from_formula("y ~ " + " + ".join(terms), rows)
    scaled = (rows[names] - rows[names].mean()) / rows[names].std()
    np.testing.assert_allclose(model.design()[:, 1:], scaled)
    np.testing.assert_allclose(model.design(rows[:2])[:, 1:], scaled[:2])
    assert model.names[1:-1] == [f"w[{term}]" for term in terms]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("I(`cost $ net` - `cost $`)", lambda t: [t["cost $ net"] - t["cost $"]]),
        ("Intercept + a", lambda t: [t["Intercept"], t["a"]]),
        ("a + I(a**2)", lambda t: [t["a"], t["a"] ** 2]),
        ("(a + b)**2", lambda t: [t["a"], t["b"], t["a"] * t["b"]]),
        ("I(k == 2) + I(-3.0 != C(k))", lambda t: [t["k"] == 2, t["k"] != -3]),
        ("I(k == '2') + I(n == 3)", lambda t: [t["k"] == 2, t["n"] == 3]),
        ("I((n > 1) ^ (n > 2))", lambda t: [t["n"] == 2]),
        ("poly(n, 2)", lambda t: [(t["n"] - 2) / 8**0.5, ((t["n"] - 2) ** 2 * 3 - 2) / 24**0.5]),
    ],
)
def test_terms_against_their_definitions(terms, expected, rows):
    np.testing.assert_allclose(features(terms, rows), np.column_stack(expected(rows)))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        *(
            (f"a + {square}", r"write I\(x\*\*2\)")
            for square in ("a^2", "a**2", "(a)**3", "log(a)^2", "a*a", "a:a", "I(a^2)", "b:a^2")
        ),
        (".", "use from_frame"),
        ("I(k == 5)", "one of its levels: '-3', '1', '2'"),
        ("I(k == n)", "can never match"),
        ("I(n == '2')", "with a number"),
        ("poly(n, 3)", "3 distinct values"),
        ("poly(log(n), degree=4)", "3 distinct values"),
    ],
)
def test_misleading_terms_are_refused(terms, message, rows):
    with pytest.raises(ValueError, match=message):
        features(terms, rows)


def test_an_intercept_alone_predicts_at_any_table(rows):
    assert bg.LinearRegression.from_formula("y ~ 1", rows).design(rows[:2]).tolist() == [[1], [1]]


@pytest.mark.parametrize("padding", ["\0", "\u200b"])
def test_invisible_padding_makes_no_level(padding):
    table = pd.DataFrame({"g": [f"a{padding}", "a", "b", "b"], "y": [1.0, 2, 4, 7]})
    model = bg.LinearRegression.from_frame(table, "y", noise_var=1)
    assert model.layout.names == ["w[intercept]", "w[g=b]"]


def test_added_rows_are_not_paired_against_their_index():
    model, new = bg.LinearRegression([1, 2, 4], [0, 1, 1]), pd.Series([5.0, 6.0], ["a", "b"])
    with pytest.raises(ValueError, match="same index in different orders"):
        model.add_data(new, new[::-1])
