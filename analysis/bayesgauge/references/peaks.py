"""Searching an unknown density for its peaks, in the same way whatever its units."""

from __future__ import annotations

from functools import partial
from typing import NoReturn

import numpy as np
from scipy import optimize, special

from bayesgauge.numerics.climbs import climb_roughly
from bayesgauge.numerics.differences import WIDEST, axis_widths, units_at
from bayesgauge.numerics.peak import Peak, find_peak
from bayesgauge.references.advice import doubt_of_prior
from bayesgauge.references.edges import is_rounding, require_no_fault_beside_mass
from bayesgauge.references.labels import too_many_peaks
from bayesgauge.references.reasons import Final, Reason
from bayesgauge.support.budget import current_budget
from bayesgauge.support.errors import ConvergenceError
from bayesgauge.support.threads import MUTED
from bayesgauge.targets.density import Density, Derivatives
from bayesgauge.targets.plain_density import PlainDensity
from bayesgauge_models.core.affine import Affine

MAX_PEAKS = 24
# A peak counts if its mass times its squared distance could move a variance by this much.
NEGLIGIBLE = 1e-10

_STARTS = 64  # of each kind
_FIRST_STARTS = 8  # from the prior; they only find the scale by which all others climb
_SAME_PEAK = 0.3  # a distance, in the peak's sds
# A corner is believed if this many climbs, out of this many, end at it.
_CLIMBS_THAT_MUST_AGREE, _CLIMBS_TO_A_CORNER = 7, 12
# Climbs that find no peak are passed over only this far below the best, in log density.
_FAR_BELOW = 20.0
_MAX_FAILURES, _MAX_NECKS = 3, 6
_MASS_OF_A_NECK = 1e-4  # at most, as a share of the heaviest peak's
_TRIALS, _TRIALS_IN_A_HURRY = 300, 30  # Hessians for a climb; the latter if slow and far below
RAYS, _TIME_FOR_RAYS = (2**9, 2**12), 4e8  # the least and the most; nanoseconds
_ALONG_A_RAY = 2.0 ** np.arange(1, 20.1, 1 / 3)  # sds
_PEAKS_WITH_RAYS = 4
_LEAST_DIP = 1e-3  # far above rounding, and far below what another peak makes


class _Corner(Peak):
    """A peak with no Hessian, as a Laplace prior makes."""


class Neck(Peak):
    """Where a funnel is high, but too narrow to hold mass. That lies towards its mouth."""


def find_peaks(density: Density) -> list[Peak]:
    """Return the peaks that matter, heaviest first, and then any necks."""
    rng, search = np.random.default_rng(0), _Search(density)
    widths = np.geomspace(0.3, 100, _STARTS)[:, None]

    def scattered() -> np.ndarray:
        return widths * rng.standard_normal((_STARTS, density.size))

    # 1. From the start and the prior. Then about the start, in its own units and in those given.
    prior = density.prior_positions(2 * _STARTS, np.random.default_rng(0))
    search.climb_from(np.vstack([density.start, prior[:_FIRST_STARTS]]), is_first=True)
    around = np.vstack([scattered(), search.units * scattered()[::2]])
    search.climb_from(np.vstack([prior[_FIRST_STARTS:], density.start + around]))

    # 2. At the scale of the best peak, and at its mirror images.
    best = search.best.gaussian
    mirrors = np.vstack([-np.ones(density.size), 1 - 2 * np.eye(density.size)])
    search.climb_from(np.vstack([best(10 * scattered()), best.offset * mirrors]))

    # 3. From wherever the density, seen from a peak, stops falling as it did.
    rays = int(np.clip(_TIME_FOR_RAYS / (density.cost * len(_ALONG_A_RAY)), *RAYS))
    for number in range(_PEAKS_WITH_RAYS):
        if number < len(search.peaks) and _matters(density, search.peaks[number], search.best):
            search.climb_from(dips(density, search.peaks[number], rng, rays, _ALONG_A_RAY))
    return search.results()


