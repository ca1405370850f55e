"""The one place where tdkit steps a Gymnasium environment, and finds its masks."""

from typing import Any

import numpy as np

from tdkit.errors import InputError
from tdkit.worlds.live.contract import Env, check_reset, check_signature, check_step, layers
from tdkit.worlds.masks import mask_reader
from tdkit.worlds.numbering import MASK_KEY, Numbering, Observation, mask_within, number_actions
from tdkit.worlds.world import Mask


class MaskReader:
    def __init__(self, actions: Numbering) -> None:
        self.read, self._read_given = mask_reader(actions), mask_reader(actions, end_to_end=True)

    def combined(self, observation: Observation, in_info: object, given: object) -> Mask:
        """An action must be allowed by every mask that there is. `action_masks` has `given` one."""
        mask = None if in_info is None else self.read(in_info)
        if (within := mask_within(observation)) is not None:
            mask = self.read(within) if mask is None else mask & self.read(within)
        if given is not None:
            mask = self._read_given(given) if mask is None else mask & self._read_given(given)
        return mask


class Adapter:
    """Gives each observation with its mask, in place of Gymnasium's `info`."""

    def __init__(self, env: Env, masks: bool) -> None:
        self.env, self._step, self._masks = env, env.step, masks
        reader = MaskReader(number_actions(env.action_space))
        self._read, self._combined = reader.read, reader.combined
        self._giver: Any = mask_giver(env) if masks else None
        fields = getattr(env.observation_space, "spaces", ())
        is_field = isinstance(fields, dict) and MASK_KEY in fields
        self._looks_further = is_field or self._giver is not None

    def reset(self, seed: int | None = None) -> tuple[Observation, Mask]:
        try:
            outcome = self.env.reset() if seed is None else self.env.reset(seed=seed)
        except TypeError:
            check_signature(self.env)
            raise
        if type(outcome) is not tuple or len(outcome) != 2 or type(outcome[1]) is not dict:
            check_reset(outcome)
        observation, info = outcome
        if type(observation) is dict and MASK_KEY in observation:  # whatever its space says
            self._looks_further = self._masks
        return observation, self._mask(observation, info.get(MASK_KEY))

    def step(self, action: object) -> tuple[Observation, Any, bool, bool, Mask]:
        """The observation, reward, terminated, truncated and mask. A final state has no mask."""
        outcome = self._step(action)
        try:
            observation, reward, terminated, truncated, info = outcome
            mask = info.get(MASK_KEY)
        except (AttributeError, TypeError, ValueError):
            check_step(outcome)
            raise
        if self._looks_further:
            mask = None if terminated else self._mask(observation, mask)
        elif mask is not None:
            mask = self._read(mask) if self._masks and not terminated else None
        return observation, reward, terminated, truncated, mask

    def _mask(self, observation: Observation, in_info: object) -> Mask:
        if not self._masks:
            return None
        given = None if self._giver is None else self._giver.action_masks
        return self._combined(observation, in_info, given() if callable(given) else given)


def mask_giver(env: Env) -> Env | None:
    """The outermost layer that has `action_masks`, which is where sb3-contrib would find it."""
    for layer in layers(env):
        if hasattr(type(layer), "action_masks") or hasattr(layer, "action_masks"):
            return layer  # the class is asked first, because a property may need a reset
    return None


def any_allowed(mask: Mask, n_actions: int, rng: np.random.Generator) -> int:
    """The number of a random legal action."""
    if mask is None:
        return int(rng.integers(n_actions))
    numbers = mask.nonzero()[0]
    if not len(numbers):
        raise InputError("A mask allows no action; allow one, or end the episode there.")
    return int(numbers[rng.integers(len(numbers))])
