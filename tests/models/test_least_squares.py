import json

import numpy as np
import pytest

import bayesgauge as bg
from cases import curve, outside, table

# NIST certifies these generating coefficients for the Wampler sets that the JSON file omits.
WAMPLER = {"wampler2": 0.1 ** np.arange(6), "wampler3": np.ones(6), "wampler4": np.ones(6)}


@pytest.mark.parametrize("name", ["filip", "longley", "wampler1", "wampler5", *WAMPLER])
def test_ten_digits_against_nist(name):
    certified = json.loads(outside("nist_certified.json").read_text()).get(name)
    certified = certified or {"degree": 5, "coef": WAMPLER[name]}
    data = table(f"nist_{name}.csv")
    if certified["degree"] is None:
        model = bg.LinearRegression.from_frame(data, "y")
    else:
        model = bg.PolynomialRegression(data["x"], data["y"], certified["degree"])
    np.testing.assert_allclose(model.least_squares(), np.array(certified["coef"], float), 1e-10)


def test_ridge_is_the_map():
    model = bg.PolynomialRegression(*curve(), 2, noise_var=0.3, prior_var=0.1)
    np.testing.assert_allclose(model.least_squares(penalty=3), bg.map_estimate(model)["w"], 1e-9)


def test_least_squares_minimises_the_loss():
    model = bg.PolynomialRegression(*curve(), 3)
    best = model.least_squares()
    assert model.loss(best) == pytest.approx(np.polyfit(*curve(), 3, full=True)[1][0])
    assert np.all(model.loss(best + 1e-3 * np.eye(4)) > model.loss(best))


def test_collinear_features_need_a_penalty():
    x, y = curve()
    model = bg.LinearRegression(np.column_stack([x, 2 * x]), y)
    with pytest.raises(ValueError, match="Give a penalty"):
        model.least_squares()
    assert model.least_squares(1e-6)[2] == pytest.approx(2 * model.least_squares(1e-6)[1])
