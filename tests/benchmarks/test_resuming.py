"""A stored run is reused for the same sampler and settings, and for no other."""

import functools
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import bayesgauge as bg
from bayesgauge.benchmarks.identity import _Walk, identify, is_same, unchanged
from bayesgauge.methods.registry import resolve_methods
from bayesgauge.support import netcdf
from cases import QUIET, plain_coin

COIN = {"coin": plain_coin()}
SOURCE = """
import dataclasses, functools, numpy as np
SCALE, TABLE = 1.0, np.zeros(2000)
def helper(x):
    return x + 0.5 if x in {"a", "b", "c", "d", "e", "f", "g"} else x
@dataclasses.dataclass
class Options:
    step: float
    def apply(self, x):
        return x * self.step
def make(width):
    def sampler(target, size=3, *, options, **run):
        return [helper(each) * SCALE * width + TABLE[size] for each in options.apply(target)]
    return sampler
sampler = functools.partial(make(7), options=Options(0.25))
"""


def identity(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return identify(*resolve_methods(namespace["sampler"]).values())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("* SCALE", "/ SCALE"),
        ("= 1.0", "= 2.0"),
        ("np.zeros(2000)", "np.arange(2000.0) // 1999"),
        ("x + 0.5", "x + 0.6"),
        ("x * self", "x + self"),
        ("size=3", "size=4"),
        ("make(7)", "make(8)"),
        ("0.25", "0.35"),
    ],
)
def test_a_change_to_anything_that_a_sampler_uses_is_seen(old, new):
    assert not is_same(identity(SOURCE), identity(SOURCE.replace(old, new)))


def test_a_sampler_that_has_only_moved_in_its_file_is_the_same():
    assert identity(SOURCE) == identity(f"# A comment.\n\nother = 1\n{SOURCE}")


@pytest.mark.long
def test_a_sampler_is_the_same_in_another_process():
    """Each process has a hash seed of its own, and so its own order in a set."""
    script = (
        f"{SOURCE}\nfrom bayesgauge.benchmarks import identity\n"
        "from bayesgauge.methods.registry import resolve_methods\n"
        "print(identity.identify(*resolve_methods(sampler).values()))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == str(identity(SOURCE))


@pytest.fixture
def run(tmp_path):
    """Return the verdict of a coin's sampler, and whether that had to be called."""
    calls = []

    def sampler(shift, target, *, draws, chains, random_seed):
        calls.append(shift)
        return np.random.default_rng(random_seed).beta(7 + shift, 4, (chains, draws, 1))

    def benchmark(shift=0, **changes):
        before, options = len(calls), {"repeats": 1, "draws": 2000, **QUIET} | changes
        runs = bg.benchmark(COIN, partial(sampler, shift), out=tmp_path, **options).runs
        return runs["verdict"].item(), len(calls) > before

    return benchmark


def test_only_what_has_changed_is_run_again_and_nothing_is_lost(run):
    assert [run(), run()] == [("pass", True), ("pass", False)]
    assert [run(5), run(5), run()] == [("fail", True), ("fail", False), ("pass", False)]
    assert run(random_seed=2) == run(draws=2500) == ("pass", True)
    assert run(5, tolerance=2) == ("pass", False)


@pytest.mark.long
def test_a_new_time_limit_is_a_new_run(run):
    assert [run(timeout=1e-6)[0], run()[0]] == ["timeout", "pass"]


def test_a_run_that_names_only_its_method_is_judged_afresh_and_then_tied_to_it(run, tmp_path):
    run(5)
    [path] = tmp_path.iterdir()
    kind, facts, tree = netcdf.read(path)
    path.unlink()
    del facts["settings"]["sampler"], facts["settings"]["timeout"]
    facts["row"]["verdict"] = "pass"
    groups = netcdf.from_tree("draws", tree["draws"])
    netcdf.write(tmp_path / f"{path.name.partition('.')[0]}.nc", kind, facts, groups)
    assert [run(5), run()] == [("fail", False), ("pass", True)]


def test_the_settings_of_a_wrapper_and_a_new_setting_beside_a_counter_are_seen():
    class Wrapper:
        def __init__(self, **settings):
            functools.update_wrapper(self, np.mean)
            self.settings = settings

    def of(sampler):
        return dict(_Walk().parts("", sampler, 0))

    stored = unchanged(of(Wrapper(a=1)), of(Wrapper(a=1, calls=1)))
    assert is_same(stored, of(Wrapper(a=1)))
    assert is_same(stored, of(Wrapper(a=1, calls=2)))
    assert not is_same(stored, of(Wrapper(a=2)))
    assert not is_same(stored, of(Wrapper(a=1, b=1)))
