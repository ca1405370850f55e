"""Users' dicts and lists of actions, as compiled code reads them."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import TypingError, types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.extending import (
    overload,
    overload_method,
    typeof_impl,
)

from tdkit.jit.compiler import CAREFUL
from tdkit.jit.faithful.lists import LONGEST_TUPLE, Container, in_one_type, member, register
from tdkit.jit.faithful.user_code import compiled_class
from tdkit.jit.intrinsics import Emitter, Typed, emitted
from tdkit.jit.layout import Known, is_number, lay_out
from tdkit.jit.memory import shared
from tdkit.jit.parts import always

Column = np.ndarray | tuple[Any, ...]


class _Picked(NamedTuple):
    distinct: tuple[object, ...]
    codes: np.ndarray


def column(items: Sequence[Any], part_of: Callable[[Any], Any]) -> Column:
    """Many values of one type, for `nth` to read. Raises a TypeError if they have several."""
    if all(map(is_number, items)):
        return shared(items)
    if (
        all(isinstance(item, tuple) for item in items)
        and len(set(map(len, items))) == 1
        and items[0]
    ):
        columns = tuple(column(each, part_of) for each in zip(*items, strict=True))
        cls = type(items[0])
        return columns if cls is tuple else compiled_class(cls)._make(columns)
    keys = [item if isinstance(item, str) else id(item) for item in items]
    distinct = dict(zip(keys, items, strict=True))
    codes = {key: code for code, key in enumerate(distinct)}
    parts = part_of(tuple(distinct.values()))
    if not isinstance(lay_out(parts, [], {}).type(), types.UniTuple):
        raise TypeError(items)
    return _Picked(parts, shared([codes[key] for key in keys]))


def _item_type(kind: types.Type) -> types.Type:
    if isinstance(kind, types.Array):
        return kind.dtype
    if not len(kind):
        return types.int64
    if (cls := getattr(kind, "instance_class", None)) is _Picked:
        return kind[0].dtype
    members = [_item_type(each) for each in kind]
    return cls.numba_type(members) if cls else types.Tuple(members)


def _item(emit: Emitter, column: Typed, index: ir.Value) -> ir.Value:
    context, builder, kind = emit.context, emit.builder, _item_type(column.type)
    if isinstance(column.type, types.Array):
        return context.unpack_value(builder, kind, builder.gep(emit.data(column), [index]))
    if not (members := emit.members(column)):
        return index
    if getattr(column.type, "instance_class", None) is not _Picked:
        return context.make_tuple(builder, kind, [_item(emit, each, index) for each in members])
    distinct = cgutils.alloca_once_value(builder, members[0].value)
    return builder.load(cgutils.gep(builder, distinct, 0, _item(emit, members[1], index)))


@emitted(lambda column, index: _item_type(column)(column, types.int64))
def nth(emit: Emitter, column: Typed, index: Typed) -> ir.Value:
    """One of the values in a `column`, which must have so many. In `()`, each is its own index."""
    return _item(emit, column, index.value)


class _DictType(Container):
    def __init__(self, members: list[types.Type]) -> None:
        super().__init__(Dict._fields, members)
        self.dtype = _item_type(self.members["keys"])

    @staticmethod
    def listed(given: Any) -> list[Any]:
        return [nth(_keys(given), index) for index in range(_size(given))]


class Dict(NamedTuple):
    """A dict that cannot change. A key that is written out is found while compiling."""

    size: int
    keys: Column
    values: Column  # empty if they are of several types
    names: Known  # the keys that are text, unless they are many
    named: tuple[object, ...]  # their values, each in its own type

    @staticmethod
    def numba_type(members: list[types.Type]) -> types.Type:
        return _DictType(members)

    @classmethod
    def of(cls, given: Mapping[Any, object], part_of: Callable[[Any], Any]) -> "Dict":
        """Raises a TypeError if its keys are of several types."""
        names = tuple(key for key in given if isinstance(key, str) and len(given) <= LONGEST_TUPLE)
        try:
            values = column(list(given.values()), part_of)
        except TypeError:
            values = ()
        named = tuple(part_of(given[name]) for name in names)
        return cls(len(given), column(list(given), part_of), values, Known(names), named)


def constant(value: Any) -> Any:
    """A global's dicts and lists, in forms that Numba can compile in. Raises a TypeError."""
    if type(value) is dict:
        return Dict.of(value, constant)
    if type(value) is not list:
        return value
    items = in_one_type(value)
    return items if isinstance(items, tuple) else tuple(map(constant, items))


register(Dict, _DictType)
typeof_impl.register(Known)(lambda known, _: known)


@lower_constant(Known)
def _lower_known(context: Any, builder: ir.IRBuilder, kind: Known, given: Known) -> ir.Value:
    return context.get_dummy_value()


_size, _keys, _values, _named = map(member, ("size", "keys", "values", "named"))


def _find(given: object, key: object) -> int:
    raise NotImplementedError


@overload(_find, jit_options=CAREFUL, strict=False)
def _compiled_find(given: types.Type, key: types.Type) -> object:
    def find(given: object, key: object) -> int:
        for index in range(_size(given)):
            if nth(_keys(given), index) == key:
                return index
        return -1

    return find


def _place_of(given: _DictType, key: types.Type) -> int | None:
    """Of a key that is written out. Any other needs values of one type."""
    names = given.members["names"].value
    if isinstance(key, types.StringLiteral) and key.literal_value in names:
        return int(names.index(key.literal_value))
    if given.members["values"] == types.Tuple(()):
        raise TypingError("A dict whose values are of several types needs its keys written out")
    return None


@overload(operator.getitem, jit_options=CAREFUL, strict=False, prefer_literal=True)
def _getitem(given: types.Type, key: types.Type) -> object:
    if not isinstance(given, _DictType):
        return None
    if (place := _place_of(given, key)) is not None:
        return lambda given, key: _named(given)[place]

    def look_up(given: object, key: object) -> object:
        index = _find(given, key)
        if index < 0:
            raise KeyError("a dict lacks the key that was asked for")
        return nth(_values(given), index)

    return look_up


@overload_method(_DictType, "get", jit_options=CAREFUL, strict=False, prefer_literal=True)
def _get(given: _DictType, key: types.Type, default: object = None) -> object:
    if (place := _place_of(given, key)) is not None:
        return lambda given, key, default=None: _named(given)[place]

    def get(given: object, key: object, default: object = None) -> object:
        index = _find(given, key)
        return default if index < 0 else nth(_values(given), index)

    return get


def _all_values(given: object) -> list[object]:
    return [nth(_values(given), index) for index in range(_size(given))]


def _all_items(given: object) -> list[object]:
    return [(nth(_keys(given), at), nth(_values(given), at)) for at in range(_size(given))]


for _name, _function in ("keys", _DictType.listed), ("values", _all_values), ("items", _all_items):
    overload_method(_DictType, _name, jit_options=CAREFUL, strict=False)(always(_function))


@overload(len, jit_options=CAREFUL, strict=False)
def _len(given: types.Type) -> object:
    return (lambda given: _size(given)) if isinstance(given, _DictType) else None


@overload(operator.contains, jit_options=CAREFUL, strict=False)
def _contains(given: types.Type, key: types.Type) -> object:
    return (lambda given, key: _find(given, key) >= 0) if isinstance(given, _DictType) else None
