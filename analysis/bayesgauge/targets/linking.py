"""Calling a model's numba code, by its address, from loops that are compiled once for all models.

Numba would otherwise copy the model's code into each caller and optimise it all again, which takes
seconds even when the code itself is cached. This relies on numba's own calling convention.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from numba import types
from numba.core import cgutils

VECTOR, INTEGERS = types.float64[::1], types.int64[::1]


class Signature(NamedTuple):
    """A function that takes arrays of these types, and returns arrays of so many dimensions."""

    arguments: tuple[types.Array, ...]
    ndims: tuple[int, ...]

    def address_of(self, function: numba.core.dispatcher.Dispatcher) -> int:
        """Compile it. The address is good for as long as ``function`` is kept."""
        _, folded = function.fold_argument_types(self.arguments, {})  # it may take *args
        function.compile(folded)
        code = function.overloads[folded]
        returned = [(each.dtype, each.ndim) for each in code.signature.return_type]
        assert returned == [(types.float64, ndim) for ndim in self.ndims]
        return code.library.get_pointer_to_function(code.fndesc.llvm_func_name)

    def caller(self) -> Callable[..., Any]:
        """Return ``call(address, (arguments))`` for numba code. Exceptions pass through it."""
        result = types.Tuple([types.Array(types.float64, ndim, "A") for ndim in self.ndims])

        def generate(context: Any, builder: Any, signature: object, values: list[Any]) -> object:
            convention, arguments = context.call_conv, cgutils.unpack_tuple(builder, values[1])
            kind = convention.get_function_type(result, self.arguments)
            function = builder.inttoptr(values[0], kind.as_pointer())
            status, returned = convention.call_function(
                builder, function, result, self.arguments, arguments
            )
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return returned

        @numba.extending.intrinsic
        def call(context: object, address: object, arguments: object) -> tuple[object, object]:
            return result(types.int64, types.Tuple(self.arguments)), generate

        return call
