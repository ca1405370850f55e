"""Products of float32 matrices in compiled code, by the BLAS that SciPy brings."""

import contextlib
import functools
from typing import TYPE_CHECKING

from llvmlite import ir
from numba import types
from numba.core import cgutils, typing
from numba.extending import get_cython_function_address

from tdkit.jit.intrinsics import Emitter, Typed, emitted

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

# Which factor is transposed, and whether the product is added to what `out` holds. They combine.
PLAIN, LEFT_T, RIGHT_T, ADD = 0, 1, 2, 4
_BYTE, _INT, _FLOAT = ir.IntType(8), ir.IntType(32), ir.FloatType()


@functools.cache
def sgemm() -> int:
    """Its address, which kernels are given at run time so that their code can be kept on disk."""
    return int(get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))


def single_threaded() -> contextlib.AbstractContextManager[object]:
    """BLAS's own threads would spin between calls, and round differently as their number varies."""
    return _libraries().limit(limits=1, user_api="blas")


@functools.cache
def _libraries() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    sgemm()  # it finds only those that are loaded
    return ThreadpoolController()


def _signature(*given: types.Type) -> typing.Signature:
    return types.none(types.int64, *given[1:4], types.UniTuple(types.int64, 3), types.int64)


@emitted(_signature)
def multiply(
    emit: Emitter, address: Typed, left: Typed, right: Typed, out: Typed, sizes: Typed, how: Typed
) -> None:
    """`out[:m, :n] = left[:m, :k] @ right[:k, :n]`, where `sizes` is (m, k, n)."""
    builder = emit.builder

    def by_reference(value: ir.Value) -> ir.Value:
        return cgutils.alloca_once_value(builder, value)

    def chosen(flag: int, yes: ir.Value, no: ir.Value) -> ir.Value:
        is_set = cgutils.is_not_null(builder, builder.and_(how.value, how.value.type(flag)))
        return by_reference(builder.select(is_set, yes, no))

    def matrix(array: Typed) -> list[ir.Value]:
        shape = emit.context.make_array(array.type)(emit.context, builder, array.value).shape
        return [
            emit.data(array),
            by_reference(builder.trunc(builder.extract_value(shape, 1), _INT)),
        ]

    m, k, n = (by_reference(builder.trunc(size.value, _INT)) for size in emit.members(sizes))
    turns = [chosen(flag, _BYTE(ord("T")), _BYTE(ord("N"))) for flag in (RIGHT_T, LEFT_T)]
    # BLAS reads by columns, so it sees every matrix transposed and takes the factors in reverse.
    factors = [by_reference(_FLOAT(1)), *matrix(right), *matrix(left)]
    values = [*turns, n, m, k, *factors, chosen(ADD, _FLOAT(1), _FLOAT(0)), *matrix(out)]
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.inttoptr(address.value, kind.as_pointer()), values)
