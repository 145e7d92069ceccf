"""A NumPyro model function and its arguments.

JAX works in float32 unless told otherwise. So each call here switches float64 on for its own
thread and duration, and the user's settings stay as they are.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesgauge.support.extras import require_extra
from bayesgauge.targets.density import HasOwnDensity
from bayesgauge.targets.plain_density import PlainDensity
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.batches import batch_size, map_rows
from bayesgauge_models.core.capabilities import HasPrior
from bayesgauge_models.core.derived import Derived
from bayesgauge_models.core.layout import Layout, Variable

if TYPE_CHECKING:
    from jax import Array

type Site = dict[str, Any]  # an entry of NumPyro's trace

_MOST_POINTS_AT_ONCE = 256
_ONE_TRACE_AT_A_TIME = threading.RLock()
# NumPyro clips the logistic function, by which it maps onto an interval or a simplex. Past these
# logits its density is that of another point, so there we have none.
_LEAST_LOGIT, _MOST_LOGIT = -700.0, 36.0


class NumPyroModel(HasOwnDensity, HasPrior):
    """A NumPyro model, with the arguments that ``MCMC.run`` would pass to it.

    ``var_names`` may ask for its deterministic sites.

    >>> import numpyro, numpyro.distributions as dist
    >>> def rate(shape):
    ...     numpyro.sample("rate", dist.Gamma(shape, 1))
    >>> bg.reference(bg.NumPyroModel(rate, 3.0)).mean.round(4)
    array([3.])
    """

    gradient_source = "automatic"

    def __init__(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
        require_extra("numpyro", "numpyro")
        import jax
        from numpyro.distributions import ImproperUniform, MaskedDistribution, Unit
        from numpyro.infer import init_to_uniform, util

        if not callable(function):
            raise ValueError(f"function must be a NumPyro model function; got {function!r}.")
        self.function, self._arguments = function, jax.tree.map(_in_float64, (args, kwargs))
        self._bound = partial(function, *self._arguments[0], **self._arguments[1])
        with _tracing_in_float64():
            sites = _trace(self._bound)
            latent = [s for s in sites if s["type"] == "sample" and not s["is_observed"]]
            _require_continuous(latent, sites)
            try:
                strategy = partial(init_to_uniform, radius=0.5)
                found = util.initialize_model(
                    jax.random.key(0), self._bound, init_strategy=strategy
                )
            except RuntimeError as error:
                raise ValueError(f"The NumPyro model has no density to start at: {error}") from None
        start = {site["name"]: np.asarray(found.param_info.z[site["name"]]) for site in latent}
        self._start = np.concatenate([values.ravel() for values in start.values()])
        self._free = Layout(tuple(Variable.unlabelled(name, z.shape) for name, z in start.items()))
        self._layout = _layout(latent)
        self._derived = _layout([site for site in sites if site["type"] == "deterministic"])
        self._bounded = [s["name"] for s in latent if not _is_unbounded(s)]
        is_logit = [_has_logits(site) for site in latent]
        self._is_logit = np.repeat(is_logit, [values.size for values in start.values()])
        observed = [site for site in sites if site.get("is_observed")]
        self.data_size = sum(np.size(site["value"]) for site in observed)
        self._factors = [site["name"] for site in observed if isinstance(site["fn"], Unit)]
        self.has_proper_prior = not any(_is_built_on(s, ImproperUniform) for s in latent)
        self._reweighted = [
            s["name"]
            for s in latent
            if s["scale"] is not None or _is_built_on(s, MaskedDistribution)
        ]
        self._compiled: dict[object, Callable[[np.ndarray], Array]] = {}

    def __reduce__(self) -> tuple[Callable[..., NumPyroModel], tuple[object, ...]]:
        args, kwargs = self._arguments
        return partial(NumPyroModel, **kwargs), (self.function, *args)

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"NumPyro model: the function {name}, of {listed(self.layout.columns)}"

    def describe(self) -> list[str]:
        return [f"{self}."]

    @property
    def layout(self) -> Layout:
        return self._layout

    def density(self, derived: tuple[str, ...] = ()) -> NumPyroDensity:
        return NumPyroDensity(self, derived)

    def traceable_log_density(self, position: Array) -> Array:
        import jax.numpy as jnp
        from numpyro.infer.util import potential_energy

        energy = potential_energy(self._bound, (), {}, _split(position, self._free))
        return -jnp.where(self._is_clipped(position).any(), jnp.inf, energy)

    def _is_clipped[T: (np.ndarray, Array)](self, position: T) -> T:
        return ((position < _LEAST_LOGIT) | (position > _MOST_LOGIT)) & self._is_logit

    def unconstrained_log_density(self, unconstrained: np.ndarray) -> np.ndarray:
        return self._map("value", self.traceable_log_density, unconstrained)[..., 0]

    def unconstrained_gradient(self, unconstrained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        import jax

        both = self._map("gradient", jax.value_and_grad(self.traceable_log_density), unconstrained)
        return both[:, 0], both[:, 1:]

    @cached_property
    def unconstrained_names(self) -> list[str]:
        renamed = (
            Variable.unlabelled(v.name + "_free__" * (v.name in self._bounded), v.shape)
            for v in self._free.variables
        )
        return Layout(tuple(renamed)).names

    def constrain(self, unconstrained: np.ndarray) -> np.ndarray:
        return self.sites(unconstrained, tuple(self.layout.columns))

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        from numpyro.infer.util import unconstrain_fn

        def free(point: Array) -> list[Array]:
            found = unconstrain_fn(self._bound, (), {}, _split(point, self.layout))
            return [found[name] for name in self.layout.columns]

        positions = self._map("unconstrain", free, theta)
        return np.where(self._is_clipped(positions), np.copysign(np.inf, positions), positions)

    def log_jacobian(self, unconstrained: np.ndarray) -> np.ndarray:
        from numpyro.infer.util import log_density

        def on_own_scales(point: Array) -> Array:
            return log_density(self._bound, (), {}, _split(point, self.layout))[0]

        without = self._map("own scales", on_own_scales, self.constrain(unconstrained))[:, 0]
        return self.unconstrained_log_density(unconstrained) - without

    def prior_center(self) -> np.ndarray:
        return self._start

    @property
    def derived(self) -> Derived:
        return _Deterministic(self._derived, self)

    def sites(self, unconstrained: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        """Map (..., size) to the elements of these latent or deterministic sites."""
        from numpyro.infer.util import constrain_fn

        def named(position: Array) -> list[Array]:
            free = _split(position, self._free)
            found = constrain_fn(self._bound, (), {}, free, return_deterministic=True)
            return [position[:0], *(found[name] for name in names)]

        return self._map(names, named, unconstrained)

    @property
    def log_prior_mass(self) -> float:
        return np.nan if self._reweighted else super().log_prior_mass

    def prior_alone(self) -> NumPyroModel:
        raise ValueError(f"The prior of {listed(self._reweighted)} is scaled or masked.")

    @property
    def evidence_notes(self) -> tuple[str, ...]:
        note = f"The evidence takes {listed(self._factors)} for a likelihood, constants included."
        return (note,) if self._factors else ()

    def _map(
        self, key: object, function: Callable[[Array], object], points: np.ndarray
    ) -> np.ndarray:
        """Apply a function of one point to (..., size), and join its outputs into one vector.

        JAX compiles for each shape, so points go singly or in batches of one length.
        """
        import jax
        import jax.numpy as jnp

        def flat(point: Array) -> Array:
            return jnp.concatenate([jnp.ravel(x) for x in jax.tree.leaves(function(point))])

        def run(rows: np.ndarray) -> Array:
            if (key, len(rows)) not in self._compiled:
                with _tracing_in_float64():
                    self._compiled[key, len(rows)] = jax.jit(jax.vmap(flat)).lower(rows).compile()
            return self._compiled[key, len(rows)](rows)

        length = min(batch_size(self.data_size + self.layout.size), _MOST_POINTS_AT_ONCE)

        def by_rows(rows: np.ndarray) -> np.ndarray:
            if len(rows) == 1:
                return np.array(run(rows))
            padded = np.resize(rows, (max(1, -(-len(rows) // length)), length, rows.shape[1]))
            return np.vstack([run(batch) for batch in padded])[: len(rows)]

        with jax.enable_x64(True):
            return map_rows(by_rows, np.asarray(points, dtype=float))


class _Deterministic(Derived):
    def __init__(self, layout: Layout, model: NumPyroModel) -> None:
        self._layout, self._model = layout, model

    @property
    def layout(self) -> Layout:
        return self._layout

    def values(self, unconstrained: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        return self._model.sites(unconstrained, names)


class NumPyroDensity(PlainDensity):
    model: NumPyroModel
    is_faster_in_batches = True

    @property
    def data_size(self) -> int:
        return self.model.data_size

    def in_jax(self) -> Callable[..., Any]:
        return self.model.traceable_log_density


@contextmanager
def _tracing_in_float64() -> Iterator[None]:
    """While a trace is cached, JAX keeps the precision that it gave to each NumPy array in it.

    The model may close over arrays that the user's own fits, in float32, use before or after.
    """
    import jax

    with _ONE_TRACE_AT_A_TIME, jax.enable_x64(True):
        jax.clear_caches()
        try:
            yield
        finally:
            jax.clear_caches()


def _in_float64(given: object) -> object:
    """A copy of an array, so that a later change to the user's own does not reach the model.

    NumPy's arrays stay NumPy's, since the model may use them where JAX's would be traced.
    """
    import jax

    if not isinstance(given, np.ndarray | jax.Array) or given.dtype.kind not in "fiub":
        return given
    with jax.enable_x64(True):
        return given.astype(float if given.dtype.kind == "f" else given.dtype, copy=True)


def _trace(model: Callable[[], object]) -> list[Site]:
    from numpyro import handlers
    from numpyro.infer import init_to_uniform

    seeded = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_uniform)
    try:
        return list(handlers.trace(seeded).get_trace().values())
    except Exception as error:
        raise ValueError(f"The NumPyro model raised {type(error).__name__}: {error}") from error


def _require_continuous(latent: list[Site], sites: list[Site]) -> None:
    if not latent:
        raise ValueError("The NumPyro model has no latent sample site, so it has no posterior.")
    if discrete := [site["name"] for site in latent if site["fn"].support.is_discrete]:
        raise ValueError(
            f"{listed(discrete)} is discrete. If it is data, pass its values. If not, sum it out "
            "of the model, as dist.MixtureSameFamily does."
        )
    plates = [site for site in sites if site["type"] == "plate"]
    if sampled := [site["name"] for site in plates if len(site["value"]) < site["args"][0]]:
        raise ValueError(
            f"The plate {listed(sampled)} is subsampled, so the log density is random. Declare "
            "it on the whole data."
        )


def _is_built_on(site: Site, kind: type) -> bool:
    """Whether its distribution is of that kind, under any expanding, masking or transforming."""
    distribution = site["fn"]
    while distribution is not None and not isinstance(distribution, kind):
        distribution = getattr(distribution, "base_dist", None)
    return distribution is not None


def _is_unbounded(site: Site) -> bool:
    from numpyro.distributions import constraints

    return _support(site) is constraints.real


def _has_logits(site: Site) -> bool:
    from numpyro.distributions import constraints

    return isinstance(_support(site), constraints.interval | type(constraints.simplex))


def _support(site: Site) -> object:
    return getattr(site["fn"].support, "base_constraint", site["fn"].support)


def _layout(sites: list[Site]) -> Layout:
    return Layout(tuple(Variable.unlabelled(s["name"], np.shape(s["value"])) for s in sites))


def _split(flat: Array, layout: Layout) -> dict[str, Array]:
    return dict(zip(layout.columns, layout.split(flat), strict=True))
