"""One reference of a Bambi model serves predictions, Bambi's own tools and other priors."""

import numpy as np
import pandas as pd
import pytest

import bayesgauge as bg

pytestmark = pytest.mark.long
X = np.linspace(2, 4, 30)
ROWS = pd.DataFrame({"x": X, "y": np.random.default_rng(0).poisson(np.exp(0.5 * X))})


def model(sd=2.0):
    import bambi as bmb

    priors = {"x": bmb.Prior("Normal", mu=0, sigma=sd)}
    return bmb.Model("y ~ x", ROWS, family="poisson", priors=priors)


@pytest.fixture(scope="module")
def truth():
    return bg.reference(model())


def test_predictions_are_those_of_the_formula(truth):
    new, rates = pd.DataFrame({"x": [1.0, 5.0]}), {"rate": lambda p: rate(p, np.array([1, 5]))}

    def rate(p, x):
        return np.exp(p["Intercept"][:, None] + p["x"][:, None] * x)

    expected = bg.reference(truth, var_names="rate", quantities=rates)
    curve, counts = truth.predict(new, noise=False), truth.predict(new)
    np.testing.assert_allclose(
        [curve["mean"], curve["sd"]], [expected.mean, expected.sd], rtol=0.01
    )
    np.testing.assert_allclose(counts["sd"] ** 2, expected.mean + expected.sd**2, rtol=0.05)
    assert bg.check(truth.sample(4000, 1), truth, at=new).prediction_verdict == "pass"


def test_a_new_row_with_nan_is_refused(truth):
    with pytest.raises(ValueError, match="NaN or infinite values of 'x'"):
        truth.predict({"x": [np.nan, 3.0]})


def test_bambi_interprets_the_draws(truth):
    import bambi as bmb

    found = bmb.interpret.predictions(truth.model, truth.sample(500, 1), {"x": [3.0]})
    expected = truth.predict({"x": [3.0]}, noise=False)
    error = (found.summary["estimate"].item() - expected["mean"].item()) / expected["sd"].item()
    assert abs(error) < 4 / np.sqrt(2000)


def test_a_narrower_prior_gives_what_declaring_it_gives(truth):
    found, declared = (
        bg.compare({"a": truth}).sensitivity([0.1], priors="x"),
        bg.reference(model(0.2)),
    )
    assert found.methods["a"].item() == "reweighted"
    assert found.log_evidence["a"].item() == pytest.approx(declared.log_evidence, abs=0.01)
    errors = (found.estimates["mean"].to_numpy() - declared.mean) / declared.sd
    assert np.all(np.abs(errors) <= found.estimates["error"] + declared.error)
