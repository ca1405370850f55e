"""Names in a user's rule that would not do what they seem to."""

import inspect
from collections.abc import Mapping

from tdkit.errors import InputError
from tdkit.jit.identity.bytecode import names_in
from tdkit.jit.identity.fingerprint import functions_used
from tdkit.jit.identity.origins import is_ours

HOOKS = {"learn": "self, q, step", "end": "self, q, step", "choose": "self, q, state, rng"}
_SCHEDULES = "alpha", "epsilon", "temperature"
_TAKEN = "name", "target"  # besides the members that every method has


def members(cls: type) -> dict[str, object]:
    """Its own and those that it inherits."""
    scope = {name: value for base in cls.__mro__[-2::-1] for name, value in vars(base).items()}
    return {name: value for name, value in scope.items() if not name.startswith("__")}


def check_members(cls: type, base: type) -> None:
    """`base` is the class of all methods."""
    _check_reserved(cls, base)
    for name, value in members(cls).items():
        if inspect.isfunction(value) and value.__module__ == "tdkit.methods.memory":
            raise InputError(
                f"{cls.__name__}.{name} lacks brackets; write td.memory.{value.__name__}(...)."
            )
        if name in HOOKS and not _takes(value, HOOKS[name]):
            raise InputError(
                f"{cls.__name__}.{name} is a hook; define it as `def {name}({HOOKS[name]})`, or "
                "rename it."
            )
    if "__init__" in vars(cls) and "__dataclass_fields__" not in vars(cls):
        raise InputError(
            f"Nothing would call {cls.__name__}.__init__; declare settings in the class, as in "
            "`bonus: float = 1.0`, and whatever the rule changes with td.memory."
        )
    if (check := vars(cls).get("__post_init__")) and "__post_init__" not in _names_used([check]):
        raise InputError(f"{cls.__name__}.__post_init__ must call super().__post_init__() first.")


def _takes(hook: object, parameters: str) -> bool:
    count = parameters.count(",") + 1
    return inspect.isfunction(hook) and len(inspect.signature(hook).parameters) == count


def _check_reserved(cls: type, base: type) -> None:
    inherited = {name for each in cls.__mro__ if is_ours(each.__module__) for name in vars(each)}
    for each in cls.__mro__[:-1]:
        if is_ours(each.__module__):
            continue
        annotated = inspect.get_annotations(each)
        is_a_rule = "__dataclass_fields__" in vars(each) and issubclass(each, base)
        for name, value in (dict.fromkeys(annotated) | vars(each)).items():
            if name in _SCHEDULES and name not in annotated and not callable(value):
                raise InputError(
                    f"{cls.__name__} sets {name} without a type, which has no effect; "
                    f"write `{name}: float = {value!r}`."
                )
            is_given = (name == "name" and is_a_rule) or (name == "target" and name in inherited)
            if (callable(value) or not is_given) and _is_reserved(name, value, base):
                raise InputError(
                    f"{cls.__name__} has a member called {name!r}, which is a reserved name in a "
                    "rule; rename it."
                )


def _is_reserved(name: str, value: object, base: type) -> bool:
    if name.startswith("__") or name in HOOKS or name not in {*vars(base), *_TAKEN}:
        return False
    usual = vars(base).get(name)
    for kind in int, Mapping:  # a rule may set its flags and its defaults
        if isinstance(usual, kind):
            return not isinstance(value, kind)
    return callable(value) or name not in (*_SCHEDULES, "prediction_alpha")


def reads_ratio(cls: type) -> bool:
    """Whether a rule uses `step.rho`."""
    return "rho" in _names_used(list(members(cls).values()))


def check_hooks(cls: type) -> None:
    """A method that nothing calls was most likely meant to be called by the loop."""
    known = _names_used([value for base in cls.__mro__[:-1] for value in vars(base).values()])
    known |= {name for base in cls.__mro__ if is_ours(base.__module__) for name in vars(base)}
    for name, value in members(cls).items():
        if inspect.isfunction(value) and name not in {*known, *HOOKS} and not name.startswith("_"):
            raise InputError(
                f"Nothing would call {cls.__name__}.{name}: a rule's only hooks are learn, end "
                f"and choose; call it from one of those, or name it _{name}."
            )


def check_looks_ahead(cls: type, looks_ahead: bool) -> None:
    if not looks_ahead and "next_action" in _names_used(list(members(cls).values())):
        raise InputError(f"{cls.__name__} uses step.next_action, so set looks_ahead = True in it.")


def names_read(cls: type) -> set[str]:
    """The attributes and globals that a rule's methods mention, apart from those of every rule."""
    own = [value for value in members(cls).values() if inspect.isfunction(value)]
    own = [each for each in own if each.__module__ != "tdkit.methods.method"]
    return {name for function in own for name in names_in(function.__code__)}


def _names_used(values: list[object]) -> set[str]:
    """By the functions among `values`, and by all that those can reach."""
    own = {f"f{n}": value for n, value in enumerate(values) if inspect.isfunction(value)}
    reached = functions_used(type("Methods", (), own))
    return {name for function in reached for name in names_in(function.__code__)}
