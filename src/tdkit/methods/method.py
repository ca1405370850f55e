"""A method is a rule with its settings. `@rule` turns a class with a `learn` function into one."""

import dataclasses
import functools
import inspect
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from tdkit.errors import InputError, suggestion
from tdkit.jit.identity.origins import is_ours
from tdkit.methods.names import check_hooks, check_looks_ahead, check_members, names_read
from tdkit.methods.schedules import Decay, PerVisit, Schedule
from tdkit.methods.settings import checked, checked_schedule, declare
from tdkit.methods.settings import setting as setting
from tdkit.methods.step import Step
from tdkit.source_files import load_class, names_a_class
from tdkit.values import Values

RULES: dict[str, type["Method"]] = {}
PLANNERS: dict[str, type["Method"]] = {}
METHODS = ChainMap(RULES, PLANNERS)

# An off-policy rule can explore each state until it is familiar, and never needs to stop.
_OFF_POLICY: dict[str, Schedule] = {"alpha": PerVisit(30), "epsilon": PerVisit(100, end=0.1)}
# An on-policy rule would come to shun the states where it still explores, so it explores less
# everywhere at once. Its values keep changing as it does, so its step size keeps a floor.
_ON_POLICY: dict[str, Schedule] = {
    "alpha": PerVisit(100, end=0.005),
    "epsilon": Decay(0.1, 0.002, steps=3_000_000),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Method:
    """The settings that all rules share. Each is a constant, a schedule or None for the default.

    Attributes:
        alpha: the step size.
        epsilon: the chance of a random action.
        temperature: explore by softmax instead of epsilon-greedy.
    """

    alpha: Schedule | None = None
    epsilon: Schedule | None = None
    temperature: Schedule | None = None

    name: ClassVar[str]
    plays: ClassVar[bool] = True  # False for a planner, which has no rule and no episodes
    controls: ClassVar[bool] = True  # False for a rule that only predicts
    looks_ahead: ClassVar[bool] = False  # the next action is chosen before the update
    on_afterstates: ClassVar[bool] = False  # actions share the values of the positions they reach
    has_twins: ClassVar[bool] = False  # the store keeps two more estimates of each value
    is_on_policy: ClassVar[bool] = False  # it learns about its own exploration
    defaults: ClassVar[Mapping[str, Schedule]] = {}  # where the rule needs other schedules
    prediction_alpha: ClassVar[Schedule] = PerVisit(1000, start=0.1)

    def learn(self, q: Values, step: Step) -> None:
        """Update `q` after one step."""
        raise NotImplementedError

    def end(self, q: Values, step: Step) -> None:
        """Finish an episode's learning. Only the fields of `step` about what follows are valid."""

    def __post_init__(self) -> None:
        if self.epsilon is not None and self.temperature is not None:
            raise InputError("Give epsilon or temperature, not both.")
        for name, high in ("alpha", 1), ("epsilon", 1), ("temperature", float("inf")):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked_schedule(name, given, low=0, high=high))
        if self.temperature is not None and _has_no_use(self, "temperature"):
            raise InputError(f"{type(self).__name__} chooses its actions; leave temperature out.")
        if self.alpha == 0:
            raise InputError("An alpha of 0 learns nothing; use a number above 0 and at most 1.")
        for field in dataclasses.fields(self)[len(dataclasses.fields(Method)) :]:
            if field.init:
                value = checked(type(self), field, getattr(self, field.name))
                object.__setattr__(self, field.name, value)

    @classmethod
    def setting_names(cls) -> list[str]:
        """The keywords that it takes."""
        return [field.name for field in dataclasses.fields(cls) if field.init]

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """Every setting in force, defaults included."""
        given = {name: getattr(self, name) for name in self.setting_names()}
        defaults = {**(_ON_POLICY if self.learns_its_behaviour else _OFF_POLICY), **self.defaults}
        if not self.controls:
            defaults = {"alpha": self.prediction_alpha}
        elif self.temperature is not None or _has_no_use(self, "epsilon"):
            del defaults["epsilon"]
        return defaults | {name: value for name, value in given.items() if value is not None}

    @property
    def is_custom(self) -> bool:
        """Whether its rule was written outside tdkit, and is therefore compiled with checks."""
        return not is_ours(type(self).__module__)

    @property
    def learns_its_behaviour(self) -> bool:
        """Whether its values are those of the policy that it acts by."""
        return self.is_on_policy and getattr(self, "target", None) is None

    def for_prediction(self) -> Self:
        """With the step size that suits prediction, unless it has one of its own."""
        if self.epsilon is not None or self.temperature is not None:
            raise InputError("Prediction follows the given policy; leave out the exploration.")
        return self if self.alpha else dataclasses.replace(self, alpha=self.prediction_alpha)

    def __repr__(self) -> str:
        given = ((name, getattr(self, name)) for name in self.setting_names())
        settings = ", ".join(f"{name}={value!r}" for name, value in given if value is not None)
        return f"{type(self).__name__}({settings})"


