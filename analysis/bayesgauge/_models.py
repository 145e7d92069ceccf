"""The public names of ``bayesgauge_models``."""

from bayesgauge_models.base import Model
from bayesgauge_models.coin import BetaBinomial
from bayesgauge_models.components.noise import InverseGamma
from bayesgauge_models.examples import example_data
from bayesgauge_models.linear import LinearRegression
from bayesgauge_models.logistic import LogisticRegression
from bayesgauge_models.polynomial import PolynomialRegression
from bayesgauge_models.regression import Regression

__all__ = [
    "BetaBinomial",
    "InverseGamma",
    "LinearRegression",
    "LogisticRegression",
    "Model",
    "PolynomialRegression",
    "Regression",
    "example_data",
]
