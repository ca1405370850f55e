"""One draw or an array of them, for parameters that are numbers or sequences, as in NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import typing
from numba.extending import lower_builtin, overload, type_callable
from numpy.typing import DTypeLike

from tdkit.jit.compiler import CAREFUL
from tdkit.jit.faithful.distributions import Source, jitable
from tdkit.jit.faithful.lists import SEQUENCE_TYPES
from tdkit.jit.intrinsics import Emitter, Typed

Size = int | tuple[int, ...] | None
One = Callable[..., Any]  # of a stream and up to three numbers

_SEQUENCES = tuple, list, range, np.ndarray
_SEQUENCE_TYPES = *SEQUENCE_TYPES, types.Array


def reals(parameters: tuple[Any, ...]) -> tuple[Any, ...]:
    """With each single number as a float, so that a distribution compiles once."""
    return tuple(each if isinstance(each, _SEQUENCES) else float(each) for each in parameters)


@type_callable(reals)
def _type_reals(context: typing.Context) -> Callable[[types.Type], types.Type]:
    return lambda parameters: types.Tuple(
        [each if isinstance(each, _SEQUENCE_TYPES) else types.float64 for each in parameters]
    )


@lower_builtin(reals, types.BaseTuple)
def _lower_reals(
    context: Any, builder: ir.IRBuilder, signature: typing.Signature, values: list[ir.Value]
) -> ir.Value:
    emit, kind = Emitter(context, builder), signature.return_type
    items = map(emit.cast, emit.members(Typed(values[0], signature.args[0])), kind)
    result = context.make_tuple(builder, kind, [item.value for item in items])
    context.nrt.incref(builder, kind, result)
    return result


@jitable
def sized(one: One, dtype: DTypeLike, size: Size, stream: Source, parameters: tuple) -> Any:
    """Every draw has the same parameters."""
    if size is None:
        return one(stream, *parameters)
    draws = np.empty(size, dtype)
    for index in range(draws.size):
        draws.flat[index] = one(stream, *parameters)
    return draws


@jitable
def rows(
    fill: One, dtype: DTypeLike, size: Size, stream: Source, parameters: tuple, length: int
) -> np.ndarray:
    """For a distribution each of whose draws is a row of this length."""
    if size is None:
        row = np.empty(length, dtype)
        fill(stream, row, *parameters)
        return row
    frame = np.empty(size, np.bool_)
    draws = np.empty((frame.size, length), dtype)
    for row in draws:
        fill(stream, row, *parameters)
    return draws.reshape(frame.shape + (length,))  # noqa: RUF005


def _broadcasting(count: int) -> Callable[..., np.ndarray]:
    def broadcast(
        one: One, dtype: DTypeLike, size: Size, stream: Source, parameters: tuple
    ) -> np.ndarray:
        three = (parameters + (0.0, 0.0))[:3]  # noqa: RUF005
        a, b, c = np.asarray(three[0]), np.asarray(three[1]), np.asarray(three[2])
        draws = np.empty(_shape(size, a.shape, b.shape, c.shape), dtype)
        for index in range(draws.size):
            items = _item(a, draws, index), _item(b, draws, index), _item(c, draws, index)
            draws.flat[index] = one(stream, *items[:count])
        return draws

    return broadcast


@jitable
def _shape(size: Size, a: tuple, b: tuple, c: tuple) -> Any:
    if size is None:
        return _wider(a, _wider(b, c))
    return size


def _wider(one: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(one, other)


@overload(_wider, jit_options=CAREFUL, strict=False)
def _compiled_wider(one: types.BaseTuple, other: types.BaseTuple) -> object:
    """Numba's own is slow, and nearly always one of the two is a number's."""
    if len(one) and len(other):
        return _wider
    return lambda one, other: one + other


@jitable
def _item(parameter: np.ndarray, draws: np.ndarray, index: int) -> float:
    """The parameter of the draw at this flat index."""
    lengths, place, stride = (1,) + parameter.shape, 0, 1  # noqa: RUF005
    for axis in range(1, parameter.ndim + 1):
        length = lengths[-axis]
        if axis > draws.ndim or (length != 1 and length != draws.shape[-axis]):
            raise ValueError("rng was given parameters and a size whose shapes do not fit")
        place += stride * (index % length)
        index, stride = index // draws.shape[-axis], stride * length
    return float(parameter.flat[place])


def drawn(one: One, dtype: DTypeLike, size: Size, stream: Source, parameters: tuple) -> Any:
    """A parameter that is a sequence gives each draw its own."""
    is_many = any(isinstance(each, _SEQUENCES) for each in parameters)
    draw = _broadcasting(len(parameters)) if is_many else sized
    return draw(one, dtype, size, stream, parameters)


@overload(drawn, jit_options=CAREFUL, strict=False)
def _compiled_drawn(
    one: types.Type, dtype: types.Type, size: types.Type, stream: types.Type, parameters: Any
) -> object:
    is_many = any(isinstance(each, _SEQUENCE_TYPES) for each in parameters)
    return _broadcasting(len(parameters)) if is_many else sized
