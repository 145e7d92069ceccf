"""What a few typical points settle: the units of the sums, and the blocks' rule."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from bayesgauge.numerics.moments import Errors, normalise
from bayesgauge.references.multilevel.blocks import Blocks, block_rules
from bayesgauge.references.multilevel.integrand import OuterIntegrand, Points
from bayesgauge.references.multilevel.locations import fit_locations
from bayesgauge.references.multilevel.scales import Modes
from bayesgauge.references.reasons import Reason

_POINTS = 48  # for each mode; half as many where more locations than that make each costly
_DRAWS_AT_A_POINT = 4
_WIDTH = 1.7  # of the scales' spread over their Laplace fit, so that the tails are tried too
_SAFETY = 2.0  # what so few points find is a rough estimate


class Pilot:
    """Points spread over the posterior, with rough weights."""

    def __init__(self, blocks: Blocks, modes: Modes) -> None:
        rng, size = np.random.default_rng(0), len(modes.heaviest.center)
        count = _POINTS // 2 if len(blocks.structure.locations) > _POINTS else _POINTS
        # A Latin hypercube, with its most central points first.
        levels = np.tile((np.arange(count) + 0.5) / count, (size, 1))
        x = special.ndtri(rng.permuted(levels, axis=1).T)
        x = x[np.argsort(np.square(x).sum(axis=1))]
        scales = np.vstack([mode.center + _WIDTH * x @ mode.root.T for mode in modes.each])
        fits = fit_locations(blocks, scales, modes.fits[np.arange(len(scales)) // count])
        self.fits = fits[fits.is_found]
        if len(self.fits) < len(fits) / 2:
            raise Reason("For most values of its scales, the other parameters have no smooth peak.")
        z = rng.standard_normal((len(self.fits), len(blocks.structure.locations)))
        self.points = Points.at(self.fits, z, np.arange(len(z)))
        log_volumes = np.linalg.slogdet([mode.root for mode in modes.each])[1]
        log_weights = np.add.outer(log_volumes, np.square(x).sum(axis=1) / 2).ravel()
        log_weights = (log_weights + fits.log_mass)[fits.is_found]
        self._weights = normalise(log_weights)[1]

    def integrand(self, blocks: Blocks) -> OuterIntegrand:
        """Measure each quantity from its weighted median, in units of about its sd."""
        found = self.points.integrate(blocks)
        theta, _ = blocks.draw(found, _DRAWS_AT_A_POINT, np.random.default_rng(0))
        kept = np.isfinite(theta).all(axis=1)
        weights = np.repeat(self._weights, _DRAWS_AT_A_POINT)[kept]
        center = np.quantile(theta[kept], 0.5, axis=0, weights=weights, method="inverted_cdf")
        distance = np.abs(theta[kept] - center)
        spread = np.quantile(distance, 0.75, axis=0, weights=weights, method="inverted_cdf")
        spread = np.where(spread > 0, spread, distance.max(axis=0))
        spread[spread < 1e-14 * np.abs(center)] = 0.0
        return OuterIntegrand(blocks, center, spread, np.zeros(len(center), dtype=bool))

    def choose_rule(
        self, integrand: OuterIntegrand, accuracy: float
    ) -> tuple[OuterIntegrand, Errors]:
        """Return the integrand with the cheapest rule that is accurate enough, and its bounds.

        The finest rule stands for the truth. If no other comes close, the bounds are the gap to
        the next finest.
        """
        blocks, log_weights = integrand.blocks, np.log(self._weights)
        if not blocks.structure.count:
            return integrand, Errors.all_of(0.0, len(integrand.center))
        exact = replace(integrand, blocks=blocks.finest)(self.points)
        for rule in block_rules(blocks.structure)[:-1]:
            candidate = replace(integrand, blocks=replace(blocks, rule=rule))
            found = candidate(self.points)
            change = np.nan_to_num(found.log_mass - exact.log_mass, nan=0.0)
            errors = Errors.between(found.summary(log_weights + change), exact.summary(log_weights))
            # log Z takes the points' errors without their signs, which could cancel by chance.
            bounds = _SAFETY * replace(errors, log_evidence=self._weights @ np.abs(change))
            if bounds.worst <= accuracy:
                break
        return candidate, bounds
