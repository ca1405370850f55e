"""Gymnasium's contract, and the ways in which environments are known to break it."""

import inspect
import sys
from collections.abc import Mapping

import gymnasium as gym

from tdkit.errors import InputError

Env = gym.Env

_PORT = "import gymnasium in its place, or wrap the environment in shimmy.GymV26CompatibilityV0"
_RESET = "write reset(self, *, seed=None, options=None), and return (observation, info)"
_STEP = "return (observation, reward, terminated, truncated, info)"


def layers(env: Env) -> list[Env]:
    """Its wrappers from the outermost in, and last the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def refuse_lookalike(thing: object) -> None:
    """Name what was meant to be a `gymnasium.Env`, or a class of them, and is not."""
    cls = thing if isinstance(thing, type) else type(thing)
    if _is_from_old_gym(cls):
        raise InputError(f"{cls.__name__} is written for the old gym package; {_PORT}.")
    if hasattr(cls, "step") and hasattr(cls, "reset"):
        raise InputError(
            f"A {cls.__name__} is not a world; derive it from gymnasium.Env, or put it under "
            "@simulator."
        )


def refuse_old_id(env_id: str) -> None:
    registration = sys.modules.get("gym.envs.registration")
    if env_id in getattr(registration, "__dict__", {}).get("registry", {}):
        raise InputError(f"{env_id} is registered with the old gym package; {_PORT}.")


def check_spaces(env: Env) -> None:
    name = type(env.unwrapped).__name__
    for attribute in "observation_space", "action_space":
        space = getattr(env, attribute, None)
        if _is_from_old_gym(type(space)):
            raise InputError(
                f"The {attribute} of {name} is from the old gym package; use gymnasium.spaces."
            )
        if not isinstance(space, gym.Space):
            raise InputError(
                f"The {attribute} of {name} is {space!r}; set it to one of gymnasium.spaces."
            )


def check_signature(env: Env) -> None:
    for layer in layers(env):
        try:
            inspect.signature(layer.reset).bind(seed=0)
        except TypeError:
            raise InputError(
                f"The reset of {type(layer).__name__} takes no seed, as in the old Gym API; "
                f"{_RESET}."
            ) from None


def check_reset(outcome: object) -> None:
    if not _ends_with_info(outcome, 2):
        raise InputError(
            f"The environment's reset returned {outcome!r:.80} with no dict of info, as in the "
            f"old Gym API; {_RESET}."
        ) from None


def check_step(outcome: object) -> None:
    if _ends_with_info(outcome, 4):
        raise InputError(
            f"The environment's step returned four values, as in the old Gym API; {_STEP}."
        ) from None
    if not _ends_with_info(outcome, 5):
        raise InputError(
            f"The environment's step returned {outcome!r:.80}; {_STEP}, where info is a dict."
        ) from None


def _ends_with_info(outcome: object, length: int) -> bool:
    row = outcome if isinstance(outcome, tuple | list) else ()
    return len(row) == length and isinstance(row[-1], Mapping)


def _is_from_old_gym(cls: type) -> bool:
    return any(base.__module__.partition(".")[0] == "gym" for base in cls.__mro__)
