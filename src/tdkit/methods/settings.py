"""A rule's own settings: how they are declared, and what each may be given."""

import copy
import dataclasses
import inspect
import numbers
import re
from typing import Any

import numpy as np

from tdkit.errors import InputError, check_count, check_number
from tdkit.jit.identity.origins import is_ours
from tdkit.jit.memory import shared
from tdkit.methods.names import members
from tdkit.methods.schedules import Decay, PerVisit, Schedule
from tdkit.worlds.numbering import hashable

_ARRAY_TYPE = re.compile(r"array|\b(list|tuple|sequence)\b", re.IGNORECASE)


def setting(default: Any, **rules: Any) -> Any:
    """A rule's own setting, with its `low` and `high` bounds or a `check` that converts it."""
    if unknown := rules.keys() - {"low", "high", "check"}:
        raise InputError(f"A setting has no {min(unknown)!r}; give it low, high or check.")
    return dataclasses.field(default=hashable(default), metadata=rules)


def declare(cls: type) -> None:
    """Write a user's class as `dataclass` needs it: each field typed, with a hashable default."""
    types = inspect.get_annotations(cls)
    scope = members(cls)
    for name, value in scope.items():
        if isinstance(value, dataclasses.Field):
            types.setdefault(name, Any)
            setattr(cls, name, copy.copy(value))  # one from a plain base may serve several rules
    for name in (name for name, kind in types.items() if "ClassVar" not in str(kind)):
        if isinstance(default := scope.get(name), np.ndarray | list):
            setattr(cls, name, hashable(default))
        elif isinstance(default, dict | set):
            raise InputError(
                f"The setting {name} of {cls.__name__} is a {type(default).__name__}; make it a "
                "number or an array, or declare what the rule changes with td.memory."
            )
        elif name not in scope:
            setattr(cls, name, None)
    cls.__annotations__ = types


def checked(cls: type, field: dataclasses.Field, value: object) -> object:
    """`value` in the form that the setting keeps."""
    name, rules = field.name, field.metadata
    kind = field.type.__name__ if isinstance(field.type, type) else str(field.type)
    if "check" in rules:
        return rules["check"](value)
    if value is None and field.default is None:
        raise InputError(f"{cls.__name__} has no default for {name}; give it as {name}=.")
    if kind == "bool":
        if not isinstance(value, numbers.Integral | bool) or value not in (0, 1):
            raise InputError(f"{name} must be True or False, not {value!r}.")
        return bool(value)
    if kind == "int":
        return check_count(name, value, **{"low": -(10**15), **rules})
    if kind == "str":
        if not isinstance(value, str):
            raise InputError(f"{name} must be text, not {value!r}.")
        return value
    if _ARRAY_TYPE.search(kind) or isinstance(field.default, tuple):
        return _checked_array(name, value, **rules)
    if "Decay" in kind or not _is_built_in(cls, name):
        return checked_schedule(name, value, **rules)
    return check_number(name, value, **rules)


def checked_schedule(name: str, value: object, **bounds: float) -> Schedule:
    """A number, or a schedule that stays within the bounds."""
    if not isinstance(value, Decay | PerVisit):
        return check_number(name, value, **bounds)
    for level in value.start, value.end:
        check_number(name, level, **bounds)
    return value


def _checked_array(name: str, value: Any, **bounds: float) -> np.ndarray:
    """A read-only copy, in one of the three types that a saved file gives back."""
    try:
        array = np.asarray(value)
        array = array.astype({"b": bool, "i": int, "u": int, "f": float}[array.dtype.kind])
    except (KeyError, ValueError):
        array = np.zeros(0)
    if not (array.ndim and array.size):
        raise InputError(f"{name} must be an array of numbers, not {value!r:.60}.")
    for extreme in array.min(), array.max():
        check_number(f"Each entry of {name}", float(extreme), **bounds)
    return shared(array)


def _is_built_in(cls: type, name: str) -> bool:
    return any(is_ours(c.__module__) and name in inspect.get_annotations(c) for c in cls.__mro__)
