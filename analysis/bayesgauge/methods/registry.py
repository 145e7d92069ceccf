"""Methods by name, and users' functions, behind one way of running them."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import FrameType

import xarray as xr

from bayesgauge.draws import DrawsLike, read_draws
from bayesgauge.methods import peers
from bayesgauge.methods.laplace import laplace, run_laplace
from bayesgauge.methods.metropolis import metropolis, run_metropolis
from bayesgauge.methods.nuts import nuts, run_nuts
from bayesgauge.methods.runs import Run
from bayesgauge.support.threads import MUTED
from bayesgauge.targets.target import Target
from bayesgauge_models.core.arguments import listed, one_of

# A name, or a function (target, *, draws, chains, random_seed) -> draws.
type MethodLike = str | Callable[..., DrawsLike]
type Methods = MethodLike | Iterable[MethodLike] | Mapping[str, MethodLike]


@dataclass(frozen=True)
class Method:
    name: str
    sample: Callable[[Target, Run], xr.DataTree]
    draws: int = 2500  # for each chain, in a run of ordinary length
    function: Callable[..., DrawsLike] | None = None  # the user's, unless it is built in

    @property
    def is_built_in(self) -> bool:
        return self.function is None

    def __call__(self, target: Target, run: Run) -> xr.DataTree:
        with _interrupts_surface():
            return self.sample(target, run)


def _ours(function: Callable[..., xr.DataTree], target: Target, run: Run) -> xr.DataTree:
    return function(target.density, run)


def _plain(function: Callable[..., DrawsLike], target: Target, run: Run) -> xr.DataTree:
    target.density_calls = target.gradient_calls = 0
    drawn = function(target, draws=run.draws, chains=run.chains, random_seed=run.seed)
    tree = read_draws(drawn, target.density.model.layout).tree.copy()
    if "posterior" in tree.children and target.density_calls + target.gradient_calls:
        counts = {"density_calls": target.density_calls, "gradient_calls": target.gradient_calls}
        tree["posterior"].attrs.update(counts)
    return tree


def _peer(function: Callable[..., xr.DataTree], target: Target, run: Run) -> xr.DataTree:
    """The check reports what is wrong with a run, so the sampler's own remarks are muted."""
    with MUTED:
        return _plain(function, target, run)


METHODS = {
    method.name: method
    for method in (
        Method("nuts", partial(_ours, run_nuts)),
        Method("metropolis", partial(_ours, run_metropolis), draws=10_000),
        Method("laplace", partial(_ours, run_laplace), draws=10_000),
        Method("pymc_sample", partial(_peer, peers.pymc_sample)),
        Method("pymc_nuts", partial(_peer, peers.pymc_nuts)),
        Method("pymc_metropolis", partial(_peer, peers.pymc_metropolis)),
        Method("pymc_demetropolisz", partial(_peer, peers.pymc_demetropolisz)),
        Method("pymc_smc", partial(_peer, peers.pymc_smc)),
        Method("pymc_advi", partial(_peer, peers.pymc_advi)),
        Method("pathfinder", partial(_peer, peers.pathfinder)),
        Method("extras_laplace", partial(_peer, peers.extras_laplace)),
        Method("nutpie", partial(_peer, peers.nutpie_diagonal)),
        Method("nutpie_low_rank", partial(_peer, peers.nutpie_low_rank)),
        Method("emcee", partial(_peer, peers.emcee_ensemble)),
        Method("numpyro", partial(_peer, peers.numpyro_nuts)),
    )
}

# pm.find_MAP compiles on every call, so many small fits go straight to Newton's method.
LAPLACE_BY_NEWTON = Method("laplace", partial(_ours, partial(run_laplace, use_find_map=False)))


def resolve_methods(methods: Methods) -> dict[str, Method]:
    """Accept a name or a function, a sequence of them, or a mapping from labels to them."""
    if isinstance(methods, Mapping):
        resolved = {str(label): _resolve(method) for label, method in methods.items()}
    else:
        several = [methods] if isinstance(methods, str) or callable(methods) else methods
        found = [_resolve(method) for method in several]
        resolved = {method.name: method for method in found}
        if len(resolved) < len(found):
            raise ValueError(
                f"Two methods share a name in {listed(method.name for method in found)}. "
                "Pass a dict that gives each its own."
            )
    if not resolved:
        raise ValueError("methods is empty. Name at least one.")
    return resolved


def _resolve(method: MethodLike) -> Method:
    for ours in (nuts, metropolis, laplace):
        if method is ours:
            return METHODS[ours.__name__]
    if callable(method):
        named = method.func if isinstance(method, partial) else method
        name = getattr(named, "__name__", type(named).__name__)
        return Method(name, partial(_plain, method), function=method)
    return METHODS[one_of("method", method, METHODS)]


@contextmanager
def _interrupts_surface() -> Iterator[None]:
    """Raise Ctrl-C again if the method swallowed it, as PyMC does to return a cut-off run."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    interrupts = []

    def note(number: int, frame: FrameType | None) -> None:
        interrupts.append(number)
        previous(number, frame)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if interrupts:
            raise KeyboardInterrupt
