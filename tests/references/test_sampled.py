"""The sampled reference, against exact answers. The models are in Stan, which compiles at once."""

import pickle

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesgauge as bg
from bayesgauge.references.sampled import chains, run
from bayesgauge.references.sampled.chains import Runner
from bayesgauge.references.sampled.joint_moves import find_effects
from bayesgauge.references.sampled.metric import diagonal, fit_metric
from bayesgauge.targets.adapters import density_for_references

ROUGH = {"method": "sampling", "accuracy": 0.1}


def stan(parameters, *terms, **data):
    declared = "".join(f"vector[{len(x)}] {name};" for name, x in data.items())
    model = "".join(f"target += {term};" for term in terms)
    return bg.StanModel(f"data {{{declared}}} parameters {{{parameters}}} model {{{model}}}", data)


def assert_within_bounds(found, mean, sd, log_evidence=None):
    errors = np.abs([found.mean - mean, found.sd - sd]) / sd
    assert np.all(errors <= found.error)
    if log_evidence is not None:
        assert abs(found.log_evidence - log_evidence) <= found.log_evidence_error < 0.5


def one_way(y, unit=1.0):
    """A centred funnel whose data do not rule out an sd of zero, with its exact answer."""
    tau = (np.arange(4000) + 0.5)[:, None] / 800
    logs = stats.norm.logpdf(y, 0, np.hypot(1, tau)).sum(axis=1) + stats.halfnorm.logpdf(tau[:, 0])
    weights, share = special.softmax(logs), tau**2 / (1 + tau**2)
    mean = weights @ np.hstack([tau, share * y])
    sd = np.sqrt(weights @ np.hstack([tau**2, share + (share * y) ** 2]) - mean**2)
    terms = (
        f"normal_lpdf(tau | 0, {unit}) + log(2)",
        f"normal_lpdf(theta | 0, tau) + normal_lpdf(y | theta, {unit})",
    )
    model = stan(f"real<lower=0> tau; vector[{len(y)}] theta;", *terms, y=unit * y)
    return model, unit * mean, unit * sd, special.logsumexp(logs) - np.log(800 * unit ** len(y))


@pytest.fixture(scope="module")
def funnel():
    model, *truth = one_way(np.random.default_rng(0).normal(size=32))
    return model, bg.reference(model), truth


def test_a_centred_funnel_is_sampled_by_default_and_is_right(funnel):
    _, found, truth = funnel
    assert found.method.startswith("sampling")
    assert found.error <= 0.05
    assert_within_bounds(found, *truth)
    assert found.quantile(0.01)[0] < 0.01  # it has been down the neck


def test_its_draws_pass_a_check_and_shifted_ones_fail(funnel):
    _, found, _ = funnel
    draws = pickle.loads(pickle.dumps(found)).sample(2000, random_seed=1)
    assert bg.check(draws, found).estimate_verdict == "pass"
    draws.posterior["tau"] = draws.posterior["tau"] + 0.5 * found.sd[0]
    assert bg.check(draws, found).verdict == "fail"


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter(unit):
    model, *truth = one_way(np.random.default_rng(1).normal(0, 1.5, 12), unit)
    assert_within_bounds(bg.reference(model, **ROUGH), *truth)


def test_neither_the_cores_nor_the_clock_change_the_result(monkeypatch):
    model, *_ = one_way(np.random.default_rng(1).normal(0, 2, 8))
    first = bg.reference(model, **ROUGH)
    monkeypatch.setattr(chains, "_SECONDS_IN_A_CALL", 1e-4)
    monkeypatch.setattr("bayesgauge.support.threads.available_cores", lambda: 1)
    assert np.array_equal(bg.reference(model, **ROUGH).mean, first.mean)


def test_a_random_walk_in_shuffled_order_is_found_to_be_banded():
    order = np.random.default_rng(0).permutation(40) + 1
    steps = (f"normal_lpdf(x[{a}] | x[{b}], sd)" for a, b in zip(order[1:], order, strict=False))
    density = density_for_references(stan("real<lower=0> sd; vector[40] x;", *steps))
    effects, _ = find_effects(Runner(density), density.start, np.ones(41))
    assert effects.bandwidth == 1
    assert effects.indices.tolist() in (order.tolist(), order[::-1].tolist())


def test_a_coordinate_whose_steps_round_to_nothing_is_given_longer_ones():
    positions = np.column_stack([np.linspace(-1, 1, 20), np.full(20, 3.0)])
    scales = fit_metric(positions, -positions, diagonal(np.array([1.0, 1e-17]))).scales
    assert scales[0] == pytest.approx(1)
    assert 3 + scales[1] / 100 > 3


