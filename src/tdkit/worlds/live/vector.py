"""Vector environments: all their sub-environments at once, or the first as if it were alone."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from tdkit.archive import Header
from tdkit.errors import InputError
from tdkit.worlds.live.adapter import MaskReader, any_allowed
from tdkit.worlds.live.contract import check_reset, check_step
from tdkit.worlds.numbering import MASK_KEY, Observation, number_actions
from tdkit.worlds.world import Mask

Place = tuple[Observation, Mask]
Outcome = tuple[Observation, float, bool, bool, Mask]  # as an `Adapter` gives
_NEVER, _FOLLOWED = 2**62, 8


class _Uncopyable:
    """A copy of a pipe would close the original."""

    def __reduce__(self) -> str:
        raise TypeError("its sub-environments are in other processes")


class Vector(gym.Env):
    """As an environment it is the first sub-environment. The others make moves to no purpose."""

    def __init__(self, envs: VectorEnv, masks: bool) -> None:
        self._masks = masks
        self._guard = _Uncopyable() if isinstance(envs.unwrapped, AsyncVectorEnv) else None
        self.envs, self.count, core = envs, envs.num_envs, envs.unwrapped
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space
        self.mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.resetting = [False] * self.count  # the next step only resets these
        limits: Sequence[int | None] = [getattr(core, "max_episode_steps", None)]
        spec, self.asks_each = envs.spec, False
        if isinstance(core, SyncVectorEnv | AsyncVectorEnv):
            if all(core.call("has_wrapper_attr", "_max_episode_steps")):
                limits = core.get_attr("_max_episode_steps")
            self.asks_each = all(core.call("has_wrapper_attr", "action_masks"))
            spec = spec or core.get_attr("spec")[0]
        self.time_limit = max(filter(None, limits), default=None)
        self.name = spec.id if spec else type(core).__name__

    def reset(
        self, *, seed: int | None = None, options: Header | None = None
    ) -> tuple[Observation, Header]:
        super().reset(seed=seed)
        if not hasattr(self, "_all"):
            self._all = VectorAdapter(self, self._masks)
        self._all.reset(seed)
        while not (place := self._all.places[0]):
            self._all.step([None] * self.count)
        return place[0], _info(place[1])

    def step(self, action: object) -> tuple[Observation, float, bool, bool, Header]:
        outcome = self._all.step([self._all.actions.index(action), *[None] * (self.count - 1)])[0]
        assert outcome, "an episode that has ended needs a reset"
        observation, reward, terminated, truncated, mask = outcome
        return observation, reward, terminated, truncated, _info(mask)

    def random_play(self, rng: np.random.Generator) -> Iterator[Observation]:
        """Endless. It follows only a few sub-environments, so as to get far from their starts."""
        envs = VectorAdapter(self, self._masks)
        envs.reset(0)
        while True:
            actions: list[int | None] = [None] * self.count
            for number, place in enumerate(envs.places[:_FOLLOWED]):
                if place:
                    yield place[0]
                    actions[number] = any_allowed(place[1], envs.actions.size, rng)
            envs.step(actions)

    def close(self) -> None:
        self.envs.close()

    def __str__(self) -> str:
        return str(self.envs)


class VectorAdapter:
    """Steps them together, and hides how they are reset.

    Attributes:
        places: where each is to act next, or None for one that is between two episodes.
    """

    def __init__(self, vector: Vector, masks: bool, limit: int = _NEVER) -> None:
        self._vector, self._envs, self._masks, self._limit = vector, vector.envs, masks, limit
        self.actions = number_actions(vector.action_space)
        self._reader = MaskReader(self.actions)
        # Wrappers and natively vectorised environments may take any reset for one of all.
        is_plain = isinstance(self._envs, SyncVectorEnv | AsyncVectorEnv)
        self._resets_some = is_plain or vector.mode is AutoresetMode.DISABLED
        self.places: list[Place | None] = []
        self._allowed: list[Mask] = []
        self._lengths = [0] * vector.count
        self._given_up: set[int] = set()  # episodes that are over for us, and not for them

    def reset(self, seed: int | None = None) -> None:
        self.places, self._allowed = [None] * self._vector.count, [None] * self._vector.count
        self._restart(range(self._vector.count), {} if seed is None else {"seed": seed})

    def give_up(self, number: int) -> None:
        """End a sub-environment's episode."""
        self.places[number] = None
        self._given_up.add(number)

    def step(self, actions: Sequence[int | None]) -> list[Outcome | None]:
        """By their numbers, with None for any legal one. One that had no place has no outcome."""
        vector, places, resetting = self._vector, self.places, self._vector.resetting
        outcome = self._envs.step(self._batch(actions))
        check_step(outcome)
        shown = self._each_place(outcome[0], infos := outcome[4])
        columns = (self._column(each) for each in outcome[1:4])
        outcomes: list[Outcome | None] = [None] * vector.count
        for number, (reward, terminated, truncated) in enumerate(zip(*columns, strict=True)):
            reached, is_over = shown[number], terminated or truncated
            if is_over and vector.mode is AutoresetMode.SAME_STEP:
                reached = self._final(infos, number)
            if places[number]:
                self._lengths[number] += 1
                truncated = truncated or self._lengths[number] == self._limit
                mask = None if terminated else reached[1]
                outcomes[number] = reached[0], reward, terminated, truncated, mask
            begins = is_over if vector.mode is AutoresetMode.SAME_STEP else resetting[number]
            resetting[number] = is_over and vector.mode is AutoresetMode.NEXT_STEP
            if resetting[number]:
                places[number] = None
                self._given_up.discard(number)
            elif begins:
                self._begin(number, shown[number])
            elif is_over or truncated:
                self.give_up(number)
            elif places[number]:
                places[number] = shown[number]
        self._allowed = [mask for _, mask in shown]
        self._restart_given_up()
        return outcomes

    def _restart_given_up(self) -> None:
        """Where only all can be reset, these wait for their own ends, or for all the others."""
        if self._given_up and self._resets_some:
            chosen = np.isin(np.arange(self._vector.count), numbers := sorted(self._given_up))
            self._restart(numbers, {"options": {"reset_mask": chosen}})
        elif len(self._given_up) == self._vector.count:
            self.reset()

    def _restart(self, numbers: Sequence[int], keywords: Header) -> None:
        check_reset(outcome := self._envs.reset(**keywords))
        shown, core = self._each_place(*outcome), self._envs.unwrapped
        # Without shared memory, Gymnasium 1.4's workers go on to a reset that was already due.
        stays_due = isinstance(core, AsyncVectorEnv) and not core.shared_memory
        for number in numbers:
            self._begin(number, shown[number])
            self._allowed[number] = shown[number][1]
            self._vector.resetting[number] &= stays_due
            if self._vector.resetting[number]:
                self.places[number] = None

    def _begin(self, number: int, place: Place) -> None:
        self.places[number], self._lengths[number] = place, 0
        self._given_up.discard(number)

    def _batch(self, actions: Sequence[int | None]) -> object:
        space, decode = self._vector.action_space, self.actions.value
        values = [
            decode(action if action is not None else 0 if mask is None else int(mask.argmax()))
            for action, mask in zip(actions, self._allowed, strict=True)
        ]
        if isinstance(space, gym.spaces.Discrete):  # the commonest, and many times quicker so
            return np.array(values, space.dtype)
        empty: Any = create_empty_array(space, len(values))
        return concatenate(space, values, empty)

    def _column(self, batch: object) -> list[Any]:
        if (column := np.asarray(batch)).shape != (self._vector.count,):
            raise InputError(
                f"The vector environment's step returned {batch!r:.80}; give one reward, "
                f"terminated and truncated for each of its {self._vector.count} sub-environments."
            )
        return list(column.tolist())

    def _each_place(self, batch: Any, infos: Mapping[str, Any]) -> list[Place]:
        if isinstance(self._vector.observation_space, gym.spaces.Discrete):
            observations = np.asarray(batch).tolist()
        else:  # the batch may be written over while its steps wait to be learned from
            observations = iterate(self._envs.observation_space, copy.deepcopy(batch))
        given = self._given_masks()
        if not (given or MASK_KEY in infos or isinstance(batch, Mapping)):
            return [(observation, None) for observation in observations]
        return [
            (observation, self._mask(observation, _entry(infos, MASK_KEY, n), given and given[n]))
            for n, observation in enumerate(observations)
        ]

    def _final(self, infos: Mapping[str, Any], number: int) -> Place:
        """Where an episode ended, when the same step has begun the next."""
        if "final_obs" not in infos:
            raise InputError(
                "The vector environment resets in the same step, and its info has no final_obs; "
                "add that, or correct its metadata['autoreset_mode']."
            )
        observation = copy.deepcopy(infos["final_obs"][number])
        in_info = _entry(infos.get("final_info", {}), MASK_KEY, number)
        return observation, self._mask(observation, in_info, None)

    def _given_masks(self) -> list[object] | None:
        """By a method `action_masks`."""
        core: Any = self._envs.unwrapped
        if self._masks and self._vector.asks_each:
            return list(core.call("action_masks"))
        if self._masks and (ask := getattr(core, "action_masks", None)) is not None:
            return list(ask() if callable(ask) else ask)
        return None

    def _mask(self, observation: Observation, in_info: object, given: object) -> Mask:
        return self._reader.combined(observation, in_info, given) if self._masks else None


def _entry(infos: Mapping[str, Any], key: str, number: int) -> object:
    """One sub-environment's share of an item of the infos, or None if it gave none."""
    if key not in infos or (f"_{key}" in infos and not infos[f"_{key}"][number]):
        return None
    if isinstance(batch := infos[key], Mapping):
        return {name: _entry(batch, name, number) for name in batch if not name.startswith("_")}
    return batch[number]


def _info(mask: Mask) -> Header:
    return {} if mask is None else {MASK_KEY: mask}
