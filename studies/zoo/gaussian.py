"""Gaussian posteriors, declared in the many ways that PyMC allows."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pymc.dims as pmd
from scipy import linalg

from .case import Cases
from .closed_forms import FLAT, GaussianPrior, linear_gaussian, log_normal, normal

CASES = Cases()

X = np.array([-1.2, -0.4, 0.1, 0.7, 1.3, 2.1])
Y = np.array([-0.9, 0.6, 0.2, 1.9, 1.7, 3.4])
FEATURES = np.column_stack([np.ones(6), X, [0.5, -1.5, 2.0, 0.3, -0.8, 1.1]])
CITIES = ["Oslo", "Accra", "Quito"]
CITY = np.array([0, 0, 0, 1, 1, 2])
TABLE = np.array([[1.5, -2.0, 0.3], [4.1, 0.9, -3.2]])
TABLE_NOISE = np.array([[0.3, 0.6, 1.0], [1.4, 0.8, 0.45]])


@CASES.add(
    "line",
    solve=lambda: linear_gaussian(
        {"a": normal(0, 1), "b": normal(0, 1)}, (lambda a, b: a + b * X, Y, 1)
    ),
)
def line():
    a = pm.Normal("a")
    b = pm.Normal("b")
    pm.Normal("y", a + b * X, 1, observed=Y)


@CASES.add(
    "unsorted order",
    solve=lambda: linear_gaussian(
        {"mid": normal(3, 0.5), "zeta": normal(-2, 2), "alpha": normal(0, 1, 2)},
        (lambda mid, zeta, alpha: zeta + FEATURES[:, 1:] @ alpha + mid * X**2 / 4, Y, 0.8),
    ),
)
def unsorted_order():
    # The likelihood meets the variables in neither this order, its reverse, nor the alphabet's.
    mid = pm.Normal("mid", 3, 0.5)
    zeta = pm.Normal("zeta", -2, 2)
    alpha = pm.Normal("alpha", 0, 1, shape=2)
    pm.Normal("y", zeta + FEATURES[:, 1:] @ alpha + mid * X**2 / 4, 0.8, observed=Y)


@CASES.add(
    "coords",
    "unsorted order",
    coords={"city": CITIES},
    solve=lambda: linear_gaussian(
        {"slope": normal(0, 1), "level": normal([-1, 0, 4], [1, 2, 3])},
        (lambda slope, level: level[CITY] + slope * X, Y, 0.5),
    ),
)
def labelled_levels():
    slope = pm.Normal("slope")
    level = pm.Normal("level", [-1, 0, 4], [1, 2, 3], dims="city")
    pm.Normal("y", level[CITY] + slope * X, 0.5, observed=Y)


@CASES.add(
    "matrix",
    "coords",
    coords={"season": ["winter", "summer"], "city": CITIES},
    solve=lambda: linear_gaussian(
        {"cell": normal(0, 3, (2, 3))},
        (lambda cell: cell + cell.mean(axis=0), TABLE, TABLE_NOISE),
    ),
)
def matrix():
    cell = pm.Normal("cell", 0, 3, dims=("season", "city"))
    pm.Normal("y", cell + cell.mean(axis=0), TABLE_NOISE, observed=TABLE, dims=("season", "city"))


@CASES.add(
    "data",
    "coords",
    coords={"feature": ["one", "x", "other"]},
    solve=lambda: linear_gaussian(
        {"w": normal([0.5, 0, -1], 1.5)}, (lambda w: FEATURES @ w, Y, 0.7)
    ),
)
def data_containers():
    features = pm.Data("features", FEATURES, dims=("row", "feature"))
    centre = pm.Data("centre", np.array([0.5, 0, -1]), dims="feature")
    w = pm.Normal("w", centre, pm.Data("spread", 1.5), dims="feature")
    pm.Normal("y", features @ w, 0.7, observed=pm.Data("outcome", Y, dims="row"), dims="row")


@CASES.add(
    "deterministic",
    "unsorted order",
    solve=lambda: linear_gaussian(
        {"start": normal(0, 2), "end": normal(1, 3)},
        (lambda start, end: start + (end - start) * X / 2, Y, 0.6),
    ),
)
def deterministics():
    start = pm.Normal("start", 0, 2)
    pm.Deterministic("growth", pm.math.exp(start))
    slope = pm.Deterministic("slope", (pm.Normal("end", 1, 3) - start) / 2)
    pm.Normal("y", pm.Deterministic("fitted", start + slope * X), 0.6, observed=Y)


@CASES.add(
    "nested",
    "several observed",
    solve=lambda: linear_gaussian(
        {"mu": normal(0, 2), "west::mu": normal(0, 1), "east::mu": normal(0, 1)},
        (lambda mu, west, east: mu + west, Y[:2], 0.9),
        (lambda mu, west, east: mu + east, Y[2:], 0.9),
    ),
)
def nested():
    shared = pm.Normal("mu", 0, 2)
    for name, y in [("west", Y[:2]), ("east", Y[2:])]:
        with pm.Model(name):
            pm.Normal("y", shared + pm.Normal("mu"), 0.9, observed=y)


@CASES.add(
    "dims model",
    "coords",
    "data",
    coords={"season": ["winter", "summer"], "city": CITIES},
    solve=lambda: linear_gaussian(
        {"place": normal(0, 2, 3), "climate": normal(1, 1, 2)},
        (lambda place, climate: place + climate[:, None], TABLE, 1.5),
    ),
)
def dims_model():
    table = pmd.Data("table", TABLE, dims=("season", "city"))
    place = pmd.Normal("place", 0, 2, dims="city")
    climate = pmd.Normal("climate", 1, 1, dims="season")
    pmd.Normal("y", place + climate, 1.5, observed=table, dims=("season", "city"))


@CASES.add(
    "zero sum",
    "coords",
    coords={"city": CITIES},
    solve=lambda: linear_gaussian(
        {"overall": normal(0, 3), "effect": GaussianPrior(np.zeros(3), 2 * linalg.helmert(3).T)},
        (lambda overall, effect: overall + effect[CITY], Y, 0.8),
    ),
)
def zero_sum():
    overall = pm.Normal("overall", 0, 3)
    effect = pm.ZeroSumNormal("effect", sigma=2, dims="city")
    pm.Normal("y", overall + effect[CITY], 0.8, observed=Y)


@CASES.add(
    "random walk",
    solve=lambda: linear_gaussian(
        {"path": GaussianPrior(0.3 * np.arange(6), np.tri(6) * [2, 0.5, 0.5, 0.5, 0.5, 0.5])},
        (lambda path: path, Y, 0.7),
    ),
)
def random_walk():
    path = pm.GaussianRandomWalk("path", 0.3, 0.5, init_dist=pm.Normal.dist(0, 2), steps=5)
    pm.Normal("y", path, 0.7, observed=Y)


@CASES.add(
    "scales",
    "unsorted order",
    solve=lambda: linear_gaussian(
        {"tiny": normal(0, 1e-6), "unit": normal(0, 1), "huge": normal(5e7, 1e6)},
        (lambda tiny, unit, huge: FEATURES @ [huge / 1e6 - 50, tiny * 1e6, unit], Y, 0.7),
    ),
)
def unlike_scales():
    tiny = pm.Normal("tiny", 0, 1e-6)
    unit = pm.Normal("unit", 0, 1)
    huge = pm.Normal("huge", 5e7, 1e6)
    pm.Normal("y", huge / 1e6 - 50 + tiny * 1e6 * X + unit * FEATURES[:, 2], 0.7, observed=Y)


@CASES.add(
    "correlation",
    "line",
    solve=lambda: linear_gaussian(
        {"a": normal(0, 50), "b": normal(0, 2)}, (lambda a, b: a + b * (X + 40), Y, 0.5)
    ),
)
def uncentred_line():
    # A feature far from zero gives a correlation of -0.9996.
    a = pm.Normal("a", 0, 50)
    b = pm.Normal("b", 0, 2)
    pm.Normal("y", a + b * (X + 40), 0.5, observed=Y)


@CASES.add(
    "flat",
    can_simulate=False,
    solve=lambda: linear_gaussian(
        {"level": FLAT, "slope": normal(0, 1)}, (lambda level, slope: level + slope * X, Y, 0.7)
    ),
)
def flat_prior():
    level = pm.Flat("level")
    slope = pm.Normal("slope")
    pm.Normal("y", level + slope * X, 0.7, observed=Y)


def solve_potential():
    answer = linear_gaussian(
        {"left": normal(-1, 1), "right": normal(2, 2)},
        (lambda left, right: left, Y[:3], 1),
        (lambda left, right: left - right, 0, 0.5),
    )
    # The Potential weighs the prior as an observation of zero would. Normalising the prior divides
    # by that observation's density, under which left - right is N(-3, 1 + 4 + 1/4).
    return replace(answer, log_evidence=answer.log_evidence - log_normal(0, -3, np.sqrt(5.25)))


@CASES.add("potential", can_simulate=False, solve=solve_potential)
def potential():
    left = pm.Normal("left", -1, 1)
    right = pm.Normal("right", 2, 2)
    pm.Potential("spring_prior", -2 * (left - right) ** 2)
    pm.Normal("y", left, 1, observed=Y[:3])
