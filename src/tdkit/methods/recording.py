"""A method that learns like another, and keeps a log of its latest episode."""

import dataclasses
from typing import Any

from tdkit.methods.memory import STATE, scalars, tape
from tdkit.methods.method import Method
from tdkit.methods.step import Step
from tdkit.values import Values

LOG = "rule.step_log.entries"
_NUMBERS = dict.fromkeys(["reward", "rho", "value", "next_value", "td_error"], float)


def recording(method: Method) -> Method:
    """`method`, with a tape that a run saves as `LOG`."""
    cls = type(method)
    fields = [
        ("step_log", Any, tape(state=STATE, next_state=STATE, terminated=bool, **_NUMBERS)),
        ("log_status", Any, scalars(is_complete=bool)),
    ]
    scope = {"learn": _learn, "end": _end, "own_learn": cls.learn, "own_end": cls.end}
    options: Any = {"frozen": True, "kw_only": True, "repr": False}
    made = dataclasses.make_dataclass(
        cls.__name__, fields, bases=(cls,), namespace=scope, **options
    )
    made.__module__ = cls.__module__
    return made(**{name: getattr(method, name) for name in method.setting_names()})


def _learn(self: Any, q: Values, step: Step) -> None:
    if self.log_status.is_complete:
        self.log_status.is_complete = False
        self.step_log.keep(0)
    entry = self.step_log.append()
    entry.state, entry.next_state = q.number(step.state), q.number(step.next_state)
    entry.reward, entry.rho, entry.terminated = step.reward, step.rho, step.terminated
    entry.value = q.value(step.state, 0)
    entry.next_value = 0.0 if step.terminated else q.value(step.next_state, 0)
    entry.td_error = step.reward + step.discount * entry.next_value - entry.value
    self.own_learn(q, step)


def _end(self: Any, q: Values, step: Step) -> None:
    self.log_status.is_complete = True
    self.own_end(q, step)
