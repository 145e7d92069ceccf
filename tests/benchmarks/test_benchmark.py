import inspect
import os
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import special
from threadpoolctl import threadpool_info

import bayesgauge as bg
from bayesgauge.benchmarks.problems import resolve_problems
from bayesgauge.cli import main
from bayesgauge.references.compute import as_reference
from bayesgauge.support import netcdf
from cases import QUIET, plain_coin

COIN = {"coin": bg.BetaBinomial(6, 9)}


def samplers():
    """Local functions, so that they travel to other processes by value."""

    def exact(target, *, draws, chains, random_seed):
        target.log_density(np.zeros((7, 1)))
        return np.random.default_rng(random_seed).beta(7, 4, (chains, draws, 1))

    def raises(target, **run):
        raise RuntimeError("broken")

    return {
        "raises": raises,
        "hangs": lambda target, **run: time.sleep(600),
        "dies": lambda target, **run: os._exit(3),
        "nan": lambda target, **run: exact(target, **run) * np.nan,
        "biased": lambda target, **run: 0.9 * exact(target, **run),
        "exact": exact,
    }


def assert_same_draws(first, second):
    assert list(first.draws) == list(second.draws) != []
    for key, draws in first.draws.items():
        assert draws["posterior"].equals(second.draws[key]["posterior"])


@pytest.mark.long
def test_faults_are_marked_rows_and_accuracy_comes_first():
    result = bg.benchmark({"coin": plain_coin()}, samplers(), repeats=1, timeout=3, **QUIET)
    table = result.table.loc["coin"]
    verdicts = {"exact": "pass", "biased": "fail", "hangs": "timeout"}
    assert table["verdict"].to_dict() == verdicts | dict.fromkeys(
        ["raises", "dies", "nan"], "error"
    )
    assert list(table.index[:2]) == ["exact", "biased"]
    assert table["ess_per_second"].notna().tolist() == [True] + [False] * 5
    assert table["density_calls"]["exact"] == 7
    for message in ("RuntimeError: broken", "time limit of 3 s", "exit status 3", "NaN"):
        assert message in repr(result)


@pytest.mark.long
def test_a_reported_split_of_the_time_is_held_to_the_clock():
    def slow(target, **run):
        time.sleep(0.3)
        tree = target.to_draws(special.logit(samplers()["exact"](target, **run)))
        tree["posterior"].attrs.update(warmup_seconds=0.05, sampling_seconds=0.15)
        return tree

    started = time.perf_counter()
    [(_, run)] = bg.benchmark(COIN, slow, repeats=1, **QUIET).runs.iterrows()
    assert 0.3 <= run["seconds"] < time.perf_counter() - started
    assert (run["warmup_seconds"], run["sampling_seconds"]) == (0.05, 0.15)
    assert run["setup_seconds"] >= 0.1
    assert run["seconds"] - 0.15 < run["seconds_to_tolerance"] < run["seconds"]


def test_an_impossible_split_and_extra_draws_are_pointed_out():
    def boastful(target, *, draws, **run):
        tree = target.to_draws(special.logit(samplers()["exact"](target, draws=2 * draws, **run)))
        tree["posterior"].attrs.update(sampling_seconds=1e4)
        return tree

    result = bg.benchmark(COIN, [boastful, samplers()["exact"]], repeats=1, **QUIET)
    run = result.runs.iloc[0]
    assert run["seconds_to_tolerance"] == run["seconds"]
    assert "does not fit the clock" in run["message"]
    assert "returned 20,000: boastful 40,000" in " ".join(str(result).split())


def test_a_method_that_reports_no_split_has_only_its_whole_cost():
    result = bg.benchmark(COIN, samplers()["exact"], repeats=1, **QUIET)
    [(_, run)] = result.runs.iterrows()
    assert run["seconds_to_tolerance"] == run["seconds"]
    assert result.curves["seconds"].dropna().tolist() == [run["seconds"]]
    assert result.curves["evaluations"].dropna().tolist() == [7]


def test_every_method_gets_the_same_draws_and_one_blas_thread():
    def watched(target, **run):
        threads.update(
            each["num_threads"] for each in threadpool_info() if "blas" in each["prefix"]
        )
        return samplers()["exact"](target, **run)

    threads = set()
    runs = bg.benchmark(COIN, ["nuts", "metropolis", "laplace", watched], repeats=1, **QUIET).runs
    assert (set(runs["draws"]), threads) == ({20_000}, {1})


def test_a_folder_keeps_its_length_of_run(tmp_path):
    first = bg.benchmark(COIN, samplers()["exact"], repeats=1, draws=300, out=tmp_path, **QUIET)
    resumed = bg.benchmark(COIN, samplers()["exact"], repeats=2, out=tmp_path, **QUIET)
    assert resumed.runs["draws"].tolist() == 2 * first.runs["draws"].tolist()


def test_costs_are_separated():
    runs = bg.benchmark("bounded", ["nuts", "metropolis"], repeats=1, **QUIET).runs.droplevel(
        [0, 2]
    )
    parts = runs[["setup_seconds", "warmup_seconds", "sampling_seconds"]]
    assert (parts > 0).all(axis=None)
    assert runs["density_calls"].tolist() == [0, 24_000]
    assert runs["gradient_calls"]["nuts"] > 10_000
    assert (runs["seconds_to_tolerance"].between(runs["warmup_seconds"], runs["seconds"])).all()


