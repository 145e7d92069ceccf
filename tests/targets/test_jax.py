"""The density that JAX traces is the one that every other sampler sees."""

import numpy as np
import pymc as pm
import pytest

import bayesgauge as bg


def with_data():
    with pm.Model(coords={"kind": ["b", "a", "c"]}) as model:
        shares, x = pm.Dirichlet("shares", [2, 1, 3], dims="kind"), pm.Data("x", [1.0, 2, 4])
        pm.Normal("y", shares * x, pm.HalfNormal("noise"), observed=[0.1, 0.5, 2])
    return model


@pytest.mark.long
@pytest.mark.parametrize(
    "declare",
    [
        with_data,
        lambda: bg.LinearRegression([1990, 1994, 2001, 2003], [3, 4, 8, 7]),
        lambda: bg.CustomModel(
            lambda x: -x @ x,
            [1, 1, 1],
            gradient=lambda x: -2 * x,
            lower=[0, 0, None],
            upper=[None, 2, 3],
        ),
    ],
)
def test_values_and_gradients_match(declare):
    jax, target = pytest.importorskip("jax"), bg.Target(declare())
    points = target.starting_points(3, random_seed=1)
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(target.jax_log_density)))(points)
    np.testing.assert_allclose(values, target.log_density(points), rtol=1e-8)
    np.testing.assert_allclose(gradients, target.gradient(points), rtol=1e-7)


@pytest.mark.long
def test_an_undefined_point_has_no_density():
    pytest.importorskip("jax")
    with pm.Model() as model:
        pm.Normal("y", 0, pm.Normal("noise", 1), observed=[0.1, 0.5])
    target, negative = bg.Target(model), np.array([-1.0])
    assert target.jax_log_density(negative) == target.log_density(negative) == -np.inf