def chooses(method: Method) -> bool:
    """Whether its rule picks the actions."""
    return hasattr(method, "choose")


def actor_name(method: "Method | type[Method]") -> str | None:
    """That of the memory which is its policy, if it has one."""
    names = [field.name for field in dataclasses.fields(method) if "is_actor" in field.metadata]
    if len(names) > 1:
        raise InputError(f"A rule has one policy, and {' and '.join(names)} are actors; keep one.")
    if names and method.on_afterstates:
        raise InputError(f"The actor {names[0]} needs action values; leave on_afterstates out.")
    return next(iter(names), None)


def _has_no_use(method: Method, exploration: str) -> bool:
    acts_itself = chooses(method) or actor_name(method)
    return bool(acts_itself) and exploration not in names_read(type(method))


Class = TypeVar("Class", bound=type)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def rule(cls: Class) -> Class:
    """Make a class with `learn(self, q, step)` a method. Its annotated fields are its settings."""
    if not inspect.isclass(cls):
        raise InputError(f"@rule goes above a class with a method learn, and {cls!r} is no class.")
    if not is_ours(cls.__module__):
        check_members(cls, Method)
        declare(cls)
    made: Any = dataclass(cls, frozen=True, kw_only=True, repr=False)
    if not issubclass(made, Method):
        scope = {"__module__": cls.__module__, "__doc__": cls.__doc__}
        return rule(type(cls.__name__, (made, Method), scope))  # type: ignore[return-value]
    if made.learn is Method.learn:
        raise InputError(f"{cls.__name__} needs a method learn(self, q, step).")
    if not is_ours(made.__module__):
        check_hooks(made)
        check_looks_ahead(made, made.looks_ahead)
    actor_name(made)
    made.name = re.sub("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", cls.__name__).lower()
    if (taken := METHODS.get(made.name)) and is_ours(taken.__module__):
        made.name = f"my-{made.name}"  # so that a saved result never resumes under the other rule
    RULES[made.name] = made
    return cls


def as_rule(name: str) -> type[Method]:
    """The rule called `name`, however it is hyphenated or capitalised, or `file.py:Class`."""
    if names_a_class(name):
        found = load_class(name)  # which is not called, since it may have settings to be given
        is_rule = isinstance(found, type) and RULES.get(getattr(found, "name", "")) is found
        return found if is_rule else type(as_method(found))
    for known, found in METHODS.items():
        if known.replace("-", "") == re.sub("[-_ ()]", "", name.lower()):
            return found
    hint = suggestion(name, METHODS, f"choose from {', '.join(METHODS)}")
    raise InputError(f"There is no method called {name!r}; {hint}")


def as_method(given: object, default: str = "q-learning") -> Method:
    """A method from itself, its class or its name."""
    if given is None or isinstance(given, str):
        given = as_rule(given or default)
    if isinstance(given, type) and issubclass(given, Method):
        given = given()
    if not isinstance(given, Method) or "name" not in vars(type(given)):
        raise InputError(
            f"{given!r} is not a method; give one such as QLearning(), or a class under @rule."
        )
    return given
