"""Searching an unknown density for its peaks, and for tails that fall too slowly."""

from __future__ import annotations

import warnings

import numpy as np
import pymc as pm
from scipy import optimize, special

from bayesgauge.errors import ConvergenceError, UnreliableReferenceError
from bayesgauge.methods.laplace import has_proper_prior
from bayesgauge.numerics.peak import Peak, find_peak
from bayesgauge.targets.density import Density
from bayesgauge.targets.graph import NUMPY_MODE
from bayesgauge_models.affine import Affine

_STARTS = 128
_MAX_PEAKS = 24
_WITNESSES = 7
# Climbs that find no peak are passed over only this far below the best, in log density.
_FAR_BELOW = 20.0
_MAX_FAILURES = 3
# A peak counts if its mass times its squared distance could move a variance by this much.
_NEGLIGIBLE = 1e-10
_ADVICE = (
    "Give every parameter a proper prior and use the non-centred form of hierarchical models, "
    "or supply a reference with Reference.from_draws."
)


def find_peaks(density: Density) -> list[Peak]:
    """Return the peaks that matter, heaviest first, from climbs that start far apart."""
    rng = np.random.default_rng(0)
    widths = np.geomspace(0.3, 100, _STARTS // 2)[:, None]
    scattered = density.start + widths * rng.standard_normal((len(widths), density.size))
    starts = np.vstack([density.start, _prior_positions(density), scattered])
    peaks = _add_peaks(density, starts, [])

    # Look again at the scale of the best peak, and at its mirror images.
    best = max(peaks, key=lambda peak: peak.log_evidence)
    nearby = best.gaussian(10 * widths * rng.standard_normal((len(widths), density.size)))
    mirrors = np.vstack([-np.ones(density.size), 1 - 2 * np.eye(density.size)])
    peaks = _add_peaks(density, np.vstack([nearby, best.gaussian.offset * mirrors]), peaks)

    best = max(peaks, key=lambda peak: peak.log_evidence)
    peaks = sorted((p for p in peaks if _matters(p, best)), key=lambda peak: -peak.log_evidence)
    if len(peaks) > _MAX_PEAKS:
        raise UnreliableReferenceError(
            f"The posterior has {len(peaks)} peaks or more, too many to be sure of finding all. "
            "Remove its symmetries, for example by ordering a mixture's components."
        )
    return peaks


def _add_peaks(density: Density, starts: np.ndarray, known: list[Peak]) -> list[Peak]:
    starts = starts[np.isfinite(density.values(starts))]
    if not len(starts) and not known:
        raise UnreliableReferenceError("The log density is not finite at any point tried.")
    tops = np.array([_rough_climb(density, start) for start in starts]).reshape(starts.shape)
    heights = density.values(tops)
    peaks, failures = list(known), 0
    for index in np.argsort(-heights):
        if any(_is_at(peak, tops[index]) for peak in peaks):
            continue
        is_high = not peaks or heights[index] > max(peak.height for peak in peaks) - _FAR_BELOW
        if not is_high and failures >= _MAX_FAILURES:
            break
        try:
            found = find_peak(density.derivatives, density.value, tops[index])
        except ConvergenceError as error:
            failures += 1
            if not is_high:
                continue
            found = _corner(density, tops[index], starts, str(error))
        if not any(_is_at(peak, found.gaussian.offset) for peak in peaks):
            peaks.append(found)
    return peaks


def _corner(density: Density, top: np.ndarray, starts: np.ndarray, failure: str) -> Peak:
    """A peak with no Hessian, as a Laplace prior makes, is believed if most climbs end there."""

    def depth(position: np.ndarray) -> float:
        return -density.values(position[None])[0]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tops = [optimize.minimize(depth, at, method="Powell").x for at in (top, *starts[:12])]
    top = min(tops, key=depth)
    height = -depth(top)
    distances = np.geomspace(1e-12, 1e12, 161)
    widths = []
    for axis in np.eye(density.size):
        sides = [density.values(top + sign * distances[:, None] * axis) for sign in (1, -1)]
        widths.append(max(distances[np.argmax(side < height - 1)] for side in sides))
        if not all((side < height - 1).any() for side in sides) or np.max(sides) > height + 0.1:
            break
    else:
        corner = Peak(Affine(top, np.diag(widths)), float(height))
        if min(widths) > 1e-9 and sum(_is_at(corner, other) for other in tops) >= _WITNESSES:
            return corner
    raise UnreliableReferenceError(f"The posterior has no proper peak. {failure} {_ADVICE}")


def tail_indices(density: Density, peak: Peak) -> np.ndarray:
    """Follow rays out from a peak, and return the power at which each parameter's tail falls.

    Raises if the mass along some ray does not fall at all.
    """
    mode, root = peak.gaussian.offset, peak.gaussian.matrix
    covariance = root @ root.T
    sds = np.sqrt(np.diag(covariance))
    directions = np.vstack([np.diag(sds), (covariance / sds).T, root.T])
    distances = 2.0 ** np.arange(1, 40, 0.5)
    center = density.to_parameters(mode)
    indices = np.full(density.layout.size, np.inf)
    for direction in np.vstack([directions, -directions]):
        positions = mode + distances[:, None] * direction
        with np.errstate(all="ignore"):
            # The mass in each doubling of the distance, and the size of each parameter there.
            log_mass = density.values(positions) + np.log(distances)
            log_size = np.log(np.abs(density.to_parameters(positions) - center))
        # Far out, exp overflows or underflows, and what the density says there means nothing.
        usable = np.isfinite(log_mass) & (np.nan_to_num(log_size, nan=np.inf) < 100).all(axis=1)
        if not usable[:6].all():
            continue
        last = len(usable) - 1 if usable.all() else int(np.argmin(usable)) - 1
        fall = log_mass[last - 2] - log_mass[last]
        if fall < 0.01:
            moving = density.textbook_names[int(np.argmax(np.abs(direction) / sds))]
            raise UnreliableReferenceError(
                f"The density does not fall off along {moving}, so the posterior is improper. "
                f"{_ADVICE}"
            )
        with np.errstate(invalid="ignore"):
            growth = log_size[last] - log_size[last - 2]
        grows = (growth > 0.1) & np.isfinite(growth)
        indices[grows] = np.minimum(indices[grows], fall / growth[grows])
    return indices


def _prior_positions(density: Density) -> np.ndarray:
    if not has_proper_prior(density):
        return np.empty((0, density.size))
    try:
        drawn = pm.draw(density.model.free_RVs, _STARTS, random_seed=0, mode=NUMPY_MODE)
    except NotImplementedError:  # a custom distribution with a density but no generator
        return np.empty((0, density.size))
    positions = density.unconstrain(np.hstack([np.reshape(each, (_STARTS, -1)) for each in drawn]))
    return positions[np.isfinite(positions).all(axis=1)]


def _rough_climb(density: Density, start: np.ndarray) -> np.ndarray:
    """BFGS on the compiled gradient is far cheaper than Newton's method, far from a peak."""

    def descent(position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density.value_and_gradient(position)
        if not np.isfinite(value + gradient.sum()):
            return np.inf, np.zeros(density.size)
        return -value, -gradient

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return optimize.minimize(
            descent, start, jac=True, method="BFGS", options={"maxiter": 300}
        ).x


def _is_at(peak: Peak, position: np.ndarray) -> bool:
    return bool(np.linalg.norm(peak.gaussian.inverse(position)) < 0.3)


def _matters(peak: Peak, best: Peak) -> bool:
    distance = np.linalg.norm(best.gaussian.inverse(peak.gaussian.offset))
    share = special.expit(peak.log_evidence - best.log_evidence)
    return bool(share * (1 + distance**2) > _NEGLIGIBLE)
