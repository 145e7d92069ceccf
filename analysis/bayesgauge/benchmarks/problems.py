"""Named problems with true answers. Each is named for what it tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from bayesgauge._models import (
    BetaBinomial,
    InverseGamma,
    LinearRegression,
    LogisticRegression,
    PolynomialRegression,
    example_data,
)
from bayesgauge.references.reference import Reference
from bayesgauge.references.supplied import from_transform
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import one_of
from bayesgauge_models.core.snapshot import Snapshot

type ProblemLike = str | AnyModel | tuple[AnyModel, Reference]
type Problems = (
    ProblemLike | Sequence[ProblemLike] | Mapping[str, ProblemLike] | PathLike[str] | None
)


@dataclass(frozen=True)
class Problem:
    """``reference`` is given where ``bg.reference`` would refuse."""

    model: Snapshot
    reference: Reference | None
    description: str | None


def benchmark_problems() -> pd.Series:
    """Return what each named problem of ``bg.benchmark`` is.

    >>> bg.benchmark_problems()["bounded"]
    'A coin with 1 head in 12 tosses, whose posterior presses on p = 0.'
    """
    return pd.Series({name: build.__doc__ for name, build in _PROBLEMS.items()}, name="problem")


def resolve_problems(problems: Problems) -> dict[str, Problem]:
    """Accept a folder, names, models, or a mapping from labels to those or (model, reference)."""
    if problems is None:
        problems = list(_PROBLEMS)
    if isinstance(problems, PathLike) or (
        isinstance(problems, str) and problems not in _PROBLEMS and Path(problems).is_dir()
    ):
        problems = stan_programs(Path(problems))
    if not isinstance(problems, Mapping):
        items = list(problems) if isinstance(problems, list | tuple | pd.Index) else [problems]
        problems = {p if isinstance(p, str) else f"problem {n}": p for n, p in enumerate(items, 1)}
    if not problems:
        raise ValueError("problems is empty. Name at least one.")
    resolved = {}
    for label, problem in problems.items():
        description = None
        if isinstance(problem, str):
            build = _PROBLEMS[one_of("problem", problem, _PROBLEMS)]
            problem, description = build(), build.__doc__
        model, reference = problem if isinstance(problem, tuple) else (problem, None)
        resolved[str(label)] = Problem(snapshot(model), reference, description)
    return resolved


def stan_programs(folder: Path) -> dict[str, Snapshot]:
    """Each NAME.stan is a problem, with any data in NAME.json or NAME.data.json."""
    from bayesgauge.targets.frontends.stan_model import StanModel

    if not (paths := sorted(folder.glob("*.stan"))):
        raise ValueError(f"{folder} is not a folder with a .stan file in it.")
    models: dict[str, Snapshot] = {}
    for path in paths:
        data = filter(Path.is_file, map(path.with_suffix, (".json", ".data.json")))
        try:
            models[path.stem] = StanModel(path, next(data, None))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    return models


def _classes(
    rows: int, features: int, strength: float, prior_var: float, intercept: bool = True
) -> LogisticRegression:
    rng = np.random.default_rng([rows, features])
    X = rng.standard_normal((rows, features))
    z = X @ np.full(features, strength / np.sqrt(features))
    y = rng.random(rows) < special.expit(z)
    return LogisticRegression(X, y, prior_var=prior_var, intercept=intercept)


def _gaussian() -> ProblemLike:
    """Linear regression with known noise and 3 weights. Every method should pass."""
    cars = example_data("cars").dropna()
    X = cars[["weight_lb", "year"]]
    return LinearRegression((X - X.mean()) / X.std(), cars["mpg"], noise_var=12.0)


def _raw_units() -> ProblemLike:
    """The sex of penguins from bill depth in mm and mass in g: weights of very different sizes."""
    penguins = example_data("penguins").dropna()
    return LogisticRegression.from_frame(penguins, "sex", ["bill_depth_mm", "body_mass_g"])


def _skew() -> ProblemLike:
    """Logistic regression with 2 weights on 20 separable rows; the mean is far from the peak."""
    return _classes(20, 2, strength=1e3, prior_var=10.0, intercept=False)


def _separation() -> ProblemLike:
    """Separable classes under a wide prior, whose posterior is a wedge with steep walls."""
    return _classes(30, 2, strength=1e3, prior_var=1e4)


def _ill_conditioning() -> ProblemLike:
    """A degree-5 polynomial in raw horsepower, whose weights are almost perfectly correlated."""
    cars = example_data("cars").dropna()
    return PolynomialRegression(cars["horsepower"], cars["mpg"], 5, noise_var=19.0, prior_var=1e4)


def _many_rows() -> ProblemLike:
    """Logistic regression with 4 weights on 10,000 rows."""
    return _classes(10_000, 3, strength=1.5, prior_var=9.0)


def _many_weights() -> ProblemLike:
    """Logistic regression with 40 weights on 400 rows."""
    return _classes(400, 39, strength=1.5, prior_var=1.0)


def _unknown_noise() -> ProblemLike:
    """A line through 15 points, with the noise variance unknown."""
    cars = example_data("cars").dropna()[::27]
    return LinearRegression(cars["weight_lb"] / 1000 - 3, cars["mpg"])


def _heavy_tails() -> ProblemLike:
    """A conjugate regression on 6 points, whose weights are Student-t with 10 degrees."""
    x = np.linspace(-1, 1, 6)
    noise = InverseGamma(2.0, 1.0)
    return LinearRegression(x, x + np.cos(7 * x), noise_var=noise, relative_prior_var=10.0)


def _bounded() -> ProblemLike:
    """A coin with 1 head in 12 tosses, whose posterior presses on p = 0."""
    return BetaBinomial(1, 12)


def _funnel() -> ProblemLike:
    """Neal's funnel in 5 dimensions: the scale of x ranges over orders of magnitude."""
    import pymc as pm

    with pm.Model() as model:
        v = pm.Normal("v", 0, 3)
        pm.Normal("x", 0, pm.math.exp(v / 2), shape=4)
    truth = from_transform(
        lambda z: np.hstack([3 * z[:, :1], np.exp(1.5 * z[:, :1]) * z[:, 1:]]),
        mean={"v": 0.0, "x": np.zeros(4)},
        variance=np.array([9.0, *[np.exp(4.5)] * 4]),
        # The fourth moment of x is finite, but no feasible number of draws would estimate it.
        tail_index=np.array([np.inf, *[3.0] * 4]),
    )
    return model, Reference.of(truth)


