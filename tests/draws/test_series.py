import numpy as np
import pytest
from arviz_stats.base import array_stats
from studies.error_rates import normal_chains

from bayesgauge.draws import series


@pytest.mark.parametrize("shape", [(2, 8), (2, 11), (3, 13), (4, 500)])
def test_against_arviz(shape):
    rng = np.random.default_rng(0)
    each = [normal_chains(rho, (*shape, 8), rng) for rho in (-0.9, -0.5, 0, 0.5, 0.99)]
    chains = np.dstack(each).transpose(2, 0, 1)
    chains = np.vstack([chains, chains.round(), chains + np.arange(shape[0])[:, None]])
    chains = chains[np.ptp(chains, axis=2).all(axis=1)]
    with np.errstate(all="ignore"):
        bulk, r_hat = series.bulk_ess_and_r_hat(chains)
        np.testing.assert_allclose(r_hat, array_stats.rhat(chains, method="rank"))
    np.testing.assert_allclose(bulk, array_stats.ess(chains, method="bulk"))
    np.testing.assert_allclose(series.ess_of_mean(chains), array_stats.ess(chains, method="mean"))
    tails = array_stats.ess(chains, method="tail", prob=0.05)
    np.testing.assert_allclose(series.ess_of_tails(chains, 0.05), tails)
