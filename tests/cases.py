"""Models for tests: small made-up ones, and outside data with published answers."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesgauge as bg

QUIET = {"random_seed": 1, "progressbar": False}
LOGISTIC = (
    *("logregdata_v0.5", "logregdata_v10", "logregdata_v1e+06", "challenger", "endometrial"),
    *("wells", "pima1_v1", "pima1_v100", "pima2_v100", "german", "sonar"),
)
CONJUGATE = ("olympics_degree1", "olympics_degree5", "filip_degree10")
NOISES = {
    "known": {"noise_var": 0.3, "prior_var": [4.0, 2.0, 1.0], "prior_mean": [1.0, 0.0, -0.5]},
    "conjugate": {"noise_var": bg.InverseGamma(3, 1), "relative_prior_var": 5.0},
    "independent": {"noise_var": bg.InverseGamma(3, 1), "prior_var": np.eye(3) + 0.5},
    "default": {},
}


def outside(name):
    folder = os.environ.get("BAYESGAUGE_REFERENCE_DATA")
    if not folder:
        pytest.skip("BAYESGAUGE_REFERENCE_DATA is not set")
    return Path(folder) / name


def table(name):
    return pd.read_csv(outside(name))


def truth(name):
    cases = json.loads(outside("true_posteriors.json").read_text())
    return next(case for case in cases if case["name"] == name)


def model_of(name, **changes):
    case = truth(name)
    data = table(case["data"])
    X, y = data[case["features"]], data[case["target"]]
    if case["standardize"] != "none":
        X = (X - X.mean()) / X.std(ddof=int(case["standardize"] == "sample"))
    options = {"prior_var": case["prior_var"]} | changes
    if case["model"] == "logistic":
        return bg.LogisticRegression(X, y, intercept=case["intercept"], **options)
    return bg.PolynomialRegression(X, y, case["degree"], noise_var=case["noise_var"], **options)


@cache
def reference_of(name):
    return bg.reference(model_of(name))


def error_in_sds(reference, mean, sd):
    return max(np.abs((reference.mean - mean) / sd).max(), np.abs(reference.sd / sd - 1).max())


def curve(rows=25, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 3, rows)
    return x, 1 + 0.5 * x - 0.4 * x**2 + 0.5 * rng.standard_normal(rows)


def quadratic(noise):
    return bg.PolynomialRegression(*curve(), 2, **NOISES[noise])


def classes(rows=40, features=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features))
    return X, X.sum(axis=1) + rng.logistic(size=rows) > 0


def logistic(**options):
    """Two weights, on few enough rows that the posterior is skewed."""
    return bg.LogisticRegression(*classes(12), **{"prior_var": 9, "intercept": False} | options)


def plain_coin():
    """A model and its truth, for which a new process need neither import PyMC nor compile."""

    def log_density(p):
        return 6 * np.log(p[..., 0]) + 3 * np.log1p(-p[..., 0])

    model = bg.CustomModel(log_density, [0.5], names=["p"], lower=0, upper=1, vectorized=True)
    return model, bg.Reference.from_moments({"p": 7 / 11}, sd={"p": (28 / 1452) ** 0.5})


def flat(tree, model):
    return model.layout.flatten(tree["posterior"].to_dataset()).reshape(-1, len(model.names))


def smallest_text(page):
    """In pixels, of whatever is shown outside pictures."""
    return page.evaluate(
        """Math.min(...[...document.querySelectorAll("body *")]
            .filter(each => each.checkVisibility() && each.textContent.trim())
            .map(each => parseFloat(getComputedStyle(each).fontSize)
                * (each.getScreenCTM?.().a ?? 1)))"""
    )
