"""Methods that play no episodes. They ask a simulator about any state and action that they like."""

import functools
from dataclasses import dataclass
from typing import Any

from tdkit.errors import InputError
from tdkit.methods.method import PLANNERS, Method


@dataclass(frozen=True, kw_only=True, repr=False)
class Planner(Method):
    """Its work is done by a driver of its own, in `engine`."""

    plays = False

    def __init_subclass__(cls) -> None:
        PLANNERS[cls.name] = cls

    def __post_init__(self) -> None:
        for name in Method.setting_names():
            if getattr(self, name) is not None:
                raise InputError(
                    f"{self.name} has no {name}; leave it out, or name a method such as q-learning."
                )

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        return {}


class ModelPlanning(Planner):
    """Derive the model from the simulator, and solve it: all of it, or the part that matters.

    Sutton and Barto, chapters 4 and 8. Growing the model where the policy leaves it follows Dean,
    Kaelbling, Kirman and Nicholson (1995).
    """

    name = "model-planning"


class WideTD(Planner):
    """Train a `Network` by trying every action of a state on the same random draws.

    It is approximate policy iteration. Values come from λ-returns, and the gaps between actions
    from one step of look-ahead, in which the noise that the actions share cancels.
    """

    name = "wide-td"
