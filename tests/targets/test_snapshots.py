"""A result is of the model as it was at the call, whatever was done to it before or after."""

import logging
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from threadpoolctl import threadpool_info

import bayesgauge as bg
from bayesgauge.support.threads import ONE_BLAS_THREAD
from bayesgauge.targets.adapters import snapshot
from cases import QUIET, error_in_sds


def groups(values):
    with pm.Model(coords={"g": list(values)}) as model:
        y = pm.Data("y", np.array([*values.values()], float), dims="g")
        pm.Normal("seen", pm.Normal("mu", dims="g"), 1, observed=y, dims="g")
    return model


@pytest.fixture(scope="module")
def used():
    model = groups({"a": 0, "b": 10})
    bg.reference(model)
    return model


@pytest.fixture
def eager_thread_switches():
    previous = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(previous)


def test_new_coords_relabel_the_answer(used):
    pm.set_data({"y": [0.0, 10.0]}, used, coords={"g": ["a", "b"]})
    before = bg.reference(used)
    pm.set_data({"y": [10.0, 0.0]}, used, coords={"g": ["b", "a"]})
    assert bg.reference(used).table["mean"].round(6).to_dict() == {"mu[b]": 5, "mu[a]": 0}
    draws = before.sample(random_seed=1)["posterior"].to_dataset()
    assert bg.check(draws, used).verdict == bg.check(draws, before).verdict == "pass"
    assert bg.check(draws.assign_coords(g=["b", "a"]), used).verdict == "fail"


@pytest.mark.long
def test_a_model_changed_in_place_equals_one_built_fresh(used):
    values = {"d": -7, "a": 4, "c": 0}
    pm.set_data({"y": np.array([*values.values()], float)}, used, coords={"g": list(values)})
    changed, fresh = bg.reference(used), bg.reference(groups(values))
    assert changed.names == fresh.names
    assert changed.log_evidence == pytest.approx(fresh.log_evidence, abs=1e-9)
    assert error_in_sds(changed, np.array([*values.values()]) / 2, 0.5**0.5) <= changed.error


@pytest.mark.long
def test_every_kind_of_change_is_seen():
    center = pytensor.shared(np.zeros(2))
    with pm.Model(coords={"g": ["a"]}) as model:
        x, _ = pm.Normal("x", center), pm.Normal("z", dims="g")
    first = bg.Target(model)
    known = bg.Reference.from_moments({"x": [0, 0], "z": [0]}, sd={"x": [1, 1], "z": [1]})
    bg.validate(model, "nutpie", reference=known, max_draws=400, **QUIET)
    center.set_value(np.full(3, 4.0))
    model.set_dim("g", 2, ["p", "q"])
    model.set_initval(x, np.full(3, 50.0))
    with model:
        pm.Normal("y", x, 1, observed=np.zeros(3))
    target = bg.Target(model)
    assert (first.ndim, target.names) == (3, ["x[0]", "x[1]", "x[2]", "z[p]", "z[q]"])
    assert first.log_density(np.zeros(3)) == pytest.approx(3 * stats.norm.logpdf(0))
    assert np.all(target.starting_points(2, random_seed=1)[:, :3] > 48)
    result = bg.validate(model, "nutpie", **QUIET)
    np.testing.assert_allclose(result.reference.mean, [2, 2, 2, 0, 0], atol=1e-4)
    result["nutpie"].assert_pass()


def dirichlet():
    with pm.Model() as model:
        pm.Multinomial("y", 11, pm.Dirichlet("p", [0.5, 1, 2, 3]), observed=[0, 3, 1, 7])
    return model


def correlation():
    with pm.Model() as model:
        pm.LKJCorr("factor", n=3, eta=2)
    return model


