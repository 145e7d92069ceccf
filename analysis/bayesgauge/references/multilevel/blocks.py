"""The innermost stage: each block of group effects, given the scales and the locations.

The blocks are then independent, so one evaluation of the terms serves one node of all of them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesgauge.numerics.gaussians import Gaussians, by_differences, fit_peaks
from bayesgauge.numerics.integrand import NANOSECONDS_A_CELL
from bayesgauge.numerics.proposal import Proposal, independence_metropolis
from bayesgauge.numerics.quadrature import Rule, gaussian_rule, sinh_rule
from bayesgauge.references.multilevel.structure import Structure
from bayesgauge.references.multilevel.work import Work
from bayesgauge_models.components.prior import LOG_2PI
from bayesgauge_models.core.batches import batch_size

if TYPE_CHECKING:
    from bayesgauge.targets.terms import Terms

# For blocks of one, two and three dimensions: Gauss-Hermite orders, then the step and reach of
# sinh-spaced rules. The first order of all is exact for a Gaussian.
_ORDERS = {1: (2, 3, 5, 7, 10, 14, 19, 25, 32), 2: (2, 3, 4, 5, 7, 9, 12), 3: (2, 3, 4, 5, 7, 9)}
_SINH_RULES = {
    1: ((0.7, 12), (0.5, 16), (0.4, 25), (0.3, 50), (0.2, 150), (0.12, 500), (0.06, 2000)),
    2: ((0.7, 12), (0.55, 20), (0.42, 40), (0.3, 100)),
    3: ((0.7, 10), (0.55, 16)),
}
_ORDERS_TO_BEGIN_WITH = {1: 10, 2: 4, 3: 3}  # good enough to find the outer peaks by
FIRST_WIDTH = 0.1  # of a parameter's unit
_CLOSE_ENOUGH = 0.4  # sds from a block's peak, before the last Newton step
_COST_OF_A_COORDINATE, _COST_OF_A_GRADIENT = 30, 2.5  # nanoseconds in NumPy; evaluations
_METROPOLIS_STEPS, _TAIL_WEIGHT = 6, 0.3  # so that few draws are left on a node
_AS_GOOD_AS_GAUSSIAN = 1e-4  # nats, between a block's density and its fit


def block_rules(structure: Structure) -> list[Rule]:
    """Return the rules to choose from, cheapest first."""
    size = structure.block_size
    rules = [gaussian_rule(size, order) for order in _ORDERS[size]]
    rules += [sinh_rule(size, step, reach) for step, reach in _SINH_RULES[size]]
    return sorted(rules, key=lambda rule: len(rule[0]))


@dataclass(frozen=True, eq=False)
class BlockIntegrals:
    """Each block's posterior as weights on the nodes of a rule, at each of some points.

    The last of the ``count + 1`` columns stands for what no block moves.
    """

    outer: np.ndarray
    log_mass: np.ndarray  # (points,)
    fits: Gaussians
    effects: np.ndarray  # (points, nodes, count, block_size)
    log_terms: np.ndarray  # (points, nodes, count + 1), like ``weights``
    weights: np.ndarray
    quantities: np.ndarray  # (points, nodes, quantities)


@dataclass(frozen=True, eq=False)
class Blocks:
    """``outer`` is always positions (points, size), of which the blocks' entries are ignored."""

    terms: Terms
    structure: Structure
    work: Work
    rule: Rule
    power_of_priors: float = 1.0  # of the locations; a search weakens them

    @classmethod
    def roughly(cls, terms: Terms, structure: Structure, work: Work, start: np.ndarray) -> Blocks:
        """With a rule that will do for finding peaks: the least, if the blocks look Gaussian."""
        size = structure.block_size
        least, usual = (
            cls(terms, structure, work, gaussian_rule(size, order))
            for order in (2 if structure.count else 1, _ORDERS_TO_BEGIN_WITH[size])
        )
        guess = least.guessed(start[None])
        first, second = (each.integrate(start[None], guess).log_mass for each in (least, usual))
        return least if np.allclose(first, second, rtol=1e-12, atol=1e-6) else usual

    def guessed(self, positions: np.ndarray) -> Gaussians:
        """Fits from which to start, narrow enough for differences to be safe."""
        index, is_real = self.structure.blocks, self.structure.blocks >= 0
        units = np.where(is_real, self.structure.units[index], 1.0)
        return Gaussians.about(positions[:, index] * is_real, FIRST_WIDTH * units)

    @property
    def finest(self) -> Blocks:
        return replace(self, rule=block_rules(self.structure)[-1]) if self.structure.count else self

    @property
    def evaluation_cost(self) -> float:
        coordinates = self.structure.size + self.terms.quantities + len(self.structure.pairs[0])
        return self.terms.cost + _COST_OF_A_COORDINATE * coordinates / 3

    @property
    def points_at_once(self) -> int:
        cells = max(self.terms.quantities, self.evaluation_cost / NANOSECONDS_A_CELL)
        return batch_size(cells * max(len(self.rule[0]), 2 * self.structure.block_size + 1))

    def integrate(self, outer: np.ndarray, start: Gaussians) -> BlockIntegrals:
        """Climb to each block's peak from ``start``, and apply the rule about it."""

        def values(rows: np.ndarray, effects: np.ndarray) -> np.ndarray:
            return self.evaluate(outer[rows], effects)[0][..., :-1]

        fits = fit_peaks(by_differences(values), start, _CLOSE_ENOUGH).gaussians
        nodes, log_weights = self.rule
        effects = fits(nodes)
        log_terms, quantities = self.evaluate(outer, effects)
        weighted = log_terms + log_weights[:, None]
        top = weighted.max(axis=1, keepdims=True)
        weights = np.exp(weighted - top)
        totals = weights.sum(axis=1, keepdims=True)
        of_blocks = (top + np.log(totals))[:, 0, :-1] + fits.log_determinant
        log_mass = of_blocks.sum(axis=1) + log_terms[..., -1].max(axis=1)
        log_mass += self.structure.factor_rows.log_jacobian(outer)
        log_mass[~np.isfinite(log_mass)] = -np.inf
        weights /= totals
        return BlockIntegrals(outer, log_mass, fits, effects, log_terms, weights, quantities)

    def gradients(self, found: BlockIntegrals) -> np.ndarray:
        """Return the gradient of ``log_mass`` in the locations.

        By Fisher's identity, it is the posterior mean of the gradient of log g.
        """
        positions, weights = self.structure.with_effects(found.outer, found.effects), found.weights
        self.work.spend(len(positions), _COST_OF_A_GRADIENT * self.terms.cost)
        flat = weights.reshape(len(positions), -1)
        flat = np.hstack([flat, self.power_of_priors * flat[:, -1:]])
        each = self.terms.gradients(positions, self._part_of_term, flat)
        each = each[:, self.structure.locations].reshape(*weights.shape[:2], -1)
        # A far node can overflow, and has no weight if it does.
        return np.where(np.isfinite(each) | (weights.shape[1] == 1), each, 0.0).sum(axis=1)

    def draw(
        self, found: BlockIntegrals, repeats: np.ndarray | int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the quantities and log g at draws of the blocks, ``repeats`` for each point."""
        rows = np.repeat(np.arange(len(found.outer)), repeats)
        if (effects := self._from_gaussians(found, rows, rng)) is None:
            effects = self._by_metropolis(found, rows, rng)
        effects[:, self.structure.blocks < 0] = 0.0
        log_terms, quantities = self.evaluate(found.outer[rows], effects[:, None])
        padding = np.count_nonzero(self.structure.blocks < 0) * LOG_2PI / 2
        return quantities[:, 0], log_terms[:, 0].sum(axis=1) + padding

    def _from_gaussians(
        self, found: BlockIntegrals, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        """Return draws from the fits, if the blocks' densities prove to be just those."""
        (count, size), (nodes, _) = self.structure.blocks.shape, self.rule
        if len(nodes) > 2**size or not count:
            return None
        z = rng.standard_normal((len(rows), count, size))
        effects = found.fits[rows].each_at(z)
        at_draws = self.evaluate(found.outer[rows], effects[:, None])[0][:, 0, :-1]
        at_peaks = found.log_terms[rows, 0, :-1] + np.square(nodes[0]).sum() / 2
        gaps = at_draws - (at_peaks - np.square(z).sum(axis=-1) / 2)
        return effects if np.all(np.abs(gaps) < _AS_GOOD_AS_GAUSSIAN) else None

    def _by_metropolis(
        self, found: BlockIntegrals, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Each block starts at a node, chosen by weight, so its moments are right already. Some
        independence Metropolis steps then free it from the nodes.
        """
        count, size = self.structure.blocks.shape
        outer, fits = found.outer[rows], found.fits[rows]
        proposal = Proposal.standard(size, _TAIL_WEIGHT)
        below = found.weights[..., :-1].cumsum(axis=1)[rows] < rng.random((len(rows), 1, count))
        node = np.minimum(below.sum(axis=1), len(self.rule[0]) - 1)
        effects = found.effects[rows[:, None], node, np.arange(count)]
        log_weights = found.log_terms[rows[:, None], node, np.arange(count)]
        log_weights -= proposal.log_density(self.rule[0])[node]

        def propose() -> tuple[np.ndarray, np.ndarray]:
            z, log_proposal = proposal.place(rng.standard_normal((node.size, size)))
            new = fits.each_at(z.reshape(effects.shape))
            log_terms = self.evaluate(outer, new[:, None])[0][:, 0, :-1]
            return new, log_terms - log_proposal.reshape(node.shape)

        if count:
            independence_metropolis(effects, log_weights, propose, _METROPOLIS_STEPS, rng)
        return effects

    def evaluate(self, outer: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each block's log terms, and the quantities, at (points, nodes) positions."""
        structure, positions = self.structure, self.structure.with_effects(outer, effects)
        self.work.spend(len(positions), self.evaluation_cost)
        sums, quantities = self.terms.sums(positions, self._part_of_term, structure.count + 2)
        sums[:, -2] += self.power_of_priors * sums[:, -1]
        sums = sums[:, :-1].reshape(*effects.shape[:2], -1)
        if (is_padding := structure.blocks < 0).any():  # a standard normal, which integrates to 1
            sums[..., :-1] -= (is_padding * (np.square(effects) + LOG_2PI)).sum(axis=-1) / 2
        sums[~(sums < np.inf)] = -np.inf
        return sums, quantities.reshape(*effects.shape[:2], -1)

    @cached_property
    def _part_of_term(self) -> np.ndarray:
        """Terms are summed in a column for each block, one for the shared terms, and a last for
        the locations' own priors, which ``evaluate`` raises to their power and adds to those.
        """
        return self.structure.owner_of_term + self.structure.is_prior_of_location
