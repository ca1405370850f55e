"""A world under a fixed policy: a reward process, with a single action."""

import dataclasses
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from tdkit.mdp import MDP
from tdkit.worlds.numbering import MASK_KEY, Range
from tdkit.worlds.simulator import SimulatorWorld
from tdkit.worlds.world import LiveWorld, TableWorld


def table_following(world: TableWorld, chances: np.ndarray) -> TableWorld:
    """`chances` is (states, actions), and zero wherever an action is illegal."""
    model = world.model
    pair = np.repeat(np.arange(model.legal.size), np.diff(model.offsets))
    chance = model.probability * chances.ravel()[pair]
    outcomes = model.next_state, chance, model.reward, model.terminated, model.reward_std
    process = MDP.from_outcomes(
        model.n_states, 1, pair // model.n_actions, 0, *outcomes, start=model.start
    )
    return dataclasses.replace(world, model=process, actions=Range(1))


def live_following(world: LiveWorld, choose: Callable[..., Any]) -> LiveWorld:
    """`choose` takes the observation, its mask, the time and a generator."""
    env = _Following(world.require_env(), choose, world.masks)
    return dataclasses.replace(world, env=env, actions=Range(1), masks=False)


def simulator_following(world: SimulatorWorld, guide: Any) -> SimulatorWorld:
    """`guide` has `n_actions`, `epsilon` and `action_in(state)`."""
    return dataclasses.replace(world, guide=guide, actions=Range(1))


class _Following(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], choose: Callable[..., Any], masks: bool) -> None:
        super().__init__(env)
        self.action_space = gym.spaces.Discrete(1)
        self._choose, self._masks = choose, masks

    def reset(self, **options: Any) -> Any:
        self._observation, self._info = self.env.reset(**options)
        return self._observation, self._info

    def step(self, action: Any) -> Any:
        mask = self._info.get(MASK_KEY) if self._masks else None
        # The environment's generator is the one that is saved with a run.
        outcome = self.env.step(self._choose(self._observation, mask, 0, self.np_random))
        self._observation, self._info = outcome[0], outcome[-1]
        return outcome
