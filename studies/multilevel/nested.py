"""A finer truth for grouseticks than the published one. Nothing here uses the library.

Broods lie within locations. Given the four weights and two sds, the likelihood is therefore one
quadrature inside another, and those six are importance sampled.
"""

import numpy as np
import pandas as pd
from scipy import special, stats

from studies.multilevel.truths import Truth

_LOCATION_Z, _STEP = np.linspace(-6, 6, 49, retstep=True)
_NODES, _WEIGHTS = special.roots_hermitenorm(14)
_REPLICATES, _POINTS, _DEGREES = 8, 2**12, 12


def grouseticks(case, folder):
    given = _conditional(pd.read_csv(folder / case["data"]), case)
    center, root = np.array(case["mean"][:6]), np.diag(case["sd"][:6])
    for seed in (100, 101):  # only to fit the proposal
        outer, log_weights, _ = _sample(given, center, root, 1024, seed)
        weights = special.softmax(log_weights)
        center, root = weights @ outer, np.linalg.cholesky(np.cov(outer.T, aweights=weights))
    runs = [_sample(given, center, root, _POINTS, seed)[1:] for seed in range(_REPLICATES)]
    whole = _summary(*map(np.concatenate, zip(*runs, strict=True)))
    spread = np.sqrt(np.mean([whole.distance(_summary(*run)) ** 2 for run in runs]))
    return Truth(whole.log_evidence, whole.mean, whole.sd, spread / np.sqrt(_REPLICATES - 1))


def _summary(log_weights, moments):
    mean, square = np.tensordot(special.softmax(log_weights), moments, 1)
    log_evidence = special.logsumexp(log_weights) - np.log(len(log_weights))
    return Truth(log_evidence, mean, np.sqrt(square - mean**2))


def _sample(given, center, root, count, seed):
    law = stats.t(_DEGREES)
    signed = center + law.ppf(stats.qmc.Sobol(6, rng=seed).random(count)) @ root.T
    # An sd that comes out negative is reflected, so each point can be reached in four ways.
    mirrors = np.array([[1, 1, 1, 1, a, b] for a in (1, -1) for b in (1, -1)])
    scores = (signed[:, None] * mirrors - center) @ np.linalg.inv(root).T
    log_proposal = special.logsumexp(law.logpdf(scores).sum(axis=2), axis=1)
    outer = np.hstack([signed[:, :4], np.abs(signed[:, 4:])])
    log_g, moments = map(np.array, zip(*map(given, outer), strict=True))
    return outer, log_g - log_proposal + np.log(np.diag(root)).sum(), moments


def _conditional(table, case):
    X, y = np.c_[np.ones(len(table)), table[case["features"]]], table[case["target"]].to_numpy()
    brood = pd.factorize(table["brood"], sort=True)[0]
    assert table.groupby("brood")["location"].nunique().max() == 1
    location = pd.factorize(table.groupby("brood")["location"].first(), sort=True)[0]
    lies_in, ticks = np.eye(location.max() + 1)[location], np.bincount(brood, y)
    prior_sds = [*[case["weight_sd"]] * 4, *(effect["scale"] for effect in case["effects"])]
    constant = 2 * np.log(2) - special.gammaln(y + 1).sum()  # the 2s are the half-normals'

    def given(outer):
        eta, (brood_sd, location_sd) = X @ outer[:4], outer[4:]
        of_location = location_sd * _LOCATION_Z[:, None]
        rates = np.bincount(brood, np.exp(eta)) * np.exp(of_location)
        log_brood, brood_moments = _over_broods(ticks, rates, brood_sd)
        logs = (log_brood + ticks * of_location) @ lies_in
        logs += stats.norm.logpdf(_LOCATION_Z)[:, None] + np.log(_STEP)
        shares = special.softmax(logs, axis=0)
        moments = [
            [*outer**k, *(shares[:, location] * inner).sum(0), *(shares * of_location**k).sum(0)]
            for k, inner in zip((1, 2), brood_moments, strict=True)
        ]
        log_prior = stats.norm.logpdf(outer, 0, prior_sds).sum()
        return special.logsumexp(logs, axis=0).sum() + y @ eta + log_prior + constant, moments

    return given


def _over_broods(ticks, rates, sd):
    """Integrate exp(ticks u - rates e^u) over u ~ N(0, sd²), by Gauss-Hermite about its peak."""
    lambert = special.wrightomega(np.log(sd**2 * rates) + sd**2 * ticks)
    width = sd / np.sqrt(1 + lambert)
    u = sd**2 * ticks - lambert + width * _NODES[:, None, None]
    logs = ticks * u - rates * np.exp(u) - np.square(u / sd) / 2
    logs += (np.log(_WEIGHTS / _WEIGHTS.sum()) + _NODES**2 / 2)[:, None, None]
    weights = np.exp(logs - (top := logs.max(axis=0)))
    total = weights.sum(axis=0)
    return top + np.log(total * width / sd), [(weights * u**k).sum(axis=0) / total for k in (1, 2)]
