"""Turning a method into the parts that compiled code runs."""

import dataclasses
from types import FunctionType
from typing import Any

import numpy as np

from tdkit.errors import InputError
from tdkit.jit import Record
from tdkit.jit.faithful.user_code import part_class
from tdkit.jit.identity.bytecode import has_loop
from tdkit.jit.layout import is_number
from tdkit.jit.memory import shared
from tdkit.methods.exploration import (
    EpsilonGreedy,
    Exploration,
    Given,
    NoChoice,
    Softmax,
    TargetPolicy,
)
from tdkit.methods.memory import RuleAllocator
from tdkit.methods.method import Method
from tdkit.methods.names import check_looks_ahead, members
from tdkit.methods.schedules import Constant, PerVisit, schedule_part
from tdkit.methods.step import RulePart

_NOT_THE_RULES = {*vars(Method), "target"} - {"learn", "end"}


def rule_class(method: Method) -> Any:
    """The class of the method's part: its functions, with its numbers and memory as fields."""
    cls = type(method)
    if method.is_custom:  # again, since its helpers may have been defined after it
        check_looks_ahead(cls, method.looks_ahead)
    own = {name: value for name, value in members(cls).items() if name not in _NOT_THE_RULES}
    functions = {name: v for name, v in own.items() if isinstance(v, FunctionType)}
    constants = {name for name, value in own.items() if is_number(value)}
    numeric = {f.name for f in dataclasses.fields(method) if not isinstance(f.default, str)}
    fields = sorted(numeric - _NOT_THE_RULES | constants)
    return part_class(cls.__name__, fields, functions, careful=method.is_custom)


def rule_part(cls: Any, method: Method, allocator: RuleAllocator) -> RulePart:
    """An instance of the method's `rule_class`, with its memory."""
    values = {name: getattr(method, name) for name in cls._fields}
    for field in dataclasses.fields(method):
        if "create" in field.metadata:
            own = allocator._replace(name=f"{allocator.name}.{field.name}")
            values[field.name] = field.metadata["create"](own)
    return cls._make(values.values())


def behaviour_part(method: Method, clock: Record, n_actions: int) -> Exploration:
    """The policy that the method acts by."""
    if n_actions == 1:
        return NoChoice()
    if method.temperature is not None:
        return Softmax(schedule_part(method.temperature, clock))
    return EpsilonGreedy(schedule_part(method.settings["epsilon"], clock))


def target_part(method: Method, behaviour: Exploration, shape: tuple[int, int]) -> TargetPolicy:
    """The policy that the rule learns about: its `target` setting, or else its behaviour."""
    target = method.settings.get("target")
    if target is None:
        return behaviour
    if isinstance(target, float):
        return EpsilonGreedy(Constant.of(target))
    if np.shape(target) != shape:
        raise InputError(f"target has shape {np.shape(target)}; give one of shape {shape}.")
    return Given(shared(target))


def explores_by_visits(method: Method) -> bool:
    """Whether the store has to count each state's visits."""
    return any(isinstance(method.settings.get(n), PerVisit) for n in ("epsilon", "temperature"))


def is_one_step(method: Method) -> bool:
    """Whether it learns with no loop, and has nothing to do at an episode's end."""
    own = (value for name, value in members(type(method)).items() if name not in _NOT_THE_RULES)
    loops = any(isinstance(each, FunctionType) and has_loop(each) for each in own)
    return method.plays and type(method).end is Method.end and not loops


def keeps_states(method: Method) -> bool:
    """Whether it may use a handle later than the next step."""
    return _has_memory(method, "lists_states" if method.on_afterstates else "holds_states")


def needs_table(method: Method) -> bool:
    """Whether its memory has a row for each state."""
    return _has_memory(method, "by_state")


def _has_memory(method: Method, trait: str) -> bool:
    return any(field.metadata.get(trait) for field in dataclasses.fields(method))
