"""The true posterior of a logistic or probit regression, by integrating g."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, special

from bayesgauge.numerics.importance import ImportanceRun, Proposal, most_accurate
from bayesgauge.numerics.integrand import Estimate, Integrand
from bayesgauge.numerics.polar import MAX_POLAR_SIZE, polar_rules
from bayesgauge.numerics.quadrature import MAX_HERMITE_SIZE, hermite_rules, refine
from bayesgauge.references.expectation_propagation import fit_gaussian
from bayesgauge.references.integrated import Effort, IntegratedReference, best_estimate
from bayesgauge.threads import map_on_threads
from bayesgauge_models.affine import Affine
from bayesgauge_models.frame import EPSILON
from bayesgauge_models.links import Link
from bayesgauge_models.logistic import LogisticRegression
from bayesgauge_models.margins import MarginLikelihood

# Pairs of flare and width, from nearly Gaussian posteriors to wedges.
_TAILS = ((0.12, 1.02), (0.25, 1.0), (0.5, 1.1), (0.8, 1.2))
_PREDICTION_POINTS = 2**17
_PREDICTION_SCORES = np.linspace(-4.5, 4.5, 361)
_BINS = 8192


def integrate_logistic(model: LogisticRegression, accuracy: float | None) -> LogisticReference:
    frame, likelihood = model._frame, model._frame_likelihood
    fit = fit_gaussian(likelihood, frame.prior, mode=model._peak[0])
    likelihood = replace(likelihood, margins=_after(likelihood.margins, fit))
    rows, size = likelihood.margins.matrix.shape
    integrand = Integrand(
        size=size,
        evaluate=partial(
            _evaluate,
            likelihood,
            _after(frame.prior, fit),
            frame.log_prior_constant + fit.log_determinant,
        ),
        to_parameters=_after(frame.weights, fit),
        cost=rows * ((3.0 if model.link == "logit" else 20.0) + 0.04 * size) + 20 * size + 50,
    )
    effort = Effort.plan(integrand, accuracy)
    exact = _quadrature(integrand, likelihood.margins, effort)
    tails = _TAILS if size <= 30 else _TAILS[:1]
    proposal = most_accurate(integrand, [Proposal.standard(size, *each) for each in tails])
    run = ImportanceRun(integrand, proposal, effort.kept_points, seed=0)
    estimate = best_estimate(run, exact, effort)

    fields = IntegratedReference.fields(estimate, run)
    fields["error"] += EPSILON * float(
        np.max(np.abs(fields["mean"]) / np.diag(fields["cov"]) ** 0.5)
    )
    return LogisticReference(
        **fields,
        notes=model.notes,
        model=model,
        _layout=model._layout,
        _tail_index=np.full(size, np.inf),
        _fit=fit,
    )


def _after(outer: Affine, inner: Affine) -> Affine:
    return Affine(outer(inner.offset), outer.matrix @ inner.matrix)


def _evaluate(
    likelihood: MarginLikelihood, prior: Affine, constant: float, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    whitened = prior(x)
    return likelihood(x) + constant - 0.5 * np.einsum("ij,ij->i", whitened, whitened), x


def _quadrature(integrand: Integrand, margins: Affine, effort: Effort) -> Estimate | None:
    if integrand.size > MAX_HERMITE_SIZE:
        return None
    apply = partial(
        refine, integrand, accuracy=effort.quadrature_accuracy, budget=effort.quadrature_budget
    )
    # F turns over within about one unit of margin. A row whose margin comes near zero, and
    # moves by several units in one posterior sd, is a wall that Gauss-Hermite cannot resolve.
    steepness = np.linalg.norm(margins.matrix, axis=1)
    has_walls = np.any((steepness > 4) & (np.abs(margins.offset) < 4 * steepness))
    hermite = None
    if not has_walls:
        hermite = apply(hermite_rules(integrand), "Gauss-Hermite quadrature")
        if hermite and hermite.error <= effort.quadrature_accuracy:
            return hermite
    apex = integrand.to_parameters.inverse(np.zeros(integrand.size))
    if integrand.size > MAX_POLAR_SIZE or np.linalg.norm(apex) > 50:
        return hermite
    # In three dimensions each further digit doubles the time, so the aim is lower.
    accuracy = effort.quadrature_accuracy if integrand.size < 3 else effort.sampling_accuracy / 10
    polar = apply(polar_rules(apex, margins.matrix), "polar quadrature", accuracy=accuracy)
    return min(filter(None, (hermite, polar)), key=lambda found: found.error, default=None)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LogisticReference(IntegratedReference):
    _fit: Affine  # from the integrand's x to the model's frame

    def _parameters_at(self, x: np.ndarray) -> np.ndarray:
        return self._run.integrand.to_parameters(x)

    def _whiten(self, theta: np.ndarray) -> np.ndarray:
        moments = self._estimate.moments
        centred = self._run.integrand.to_parameters.inverse(theta) - moments.mean
        root = np.linalg.cholesky(moments.cov)
        return linalg.solve_triangular(root, centred.T, lower=True, check_finite=False).T

    def _log_density(self, theta: np.ndarray) -> np.ndarray:
        integrand = self._run.integrand
        x = integrand.to_parameters.inverse(theta)
        blocks = np.array_split(x, 2 + len(x) // integrand.points_at_once)
        return np.concatenate(map_on_threads(lambda block: integrand.evaluate(block)[0], blocks))

    def _predictive(self, predictor: Affine | None, noise: bool) -> _Probabilities:
        assert predictor is not None
        points, link = self._run.points, self.model._link
        chosen = self._sample.first(_PREDICTION_POINTS)
        x, weights = points.x[chosen], points.weights[chosen]
        weights /= weights.sum()
        z = _after(predictor, self._fit)

        def summarise(row: int) -> np.ndarray:
            values = z.rows(row)(x)
            probability = link.probability(values)
            mean = weights @ probability
            sd = np.sqrt(weights @ np.square(probability - mean))
            return np.concatenate([[mean, sd], _binned_quantiles(values, weights)])

        summary = np.array(map_on_threads(summarise, range(len(z.offset))))
        return _Probabilities(summary[:, 0], summary[:, 1], summary[:, 2:], link)


def _binned_quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Quantiles from a fine histogram, which is far quicker than sorting."""
    edges, width = np.linspace(values.min(), values.max(), _BINS + 1, retstep=True)
    bins = np.minimum(((values - edges[0]) / (width or 1.0)).astype(np.intp), _BINS - 1)
    cumulative = np.append(0.0, np.cumsum(np.bincount(bins, weights, minlength=_BINS)))
    return np.interp(special.ndtr(_PREDICTION_SCORES), cumulative, edges)


@dataclass(frozen=True, eq=False)
class _Probabilities:
    """The distribution of P = F(z) in each row, from the quantiles of z."""

    mean: np.ndarray
    sd: np.ndarray
    z_quantiles: np.ndarray
    link: Link

    def ppf(self, q: float) -> np.ndarray:
        z = [np.interp(special.ndtri(q), _PREDICTION_SCORES, row) for row in self.z_quantiles]
        return self.link.probability(np.array(z))

    def cdf(self, x: Any) -> np.ndarray:
        rows = zip(x, self.link.probability(self.z_quantiles), strict=True)
        return special.ndtr([np.interp(at, knots, _PREDICTION_SCORES) for at, knots in rows])
