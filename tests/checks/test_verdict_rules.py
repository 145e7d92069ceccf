"""Each rule is tried as it stands, and then broken, to show that its test would notice."""

import numpy as np
import pytest
from scipy import stats
from studies.error_rates import normal_chains

import bayesgauge as bg
from bayesgauge.checks import obstacles, verdict

STANDARD = bg.Reference.from_moments([0], sd=[1])


def normal(seed, draws=1000):
    return np.random.default_rng(seed).standard_normal((4, draws, 1))


def keeps_rate(events, rate):
    """More events would happen once in a thousand times at the promised rate."""
    return sum(events) <= stats.binom.isf(1e-3, len(events), rate)


def correct_chains_seldom_fail():
    # With no tolerance to speak of, only the level of the test stands before a failure.
    checks = [bg.check(normal(seed, 250), STANDARD, tolerance=1e-9) for seed in range(300)]
    return keeps_rate([check.verdict == "fail" for check in checks], 0.001)


def correct_chains_seldom_show_bias():
    checks = [bg.check(normal(seed, 250), STANDARD) for seed in range(200)]
    return keeps_rate([check.bias_detected for check in checks], 0.01)


def errors_at_the_tolerance_seldom_pass():
    checks = [bg.check(normal(seed) + 0.1, STANDARD) for seed in range(700)]
    return keeps_rate([check.verdict == "pass" for check in checks], 0.01)


def chains_that_disagree_do_not_pass():
    draws = normal(0, 5000) + np.array([-0.25, 0.25, 0, 0])[:, None, None]
    return bg.check(draws, STANDARD, tolerance=5).verdict == "inconclusive"


def few_draws_do_not_pass():
    draws = normal_chains(-0.3, (4, 60, 1), np.random.default_rng(0))
    return bg.check(draws, STANDARD, tolerance=5).verdict == "inconclusive"


def a_narrow_spread_does_not_pass():
    """One draw in a thousand is far out, and holds most of the variance."""
    trusted = normal(1, 100_000)
    trusted[:, 500::1000] += 100 * np.sign(trusted[:, 500::1000])
    return bg.check(normal(0, 20_000), bg.Reference.from_draws(trusted)).verdict != "pass"


def test_one_run_of_each_kind_whose_rate_is_promised():
    correct = bg.check(normal(0, 250), STANDARD, tolerance=1e-9)
    assert (correct.verdict, correct.bias_detected) == ("inconclusive", False)
    assert bg.check(normal(0) + 0.1, STANDARD).verdict == "inconclusive"


def rate(holds, level, factor):
    broken = {level: factor * getattr(verdict, level)}
    return pytest.param(holds, verdict, broken, marks=pytest.mark.rates)


@pytest.mark.parametrize(
    ("holds", "module", "broken"),
    [
        rate(correct_chains_seldom_fail, "FALSE_FAIL", 100),
        rate(correct_chains_seldom_show_bias, "FALSE_BIAS", 50),
        rate(errors_at_the_tolerance_seldom_pass, "FALSE_PASS", 8),
        (a_narrow_spread_does_not_pass, verdict, {"MAX_SD_RATIO": 100.0}),
        (chains_that_disagree_do_not_pass, obstacles, {"MAX_R_HAT": 2.0, "MIN_ESS": 1}),
        (few_draws_do_not_pass, obstacles, {"MAX_R_HAT": 2.0, "MIN_ESS": 1}),
    ],
)
def test_a_rule_is_needed_and_enough(holds, module, broken, monkeypatch):
    assert holds()
    for name, value in broken.items():
        monkeypatch.setattr(module, name, value)
    assert not holds()


@pytest.mark.parametrize("replicates", [150, pytest.param(1000, marks=pytest.mark.rates)])
@pytest.mark.parametrize("copies", [1, 3])
def test_the_ranks_of_an_exact_sampler_are_uniform_and_of_a_narrow_one_are_not(copies, replicates):
    def sampler(target, *, draws, chains, random_seed):
        # At p = 1/2, the slope in the log odds is heads + 1 - (tosses + 2) / 2.
        alpha = target.gradient([0.0])[0] + 5.5
        shape = chains, draws, copies
        return np.random.default_rng(random_seed).beta(alpha, 11 - alpha, shape).mean(axis=-1)

    options = {"replicates": replicates, "draws": 100, "random_seed": 1, "progressbar": False}
    result = bg.sbc(bg.BetaBinomial(6, 9), sampler, **options)
    counts = np.bincount(result.ranks["p"] // 8, minlength=16)
    assert (stats.chisquare(counts).pvalue > 1e-3) == (result.verdict == "pass") == (copies == 1)
