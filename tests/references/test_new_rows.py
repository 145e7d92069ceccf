"""A PyMC model's predictions at new rows, against exact ones."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesgauge as bg

X, NOISE = np.random.default_rng(5).normal(size=(2, 20))
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def truth():
    with pm.Model() as model:
        x, offset = pm.Data("x", X), pm.Data("offset", 0 * X)
        pm.Normal("y", offset + x * pm.Normal("b", 0, 5), 1, observed=X + NOISE, shape=x.shape[0])
    return bg.reference(model)


def test_new_outcomes_have_the_exact_interval(truth):
    at, variance = np.array([3.0, 30.0]), 1 / (X @ X + 1 / 25)
    mean, sd = at * variance * (X @ (X + NOISE)), np.sqrt(at**2 * variance + 1)
    found = truth.predict({"x": at, "offset": 0 * at}).to_pandas().to_numpy().T
    exact = [mean, sd, mean - 1.96 * sd, mean + 1.96 * sd]
    assert np.abs((found - exact) / sd).max() < 0.08  # four standard errors of an end


def test_a_misnamed_column_is_refused(truth):
    rows = pd.DataFrame({"X": X + 100, "offset": 0.0})
    with pytest.raises(ValueError, match="lack the column 'x'"):
        truth.predict(rows, noise=False)
    assert truth.predict(rows.assign(x=0.0), noise=False)["mean"].values.tolist() == [0] * 20
