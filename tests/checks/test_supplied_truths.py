"""Verdicts against supplied references, with ties, constraints and labels of every kind."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayesgauge as bg

Reference = bg.Reference


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal((4, 5000, *shape))


def test_a_constraint_that_the_draws_break_is_proof():
    truth, z = Reference.from_moments({"a": 0, "b": 0}, cov=[[1, -1], [-1, 1]]), normal()
    assert bg.check({"a": z, "b": -z}, truth).verdict == "pass"
    result = bg.check({"a": z, "b": z}, truth)
    assert (result.verdict, "is fixed" in result.message) == ("fail", True)
    truth = Reference.from_draws({"a": normal(seed=1), "c": np.ones((4, 5000))})
    assert bg.check({"a": z, "c": np.ones((4, 5000))}, truth).verdict == "pass"
    assert "c is always 1" in bg.check({"a": z, "c": 50 + z}, truth).message


def test_resampled_draws_are_no_reference_but_rounded_ones_are():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="resampled"):
        Reference.from_draws({"p": rng.choice(rng.random(200), (4, 5000))})
    assert Reference.from_draws({"p": normal().round(3)}).error < 0.05


@pytest.mark.parametrize("prior", [0.01, 0.05, 0.07])
def test_draws_that_round_onto_a_bound_pass(prior):
    draws = np.random.default_rng(0).beta(10 + prior, prior, (4, 5000))
    assert bg.check(draws, bg.BetaBinomial(10, 10, alpha=prior, beta=prior)).verdict == "pass"


def test_ties_in_trusted_draws_show_no_bias():
    def values(z):
        return {"z": z, "is_positive": 1.0 * (z > 0), "positive_part": np.maximum(z, 0)}

    result = bg.check(values(normal()), Reference.from_draws(values(normal(seed=1))))
    assert (result.verdict, result.bias_detected) == ("pass", False)


def labelled(values, **coords):
    return xr.DataArray(values, coords, ("chain", "draw", *coords))


def truth_of(mean, **coords):
    mean = xr.DataArray(np.array(mean, float), coords, tuple(coords))
    return Reference.from_moments({"mu": mean}, sd={"mu": 0 * mean + 1})


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([1, 0], [0, 1]),
        (pd.to_datetime(["2020-01-02", "2020-01-01"]), ["2020-01-01", "2020-01-02T00:00:00"]),
        (["b", "a"], ["A", "B"]),
    ],
)
def test_labels_are_matched_under_another_name_or_spelling(ours, theirs):
    draws = {"mu": labelled(normal(2) + np.array([0, 10]), group=theirs)}
    assert bg.check(draws, truth_of([10, 0], g=ours)).verdict == "pass"


def test_renamed_axes_are_known_by_their_labels():
    mean = np.array([[0, 5], [10, 15]])
    draws = {"mu": labelled(normal(2, 2) + mean.T, kind=["x", "y"], time=["p", "q"])}
    assert bg.check(draws, truth_of(mean, t=["p", "q"], k=["x", "y"])).verdict == "pass"


def test_labels_that_cannot_be_matched_are_refused():
    unlabelled = Reference.from_moments({"mu": [10, 0]}, sd={"mu": [1, 1]})
    with pytest.raises(ValueError, match="either order"):
        bg.check({"mu": labelled(normal(2), g=[1, 0])}, unlabelled)
    words = {"mu": labelled(normal(2), g=["x", "y"])}
    with pytest.raises(ValueError, match="expected 'a', 'b'"):
        bg.check(words, truth_of([0, 0], g=["a", "b"]))


def test_a_failure_names_what_was_not_read():
    result = bg.check(
        {"x": 2 * normal(), "v": normal()}, Reference.from_moments({"x": 0}, sd={"x": 1})
    )
    assert "also hold 'v'" in result.message


def test_samplers_and_kernels_as_people_write_them():
    with pm.Model() as model:
        pm.Normal("seen", pm.Normal("mu", 0, 2), 1, observed=pm.Data("y", [1.0, 2, 3]))

    def conjugate(target, *, draws, chains, random_seed):
        mean = target.model["y"].get_value().sum() / 3.25
        return np.random.default_rng(random_seed).normal(mean, 3.25**-0.5, (chains, draws))

    bg.sbc(model, conjugate, replicates=60, random_seed=1, progressbar=False).assert_pass()
    assert model["y"].get_value().tolist() == [1, 2, 3]

    def verdict(kernel, error):
        truth = Reference.from_draws({"mu": (6 + 3.25**0.5 * normal()) / 3.25}, error=error)
        return bg.check_kernel(kernel, model, reference=truth, chains=500, random_seed=1).verdict

    assert verdict(lambda: [pm.Slice()], error=0) == "pass"
    assert verdict(lambda x, rng=None: rng.normal(2.2, 3.25**-0.5, 1), error=0.6) == "inconclusive"
