"""A simulator's fields: copied so that they cannot change, and in the types that compile."""

import copy
import dataclasses
import functools
import inspect
from collections import OrderedDict
from types import FunctionType, MappingProxyType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tdkit.features import FeatureSet
from tdkit.jit.faithful.dicts import Dict
from tdkit.jit.faithful.lists import List, in_one_type
from tdkit.jit.faithful.user_code import compiled_class, part_class
from tdkit.jit.identity.bytecode import names_in
from tdkit.jit.identity.fingerprint import fields_in, functions_used
from tdkit.jit.layout import is_number
from tdkit.jit.memory import shared

_CALLED = frozenset({"reset", "step", "legal", "move", "reply", "canonical", "player"})
_INHERITED = dir(NamedTuple("Empty", []))  # what every NamedTuple has


def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError("a field is read-only")


class FrozenList(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return FrozenList, (list(self),)


class FrozenDict(dict[Any, Any]):
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return FrozenDict, (dict(self),)


def is_structure(thing: object) -> bool:
    """Whether it is a dataclass or a NamedTuple, or an instance of one."""
    return dataclasses.is_dataclass(thing) or hasattr(thing, "_fields")


def frozen(value: Any) -> Any:
    """A copy that cannot change."""
    kind = type(value)
    if isinstance(value, np.ndarray):
        value = np.array(value, order="C")
        value.flags.writeable = False
    elif kind is tuple:
        value = tuple(map(frozen, value))
    elif kind in (list, FrozenList):
        value = FrozenList(map(frozen, value))
    elif kind in (dict, FrozenDict, OrderedDict, MappingProxyType):
        value = FrozenDict({key: frozen(item) for key, item in value.items()})
    elif kind is set:
        value = frozenset(value)
    elif is_structure(kind) and not isinstance(value, FeatureSet):
        value = _with_frozen_fields(value)
    return value


def _field(value: Any, declared: object) -> Any:
    """Whole numbers that stand for floats become floats, as they must to compile."""
    if type(value) is int and declared in (float, "float"):
        return float(value)
    is_mixed = type(value) in (tuple, list) and set(map(type, value)) == {int, float}
    return frozen(type(value)(map(float, value)) if is_mixed else value)


def _with_frozen_fields(given: Any) -> Any:
    classes = type(given).__mro__[::-1]
    declared = {n: t for cls in classes for n, t in inspect.get_annotations(cls).items()}
    if isinstance(given, tuple):
        fields = fields_in(given).items()
        return type(given)._make(_field(v, declared.get(n)) for n, v in fields)  # type: ignore[attr-defined]
    own = copy.copy(given)
    for name, member in _members(type(given)).items():
        if isinstance(member, functools.cached_property):  # or its first use would be a change
            getattr(own, name)
    for name, value in fields_in(own).items():
        object.__setattr__(own, name, _field(value, declared.get(name)))
    return own


def _members(cls: type) -> dict[str, object]:
    bases = [base for base in cls.__mro__[::-1] if base not in (object, tuple)]
    scope = {name: member for base in bases for name, member in vars(base).items()}
    inherited = _INHERITED if issubclass(cls, tuple) else ()
    return {n: v for n, v in scope.items() if not n.startswith("__") and n not in inherited}


def part_of(value: Any, mentioned: frozenset[str] | None = None) -> Any:
    """As a bundle can hold it. Raises a TypeError for what compiled code cannot use."""
    inner = functools.partial(part_of, mentioned=mentioned)
    if isinstance(value, str | List) or is_number(value):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.ndim:
        return shared(value)
    if isinstance(value, dict):
        return Dict.of(value, inner)
    if isinstance(value, tuple) and is_structure(value):
        return compiled_class(type(value))._make(map(inner, value))
    if is_structure(type(value)) and not isinstance(value, FeatureSet):
        return user_part(value, {}, mentioned)
    if isinstance(value, tuple | list | range | frozenset):
        items = in_one_type(list(value))
        return items if isinstance(items, tuple) else tuple(map(inner, items))
    raise TypeError(value)


def _method(thing: object, name: str) -> FunctionType | None:
    """A static method, or a field that holds a function, is given a `self` to ignore."""
    if not inspect.isfunction(member := inspect.getattr_static(thing, name)) or name in fields_in(
        thing
    ):
        is_computed = isinstance(member, property)
        function = None if is_computed else getattr(thing, name)
        return _ignoring_self(function) if inspect.isfunction(function) else None
    return member


def _ignoring_self(function: FunctionType) -> Any:
    return lambda self, *arguments: function(*arguments)


def user_part(
    thing: Any, defaults: dict[str, Any], mentioned: frozenset[str] | None = None
) -> tuple[object, ...]:
    """With its methods compiled, and the fields, constants and properties that code mentions."""
    own = _members(type(thing)) | fields_in(thing)
    written = {name: method for name in own if (method := _method(thing, name))}
    # A method that only Python calls may use a library like SciPy, which is slow to look through.
    mentioned, methods = mentioned or _CALLED, dict[str, FunctionType]()
    while reached := sorted((written.keys() & mentioned) - methods.keys()):
        methods |= {name: written[name] for name in reached}
        used = [each for name in reached for each in functions_used(written[name])]
        mentioned = mentioned.union(*(names_in(each.__code__) for each in used))
        mentioned = mentioned.union(own) if "getattr" in mentioned else mentioned
    fields = {}
    for name in sorted(own.keys() - written.keys()):
        if name in mentioned:
            value = getattr(thing, name)
            try:
                fields[name] = part_of(value, mentioned)
            except TypeError:  # code that uses it will say so
                continue
    methods = {name: f for name, f in defaults.items() if name not in own} | methods
    cls = part_class(type(thing).__name__, list(fields), methods, careful=True)
    return tuple.__new__(cls, fields.values())
