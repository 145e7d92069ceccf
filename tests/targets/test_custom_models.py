"""A plain Python function as a model, against posteriors known in closed form."""

import math

import numpy as np
import pytest
from scipy import stats

import bayesgauge as bg
from bayesgauge.targets.adapters import density_for_references
from cases import QUIET, error_in_sds

# Out of alphabetical order, on very different scales, and with every kind of bound.
NAMES = ["rate", "debt", "share", "mass"]
LAWS = [stats.gamma(5, 1), stats.gamma(4), stats.beta(3, 6, 10, 20), stats.norm(3e4, 1e3)]
SIGNS = np.array([1, -1, 1, 1])
MEAN, SD = SIGNS * [law.mean() for law in LAWS], np.array([law.std() for law in LAWS])
BOUNDS = {"lower": [1, None, 10, None], "upper": [None, 0, 30, np.inf]}
LOG_EVIDENCE = math.log(24 * 6 * 20**8 / 168 * 1e3 * math.sqrt(2 * math.pi))


def log_density(theta):
    rate, debt, share, mass = theta.T
    bounded = 4 * np.log(rate - 1) - (rate - 1) + 3 * np.log(-debt) + debt
    return bounded + 2 * np.log(share - 10) + 5 * np.log(30 - share) - (mass - 3e4) ** 2 / 2e6


def gradient(theta):
    rate, debt, share, mass = theta.T
    of_share = 2 / (share - 10) - 5 / (30 - share)
    return np.array([4 / (rate - 1) - 1, 3 / debt + 1, of_share, (3e4 - mass) / 1e6]).T


def four(**options):
    return bg.CustomModel(log_density, [2, -1, 25, 0], names=NAMES, **BOUNDS, **options)


@pytest.mark.long
def test_the_reference_matches_the_closed_form():
    found = bg.reference(four(vectorized=True), accuracy=1e-3)
    assert found.names == NAMES
    assert error_in_sds(found, MEAN, SD) <= found.error
    assert abs(found.log_evidence - LOG_EVIDENCE) <= found.log_evidence_error


def test_a_function_that_overflows_far_out_is_integrated():
    model = bg.CustomModel(lambda x: 3 * x[0] - math.exp(x[0]), [0.0])
    found = bg.reference(model, accuracy=1e-4)
    assert found.names == ["theta[0]"]
    assert abs(found.log_evidence - math.log(2)) <= found.log_evidence_error


def test_the_targets_gradient_includes_the_jacobian():
    target, x = bg.Target(four(gradient=gradient)), np.array([0.3, -0.4, 1.2, 2.9e4])
    steps = np.diag([1e-5, 1e-5, 1e-5, 1.0])
    expected = (target.log_density(x + steps) - target.log_density(x - steps)) / np.diag(2 * steps)
    np.testing.assert_allclose(target.gradient(x), expected, rtol=1e-7)
    found = bg.map_estimate(four())
    np.testing.assert_allclose([found[name] for name in NAMES], [5, -3, 10 + 40 / 7, 3e4], 1e-6)


@pytest.mark.long
def test_every_method_runs_and_the_result_is_stored(tmp_path):
    truth = bg.reference(four(vectorized=True))
    result = bg.validate(four(gradient=gradient), reference=truth, **QUIET)
    assert result.table["verdict"].tolist() == ["pass", "pass", "fail"]
    result.save(tmp_path / "custom.nc")
    bg.load(tmp_path / "custom.nc").to_html(tmp_path / "custom.html")
    assert "Custom model" in (tmp_path / "custom.html").read_text()


