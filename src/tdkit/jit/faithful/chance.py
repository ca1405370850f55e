"""Arithmetic on a uniform draw that has no value yet. Its stream decides each comparison."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import base, cgutils
from numba.extending import lower_cast, make_attribute_wrapper, models, overload, register_model

from tdkit.jit.compiler import CAREFUL
from tdkit.jit.faithful.chance_type import OPEN_OPERATIONS, ChanceType
from tdkit.jit.faithful.distributions import jitable
from tdkit.jit.faithful.promotion import COMPARISONS
from tdkit.jit.intrinsics import Emitter, Typed, emitted

Function = Callable[..., Any]
Chance = Any  # a value of `ChanceType`
_FIELDS = {"index": types.int64, "offset": types.float64, "slope": types.float64}


@register_model(ChanceType)
class _Model(models.StructModel):
    def __init__(self, manager: object, kind: ChanceType) -> None:
        super().__init__(manager, kind, [("stream", kind.stream), *_FIELDS.items()])

    # Numba would copy the stream's records whenever a draw is returned. They must stay shared.
    get_data_type = get_return_type = models.StructModel.get_value_type
    as_data = from_data = as_return = from_return = lambda self, builder, value: value

    def load_from_data_pointer(self, builder: ir.IRBuilder, pointer: ir.Value, **_: int) -> object:
        return builder.load(pointer)


for _name in "stream", *_FIELDS:
    make_attribute_wrapper(ChanceType, _name, _name)


@emitted(lambda stream, *_: ChanceType(stream)(stream, *_FIELDS.values()))
def chance(emit: Emitter, stream: Typed, index: Typed, offset: Typed, slope: Typed) -> ir.Value:
    """`offset + slope * u`, where `u` is the draw that `stream` knows by `index`."""
    made = cgutils.create_struct_proxy(ChanceType(stream.type))(emit.context, emit.builder)
    made.stream, made.index = stream.value, index.value
    made.offset, made.slope = offset.value, slope.value
    return made._getvalue()


@jitable
def _sampled(x: Chance) -> float:
    return x.offset + x.slope * x.stream.pin(x.index)


@lower_cast(ChanceType, types.Number)
@lower_cast(ChanceType, types.Boolean)
def _cast(
    context: base.BaseContext, builder: ir.IRBuilder, kind: ChanceType, to: types.Type, x: ir.Value
) -> ir.Value:
    number = Emitter(context, builder).apply(_sampled, Typed(x, kind)).value
    return context.cast(builder, number, types.float64, to)


@jitable
def _at(x: Chance, share: float) -> float:
    """Its value at this `share` of the way along the stretch that it is known to lie in."""
    return x.offset + x.slope * x.stream.along(x.index, share)


@jitable
def _split(x: Chance, bar: float) -> None:
    if x.slope != 0:
        size = (abs(bar) + abs(x.offset)) / abs(x.slope)
        x.stream.split(x.index, (bar - x.offset) / x.slope, size)


def _beside(x: object, bars: object) -> Any:
    """A draw as a number that is on the right side of each of `bars`; anything else as it is."""
    raise NotImplementedError


@overload(_beside, jit_options=CAREFUL, strict=False)
def _compiled_beside(x: types.Type, bars: types.Type) -> object:
    def one(x: Chance, bars: float) -> float:
        _split(x, float(bars))
        return _at(x, 0.5)

    def many(x: Chance, bars: np.ndarray) -> float:
        for bar in bars.flat:
            _split(x, float(bar))
        return _at(x, 0.5)

    if not isinstance(x, ChanceType):
        return lambda x, bars: x
    return many if isinstance(bars, types.Array) else one


@jitable
def _between_steps(x: Chance, shift: float) -> float:
    """A number that lies between the same two of the whole numbers plus `shift`, by bisection."""
    one, other = _at(x, 0.0) - shift, _at(x, 1.0) - shift
    low, high = math.floor(min(one, other)), math.floor(max(one, other))
    while low < high:
        middle = (low + high + 1) // 2
        if _beside(x, middle + shift) < middle + shift:
            high = middle - 1
        else:
            low = middle
    return _at(x, 0.5)


@jitable
def _moved(x: Chance, factor: float, amount: float) -> Chance:
    return chance(x.stream, x.index, x.offset * factor + amount, x.slope * factor)


def _comparing(compare: Function) -> Function:
    return lambda x, y: compare(_beside(x, y), _beside(y, x))


def _rounding(function: Function) -> Function:
    shift = 0.5 * (function is round)
    return lambda x: function(_between_steps(x, shift))


_OPERATIONS: dict[tuple[object, str], Function] = {
    (operator.add, "cn"): lambda x, y: _moved(x, 1.0, y),
    (operator.add, "nc"): lambda x, y: _moved(y, 1.0, x),
    (operator.sub, "cn"): lambda x, y: _moved(x, 1.0, -1.0 * y),
    (operator.sub, "nc"): lambda x, y: _moved(y, -1.0, x),
    (operator.mul, "cn"): lambda x, y: _moved(x, y, 0.0),
    (operator.mul, "nc"): lambda x, y: _moved(y, x, 0.0),
    (operator.truediv, "cn"): lambda x, y: chance(x.stream, x.index, x.offset / y, x.slope / y),
    (operator.neg, "c"): lambda x: _moved(x, -1.0, 0.0),
    (np.searchsorted, "ac"): lambda a, x: np.searchsorted(a, _beside(x, a)),
    (np.searchsorted, "ac?"): lambda a, x, side: np.searchsorted(a, _beside(x, a), side),
    **{(f, shape): _comparing(f) for f in COMPARISONS for shape in ("cn", "nc", "ca", "ac")},
    **{(f, "c"): _rounding(f) for f in (int, round, math.floor, math.ceil, np.floor, np.ceil)},
}
OPEN_OPERATIONS.update({key: jitable(function) for key, function in _OPERATIONS.items()})
