"""Every model of the zoo through every public function. ``pytest -m zoo`` runs them all."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from studies.zoo import REFUSED, ZOO

import bayesgauge as bg
from cases import QUIET

IN_CI = ("unsorted_order", "dims_model", "labelled_levels", "infinite_variance")
CASES = [
    pytest.param(name, marks=[pytest.mark.zoo, *[pytest.mark.long] * (name in IN_CI)])
    for name in ZOO
]


@cache
def truth_of(name):
    return bg.reference(ZOO[name].declare())


def flat(values, reference):
    return np.concatenate([np.ravel(values[name]) for name in reference.parts.layout.columns])


def assert_true(found, case):
    mean, sd = flat(case.mean, found), flat(case.sd, found)
    known = np.isfinite(found.sd)
    assert np.isfinite(sd[known]).all()
    assert known.all() or "heavy tails" in case.tags or not np.isfinite(sd).all()
    # The zoo's own answers are good to 1e-8.
    room = (found.error + 1e-8) * sd[known] + 1e-14
    assert np.all(np.abs([found.mean - mean, found.sd - sd])[:, known] <= room)
    bound = np.nan_to_num(found.log_evidence_error) + 1e-8
    assert found.log_evidence == pytest.approx(case.log_evidence, abs=bound, nan_ok=True)


@pytest.mark.parametrize("name", CASES)
def test_the_reference_is_right_and_judges_draws(name):
    case, truth, rng = ZOO[name], truth_of(name), np.random.default_rng(0)
    with np.errstate(invalid="ignore"):
        assert_true(truth, case)

    cube = rng.random((4, 10_000, case.dimension))
    bg.check(case.from_uniform(cube), truth).assert_pass()
    assert bg.check(case.from_uniform(cube**2), truth).verdict == "fail"


@pytest.mark.parametrize("name", CASES)
def test_every_other_function_is_right(name, tmp_path):
    case, truth = ZOO[name], truth_of(name)
    model = truth.model
    result = bg.validate(model, reference=truth, max_draws=80_000, **QUIET)
    for sampler in ("nuts", "metropolis"):
        assert result[sampler].verdict in ("pass", "inconclusive") or name in ("bimodal", "centred")
    assert "error" not in result.table["verdict"].tolist()
    result.save(tmp_path / "result.nc")
    loaded = bg.load(tmp_path / "result.nc")
    pd.testing.assert_frame_equal(loaded.table, result.table)
    assert loaded.reference.names == truth.names
    np.testing.assert_array_equal(loaded.reference.cov, truth.cov)
    loaded.to_html(tmp_path / "result.html")

    options = {"reference": truth, "chains": 500, "random_seed": 1}
    assert bg.check_kernel(bg.MetropolisHastings, model, **options).verdict == "pass"
    assert bg.check_kernel(lambda x, rng: 0.7 * x + 0.1, model, **options).verdict == "fail"

    if np.isnan(case.log_evidence) or not model.observed_RVs:
        with pytest.raises(ValueError, match="improper|no observed"):
            bg.compare({name: model})
    else:
        row = bg.compare({name: truth}).table.loc[name]
        assert abs(row["log_evidence"] - case.log_evidence) <= row["log_evidence_error"] + 1e-8

    if case.can_simulate:
        assert bg.sbc(model, "nuts", replicates=50, **QUIET).verdict != "fail"
    else:
        with pytest.raises(ValueError, match="sbc simulates from the model, but"):
            bg.sbc(model, **QUIET)


@pytest.mark.parametrize("name", REFUSED)
def test_every_function_refuses_for_the_true_cause(name):
    declare, cause = REFUSED[name]
    model = declare()
    for call in (bg.reference, bg.validate, bg.sbc, lambda model: bg.compare({name: model})):
        with pytest.raises(ValueError, match=cause):
            call(model)
