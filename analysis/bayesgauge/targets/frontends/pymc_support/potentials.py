"""Whether a ``pm.Potential`` belongs to the prior or to the likelihood.

The posterior is the same either way, but the evidence is not, since a prior must be normalised.
Sometimes the graph cannot say: -x² / 2 is a normal prior on x, and also an observation of zero.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph import Variable
from pytensor.graph.traversal import walk

from bayesgauge.targets.frontends.pymc_support.compiling import Data
from bayesgauge.targets.frontends.pymc_support.structure import operation_of

_COMPARISONS = ("LT", "LE", "GT", "GE")


class Potentials(NamedTuple):
    """Their names, by what they are known to be."""

    of_prior: list[str]
    of_likelihood: dict[str, int]  # with the rows of data that each reads
    unknown: list[str]
    constant: list[str]  # of those of the likelihood


def sort_potentials(model: pm.Model, data: Data, sizes: Mapping[Variable, int]) -> Potentials:
    """Apply these rules in turn. ``sizes`` counts the parameters of each free variable.

    1. A name that says "prior" or "likelihood" is believed.
    2. A constant, such as the Jacobian of transformed data, is of the likelihood.
    3. A wall, which parameters reach only through inequalities, is of the prior.
    4. One that reads more rows of its own data than it has parameters is of the likelihood.
    5. If nothing else could be the likelihood, the one that is left is.
    """
    found = Potentials([], {}, [], [])
    arguments = [each for rv in model.basic_RVs for each in rv.owner.inputs]
    of_variables = _arrays(_values_read(arguments, model), data)
    for potential in model.potentials:
        name, read = potential.name, _values_read([potential], model)
        own = [a for a in _arrays(read, data) if not any(_same(a, b) for b in of_variables)]
        rows = max((max(array.shape) for array in own), default=0)
        has_rows = rows > sum(sizes.get(each, 0) for each in read)
        is_wall = _values_read([potential], model, _COMPARISONS).isdisjoint(model.basic_RVs)
        said = set(re.findall("prior|likelihood|log_?lik", name.split("::")[-1].lower()))
        if read.isdisjoint(model.basic_RVs):
            found.constant.append(name)
        if said == {"prior"}:
            found.of_prior.append(name)
        elif (said and "prior" not in said) or name in found.constant:
            found.of_likelihood[name] = rows
        elif is_wall and not has_rows:
            found.of_prior.append(name)
        elif has_rows and not is_wall:
            found.of_likelihood[name] = rows
        else:
            found.unknown.append(name)
    if len(found.unknown) == 1 and not (model.observed_RVs or any(found.of_likelihood.values())):
        found.of_likelihood[found.unknown.pop()] = 0
    return found


def _values_read(
    outputs: list[Variable], model: pm.Model, stop_at: tuple[str, ...] = ()
) -> set[Variable]:
    """What ``outputs`` are computed from, as far as the random variables. Indices and shapes
    are no data.
    """
    random = set(model.basic_RVs)

    def inputs(variable: Variable) -> list[Variable]:
        if not variable.owner or variable in random:
            return []
        operation = operation_of(variable)
        if operation in ("Shape", "Shape_i", *stop_at):
            return []
        if "Subtensor" in operation:
            return variable.owner.inputs[: 2 if "Inc" in operation else 1]
        return variable.owner.inputs[operation == "Second" :]  # as zeros_like makes

    return set(walk(outputs, inputs))


def _arrays(variables: Iterable[Variable], data: Data) -> list[np.ndarray]:
    values = (data.get(each, getattr(each, "data", 0)) for each in variables if not each.owner)
    return [each for each in values if isinstance(each, np.ndarray) and each.size > 1]


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first.ravel(), second.ravel())
