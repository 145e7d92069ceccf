"""A Stan program's transformed parameters, and generated quantities that draw no random number."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bayesgauge.targets.frontends.stan_support.printed import read_names
from bayesgauge.targets.frontends.stan_support.runtime import Runtime
from bayesgauge_models.core.batches import batches, map_rows
from bayesgauge_models.core.derived import Derived
from bayesgauge_models.core.layout import Layout


class Quantities(Derived):
    """Beyond those ``known_random``, runs with two seeds tell what is, at first at ``points``."""

    def __init__(
        self, whole: Runtime, without_generated: Runtime, points: np.ndarray, known_random: set[str]
    ) -> None:
        self._known_random = known_random
        self._whole, self._without_generated, self._points = whole, without_generated, points
        names = whole.first.param_names(include_tp=True, include_gq=True)
        self._written, self._order = read_names(names)

    @cached_property
    def layout(self) -> Layout:
        parameters = read_names(self._whole.first.param_names())[0]
        left_out = {*parameters.columns, *self.random_names}
        return Layout(tuple(v for v in self._written.variables if v.name not in left_out))

    @cached_property
    def random_names(self) -> list[str]:
        is_random = self._generate(self._points)[1][self._order]
        columns = self._written.columns.items()
        return [name for name, at in columns if name in self._known_random or is_random[at].any()]

    def values(self, unconstrained: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        order, columns = self._order, self._written.columns
        places = np.concatenate([order[:0], *(order[columns[name]] for name in names)])
        is_generated = places >= self._whole.first.param_num(include_tp=True)

        def by_rows(rows: np.ndarray) -> np.ndarray:
            values = np.empty((len(rows), len(places)))
            for at in batches(len(rows), len(order)):
                if not is_generated.all():
                    transformed = self._without_generated.constrain(rows[at], blocks=2)
                    values[at, ~is_generated] = transformed[:, places[~is_generated]]
                if is_generated.any():
                    generated, is_random = self._generate(rows[at])
                    # A random count can come out the same at every one of the first points.
                    if random := [n for n in names if is_random[order[columns[n]]].any()]:
                        raise ValueError(
                            f"{random[0]!r} draws random numbers, so it is no function of "
                            "the parameters. Leave it out of var_names."
                        )
                    values[at, is_generated] = generated[:, places[is_generated]]
            return values

        return map_rows(by_rows, unconstrained)

    def _generate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All that the program writes, and whether each column changes with the seed."""
        first, second = (self._whole.constrain(points, blocks=3, seed=seed) for seed in (1, 2))
        return first, ((first < second) | (first > second)).any(axis=0)  # NaN differs from nothing
