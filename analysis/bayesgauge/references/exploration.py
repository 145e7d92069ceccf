"""Searching an unknown density for its peaks, and for tails that fall too slowly."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from bayesgauge.errors import ConvergenceError, UnreliableReferenceError
from bayesgauge.numerics.peak import Peak, find_peak
from bayesgauge.progress import count_evaluations
from bayesgauge.references.integrated import advice
from bayesgauge.targets.density import Density
from bayesgauge.threads import MUTED
from bayesgauge_models.affine import Affine

_STARTS = 128
_MAX_PEAKS = 24
_SAME_PEAK = 0.3  # a distance, in the peak's sds
# A corner is believed if this many climbs, out of this many, end at it.
_CLIMBS_THAT_MUST_AGREE, _CLIMBS_TO_A_CORNER = 7, 12
# Climbs that find no peak are passed over only this far below the best, in log density.
_FAR_BELOW = 20.0
_MAX_FAILURES = 3
_TRIALS_IN_A_HURRY = 30  # Hessians for a climb from so far below, if each is slow
# A peak counts if its mass times its squared distance could move a variance by this much.
_NEGLIGIBLE = 1e-10
_DISTANCES = 2.0 ** np.arange(1, 40, 0.5)  # along a ray, in the peak's sds
_COVERED = 6.0  # a point within this many sds of a Gaussian is reached from it


class _Corner(Peak):
    """A peak with no Hessian, as a Laplace prior makes."""


def find_peaks(density: Density) -> list[Peak]:
    """Return the peaks that matter, heaviest first, from climbs that start far apart."""
    rng = np.random.default_rng(0)
    widths = np.geomspace(0.3, 100, _STARTS // 2)[:, None]
    scattered = density.start + widths * rng.standard_normal((len(widths), density.size))
    starts = np.vstack([density.start, prior_positions(density, _STARTS), scattered])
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
            "If it has symmetries, remove them, for example by ordering a mixture's components."
        )
    return peaks


def _add_peaks(density: Density, starts: np.ndarray, known: list[Peak]) -> list[Peak]:
    starts = starts[np.isfinite(density.values(starts))][:: 2 if density.is_slow_to_climb else 1]
    if not len(starts) and not known:
        raise UnreliableReferenceError("The log density is not finite at any point tried.")
    tops = np.array([_rough_climb(density, start) for start in starts]).reshape(starts.shape)
    heights = density.values(tops)
    peaks, failures = list(known), 0

    def is_known(position: np.ndarray) -> bool:
        return any(_is_at(peak, position) for peak in peaks)

    for index in np.argsort(-heights):
        if is_known(tops[index]):
            continue
        # BFGS stops short of a corner, and Newton's method would take long to fail there.
        has_corner = any(isinstance(peak, _Corner) for peak in peaks)
        if has_corner and is_known(_climb_without_gradients(density, tops[index])):
            continue
        is_high = not peaks or heights[index] > max(peak.height for peak in peaks) - _FAR_BELOW
        if not is_high and failures >= _MAX_FAILURES:
            break
        try:
            is_hurried = not is_high and density.is_slow_to_climb
            trials = _TRIALS_IN_A_HURRY if is_hurried else np.inf
            found = find_peak(density.derivatives, density.value, tops[index], trials)
        except ConvergenceError:
            failures += 1
            if not is_high:
                continue
            found = _corner(density, tops[index], starts)
        if not is_known(found.gaussian.offset):
            peaks.append(found)
    return peaks


def _corner(density: Density, top: np.ndarray, starts: np.ndarray) -> Peak:
    """A corner is believed if most climbs end there."""
    tops = [_climb_without_gradients(density, at) for at in (top, *starts[:_CLIMBS_TO_A_CORNER])]
    heights = density.values(np.array(tops))
    top, height = tops[np.argmax(heights)], heights.max()
    distances = np.geomspace(1e-12, 1e12, 161)
    widths = []
    for axis in np.eye(density.size):
        sides = [density.values(top + sign * distances[:, None] * axis) for sign in (1, -1)]
        widths.append(max(distances[np.argmax(side < height - 1)] for side in sides))
        if not all((side < height - 1).any() for side in sides) or np.max(sides) > height + 0.1:
            break
    else:
        corner = _Corner(Affine(top, np.diag(widths)), float(height))
        agreeing = sum(_is_at(corner, other) for other in tops)
        if min(widths) > 1e-9 and agreeing >= _CLIMBS_THAT_MUST_AGREE:
            return corner
    raise UnreliableReferenceError(
        "The climbs that went highest found no proper peak to integrate about: the density levels "
        f"off, keeps rising or is too rough there. {advice(density.model)}"
    )


def tail_indices(density: Density, peak: Affine) -> np.ndarray:
    """Follow rays out from a peak, and return the power at which each parameter's tail falls.

    Raises if the mass along some ray does not fall at all.
    """
    center, sds = density.to_parameters(peak.offset), np.linalg.norm(peak.matrix, axis=1)
    indices = np.full(len(center), np.inf)
    for direction in _rays(peak):
        positions = peak.offset + _DISTANCES[:, None] * direction
        # The mass in each doubling of the distance, and the size of each parameter there.
        log_mass = density.values(positions) + np.log(_DISTANCES)
        log_size = np.log(np.abs(density.to_parameters(positions) - center))
        # Far out, exp overflows or underflows, and what the density says there means nothing.
        usable = np.isfinite(log_mass) & (np.nan_to_num(log_size, nan=np.inf) < 100).all(axis=1)
        if not usable[:6].all():
            continue
        last = len(usable) - 1 if usable.all() else int(np.argmin(usable)) - 1
        fall = log_mass[last - 2] - log_mass[last]
        if fall < 0.01:
            moving = density.model.unconstrained_names[int(np.argmax(np.abs(direction) / sds))]
            raise UnreliableReferenceError(
                f"The density does not fall off along {moving}, as far out as it can be computed. "
                f"{advice(density.model)}"
            )
        growth = log_size[last] - log_size[last - 2]
        grows = (growth > 0.1) & np.isfinite(growth)
        indices[grows] = np.minimum(indices[grows], fall / growth[grows])
    return indices


def wider_components(density: Density, peaks: list[Affine]) -> list[Affine]:
    """Return Gaussians for mass that lies under a peak but is far wider, as a slab under a spike.

    It has no peak of its own for a climb to find, but along a ray its mass rises again.
    """
    found = list(peaks)
    for gaussian in found:  # each new component is searched in its turn
        for direction in _rays(gaussian):
            positions = gaussian.offset + _DISTANCES[:, None] * direction
            log_mass = density.values(positions) + np.log(_DISTANCES)
            is_top = (log_mass[1:-1] > log_mass[:-2]) & (log_mass[1:-1] > log_mass[2:])
            height = density.value(gaussian(np.ones(density.size) / np.sqrt(density.size)))
            matters = log_mass + 2 * np.log(_DISTANCES) > height + np.log(_NEGLIGIBLE)
            for top in 1 + np.flatnonzero(is_top & matters[1:-1] & np.isfinite(log_mass[2:])):
                if all(np.linalg.norm(each.inverse(positions[top])) > _COVERED for each in found):
                    root = np.column_stack([gaussian.matrix, _DISTANCES[top] * direction])
                    found.append(Affine.triangular(gaussian.offset, root))
            if len(found) > _MAX_PEAKS:
                raise UnreliableReferenceError(
                    "The posterior has mass on too many different scales to be sure of finding "
                    f"all of it. {advice(density.model)}"
                )
    return found[len(peaks) :]


def _rays(gaussian: Affine) -> np.ndarray:
    """Steps of one sd: in each coordinate alone, with the others following, and along each axis."""
    covariance = gaussian.matrix @ gaussian.matrix.T
    sds = np.sqrt(np.diag(covariance))
    directions = np.vstack([np.diag(sds), (covariance / sds).T, gaussian.matrix.T])
    return np.vstack([directions, -directions])


def prior_positions(density: Density, count: int) -> np.ndarray:
    """Return up to ``count`` positions drawn from the prior."""
    try:
        positions = density.to_positions(density.model.draw_prior(count, np.random.default_rng(0)))
    except NotImplementedError:  # an improper prior, or a density with no generator
        return np.empty((0, density.size))
    return positions[np.isfinite(positions).all(axis=1)]


def _rough_climb(density: Density, start: np.ndarray) -> np.ndarray:
    """BFGS on the compiled gradient is far cheaper than Newton's method, far from a peak."""

    def descent(position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density.value_and_gradient(position)
        count_evaluations(1)
        if not np.isfinite(value + gradient.sum()):
            return np.inf, np.zeros(density.size)
        return -value, -gradient

    with MUTED:
        return optimize.minimize(
            descent, start, jac=True, method="BFGS", options={"maxiter": 300}
        ).x


def _climb_without_gradients(density: Density, start: np.ndarray) -> np.ndarray:
    with MUTED:
        return optimize.minimize(lambda x: -density.values(x[None])[0], start, method="Powell").x


def _is_at(peak: Peak, position: np.ndarray) -> bool:
    return bool(np.linalg.norm(peak.gaussian.inverse(position)) < _SAME_PEAK)


def _matters(peak: Peak, best: Peak) -> bool:
    distance = np.linalg.norm(best.gaussian.inverse(peak.gaussian.offset))
    share = special.expit(peak.log_evidence - best.log_evidence)
    return bool(share * (1 + distance**2) > _NEGLIGIBLE)
