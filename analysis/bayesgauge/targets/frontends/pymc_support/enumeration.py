"""Summing the discrete variables out of a PyMC model's density.

Elements that share a term of log g form a *block*. Given the continuous parameters x the blocks
are independent, so each is summed over its own *configurations* k:

    log g(x) = the terms of no block + Σ_blocks log Σ_k exp(the block's terms at k).

One evaluation of all the terms serves the k-th configuration of every block at once. So a thousand
labels of a mixture of three cost three evaluations.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from scipy import sparse, special

from bayesgauge.targets.frontends.pymc_support.compiling import (
    NumPyFunction,
    compiled_once,
    is_generator,
    sources_of,
    using_pytensor,
)
from bayesgauge.targets.frontends.pymc_support.graph import (
    as_tensors,
    flat_vector,
    flatten,
    for_batches,
    starting_point,
)
from bayesgauge.targets.frontends.pymc_support.loops import with_checks_as_switches
from bayesgauge.targets.frontends.pymc_support.native import compile_graph, pack
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.batches import batches
from bayesgauge_models.core.limits import MAX_REPORTED_PARAMETERS, require_at_most

_PRIOR_DRAWS, _PROBES, _POINTS_TESTED = 200, 6, 32
_WIDENING, _LEAST_RANGE = 2, 10  # the range of those draws is extended by this many of itself
_MOST_TERMS = 2_000_000  # in one evaluation, over all the configurations
_NEGLIGIBLE = 1e-6  # of the posterior, on the last value of a range that is cut off
_FURTHEST, _POINTS_PAST_THE_CUT = 20_000, 4  # values are tried one by one so far past a cut
_ROUNDING = 1e-6
_VALUES_OF_A_PARENT = 16  # at which to ask what values its child may take
_BY_HAND = "Narrow its range with pm.Truncated, or sum it out by hand, as pm.Mixture does."


class Enumeration:
    """``model`` must not change afterwards, nor its data.

    Attributes
    ----------
    rvs : the discrete variables. A vector z holds their elements in turn.
    block_of : (elements,)
    configurations : (k, elements). A block with fewer than k fills the rest with impossible ones.
    position, log_density : PyTensor's x and log g(x).
    """

    def __init__(self, model: pm.Model) -> None:
        self._model = model
        point, self._rng = starting_point(model), np.random.default_rng(0)
        discrete = {v: at for v, at in point.items() if v in model.discrete_value_vars}
        continuous = {v: at for v, at in point.items() if v not in discrete}
        self.rvs = [model.values_to_rvs[value] for value in discrete]
        self.shapes = [at.shape for at in discrete.values()]
        self._start, self._first = flatten([*continuous.values()]), flatten([*discrete.values()])
        self._owners = np.repeat(range(len(discrete)), [at.size for at in discrete.values()])
        require_at_most("discrete values", self._first.size, MAX_REPORTED_PARAMETERS, _BY_HAND)
        self.position, pieces = flat_vector({v: at.shape for v, at in continuous.items()})
        self.z, pieces_of_z = flat_vector({v: at.shape for v, at in discrete.items()})
        self._pieces = pieces | pieces_of_z

        self._many = pt.dmatrix(shape=(None, self._first.size))
        terms, *priors = (
            self._for_many(model.logp(rvs, sum=False)) for rvs in (None, *([r] for r in self.rvs))
        )
        self._terms, *self._priors = (
            NumPyFunction([self.position, self._many], [each]) for each in (terms, *priors)
        )
        # A parent comes before its children, so its range is whole by the time theirs are found.
        self._ranges: list[np.ndarray] = []
        self._settings: list[np.ndarray] = []
        for number, rv in enumerate(self.rvs):
            above = {*ancestors(rv.owner.inputs, blockers=model.free_RVs)}
            self._settings.append(self._across([i for i, r in enumerate(self.rvs) if r in above]))
            self._ranges.append(self._range_of(number))
        self.block_of, block_of_term = self._find_blocks()
        self._block_of_term = block_of_term
        self.configurations, is_filler = self._enumerate(len(block_of_term))

        every = pt.constant(self.configurations)
        terms = clone_replace(terms, {self._many: every}, rebuild_strict=False)
        owned, others = np.flatnonzero(block_of_term >= 0), np.flatnonzero(block_of_term < 0)
        empty = pt.constant(np.where(is_filler, -np.inf, 0.0).T)
        self._table, self._rest = empty[block_of_term[owned]].inc(terms.T[owned]), terms[0, others]
        self.log_density = self._rest.sum() + pt.logsumexp(self._table, axis=1).sum()

    def _of_position(self, outputs: list[Variable]) -> list[Variable]:
        """Turn functions of the value variables into those of x and z, with the data fixed."""
        outputs = as_tensors(clone_replace(outputs, self._pieces, rebuild_strict=False))
        sources = sources_of(outputs, [self.position, self.z])
        data = {each: each.type.filter_variable(each.get_value()) for each in sources}
        return list(clone_replace(outputs, data))

    def deterministics(self, names: tuple[str, ...]) -> NumPyFunction:
        """Return the function from (points, x and then z) to each of them."""
        [size], model = self.position.type.shape, self._model
        with using_pytensor():
            both = pt.dvector(shape=(size + len(self._owners),))
            outputs = self._of_position(model.replace_rvs_by_values([model[n] for n in names]))
            halves = {self.position: both[:size], self.z: both[size:]}
            return for_batches(both, clone_replace(outputs, halves))

    def probabilities(self, x: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield batches of (points, size), each with its probabilities (points, blocks, k)."""
        for at in batches(len(x), self.configurations.size):
            with np.errstate(all="ignore"):
                yield at, special.softmax([self._logs(point)[0] for point in x[at]], axis=-1)

    def choose(self, probabilities: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return the z at which each block's distribution function reaches its level."""
        cumulative = probabilities.cumsum(axis=-1)
        chosen = (cumulative < levels[..., None] * cumulative[..., -1:]).sum(axis=-1)
        z = self.configurations[chosen[:, self.block_of], np.arange(len(self.block_of))]
        return np.where(np.isnan(levels + cumulative[..., -1])[:, self.block_of], np.nan, z)

    def levels_of(self, probabilities: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Undo ``choose``, by the middle of each step. An impossible z gives NaN."""
        own = probabilities * self._matches(z)
        middles = probabilities.cumsum(axis=-1) - probabilities / 2
        with np.errstate(invalid="ignore"):
            return (own * middles).sum(axis=-1) / own.sum(axis=-1)

    def require_whole_sum(self, x: np.ndarray) -> None:
        """The ranges and the blocks were found near the start. Test them at posterior draws x."""
        rng, names = np.random.default_rng(0), [rv.name for rv in self.rvs]
        probabilities = np.vstack([each for _, each in self.probabilities(x)])
        z = self.choose(probabilities, rng.random(probabilities.shape[:2]))
        shares = probabilities.mean(axis=0)[self.block_of].T
        for number, values in enumerate(self._ranges):
            own = self._owners == number
            for end, beyond in ((values[0], values[0] - 1), (values[-1], values[-1] + 1)):
                on_the_end = (shares * (self.configurations == end))[:, own].sum(axis=0).max()
                # The draws alone will not do: the cut may be what keeps a parent from moving.
                is_cut_off = (
                    self._allows(number, beyond, point, np.vstack([drawn, self._settings[number]]))
                    for point, drawn in zip(x[:_POINTS_TESTED], z, strict=False)
                )
                if any(map(np.any, is_cut_off)) and (
                    on_the_end > _NEGLIGIBLE or self._has_mass_past(end, beyond - end, own, x, z)
                ):
                    raise ValueError(
                        f"The posterior of {names[number]!r} reaches past {end:.0f}, where its sum "
                        "was cut off. Give it a finite range with pm.Truncated, or an initval "
                        "near its posterior."
                    )
        for point, drawn, own in zip(x[:_POINTS_TESTED], z, probabilities, strict=False):
            both = np.vstack([drawn, self.choose(own[None] > 0, rng.random((1, len(own))))])
            direct = self._terms({}, point, both)[0].sum(axis=1)
            table, rest = self._logs(point)
            by_blocks = np.where(self._matches(both), table, -np.inf).max(axis=2).sum(axis=1)
            if not np.allclose(direct, by_blocks + rest.sum(), rtol=1e-9, atol=1e-9):
                raise ValueError(
                    f"The elements of {listed(names)} interact in the posterior where they did "
                    "not near the start. Sum them out by hand, as pm.Mixture does."
                )

    def _has_mass_past(
        self, end: float, sign: float, own: np.ndarray, x: np.ndarray, z: np.ndarray
    ) -> bool:
        """A likelihood with heavy tails can be flat at the cut, and have its peak further on."""
        owner = self._block_of_term
        count = min(_FURTHEST, _MOST_TERMS // len(owner))
        distances = np.unique(
            np.append(np.arange(1.0, count), np.geomspace(count, 1e9, 200).round())
        )
        into_blocks = sparse.csr_array(owner[:, None] == np.unique(self.block_of[own]))
        for point, drawn in zip(x[:_POINTS_PAST_THE_CUT], z, strict=False):
            tried = np.vstack([drawn, np.where(own, end + sign * distances[:, None], drawn)])
            by_blocks = np.nan_to_num(self._terms({}, point, tried)[0], nan=-np.inf) @ into_blocks
            if np.any(by_blocks[1:] - by_blocks[0] > np.log(_NEGLIGIBLE)):
                return True
        return False

    def _matches(self, z: np.ndarray) -> np.ndarray:
        """From (points, elements) to whether each of (points, blocks, k) is that configuration."""
        order = np.argsort(self.block_of)
        firsts = np.unique(self.block_of[order], return_index=True)[1]
        is_equal = abs(z[..., None] - self.configurations.T) < _ROUNDING
        return np.logical_and.reduceat(is_equal[:, order], firsts, axis=1)

    @compiled_once
    def _logs(self) -> Callable[[np.ndarray], list[np.ndarray]]:
        """From x to the terms of each block's configurations (blocks, k), and the other terms."""
        compiled, context = compile_graph([self.position], [], [self._table, self._rest]), pack([])
        return lambda x: compiled(np.array(x), context, context.view(np.int64))

    def _for_many(self, terms: list[Variable]) -> Variable:
        """All the terms as (configurations, terms), for the configurations ``_many``."""
        joined = pt.concatenate([each.ravel() for each in self._of_position(terms)])
        [batched] = vectorize_graph(with_checks_as_switches([joined]), {self.z: self._many})
        return batched

    def _near_the_start(self) -> np.ndarray:
        return self._start + self._rng.uniform(-1, 1, len(self._start))

    def _across(self, parents: list[int]) -> np.ndarray:
        """Settings of z: each parent across its range, with the others all at one end of theirs."""
        settings = [self._first]
        for end in (0, -1):
            corner = self._first.copy()
            for parent in parents:
                corner[self._owners == parent] = self._ranges[parent][end]
            for parent in parents:
                low, high = self._ranges[parent][[0, -1]]
                values = np.linspace(low, high, _VALUES_OF_A_PARENT).round()
                settings.extend(np.where(self._owners == parent, values[:, None], corner))
        return np.unique(settings, axis=0)

    def _allows(
        self, number: int, value: float | np.ndarray, x: np.ndarray, z: np.ndarray
    ) -> np.ndarray:
        """For each row of z or of ``value``, whether the variable's prior lets it take that."""
        [logs] = self._priors[number]({}, x, np.where(self._owners == number, value, z))
        return np.isfinite(logs).any(axis=1)

    def _range_of(self, number: int) -> np.ndarray:
        """Its values: those of the prior's draws, and any well past them that the prior allows."""
        own, rv = self._owners == number, self.rvs[number]
        seen = [self._first[own]]
        with suppress(NotImplementedError):  # it, or a parent, gives no draws
            draw = NumPyFunction([], as_tensors([rv]))
            data = {each: each.get_value() for each in sources_of([rv]) if not is_generator(each)}
            seen += [draw(data, rng=self._rng)[0] for _ in range(_PRIOR_DRAWS)]
        low, high = int(min(map(np.min, seen))), int(max(map(np.max, seen)))
        margin = _WIDENING * max(high - low, _LEAST_RANGE)
        terms = (high - low + 1) * own.sum()
        require_at_most(f"terms, from the values of {rv.name!r},", terms, _MOST_TERMS, _BY_HAND)
        values = np.arange(low - margin, high + margin + 1.0)
        by_setting = [
            self._allows(number, values[:, None], self._start, z) for z in self._settings[number]
        ]
        allowed = values[np.any(by_setting, axis=0)]
        return np.arange(allowed.min(initial=low), allowed.max(initial=high) + 1.0)

    def _find_blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """Change each element in turn, and see which terms do. A term of no block gets -1."""
        size, links = len(self._owners), []
        low, high = (
            np.array([each[end] for each in self._ranges])[self._owners] for end in (0, -1)
        )
        for probe in range(_PROBES):
            x, z = self._near_the_start(), self._rng.integers(low, high + 1).astype(float)
            z = (self._first, low, high, z)[min(probe, 3)]
            shift = self._rng.integers(1, np.maximum(high - low, 1) + 1)
            moved = low + (z - low + shift) % (high - low + 1)
            [[before]] = self._terms({}, x, z[None])
            for at in batches(size, len(before) + size):
                is_moved = np.arange(size)[at, None] == np.arange(size)
                [after] = self._terms({}, x, np.where(is_moved, moved, z))
                element, term = np.nonzero((after < before) | (after > before))
                links.append([at.start + element, size + term])
        ends, count = np.hstack(links), size + len(before)
        graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))
        # Components are numbered as they are met, so those with an element come first.
        labels = sparse.csgraph.connected_components(graph, directed=False)[1]
        return labels[:size], np.where(labels[size:] <= labels[:size].max(), labels[size:], -1)

    def _enumerate(self, terms: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the configurations, and which of (k, blocks) only fill the table."""
        blocks = [np.flatnonzero(self.block_of == b) for b in range(self.block_of.max() + 1)]
        ranges = [[self._ranges[number] for number in self._owners[block]] for block in blocks]
        counts = [math.prod(map(len, each)) for each in ranges]
        if max(counts) * terms > _MOST_TERMS:
            largest = blocks[counts.index(max(counts))]
            names = listed(dict.fromkeys(self.rvs[number].name for number in self._owners[largest]))
            raise ValueError(
                f"{names} is discrete, with about 10^{math.log10(max(counts)):.0f} joint values "
                f"for each of {terms:,} terms, and the limit is {_MOST_TERMS:,} in all. {_BY_HAND}"
            )
        configurations = np.empty((max(counts), len(self._owners)))
        for block, each in zip(blocks, ranges, strict=True):
            configurations[:, block] = np.resize(
                [*itertools.product(*each)], (max(counts), len(block))
            )
        return configurations, np.arange(max(counts))[:, None] >= counts
