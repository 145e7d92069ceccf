"""Testing, where the posterior is, what the three stages assume: one peak, and separate blocks."""

from __future__ import annotations

import numpy as np

from bayesgauge.numerics.gaussians import Gaussians
from bayesgauge.references.edges import require_no_fault_beside_mass
from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.integrand import Points
from bayesgauge.references.multilevel.locations import STRICT, Fits, fit_locations
from bayesgauge.references.multilevel.scales import NEGLIGIBLE_DEPTH, SAME_PEAK, Mode, Modes
from bayesgauge.references.multilevel.structure import Probe
from bayesgauge.references.reasons import Reason
from bayesgauge.targets.density import Density
from bayesgauge_models.core.arguments import listed

_SECONDS_FOR_OTHER_PEAKS = 2.0  # nominal
_STARTS = 8  # from the prior, and as many again that are scattered by these numbers of sds
_SCATTER = np.geomspace(1.5, 30, _STARTS)
# Draws of the blocks at each point, from as wide as the posterior to so wide that a term which
# acts 5 sds out is met by one draw in ten. None goes further than would overflow a likelihood.
_WIDTHS, _FURTHEST = np.geomspace(1, 4, 16), 6.0
_MOST_PROBES = 8
_SAME_MASS = 0.01  # nats between two integrals of one block
_STEP_OF_A_SCALE = 3.0  # as long as any step of a profile

TIED = (
    "The group effects are not independent given the shared parameters: a hard constraint or a "
    "switch ties them together."
)


def hidden_links(blocks: Blocks, points: Points) -> list[Probe]:
    """Return places at which the density does not factor as the structure says.

    That was found near the starting point, where a term may be flat. If it holds, then at a draw
    of all the blocks, each one's terms and quantities are what they are with any set of the
    others put back at their peaks. What no block owns does not change at all.
    """
    structure, rng = blocks.structure, np.random.default_rng(0)
    if not structure.count:
        return []
    probes: list[Probe] = []
    is_near = np.linalg.norm(blocks.rule[0], axis=1) < _FURTHEST
    for row in range(len(points)):
        found = points[[row]].integrate(blocks)
        if (_is_cut_off(found.log_terms[0]) & is_near).any():
            raise Reason(TIED)
        z = _WIDTHS[:, None, None] * rng.standard_normal((len(_WIDTHS), *structure.blocks.shape))
        center, z = found.fits.center[:, None], np.clip(z, -_FURTHEST, _FURTHEST)
        offsets = np.einsum("jab,kjb->kja", found.fits.root[0], z)
        is_kept = rng.random((len(z), structure.count + 1)) < 0.5
        is_kept[:, -1] = True
        all_moved, some_moved = center + offsets, center + offsets * is_kept[:, :-1, None]
        [terms], [quantities] = blocks.evaluate(found.outer, all_moved)
        [terms_again], [quantities_again] = blocks.evaluate(found.outer, some_moved)
        is_owned = is_kept[:, structure.owner_of_quantity]
        differs = (is_kept & ~np.isclose(terms, terms_again, 1e-9, 1e-9)).any(axis=1)
        differs |= (is_owned & ~np.isclose(quantities, quantities_again, 1e-9, 0, True)).any(axis=1)
        differs &= ~_is_cut_off(terms) & ~_is_cut_off(terms_again)
        mirrored = structure.with_effects(found.outer, center - offsets)[differs]
        for each in all_moved, some_moved:
            here = structure.with_effects(found.outer, each)[differs]
            probes += map(Probe, here[:1], (mirrored - here)[:1])
        if len(probes) >= _MOST_PROBES:
            break
    return probes


def _is_cut_off(log_terms: np.ndarray) -> np.ndarray:
    """PyMC rules out all of a variable's terms if the parameters of any one are invalid."""
    return np.isinf(log_terms[:, :-1]).all(axis=1)