@pytest.mark.long
def test_kernels_benchmarks_and_comparisons():
    model = bg.CustomModel(
        lambda p: stats.binom.logpmf(6, 9, p[:, 0]), 0.5, lower=0, upper=1, vectorized=True
    )

    def make_step(target, temperature=1):
        def step(x, rng):
            offer = x + rng.normal(size=1)
            rise = target.log_density(offer) - target.log_density(x)
            return offer if np.log(rng.random()) < rise / temperature else x

        return step

    def too_warm(target):
        return make_step(target, 2)

    options = {"chains": 1000, "random_seed": 1}
    assert bg.check_kernel(make_step, model, **options).verdict == "pass"
    assert bg.check_kernel(too_warm, model, **options).verdict == "fail"
    runs = bg.benchmark({"coin": model}, ["metropolis", "nuts"], repeats=1, **QUIET).runs
    assert runs["verdict"].tolist() == ["pass", "error"]
    table = bg.compare({"function": model, "built in": bg.BetaBinomial(6, 9)}).table
    np.testing.assert_allclose(table["probability"], 0.5, atol=1e-6)


def test_what_needs_more_than_values_says_so():
    with pytest.raises(ValueError, match="Give it gradient="):
        bg.nuts(four(), **QUIET)
    with pytest.raises(ValueError, match="CustomModel cannot"):
        bg.sbc(four(), "metropolis", **QUIET)
    with pytest.raises(ValueError, match="no PyMC model"):
        bg.Target(four()).model  # noqa: B018


@pytest.mark.parametrize("run", [bg.reference, bg.metropolis, bg.nuts])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [(lambda: np.nan, "returned nan"), (lambda: {}["key"], "KeyError"), (lambda: [0, 0], "shape")],
)
def test_a_fault_where_there_is_mass_is_reported_with_its_point(run, fault, cause):
    def faulty(x):
        return fault() if x[1] > 2 else -x @ x / 2

    model = bg.CustomModel(faulty, [0, 0], names=["a", "b"], gradient=np.negative)
    with pytest.raises(ValueError, match=rf"log_density .*{cause}.* at a = \S+, b = [1-9]"):
        run(model, progressbar=False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"names": ["a", "a"]}, "2 different names"),
        ({"lower": [0, 0, 0]}, "lower must be a number"),
        ({"vectorized": True, "log_density": np.sum}, r"shape \(\), not \(3,\)"),
        ({"lower": 1}, "strictly inside"),
        ({"lower": 0, "upper": 0}, "under upper"),
        ({"gradient": np.sum}, r"gradient returned shape \(\)"),
        ({"log_density": lambda x: -np.inf}, "-inf at start"),
        ({"log_density": lambda x: np.float32(0)}, "float32"),
    ],
)
def test_bad_arguments_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        bg.CustomModel(**{"log_density": lambda x: -x @ x, "start": [1, 1]} | options)


@pytest.mark.parametrize("factors", [[1, 1, 1, 1.01], [1, 1, 1, -1], [1, 1, 1, 0]])
def test_a_wrong_gradient_is_refused_by_whatever_would_use_it(factors):
    model = four(gradient=lambda theta: gradient(theta) * factors)
    for use in (bg.nuts, lambda model: density_for_references(model).gradient_code()):
        with pytest.raises(ValueError, match="not that of the log density. Along mass"):
            use(model)


def test_one_wrong_slope_among_thousands_is_found_and_a_corner_is_no_fault():
    def model(factors):
        return bg.CustomModel(
            lambda x: -np.abs(x).sum(), np.zeros(5000), gradient=lambda x: -np.sign(x) * factors
        )

    assert density_for_references(model(1)).gradient_code().address
    with pytest.raises(ValueError, match=r"Along theta\[1234\]"):
        density_for_references(model(1 + (np.arange(5000) == 1234))).gradient_code()


def test_a_failure_that_does_not_recur_is_not_taken_for_a_wall():
    failures = []

    def flaky(x):
        if x[0] == 0.5 and not failures:
            failures.append(x)
            raise OSError("the server is busy")
        return -x @ x

    with pytest.raises(ValueError, match="not when it was called there again"):
        density_for_references(bg.CustomModel(flaky, [0.0])).values(np.array([[0.5], [0.7]]))
