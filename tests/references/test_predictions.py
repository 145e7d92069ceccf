import numpy as np
import pandas as pd
import pytest

import bayesgauge as bg
from cases import NOISES, QUIET, classes, logistic, model_of, quadratic


@pytest.mark.parametrize("with_noise", [True, False])
@pytest.mark.parametrize("name", [*NOISES, "logistic"])
def test_draws_predict_what_the_reference_does(name, with_noise):
    model = logistic() if name == "logistic" else quadratic(name)
    at = [[0.5, -1.0], [0.2, 0.1]] if name == "logistic" else [-3.0, 1.0]
    found = bg.reference(model)
    exact = found.predict(at, prob=0.8, noise=with_noise)
    sampled = bg.predict(found.sample(10_000, random_seed=1), model, at, prob=0.8, noise=with_noise)
    # A 10% quantile of n normal draws has a standard error of 1.7 sd / sqrt(n).
    for part in ("mean", "sd", "lower", "upper"):
        assert np.all(np.abs(sampled[part] - exact[part]) < 5 * 1.7 * exact["sd"] / 200)


@pytest.mark.parametrize("family", [bg.LogisticRegression, bg.LinearRegression])
def test_a_row_gets_the_same_numbers_however_it_is_given(family):
    X, y = classes(18)
    data = pd.DataFrame(X, columns=["a", "b"])
    found = bg.reference(family(data[:16], y[:16] * 1.0))
    together = found.predict(data).isel(row=17).to_dataarray()
    for alone in (
        data[17:],
        data[17:][["b", "a"]],
        X[17],
        data.iloc[17],
        {"b": X[17, 1], "a": X[17, 0]},
    ):
        np.testing.assert_allclose(found.predict(alone).to_dataarray()[:, 0], together, rtol=1e-10)
    with pytest.raises(ValueError, match="has 3 columns, but the model has 2"):
        found.predict(np.ones((4, 3)))


@pytest.mark.long
def test_laplace_gets_challengers_interval_wrong():
    model = model_of("challenger", prior_var=[400, 1])
    result = bg.validate(model, at=[31], probability_tolerance=0.05, **QUIET)
    exact = result.reference.predict([31])
    assert [exact["mean"].item(), exact["lower"].item()] == pytest.approx([0.984, 0.83], abs=0.005)
    assert [check.prediction_verdict for check in result.values()] == ["pass", "pass", "fail"]
    assert "lower end of the 95% interval at row 0 is 0.5" in result["laplace"].prediction_message


def test_laplace_may_be_used_for_pimas_probabilities():
    model = model_of("pima1_v100")
    at = model.design()[:10, 1:]
    laplace = bg.validate(model, "laplace", at=at, probability_tolerance=0.02, **QUIET)["laplace"]
    assert (laplace.verdict, laplace.prediction_verdict) == ("fail", "pass")


def test_too_little_noise_fails_the_predictions_of_new_observations():
    found = bg.reference(quadratic("conjugate"))
    draws = found.sample(5000, random_seed=1)["posterior"].to_dataset()
    assert bg.check(draws, found, at=[0.0, 1.0]).prediction_verdict == "pass"
    result = bg.check(draws.assign(noise_var=draws["noise_var"] / 5), found, at=[0.0, 1.0])
    assert result.prediction_verdict == "fail"
    assert "new observations" in result.prediction_message
