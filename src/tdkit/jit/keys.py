"""A simulator's states, which are numbers or flat tuples, as records to keep and to hash."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import TypingError, types
from numba.core import cgutils, typing
from numba.core.registry import cpu_target

from tdkit.jit.faithful.arithmetic import Arithmetic
from tdkit.jit.faithful.promotion import number_type
from tdkit.jit.intrinsics import WORD, Emitter, Typed, emitted
from tdkit.jit.memory import record_dtype

_PLAIN = int, float
_ALONE = "value"  # the one field of a state that is not a tuple


@functools.cache
def key_dtype(kinds: str, is_tuple: bool) -> np.dtype:
    """Each of `kinds` is NumPy's letter for an integer, an unsigned integer or a float."""
    names = [f"f{index}" for index in range(len(kinds))] if is_tuple else [_ALONE]
    widths = {"i": "i8", "u": "u8", "f": "f8"}
    return record_dtype(**{name: widths[kind] for name, kind in zip(names, kinds, strict=True)})


def is_tuple(dtype: np.dtype) -> bool:
    """Whether the states that these records hold are tuples."""
    return dtype.names != (_ALONE,)


@functools.cache
def kinds_of(dtype: np.dtype) -> str:
    """NumPy's letter for the kind of each field."""
    return "".join(dtype[name].kind for name in dtype.names or ())


def fields_of(state: object, dtype: np.dtype) -> tuple[Any, ...]:
    """A state that may be given as a number, a sequence or an array, as a tuple."""
    fields = tuple(_numbers_in(state))
    if len(fields) != len(kinds_of(dtype)):
        raise ValueError(state)
    return fields


def _numbers_in(state: object) -> list[object]:
    if isinstance(state, np.ndarray):
        return list(state.ravel().tolist())
    if not isinstance(state, Iterable) or isinstance(state, str):
        return [state]
    return [x for item in state for x in ([item] if type(item) in _PLAIN else _numbers_in(item))]


def states_of(keys: np.ndarray) -> list[Any]:
    """The states that an array of records holds."""
    return list((keys if is_tuple(keys.dtype) else keys[_ALONE]).tolist())


def state_type(record: types.Record) -> types.Type:
    """Of the states that a record holds."""
    members = [record.typeof(name) for name in record.fields]
    return members[0] if _ALONE in record.fields else types.Tuple(members)


def _fields(emit: Emitter, record: Typed) -> Iterator[tuple[types.Type, ir.Value]]:
    """Each field's type and address."""
    for name in record.type.fields:
        kind, offset = record.type.typeof(name), record.type.offset(name)
        stored = emit.context.get_data_type(kind)
        yield kind, cgutils.get_record_member(emit.builder, record.value, offset, stored)


@emitted(lambda record: state_type(record)(record))
def fetch(emit: Emitter, record: Typed) -> ir.Value | list[ir.Value]:
    """The state that a record holds."""
    values = [emit.context.unpack_value(emit.builder, *field) for field in _fields(emit, record)]
    return values[0] if _ALONE in record.type.fields else values


def holds(field: types.Type, given: types.Type) -> bool:
    """Whether a number of type `given` can be kept in a `field`."""
    if isinstance(field, types.Float):
        return cpu_target.typing_context.can_convert(given, types.float64) is not None
    return isinstance(given, types.Integer | types.Boolean | types.IntEnumMember)


def converted(emit: Arithmetic, number: Typed, field: types.Type) -> Typed:
    """A number as the `field` that `holds` it keeps it. One that does not fit raises."""
    if isinstance(field, types.Float):  # -0.0 becomes 0.0
        value = emit.cast(emit.cast(number, types.float64), field).value
        return Typed(emit.builder.fadd(value, value.type(0)), field)
    number = emit.cast(number, number_type(number.type))
    if field == types.boolean != number.type:
        is_other = emit.builder.icmp_unsigned(">", number.value, number.value.type(1))
        emit.forbid(is_other, OverflowError, "a number does not fit in bool")
    return emit.cast(number, field) if field == types.boolean else emit.fitted(number, field)


def _without_loss(record: types.Record, state: types.Type) -> typing.Signature:
    expected = [record.typeof(name) for name in record.fields]
    given = list(state) if isinstance(state, types.BaseTuple) else [state]
    if len(expected) != len(given) or not all(map(holds, expected, given)):
        raise TypingError(f"The state changes type, from {state_type(record)} to {state}")
    return types.none(record, state)


@emitted(_without_loss)
def put(emit: Emitter, record: Typed, state: Typed) -> None:
    """Write a state to a record. One that would lose anything by it does not compile."""
    for (kind, address), member in zip(_fields(emit, record), emit.members(state), strict=True):
        value = converted(Arithmetic(emit.context, emit.builder, "a state"), member, kind).value
        emit.context.pack_value(emit.builder, kind, value, address)


@emitted(lambda state, numbers: types.none(state, numbers))
def unpack(emit: Emitter, state: Typed, numbers: Typed) -> None:
    """Write a fetched state's numbers to an array that is long enough."""
    data = emit.data(numbers)
    for index, member in enumerate(emit.members(state)):
        value = emit.cast(member, numbers.type.dtype).value
        emit.builder.store(value, emit.builder.gep(data, [WORD(index)], inbounds=True))


@emitted(lambda state: types.uint64(state))
def digest(emit: Emitter, state: Typed) -> ir.Value:
    """A hash of a fetched state. Its high bits are the well-mixed ones."""
    builder, mixed = emit.builder, WORD(0)
    for value, kind in emit.members(state):
        if isinstance(kind, types.Float):  # whose low bits are often 0
            value = builder.bitcast(value, WORD)
            value = builder.xor(value, builder.lshr(value, WORD(32)))
        mixed = builder.xor(mixed, builder.lshr(mixed, WORD(29)))
        mixed = builder.add(mixed, builder.zext(value, WORD))
        mixed = builder.mul(mixed, WORD(0x9E3779B97F4A7C15))
    return mixed
