"""A random variable of the same kind as another, with other parameters or another size."""

from collections.abc import Sequence

from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable


def redeclared(rv: Variable, parameters: Sequence[Variable], size: Variable | None) -> Variable:
    op = rv.owner.op
    if isinstance(op, RandomVariable):
        return op.make_node(op.rng_param(rv.owner), size, *parameters).default_output()
    return op.rv_op(*parameters, size=size)
