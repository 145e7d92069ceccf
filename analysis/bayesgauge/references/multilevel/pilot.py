"""What a few typical points settle: the units of the sums, and the blocks' rule."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from bayesgauge.numerics.integrand import normalise
from bayesgauge.numerics.quadrature import Rule
from bayesgauge.references.multilevel.blocks import Blocks, block_rules
from bayesgauge.references.multilevel.locations import Fits, fit_locations
from bayesgauge.references.multilevel.moments import Points, Summand, difference
from bayesgauge.references.multilevel.scales import Modes
from bayesgauge.references.reasons import Reason

_POINTS = 48
_WIDTH = 1.7  # of the scales' spread over their Laplace fit, so that the tails are tried too
_SAFETY = 2.0  # what so few points find is a rough estimate


class Pilot:
    """Points spread over the posterior, with rough weights."""

    def __init__(self, blocks: Blocks, modes: Modes) -> None:
        rng, size = np.random.default_rng(0), len(modes.heaviest.center)
        count = _POINTS // 2 if len(blocks.structure.locations) > _POINTS else _POINTS
        levels = np.tile((np.arange(count) + 0.5) / count, (size, 1))
        x = special.ndtri(rng.permuted(levels, axis=1).T)
        x = x[np.argsort(np.square(x).sum(axis=1))]
        scales = np.vstack([mode.center + _WIDTH * x @ mode.root.T for mode in modes.each])
        fits = fit_locations(blocks, scales, modes.fits[np.arange(len(scales)) // count])
        self.fits: Fits = fits[fits.is_found]
        if len(self.fits) < len(fits) / 2:
            raise Reason("For most values of its scales, the other parameters have no smooth peak.")
        z = rng.standard_normal((len(self.fits), len(blocks.structure.locations)))
        self.points = Points.at(self.fits, np.arange(len(z)), z)
        log_volumes = np.linalg.slogdet([mode.root for mode in modes.each])[1]
        log_weights = np.add.outer(log_volumes, np.square(x).sum(axis=1) / 2).ravel()
        log_weights = (log_weights + fits.log_mass)[fits.is_found]
        self._weights = normalise(log_weights)[1]

    def summand(self, blocks: Blocks) -> Summand:
        """Measure each quantity from its weighted median, in units of about its sd."""
        shared, found = self.points.integrate(blocks)
        rows, rng = np.repeat(np.arange(len(shared)), 4), np.random.default_rng(0)
        theta, _ = blocks.draw(shared, found, rows, rng)
        kept = np.isfinite(theta).all(axis=1)
        weights = self._weights[rows][kept]
        center = np.quantile(theta[kept], 0.5, axis=0, weights=weights, method="inverted_cdf")
        distance = np.abs(theta[kept] - center)
        spread = np.quantile(distance, 0.75, axis=0, weights=weights, method="inverted_cdf")
        spread = np.where(spread > 0, spread, distance.max(axis=0))
        spread[spread < 1e-14 * np.abs(center)] = 0.0
        return Summand(blocks, center, spread, np.zeros(len(center), dtype=bool))

    def choose_rule(self, summand: Summand, accuracy: float) -> tuple[Summand, np.ndarray]:
        """Return the summand with the cheapest rule that is accurate enough, and its bounds.

        The finest rule stands for the truth. If no other comes close, the bounds are the gap to
        the next finest.
        """
        if not summand.blocks.structure.count:
            return summand, np.zeros(1 + 2 * len(summand.center))

        def with_rule(rule: Rule) -> Summand:
            return replace(summand, blocks=replace(summand.blocks, rule=rule))

        *cheaper, fine, finest = map(with_rule, block_rules(summand.blocks.structure))
        exact = finest(self.points)
        for candidate in (*cheaper, fine):
            found = candidate(self.points)
            # log Z takes the points' errors without their signs, which could cancel by chance.
            change = np.nan_to_num(found.log_mass - exact.log_mass, nan=0.0)
            summaries = []
            for each, log_factor in ((found, change), (exact, 0 * change)):
                weights = normalise(np.log(self._weights) + log_factor)[1]
                mean, square = weights @ each.mean, weights @ each.square
                sd = np.sqrt(np.maximum(square - mean**2, 0))
                summaries.append(np.concatenate([[self._weights @ abs(log_factor)], mean, sd]))
            bounds = _SAFETY * difference(*summaries)
            if bounds.max() <= accuracy:
                break
        return candidate, bounds
