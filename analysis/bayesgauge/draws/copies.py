"""Draws that are copies, or near copies, of one another, as resampling leaves them.

An ESS sees only the dependence between neighbours in a chain. Once copies are shuffled, it takes
them for independent draws.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from bayesgauge_models.core.batches import batches

type Cdf = Callable[[int, np.ndarray], np.ndarray]  # of a column, at some values

_SAME_GAP = 1e-3  # relative

# Near copies are sought between quantiles that are these many normal sds apart. Wide steps see
# looser clumps, but also the gaps between modes.
_FINE_STEPS, _WIDE_STEPS = (1 / 64, 1 / 16), (1 / 8, 1 / 4, 1 / 2)
_LAST_SCORE = 2.0
_OFFSETS = 4  # of the grid of quantiles, over which the noise is averaged
_LEAST_IN_A_STEP = 3  # values
_LEAST_DIFFERENCES = 12
_MOST_COLUMNS = 32
_FEWEST_ANCESTORS = 20
# Independent draws of one parameter are this many times too rough in about 1% and 0.01% of runs.
_CLUMPED, _PLAINLY_CLUMPED = 3.0, 8.0
_LOST_TO_JITTER = 2.0  # the factor by which copies that have moved apart are undercounted


@dataclass(frozen=True, eq=False)
class Copies:
    """Which draws are the same point. Each matrix is (groups, draws), and sums over a group."""

    points: sparse.csr_array
    stays: sparse.csr_array  # a stay is a run of one point in one chain, as rejections leave it

    @classmethod
    def find(cls, paths: np.ndarray) -> Copies:
        """``paths`` is (chain, step, walker, parameter)."""
        flat = paths.reshape(-1, paths.shape[-1])
        codes = row_codes(flat)
        by_path = codes.reshape(paths.shape[:-1]).swapaxes(1, 2)
        arrives = np.diff(by_path, prepend=by_path[..., :1] + np.uint64(1)) != 0
        stays = (arrives.cumsum() - 1).reshape(by_path.shape).swapaxes(1, 2).ravel()
        points = pd.factorize(codes)[0]
        if points.max() < stays.max():
            points = pd.factorize(np.where(_are_rounded(flat), -1 - stays, points))[0]
        return cls(_membership(points), _membership(stays))

    @property
    def are_scattered(self) -> bool:
        return self.share_distinct < 1

    @property
    def share_distinct(self) -> float:
        """A chain may stay at a point, but never comes back to one, so for a chain it is 1."""
        return float(self.points.shape[0] / self.stays.shape[0])

    @property
    def stays_at_each(self) -> np.ndarray:
        return np.diff((self.points @ self.stays.T).indptr)

    def scattered_covariance(self, terms: np.ndarray) -> np.ndarray:
        """What copies in different stays add to the variance of a sum of (draws, ...) ``terms``.

        Those in one stay are left to the autocorrelation, so that none counts twice.
        """
        return np.square(self.points @ terms).sum(0) - np.square(self.stays @ terms).sum(0)


def ties_in_one_parameter(paths: np.ndarray, whole: Copies) -> float:
    """How many distinct draws share each value of a parameter, in the worst one.

    A move after resampling may renew some parameters and leave the rest as exact copies. Ties at
    a bound, or of a quantity with few values, are not that.
    """

    def shared(copies: Copies) -> float:
        if not copies.are_scattered or len(counts := copies.stays_at_each) < _FEWEST_ANCESTORS:
            return 1.0
        return float(counts @ counts / counts.sum()) if np.median(counts) > 1 else 1.0

    size = paths.shape[-1]
    chosen = range(0, size, math.ceil(size / _MOST_COLUMNS))
    return max(shared(Copies.find(paths[..., [index]])) for index in chosen) / shared(whole)


def row_codes(flat: np.ndarray) -> np.ndarray:
    """Hash each row of (draws, parameters)."""
    codes = np.empty(len(flat), np.uint64)
    multipliers = pd.util.hash_array(np.arange(flat.shape[1])) | np.uint64(1)
    for at in batches(len(flat), flat.shape[1]):
        codes[at] = pd.util.hash_array(flat[at].ravel()).reshape(flat[at].shape) @ multipliers
    return codes


def _membership(groups: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def _are_rounded(flat: np.ndarray) -> np.ndarray:
    """Say which rows may tie by chance: those with every value among evenly spaced ones."""
    rounded = np.ones(len(flat), dtype=bool)
    for column in flat.T:
        values, index = np.unique(column, return_inverse=True)
        if len(values) > 2:
            gaps = np.diff(values)
            is_middle = np.isclose(gaps[:-1], gaps[1:], _SAME_GAP, 0)  # of three even values
            rounded &= (np.convolve(is_middle, np.ones(3)) > 0)[index]
        if not rounded.any():
            break
    return rounded


def clump_size(flat: np.ndarray, is_one_chain: bool = False, true_cdf: Cdf | None = None) -> float:
    """Estimate how many near copies each distinct draw stands among. It is 1 if none are found.

    Loose clumps look like modes, so ``true_cdf`` is used to flatten those. Several chains claim
    to be independent, so it takes more to overrule them.
    """
    least_if_loose = _CLUMPED if is_one_chain else _PLAINLY_CLUMPED if true_cdf else np.inf

    def estimate(columns: list[np.ndarray]) -> float:
        tight = max(_roughness(columns, step) for step in _FINE_STEPS)
        loose = max(_roughness(columns, step) for step in _WIDE_STEPS)
        is_found = tight > _CLUMPED or loose > least_if_loose
        return _LOST_TO_JITTER * max(tight, loose) if is_found else 1.0

    chosen = range(0, flat.shape[1], math.ceil(flat.shape[1] / _MOST_COLUMNS))
    columns = [np.unique(flat[:, index]) for index in chosen]
    if (size := estimate(columns)) == 1 or true_cdf is None:
        return size
    scores = (special.ndtri(true_cdf(i, x)) for i, x in zip(chosen, columns, strict=True))
    return min(size, estimate([np.unique(z[np.isfinite(z)]) for z in scores]))


def _roughness(columns: list[np.ndarray], step: float) -> float:
    """How many times noisier the spacings of sorted values are than independent draws make them.

    The log of a spacing that spans k independent values has a variance of 1 / k, and c / k if they
    come in clumps of c. Third differences remove the density's own shape, and a median ignores
    its edges and gaps.
    """
    scores = np.arange(-_LAST_SCORE, _LAST_SCORE + step / 2, step)
    levels = special.ndtr(scores + step * np.linspace(-0.5, 0.5, _OFFSETS, endpoint=False)[:, None])
    shares = np.diff(levels)
    contrasts = np.diff(np.eye(shares.shape[1]), 3)
    found = []
    for values in columns:
        if len(values) * shares.min() >= _LEAST_IN_A_STEP:
            quantiles = np.interp(levels * (len(values) - 1), np.arange(len(values)), values)
            variances = 1 / (len(values) * shares) @ contrasts**2
            found.append(np.square(np.log(np.diff(quantiles)) @ contrasts) / variances)
    if len(found) * contrasts.shape[1] < _LEAST_DIFFERENCES:
        return 1.0
    return float(np.median(found) / special.chdtri(1, 0.5))
