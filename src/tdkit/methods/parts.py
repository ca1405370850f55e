"""Turning a method into the parts that compiled code runs."""

import dataclasses
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import numpy as np

from tdkit.errors import InputError
from tdkit.jit import Record
from tdkit.jit.faithful.user_code import part_class
from tdkit.jit.identity.bytecode import has_loop
from tdkit.jit.layout import is_number
from tdkit.jit.memory import record_dtype, shared
from tdkit.methods.actor import Actor
from tdkit.methods.allocator import RuleAllocator
from tdkit.methods.exploration import (
    EpsilonGreedy,
    Exploration,
    Given,
    NoChoice,
    Perturbed,
    Softmax,
    TargetPolicy,
)
from tdkit.methods.method import Method, actor_name, chooses
from tdkit.methods.names import check_looks_ahead, members, names_read
from tdkit.methods.schedules import ByStep, Constant, Decay, PerVisit, schedule_part
from tdkit.methods.varying import VISITS, Counting, present_value

_NOT_THE_RULES = {*vars(Method), "target"} - {"learn", "end"}


def rule_class(method: Method) -> Any:
    """The class of the method's part: its functions, with its numbers and memory as fields."""
    cls = type(method)
    if method.is_custom:  # again, since its helpers may have been defined after it
        check_looks_ahead(cls, method.looks_ahead)
    own = {name: value for name, value in members(cls).items() if name not in _NOT_THE_RULES}
    functions: dict[str, Any] = {n: v for n, v in own.items() if isinstance(v, FunctionType)}
    values = _values(method)
    varying = [name for name, value in values.items() if isinstance(value, Decay | PerVisit)]
    fields = sorted(values.keys() - varying | memories(method).keys())
    fields += [f"{name}_schedule_" for name in varying] + [VISITS] * bool(varying)
    for place, name in enumerate(varying, len(fields) - len(varying) - 1):
        functions[name] = present_value(place, len(fields) - 1, name == "alpha")
    return part_class(cls.__name__, fields, functions, careful=method.is_custom)


def rule_part(cls: Any, method: Method, allocator: RuleAllocator) -> Any:
    """An instance of the method's `rule_class`, with its memory."""
    values, memory = _values(method), allocator.rows.memory
    counted = [name for name, value in values.items() if isinstance(value, PerVisit)]
    for name, value in list(values.items()):
        if isinstance(value, Decay | PerVisit):
            part = schedule_part(value, allocator.clock)
            is_by_step = name == "alpha" and allocator.is_dense  # as the store counts it
            values[f"{name}_schedule_"] = ByStep(part, allocator.clock) if is_by_step else part
            values[VISITS] = memory.scratch((), record_dtype(state=np.int64, pair=np.int64))
    for name, traits in memories(method).items():
        values[name] = traits["create"](allocator._replace(name=f"{allocator.name}.{name}"))
    rule = cls._make(values[name] for name in cls._fields)
    if not counted:
        return rule
    return Counting(rule, values[VISITS], memory.arrays["visits"], "alpha" in counted)


def actor_part(method: Method, rule: Any) -> Actor | None:
    """From within its `rule_part`."""
    own, name = rule.rule if isinstance(rule, Counting) else rule, actor_name(method)
    return own[own._fields.index(name)] if name else None


def memories(method: Method) -> dict[str, Mapping[str, Any]]:
    """The traits of each thing that its rule remembers, by name."""
    return {f.name: f.metadata for f in dataclasses.fields(method) if "create" in f.metadata}


def _values(method: Method) -> dict[str, Any]:
    """The settings and constants that compiled code can read."""
    read = names_read(type(method)) - {"target"}
    found: dict[str, Any] = {}
    own = {n: v for n, v in members(type(method)).items() if n not in _NOT_THE_RULES}
    for name, value in (own | method.settings).items():
        if name not in read and (name in _NOT_THE_RULES or isinstance(value, str)):
            continue
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.ndim:
            found[name] = shared(value)
        elif is_number(value) or isinstance(value, str | Decay | PerVisit):
            found[name] = value
    return found


def behaviour_part(method: Method, clock: Record, n_actions: int) -> Exploration:
    """The policy that the method acts by. A rule that chooses only learns about it."""
    if n_actions == 1:
        return NoChoice()
    if method.temperature is not None:
        return Softmax(schedule_part(method.temperature, clock))
    return EpsilonGreedy(schedule_part(method.settings.get("epsilon", 0.0), clock))


def own_behaviour(method: Method, choice: Any, clock: Record) -> Any:
    """A rule's `choice`, with the random actions of any epsilon that it does not read itself."""
    if not method.epsilon or "epsilon" in names_read(type(method)):
        return choice
    return Perturbed(schedule_part(method.epsilon, clock), choice)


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
    return any(isinstance(v, PerVisit) for name, v in method.settings.items() if name != "alpha")


def is_one_step(method: Method) -> bool:
    """Whether it learns with no loop, and has no other hook."""
    own = (value for name, value in members(type(method)).items() if name not in _NOT_THE_RULES)
    acts_itself = chooses(method) or actor_name(method)
    loops = any(isinstance(each, FunctionType) and has_loop(each) for each in own)
    return method.plays and type(method).end is Method.end and not (loops or acts_itself)


def keeps_states(method: Method) -> bool:
    """Whether it may use a handle later than the next step."""
    return _has_memory(method, "lists_states" if method.on_afterstates else "holds_states")


def needs_table(method: Method) -> bool:
    """Whether its memory has a row for each state."""
    return _has_memory(method, "by_state")


def _has_memory(method: Method, trait: str) -> bool:
    return any(traits.get(trait) for traits in memories(method).values())