def test_two_peaks_that_no_chain_crosses_are_weighed():
    center = np.random.default_rng(0).choice([-1.0, 1.0], 34)
    both = "log_mix(0.1, normal_lpdf(x | 0.4 * c, 0.3), normal_lpdf(x | -0.7 * c, 0.2))"
    found = bg.reference(stan("vector[34] x;", both, c=center))
    variance = 0.1 * 0.3**2 + 0.9 * 0.2**2 + 0.1 * 0.9 * 1.1**2
    assert_within_bounds(found, -0.59 * center, np.sqrt(variance), 0.0)
    assert found.notes[0] == "The posterior has 2 separate peaks."


def test_relabellings_are_all_found_and_named():
    y = np.random.default_rng(0).normal(np.repeat([-6, 0, 7], 6))
    rows = [f"log_sum_exp(-square(y[{row + 1}] - mu) / 2)" for row in range(len(y))]
    found = bg.reference(stan("vector[3] mu;", "normal_lpdf(mu | 0, 10)", *rows, y=y), **ROUGH)
    assert "6 separate peaks" in found.notes[0]
    assert "relabellings" in found.notes[0]
    assert np.ptp(found.mean) < 2 * found.error * found.sd[0]


def test_neals_funnel_is_handed_on_by_the_integrator():
    found = bg.reference(
        stan("real v; real x;", "normal_lpdf(v | 0, 3)", "normal_lpdf(x | 0, exp(v / 2))")
    )
    assert found.method.startswith("sampling")
    assert np.all(np.abs([found.mean[0] / 3, found.sd[0] / 3 - 1]) < found.error)


def test_a_wall_and_a_jump():
    terms = "-(a^2 + b^2) / 2", "a < 0 ? negative_infinity() : 0", "b > 0 ? log(9) : 0"
    found = bg.reference(stan("real a; real b;", *terms), **ROUGH)
    mean = np.sqrt(2 / np.pi) * np.array([1, 0.8])
    assert_within_bounds(found, mean, np.sqrt(1 - mean**2), np.log(5 * np.pi))


def test_a_function_with_no_gradient():
    model = bg.CustomModel(lambda x: 9 * np.log(x[0]) - x[0], [1.0], lower=0)
    assert_within_bounds(bg.reference(model, **ROUGH), 10, np.sqrt(10), special.gammaln(10))


@pytest.mark.long
def test_a_built_in_regression_agrees_with_its_quadrature_and_predicts():
    model = bg.LogisticRegression([1e3, 2e3, 3e3, 4e3, 5e3], [0, 1, 0, 1, 1])
    exact, found = bg.reference(model), bg.reference(model, **ROUGH)
    assert_within_bounds(found, exact.mean, exact.sd, exact.log_evidence)
    ours, theirs = (each.predict([2500.0]) for each in (found, exact))
    assert abs(ours["mean"] - theirs["mean"]) < found.error * theirs["sd"]


def test_heavy_tails_have_quantiles_and_no_moments():
    model = stan("real<lower=0> a; real b;", "cauchy_lpdf(a | 0, 1)", "normal_lpdf(b | 0, 1)")
    found = bg.reference(model, **ROUGH)
    assert np.isnan([found.mean[0], found.sd[0]]).all()
    assert "tails of a are too heavy" in found.notes[0]
    assert abs(stats.halfcauchy.cdf(found.quantile(0.5)[0]) - 0.5) < found.error / 2
    assert abs(found.sd[1] - 1) < found.error


def test_chains_that_agree_on_the_wrong_posterior_are_refused(monkeypatch):
    advance = Runner.run

    def too_narrow(self, chain, kernel, draws):
        found = advance(self, chain, kernel, draws)
        x = 0.9 * found.positions
        return found._replace(positions=x, gradients=-x, values=-(x**2).sum(axis=1) / 2)

    monkeypatch.setattr(Runner, "run", too_narrow)
    with pytest.raises(bg.UnreliableReferenceError, match="draws of x.* break an identity"):
        bg.reference(stan("vector[3] x;", "-dot_self(x) / 2"), method="sampling")


def test_a_large_reference_holds_no_covariance_until_it_is_asked(monkeypatch):
    monkeypatch.setattr("bayesgauge.references.sampled.strategy._MOST_FOR_COVARIANCE", 2)
    monkeypatch.setattr(run, "_KEPT_DRAWS", 4096)
    terms = "normal_lpdf(x[1:2] | 0, 1)", "normal_lpdf(x[3] | x[1], 1)"
    found = bg.reference(stan("vector[3] x;", *terms), method="sampling")
    assert found.parts.cov is None
    assert len(found.parts.sample().theta) <= 4096
    assert np.diag(found.cov) == pytest.approx(found.sd**2)
    assert found.cov[0, 2] == pytest.approx(1, abs=3 * found.error)


