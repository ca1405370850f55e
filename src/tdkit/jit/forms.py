"""A state as its user writes it, and as the number or flat tuple that tdkit keeps: its key."""

import itertools
import math
from collections import namedtuple
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import TypingError, types
from numba.core import cgutils, typing

from tdkit.jit.faithful.arithmetic import Arithmetic
from tdkit.jit.faithful.user_code import compiled_class
from tdkit.jit.identity.fingerprint import fingerprint
from tdkit.jit.intrinsics import WORD, Emitter, Typed, emitted
from tdkit.jit.keys import converted, fields_of, holds, key_dtype, kinds_of, state_type
from tdkit.jit.layout import Known

_WHOLE = int, np.integer, np.bool_
_PLAIN = {"i": "int64", "u": "uint64", "f": "float64"}
_WORDS = {"int64": "an int", "uint64": "a uint64", "float64": "a float", "bool": "a bool"}


@dataclass(frozen=True)
class Form:
    """A number, an array, or a tuple of other forms, which may have names."""

    element: str = ""  # NumPy's name for the type of the number, or of those in the array
    shape: tuple[int, ...] = ()
    parts: tuple["Form", ...] = ()
    names: tuple[str, ...] = ()
    cls: Any = field(default=None, compare=False, repr=False)  # the user's NamedTuple

    @classmethod
    def of(cls, state: object) -> "Form":
        """Raises a ValueError for what is no state."""
        if isinstance(state, np.ndarray) and state.dtype.kind in "biuf" and state.ndim:
            if not state.size:
                raise ValueError(state)
            return cls(state.dtype.name, state.shape)
        if not isinstance(state, tuple) or not state:
            return cls(_PLAIN[_kind(state)])
        if not (names := getattr(state, "_fields", ())):
            return cls(parts=tuple(map(cls.of, state)))
        declared = getattr(type(state), "__annotations__", {})
        parts = (
            cls("float64")
            if declared.get(name) in (float, "float") and isinstance(item, _WHOLE)
            else cls("bool")
            if isinstance(item, bool | np.bool_) and declared.get(name) not in (int, "int")
            else cls.of(item)
            for name, item in zip(names, state, strict=True)
        )
        return cls(parts=tuple(parts), names=names, cls=type(state))

    @classmethod
    def plain(cls, kinds: str, is_tuple: bool) -> "Form":
        """That of a state which is its own key."""
        parts = tuple(cls(_PLAIN[kind]) for kind in kinds)
        return cls(parts=parts) if is_tuple else parts[0]

    @cached_property
    def elements(self) -> tuple[str, ...]:
        """The type of each of its numbers."""
        inner = tuple(element for part in self.parts for element in part.elements)
        return inner or (self.element,) * math.prod(self.shape)

    @cached_property
    def dtype(self) -> np.dtype:
        """Of the records that hold its keys."""
        kinds = ("u" if e == "uint64" else "f" if e[0] == "f" else "i" for e in self.elements)
        return key_dtype("".join(kinds), self._is_many)

    @cached_property
    def is_plain(self) -> bool:
        """Whether a state is its own key."""
        return self == Form.plain(kinds_of(self.dtype), self._is_many)

    def labels(self, name: str = "") -> list[str]:
        """A name for each of its numbers, such as `stock` and `orders_0`."""
        if not self._is_many:
            return [name]
        if self.shape:
            return ["_".join([name, *map(str, at)]) for at in np.ndindex(self.shape)]
        own = (f"{name}_{each}" if name else each for each in self.names or range(len(self.parts)))
        return [x for part, n in zip(self.parts, own, strict=True) for x in part.labels(str(n))]

    def key(self, state: object) -> Any:
        """Raises a ValueError unless `state` has this form. A whole number may be a float."""
        numbers = self._numbers(state)
        return tuple(numbers) if self._is_many else numbers[0]

    def read(self, given: object) -> Any:
        """The key of a state from outside, whose numbers may be arranged in any way."""
        if self.names and isinstance(given, dict):
            given = tuple(given[name] for name in self.names)
        numbers = tuple(map(_convert, kinds_of(self.dtype), fields_of(given, self.dtype)))
        return numbers if self._is_many else numbers[0]

    def shown(self, key: Any) -> Any:
        """The state itself, made afresh so that its user may edit it."""
        return key if self.is_plain else self._built(iter(key))

    def __str__(self) -> str:
        if self.shape:
            return f"an array of {self.element} with shape {self.shape}"
        return (
            ", ".join(f"({p})" if p.parts else str(p) for p in self.parts) or _WORDS[self.element]
        )

    def __getstate__(self) -> dict[str, object]:
        """Without what it has worked out, which includes a class that pickle could not find."""
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @property
    def _is_many(self) -> bool:
        return bool(self.shape or self.parts)

    @cached_property
    def _class(self) -> Any:
        return self.cls or cast(Any, namedtuple)("State", self.names)

    def _numbers(self, state: Any) -> list[Any]:
        if self.parts:
            names = getattr(state, "_fields", self.names) if self.names else ()
            if not isinstance(state, tuple) or names != self.names:
                raise ValueError(state)
            return [x for p, item in zip(self.parts, state, strict=True) for x in p._numbers(item)]
        if self.shape:
            if not isinstance(state, np.ndarray) or state.shape != self.shape:
                raise ValueError(state)
            is_float = self.element[0] == "f"
            if state.dtype.kind not in ("biuf" if is_float else "biu"):
                raise ValueError(state)
            kept = state.astype(self.element)
            if not (kept == (kept if is_float else state)).all():
                raise ValueError(state)
            return list((kept + 0.0 if is_float else kept + 0).ravel().tolist())
        kind = kinds_of(self.dtype)
        if _kind(state) == "f" != kind or (self.element == "bool" and state not in (0, 1)):
            raise ValueError(state)
        return [_convert(kind, state)]

    def _built(self, numbers: Iterator[Any]) -> Any:
        if self.parts:
            items = [part._built(numbers) for part in self.parts]
            return self._class._make(items) if self.names else tuple(items)
        if self.shape:
            items = list(itertools.islice(numbers, len(self.elements)))
            return np.array(items, self.element).reshape(self.shape)
        number = next(numbers)
        return bool(number) if self.element == "bool" else _convert(self.element[0], number)

    # The same in compiled code.

    @property
    def compiled(self) -> Known:
        """What `shown` and `key_of` take."""
        return Known(self, fingerprint(self, self._type))

    @property
    def _type(self) -> types.Type:
        if self.parts:
            members = [part._type for part in self.parts]
            return (
                compiled_class(self._class).numba_type(members)
                if self.names
                else types.Tuple(members)
            )
        number = numba.from_dtype(np.dtype(self.element))
        return types.Array(number, len(self.shape), "C") if self.shape else number

    def _fits(self, given: types.Type) -> bool:
        if self.parts:
            names = getattr(given, "fields", self.names) if self.names else ()
            is_alike = isinstance(given, types.BaseTuple) and len(given) == len(self.parts)
            return (
                is_alike and tuple(names) == self.names and all(map(Form._fits, self.parts, given))
            )
        if self.shape:
            is_alike = isinstance(given, types.Array) and given.ndim == len(self.shape)
            return is_alike and holds(self._type.dtype, given.dtype)
        return holds(self._type, given)

    def _emit_numbers(self, emit: Arithmetic, state: Typed) -> list[Typed]:
        if self.parts:
            pairs = zip(self.parts, emit.members(state), strict=True)
            return [number for part, item in pairs for number in part._emit_numbers(emit, item)]
        if not self.shape:
            return [converted(emit, state, self._type)]
        context, builder = emit.context, emit.builder
        array = context.make_array(state.type)(context, builder, state.value)
        for found, length in zip(
            cgutils.unpack_tuple(builder, array.shape), self.shape, strict=True
        ):
            problem = f"the shape is no longer {self.shape}"
            emit.forbid(builder.icmp_signed("!=", found, WORD(length)), ValueError, problem)
        numbers = []
        for at in np.ndindex(self.shape):
            address = cgutils.get_item_pointer(
                context, builder, state.type, array, [*map(WORD, at)]
            )
            item = Typed(context.unpack_value(builder, state.type.dtype, address), state.type.dtype)
            numbers.append(converted(emit, item, self._type.dtype))
        return numbers

    def _emit_built(self, emit: Emitter, numbers: Iterator[Typed]) -> ir.Value:
        context, builder, kind = emit.context, emit.builder, self._type
        if self.parts:
            items = [part._emit_built(emit, numbers) for part in self.parts]
            return context.make_tuple(builder, kind, items)
        if not self.shape:
            return emit.cast(next(numbers), kind).value
        size, stored = len(self.elements), context.get_data_type(kind.dtype)
        room = cgutils.alloca_once(builder, ir.ArrayType(stored, size))
        for index in range(size):
            item = emit.cast(next(numbers), kind.dtype).value
            context.pack_value(builder, kind.dtype, item, cgutils.gep(builder, room, 0, index))
        array, like = context.make_array(kind)(context, builder), np.empty(self.shape, self.element)
        context.populate_array(
            array,
            data=cgutils.gep(builder, room, 0, 0),
            shape=[*map(WORD, like.shape)],
            strides=[*map(WORD, like.strides)],
            itemsize=WORD(like.itemsize),
            meminfo=None,
        )
        return array._getvalue()


