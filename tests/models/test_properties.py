"""Things that must hold for any data. Tolerances are the references' own error bounds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesgauge as bg
from cases import classes, curve, error_in_sds

pytestmark = pytest.mark.filterwarnings("ignore::bayesgauge.PriorWarning")
seeds = st.integers(0, 10**6)
units = st.floats(-6, 6).map(lambda power: 10**power)


def assert_same_posterior(first, second, sign=1):
    assert error_in_sds(first, sign * second.mean, second.sd) <= first.error + second.error
    bound = first.log_evidence_error + second.log_evidence_error
    assert first.log_evidence == pytest.approx(second.log_evidence, abs=bound, rel=0)


@given(seeds, st.integers(0, 6))
def test_row_order_changes_nothing(seed, degree):
    x, y = curve(seed=seed)
    order = np.random.default_rng(seed).permutation(len(x))
    models = (
        bg.PolynomialRegression(x, y, degree),
        bg.PolynomialRegression(x[order], y[order], degree),
    )
    assert_same_posterior(*map(bg.reference, models))


@given(seeds, units, units, st.floats(-100, 100))
def test_units_change_no_default_prediction(seed, x_unit, y_unit, origin):
    x, y = curve(seed=seed)
    plain = bg.reference(bg.PolynomialRegression(x, y, 3)).predict([0.0, 4.0])
    changed = bg.PolynomialRegression((x + origin) * x_unit, (y - origin) * y_unit, 3)
    found = bg.reference(changed).predict((np.array([0.0, 4.0]) + origin) * x_unit)
    for end in ("mean", "lower", "upper"):
        np.testing.assert_allclose(found[end] / y_unit + origin, plain[end], atol=1e-8)


@given(seeds, units)
def test_units_change_no_default_probability(seed, unit):
    X, y = classes(20, 1, seed)
    plain, changed = (bg.reference(bg.LogisticRegression(X * k, y)) for k in (1, unit))
    assert changed.predict([unit])["mean"] == pytest.approx(
        plain.predict([1])["mean"].values, abs=1e-9
    )


@given(seeds, st.integers(1, 24))
def test_two_batches_equal_one(seed, split):
    x, y = curve(seed=seed)

    def update(rows, mean, variance):
        prior = {"prior_mean": mean, "prior_var": variance}
        return bg.reference(bg.PolynomialRegression(x[rows], y[rows], 2, noise_var=0.3, **prior))

    first, whole = update(slice(split), 0, 4), update(slice(None), 0, 4)
    second = update(slice(split, None), first.mean, first.cov)
    assert error_in_sds(second, whole.mean, whole.sd) < 1e-9
    assert first.log_evidence + second.log_evidence == pytest.approx(whole.log_evidence, abs=1e-9)
    assert_same_posterior(bg.reference(first.model.add_data(x[split:], y[split:])), whole)


@given(seeds, st.floats(0.1, 1e4))
def test_flipped_labels_and_reversed_rows_mirror_the_posterior(seed, variance):
    X, y = classes(10, 1, seed)
    first = bg.reference(bg.LogisticRegression(X, y, prior_var=variance))
    second = bg.reference(bg.LogisticRegression(X[::-1], ~y[::-1], prior_var=variance))
    assert_same_posterior(first, second, sign=-1)