def _banana() -> ProblemLike:
    """Two parameters on a thin parabola, which no one covariance fits."""
    import pymc as pm

    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x") ** 2, 0.3)
    truth = from_transform(
        lambda z: np.column_stack([z[:, 0], z[:, 0] ** 2 + 0.3 * z[:, 1]]),
        mean={"x": 0.0, "y": 1.0},
        variance=np.array([1.0, 2.09]),
        tail_index=np.full(2, np.inf),
    )
    return model, Reference.of(truth)


def _two_modes() -> ProblemLike:
    """Two peaks, 12 sds apart, that hold 30% and 70% of the mass."""
    import pymc as pm

    with pm.Model() as model:
        pm.NormalMixture("x", w=[0.3, 0.7], mu=[-6.0, 6.0], sigma=1.0)
    return model


def _schools(is_centred: bool) -> ProblemLike:
    """The effects of coaching in eight schools, and their standard errors (Rubin 1981)."""
    import pymc as pm

    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if is_centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            theta = mu + tau * pm.Normal("offset", dims="school")
        errors = [15, 10, 16, 11, 9, 11, 10, 18]
        pm.Normal("y", theta, errors, observed=[28, 8, -3, 7, -1, 1, 18, 12], dims="school")
    return model


def _centred_schools() -> ProblemLike:
    """Rubin's eight schools, centred: a funnel whose neck holds much of the posterior."""
    return _schools(is_centred=True)


def _non_centred_schools() -> ProblemLike:
    """The same posterior, with each effect written as an offset in sds."""
    return _schools(is_centred=False)


def _many_groups() -> ProblemLike:
    """Logistic regression with an intercept for each of 100 groups of 6 rows, non-centred."""
    import pymc as pm

    rng, group = np.random.default_rng(0), np.repeat(np.arange(100), 6)
    x = rng.standard_normal(len(group))
    y = rng.random(len(x)) < special.expit(x - 0.5 + rng.standard_normal(100)[group])
    with pm.Model() as model:
        w, sd = pm.Normal("w", 0, 2.5, shape=2), pm.HalfNormal("sd", 2.5)
        effects = sd * pm.Normal("offset", shape=100)
        pm.Bernoulli("y", logit_p=w[0] + w[1] * x + effects[group], observed=y)
    return model


_PROBLEMS: dict[str, Callable[[], ProblemLike]] = {
    build.__name__.lstrip("_"): build
    for build in (
        *(_gaussian, _raw_units, _skew, _separation, _ill_conditioning, _many_rows, _many_weights),
        *(_unknown_noise, _heavy_tails, _bounded, _funnel, _banana, _two_modes),
        *(_centred_schools, _non_centred_schools, _many_groups),
    )
}