@pytest.mark.long
@pytest.mark.parametrize("name", bg.benchmark_problems().index)
def test_every_problem_has_a_true_answer(name):
    [problem] = resolve_problems(name).values()
    found = problem.reference or bg.reference(problem.model, accuracy=0.01)
    assert as_reference(found).error <= 0.01
    if problem.reference is not None:
        # Written by hand, so hold it to the model: for the true law, E[(x - mean) score] = -I.
        theta, target = found.parts.sample().thinned(8192).theta, bg.Target(problem.model)
        terms = (theta - found.mean) * np.array([target.gradient(point) for point in theta])
        assert np.all(
            np.abs(terms.mean(axis=0) + 1) < 4.5 * terms.std(axis=0) / np.sqrt(len(terms))
        )


@pytest.mark.long
def test_a_killed_benchmark_resumes_and_loses_nothing(tmp_path):
    (tmp_path / "run.py").write_text(
        "import os, sys, numpy as np, bayesgauge as bg\n"
        f"{inspect.getsource(plain_coin)}\n"
        "def exact(target, *, draws, chains, random_seed):\n"
        "    if sys.argv[1] == 'die' and len(os.listdir('out')) == 2:\n"
        "        os.kill(os.getpid(), 9)\n"
        "    print('ran')\n"
        "    return np.random.default_rng(random_seed).beta(7, 4, (chains, draws, 1))\n"
        "bg.benchmark({'coin': plain_coin()}, exact, repeats=5, out='out')\n"
    )
    for argument, status, runs in (("die", -9, 2), ("live", 0, 3)):
        command = [sys.executable, "-u", "run.py", argument]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stdout.count("ran")) == (status, runs), done.stderr
    options, killed = {"repeats": 5, "progressbar": False}, list((tmp_path / "out").iterdir())
    coin = {"coin": plain_coin()}
    resumed = bg.benchmark(coin, samplers()["exact"], out=tmp_path / "out", **options)
    runs = [netcdf.read(path)[2]["draws/posterior"] for path in sorted(killed)]
    assert len(runs) == 5
    for run, draws in zip(runs, resumed.draws.values(), strict=True):
        np.testing.assert_array_equal(run["p"], draws["posterior"]["p"])


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::Warning:distributed")
def test_a_dask_cluster_gives_the_serial_draws():
    methods = {"nuts": "nuts", "metropolis": "metropolis", "exact": samplers()["exact"]}
    options = {"repeats": 2, "draws": 300, **QUIET}
    local = {
        "n_workers": 1,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**local) as cluster, Client(cluster) as client:
        spread = bg.benchmark(COIN, methods, executor=client.get_executor(), **options)
        ranks = bg.sbc(
            COIN["coin"], "metropolis", replicates=8, executor=client.get_executor(), **QUIET
        ).ranks
        flags = ["--problems", "bounded", "--methods", "metropolis", "--repeats", "1", "--strict"]
        assert (
            main(["benchmark", *flags, "--seed", "1", "--scheduler", cluster.scheduler_address])
            == 0
        )
    assert_same_draws(spread, bg.benchmark(COIN, methods, **options))
    assert ranks.equals(bg.sbc(COIN["coin"], "metropolis", replicates=8, **QUIET).ranks)


def test_the_runs_of_another_model_are_not_resumed(tmp_path):
    def run(sign):
        model = bg.LinearRegression([0, 1, 2], sign * np.array([1, 3, 4]), noise_var=1, prior_var=9)
        return bg.benchmark({"line": model}, "laplace", repeats=1, out=tmp_path, **QUIET)

    assert run(1).runs.equals(run(1).runs)
    with pytest.raises(ValueError, match="different model"):
        run(-1)


def test_a_cancelled_task_is_one_marked_row():
    class CancelsTheFirst(ThreadPoolExecutor):
        has_cancelled = False

        def submit(self, *call):
            if self.has_cancelled:
                return super().submit(*call)
            self.has_cancelled, future = True, Future()
            future.cancel()
            future.set_running_or_notify_cancel()
            return future

    with CancelsTheFirst(1) as pool:
        result = bg.benchmark(COIN, samplers()["exact"], repeats=2, executor=pool, **QUIET)
    assert result.runs["verdict"].tolist() == ["error", "pass"]


def test_a_process_group_that_has_finished_may_refuse_to_be_killed(monkeypatch):
    def as_on_macos(group, signal):
        raise PermissionError

    monkeypatch.setattr(os, "killpg", as_on_macos)
    result = bg.benchmark(
        {"coin": plain_coin()}, samplers()["exact"], repeats=1, timeout=60, **QUIET
    )
    assert result.runs["verdict"].tolist() == ["pass"]


def test_a_benchmark_opens_with_the_cheapest_method_or_says_that_none_passed():
    result = bg.benchmark("bounded", ["laplace", "metropolis"], repeats=1, **QUIET)
    assert repr(result).startswith("On bounded, metropolis was the only method to pass")
    assert "NUTS" not in result.runs["message"]["bounded", "laplace", 0]
    failed = replace(result, runs=result.runs.drop(index="metropolis", level="method"))
    assert repr(failed).startswith("On bounded, no method passed")
