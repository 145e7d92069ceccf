"""Double precision throughout a graph.

PyTensor stores a constant such as 2 in the smallest type that holds it, and then takes its log in
single precision. That would move the evidence by 1e-8 for each row, beyond a reference's bound.
"""

from pytensor.graph import Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.scalar import Cast
from pytensor.tensor.elemwise import Elemwise


def in_double_precision(outputs: list[Variable]) -> list[Variable]:
    """Return the same graph, with elementwise arithmetic on short floats done in float64."""
    new: dict[Variable, Variable] = {}
    for node in toposort(outputs):
        inputs = [new.get(each, each) for each in node.inputs]
        if isinstance(getattr(node.op, "core_op", node.op), HasInnerGraph):  # its types are fixed
            pairs = zip(inputs, node.inputs, strict=True)
            inputs = [each.astype(old.dtype) if _is_short(old) else each for each, old in pairs]
        is_arithmetic = isinstance(node.op, Elemwise) and not isinstance(node.op.scalar_op, Cast)
        if is_arithmetic and _is_short(node.outputs[0]):
            inputs = [each.astype("float64") for each in inputs]
        if inputs != node.inputs:
            rebuilt = node.clone_with_new_inputs(inputs, strict=False)
            new.update(zip(node.outputs, rebuilt.outputs, strict=True))
    return [new.get(each, each) for each in outputs]


def _is_short(variable: Variable) -> bool:
    return getattr(variable.type, "dtype", None) in ("float16", "float32")
