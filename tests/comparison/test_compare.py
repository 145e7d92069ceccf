import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.linear_model import BayesianRidge

import bayesgauge as bg
from bayesgauge.comparison.sensitivity import Sensitivity
from cases import NOISES, classes, curve, logistic, model_of, quadratic, table, truth


@pytest.mark.parametrize("noise", NOISES)
def test_exact_leave_one_out_against_refitting(noise):
    model, (x, y) = quadratic(noise), curve()
    whole = bg.reference(model).log_evidence
    without = [
        model.evolve(table=model.table.drop(row), y=np.delete(y, row)).closed_form().log_evidence
        for row in range(len(x))
    ]
    assert bg.compare({"m": model}).table["loo"]["m"] == pytest.approx(
        sum(whole - np.array(without)), abs=1e-7
    )


def test_psis_against_a_grid():
    (X, y), w = classes(25, 1), np.linspace(-12, 12, 2401)[:, None]
    rows = special.expit(w * np.where(y, X[:, 0], -X[:, 0]))
    posterior = stats.norm.pdf(w[:, 0], 0, 2) * rows.prod(axis=1)
    exact = -np.log(np.average(1 / rows, axis=0, weights=posterior)).sum()
    model = bg.LogisticRegression(X, y, prior_var=4, intercept=False)
    found = bg.compare({"m": model}).table.loc["m"]
    # The log likelihood has an sd of about 1, and PSIS averages it over 4,000 draws.
    assert (found["loo"], found["loo_method"]) == (
        pytest.approx(exact, abs=5 / np.sqrt(4000)),
        "PSIS",
    )


@pytest.mark.parametrize("name", [*NOISES, "logistic"])
def test_the_laplace_column_is_what_laplace_gives(name):
    model = logistic() if name == "logistic" else quadratic(name)
    expected = bg.laplace(model, draws=1)["fit"]["log_evidence"].item()
    assert bg.compare({"m": model}).table["laplace_log_evidence"]["m"] == pytest.approx(
        expected, abs=1e-8
    )


@pytest.mark.long
def test_pimas_winner_flips_between_prior_sds_of_a_half_and_one():
    result = bg.compare(
        {"without": model_of("pima1_v1"), "age": model_of("pima2_v100", prior_var=1)}
    )
    assert (result.best, result.near_ties) == ("without", ["age"])
    assert result.table["log_evidence"]["without"] == pytest.approx(
        truth("pima1_v1")["log_evidence"], abs=1e-6
    )
    assert result.sensitivity([0.5]).winners.tolist() == ["age"]


def test_the_winner_flips_where_the_evidences_are_equal():
    def compared(prior_var):
        return bg.select_degree(*curve(), [1, 2], noise_var=1, prior_var=prior_var)

    result = compared(1)
    assert "try others" in repr(result)
    found = result.sensitivity([1, 1e4])
    [(scale, before, after)] = found.flips.itertuples(index=False)
    assert (before, after) == (2, 1)
    assert compared(scale**2).table["probability"][1] == pytest.approx(0.5, abs=1e-3)
    assert "changes from degree 2 to degree 1" in repr(found)
    assert "try others" not in repr(result)


def test_the_degree_does_not_depend_on_units():
    data = table("fcml_olympic100m.csv")
    raw = bg.select_degree(data["year"], data["time"])
    scaled = bg.select_degree((data["year"] - 1896) / 4, 1000 * data["time"])
    np.testing.assert_allclose(raw.table["probability"], scaled.table["probability"], atol=1e-9)


