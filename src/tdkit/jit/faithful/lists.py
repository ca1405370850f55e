"""Users' lists and tuples of numbers, as compiled code reads them.

A short one is a tuple. One that is long, or is among rows of unequal length, is kept in an array
but must not act as one: `+` would add its items, and `[0]` would be false.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import typing
from numba.core.imputils import lower_constant
from numba.extending import (
    lower_builtin,
    models,
    overload,
    overload_method,
    register_model,
    typeof_impl,
)

from tdkit.jit.compiler import CAREFUL
from tdkit.jit.intrinsics import Emitter, Typed, emitted
from tdkit.jit.layout import is_number
from tdkit.jit.memory import shared

LONGEST_TUPLE = 100  # a longer one compiles slowly


class Container(types.IterableType):
    """The type of a NamedTuple of ours that stands for one of Python's containers."""

    dtype: types.Type  # of its items
    listed: Callable[[Any], list[Any]]  # what a loop over it meets

    def __init__(self, names: tuple[str, ...], members: list[types.Type]) -> None:
        self.members = dict(zip(names, members, strict=True))
        super().__init__(f"{type(self).__name__}({', '.join(map(str, members))})")

    @property
    def key(self) -> tuple[types.Type, ...]:
        return tuple(self.members.values())

    @property
    def iterator_type(self) -> types.Type:
        return types.List(self.dtype).iterator_type


def register(cls: Any, kind: type[Container]) -> None:
    """Let compiled code hold a `cls`, whose `numba_type` is a `kind`."""
    register_model(kind)(lambda manager, of: models.StructModel(manager, of, [*of.members.items()]))
    typeof_impl.register(cls)(lambda own, c: cls.numba_type([typeof_impl(x, c) for x in own]))


def member(name: str) -> Callable[..., Any]:
    """A function that reads this member of a container."""

    @emitted(lambda given: given.members[name](given))
    def read(emit: Emitter, given: Typed) -> ir.Value:
        return emit.builder.extract_value(given.value, [*given.type.members].index(name))

    return read


@lower_constant(Container)
def _constant(context: Any, builder: ir.IRBuilder, kind: Container, given: tuple) -> ir.Value:
    pairs = zip(kind.members.values(), given, strict=True)
    return context.make_tuple(
        builder, kind, [context.get_constant_generic(builder, *p) for p in pairs]
    )


@lower_builtin("getiter", Container)
def _iterate(
    context: Any, builder: ir.IRBuilder, signature: typing.Signature, values: list[ir.Value]
) -> ir.Value:
    [container], kind = signature.args, signature.return_type.container
    items = context.compile_internal(builder, type(container).listed, kind(container), values)
    iterator = context.get_function("getiter", signature.return_type(kind))(builder, [items])
    context.nrt.decref(builder, kind, items)
    return iterator


_array = member("array")


class ListType(Container):
    def __init__(self, array: types.Array) -> None:
        super().__init__(List._fields, [array])
        self.dtype = array.dtype if array.ndim == 1 else ListType(array.copy(ndim=array.ndim - 1))

    @staticmethod
    def listed(given: Any) -> list[Any]:
        return [given[index] for index in range(len(given))]


class List(NamedTuple):
    array: np.ndarray

    @staticmethod
    def numba_type(members: list[types.Type]) -> types.Type:
        return ListType(*members)


register(List, ListType)
SEQUENCE_TYPES = types.BaseTuple, types.List, ListType


def in_one_type(items: list[Any]) -> list[Any] | tuple[Any, ...]:
    """Compiled code can loop over a tuple, or index it by a variable, only if it has one type.

    Returns a list of items that are still to be converted, or else the finished whole.
    """
    if all(map(is_number, items)):
        if not 0 < len(items) <= LONGEST_TUPLE:
            return List(shared(items or np.zeros(0, int)))
        is_mixed = {isinstance(item, float | np.floating) for item in items} == {True, False}
        return list(map(float, items)) if is_mixed else items
    is_plain = all(type(row) is tuple or isinstance(row, list) for row in items)
    if not is_plain or not all(is_number(number) for row in items for number in row):
        return items
    if len(set(map(len, items))) > 1:
        dtype = np.array([number for row in items for number in row]).dtype
        return [List(shared(np.array(row, dtype))) for row in items]
    kinds = {tuple(map(type, row)) for row in items}
    if len(kinds) == 1 and len(set(*kinds)) > 1 and type(items[0]) is tuple:
        return tuple(items)  # records, such as (count, price)
    if len(set().union(*kinds)) > 1:
        items = np.array(items).tolist()
    return List(shared(items)) if np.size(items) > LONGEST_TUPLE else items


@emitted(lambda array: ListType(array)(array))
def _list_of(emit: Emitter, array: Typed) -> list[ir.Value]:
    return [array.value]


def _offer(function: Callable[..., Any], instead: Callable[..., Any]) -> None:
    @overload(function, jit_options=CAREFUL, strict=False)
    def choose(given: types.Type, *rest: types.Type) -> object:
        return instead if isinstance(given, ListType) else None


_offer(len, lambda given: len(_array(given)))
_offer(sum, lambda given: sum(list(given)))
_offer(bool, lambda given: len(given) > 0)
_offer(operator.not_, lambda given: len(given) == 0)
_offer(operator.contains, lambda given, item: item in _array(given))
_offer(np.asarray, lambda given: _array(given).copy())
_offer(np.array, lambda given: _array(given).copy())


@overload(operator.getitem, jit_options=CAREFUL, strict=False)
def _getitem(given: types.Type, index: types.Type) -> object:
    if not isinstance(given, ListType):
        return None
    if isinstance(index, types.SliceType):
        return lambda given, index: [given[at] for at in range(*index.indices(len(given)))]
    if isinstance(given.dtype, ListType):
        return lambda given, index: _list_of(_array(given)[int(index)])
    return lambda given, index: _array(given)[int(index)]


@overload_method(ListType, "index", jit_options=CAREFUL, strict=False)
def _index(given: ListType, item: types.Type) -> object:
    return lambda given, item: list(given).index(item)
