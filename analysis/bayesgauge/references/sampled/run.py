"""The draws that count, at one peak: sums over all of them, and an evenly thinned part."""

from __future__ import annotations

import numpy as np

from bayesgauge.references.edges import require_defined
from bayesgauge.references.sampled.chains import Runner
from bayesgauge.references.sampled.warm_up import CHAINS, Population
from bayesgauge_models.core.batches import batches

LEAST_SPREAD = 1e-13  # a spread under this share of the value is that of a constant
_KEPT_DRAWS, _KEPT_CELLS = 2**16, 8e7  # of all chains together, at most


class Run:
    """Sums are of u = (theta - center) / spread, for each chain.

    Attributes
    ----------
    kept : (chains, draws, size)
        Positions, and ``kept_values`` has log g at each.
    """

    def __init__(self, runner: Runner, population: Population) -> None:
        self.population, self._runner, density = population, runner, runner.density
        require_defined(density, theta := density.to_parameters(population.positions))
        self.center = np.median(theta, axis=0)
        distances = np.abs(theta - self.center)
        self.spread = np.quantile(distances, 0.7, axis=0)
        self.spread = np.where(self.spread > 0, self.spread, np.max(distances, axis=0))
        self.spread[self.spread <= LEAST_SPREAD * np.abs(self.center)] = 1.0
        self._room = int(min(_KEPT_DRAWS, _KEPT_CELLS / density.layout.size)) // CHAINS
        self.restart()

    def restart(self) -> None:
        """Count the draws so far as warm-up."""
        density = self._runner.density
        self.length, self._every = 0, 1
        self._powers = np.zeros((4, CHAINS, density.layout.size))
        self._squashed = np.zeros((2, CHAINS, density.layout.size))
        self._stein = np.zeros((2, CHAINS, density.size))
        self.kept, self.kept_values = np.empty((CHAINS, 0, density.size)), np.empty((CHAINS, 0))

    @property
    def powers(self) -> np.ndarray:
        """Each chain's means of u, u², u³ and u⁴."""
        return self._powers / self.length

    @property
    def squashed(self) -> np.ndarray:
        """Each chain's means of u / (1 + |u|) and its square, which exist whatever the tails."""
        return self._squashed / self.length

    @property
    def stein(self) -> np.ndarray:
        """Each chain's means of ∂ log g and of (x - centre) ∂ log g + 1, for each coordinate x."""
        return self._stein / self.length

    def extend(self, draws: int) -> None:
        """Add ``draws`` to every chain."""
        while (self.length + draws) / self._every > self._room:
            self._every *= 2
            self.kept, self.kept_values = self.kept[:, ::2], self.kept_values[:, ::2]
        before, after = self.kept.shape[1], -(-(self.length + draws) // self._every)
        self.kept = np.pad(self.kept, [(0, 0), (0, after - before), (0, 0)])
        self.kept_values = np.pad(self.kept_values, [(0, 0), (0, after - before)])
        self._runner.each(lambda chain: self._extend_one(chain, draws), range(CHAINS))
        self.length += draws

    def _extend_one(self, chain: int, draws: int) -> None:
        population, density = self.population, self._runner.density
        for at in batches(draws, density.layout.size):
            numbers = self.length + np.arange(draws)[at]
            found = self._runner.run(population.chains[chain], population.kernel, len(numbers))
            is_kept = numbers % self._every == 0
            self.kept[chain, numbers[is_kept] // self._every] = found.positions[is_kept]
            self.kept_values[chain, numbers[is_kept] // self._every] = found.values[is_kept]

            require_defined(density, theta := density.to_parameters(found.positions))
            u = (theta - self.center) / self.spread
            squares, squashed = u * u, u / (1 + np.abs(u))
            self._powers[:, chain] += [x.sum(axis=0) for x in (u, squares, squares * u, squares**2)]
            self._squashed[:, chain] += squashed.sum(axis=0), np.square(squashed).sum(axis=0)
            products = (found.positions - population.center) * found.gradients + 1
            self._stein[:, chain] += found.gradients.sum(axis=0), products.sum(axis=0)