class _Search:
    """The peaks found so far, and the high places at which climbs ended without one."""

    def __init__(self, density: Density) -> None:
        self.density, self.units = density, units_at(density.values, density.start)
        self.peaks: list[Peak] = []
        self._necks: list[Neck] = []
        self._starts = self._dead_ends = np.empty((0, density.size))

    @property
    def best(self) -> Peak:
        if not self.peaks:
            self._refuse()
        return max(self.peaks, key=lambda peak: peak.log_evidence)

    def climb_from(self, starts: np.ndarray, is_first: bool = False) -> None:
        density = self.density
        starts = starts[np.isfinite(density.values(starts))][:: 1 + density.is_slow_to_climb]
        if not len(starts):
            return
        self._starts = np.vstack([self._starts, starts])
        tops = self._rough_climbs(starts)
        tops = tops[~is_rounding(density, tops)]
        heights, failures = density.values(tops) if len(tops) else tops[:, 0], 0
        for index in np.argsort(-heights):
            top, height = tops[index], heights[index]
            if self._is_known(top) or self._is_in_a_neck(top, height):
                continue
            # BFGS stops short of a corner, and Newton's method would take long to fail there.
            has_corner = any(isinstance(peak, _Corner) for peak in self.peaks)
            if has_corner and self._is_known(self._climb_without_gradients(top)):
                continue
            is_high = all(height > peak.height - _FAR_BELOW for peak in self.peaks)
            if (is_first or not is_high) and failures >= _MAX_FAILURES:
                break
            trials = _TRIALS_IN_A_HURRY if not is_high and density.is_slow_to_climb else _TRIALS
            try:
                self._add(find_peak(partial(derivatives, density), density.value, top, trials))
            except ConvergenceError:
                failures += 1
                self._dead_ends = np.vstack([self._dead_ends, top])
                if is_high and not is_first:
                    self._add_rough(top, height)

    def results(self) -> list[Peak]:
        best, density = self.best, self.density
        self._look_past_dead_ends()
        if any(n.log_evidence > best.log_evidence + np.log(_MASS_OF_A_NECK) for n in self._necks):
            self._refuse()
        peaks = [peak for peak in self.peaks if _matters(density, peak, best)]
        if len(peaks) > MAX_PEAKS:
            raise Final(too_many_peaks(density, [peak.gaussian.offset for peak in peaks]))
        necks = [neck for neck in self._necks if neck.height > best.height - _FAR_BELOW]
        return [*sorted(peaks, key=lambda peak: -peak.log_evidence), *necks]

    def _add(self, peak: Peak) -> None:
        if not self._is_known(peak.gaussian.offset):
            self.peaks.append(peak)

    def _add_rough(self, top: np.ndarray, height: float) -> None:
        """Add a high place where Newton's method failed: a corner, or else perhaps a neck."""
        if corner := self._corner(top):
            return self._add(corner)
        widths = axis_widths(self.density.values, top)
        if len(self._necks) == _MAX_NECKS or widths.max() == WIDEST:
            self._refuse()
        self._necks.append(Neck(Affine(top, np.diag(widths)), height))

    def _corner(self, top: np.ndarray) -> Peak | None:
        """A corner is believed if most climbs end there."""
        density, top = self.density, self._climb_without_gradients(top)
        height = density.value(top)
        distances, widths = np.geomspace(1e-12, 1e12, 161), []
        for axis in np.diag(self.units):
            sides = [density.values(top + sign * distances[:, None] * axis) for sign in (1, -1)]
            if not all((side < height - 1).any() for side in sides) or np.max(sides) > height + 0.1:
                return None
            widths.append(max(distances[np.argmax(side < height - 1)] for side in sides))
        if min(widths) < 1e-9:
            return None
        corner = _Corner(Affine(top, np.diag(self.units * widths)), height)
        tops = np.array([*map(self._climb_without_gradients, self._starts[:_CLIMBS_TO_A_CORNER])])
        is_highest = density.values(tops).max() < height + 0.1
        is_agreed = 1 + _is_at(corner, tops).sum() >= _CLIMBS_THAT_MUST_AGREE
        return corner if is_highest and is_agreed else None

    def _is_known(self, positions: np.ndarray) -> np.ndarray:
        is_known = np.zeros(positions.shape[:-1], dtype=bool)
        for peak in self.peaks:
            is_known |= _is_at(peak, positions)
        return is_known

    def _is_in_a_neck(self, top: np.ndarray, height: float) -> bool:
        """Whether no valley parts it from a known neck that is as high."""
        return any(
            self.density.value((top + neck.gaussian.offset) / 2) > height - 1
            and abs(height - neck.height) < 0.1
            for neck in self._necks
        )

    def _rough_climbs(self, starts: np.ndarray) -> np.ndarray:
        """They step in the sds of the best peak, if there is one yet."""
        density = self.density
        frame = self.best.gaussian if self.peaks else Affine(density.start, np.diag(self.units))

        def slopes(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, gradients = zip(*map(density.value_and_gradient, frame(z)), strict=True)
            current_budget().spend(len(z))
            return np.array(values), np.array(gradients) @ frame.matrix

        return frame(
            climb_roughly(slopes, frame.inverse(starts), lambda z: self._is_known(frame(z)))
        )

    def _climb_without_gradients(self, start: np.ndarray) -> np.ndarray:
        def descent(z: np.ndarray) -> float:
            return -self.density.values((self.units * z)[None])[0]

        with MUTED:
            return self.units * optimize.minimize(descent, start / self.units, method="Powell").x

    def _look_past_dead_ends(self) -> None:
        """A climb may have ended where the formula fails."""
        origin = self.best.gaussian.offset if self.peaks else self.density.start
        require_no_fault_beside_mass(self.density, origin, 2 * self._dead_ends - origin)

    def _refuse(self) -> NoReturn:
        if not len(self._starts):
            raise Reason("The log density is not finite at any point tried.")
        self._look_past_dead_ends()
        model = self.density.model
        raise Reason(
            "The climbs that went highest ended at no peak to integrate about: the density levels "
            "off, rises into a funnel or a wall, or is too rough there. "
            f"{doubt_of_prior(model)}".strip(),
            leads=np.reshape(
                [peak.gaussian.offset for peak in self.peaks], (-1, self.density.size)
            ),
        )


def dips(
    density: Density, peak: Peak, rng: np.random.Generator, count: int, along: np.ndarray
) -> np.ndarray:
    """Return the points of ``count`` rays that most look as if another peak were near.

    Under one peak, the log of the depth rises smoothly with the log of the distance. It dips
    where a ray passes another. A ray costs far less than a climb, so thousands can be tried.
    """
    z = rng.standard_normal((count if density.size > 1 else 2, density.size))
    z[1::2] = -z[:-1:2]
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    # Each ray has its own distances, so that together they leave no gaps.
    distances = along * (along[1] / along[0]) ** rng.random((len(z), 1))
    points = peak.gaussian(distances[..., None] * z[:, None])
    current_budget().spend(distances.size)
    depth = peak.height - density.values(points.reshape(-1, density.size)).reshape(len(z), -1)
    bends = np.nan_to_num(np.diff(np.log(np.maximum(depth, 1e-3)), 2), nan=0, posinf=0, neginf=0)
    # A wall that steepens bends the same way, but does not flatten first.
    bends[np.diff(depth)[:, :-1] > 0.6 * depth[:, :-2]] = 0
    rays = np.argsort(-bends.max(axis=1))[: _STARTS // 2]
    rays = rays[bends[rays].max(axis=1) > _LEAST_DIP]
    return points[rays, 1 + bends[rays].argmax(axis=1)]


def derivatives(density: Density, position: np.ndarray) -> Derivatives:
    """A Hessian only places the nodes of a rule, so it is not worth compiling."""
    if isinstance(density, PlainDensity):  # it compiles nothing
        return density.derivatives(position)
    return density.derivatives_by_gradients(position)


def _is_at(peak: Peak, positions: np.ndarray) -> np.ndarray:
    return np.linalg.norm(peak.gaussian.inverse(positions), axis=-1) < _SAME_PEAK


def _matters(density: Density, peak: Peak, best: Peak) -> bool:
    """Distance is measured on the parameters' own scales too, where a far sd is far further."""
    center, there = best.gaussian.offset, peak.gaussian.offset
    theta = density.to_parameters(np.vstack([center, there, center + best.gaussian.matrix.T]))
    apart, sds = np.abs(theta[1] - theta[0]), np.linalg.norm(theta[2:] - theta[0], axis=0)
    distance = max(np.linalg.norm(best.gaussian.inverse(there)), *(apart / sds)[sds > 0])
    share = special.expit(peak.log_evidence - best.log_evidence)
    return bool(share * (1 + distance**2) > NEGLIGIBLE)