def _kind(number: object) -> str:
    if isinstance(number, np.uint64):
        return "u"
    if isinstance(number, _WHOLE) and -(2**63) <= int(number) < 2**63:
        return "i"
    if isinstance(number, float | np.floating) and not math.isnan(number):
        return "f"
    raise ValueError(number)


def _convert(kind: str, item: float) -> float | np.uint64:
    return float(item) + 0.0 if kind == "f" else int(item) if kind == "i" else np.uint64(item)


@emitted(lambda form, key: form.value._type(form, key))
def shown(emit: Emitter, form: Typed, key: Typed) -> ir.Value:
    """The state itself. An array is on the caller's stack, so the caller must not return it."""
    return form.type.value._emit_built(emit, iter(emit.members(key)))


def _key_signature(form: Known, state: types.Type) -> typing.Signature:
    if not form.value._fits(state):
        raise TypingError(f"The state changes type, from ({form.value}) to {state}")
    return state_type(numba.from_dtype(form.value.dtype))(form, state)


@emitted(_key_signature)
def key_of(emit: Emitter, form: Typed, state: Typed) -> ir.Value | list[ir.Value]:
    """A state that would lose anything by it does not compile, or raises."""
    own: Form = form.type.value
    numbers = own._emit_numbers(Arithmetic(emit.context, emit.builder, "a state"), state)
    kinds = (numba.from_dtype(np.dtype(_PLAIN[kind])) for kind in kinds_of(own.dtype))
    values = [emit.cast(*each).value for each in zip(numbers, kinds, strict=True)]
    return values if own._is_many else values[0]
