"""The prior and noise variances that maximise a regression's evidence."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import optimize

from bayesgauge.support.errors import ConvergenceError
from bayesgauge_models.components.prior import Prior
from bayesgauge_models.linear import LinearRegression

_DECADES_SEARCHED = 12


class EvidenceMaximum(NamedTuple):
    prior_var: float
    noise_var: float
    log_evidence: float
    model: LinearRegression


def maximize_evidence(model: LinearRegression) -> EvidenceMaximum:
    """Return the v and σ² at which w ~ N(0, vI) with known noise σ² has the highest evidence.

    This is empirical Bayes, on the raw weights with the intercept among them; the model's own
    prior is not used. The result has ``prior_var``, ``noise_var``, ``log_evidence`` and the
    ``model`` that has them. Raises ``ConvergenceError`` if the maximum is at zero.

    >>> x = np.linspace(-1, 1, 200)
    >>> y = 3 * x + 0.5 * np.random.default_rng(0).normal(size=200)
    >>> best = bg.maximize_evidence(bg.LinearRegression(x, y, intercept=False))
    >>> round(best.prior_var), round(best.noise_var, 1)
    (9, 0.2)
    """
    if not isinstance(model, LinearRegression):
        raise ValueError("maximize_evidence needs a linear or polynomial regression.")
    size, rows = model.prior.basis.size, len(model.y)
    if not model.y.any():
        raise ValueError("y is all zero, so the evidence has no maximum.")

    def with_variances(prior_var: float, noise_var: float) -> LinearRegression:
        root = np.sqrt(prior_var) * np.eye(size)
        prior = Prior(
            model.prior.labels, model.prior.basis, "stated", np.zeros(size), root, noise_var
        )
        return model.with_prior(prior)

    def profile(log_ratio: float) -> tuple[float, float]:
        """With v / σ² fixed, the best σ² has a closed form. Return log Z there, and σ²."""
        unit = float(np.mean(model.y**2))
        fitted = with_variances(np.exp(log_ratio) * unit, unit)
        squares = fitted.closed_form().penalised_squares()
        gain = (squares - rows - rows * np.log(squares / rows)) / 2
        return fitted.closed_form().log_evidence + gain, unit * squares / rows

    # The evidence can have several peaks in v / σ², so scan before refining.
    lengths = np.linalg.norm(model.design(), axis=0)
    lengths = lengths[lengths > 0] if lengths.any() else np.ones(1)
    margin = _DECADES_SEARCHED * np.log(10)
    grid = np.arange(
        -2 * np.log(lengths.max()) - margin / 2, -2 * np.log(lengths.min()) + 3 * margin, 1.5
    )
    heights = np.array([profile(at)[0] for at in grid])
    top = int(heights.argmax())
    for end, which in ((0, "prior"), (-1, "noise")):
        if heights[end] > heights[top] - 1e-6:
            raise ConvergenceError(
                f"The evidence is highest as the {which} variance goes to zero, so it has no "
                "proper maximum. State the variances instead."
            )
    found = optimize.minimize_scalar(
        lambda at: -profile(at)[0], bounds=grid[[top - 1, top + 1]], options={"xatol": 1e-9}
    )
    noise_var = profile(found.x)[1]
    prior_var = float(np.exp(found.x) * noise_var)
    best = with_variances(prior_var, noise_var)
    return EvidenceMaximum(prior_var, noise_var, best.closed_form().log_evidence, best)
