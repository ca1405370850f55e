"""Asking for memory before it is needed."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]`. An index out of range does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, small = context.make_array(array)(context, builder, args[0]).data, ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, small, small, small])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        builder.call(function, [address, small(0), small(3), small(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.none(array, types.uint64), emit
