"""Whether a graph leaves the range of float64, which PyTensor never reports."""

import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import applys_between
from pytensor.tensor.elemwise import Elemwise

_GROWING = ("Exp", "Exp2", "Expm1", "Pow", "Sqr", "Mul", "Add", "Sub", "Cosh", "Sinh", "Gamma")
_SHRINKING = ("Exp", "Exp2", "Pow", "Mul", "Sigmoid", "Erfc")


def overflow_and_underflow(output: Variable) -> list[Variable]:
    """Return whether some step makes infinity of finite numbers, and zero of ones that are not."""
    overflows, underflows = [pt.constant(False)], [pt.constant(False)]
    for node in applys_between([], [output]):
        if isinstance(node.op, Elemwise) and (result := node.outputs[0]).dtype == "float64":
            operation, is_ordinary = type(node.op.scalar_op).__name__, pt.constant(True)
            for given in node.inputs:
                is_ordinary &= ~pt.isinf(given) & pt.neq(given, 0)
            if operation in _GROWING:
                overflows.append((is_ordinary & pt.isinf(result)).any())
            if operation in _SHRINKING:
                underflows.append((is_ordinary & pt.eq(result, 0)).any())
    return [pt.stack(overflows).any(), pt.stack(underflows).any()]