def test_a_plain_slope_against_a_wall():
    model = stan("real a; real b;", "a < 0 ? negative_infinity() : -a", "normal_lpdf(b | 0, 1)")
    assert_within_bounds(bg.reference(model, **ROUGH), [1, 0], [1, 1], 0.0)


def test_a_flat_density_between_walls():
    model = stan("vector[2] x;", "max(abs(x)) < 3 ? 0 : negative_infinity()")
    assert_within_bounds(bg.reference(model, **ROUGH), 0, np.sqrt(3), np.log(36))


def test_a_variance_without_a_fourth_moment_is_withheld():
    found = bg.reference(stan("real a;", "student_t_lpdf(a | 2.5, 0, 1)"), **ROUGH)
    assert np.isnan(found.sd[0])


def test_a_long_run_withholds_a_long_tail_and_keeps_a_curved_ridge():
    """Their kurtoses are 114 and 14."""
    terms = "lognormal_lpdf(a | 0, 1)", "normal_lpdf(x | 0, 1) + normal_lpdf(y | x^2, 0.3)"
    model = stan("real<lower=0> a; real x; real y;", *terms)
    found = bg.reference(model, method="sampling")
    assert np.isnan(found.sd[0])
    assert abs(found.sd[2] / np.sqrt(2.09) - 1) <= found.error


@pytest.mark.parametrize(("size", "method"), [(2, "auto"), (8, "sampling")])
def test_the_tail_of_a_multivariate_t_is_read_in_all_its_dimensions(size, method):
    student = f"-(2 + {size}) / 2.0 * log1p(dot_self(x) / 2)"
    model = stan(f"vector[{size}] x; real b;", student, "normal_lpdf(b | 0, 1)")
    found = bg.reference(model, method=method, accuracy=0.1)
    assert found.parts.tail_index[:size] == pytest.approx(2, abs=0.1)
    assert not np.isfinite(found.sd[:size]).any()
    assert abs(found.sd[size] - 1) < found.error


def test_a_derived_value_that_rarely_leaps_has_no_moments():
    leap = "transformed parameters { real loss = a + 1000 * (b > 4.3); real gain = exp(a / 2); }"
    code = f"parameters {{ real a; real b; }} {leap} model {{ [a, b] ~ std_normal(); }}"
    found = bg.reference(bg.StanModel(code), var_names=["loss", "gain"], **ROUGH)
    assert np.isnan(found.sd[0])
    assert abs(found.mean[1] - np.exp(1 / 8)) < found.error * found.sd[1]


@pytest.mark.parametrize("method", ["auto", "sampling"])
def test_a_derived_value_that_is_nan_somewhere_does_not_cut_the_posterior(method):
    code = "parameters { real x; } model { x ~ std_normal(); }"
    model = bg.StanModel(code + " generated quantities { real root = sqrt(x + 1); }")
    with pytest.raises(bg.UnreliableReferenceError, match="root has no value on part"):
        bg.reference(model, var_names=["x", "root"], method=method)


def test_a_spike_at_zero_is_refused():
    prior = "log_mix(0.5, normal_lpdf(b[1] | 0, 0.001), normal_lpdf(b[1] | 0, 5))"
    model = stan("vector[3] b;", prior, "normal_lpdf(b | 2.5, 1)")
    with pytest.raises(bg.UnreliableReferenceError, match=r"b\[1\] has a narrow spike"):
        bg.reference(model, **ROUGH)


def test_a_neck_that_never_ends_is_refused():
    terms = "-log(tau)", "normal_lpdf(theta | 0, tau)", "normal_lpdf(y | theta, 1)"
    y = np.random.default_rng(0).normal(0, 2, 40)
    with pytest.raises(bg.UnreliableReferenceError, match="does not fall off along tau"):
        bg.reference(stan("real<lower=0> tau; vector[40] theta;", *terms, y=y))


@pytest.mark.parametrize(("size", "distance", "width"), [(8, 12, 0.5), (35, 40, 0.9)])
def test_a_narrower_second_peak_is_found_however_many_the_rows(size, distance, width):
    far = np.random.default_rng(size).normal(size=size)
    far *= distance / np.linalg.norm(far)
    both = f"log_mix(0.3, normal_lpdf(x | far, {width}), normal_lpdf(x | 0, 1))"
    found = bg.reference(stan(f"vector[{size}] x;", both, far=far, unused=np.zeros(100)))
    assert_within_bounds(found, 0.3 * far, np.sqrt(0.7 + 0.3 * width**2 + 0.21 * far**2), 0.0)


