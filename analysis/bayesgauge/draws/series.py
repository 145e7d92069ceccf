"""ArviZ's ESS and R-hat (Vehtari et al. 2021), for many series at once.

ArviZ takes one series at a time in Python, and a check has thousands. ``chains`` is always
(series, chain, draw).
"""

import numpy as np
from scipy import fft, special


def ess_of_mean(chains: np.ndarray) -> np.ndarray:
    return _ess(_split(chains))


def ess_of_tails(chains: np.ndarray, tail: float) -> np.ndarray:
    ends = np.quantile(chains, [tail, 1 - tail], axis=(1, 2), keepdims=True)
    return np.minimum(*(ess_of_mean(1.0 * (chains <= end)) for end in ends))


def bulk_ess_and_r_hat(chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    halves = _split(chains)
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    scores = _normal_scores(halves)
    return _ess(scores), np.fmax(_r_hat(scores), _r_hat(_normal_scores(folded)))


def _split(chains: np.ndarray) -> np.ndarray:
    half = chains.shape[2] // 2
    return np.concatenate([chains[..., :half], chains[..., -half:]], axis=1)


def _normal_scores(chains: np.ndarray) -> np.ndarray:
    """Tied values share their mean rank. SciPy's ``rankdata`` would take three times as long."""
    count = chains[0].size
    ranks = (np.arange(2 * count) + 1) / 2
    of_rank = special.ndtri((ranks - 3 / 8) / (count + 1 / 4))
    scores = np.empty((len(chains), count))
    for values, into in zip(chains.reshape(scores.shape), scores, strict=True):
        order = np.argsort(values)
        edges = np.flatnonzero(np.diff(values[order], prepend=-np.inf, append=np.inf))
        into[order] = np.repeat(of_rank[edges[:-1] + edges[1:]], np.diff(edges))
    return scores.reshape(chains.shape)


def _r_hat(chains: np.ndarray) -> np.ndarray:
    within, between = chains.var(axis=2, ddof=1).mean(axis=1), chains.mean(axis=2).var(1, ddof=1)
    return np.sqrt(between / within + 1 - 1 / chains.shape[2])


@np.errstate(divide="ignore", invalid="ignore")
def _ess(chains: np.ndarray) -> np.ndarray:
    """Sum the autocorrelations in pairs while those are positive, and make them fall (Geyer)."""
    length, count = chains.shape[2], chains[0].size
    means, padded = chains.mean(axis=2), fft.next_fast_len(2 * length, real=True)
    spectra = fft.rfft(chains - means[..., None], padded)
    power = (np.square(spectra.real) + np.square(spectra.imag)).mean(axis=1)
    covariances = fft.irfft(power, padded)[:, :length] / length
    variance = covariances[:, :1]
    pooled = variance + means.var(axis=1, ddof=1, keepdims=True)
    rho = 1 - (variance * length / (length - 1) - covariances) / pooled
    rho[:, 0] = 1

    lags = 2 * max((length - 1) // 2, 1)
    even, pairs = rho[:, :lags:2], rho[:, :lags:2] + rho[:, 1:lags:2]
    is_summed = np.logical_and.accumulate(pairs > 0, axis=1)
    is_summed[:, -1] = False
    first_left_out = np.arange(len(rho)), is_summed.sum(axis=1)
    rest = np.where((even > 0) | (pairs >= 0), even, 0)[first_left_out]
    time = 2 * np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=is_summed) - 1 + rest
    ess = count / np.maximum(time, 1 / np.log10(count))
    return np.where(np.ptp(chains, axis=(1, 2)) == 0, count, ess)
