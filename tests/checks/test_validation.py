import contextlib
import signal

import numpy as np
import pytest

import bayesgauge as bg
from bayesgauge.checks import planning
from cases import NOISES, QUIET, classes, logistic, quadratic

COIN = bg.BetaBinomial(6, 9)


def exact_coin(target, *, draws, chains, random_seed):
    return np.random.default_rng(random_seed).beta(7, 4, (chains, draws, 1))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.long
def test_the_samplers_pass_for_every_form_of_noise(noise):
    verdicts = bg.validate(quadratic(noise), **QUIET).table["verdict"]
    assert list(verdicts) == ["pass", "pass", "pass" if noise == "known" else "fail"]


def test_one_methods_failure_loses_nothing_else():
    def broken(target, **run):
        raise RuntimeError("no licence")

    result = bg.validate(COIN, [broken, exact_coin], **QUIET)
    assert list(result.table["verdict"]) == ["error", "pass"]
    assert "RuntimeError: no licence" in repr(result)
    with pytest.raises(AssertionError, match="no licence"):
        result["broken"].assert_pass()


def test_a_pilot_sizes_one_fresh_run_within_max_draws():
    calls = []

    def slow(target, *, draws, chains, random_seed):
        calls.append((chains * draws, random_seed))
        fresh = exact_coin(target, draws=draws, chains=chains, random_seed=random_seed)
        return np.repeat(fresh, 10, axis=1)[:, :draws]

    assert bg.validate(COIN, slow, **QUIET)["slow"].verdict == "pass"
    [(pilot, first_seed), (judged, second_seed)] = calls
    assert judged > 5 * pilot
    assert first_seed != second_seed
    capped = bg.validate(COIN, slow, max_draws=1000, **QUIET)["slow"]
    assert (capped.verdict, capped.draw_count) == ("inconclusive", 1000)


def test_the_recorded_seed_repeats_the_run_whatever_else_is_run():
    first = bg.validate(logistic(), ["laplace", "metropolis"], progressbar=False)
    again = bg.validate(logistic(), "metropolis", random_seed=first.random_seed, progressbar=False)
    assert first["metropolis"].draws["posterior"].equals(again["metropolis"].draws["posterior"])


def test_a_swallowed_interrupt_is_not_judged(interruptible):
    def swallows(target, **run):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return exact_coin(target, **run)

    with pytest.raises(KeyboardInterrupt):
        bg.validate(COIN, swallows, **QUIET)


def test_a_misspelt_method_is_refused_at_once():
    with pytest.raises(ValueError, match="Did you mean 'metropolis'"):
        bg.validate(COIN, ["nuts", "metropolos"])


@pytest.mark.long
def test_costly_draws_are_no_more_than_a_verdict_needs(monkeypatch):
    monkeypatch.setattr(planning, "_COSTLY", 0)
    result = bg.validate(bg.LogisticRegression(*classes(2000)), **QUIET)
    assert set(result.table["verdict"]) == {"pass"}
    assert result["metropolis"].draw_count < 20_000 > result["laplace"].draw_count
