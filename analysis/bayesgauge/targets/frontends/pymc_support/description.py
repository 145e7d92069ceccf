"""A PyMC model in words, with the numbers that PyMC's own text gives as ``<constant>``."""

import re

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.tensor.random.op import RandomVariable

from bayesgauge.targets.frontends.pymc_support.compiling import NUMPY_MODE, using_pytensor

_MOST_LISTED = 4
# Users give these a rate as their last argument, and PyMC keeps its reciprocal.
_HAVE_RATES = ("exponential", "gamma")


def describe(model: pm.Model) -> str:
    """Return a line for each variable."""
    lines = [line.strip() for line in model.str_repr().splitlines()]
    for rv in model.basic_RVs:
        for at, line in enumerate(lines):
            if line.startswith(f"{rv.name} ~ ") and isinstance(rv.owner.op, RandomVariable):
                lines[at] = _with_numbers(line, rv)
    return "\n".join(lines)


def _with_numbers(line: str, rv: Variable) -> str:
    parameters = rv.owner.op.dist_params(rv.owner)
    opening = line.index("(", len(rv.name)) + 1
    arguments = re.split(r", (?![^()]*\))", line[opening:-1])
    if len(arguments) != len(parameters):  # a name holds a comma or a bracket
        return line
    for at, parameter in enumerate(parameters):
        if arguments[at] == "<constant>":
            is_rate = rv.owner.op.name in _HAVE_RATES and at == len(parameters) - 1
            with using_pytensor():
                values = (1 / parameter if is_rate else parameter).eval(mode=NUMPY_MODE)
            arguments[at] = "rate " * is_rate + _in_brief(np.ravel(values))
    return f"{line[:opening]}{', '.join(arguments)})"


def _in_brief(values: np.ndarray) -> str:
    if len(np.unique(values)) == 1:
        return f"{values[0]:g}"
    if len(values) <= _MOST_LISTED:
        return f"[{', '.join(map('{:g}'.format, values))}]"
    return f"{len(values):,} values from {values.min():g} to {values.max():g}"