def test_a_peak_at_a_scale_a_thousand_times_another_is_found():
    """Far from the prior of mu, the data are explained by a huge tau, and barely by mu."""
    y = np.random.default_rng(0).normal(2000, 1.5, 40)
    priors = "normal_lpdf(mu | 0, 50)", "cauchy_lpdf(tau | 0, 1)", "normal_lpdf(theta | mu, tau)"
    declared = "real<offset=2000> mu; real<lower=0> tau; vector<offset=2000>[40] theta;"
    found = bg.reference(stan(declared, *priors, "normal_lpdf(y | theta, 1)", y=y), **ROUGH)
    assert found.quantile(0.01)[1] > 1000


def test_a_vector_whose_mass_grows_without_end_is_refused():
    model = stan("vector[5] x;", "-2 * log1p(dot_self(x))")
    with pytest.raises(bg.UnreliableReferenceError, match="may be too"):
        bg.reference(model, max_seconds=10)


def test_a_shallow_peak_that_chains_leave_and_do_not_find_again_is_refused():
    """Far from the prior of mu, the data are explained by mu, or else by a large tau."""
    y = np.random.default_rng(6).normal(15.42, 1.5, 50)
    priors = "normal_lpdf(mu | 0, 1)", "cauchy_lpdf(tau | 0, 1)", "normal_lpdf(theta | mu, tau)"
    declared = "real mu; real<lower=0> tau; vector[50] theta;"
    with pytest.raises(bg.UnreliableReferenceError, match="shallow second peak"):
        bg.reference(stan(declared, *priors, "normal_lpdf(y | theta, 1)", y=y), max_seconds=30)


def test_an_improper_posterior_is_refused():
    model = stan("real a; real b;", "normal_lpdf(0.4 | a + b, 1)")
    with pytest.raises(bg.UnreliableReferenceError, match="max_seconds"):
        bg.reference(model, method="sampling", max_seconds=3)


def test_an_aim_out_of_reach_says_what_was_reached_and_what_it_would_take():
    model = stan("vector[3] x;", "-dot_self(x) / 2")
    expected = r"reached an error of 0\.0\d+ posterior sds.*max_seconds of about [\d,]+\."
    with pytest.raises(bg.UnreliableReferenceError, match=expected) as refusal:
        bg.reference(model, method="sampling", accuracy=1e-5)
    assert refusal.value.error < 0.05


def test_past_the_limit_a_model_is_refused_before_it_is_compiled():
    with pm.Model() as model:
        pm.Normal("x", shape=10_001)
    with pytest.raises(ValueError, match="10,001 parameters is over the limit of 10,000"):
        bg.reference(model)


def test_nested_effects_are_moved_together_down_a_funnel():
    """The data fix each sum of two effects. Given the sds, y is normal."""
    rng, parent = np.random.default_rng(0), np.repeat(np.arange(18), 2)
    y = rng.normal(0, 0.5, 18)[parent] + rng.normal(size=36)
    model = stan(
        "vector<lower=0>[2] sd; vector[18] outer; vector[36] inner;",
        "normal_lpdf(sd | 0, 1) + normal_lpdf(outer | 0, sd[1]) + normal_lpdf(inner | 0, sd[2])",
        f"normal_lpdf(y | inner + outer[{{{str(list(map(int, parent + 1)))[1:-1]}}}], 0.05)",
        y=y,
    )
    density = density_for_references(model)
    both, *_ = find_effects(Runner(density), density.start, np.ones(56))
    assert both.is_nested
    assert len(both.indices) == 54

    sds = (np.indices((500, 500)).reshape(2, -1).T + 0.5) / 100
    within, pairs = sds[:, 1:] ** 2 + 0.05**2, y.reshape(18, 2) @ [[1, 1], [1, -1]] / np.sqrt(2)
    logs = stats.norm.logpdf(pairs[:, 0], 0, np.sqrt(within + 2 * sds[:, :1] ** 2))
    logs += stats.norm.logpdf(pairs[:, 1], 0, np.sqrt(within))
    weights = special.softmax(logs.sum(axis=1) - np.square(sds).sum(axis=1) / 2)
    mean = weights @ sds
    found = bg.reference(model, var_names=["sd"], method="sampling")
    assert_within_bounds(found, mean, np.sqrt(weights @ (sds - mean) ** 2))
