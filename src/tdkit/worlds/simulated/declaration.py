"""Declaring a simulator, and making a world of one."""

import dataclasses
import enum
import inspect
import math
from collections import Counter
from collections.abc import Collection, Hashable, Set
from typing import Any, TypeVar, cast

from tdkit.errors import InputError, check_count
from tdkit.mdp import Objective
from tdkit.worlds.numbering import Listed, Numbering, Range, hashable
from tdkit.worlds.simulated.checker import try_out
from tdkit.worlds.simulated.parameters import frozen, is_structure
from tdkit.worlds.simulated.world import SimulatorWorld

Class = TypeVar("Class", bound=type)

_SIGNATURES = {
    "reset": "self, rng",
    "step": "self, state, action, rng",
    "legal": "self, state, action",
    "move": "self, state, action",
    "reply": "self, afterstate, rng",
    "canonical": "self, afterstate",
    "player": "self, state",
}
_MOST_ACTIONS = 10**6
_MARK = "__is_simulator__"


def simulator(cls: Class) -> Class:
    """Mark a dataclass or a NamedTuple as a simulator.

    Its fields are parameters, and its methods plain Python. It has `n_actions` or `actions`,
    `reset(rng)`, and either `step(state, action, rng)` or both `move(state, action)` and
    `reply(afterstate, rng)`.
    """
    name = cls.__name__
    if not inspect.get_annotations(cls):  # if it has some, @dataclass may be about to follow
        _require_structure(cls)
    splits = hasattr(cls, "move") or hasattr(cls, "reply")
    needed = (
        ("reset", "move", "reply") if splits and not hasattr(cls, "step") else ("reset", "step")
    )
    for method, signature in _SIGNATURES.items():
        function = getattr(cls, method, None)
        if not inspect.isfunction(function) and method not in needed:
            continue
        try:
            inspect.signature(function).bind(*signature.split())  # type: ignore[arg-type]
        except TypeError:
            raise InputError(f"{name} needs a method `def {method}({signature})`.") from None
    setattr(cls, _MARK, True)
    return cls


def is_simulator(thing: object) -> bool:
    """Whether it is a class under `@simulator`, or one of its instances."""
    return hasattr(thing, _MARK)


def from_simulator(given: Any, keywords: dict[str, object]) -> SimulatorWorld:
    """From a simulator or its class. `keywords` set its fields."""
    instance = frozen(_instance(given, keywords))
    actions = _actions(instance)
    gamma, limit = getattr(instance, "gamma", None), getattr(instance, "time_limit", None)
    checked, continuous = try_out(instance, actions)
    forms, names = checked.forms, getattr(instance, "state_names", ())
    return SimulatorWorld(
        name=type(instance).__name__,
        states=Range(0),
        actions=actions,
        gamma=None if gamma is None else Objective.of(gamma).given,
        time_limit=None if limit is None else check_count("time_limit", limit),
        simulator=instance,
        forms=forms,
        given_names=(names,) if isinstance(names, str) else tuple(map(str, names)),
        timed=bool(checked.timed),
        state_dtype=forms["state"].dtype,
        afterstate_dtype=forms["afterstate"].dtype if "afterstate" in forms else None,
        masked=checked.has("legal"),
        two_players=checked.has("player"),
        continuous=continuous,
    )


def built_in(world: SimulatorWorld, name: str, **keywords: object) -> SimulatorWorld:
    """Marked so that a saved file can make it again."""
    return dataclasses.replace(world, name=name, recipe={"name": name, "keywords": keywords})


def _require_structure(cls: type) -> None:
    if not is_structure(cls):
        raise InputError(
            "A simulator is a dataclass or a NamedTuple; put `@dataclass` above the class, or "
            f"write `class {cls.__name__}(NamedTuple):`."
        )


def _instance(given: Any, keywords: dict[str, Any]) -> Any:
    cls = given if isinstance(given, type) else type(given)
    _require_structure(cls)
    try:
        if given is cls:
            return cls(**keywords)
        if isinstance(given, tuple):
            return cast(Any, given)._replace(**keywords)
        return dataclasses.replace(given, **keywords) if keywords else given
    except (TypeError, ValueError) as error:
        fields = ", ".join(inspect.signature(cls).parameters)
        raise InputError(
            f"The simulator could not be made ({error}); its fields are {fields}."
        ) from None


def _actions(instance: Any) -> Numbering:
    labels = tuple(map(str, getattr(instance, "action_names", ())))
    actions: Numbering
    if (count := getattr(instance, "n_actions", None)) is not None:
        actions = Range(check_count("n_actions", count, high=_MOST_ACTIONS), labels=labels)
    elif hasattr(instance, "actions"):
        values = _values(instance.actions)
        names = tuple(value.name for value in values if isinstance(value, enum.Enum))
        actions = Listed(values, labels or (names if len(names) == len(values) else ()))
    else:
        raise InputError(
            f"{type(instance).__name__} does not say what actions it has; add a field n_actions, "
            "or list their values as actions."
        )
    if labels and len(labels) != actions.size:
        raise InputError(
            f"There are {len(labels)} action_names; give one for each of {actions.size}."
        )
    return actions


def _values(given: Any) -> tuple[Hashable, ...]:
    if not isinstance(given, Collection) or isinstance(given, str | Set) or not len(given):
        raise InputError(f"actions must list one or more values in order, not {given!r}.")
    check_count("The number of actions", len(given), high=_MOST_ACTIONS)
    values = tuple(map(hashable, given))
    for value in values:
        if not _is_value(value):
            raise InputError(f"The action {value!r} is no value; use numbers, text or tuples.")
    for value, count in Counter(values).most_common(1):
        if count > 1:
            raise InputError(f"The action {value!r} is listed twice; list each one once.")
    return values


def _is_value(action: object) -> bool:
    if isinstance(action, tuple):
        return all(map(_is_value, action))
    is_nan = isinstance(action, float) and math.isnan(action)
    return isinstance(action, Hashable) and not is_nan
