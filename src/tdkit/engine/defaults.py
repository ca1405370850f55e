"""What is chosen for a run when the user does not say."""

import dataclasses
import reprlib
from typing import Any

from tdkit.errors import InputError
from tdkit.features import FeatureSet, Fourier, Network, NTuples, Tiles
from tdkit.methods import Decay, Method
from tdkit.methods.planners import WideTD
from tdkit.methods.schedules import Schedule
from tdkit.worlds.world import World

Wanted = FeatureSet | type[Tiles | Fourier | Network] | bool | None  # False asks for a table


def default_method(world: World | None, features: Wanted = None) -> str:
    """Its name."""
    if isinstance(chosen_features(world, features), Network):
        return WideTD.name
    if world and world.afterstate_dtype is not None:
        return "afterstate-td"
    return "sarsa-lambda" if chosen_features(world, features) else "q-learning"


def schedule_steps(world: World) -> int:
    """States share weights, so visits do not say how well one is known. Time has to."""
    return 300_000 if world.is_live else 1_000_000


def chosen_features(world: World | None, given: Wanted) -> FeatureSet | None:
    """None for a table. They have yet to be fitted to the world."""
    if given is None and world is not None:
        return world.features or (Tiles() if world.continuous else None)
    if isinstance(given, type) and issubclass(given, Tiles | Fourier | Network):
        return given()
    if given is not None and given is not False and not isinstance(given, FeatureSet):
        raise InputError(
            "features must be Tiles(), Bins(), Fourier(), NTuples(...), Network(), "
            "Features(matrix) or Features(function), or False for a table, "
            f"not {reprlib.repr(given)}."
        )
    return given or None


def features_for(world: World, method: Method, given: Wanted) -> FeatureSet | None:
    """`chosen_features`, once it is known that a network and its method have met."""
    is_wide = isinstance(method, WideTD)
    if is_wide and given is None and not isinstance(world.features, Network):
        given = Network()
    if isinstance(chosen := chosen_features(world, given), Network):
        if world.state_dtype is None or world.is_live or world.two_players:
            raise InputError(
                f"A Network learns to act in a simulator of one player, which {world.name} is not; "
                "use a table or Tiles, or write it with @simulator."
            )
        if not is_wide:
            raise InputError(
                f"{method.name} cannot train a Network; call train with no method, or use Tiles."
            )
    elif is_wide:
        raise InputError(f"{method.name} trains a Network; leave features out, or give Network().")
    return chosen


def with_schedules(method: Method, world: World, features: FeatureSet) -> Method:
    """`method` with what it leaves open filled in."""
    if not method.plays:
        return method
    steps = schedule_steps(world)
    epsilon = (0.2, 0.0) if world.is_live else (0.5, 0.02)
    defaults: dict[str, Schedule] = {
        "alpha": Decay(0.3, 0.01, steps=steps),
        "epsilon": Decay(*epsilon, steps=steps),
    }
    if isinstance(features, NTuples):  # boards are many, and a game of chance explores by itself
        is_solitaire = method.on_afterstates and not world.two_players
        defaults = {"alpha": 0.1, "epsilon": 0.0 if is_solitaire else 0.1}
    if "epsilon" not in method.settings or world.n_actions == 1:
        del defaults["epsilon"]
    left: dict[str, Any] = {
        name: v for name, v in defaults.items() if getattr(method, name) is None
    }
    return dataclasses.replace(method, **left) if left and method.controls else method
