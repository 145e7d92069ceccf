"""Each row's likelihood with its group's effect b integrated out, for leave-one-out.

Leaving out a row can move its group's effect too far for importance sampling. It moves the shared
parameters s much less, and given those,

    1 / p(yᵢ | s, the other rows) = E[1 / p(yᵢ | s, b)],

where the mean is over the posterior of b given s, which is a quadrature in one dimension.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from bayesgauge.references.multilevel.blocks import Blocks, block_rules
from bayesgauge.references.multilevel.structure import find_structure
from bayesgauge.references.multilevel.work import Work
from bayesgauge.targets.adapters import density_for_references
from bayesgauge_models.core.batches import batches
from bayesgauge_models.core.capabilities import HasData, is_multilevel

_DRAWS_TO_CHOOSE_A_RULE = 64
_AGREEMENT = 0.01  # nats, summed over the rows: less than the noise of the draws


def integrated_log_likelihood(model: HasData, theta: np.ndarray) -> np.ndarray | None:
    """Return (draws, rows), or None unless each group has one effect, which a rule can follow."""
    if not is_multilevel(model):
        return None
    if (terms := (density := density_for_references(model)).terms()) is None:
        return None
    structure, positions = find_structure(density, terms), density.to_positions(theta)
    first = np.hstack([*model.pointwise_log_likelihood(theta[:1])])[0]
    rows = np.arange(terms.count - len(first), terms.count)  # the last terms, but for a Potential
    is_last = np.allclose(terms(positions[0])[rows], first)
    if not (is_last and structure.count and structure.blocks.shape[1] == 1):
        return None
    *rules, finest = (Blocks(terms, structure, Work(), rule) for rule in block_rules(structure))
    some = positions[:_DRAWS_TO_CHOOSE_A_RULE]
    exact = _given_shared(finest, some, rows)
    for blocks in rules:
        if np.abs(_given_shared(blocks, some, rows) - exact).sum(axis=1).max() < _AGREEMENT:
            parts = batches(len(positions), len(blocks.rule[0]) * terms.count)
            return np.vstack([_given_shared(blocks, positions[at], rows) for at in parts])
    return None


def _given_shared(blocks: Blocks, positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    structure, count = blocks.structure, blocks.terms.count
    found = blocks.integrate(positions, blocks.guessed(positions))
    nodes = structure.with_effects(positions, found.effects)
    each = blocks.terms.sums(nodes, np.arange(count), count)[0]
    of_row = each.reshape(len(positions), -1, count)[..., rows]
    of_group = (found.log_terms + blocks.rule[1][:, None])[..., structure.owner_of_term[rows]]
    # Far out, a row's term swamps the others, and subtracting it would leave only rounding.
    without = np.where(of_row > -1e10, of_group - of_row, -np.inf)
    return special.logsumexp(of_group, axis=1) - special.logsumexp(without, axis=1)
