"""The dot product, in vectors. It adds in the same order on every processor."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tdkit.jit import inline, u64
from tdkit.jit.intrinsics import WORD, Emitter, Typed, emitted

_LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), _LANES)


@inline
def dot(x: np.ndarray, start: int, count: int, weights: np.ndarray, layers: int, at: int) -> float:
    """Of `x[start : start + count]` and one column of every `layers`th row of `weights`.

    `at` is the flat index of the first of those weights.
    """
    stride, blocks = u64(layers) * u64(weights.shape[1]), u64(count) // u64(_LANES)
    total = _blocks(x, start, weights, at, stride, blocks) if blocks else 0.0
    for index in range(blocks * u64(_LANES), u64(count)):
        total += x[u64(start) + index] * weights.flat[u64(at) + index * stride]
    return total


@emitted(lambda x, start, weights, *_: types.float64(x, types.uint64, weights, *[types.uint64] * 3))
def _blocks(
    emit: Emitter, x: Typed, start: Typed, weights: Typed, at: Typed, stride: Typed, blocks: Typed
) -> ir.Value:
    builder = emit.builder

    def load(array: Typed, first: ir.Value, index: ir.Value, step: ir.Value) -> ir.Value:
        """Where `step` is compiled in as 1, LLVM keeps only the first form."""
        address = builder.gep(emit.data(array), [builder.add(first, builder.mul(index, step))])
        vector = _VECTOR(None)
        for lane in range(_LANES):
            number = builder.load(builder.gep(address, [builder.mul(WORD(lane), step)]))
            vector = builder.insert_element(vector, number, WORD(lane))
        whole = builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=8)
        return builder.select(builder.icmp_unsigned("==", step, WORD(1)), whole, vector)

    sums = cgutils.alloca_once_value(builder, _VECTOR(None))
    with cgutils.for_range(builder, blocks.value) as loop:
        index = builder.mul(loop.index, WORD(_LANES))
        factors = load(x, start.value, index, WORD(1)), load(weights, at.value, index, stride.value)
        builder.store(builder.fadd(builder.load(sums), builder.fmul(*factors)), sums)
    parts = [builder.extract_element(builder.load(sums), WORD(lane)) for lane in range(_LANES)]
    while half := len(parts) // 2:
        parts = list(map(builder.fadd, parts[:half], parts[half:]))
    return parts[0]
