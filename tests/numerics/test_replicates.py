import numpy as np
import pytest
from scipy import stats

from bayesgauge.numerics.bridge import bridge
from bayesgauge.numerics.replicates import MISS_RATE, Replicates
from bayesgauge.numerics.sample import WeightedSample


def test_standard_errors_against_scipy():
    estimates = np.random.default_rng(0).normal(size=(16, 2, 3))
    assert Replicates.of(estimates).standard_errors == pytest.approx(stats.sem(estimates))


@pytest.mark.parametrize(("replicates", "quantities"), [(8, 1), (32, 800), (64, 20_000)])
def test_the_bound_is_missed_at_the_stated_rate_by_all_quantities_together(replicates, quantities):
    multiple = Replicates(np.zeros((replicates, quantities))).multiple
    assert 2 * quantities * stats.t.sf(multiple, replicates - 1) == pytest.approx(MISS_RATE)


def test_a_replicate_that_failed_leaves_no_bound():
    assert Replicates(np.array([[0.1, np.nan], [-0.1, 0.0]])).bounds[1] == np.inf


def test_a_weighted_sample_measures_its_error_between_blocks_whatever_lies_within():
    block_means = np.random.default_rng(0).normal(size=16)
    sample = WeightedSample.unweighted(np.repeat(block_means, 50)[:, None], replicates=16)
    assert sample.mean_and_error(sample.theta)[1] == pytest.approx(stats.sem(block_means))


def test_covariance_has_the_points_correlations_and_the_sds_given():
    theta = np.random.default_rng(0).normal(size=(320, 4)) @ np.triu(np.ones((4, 4)))
    cov = WeightedSample.unweighted(theta).covariance(np.array([2.0, 3.0, 0.0, np.nan]))
    assert cov[:2, :2] == pytest.approx(np.corrcoef(theta.T)[:2, :2] * [[4, 6], [6, 9]])
    assert not cov[2, :3].any()
    assert np.isnan(cov[3]).all()


@pytest.mark.parametrize("law", [stats.norm(3, 1e4), stats.t(2), stats.gumbel_r(), stats.uniform()])
def test_bridge_against_a_known_integral(law):
    rng = np.random.default_rng(0)
    draws = law.rvs((32, 300, 3), random_state=rng)

    def log_g(x):
        return law.logpdf(x).sum(axis=-1) + 700

    found = bridge(draws, log_g(draws), log_g, rng)
    assert abs(found.log_integral - 700) < found.replicates.bounds < 0.2


def test_bridge_declines_where_no_normal_overlaps():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(32, 100, 8))
    draws = np.concatenate([x, rng.normal(x**2, 0.01)], axis=-1)

    def log_g(points):
        x, y = np.split(points, 2, axis=-1)
        return (stats.norm.logpdf(x) + stats.norm.logpdf(y, x**2, 0.01)).sum(axis=-1)

    assert bridge(draws, log_g(draws), log_g, rng) is None
