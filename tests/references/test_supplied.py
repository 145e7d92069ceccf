import numpy as np
import pandas as pd
import pytest

import bayesgauge as bg

COV = np.array([[1.0, 1.6], [1.6, 4.0]])


def normal(seed, cov=COV, draws=10_000):
    return np.random.default_rng(seed).multivariate_normal([1, 2], cov, (4, draws))


@pytest.mark.parametrize(
    "supply",
    [
        lambda: bg.Reference.from_moments([1, 2], cov=COV),
        lambda: bg.Reference.from_draws(normal(0)),
    ],
)
def test_a_supplied_reference_judges_correlations(supply):
    assert bg.check(normal(1), supply()).verdict == "pass"
    assert bg.check(normal(1, np.diag(np.diag(COV))), supply()).verdict == "fail"


def test_sds_alone_say_nothing_of_correlations():
    supplied = bg.Reference.from_moments({"a": 1, "b": 2}, sd={"b": 2, "a": 1})
    draws = normal(1)
    assert bg.check({"b": draws[..., 1], "a": draws[..., 0]}, supplied).verdict == "pass"


def test_a_rough_reference_cannot_give_a_pass_or_a_fail():
    rough = bg.Reference.from_moments([1.15, 2], cov=COV, error=0.3)
    result = bg.check(normal(1), rough)
    assert result.verdict == "inconclusive"
    assert "reference is not accurate enough" in result.message


def test_the_error_of_trusted_draws_covers_the_truth():
    supplied = bg.Reference.from_draws(normal(2, draws=500))
    assert np.abs((supplied.mean - [1, 2]) / [1, 2]).max() < supplied.error < 0.15


@pytest.mark.parametrize("axes", [("index", "columns"), ("columns",)])
def test_a_covariance_is_matched_by_its_labels(axes):
    cov = pd.DataFrame(COV[::-1, ::-1], **{axis: ["b", "a"] for axis in axes})
    np.testing.assert_array_equal(bg.Reference.from_moments({"a": 1, "b": 2}, cov=cov).cov, COV)


@pytest.mark.parametrize(
    "named", [{"mean": {"a": 1, "b": 2}}, {"mean": {"a": [1, 2]}}, {"mean": [1, 2], "names": "ab"}]
)
def test_moments_with_other_labels_are_refused(named):
    with pytest.raises(ValueError, match="labels of cov"):
        bg.Reference.from_moments(**named, cov=pd.DataFrame(COV, ["x", "y"], ["x", "y"]))
    with pytest.raises(ValueError, match="same variables"):
        bg.Reference.from_moments(**named, sd=pd.Series({"x": 1, "y": 2}))