@pytest.mark.usefixtures("eager_thread_switches")
@pytest.mark.parametrize("declare", [dirichlet, correlation])
@pytest.mark.long
def test_threads_that_share_a_target_get_the_draws_of_one(declare):
    target = bg.Target(declare())
    positions = np.random.default_rng(0).normal(size=(2, 200, target.ndim))
    alone = target.to_draws(positions)
    with ThreadPoolExecutor(2) as pool:
        assert all(alone.equals(each) for each in pool.map(target.to_draws, [positions] * 50))


@pytest.mark.usefixtures("eager_thread_switches")
@pytest.mark.parametrize(
    "repeats", [pytest.param(1, marks=pytest.mark.long), pytest.param(50, marks=pytest.mark.rates)]
)
def test_a_simplex_is_integrated_rightly_every_time(repeats):
    model, exact = dirichlet(), stats.dirichlet([0.5, 4, 3, 10])
    for _ in range(repeats):
        found = bg.reference(model)
        assert error_in_sds(found, exact.mean(), np.sqrt(exact.var())) <= found.error < 1e-3


@settings(max_examples=3)
@given(st.integers(0, 2**32), st.sampled_from([bg.nuts, bg.metropolis]))
def test_one_thread_equals_many(used, seed, method):
    options = {"draws": 100, "random_seed": seed, "progressbar": False}
    one, many = (method(used, cores=cores, **options)["posterior"] for cores in (1, 4))
    assert one.equals(many)


@pytest.mark.long
def test_a_benchmark_on_threads_leaves_the_process_as_it_was():
    def state():
        threads = {each["filepath"]: each["num_threads"] for each in threadpool_info()}
        return list(warnings.filters), logging.getLogger("pymc").level, threads

    options = {"methods": ["nuts", "metropolis", "laplace"], "draws": 200, **QUIET}
    bg.benchmark("bounded", repeats=1, **options)
    before = state()
    with ThreadPoolExecutor(2) as pool:
        bg.benchmark("bounded", repeats=3, executor=pool, **options)
    assert state() == before


def test_a_limit_on_blas_that_one_thread_set_is_lifted_by_another():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        before = threadpool_info()
        first.submit(ONE_BLAS_THREAD.__enter__).result()
        during = {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}
        second.submit(ONE_BLAS_THREAD.__exit__).result()
        assert (during, threadpool_info()) == ({1}, before)


def test_a_gradient_can_be_taken_at_a_batch():
    target, points = bg.Target(groups({"a": 0, "b": 10})), np.arange(12.0).reshape(2, 3, 2)
    np.testing.assert_allclose(target.gradient(points), [0, 10] - 2 * points)
    assert target.gradient_calls == 6


def with_group_effects():
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfNormal("tau"), shape=12)
        pm.Normal("y", effects, 1, observed=np.linspace(-2, 2, 12))
    return model


@pytest.mark.long
@pytest.mark.parametrize("declare", [lambda: groups({"a": 1, "b": 3}), with_group_effects])
def test_a_check_and_its_reference_work_after_pickling(declare):
    truth = bg.reference(declare(), accuracy=0.05)
    draws = truth.sample(500, random_seed=1)
    check = bg.check(draws, truth)
    loaded = cloudpickle.loads(cloudpickle.dumps(check)).reference
    assert loaded.sample(500, random_seed=1).equals(draws)
    assert bg.check(draws, loaded).table.equals(check.table)


def test_a_description_gives_the_users_own_numbers():
    with pm.Model() as model:
        sd = pm.Exponential("sd", 0.5)
        pm.Gamma("rate", 2, 4)
        pm.Normal("y", pm.Normal("mu", [1, 2], sd), pm.HalfNormal("t", np.arange(1.0, 7))[:2])
    assert str(snapshot(model)).splitlines()[:4] == [
        "sd ~ Exponential(rate 0.5)",
        "rate ~ Gamma(2, rate 4)",
        "mu ~ Normal([1, 2], sd)",
        "t ~ HalfNormal(0, 6 values from 1 to 6)",
    ]
