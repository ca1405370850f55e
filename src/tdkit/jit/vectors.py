"""Short rows of 32-bit whole numbers that stay in registers, as LLVM's portable vectors."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.extending import intrinsic, register_model

LANES = 32
_SMALL = ir.IntType(32)
_VECTOR = ir.VectorType(_SMALL, LANES)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, _VECTOR)


_vector = _VectorType("Vector")


@intrinsic
def zeros(typing_context: Any) -> Any:
    return _vector(), lambda *_: _VECTOR(None)


@intrinsic
def load(typing_context: Any, array: Any, first: Any) -> Any:
    """`array.flat[first : first + LANES]`, all of which must exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4)

    return _vector(array, types.int64), emit


@intrinsic
def store(typing_context: Any, array: Any, first: Any, count: Any, vector: Any) -> Any:
    """Write up to `count` lanes to `array[first:]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.icmp_signed("<", _VECTOR(list(range(LANES))), _repeated(builder, args[2]))
        given = [args[3], _address(context, builder, array, *args[:2]), _SMALL(4), mask]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in given])
        name = f"llvm.masked.store.v{LANES}i32.p0"
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.uint32, _vector), emit


@intrinsic
def plus(typing_context: Any, left: Any, right: Any) -> Any:
    return _vector(_vector, _vector), lambda context, builder, signature, args: builder.add(*args)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), number, _SMALL(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))
