"""The gap between two log densities of the same variables, where either has its mass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesgauge.methods.metropolis import run_metropolis
from bayesgauge.methods.nuts import run_nuts
from bayesgauge.methods.runs import Run
from bayesgauge.targets.adapters import density_for_references
from bayesgauge.targets.density import Density
from bayesgauge.targets.own_scales import OwnScales
from bayesgauge_models.core.layout import INDEPENDENT_CHAINS
from bayesgauge_models.core.snapshot import Snapshot

_MOST_DRAWS, _FEWEST_DRAWS, _VALUES = 100, 10, 10_000  # for each chain
_TUNE = 200
_STRETCHES = (1, 2, 4)  # of the draws about their median
# How far under the bulk's log density to look, in nats. Further out, two right formulas round
# differently, as log(1 - sigmoid(z)) and -softplus(z) do.
_DEPTH, _DEPTH_A_PARAMETER = 20.0, 2.0
_NEGLIGIBLE, _NEGLIGIBLE_A_NAT = 1e-4, 1e-5  # in the bulk, and for each nat under it
_FEWEST_TELLING = 3  # points, since the error at each is only estimated
_POINTS_TO_BLAME, _POINTS_TO_DERIVE = 32, 400
_SINGLE_PRECISION, _ROUNDED_ZERO = 2e-7, 1e-13

type Places = tuple[np.ndarray, np.ndarray]  # in b, of a's parameters and of a variable's elements


@dataclass(frozen=True)
class Gap:
    is_constant: bool
    constant: float  # b less a
    variables: list[str]  # that it depends on
    wider_supports: list[tuple[str, str]]  # ("a", "b") if a has a density where b has none
    points: np.ndarray  # parameters of a at which both have a density


def compare_densities(a: Snapshot, b: Snapshot, places: np.ndarray) -> Gap:
    """``places`` says where each parameter of a is among those of b."""
    densities = density_for_references(a), density_for_references(b)
    (of_a, depth_in_a), (of_b, depth_in_b) = map(_bulk_and_tails, densities)
    theta, depth = np.vstack([of_a, of_b[:, places]]), np.append(depth_in_a, depth_in_b)
    first, second = map(OwnScales, densities)

    def gaps_at(points: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return b less a, which is NaN where neither has a density, and what rounding may add."""
        (ours, error), (theirs, other_error) = first(points), second(points[:, np.argsort(places)])
        with np.errstate(invalid="ignore"):
            return theirs - ours, _NEGLIGIBLE + _NEGLIGIBLE_A_NAT * depth + error + other_error

    gaps, room = gaps_at(theta, depth)
    is_shared = np.isfinite(gaps)
    constant = float(np.median(gaps[is_shared])) if is_shared.any() else 0.0
    is_telling = abs(gaps - constant) > room
    if is_shared.any() and is_telling.sum() < _FEWEST_TELLING:
        return Gap(True, constant, [], [], theta[is_shared])

    # The gap depends on a variable if it changes when only that one is taken from another point.
    rng, variables = np.random.default_rng(0), []
    telling = rng.choice(np.flatnonzero(is_telling | np.isnan(gaps)), _POINTS_TO_BLAME)
    others = rng.choice(len(theta), _POINTS_TO_BLAME)
    for name, columns in a.layout.columns.items():
        mixed = theta[telling]
        mixed[:, columns] = theta[others, columns]
        moved, own_room = gaps_at(mixed, depth[telling] + depth[others])
        with np.errstate(invalid="ignore"):
            has_changed = abs(moved - gaps[telling]) > own_room + room[telling]
        if has_changed.sum() >= _FEWEST_TELLING:
            variables.append(name)
    sides = {("a", "b"): -np.inf, ("b", "a"): np.inf}
    wider_supports = [pair for pair, gap in sides.items() if gap in gaps]
    return Gap(False, np.nan, variables, wider_supports, theta[is_shared])


def compare_derived(
    a: Snapshot, b: Snapshot, names: tuple[str, str], theta: np.ndarray, places: Places
) -> bool | None:
    """Whether a derived variable of each is one function of the parameters. None if unknown."""
    theta, (of_parameters, of_elements) = theta[:: 1 + len(theta) // _POINTS_TO_DERIVE], places
    with np.errstate(all="ignore"):
        try:
            ours = a.derived.values(a.unconstrain(theta), names[:1])
            theirs = b.derived.values(b.unconstrain(theta[:, np.argsort(of_parameters)]), names[1:])
        except ValueError:  # it draws random numbers after all
            return None
        theirs = theirs[:, of_elements]
        # The spread is a median, since a tail can hold huge values.
        finite = np.where(np.isfinite(ours), ours, 0.0)
        spread = np.median(abs(finite - np.median(finite, axis=0)), axis=0)
        room = _NEGLIGIBLE * spread + _SINGLE_PRECISION * abs(finite) + _ROUNDED_ZERO
        if (abs(theirs - ours) > room).any(axis=1).sum() >= _FEWEST_TELLING:
            return False
    is_known = ~np.isnan(ours) & ~np.isnan(theirs)
    is_one_sided = (np.isnan(ours) != np.isnan(theirs)).any(axis=1)
    return True if is_known.any() and is_one_sided.sum() < _FEWEST_TELLING else None


def _bulk_and_tails(density: Density) -> tuple[np.ndarray, np.ndarray]:
    """Return points, and how far under the bulk each is. A short run will do, right or not."""
    draws = int(np.clip(_VALUES // density.size, _FEWEST_DRAWS, _MOST_DRAWS))
    run = Run.of(density, draws, INDEPENDENT_CHAINS, random_seed=0)
    tree = (
        run_nuts(density, run, _TUNE) if density.gradient_code() else run_metropolis(density, run)
    )
    drawn = density.model.layout.flatten(tree["posterior"].to_dataset())
    with np.errstate(all="ignore"):
        bulk = density.to_positions(np.vstack([*drawn]))
        bulk = bulk[np.isfinite(bulk).all(axis=1)]
        center = np.median(bulk, axis=0)
        positions = np.vstack([center + stretch * (bulk - center) for stretch in _STRETCHES])
        values = density.values(positions)
        depth = np.maximum(np.median(values[: len(bulk)]) - values, 0)
        kept = depth < _DEPTH + _DEPTH_A_PARAMETER * density.size
        return density.to_parameters(positions[kept]), depth[kept]