def require_no_fault_nearby(blocks: Blocks, modes: Modes, density: Density) -> None:
    """Step each scale and location away from each mode and profile's end, and see if g fails."""
    structure, ends = blocks.structure, [profile[-1:] for profile in modes.profiles]
    fits = Fits.joined([modes.fits, *ends])
    fits = fits[fits.log_mass > modes.fits.log_mass[0] - NEGLIGIBLE_DEPTH]
    of_scales = _STEP_OF_A_SCALE * (structure.scales[:, None] == np.arange(density.size))
    for origin, [root] in zip(fits.positions(structure), fits.locations.root, strict=True):
        of_locations = np.zeros((len(root), density.size))
        in_sds = root / np.linalg.norm(root, axis=1, keepdims=True)
        of_locations[:, structure.locations] = _FURTHEST * in_sds @ root.T
        steps = np.vstack([of_scales, of_locations])
        beside = np.vstack([origin + steps, origin - steps])
        if len(lost := beside[~np.isfinite(blocks.terms.values(beside))]):
            require_no_fault_beside_mass(density, origin, lost)


def require_one_peak(blocks: Blocks, mode: Mode, ends: Fits, density: Density) -> None:
    """Given the scales, climb from far apart, and refuse if other peaks hold any mass.

    ``ends`` are where climbs ended at other scales.
    """
    rng, structure = np.random.default_rng(0), blocks.structure
    peak = fit_locations(blocks, mode.fit.scales, mode.fit, STRICT)  # again, with the final rule
    [at], sds = peak.positions(structure), np.zeros(density.size)
    sds[structure.locations] = np.linalg.norm(peak.locations.root[0, 0], axis=-1)
    sds += structure.with_effects(0 * at[None], np.linalg.norm(peak.blocks.root, axis=-1)[None])[0]
    spreads = _SCATTER[:, None] * sds
    scattered = at + spreads * rng.standard_normal(spreads.shape)
    from_prior = density.prior_positions(_STARTS, np.random.default_rng(0))
    others = rng.permutation(np.vstack([scattered, from_prior]))
    elsewhere = ends[np.isfinite(ends.log_mass) & (ends.distances_from(peak) > SAME_PEAK)]
    deadline = blocks.work.seconds + _SECONDS_FOR_OTHER_PEAKS
    likeliest = np.vstack([-at, elsewhere.positions(structure)])  # -at is the mirror image
    for positions in [likeliest, *np.array_split(others, _STARTS)]:
        scales = np.repeat(peak.scales, len(positions), axis=0)
        found = fit_locations(blocks, scales, Fits.guessed(blocks, positions), max_steps=20)
        found = found[found.is_found & (found.log_mass > peak.log_mass - NEGLIGIBLE_DEPTH)]
        if (found.distances_from(peak) > 1).any():
            raise Reason(
                "Given its scales, the posterior has several separate peaks, and the multilevel "
                "method needs one.",
                leads=np.vstack([at, found.positions(structure)]),
            )
        if members := _with_other_mass(blocks, at, peak.blocks, found.blocks):
            names = listed(density.name_of(index) for index in members)
            raise Reason(
                f"Given the shared parameters, {names} has separate peaks, and the multilevel "
                "method needs one. An outlying group under a heavy-tailed prior can have two.",
                leads=np.vstack([at, found.positions(structure)]),
            )
        if blocks.work.seconds > deadline:
            return


def _with_other_mass(
    blocks: Blocks, at: np.ndarray, usual: Gaussians, others: Gaussians
) -> list[int]:
    """Return the effects that end up far from their ``usual`` place, with another integral there.

    The finest rule is used, since a fit that merely stopped in a long tail is no second peak.
    """
    shift = np.linalg.solve(usual.root, (others.center - usual.center)[..., None])
    is_far = (np.abs(shift) > SAME_PEAK).any(axis=(2, 3))
    if not (rows := is_far.any(axis=1)).any():
        return []
    starts = Gaussians.joined([usual, others[rows]])
    found = blocks.finest.integrate(np.tile(at, (len(starts), 1)), starts)
    # Mirror images have the same integral, and only their means tell them apart.
    means = np.einsum("pnj,pnja->pja", found.weights[..., :-1], found.effects)
    moved = np.abs(np.linalg.solve(usual.root, (means[1:] - means[0])[..., None])).max(axis=(2, 3))
    is_same = (abs(found.log_mass[1:, None] - found.log_mass[0]) <= _SAME_MASS) & (moved < 1)
    members = blocks.structure.blocks[(is_far[rows] & ~is_same).any(axis=0)]
    return members[members >= 0].tolist()
