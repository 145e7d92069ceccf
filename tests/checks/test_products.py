"""Every product of whitened coordinates is tested, however many there are."""

import numpy as np
import pytest

import bayesgauge as bg
from bayesgauge.checks import coverage, products

SIZE = 30


@pytest.fixture(autouse=True)
def short_table(monkeypatch):
    monkeypatch.setattr(products, "MAX_LISTED", 20)


def standard():
    return bg.Reference.from_moments({"x": np.zeros(SIZE)}, cov=np.eye(SIZE))


def normal(seed=0, draws=4000):
    return np.random.default_rng(seed).standard_normal((4, draws, SIZE))


@pytest.mark.parametrize("supply", [standard, lambda: bg.Reference.from_draws({"x": normal(1)})])
def test_one_wrong_correlation_fails_by_the_names_of_its_variables(supply):
    x, truth = normal(), supply()
    assert bg.check({"x": x}, truth).verdict == "pass"
    x[..., 27] = 0.3 * x[..., 11] + np.sqrt(1 - 0.3**2) * x[..., 27]
    result = bg.check({"x": x}, truth)
    assert result.verdict == "fail"
    assert all(name in result.message for name in ("product", "x[11]", "x[27]"))


def test_the_screen_finds_what_measuring_every_product_finds(monkeypatch):
    logs = np.random.default_rng(1).normal(0, 0.3, (4, 1000))
    short = bg.check({"x": normal(draws=1000)}, standard(), log_weights=logs)
    monkeypatch.setattr(products, "MAX_LISTED", SIZE**2)
    whole = bg.check({"x": normal(draws=1000)}, standard(), log_weights=logs)
    assert len(whole.table) - len(short.table) == SIZE * (SIZE - 1) // 2 - 21
    np.testing.assert_allclose(short.table["error"], whole.table["error"][short.table.index])
    assert short.worst_error == pytest.approx(whole.worst_error)
    assert short.error_bound >= whole.error_bound - 1e-12


def test_a_pass_says_what_it_leaves_out(monkeypatch):
    for module in (products, coverage):
        monkeypatch.setattr(module, "MAX_COORDINATES", 10)
    result = bg.check({"x": normal()}, standard())
    assert result.verdict == "pass"
    assert "only among the 10 narrowest of the 30" in result.message


def test_a_combination_is_named_by_its_variables():
    truth = bg.Reference.from_moments({"a": 0, "b": 0}, cov=[[1, 0.9], [0.9, 1]])
    message = bg.check({"a": normal()[..., 0], "b": normal()[..., 1]}, truth).message
    assert "whitened (a - b)" in message or "whitened (- a + b)" in message


def test_whitening_by_few_trusted_draws_does_not_fail_exact_ones():
    rng = np.random.default_rng(0)
    truth = bg.Reference.from_draws(rng.standard_normal((4, 150, 200)))
    result = bg.check(rng.standard_normal((4, 500, 200)), truth)
    assert (result.verdict, result.bias_detected) == ("inconclusive", False)