def test_averaged_predictions_are_the_mixture():
    result = bg.select_degree(*curve(12), degrees=[1, 2, 3])
    shares, rng = result.table["probability"], np.random.default_rng(0)
    assert shares.max() < 0.9
    pooled = []
    for degree, model in result.models.items():
        posterior = bg.reference(model).sample(int(50_000 * shares[degree]) + 1, rng)["posterior"]
        mean = posterior["w"].values @ model.design([4.0])[0]
        pooled.append(rng.normal(mean, np.sqrt(posterior["noise_var"])).ravel())
    pooled, found = np.concatenate(pooled), result.predict([4.0], prob=0.8)
    assert [found["mean"].item(), found["sd"].item()] == pytest.approx(
        [pooled.mean(), pooled.std()], abs=0.012 * pooled.std()
    )
    assert np.mean(pooled < found["lower"].item()) == pytest.approx(
        0.1, abs=4.5 * 0.3 / np.sqrt(200_000)
    )


def test_averaging_one_logistic_model_with_itself_changes_nothing():
    at = [[0.5, 0.5]]
    averaged = bg.compare({"a": logistic(), "b": logistic()}).predict(at)
    np.testing.assert_allclose(
        averaged.to_dataarray(), bg.reference(logistic()).predict(at).to_dataarray()[:4], 1e-6
    )


def test_a_pymc_model_is_compared_with_a_built_in_one():
    coin = bg.BetaBinomial(6, 9)
    found = bg.compare({"ours": coin, "pymc": coin.to_pymc()}).table
    np.testing.assert_allclose(found["probability"], 0.5, atol=1e-6)


def test_models_of_different_observations_are_refused():
    x, y = curve()
    X, t = classes()
    for first, second, cause in [
        (bg.LinearRegression(x, y), bg.LinearRegression(x[1:], y[1:]), "25 and 24 rows"),
        (bg.LinearRegression(x, y), bg.LinearRegression(x, 2 * y), "outcomes differ"),
        (bg.LinearRegression(X, t * 1.0), bg.LogisticRegression(X, t), "the other a density"),
    ]:
        with pytest.raises(ValueError, match=cause):
            bg.compare({"a": first, "b": second})


def test_evidence_maximum_against_scikit_learn():
    model = bg.PolynomialRegression(*curve(60), 3)
    flat = dict.fromkeys(("alpha_1", "alpha_2", "lambda_1", "lambda_2"), 0)
    peer = BayesianRidge(fit_intercept=False, tol=1e-12, compute_score=True, **flat).fit(
        model.design(), model.y
    )
    best = bg.maximize_evidence(model)
    assert [best.prior_var, best.noise_var] == pytest.approx(
        [1 / peer.lambda_, 1 / peer.alpha_], rel=1e-5
    )
    assert best.log_evidence == pytest.approx(peer.scores_[-1], abs=1e-8)


def test_evidence_with_no_proper_maximum_is_refused():
    with pytest.raises(bg.ConvergenceError, match="prior variance goes to zero"):
        bg.maximize_evidence(bg.LinearRegression([1, 2, 1, 2], [1, 1, -1, -1]))


def test_bayes_factors_and_differences_in_loo_against_their_definitions():
    models = {degree: bg.PolynomialRegression(*curve(), degree) for degree in (1, 2)}
    result = bg.compare(models)
    gap = np.diff([bg.reference(model).log_evidence for model in models.values()])[0]
    assert result.table["bayes_factor"].tolist() == pytest.approx([np.exp(gap), 1])
    assert "Its Bayes factor against the next, 1, is" in repr(result)
    differences = models[1].exact_leave_one_out() - models[2].exact_leave_one_out()
    found = result.table[["loo_difference", "loo_difference_se"]].to_numpy()
    np.testing.assert_allclose(found, [[differences.sum(), 5 * differences.std()], [0, 0]])


def test_a_sensitivity_says_where_it_is_a_near_tie_and_keeps_a_model_named_best():
    evidence = pd.DataFrame({"best": np.log([107, 5, 1.1]), "other": 0.0}, [1.0, 4.0, 16.0])
    found = Sensitivity(evidence, pd.DataFrame(columns=["scale", "from", "to"]))
    assert found.table["best"].equals(evidence["best"])
    assert found.table["best_"].tolist() == ["best"] * 3
    assert "from 1.1 to 107" in repr(found)
    assert "near tie (a Bayes factor under 3) at 16 times" in repr(found)
