"""What decides a verdict apart from the errors: impossible draws, and chains that do not mix."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from bayesgauge.checks.functions import Functions, Points
from bayesgauge.checks.traits import positive_scales
from bayesgauge.draws import Draws
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.arguments import listed

MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_PARETO_K = 0.5
_MANY_PARAMETERS, _HOPELESS_ESS = 64, 10
_ROUNDING = 1e-5  # relative: files often keep six digits
_CONSTRAINT_SLACK = 0.05  # sds
_SHARE_OFF = 0.1  # of the draws: what trusted draws never showed may yet happen now and then
_MIN_ESS_OF_A_CHAIN = 100
_DISAGREEMENT_LEVEL = 1e-6
_ENDS = np.array([0.01, 0.02, 0.05, 0.1, 0.25])  # shares of the posterior, at which to look
_DRAWS_EXPECTED = 40  # with fewer in an end, their absence says little


def impossible_draws(points: Points) -> str | None:
    """Say how many draws have no density, other than by rounding onto an edge of the support."""
    truth, theta = points.truth, points.theta[~np.isfinite(points.log_density)]
    if not len(theta) or truth.sample is None:
        return None
    inward = np.average(truth.sample().theta, axis=0, weights=truth.sample().weights) - theta
    nudged = theta + np.sign(inward) * np.abs(theta) * _ROUNDING + inward * _ROUNDING**2
    count = int((~np.isfinite(Points(nudged, truth).log_density)).sum())
    return f"{count:,} of the draws lie where the posterior has no density." if count else None


def broken_constraint(points: Points) -> str | None:
    """Say what is constant in the truth and not in the draws, which no test function would see."""
    truth = points.truth
    names, constant = np.array(truth.layout.names), ~truth.varies
    is_off = ~np.isclose(points.theta[:, constant], truth.mean[constant], 1e-3, 1e-4)
    if (off := is_off.mean(axis=0) > _SHARE_OFF).any():
        name, value = names[constant][off][0], truth.mean[constant][off][0]
        return f"In the posterior {name} is always {value:.4g}, and in the draws it is not."
    if not truth.has_correlations:
        return None
    involved = truth.whitening.constraints.any(axis=1)
    constraints = truth.whitening.constraints[involved]
    scores = (points.theta[:, involved] - truth.mean[involved]) / truth.sd[involved]
    # Errors in the means and sds tilt a constraint a little, and so does rounding of the draws.
    room = _CONSTRAINT_SLACK + 3 * truth.errors[involved] @ np.abs(constraints)
    if (off := (np.abs(scores @ constraints) > room).mean(axis=0) > _SHARE_OFF).any():
        tied = names[involved][np.abs(constraints[:, off][:, 0]) > 1e-3].tolist()
        return f"In the posterior a sum of {listed(tied)} is fixed, and in the draws it is not."
    return None


def missed_end(draws: Draws, truth: Parts) -> tuple[str, str] | None:
    """Find an end of a scale that the draws seldom reach. It decides nothing.

    Return "small" or "large", and a sentence.
    """
    ends, found = _ENDS[_ENDS * draws.count >= _DRAWS_EXPECTED], []
    for index in positive_scales(truth):
        assert truth.marginal is not None
        marginal, values = truth.marginal(index), draws.flat[:, [index]]
        for side, limits in (("small", marginal.ppf(ends)), ("large", marginal.ppf(1 - ends))):
            shares = draws.mean(values < limits if side == "small" else values > limits)
            for end, limit, share in zip(ends, limits, shares, strict=True):
                if share < end / 3:
                    found.append((end - share, truth.layout.names[index], side, end, limit, share))
    if not found:
        return None
    _, name, side, end, limit, share = max(found)
    return side, (
        f"The {side} values of {name} are missed: {end:.0%} of the posterior is "
        f"{'under' if side == 'small' else 'over'} {limit:.3g}, and {share:.1%} of the draws."
    )


def heavy_weights(diagnostics: pd.DataFrame) -> str | None:
    """Say that the weights have no variance, so that no error can be shown to be small or large."""
    if "pareto_k" not in diagnostics or (k := diagnostics["pareto_k"].max()) <= MAX_PARETO_K:
        return None
    return (
        f"The weights have a Pareto k of {k:.2f}, and over {MAX_PARETO_K} no error can be "
        "measured. More draws will hardly help: use a wider or closer proposal."
    )


def are_hopeless(diagnostics: pd.DataFrame) -> bool:
    """Whether so many parameters are so far from mixed that no error is worth measuring.

    No error could be proven, and ArviZ takes minutes over thousands of series that never settle.
    """
    return len(diagnostics) > _MANY_PARAMETERS and diagnostics["ess_bulk"].min() < _HOPELESS_ESS


def poor_mixing(diagnostics: pd.DataFrame) -> tuple[str | None, float]:
    """Say why the chains cannot pass whatever their errors, and what growth would mend that."""
    r_hat = diagnostics["r_hat"].fillna(np.inf)
    ess = diagnostics[["ess_bulk", "ess_tail"]].min(axis="columns").fillna(1.0)
    # R-hat reliably falls under its limit only well past the least ESS that is accepted.
    growth = 4 * MIN_ESS / ess.min()
    if r_hat.max() > MAX_R_HAT:
        return f"The chains disagree: R-hat is {r_hat.max():.3f} for {r_hat.idxmax()}.", growth
    if ess.min() < MIN_ESS:
        return f"The ESS of {ess.idxmin()} is only {ess.min():.0f}.", growth
    return None, growth


def lasting_disagreement(
    functions: list[Functions], table: pd.DataFrame, points: Points, draws: Draws
) -> str | None:
    """Name a function on which the chains disagree although each mixes well, if there is one.

    Disagreement lowers the ESS of all the chains together, so only the lowest are tried. It is
    no proof of a fault: correct chains in separate modes disagree too.
    """
    if draws.chains == 1:
        return None
    chains = [draws.chain(number) for number in range(draws.chains)]
    for each in functions:
        if not len(own_ess := table["ess"][table.index.isin(each.labels)]):
            continue
        label = own_ess.idxmin()
        index = each.labels.index(label)
        values = np.split(each.evaluate(points, slice(index, index + 1)), draws.chains)
        pairs = zip(chains, values, strict=True)
        mean, sd, ess = np.hstack(
            [[c.mean(own), c.sd(own), c.effective_sizes(own)[1]] for c, own in pairs]
        )
        if ess.min() >= _MIN_ESS_OF_A_CHAIN and np.ptp(mean) > 0:
            precision = ess / max(np.mean(sd**2), np.finfo(float).eps * mean.var())
            chi_squared = precision @ np.square(mean - np.average(mean, weights=precision))
            if special.chdtrc(draws.chains - 1, chi_squared) < _DISAGREEMENT_LEVEL:
                return label
    return None
