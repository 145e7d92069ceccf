"""Draws with names and optional weights: reading them, and their means, quantiles and ESS."""

from bayesgauge.draws.draws import Draws
from bayesgauge.draws.reading import DrawsLike, read_draws

__all__ = ["Draws", "DrawsLike", "read_draws"]
