"""Ten slips of translation and ten right translations, all written down before any was run."""

from functools import cache

import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc as pm
import pytest
from scipy import special, stats

import bayesgauge as bg
from bayesgauge.checks.sameness_of_densities import compare_densities

X, Y, COUNTS = np.array([-1.0, 0, 1, 2]), np.array([0.3, -0.4, 1.9, 1.1]), np.array([3, 1, 4, 2])
DATA = {"x": X, "y": Y, "counts": COUNTS}
PARAMETERS = "real mu; real<lower=0> sigma; real<lower=0> rate;"
MODEL = """mu ~ normal(0, 2); sigma ~ lognormal(0, 0.5); rate ~ gamma(2, 3);
    y ~ normal(mu, sigma); counts ~ poisson(rate);"""


def stan(parameters=PARAMETERS, model=MODEL, transformed="", **data):
    code = f"""data {{ vector[4] x; vector[4] y; array[4] int counts; }}
    parameters {{ {parameters} }} transformed parameters {{ {transformed} }} model {{ {model} }}"""
    return bg.StanModel(code, DATA | data)


def edited(old, new):
    assert old in PARAMETERS + MODEL
    return stan(PARAMETERS.replace(old, new), MODEL.replace(old, new))


original = cache(stan)


SLIPS = {
    "a precision for an sd": ("normal(0, 2)", "normal(0, 0.25)", ["mu"]),
    "a variance for an sd": ("(mu, sigma)", "(mu, square(sigma))", ["mu", "sigma"]),
    "a scale for a rate": ("gamma(2, 3)", "gamma(2, 1.0 / 3)", ["rate"]),
    "a missing Jacobian": ("sigma ~ lognormal", "log(sigma) ~ normal", ["sigma"]),
    "a lower bound": ("real mu", "real<lower=0> mu", ["mu"]),
    "an upper bound in the tail": ("<lower=0> rate", "<lower=0, upper=3.5> rate", ["rate"]),
    "a missing prior": ("mu ~ normal(0, 2);", "", ["mu"]),
    "swapped arguments": ("gamma(2, 3)", "gamma(3, 2)", ["rate"]),
    "a dropped row": ("counts ~", "counts[2:4] ~", ["rate"]),
    "the wrong link": ("poisson(rate)", "poisson_log(rate)", ["rate"]),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_is_found_and_its_variables_are_named(slip):
    old, new, variables = SLIPS[slip]
    found = compare_densities(original(), edited(old, new), np.arange(3))
    assert (found.is_constant, found.variables) == (False, variables)
    assert found.wider_supports == [("a", "b")] * ("bound" in slip)


def in_pymc():
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", 2, 3), observed=COUNTS)
        pm.Normal("y", pm.Normal("mu", 0, tau=0.25), pm.LogNormal("sigma", 0, 0.5), observed=Y)
    return model


def in_numpyro():
    sigma = numpyro.sample("sigma", dist.LogNormal(0, 0.5))
    numpyro.sample("y", dist.Normal(numpyro.sample("mu", dist.Normal(0, 2)), sigma), obs=Y)
    numpyro.sample("counts", dist.Poisson(numpyro.sample("rate", dist.Gamma(2, 3))), obs=COUNTS)


def by_hand(theta):
    mu, sigma, rate = theta.T
    of_y = -4 * np.log(sigma) - np.square(Y[:, None] - mu).sum(axis=0) / (2 * sigma**2)
    return of_y - mu**2 / 8 - np.log(sigma) - 2 * np.log(sigma) ** 2 + 11 * np.log(rate) - 7 * rate


def shares_in_numpyro():
    share = numpyro.sample("share", dist.Dirichlet(np.full(4, 0.5)))
    numpyro.sample("counts", dist.Multinomial(10, share), obs=COUNTS)
    numpyro.sample("L", dist.LKJCholesky(3, 2.0))


SHARES = (
    "simplex[4] share; cholesky_factor_corr[3] L;",
    "share ~ dirichlet(rep_vector(0.5, 4)); counts ~ multinomial(share); L ~ lkj_corr_cholesky(2);",
)
NAMED = {"names": ["mu", "sigma", "rate"], "lower": [None, 0, 0], "vectorized": True}
BY_LOG = "log(sigma) ~ normal(0, 0.5); target += -log(sigma)"
RIGHT = {
    "PyMC, with a precision": lambda: (original(), in_pymc()),
    "NumPyro": lambda: (original(), bg.NumPyroModel(in_numpyro)),
    "a function": lambda: (original(), bg.CustomModel(by_hand, [0, 1, 1], **NAMED)),
    "a Jacobian by hand": lambda: (original(), edited("sigma ~ lognormal(0, 0.5)", BY_LOG)),
    "another transform": lambda: (original(), edited("real mu", "real<offset=1, multiplier=9> mu")),
    "shuffled rows": lambda: (original(), stan(y=Y[::-1], counts=np.sort(COUNTS))),
    "a sufficient statistic": lambda: (
        original(),
        edited("counts ~ poisson(rate)", "sum(counts) ~ poisson(4 * rate)"),
    ),
    "a simplex and a Cholesky factor": lambda: (stan(*SHARES), bg.NumPyroModel(shares_in_numpyro)),
    "a probability for a logit": lambda: (
        bg.LogisticRegression(X, [0, 0, 1, 1], prior_var=25),
        stan(
            "vector[2] w;",
            "w ~ normal(0, 5); {0, 0, 1, 1} ~ bernoulli(inv_logit(w[1] + w[2] * x));",
        ),
    ),
    "a bound that depends on a parameter": lambda: (
        stan("real a; real<lower=a> b;", "[a, b] ~ std_normal();"),
        stan("real b; real<upper=b> a;", "[a, b] ~ std_normal();"),
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("translation", RIGHT)
def test_a_right_translation_passes(translation):
    bg.check_same(*RIGHT[translation]()).assert_pass()


def test_the_constant_is_that_of_b_less_a_and_names_may_differ():
    other = stan("real<lower=0, upper=1> bias;", "target += 6 * log(bias) + 3 * log1m(bias);")
    for rename in ({"p": "bias"}, {"bias": "p"}):
        found = bg.check_same(bg.BetaBinomial(6, 9), other, rename)
        assert found.constant == pytest.approx(-np.log(special.comb(9, 6)), abs=1e-8)
    with pytest.raises(ValueError, match="share no variable.*rename="):
        bg.check_same(bg.BetaBinomial(6, 9), other)


def test_parameters_without_a_partner_are_named():
    a, b = (stan(f"real mu; real {x};", f"mu ~ std_normal(); {x} ~ std_normal();") for x in "uv")
    assert "Only a has 'u', and only b 'v'" in bg.check_same(a, b).message


def test_a_failure_says_what_it_does_to_the_posterior():
    found = bg.check_same(bg.BetaBinomial(6, 9), bg.BetaBinomial(6, 9, beta=8))
    shift = (stats.beta(7, 4).mean() - stats.beta(7, 11).mean()) / stats.beta(7, 4).std()
    assert found.verdict == "fail"
    assert f"depends on 'p'. `p`'s mean is {shift:.2g} sd lower in b." in found.message


@pytest.mark.long
@pytest.mark.parametrize(("jacobian", "verdict"), [("target += u;", "pass"), ("", "fail")])
def test_models_with_other_variables_are_compared_by_their_references(jacobian, verdict):
    plain = stan("real<lower=0> rate;", "rate ~ gamma(12, 7);")
    by_log = stan("real u;", f"rate ~ gamma(12, 7); {jacobian}", "real rate = exp(u);")
    found = bg.check_same(plain, by_log, progressbar=False)
    assert found.verdict == verdict
    change, error = found.table.loc["rate", ["mean_change", "error"]]
    assert abs(change - (0 if jacobian else -(12**-0.5))) <= error


def with_theta(z, transformed):
    return stan(f"real mu; real {z};", f"[mu, {z}] ~ std_normal();", transformed)


@pytest.mark.parametrize(
    ("z", "transformed", "verdict"),
    [
        ("z", "real theta = z + mu + z;", "pass"),
        ("z", "real theta = mu - 2 * z;", "fail"),
        ("z", "vector[2] theta = [mu, z]';", "inconclusive"),
        pytest.param("eta", "real theta = mu + 4 * eta;", "fail", marks=pytest.mark.long),
        pytest.param(
            "eta", "vector[2] theta = [mu, eta]';", "inconclusive", marks=pytest.mark.long
        ),
    ],
)
def test_shared_derived_variables_are_compared_on_both_routes(z, transformed, verdict):
    first = with_theta("z", "real theta = mu + 2 * z;")
    found = bg.check_same(first, with_theta(z, transformed), progressbar=False)
    assert (found.verdict, found.variables) == (verdict, ["theta"] * (verdict == "fail"))
    assert ("'theta' could not be compared" in found.message) == (verdict == "inconclusive")
    if "4" in transformed:
        change, error = found.table.loc["theta", ["sd_change", "error"]]
        assert abs(change - (np.sqrt(17 / 5) - 1)) <= error


def test_a_difference_is_reported_even_if_a_model_can_have_no_reference():
    with pm.Model() as angle:
        pm.VonMises("angle", 0, 2)
    other = bg.CustomModel(lambda x: np.cos(x[0]), 0.0, names=["angle"], lower=-np.pi, upper=np.pi)
    found = bg.check_same(other, angle, progressbar=False)
    assert (found.verdict, found.variables) == ("fail", ["angle"])
    assert "for want of a reference" in found.message
