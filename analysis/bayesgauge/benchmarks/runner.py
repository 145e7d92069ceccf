"""Running problems x methods x repeats."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from functools import partial
from os import PathLike

import pandas as pd

from bayesgauge.benchmarks.identity import identify, unchanged
from bayesgauge.benchmarks.isolation import TimeLimited
from bayesgauge.benchmarks.journal import Journal, Settings, fingerprint, outline
from bayesgauge.benchmarks.problems import Problem, Problems, resolve_problems
from bayesgauge.benchmarks.result import Benchmark
from bayesgauge.benchmarks.scoring import Scored, score
from bayesgauge.benchmarks.timing import Job, Timed, Timer
from bayesgauge.checks.gauge import Gauge
from bayesgauge.checks.matching import reference_for
from bayesgauge.checks.validate import DEFAULT_METHODS
from bayesgauge.methods.registry import Methods, resolve_methods
from bayesgauge.references.reference import Reference
from bayesgauge.support.errors import UnreliableReferenceError
from bayesgauge.support.progress import progress_bar
from bayesgauge.support.provenance import versions
from bayesgauge.support.remote import run_tasks
from bayesgauge_models.core.arguments import Seed, positive, resolve_seed, whole_number
from bayesgauge_models.core.layout import INDEPENDENT_CHAINS
from bayesgauge_models.core.limits import require_at_most, require_draws_fit

MAX_RUNS = 10_000
DEFAULT_DRAWS = 5000


def benchmark(
    problems: Problems = None,
    methods: Methods = DEFAULT_METHODS,
    *,
    repeats: int = 3,
    draws: int | None = None,
    tolerance: float = 0.1,
    timeout: float | None = None,
    executor: Executor | None = None,
    out: str | PathLike[str] | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Benchmark:
    """Run every method on every problem, and measure what it costs to get the right answer.

    A method that raises, hangs or returns NaN is one marked row, and the rest go on.

    Parameters
    ----------
    problems
        Names from ``benchmark_problems`` (all, by default), or models, or a dict from labels to
        those or to pairs (model, reference). Or a folder, in which each NAME.stan is a problem,
        with any data in NAME.json or NAME.data.json.
    methods
        As in ``validate``.
    draws : int
        For each of four chains: by default 5,000, whatever the method.
    timeout : float
        Seconds allowed for one run. Runs then take place in a child process.
    executor : concurrent.futures.Executor
        Where to run, such as a Dask ``Client.get_executor()``. The draws do not depend on it.
    out : folder
        Each reference and finished run is written there, and the same call resumes. A run is
        done again if its sampler or settings have changed. Left out, ``draws`` and
        ``random_seed`` are those of the latest runs there.

    Returns
    -------
    Benchmark

    Examples
    --------
    >>> result = bg.benchmark("bounded", repeats=1, random_seed=1, progressbar=False)
    >>> result.table["verdict"]["bounded"].to_dict()["laplace"]
    'fail'
    """
    chosen, posed = resolve_methods(methods), resolve_problems(problems)
    repeats = whole_number("repeats", repeats)
    require_at_most("runs", len(posed) * len(chosen) * repeats, MAX_RUNS, "Ask for fewer repeats.")
    length = whole_number("draws", DEFAULT_DRAWS if draws is None else draws)
    require_draws_fit(length, INDEPENDENT_CHAINS, 1)
    timeout = None if timeout is None else positive("timeout", timeout)
    journal = None if out is None else Journal(out)
    seed = resolve_seed(journal.earlier_seed() if journal and random_seed is None else random_seed)
    truths = _references(posed, journal)
    posed = {name: posed[name] for name in truths}
    # Methods take turns within a repeat, so that a slow spell of the machine falls on them all.
    jobs = [Job(p, m, repeat) for p in posed for repeat in range(repeats) for m in chosen]
    earlier = journal.earlier_draws(jobs) if journal and draws is None else {}
    lengths = dict.fromkeys(chosen, max(earlier.values(), default=length)) | earlier
    models = {name: problem.model for name, problem in posed.items()}
    gauges = {name: Gauge(truths[name], tolerance, model=models[name]) for name in posed}
    prints = {name: fingerprint(models[name]) for name in posed if journal}
    samplers = {name: identify(method) for name, method in chosen.items() if journal}
    installed = versions()

    def settings(job: Job) -> Settings:
        truth = gauges[job.problem].reference
        return Settings(
            *(seed, lengths[job.method], timeout, samplers[job.method], prints[job.problem]),
            *(tolerance, truth.names, outline(truth), installed),
        )

    def judge(job: Job, timed: Timed) -> Scored:
        return score(timed, gauges[job.problem])

    stored = {job: journal.read(job, settings(job), partial(judge, job)) for job in jobs if journal}
    done = {job: run for job, run in stored.items() if run}
    waiting = [job for job in jobs if job not in done]

    with ExitStack() as stack:
        timer = Timer(models, chosen, lengths, INDEPENDENT_CHAINS, seed)
        work: Callable[[Job], Timed] = timer
        if timeout is not None:
            work = stack.enter_context(closing(TimeLimited(timer, timeout)))
        finished = stack.enter_context(closing(run_tasks(work, waiting, executor)))
        for index, timed in progress_bar("Benchmark", progressbar, "runs", len(waiting), finished):
            job = waiting[index]
            if isinstance(timed, Timed):
                done[job] = judge(job, timed)
                if journal:
                    now = identify(chosen[job.method])
                    samplers[job.method] = unchanged(samplers[job.method], now)
                    journal.write(job, settings(job), done[job])
            else:  # The executor failed, not the method, so a resumed benchmark tries again.
                lost = Timed(failure=f"The executor lost the run. {type(timed).__name__}: {timed}")
                done[job] = judge(job, lost)
    return _collect({job: done[job] for job in jobs}, posed, tolerance, seed)


def _references(posed: dict[str, Problem], journal: Journal | None) -> dict[str, Reference]:
    """A problem that gets none is left out with a warning, unless that would leave nothing."""
    truths, refusals = {}, {}
    for name, problem in posed.items():
        try:
            if journal and problem.reference is None:
                truths[name] = journal.reference(name, problem.model)
            else:
                truths[name] = reference_for(problem.model, problem.reference)
        except UnreliableReferenceError as refusal:
            refusals[name] = refusal
    for name, cause in refusals.items():
        if not truths:
            raise cause
        warnings.warn(f"{name} is left out, since it has no reference. {cause}", stacklevel=3)
    return truths


def _collect(
    done: dict[Job, Scored], posed: dict[str, Problem], tolerance: float, seed: int
) -> Benchmark:
    models = {name: problem.model for name, problem in posed.items()}
    index = pd.MultiIndex.from_tuples(done, names=Job._fields)
    curves = {job: pd.DataFrame(run.curve, dtype=float) for job, run in done.items()}
    return Benchmark(
        runs=pd.DataFrame([run.row for run in done.values()], index=index),
        curves=pd.concat(curves, names=[*Job._fields, "checkpoint"]),
        draws={job[:]: run.draws for job, run in done.items() if run.draws is not None},
        models={name: model.source for name, model in models.items()},
        record_models={name: model.record for name, model in models.items()},
        descriptions={name: each.description for name, each in posed.items() if each.description},
        tolerance=tolerance,
        random_seed=seed,
        versions=versions(),
    )
